import numpy as np
import pytest
from array_cases import Case, arrays, check_all, drawn, dtypes, same_values, shapes, small_numbers
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import assert_same, counting, named

import goarray as ga
import goarray.numpy as xp
from goarray._trace.dispatch import operations

OPERAND = object()  # stands for an array of indexes on the device


@st.composite
def indexes(draw, shape):
    """Any of NumPy's indexes, with the arrays for its operands. A few are out of range."""
    items, operands, axis = [], [], 0
    batch = draw(shapes(0, 2, max_side=3))
    while axis < len(shape) and draw(st.integers(0, 5)) != 3:
        n = shape[axis]
        form = draw(st.sampled_from(["slice", "int", "operand", "slice", "host", "none", "mask", "ellipsis", "bool"]))
        if form == "slice":
            items.append(draw(st.slices(n + 1)))
        elif form == "int":
            items.append(draw(st.sampled_from([*range(-n, n)] * 3 + [n])))
        elif form in ("operand", "host") and n:
            sizes = batch[draw(st.integers(0, len(batch))) :]
            found = draw(hnp.arrays(draw(st.sampled_from(["i8", "i1", "i4"])), sizes, elements=st.integers(-n, n - 1)))
            items.append(OPERAND if form == "operand" else found)
            operands += [found] * (form == "operand")
        elif form == "mask" and not operands:
            items.append(draw(hnp.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))])))
            axis += items[-1].ndim - 1
        elif form == "ellipsis" and not any(item is ... for item in items):
            items.append(...)
            axis = draw(st.integers(axis, len(shape))) - 1
            return (*items, *[draw(st.slices(n) | st.just([0] * bool(n))) for n in shape[axis + 1 :]]), operands
        else:
            items.append(draw(st.booleans()) if form == "bool" else None)
            axis -= 1
        axis += 1
    return tuple(items), operands


def filled(index, operands):
    rest = iter(operands)
    return tuple(next(rest) if item is OPERAND else item for item in index)


@st.composite
def reads(draw):
    x = draw(arrays(shapes(max_dims=4) | shapes(2, 4, min_side=2)))
    index, operands = draw(indexes(x.shape))
    return Case(lambda _, x, *operands: x[filled(index, operands)], (x, *operands), index, not operands)


def test_reading():
    cases = drawn(reads(), 48)
    check_all(cases)
    check_all(cases[::10], eager=True)
    check_all(cases[1::4], sharded=True)
    check_all(cases[2::20], eager=True, sharded=True)


UFUNCS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


@st.composite
def updates(draw):
    name = draw(st.sampled_from(["set", "add", "set", *UFUNCS]))
    shape = draw(shapes(max_dims=3) | shapes(2, 3, min_side=2))
    x = draw(arrays(shape) if name == "set" else small_numbers(shape, draw(st.sampled_from(["i4", "f4", "u1"]))))
    index, operands = draw(indexes(shape))
    try:
        places = np.arange(x.size).reshape(shape)[filled(index, operands)]
    except IndexError:
        places = np.array(0)
    if name == "set":  # a place that is named twice gets the same value twice
        values = np.append(draw(arrays((x.size,), x.dtype)), x.dtype.type(1))[places]
    else:
        values = draw(small_numbers(places.shape[draw(st.integers(0, 1)) :], x.dtype))

    def update(namespace, x, values, *operands):
        if namespace is xp:
            return getattr(x.at[filled(index, operands)], name)(values)
        places, flat = np.arange(x.size).reshape(shape)[filled(index, operands)], x.flatten()
        if name == "set":
            flat[places] = values
        else:
            UFUNCS[name].at(flat, places.reshape(-1), np.broadcast_to(values, places.shape).reshape(-1))
        return flat.reshape(shape)

    return Case(update, (x, np.asarray(values), *operands), (name, index), False)


def test_updating():
    cases = drawn(updates(), 32)
    check_all(cases)
    check_all(cases[::12], eager=True)
    check_all(cases[1::4], sharded=True)


@st.composite
def takes(draw):
    x = draw(arrays(shapes(1, 3, min_side=1), dtypes))
    axis, name = draw(st.integers(-x.ndim, x.ndim - 1)), draw(st.sampled_from(["take", "take_along_axis"]))
    shape = [draw(st.sampled_from([n, n, 1]) if n > 1 else st.integers(0, 2)) for n in x.shape]
    shape[axis] = draw(st.integers(0, 4))
    n = x.shape[axis]
    found = draw(
        hnp.arrays(np.int64, (shape[axis],) if name == "take" else tuple(shape), elements=st.integers(-n, n - 1))
    )
    return Case(lambda namespace, x, i: getattr(namespace, name)(x, i, axis=axis), (x, found), (name, axis))


def test_take():
    cases = drawn(takes(), 12)
    check_all(cases)
    check_all(cases[::3], sharded=True, same=same_values)  # some axes are shorter than the mesh's


