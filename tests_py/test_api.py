"""The public names are a promise, so they are recorded. GOARRAY_RECORD_API=1 adds to the record."""

import importlib
import inspect
import itertools
import os

from support import ROOT, run_script

import goarray as ga

RECORD = ROOT / "tests_py" / "stored" / "api.txt"
EXTENSIONS = ["numpy.fft", "numpy.lib.stride_tricks", "numpy.linalg", "numpy.random"]


def parameters(function):
    """The signature without annotations, which may be spelt another way without harm."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("goarray")


def is_written_by_us(member):
    """Python versions differ in the special methods that they generate."""
    if not inspect.isfunction(member) or member.__name__ == "__annotate__":
        return False
    return is_ours(member) and "goarray" in member.__code__.co_filename


def describe(path, value):
    if not inspect.isclass(value) or not is_ours(value):
        yield path + (parameters(value) if inspect.isfunction(value) and is_ours(value) else "")
        return
    yield path
    members = {}
    for base in filter(is_ours, reversed(value.__mro__)):
        members |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    for name, member in members.items():
        member = getattr(member, "__func__", member)
        if not name.startswith("_") or (name.endswith("__") and is_written_by_us(member)):
            yield f"{path}.{name}" + (parameters(member) if inspect.isfunction(member) else "")


def public_api():
    for name in ga.__all__:
        yield from describe(f"goarray.{name}", getattr(ga, name))
    yield from describe("goarray.config", type(ga.config))
    for module in (importlib.import_module(f"goarray.{name}") for name in [*ga._MODULES, *EXTENSIONS]):
        for name in module.__all__:
            if is_ours(value := getattr(module, name)) or module.__name__ != "goarray.shared":  # the rest is NumPy's
                yield from describe(f"{module.__name__}.{name}", value)


def extends(new, old):
    """Whether one line has the name of the other, and takes all of its calls with the same meaning."""
    (name, _, got), (old_name, _, want) = new.partition("("), old.partition("(")
    if name != old_name or not (got and want):
        return False
    got, want = (inspect.signature(eval(f"lambda {text[:-1]}: None")).parameters for text in (got, want))

    def is_kept(place, p):
        q = got.get(p.name)
        if q is None or p.default not in (p.empty, q.default):
            return False
        is_wider = p.kind in (p.POSITIONAL_ONLY, p.KEYWORD_ONLY) and q.kind == q.POSITIONAL_OR_KEYWORD
        return (q.kind == p.kind or is_wider) and (p.kind >= p.KEYWORD_ONLY or list(got).index(p.name) == place)

    are_optional = all(p.default is not p.empty for p in got.values() if p.name not in want)
    return are_optional and all(itertools.starmap(is_kept, enumerate(want.values())))


def test_a_signature_may_only_grow():
    old = "f(a, /, b=..., *, c)"
    assert extends("f(a, b=..., c=..., *, d=...)", old)
    broken = [
        "g(a, b=..., *, c)",
        "f(a, b, *, c)",
        "f(a, d=..., b=..., *, c)",
        "f(a, b=..., /, *, c)",
        "f(a, b=..., *, c, d)",
        "f(a, b=...)",
    ]
    assert [new for new in broken if extends(new, old)] == []


def test_the_api_is_as_recorded():
    now, recorded = set(public_api()), set(RECORD.read_text().splitlines())
    if os.environ.get("GOARRAY_RECORD_API"):
        recorded |= now
        RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded)))
    lost = [old for old in sorted(recorded - now) if not any(extends(new, old) for new in now)]
    assert lost == [], "a program that uses these must keep working"
    # These methods have NumPy's signatures, which a newer NumPy extends.
    numpys = {new for new in now - recorded if ".shared.ndarray." in new and any(extends(new, old) for old in recorded)}
    assert sorted(now - recorded - numpys) == [], "make these private, or record them"


def test_a_module_lists_only_its_public_names():
    for module in (importlib.import_module(f"goarray.{name}") for name in ga._MODULES if name != "shared"):
        assert [name for name in dir(module) if name[0].isalpha() and name not in module.__all__] == []


def test_type_checkers_see_every_name():
    declared = (ROOT / "python" / "goarray" / "__init__.py").read_text()
    assert [name for name in [*ga.__all__, *ga._MODULES] if f"{name} as {name}" not in declared] == []


def test_any_name_can_be_the_first_used():
    script = """
        import importlib, sys, goarray
        for home in [*goarray._NAMES, *set(goarray._MODULES) - {"shared"}]:  # whose arrays are the runtime's
            if home != "_native":
                for name in [name for name in sys.modules if name.startswith("goarray.")]:
                    del sys.modules[name]
                    vars(goarray).pop(name.partition(".")[2], None)
                importlib.import_module(f"goarray.{home}")
                if "goarray._native" in sys.modules:
                    sys.exit(f"importing {home} starts the runtime")
    """
    run_script(script)
