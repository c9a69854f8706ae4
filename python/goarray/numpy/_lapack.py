"""LAPACK's routines on stacks of matrices, for use inside operations, and how their failures reach the user."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np
from numpy.linalg import LinAlgError

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.avals import ShapedArray
from .._trace.tracing import Tracer, apply, builder, current
from ._complex import parts
from ._floats import NAN, select, working_dtype
from ._operation import Operand, size_from
from ._promotion import DType, convert, index_dtype, kind, promote, real_dtype
from ._reduction import cut, fold, padded
from ._shapes import Shape, constant, iota, stretch

Part = tuple[Shape, DType]  # the type of a result, without the batch's axes

_PRECISIONS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_INFO: Part = (), np.dtype(np.int32)


def require_matrices(op: str, x: Array, *, square: bool = False) -> None:
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise LinAlgError(f"{op}: got {x._type()}; want a {'square ' * square}matrix, or a stack of them")


def matrices(op: str, x: Operand, *, square: bool = False) -> tuple[Tracer, DType]:
    """A stack of matrices in a dtype that LAPACK has, and the dtype to give the results."""
    (a,) = promote(op, x, inexact=True)
    require_matrices(op, a, square=square)
    return convert(a, working_dtype(a.dtype)), a.dtype


def unless(failed: Array, x: Array, filler: float = NAN) -> Tracer:
    """`x`, with a filler throughout those members of the batch that have failed."""
    value = complex(filler, filler) if kind(x.dtype) == "c" else filler
    return select(stretch(failed, x.shape, range(failed.ndim)), value, x)


def how_many(failed: Array) -> Tracer:
    return fold(convert(failed, index_dtype()), tuple(range(failed.ndim)), 0, operator.add)


def report(op: str, failures: Array, problem: str) -> None:
    """Outside a trace, wait for the number of matrices that have failed, and raise if there are any."""
    if current() is None and (count := size_from(failures)):
        raise LinAlgError(f"{op}: {'a matrix is' if count == 1 else f'{count} matrices are'} {problem}")


def scaled(x: Array, factor: Array | float) -> Array:
    """The product with a real factor, which keeps an infinite part from making the other NaN."""
    if kind(x.dtype) != "c":
        return x * factor
    return apply(hlo.complex, *(part * factor for part in parts(x)))


def triangle(a: Array, *, upper: bool) -> Tracer:
    rows, columns = (iota(a.shape, axis, np.int32) for axis in (a.ndim - 2, a.ndim - 1))
    return select(rows <= columns if upper else rows >= columns, a, 0)


def _call(
    routine: str, operands: Sequence[Tracer], results: Sequence[Part], *, overwrites: int, **letters: str
) -> list[Tracer]:
    """Call a handler as JAX would, so that the same tunings apply. So many leading operands may become results."""
    batch = operands[0].shape[:-2]
    types = [ShapedArray(batch + shape, dtype) for shape, dtype in results]

    def column_major(ndim: int) -> list[int]:
        return [*range(len(batch), ndim), *reversed(range(len(batch)))]

    options = ", ".join(f"{name} = {ord(letter)} : ui8" for name, letter in letters.items())
    aliases = ", ".join(
        f"#stablehlo.output_operand_alias<output_tuple_indices = [{i if len(types) > 1 else ''}], "
        f"operand_index = {i}, operand_tuple_indices = []>"
        for i in range(overwrites)
    )
    made = hlo.custom_call(
        builder(),
        f"lapack_{_PRECISIONS[operands[0].dtype.name]}{routine}_ffi",
        [x.value for x in operands],
        types,
        api_version=1,
        operand_layouts=[column_major(x.ndim) for x in operands],
        result_layouts=[column_major(x.ndim) for x in types],
        attributes={
            "mhlo.backend_config": hlo.Attribute(f"{{{options}}}"),
            "mhlo.frontend_attributes": hlo.Attribute(f'{{num_batch_dims = "{len(batch)}"}}'),
            "output_operand_aliases": hlo.Attribute(f"[{aliases}]"),
        },
    )
    return [Tracer(value) for value in made]


def _like(x: Array) -> Part:
    return x.shape[-2:], x.dtype


def lu(a: Tracer) -> tuple[Tracer, Array]:
    """Both factors of square matrices in one, and for each row whether it was swapped with another."""
    factors, pivots, _ = _call("getrf", [a], [_like(a), (a.shape[-1:], np.dtype(np.int32)), _INFO], overwrites=1)
    return factors, pivots != iota(pivots.shape, pivots.ndim - 1, np.int32) + 1


def solve(a: Tracer, b: Tracer) -> tuple[Tracer, Array]:
    """The solutions for operands of one batch, and which matrices are singular."""
    _, x, info = _call("gesv", [a, b], [_like(a), _like(b), _INFO], overwrites=2)
    return unless(info != 0, x), info != 0


def cholesky(a: Tracer, *, upper: bool) -> tuple[Tracer, Array]:
    """The factors, and which of them could not be finished."""
    factor, info = _call("potrf", [a], [_like(a), _INFO], overwrites=1, uplo="U" if upper else "L")
    return triangle(factor, upper=upper), info != 0


def qr(a: Tracer, columns: int) -> tuple[Tracer, Tracer]:
    """So many columns of Q, and as many rows of R."""
    (m, n), last = a.shape[-2:], a.ndim - 1
    packed, scales = _call("geqrf", [a], [_like(a), ((min(m, n),), a.dtype)], overwrites=1)
    reflectors = cut(packed, last, 0, columns) if columns <= n else padded(packed, last, 0, columns - n, 0)
    (q,) = _call("ungqr" if kind(a.dtype) == "c" else "orgqr", [reflectors, scales], [_like(reflectors)], overwrites=1)
    return q, triangle(cut(packed, last - 1, 0, columns), upper=True)


def svd(a: Tracer, mode: str) -> tuple[Tracer, Tracer, Tracer]:
    """U, S and Vh. The mode is "A" for all vectors, "S" for those with a value, or "N", with which only S counts."""
    m, n = a.shape[-2:]
    k = min(m, n)
    left, right = {"A": ((m, m), (n, n)), "S": ((m, k), (k, n)), "N": ((), ())}[mode]
    results = [_like(a), ((k,), real_dtype(a.dtype)), (left, a.dtype), (right, a.dtype), _INFO]
    _, s, u, vh, info = _call("gesdd", [a], results, overwrites=1, mode=mode)
    return unless(info != 0, u), unless(info != 0, s), unless(info != 0, vh)


def eigh(a: Tracer, mode: str, uplo: str) -> tuple[Tracer, Tracer]:
    """The values and the vectors. The mode is "V", or "N", with which only the values count."""
    routine, results = (
        "heevd" if kind(a.dtype) == "c" else "syevd",
        [_like(a), (a.shape[-1:], real_dtype(a.dtype)), _INFO],
    )
    vectors, values, info = _call(routine, [a], results, overwrites=1, mode=mode, uplo=uplo)
    return unless(info != 0, values), unless(info != 0, vectors)


def eig(a: Tracer, mode: str) -> tuple[Tracer, Tracer]:
    """The values and the right vectors, both complex. The mode is as for `eigh`."""
    n, wide = a.shape[-1], np.promote_types(a.dtype, np.complex64)
    spectrum: list[Part] = [((n,), a.dtype)] * (1 if a.dtype == wide else 2)
    results = [*spectrum, ((), wide), ((n, n) if mode == "V" else (), wide), _INFO]
    *found, _, vectors, info = _call("geev", [a], results, overwrites=0, compute_left="N", compute_right=mode)
    values = apply(hlo.complex, *found) if found[1:] else found[0]
    return unless(info != 0, values), unless(info != 0, vectors)


def identity(shape: Shape, dtype: DType) -> Tracer:
    rows, columns = (iota(shape, axis, np.int32) for axis in (len(shape) - 2, len(shape) - 1))
    return select(rows == columns, constant(1, dtype, shape), 0)
