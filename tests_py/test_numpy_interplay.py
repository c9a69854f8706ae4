"""Programs that mix NumPy's arrays with Arrays get NumPy's values."""

import operator

import ml_dtypes
import numpy as np
import pytest
from support import assert_same, counting, named

import goarray as ga
import goarray.numpy as xp


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>"])
def test_augmented_assignment_writes_an_ndarray(symbol):
    def assign(operand):
        whole = np.arange(1, 13, dtype=float if symbol == "/" else int).reshape(3, 2, 2)
        scope = {"view": whole[0], "whole": whole, "x": operand}
        # Repeated until the interpreter has specialized the instructions.
        code = (
            f"for _ in range(40):\n whole[:] = start\n view {symbol}= x\n whole[1] {symbol}= x\n whole[[2]] {symbol}= x"
        )
        exec(code, {"start": whole.copy()}, scope)
        assert scope["view"].base is whole.base
        return whole

    host = np.array([[2, 1], [3, 2]])
    assert_same(assign(ga.device_put(host, named((2,), "x"))), assign(host))


def test_augmented_assignment_keeps_numpys_rules_and_subclasses():
    class Counted(np.ndarray):
        def __iadd__(self, other):
            return super().__iadd__(other)

    x = ga.device_put(counting(3))
    for made in (np.zeros(3).view(Counted), np.ma.zeros(3)):
        alias = made
        alias += x
        assert (alias is made, made.tolist()) == (True, [0, 1, 2])
    integers = np.zeros(3, int)
    with pytest.raises(TypeError, match="Cannot cast"):
        integers += x

    def accumulate(x):
        total = np.zeros(3, "f4")
        total += x
        return total

    assert_same(ga.jit(accumulate)(x), counting(3))


@pytest.mark.parametrize(
    ("op", "host", "values"),
    [
        (operator.add, np.ma.array([1.0, 2], mask=[0, 1]), [3.0, 4]),
        (operator.mul, np.arange(4.0).reshape(2, 2).view(np.matrix), [[1.0, 2], [3, 4]]),
        (operator.sub, np.array([2**70, 1], object), [3, 4]),
        (operator.mul, np.timedelta64(5, "s"), [3, 4]),
        (operator.truediv, np.ones(2, np.longdouble), [3.0, 4]),
        (operator.floordiv, np.ones(2, bool), [True, True]),
        (operator.lt, np.array([1j, 5]), [3.0, 4]),
        (operator.add, np.array(["a", "b"], "T"), np.array(["c", "d"], "T")),
    ],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_numpy_computes_what_a_device_cannot(op, host, values):
    values = np.asarray(values)
    x = ga.device_put(values)
    for got, want in [(op(host, x), op(host, values)), (op(x, host), op(values, host))]:
        assert (type(got), got.dtype, got.tolist()) == (type(want), want.dtype, want.tolist())


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", ml_dtypes.bfloat16])
def test_equality_tells_subnormals_apart(dtype):
    tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    host = np.array([tiny, -tiny, 2 * tiny, 0, -0.0, 1, np.nan, np.inf]).astype(dtype)
    x, others = ga.device_put(host), [0, host[:, None], host.real.astype("f8")[:, None]]
    for other, got in zip(others, ga.jit(lambda x, *others: [x != y for y in others])(x, *others), strict=True):
        assert_same(got, host != other)
    assert_same(x == tiny, host == tiny)


def test_equality_rounds_nothing_without_x64():
    hosts = np.array([1.0, 0.1]), np.float32([1, 0.1]), np.int32([1, 2**24 + 1])
    arrays = ga.device_put(hosts)
    ga.config.enable_x64 = False
    others = (1 + 1e-9, 0.1), (np.array([1, 0.1]), 0.1), (2.0**24, [2**32 + 1, 1])
    for host, x, pair in zip(hosts, arrays, others, strict=True):
        for other in pair:
            assert_same(x == other, host == other)


def test_an_index_that_is_ready_on_the_cpu_is_checked():
    x = ga.device_put(counting(3))
    for use in (x.__getitem__, lambda i: xp.take(x, i), lambda i: x.at[i].set(0)):
        for index in (3, np.array([0, -4])):
            with pytest.raises(IndexError, match="out of range for axis 0"):
                use(ga.device_put(index))
    last = ga.device_put(np.array([-1]))
    with ga.transfer_guard("disallow_explicit"):
        found = x[last]
    assert found.tolist() == [2]


def test_an_empty_mask_fits_any_axis():
    assert ga.device_put(counting(3, 2))[np.zeros(0, bool)].shape == (0, 2)


def test_numpys_functions_and_ufuncs_join_a_trace():
    host = np.arange(6.0).reshape(2, 3)

    def analysis(x):
        return [
            np.sum(a=x, axis=1, out=None),
            np.std(x, 0, None, None, 1, True) > 2,
            np.clip(x, None, 2),
            np.tensordot(x, host, ([1], [1])),
            np.concatenate([x, host], axis=1),
            np.where(host > 2, x, -1),
            np.power(np.absolute(x), [1, 2, 1]).round(),
            np.add.reduce(x),
            np.multiply.accumulate(x, axis=1),
            np.subtract.outer(x[0], host[1]),
            host - x,
            host.T @ x,
            np.float32(2) < x,
            host == x,
            *divmod(host, x + 1),
        ]

    for got, want in zip(ga.jit(analysis)(host), analysis(host), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: np.add(np.ones(2), x, out=np.ones(2)), "add: .* cannot take out"),
        (lambda x: np.sin(x, where=x > 0), "sin: .* cannot take where"),
        (lambda x: np.sum(x, 0, None, np.ones(())), "sum: .* cannot take out"),
        (lambda x: np.nanmax(x, initial=0), "nanmax: .* cannot take initial"),
        (lambda x: np.add.at(np.ones(2), [0, 1], x), "add.at: got a ndarray to change"),
        # NumPy keeps a reference to the operand of a `reduce` that fails, so this asks as NumPy would.
        (lambda x: x.__array_ufunc__(np.subtract, "reduce", x), "subtract.reduce is not supported"),
        (np.emath.sqrt, "use goarray.numpy"),
    ],
)
def test_a_trace_refuses_what_only_numpy_has(use, message):
    with pytest.raises(TypeError, match=message):
        ga.jit(use)(np.ones(2))
