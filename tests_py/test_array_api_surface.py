"""goarray.numpy has every name of the standard with its signature, and refuses bad input before compiling."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest
from numpy.exceptions import AxisError

import goarray as ga
import goarray.numpy as xp
from goarray._trace import lowering

EXTENSIONS = {"fft", "linalg"}
STRICTS_OWN = {"Device", "__version__", *(name for name in strict.__all__ if "strict" in name.lower())}
NAMES = sorted(set(strict.__all__) - EXTENSIONS - STRICTS_OWN)


def departures(ours, theirs):
    """How a call that the standard allows could fail or mean something else. More optional arguments are fine."""
    got, want = (list(inspect.signature(f).parameters.values()) for f in (ours, theirs))
    named, found = {p.name: p for p in got}, []
    for i, p in enumerate(want):
        if p.kind == p.KEYWORD_ONLY:
            match = named.get(p.name)
            fits = match and match.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)
        else:
            match = got[i] if i < len(got) else None
            fits = match and match.kind in (p.kind, p.POSITIONAL_OR_KEYWORD)
            fits = fits and (p.kind != p.POSITIONAL_OR_KEYWORD or match.name == p.name)
        is_plain = isinstance(p.default, bool | int | float | str | None)  # not a marker of array-api-strict's own
        if (
            not fits
            or (is_plain and match.default != p.default)
            or (p.default is not p.empty and match.default is p.empty)
        ):
            found.append(f"{match} for {p}")
        named.pop(getattr(match, "name", None), None)
    return found + [f"{p} is required" for p in named.values() if p.default is p.empty and "VAR" not in p.kind.name]


def test_every_name_of_the_standard_is_there_with_its_signature():
    assert len(NAMES) > 150
    assert [name for name in NAMES if not hasattr(xp, name)] == []
    assert [name for name in NAMES if name not in xp.__all__ and name[0] != "_"] == []
    assert len(set(xp.__all__)) == len(xp.__all__)
    functions = [name for name in NAMES if inspect.isfunction(getattr(strict, name))]
    assert {name: found for name in functions if (found := departures(getattr(xp, name), getattr(strict, name)))} == {}


@pytest.mark.parametrize("extension", sorted(EXTENSIONS))
def test_each_extension_is_whole_and_lists_its_public_names(extension):
    ours, theirs = getattr(xp, extension), getattr(strict, extension)
    names = {*theirs.__all__, *(name for name in ("eig", "eigvals") if hasattr(theirs, name))}
    assert sorted(names - set(ours.__all__)) == []
    assert {name: found for name in names if (found := departures(getattr(ours, name), getattr(theirs, name)))} == {}
    assert [name for name in dir(ours) if name[0].isalpha()] == sorted(ours.__all__)
    assert [name for name in ours.__all__ if not getattr(ours, name).__doc__] == []


def test_every_version_of_the_standard_gives_the_namespace():
    x = ga.device_put(np.ones(2))
    assert {x.__array_namespace__(api_version=f"{year}.12") for year in range(2021, 2026)} == {xp}
    with pytest.raises(ValueError, match=r"the version is '2099\.12'"):
        x.__array_namespace__(api_version="2099.12")


def test_the_constants_and_dtypes_are_the_standards():
    assert (xp.__array_api_version__, xp.e, xp.pi, xp.inf, xp.newaxis) == ("2025.12", np.e, np.pi, np.inf, None)
    assert xp.nan != xp.nan
    assert all(isinstance(x, float) for x in (xp.e, xp.pi, xp.inf, xp.nan))
    for name in strict.__array_namespace_info__().dtypes():
        assert getattr(xp, name) == np.dtype(name)


def test_the_inspection_object_has_the_standards_methods():
    ours, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    for name in ("capabilities", "default_device", "default_dtypes", "devices", "dtypes"):
        assert departures(getattr(ours, name), getattr(theirs, name)) == [], name
    assert ours.capabilities().keys() == theirs.capabilities().keys()


def test_arrays_have_the_standards_attributes():
    x, model = ga.device_put(np.ones((2, 2))), type(strict.asarray(0))
    # Python runs `x += 1` as `x = x + 1`.
    in_place = {f"__i{name[2:]}" for name in vars(model)}
    names = {name for name in vars(model) if name[0] != "_" or inspect.isfunction(vars(model)[name])}
    names = {name for name in names - in_place - {"__buffer__"} if name[0] != "_" or name.endswith("__")}
    assert sorted(name for name in names if not hasattr(x, name)) == []
    for name in ("__array_namespace__", "__dlpack__"):
        assert departures(getattr(x, name), getattr(strict.asarray(0), name)) == [], name
    assert departures(x.to_device, lambda device, /, *, stream=None: None) == []  # array-api-strict lacks the star
    assert x.__array_namespace__() is xp


BAD = [
    ("x + np.ones(2)", ValueError, r"add: the shapes \(2, 3\) and \(2,\) do not broadcast"),
    ("xp.less(n, np.ones(2, 'u8'))", ValueError, "less: the shapes"),
    ("xp.logical_or(x, np.ones(2))", ValueError, "logical_or: the shapes"),
    ("xp.where(np.ones(4, bool), x, 0)", ValueError, "where: the shapes"),
    ("xp.clip(x, np.ones(4))", ValueError, "clip: the shapes"),
    ("x ** np.ones(4)", ValueError, "pow: the shapes"),
    ("xp.sin({0: 1.0})", TypeError, "sin: got a dict; want an array"),
    ("xp.sin([1.0, None])", TypeError, "sin: .*object"),
    ("xp.sin([1.0, [2.0]])", ValueError, "inhomogeneous"),
    ("xp.sin('a')", TypeError, "sin: "),
    *(
        (f"xp.{name}(None)", TypeError, f"{name}: a NoneType is not an array")
        for name in (
            "sin",
            "isnan",
            "logical_not",
            "clip",
            "reciprocal",
            "sum",
            "mean",
            "any",
            "sort",
            "diff",
            "nonzero",
        )
    ),
    ("xp.add(x, None)", TypeError, "add: "),
    ("xp.reshape(None, 1)", TypeError, "reshape: a NoneType"),
    ("x * [1, 2]", ValueError, "multiply: the shapes"),
    ("xp.add(x)", TypeError, "x2"),
    ("xp.sum(x, axes=0)", TypeError, "axes"),
    ("n + 1000", OverflowError, "1000 does not fit int8"),
    ("x & x", TypeError, "bitwise_and: got the dtype float32"),
    ("xp.max(z)", TypeError, "max: got the dtype complex64"),
    ("xp.argmin(z)", TypeError, "argmin: got the dtype complex64"),
    ("xp.sum(z, dtype=xp.float32)", TypeError, "sum: float32 cannot hold complex64"),
    ("xp.prod(x, dtype='text')", TypeError, "prod: .*text"),
    ("xp.cumulative_sum(n, dtype=object)", TypeError, "cumulative_sum: the dtype object"),
    *(
        (f"xp.{name}(x, axis={axis})", error, message.format(name))
        for name in (
            *("sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "all", "any", "count_nonzero"),
            *("cumulative_sum", "cumulative_prod", "sort", "argsort", "diff"),
        )
        for axis, error, message in [
            (2, AxisError, "{}: axis 2 is out of bounds"),
            (-3, AxisError, "{}: axis -3 is out of bounds"),
            (0.5, TypeError, "{}: the axis is 0.5; want an integer"),
        ]
    ),
    ("xp.sum(x, axis=(0, -2))", ValueError, "sum: .* want each at most once"),
    ("xp.argmax(x, axis=(0, 1))", TypeError, r"argmax: the axis is \(0, 1\)"),
    ("xp.sort(np.array(1))", AxisError, "sort: axis -1"),
    ("xp.max(np.ones((0, 2)), axis=0)", ValueError, r"max: the shape \(0, 2\) has no elements"),
    ("xp.argmin(np.ones(0))", ValueError, "argmin: .* no elements"),
    ("xp.cumulative_sum(x)", ValueError, "cumulative_sum: .* the axis is None"),
    ("xp.var(x, correction='1')", TypeError, "var: the correction is '1'"),
    ("xp.diff(x, n=-1)", ValueError, "diff: n is -1"),
    ("xp.diff(x, prepend=n)", ValueError, r"diff: cannot join the shape \(3,\)"),
    ("xp.diff(np.array(1))", AxisError, "diff: axis -1"),
    ("xp.nonzero(np.array(1))", ValueError, "nonzero: got an array with no axes"),
    ("xp.searchsorted(x, 1)", ValueError, "searchsorted: x1 has the shape"),
    ("xp.searchsorted(n, 1, side='up')", ValueError, "searchsorted: side is 'up'"),
    ("xp.searchsorted(n, 1, sorter=np.ones(3))", TypeError, "searchsorted: got the dtype float64"),
    ("xp.searchsorted(n, 1, sorter=np.arange(2))", ValueError, "searchsorted: sorter has the shape"),
    ("ga.jit(xp.nonzero)(x)", TypeError, "nonzero needs them for the shape of its result"),
    ("ga.jit(xp.unique_all)(x)", TypeError, "unique_all needs them for the shape of its result"),
    ("x[2]", IndexError, "2"),
    ("x[0, -4]", IndexError, "-4"),
    ("x + elsewhere", ValueError, "add: .*device"),
    ("xp.searchsorted(n, elsewhere)", ValueError, "searchsorted: .*device"),
]


@pytest.mark.parametrize(("source", "error", "message"), BAD, ids=[source for source, _, _ in BAD])
def test_bad_input_is_refused_before_compiling(source, error, message, monkeypatch):
    first, second = ga.devices()[:2]
    x, n, z = ga.device_put([np.ones((2, 3), "f4"), np.ones(3, "i1"), np.ones(3, "c8")], first)
    names = {"x": x, "n": n, "z": z, "elsewhere": ga.device_put(np.ones(3, "f4"), second)}
    monkeypatch.setattr(lowering.Program, "compile", lambda *args, **kwargs: pytest.fail("compiled"))
    with pytest.raises(error, match=message):
        eval(source, globals(), names)
    assert x.tolist() == [[1, 1, 1]] * 2
