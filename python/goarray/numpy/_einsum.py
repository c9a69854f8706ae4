"""`einsum`: diagonals, sums and products of two operands at a time, in an order that opt_einsum finds."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import apply
from ._array_like import traced, with_shape
from ._floats import working_dtype
from ._operation import operation
from ._promotion import check_dtype, check_same_kind, convert, result_dtype
from ._sequences import operand
from ._shapes import Shape, as_int, reshaped

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(?:(\.\.\.)([A-Za-z]*))?")
_SEARCHES = ("auto", "greedy", "optimal")


class _Term(NamedTuple):
    x: Array
    labels: str  # one for each axis


def einsum(*operands: Any, dtype: DTypeLike | None = None, optimize: bool | str | Sequence[Any] = "auto") -> Array:
    """Sum products by Einstein's convention: `einsum("ij,jk->ik", a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    `optimize` chooses the order for three or more operands: "greedy", "optimal", or a path from `numpy.einsum_path`.
    True and False both mean "auto", since operands are always contracted in pairs.
    """
    if len(operands) < 2:
        raise ValueError("einsum: want subscripts and at least one operand")
    if isinstance(operands[0], str):
        subscripts, arrays = operands[0], operands[1:]
    else:
        arrays, subscripts = operands[:-1:2], ",".join(map(_spelled, operands[1::2]))
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    if isinstance(optimize, list | tuple):
        optimize = tuple(tuple(step) for step in optimize if not isinstance(step, str))
    elif isinstance(optimize, bool):
        optimize = "auto"
    elif optimize not in _SEARCHES:
        raise ValueError(f"einsum: optimize is {optimize!r}; want a bool, a path or one of {_SEARCHES}")
    return _einsum([with_shape("einsum", a) if a is None else operand(a) for a in arrays], subscripts, dtype, optimize)


def _spelled(numbers: Any) -> str:
    if not isinstance(numbers, list | tuple | range) or not all(
        n is ... or 0 <= as_int("einsum", "a subscript", n) < len(_LETTERS) for n in numbers
    ):
        raise ValueError(f"einsum: the subscripts are {numbers!r}; want a list of ... and numbers from 0 to 51")
    return "".join("..." if n is ... else _LETTERS[n] for n in numbers)


def _parts(text: str) -> tuple[str, str, str]:
    """The letters before an ellipsis, the ellipsis if there is one, and the letters after it."""
    if not (match := _SUBSCRIPTS.fullmatch(text)):
        raise ValueError(f"einsum: the subscripts {text!r} are not valid; want letters and at most one ellipsis")
    return match[1], match[2] or "", match[3] or ""


def _unnamed(count: int) -> str:
    """Labels for the axes under an ellipsis, which agree from the last as in broadcasting."""
    return "".join(chr(0x100 + i) for i in reversed(range(count)))


def _parse(subscripts: str, shapes: list[Shape]) -> tuple[list[str], str]:
    """A label for each axis of each operand, and of the result."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    texts, inputs, most = given.split(","), [], 0
    if len(texts) != len(shapes):
        raise ValueError(f"einsum: {subscripts!r} is for {len(texts)} operands; got {len(shapes)}")
    for text, shape in zip(texts, shapes, strict=True):
        before, ellipsis, after = _parts(text)
        spare = len(shape) - len(before + after)
        if spare < 0 or (spare and not ellipsis):
            raise ValueError(f"einsum: the subscripts {text!r} are for the shape {shape}; want one for each axis")
        inputs.append(before + _unnamed(spare) + after)
        most = max(most, spare)
    if not arrow:
        return inputs, _unnamed(most) + "".join(letter for letter in _LETTERS if given.count(letter) == 1)
    before, ellipsis, after = _parts(wanted)
    if most and not ellipsis:
        raise ValueError(f"einsum: the result of {subscripts!r} leaves out the axes under the ellipsis; want one there")
    for letter in before + after:
        if letter not in given or wanted.count(letter) > 1:
            raise ValueError(f"einsum: the result of {subscripts!r} has {letter!r}; want it once, and in an operand")
    return inputs, before + _unnamed(most) + after


