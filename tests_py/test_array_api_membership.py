"""isin and broadcast_shapes against NumPy."""

import numpy as np
import pytest
from array_api_support import SWEEP, arrays, assert_same, sharded, some
from hypothesis import given, settings

import goarray as ga
import goarray.numpy as xp


def forms(module, x, among):
    """Few candidates are compared, and many are searched."""
    return module.isin(x, among), module.isin(x, among[0, :3], invert=True), module.isin(x[0, 0], among)


@pytest.mark.parametrize("dtype", some("float32"))
def test_isin_at_once_and_under_jit(dtype, client):
    program = ga.jit(lambda x, among: forms(xp, x, among))

    @settings(max_examples=30 if SWEEP else 10)
    @given(arrays(dtype, (3, 5)), arrays(dtype, (2, 20)))
    def check(x, among):
        want = forms(np, x, among)
        assert_same(forms(xp, x, among), want)
        assert_same(program(x, among), want)

    check()


def test_isin_of_mixed_dtypes_numbers_lists_and_nothing():
    signed, unsigned = np.array([-1, 2**62 + 1, 2**62, 5]), np.array([2**64 - 1, 2**62, *range(40)], "u8")

    @ga.jit
    def program(x, among):
        others = among, among[:2], 5, [5, -1], range(40), [], 5.5
        return [xp.isin(x, y) for y in others], xp.isin(5, x), xp.isin(x[:0], among)

    made, five, none = program(ga.device_put(signed, sharded(["x"])), ga.device_put(unsigned, sharded(["y"])))
    assert [np.flatnonzero(x).tolist() for x in made] == [[2, 3], [2], [3], [0, 3], [3], [], []]
    assert (five.item(), none.shape, none.dtype) == (True, (0,), bool)


def test_broadcast_shapes():
    for shapes in [(), ((),), ((2, 1), (3,)), ((0,), (1, 1), 1), (4, [2, 1])]:
        assert xp.broadcast_shapes(*shapes) == np.broadcast_shapes(*shapes)
    for shapes, message in [(((2,), (3,)), "do not broadcast"), (((-1,),), "none of them negative")]:
        with pytest.raises(ValueError, match=f"broadcast_shapes: .*{message}"):
            xp.broadcast_shapes(*shapes)