def test_masks_on_the_device():
    host = counting(5, 3)
    x = ga.device_put(host, named((2,), "x"))
    assert_same(x[x > 6], host[host > 6])
    assert_same(x[x[:, 0] > 99, 1:], host[:0, 1:])
    assert_same(
        x.at[x > 12].set(xp.asarray([-1.0, -2.0])), np.append(host.flat[:13], np.float32([-1, -2])).reshape(5, 3)
    )
    assert_same(ga.jit(lambda x: x.at[x > 6].add(1))(x), host + (host > 6))
    with pytest.raises(TypeError, match="needs them for the shape"):
        ga.jit(lambda x: x[x > 6])(x)


def test_an_index_on_the_device_that_is_out_of_range_reads_the_nearest_and_updates_nothing():
    def use(x, many, one, huge):
        return x[many], x[one], x.at[many].set(9), x.at[one].add(9), x.at[huge].set(9), x[huge]

    results = ga.jit(use)(np.arange(3), np.array([-4, 1, 3]), 3, np.array([2**64 - 1], np.uint64))
    assert [x.tolist() for x in results] == [[0, 1, 2], 2, [0, 9, 2], [0, 1, 2], [0, 1, 2], [2]]


def test_constant_indexes_count_from_the_end_under_jit():
    got = ga.jit(lambda x: (x[np.array([-4, -1])], x[xp.asarray(-2)], x.at[[-1]].set(9)))(np.arange(5))
    assert [x.tolist() for x in got] == [[1, 4], 3, [0, 1, 2, 3, 9]]


def test_a_loop_over_positions_compiles_once():
    x = ga.device_put(counting(40, 2))
    x[0], x[:3], x.at[0].set(0)
    before = set(operations.plans)
    assert [row.tolist() for row in x] == counting(40, 2).tolist()
    assert [x[i : i + 3].tolist() for i in range(30)] == [counting(40, 2)[i : i + 3].tolist() for i in range(30)]
    assert all(x.at[i].set(i - 50).tolist()[i] == [i - 50] * 2 for i in range(-5, 5))
    assert set(operations.plans) == before


def test_indexes_may_be_any_sequence_or_lie_anywhere(clients):
    host, devices = counting(4, 3), clients["fast"].devices()
    x = ga.device_put(host, devices[1])
    for index in ([3, 0], range(2), np.int8(1), [], (np.array(1), [[0], [2]]), [True, False, True, True]):
        assert_same(x[index], host[index])
    for place in (devices[2], clients["plain"].devices()[0], named((2,), "x")):
        found = x[ga.device_put(np.array([3, 0]), place)]
        assert (found.tolist(), found.device) == (host[[3, 0]].tolist(), devices[1])
    assert_same(x[xp.asarray(1) : xp.asarray(3)], host[1:3])
    assert_same(ga.device_put(host, devices[0].memory("pinned_host"))[1], host[1])


def test_strings_are_indexed_and_compared():
    host = np.array([["a", "b"], ["c", "a"]], "T")
    x = ga.device_put(host, named((2,), "x"))
    assert (x[::-1, 0].tolist(), [row.tolist() for row in x], x[1, 1].item()) == (["c", "a"], host.tolist(), "a")
    assert ((x == "a").tolist(), (x != x).tolist()) == ((host == "a").tolist(), [[False] * 2] * 2)
    with pytest.raises(TypeError, match=r"add: .*StringDType"):
        x + x


@pytest.mark.parametrize(
    ("use", "error", "text"),
    [
        (lambda x: x[2], IndexError, "the index 2 is out of range for axis 0, whose size is 2"),
        (lambda x: x[:, [0, -4]], IndexError, "the index -4 is out of range for axis 1"),
        (lambda x: x[0, 0, 0], IndexError, r"3 indexes for float32\[2,3\]"),
        (lambda x: x[..., ...], IndexError, "2 ellipses"),
        (lambda x: x[1.0], IndexError, "got 1.0; want integers"),
        (lambda x: x["a"], IndexError, "got 'a'"),
        (lambda x: x[x], IndexError, "an array of float32"),
        (lambda x: x[::0], ValueError, "step cannot be zero"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, "do not broadcast"),
        (lambda x: x[np.ones(3, bool)], IndexError, r"a mask has the shape \(3,\); want \(2,\)"),
        (lambda x: x[: x[0, 0].astype(int)], TypeError, "static_argnums"),
        (lambda x: x.at[0].set(np.ones(2)), ValueError, r"at.set: the values have the shape \(2,\)"),
        (lambda x: x.astype("int8").at[0].set(1.5), TypeError, "int8 cannot hold float64"),
        (lambda x: x.astype("int8").at[0].add(300), OverflowError, "300 does not fit int8"),
        (lambda x: xp.take(x, [1.0], axis=0), TypeError, "take: got the dtype float64"),
        (lambda x: xp.take_along_axis(x, np.array([[3]])), IndexError, "take_along_axis: the index 3"),
    ],
)
def test_bad_input_is_refused_before_compiling(use, error, text):
    with pytest.raises(error, match=text):
        ga.jit(use).lower(counting(2, 3))