def _sizes(terms: list[_Term]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.get(label, 1)
            if size != x.shape[labels.index(label)] or (size != known and 1 not in (size, known)):
                name = repr(label) if label in _LETTERS else "the ellipsis"
                raise ValueError(f"einsum: the shapes are {[t.x.shape for t in terms]}; want one size for {name}")
            sizes[label] = known if size == 1 else size
    return sizes


def _distinct(term: _Term, sizes: dict[str, int]) -> _Term:
    """The term without its repeated labels, and without the axes that only broadcast."""
    x, labels = term
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first, last = labels.index(repeated), labels.rindex(repeated)
        x = xp.diagonal(x, 0, first, last)
        labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + repeated
    labels = "".join(label for label, size in zip(labels, x.shape, strict=True) if size == sizes[label])
    return _Term(reshaped(x, [sizes[label] for label in labels]), labels)


def _summed(term: _Term, needed: str) -> _Term:
    x, labels = term
    if axes := tuple(i for i, label in enumerate(labels) if label not in needed):
        x = xp.sum(x, axis=axes, dtype=x.dtype)
    return _Term(x, "".join(label for label in labels if label in needed))


def _product(a: _Term, b: _Term, needed: str) -> _Term:
    a, b = _summed(a, needed + b.labels), _summed(b, needed + a.labels)
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = ([label for label in shared if (label in needed) == is_kept] for is_kept in (True, False))
    axes = [tuple([term.labels.index(label) for label in group] for term in (a, b)) for group in (inner, batch)]
    is_bool = a.x.dtype == bool
    made = apply(
        hlo.dot_general, *(convert(t.x, np.float32) if is_bool else t.x for t in (a, b)), *axes, highest_precision=True
    )
    free = [label for label in a.labels + b.labels if label not in shared]
    return _Term(made > 0 if is_bool else made, "".join(batch + free))


def _path(terms: list[_Term], output: str, optimize: Any) -> Sequence[Sequence[int]]:
    """Steps that each take those terms out of the list, and put their product at its end."""
    if not isinstance(optimize, str):
        return optimize
    if len(terms) < 3:
        return [range(len(terms))]
    import opt_einsum  # type: ignore[import-untyped]  # noqa: PLC0415  (slow to import)

    equation = f"{','.join(term.labels for term in terms)}->{output}"
    shapes = [tuple(max(n, 1) for n in term.x.shape) for term in terms]
    return opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=optimize)[0]


@operation("*arrays")
def _einsum(arrays: list[Any], subscripts: str, dtype: DTypeLike | None, optimize: Any) -> Array:
    arrays = [traced("einsum", x) for x in arrays]
    inputs, output = _parse(subscripts, [x.shape for x in arrays])
    wanted = result_dtype(*arrays) if dtype is None else check_dtype("einsum", dtype)
    check_same_kind("einsum", result_dtype(*arrays), wanted)
    wide = working_dtype(wanted) if len(arrays) > 2 else wanted
    terms = [_Term(convert(convert(x, wanted), wide), labels) for x, labels in zip(arrays, inputs, strict=True)]
    sizes = _sizes(terms)
    terms = [_distinct(term, sizes) for term in terms]
    for step in _path(terms, output, optimize):
        if not step or len(set(step)) < len(step) or not set(step) <= set(range(len(terms))):
            raise ValueError(f"einsum: the path has the step {step}; want distinct positions below {len(terms)}")
        made, *taken = (terms[i] for i in step)
        terms = [term for i, term in enumerate(terms) if i not in step]
        while taken:
            other = taken.pop(0)
            made = _product(made, other, output + "".join(term.labels for term in terms + taken))
        terms.append(made)
    if len(terms) > 1:
        raise ValueError(f"einsum: the path {optimize} leaves {len(terms)} operands; want one")
    x, labels = _summed(terms[0], output)
    return convert(xp.permute_dims(x, [labels.index(label) for label in output]), wanted)
