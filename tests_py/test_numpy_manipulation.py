import numpy as np
import pytest
from array_cases import Case, arrays, check_all, drawn, dtypes, same_values, shapes, small_numbers
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import ML_DTYPES, assert_same, counting, named, sample

import goarray as ga
import goarray.numpy as xp


def call(name, inputs, *args, listed=False, **kwargs):
    def function(namespace, *operands):
        return getattr(namespace, name)(*([operands] if listed else operands), *args, **kwargs)

    return Case(function, tuple(inputs), (name, args, kwargs))


def axis_of(ndim):
    """Now and then one that is out of range."""
    return st.sampled_from([*range(-ndim, ndim)] * 4 + [ndim])


def axes_of(ndim):
    return st.lists(axis_of(ndim), max_size=ndim, unique=True).map(tuple)


@st.composite
def rearrangements(draw, name):
    x = draw(arrays(shapes(min_dims=name in ("repeat", "unstack", "roll", "squeeze"))))
    axis, axes = axis_of(x.ndim), axes_of(x.ndim)
    match name:
        case "broadcast_arrays":
            found = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, base_shape=x.shape, min_side=0, max_dims=3))
            return call(name, [x, *(draw(arrays(shape)) for shape in found.input_shapes)])
        case "broadcast_to":
            return call(name, [x], (*draw(shapes(max_dims=1)), *(draw(st.sampled_from([n, n, 3])) for n in x.shape)))
        case "concat":
            at = draw(axis | st.none())
            other = [
                draw(st.integers(0, 3)) if at is not None and i in (at, at + x.ndim) else n
                for i, n in enumerate(x.shape)
            ]
            return call(name, [x, draw(arrays(tuple(other), x.dtype))], axis=at, listed=True)
        case "stack":
            return call(name, [x, draw(arrays(x.shape, x.dtype))], axis=draw(axis_of(x.ndim + 1)), listed=True)
        case "expand_dims":
            return call(name, [x], axis=draw(axis_of(x.ndim + 1)))
        case "flip":
            return call(name, [x], axis=draw(axes | st.none()))
        case "moveaxis":
            sources = draw(axes)
            return call(name, [x], sources, tuple(draw(st.permutations(range(x.ndim)))[: len(sources)]))
        case "permute_dims":
            return call(name, [x], tuple(draw(st.permutations(range(x.ndim)))))
        case "repeat":
            at = draw(st.integers(-x.ndim, x.ndim - 1) | st.none())
            counts = st.integers(0, 3) | small_numbers(x.size if at is None else x.shape[at], np.int64)
            return call(name, [x], draw(counts), axis=at)
        case "reshape":
            sizes = list(draw(st.permutations([*x.shape, 1])))
            sizes[: draw(st.integers(0, 2))] = [draw(st.sampled_from([-1, -1, 2]))]
            return call(name, [x], tuple(sizes))
        case "roll":
            at = draw(axes) or None
            shift = st.integers(-9, 9)
            return call(name, [x], draw(shift if at is None else shift | st.tuples(*[shift] * len(at))), axis=at)
        case "squeeze":
            return call(name, [x[..., None, :]], axis=draw(st.sampled_from([-2, (-2,), (0, -2), 9])))
        case "tile":
            return call(name, [x], draw(shapes(max_side=3)))
        case "unstack":
            return call(name, [x], axis=draw(axis))


NAMES = xp._manipulation.__all__


@pytest.mark.parametrize("sharded", [False, True])
def test_rearranging_keeps_every_bit(sharded):
    cases = [case for name in NAMES for case in drawn(rearrangements(name), 6)[5 * sharded :]]
    check_all(cases, sharded=sharded)


@st.composite
def products(draw):
    dtype, other, k = draw(dtypes), draw(dtypes), draw(st.integers(0, 4))
    batches = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=2)).input_shapes
    m, n = draw(shapes(2, 2))
    name = draw(st.sampled_from(["matmul", "matmul", "tensordot", "vecdot", "matrix_transpose"]))
    options = {}
    if name == "matmul":
        pair = (
            draw(st.sampled_from([(*batches[0], m, k), (k,)])),
            draw(st.sampled_from([(*batches[1], k, n), (k,), (2, n)])),
        )
    elif name == "vecdot":
        pair, options = ((*batches[0], k, 1), (*batches[1], k, n)), {"axis": -2}
    elif name == "tensordot":
        pair, options = (
            ((m, k, 2), (k, 2, n)),
            {"axes": draw(st.sampled_from([2, 0, 1, ([2, 1], [1, 0]), ([-2], [0])]))},
        )
    else:
        pair = ((*batches[0], m, n),)
    operands = [draw(small_numbers(shape, d)) for shape, d in zip(pair, (dtype, other), strict=False)]
    return call(
        name, [np.asarray(x * d.type(1 + 2j)) if (d := x.dtype).kind == "c" else x for x in operands], **options
    )


def test_products():
    cases = drawn(products(), 24)
    check_all(cases, same=same_values)
    check_all(cases[-len(cases) // 4 :], sharded=True, same=same_values)


def test_products_carry_nan_and_infinity():
    a, b = np.array([[np.inf, 1], [np.nan, 0], [1, 2]]), np.array([[0.0, 1], [1, -np.inf]])
    check_all([call("matmul", [a, b]), call("vecdot", [a[:2], b]), call("tensordot", [a, b], axes=1)], same=same_values)


@pytest.mark.parametrize("sharded", [False, True])
def test_the_narrow_dtypes_move_too(sharded):
    def move(namespace, x):
        return namespace.concat([x[::-2], x[np.array([4, 0])]])

    hosts = [sample((5, 3), dtype) for dtype in ML_DTYPES]
    cases = [Case(move, (np.where(np.isnan(x), x.dtype.type(1), x),), is_standard=False) for x in hosts]
    check_all(cases[:: 4 if sharded else 1], sharded=sharded)


def test_repeat_with_counts_on_the_device():
    x, counts = counting(3, 2), np.array([2, 0, 3])
    assert_same(xp.repeat(ga.device_put(x, named((2,), "x")), xp.asarray(counts), axis=0), np.repeat(x, counts, axis=0))
    with pytest.raises(ValueError, match="a count is -1"):
        xp.repeat(x, xp.asarray([2, -1, 3]), axis=0)
    with pytest.raises(TypeError, match="repeat needs them for the shape"):
        ga.jit(lambda c: xp.repeat(x, c, axis=0))(counts)


def test_joining_promotes():
    a, b = np.arange(3, dtype=np.int8), np.arange(3, dtype=np.uint8)
    check_all([call("concat", [a, b], listed=True), call("stack", [a, counting(3)], listed=True)])


@pytest.mark.parametrize(
    ("use", "error", "text"),
    [
        (lambda x: xp.concat([]), ValueError, "concat: got no array"),
        (lambda x: xp.concat([x, x.T]), ValueError, r"concat: the shapes are \[\(2, 3\), \(3, 2\)\]"),
        (lambda x: xp.stack([x, x[0]]), ValueError, "stack: the shapes"),
        (lambda x: xp.reshape(x, (-1, -1)), ValueError, "at most one -1"),
        (lambda x: xp.reshape(x, (2.0, 3)), TypeError, "reshape: a size is 2.0"),
        (lambda x: xp.flip(x, axis=2), np.exceptions.AxisError, "flip: axis 2 is out of bounds"),
        (lambda x: xp.flip({}), TypeError, "flip: got a dict; want an array"),
        (lambda x: xp.permute_dims(x, (0,)), ValueError, "each of the 2 axes"),
        (lambda x: xp.tile(x, (-1,)), ValueError, "tile: the shape is"),
        (lambda x: xp.repeat(x, 1.5), TypeError, "repeat: got the dtype float64"),
        (lambda x: xp.broadcast_to(x, (2**40, 2**40, 2, 3)), ValueError, "too many elements"),
        (lambda x: x @ x, ValueError, "want the sizes 3 and 2 to agree"),
        (lambda x: x @ 2, ValueError, "at least one axis"),
        (lambda x: xp.vecdot(x, x[:, :1]), ValueError, "3 and 1 elements"),
        (lambda x: xp.tensordot(x, x, axes=3), ValueError, "want 0 to 2"),
    ],
)
def test_bad_input_is_refused_before_compiling(use, error, text):
    with pytest.raises(error, match=text):
        ga.jit(use).lower(counting(2, 3))
