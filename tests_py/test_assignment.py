import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from array_cases import Case, arrays, check_all, drawn, shapes
from hypothesis import strategies as st
from support import assert_same, counting, named, placed
from test_numpy_indexing import filled, indexes

import goarray as ga
import goarray.numpy as xp
from goarray._trace.dispatch import operations


@st.composite
def assignments(draw):
    x = draw(arrays(shapes(max_dims=3) | shapes(2, 3, min_side=2)))
    index, operands = draw(indexes(x.shape))
    try:
        places = np.arange(x.size).reshape(x.shape)[filled(index, operands)]
    except IndexError:
        places = np.array(0)
    values = np.append(draw(arrays((x.size,), x.dtype)), x.dtype.type(1))[places]  # equal where a place is repeated
    if values.size and draw(st.booleans()):
        values = values.flat[0]

    def assign(_, x, values, *operands):
        y = x.copy()
        y[filled(index, operands)] = values
        return x, y

    return Case(assign, (x, np.asarray(values), *operands), index, False)


def test_any_index():
    cases = drawn(assignments(), 24)
    check_all(cases)
    check_all(cases[::4], eager=True)
    check_all(cases[1::4], eager=True, sharded=True)


def edit(x, mask):
    x[0] = 1.9
    x[1, ::2] += 10
    x[[2, 2], [0, 0]] = [5, 6]
    x[x > 13] = -1
    x[:, mask] = [[7], [8], [9]]
    x[..., 1:] = x[..., :-1]
    x[::-1] = x
    return x


def test_a_sequence_of_assignments_is_numpys(client):
    host, mask = counting(3, 4, dtype=np.int16), np.array([False, True, False, False])
    x, wanted = ga.device_put(host), edit(host.copy(), mask)
    assert_same(ga.jit(edit)(x, mask), wanted)
    assert_same(x, host)
    assert edit(x, ga.device_put(mask)) is x
    assert_same(x, wanted)


def test_a_mask_on_the_device_takes_a_value_for_each_element():
    x = xp.arange(5)
    x[x % 2 == 0] = [7, 8, 9]
    x[x > 7] *= 2
    assert x.tolist() == [7, 1, 16, 3, 18]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex64"])
def test_values_are_cast_as_numpy_casts_them(dtype):
    x, host = xp.zeros((2, 2), dtype=dtype), np.zeros((2, 2), dtype)
    numbers = [True, 3, 2.7, -0.0, 300, -1, 2**64 - 1, np.nan, np.inf, 5e-324, 1j, np.float32(1.5)]
    for values in [*numbers, [1, 2.5], range(2), np.array([[[3.5, 1]]]), [xp.asarray(2.5), 1], xp.asarray(2.5)]:
        with np.errstate(over="ignore"):
            try:
                host[0] = np.array(values) if isinstance(values, list) else values
            except (TypeError, ValueError, OverflowError) as error:
                with pytest.raises(type(error)):
                    x[0] = values
            else:
                x[0] = values
        assert_same(x, host)


def test_wide_values_are_not_narrowed_without_x64():
    x = ga.device_put(np.zeros(3))
    ga.config.enable_x64 = False
    x[0], x[1:] = 0.1, np.array([0.2, 1e300])
    assert x.tolist() == [0.1, 0.2, 1e300]


def test_the_memory_is_overwritten_and_a_loop_compiles_once(client):
    x = xp.zeros((64, 1024))
    x[0] = 0
    address, plans = x.unsafe_buffer_pointer(), set(operations.plans)
    for i in range(64):
        x[i] = i / 2
        assert x.block_until_ready().unsafe_buffer_pointer() == address
    assert set(operations.plans) == plans
    assert_same(x, np.arange(64.0).repeat(1024).reshape(64, 1024) / 2)


OTHER_OBJECTS = [
    lambda x: x.clone(),
    lambda x: x.copy(),
    copy.copy,
    copy.deepcopy,
    ga.device_put,
    lambda x: +x,
    lambda x: x[:],
    lambda x: x[...],
    lambda x: x.T,
    lambda x: x.real,
    lambda x: x.reshape(3),
    lambda x: x.astype(x.dtype),
    lambda x: xp.asarray(x, copy=True),
    lambda x: xp.broadcast_arrays(x, x)[1],
    lambda x: x.at[:0].set(1),
    lambda x: ga.jit(lambda y: y)(x),
]


@pytest.mark.parametrize("run", [lambda f: f, ga.jit], ids=["eager", "jit"])
def test_only_that_object_changes(run):
    def use(x):
        before, after = [make(x) for make in OTHER_OBJECTS], [make(x) for make in OTHER_OBJECTS]
        assert xp.asarray(x) is x.astype(x.dtype, copy=False) is x
        for y in after:
            y[1] = -2
        rebound = x
        rebound += 1
        x[0] = -1
        return x, before, after

    x, before, after = run(use)(ga.device_put(counting(3)))
    assert x.tolist() == [-1, 1, 2]
    assert [y.tolist() for y in before] == [[0, 1, 2]] * len(before)
    assert [y.tolist() for y in after] == [[0, -2, 2]] * len(after)


def test_views_consumers_and_lent_memory_keep_the_old_value(cpu):
    for view in (np.asarray, np.from_dlpack, memoryview, lambda x: x.addressable_data(0)):
        x = ga.device_put(counting(4096))
        seen = view(x)
        x[0] = 9
        assert (x[0].item(), seen[0]) == (9, 0)
    host = placed(counting(4096))
    x = ga.device_put(host, may_alias=True)
    x[0] = 9
    assert (x[0].item(), host[0]) == (9, 0)


def test_programs_keep_the_value_that_they_took(client):
    x = xp.ones((300, 300))
    captured = ga.jit(lambda: x[0, 0])
    captured()
    running = [x @ x for _ in range(4)]
    x[:] = 0
    assert (captured().item(), running[-1][0, 0].item(), x[0, 0].item()) == (1, 300, 0)


def test_the_place_and_the_type_stay(client):
    devices, host = client.devices(), counting(5, 3)
    places = [None, devices[1], devices[1].memory("pinned_host"), ga.Format(ga.Layout((1, 0)), named((2,), "x"))]
    places += [named((4,), "x"), named((2, 2), "y", "x"), named((2,)), named((2,), "x", memory_kind="pinned_host")]
    wanted = host.copy()
    wanted[4] = -0.0
    for place in places:
        x = ga.device_put(host, place)
        facts, view = (x.format, x.committed, x.aval), np.asarray(x)
        x[ga.device_put(4, devices[6])] = ga.device_put(np.array([-0.0]), devices[7])
        assert (x.format, x.committed, x.aval) == facts
        assert_same(x, wanted)
        assert_same(view, host)
    weak, empty = ga.device_put(1.0), xp.zeros((0, 2))
    weak[()], empty[:] = np.float32(2), 1
    assert (weak.item(), weak.weak_type, empty.shape) == (2, True, (0, 2))


def test_a_failure_leaves_the_array_as_it_was(client):
    x, gone = ga.device_put(counting(2, 3)), xp.ones(3)
    gone.delete()
    for index, values, error, text in [
        (2, 1, IndexError, "out of range"),
        (xp.asarray([5]).block_until_ready() if x._in_place else [5], 1, IndexError, "out of range"),
        (0, [1, 2], ValueError, r"assignment: the values have the shape \(2,\)"),
        (x > 0, [1, 2], ValueError, "want one that broadcasts"),
        (0, None, TypeError, "are None"),
        (0, "a", ValueError, "could not convert"),
        (0, np.array(1j), TypeError, "cannot hold complex128"),
        (0, x[0] * 1j, TypeError, "cannot hold complex64"),
        (0, gone, RuntimeError, "deleted"),
    ]:
        with pytest.raises(error, match=text):
            x[index] = values
    with ga.transfer_guard("disallow"):
        x[0, 0] = 0
        with pytest.raises(Exception, match="transfer"):
            x[0] = np.ones(3)
    assert_same(x, counting(2, 3))
    with pytest.raises(RuntimeError, match="deleted"):
        gone[0] = 1
    with pytest.raises(TypeError, match="strings"):
        ga.device_put(np.array(["a"], "T"))[0] = "b"
    with pytest.raises(TypeError, match="cannot delete"):
        del x[0]


def test_at_the_memory_limit_only_a_copy_is_refused():
    with ga.Client("cpu") as client:
        (device,) = client.devices()
        x = ga.device_put(np.zeros(1 << 18, np.float32), device)
        device.set_memory_limit(3 << 19)
        x[0] = 1
        other = x.block_until_ready().clone()
        with pytest.raises(MemoryError):
            x[0] = 2
        assert np.asarray(x)[0] == np.asarray(other)[0] == 1


@pytest.mark.parametrize("place", [None, (3,), "pinned_host"], ids=str)
def test_threads_lose_no_assignment_and_read_whole_rows(client, place):
    target = named(place, None, "x") if isinstance(place, tuple) else place and client.devices()[0].memory(place)
    x, done = ga.device_put(np.zeros((60, 512), np.int32), target), threading.Event()

    def write(first):
        for i in range(first, 60, 3):
            x[i] = i + 1

    def read():
        while not done.is_set():
            seen = np.asarray(x)
            assert (seen == seen[:, :1]).all()
            assert not x.is_deleted()
            del seen
            done.wait(0.0005)

    with ThreadPoolExecutor(4) as pool:
        reader = pool.submit(read)
        try:
            list(pool.map(write, range(3)))
        finally:
            done.set()
        reader.result()
    assert np.asarray(x)[:, -1].tolist() == list(range(1, 61))


def put(x, at, value):
    x[at] = value
    return x


def test_bodies_assign_to_their_own_arguments():
    def use(x):
        branches = [ga.cond(x[0] == n, lambda y: put(y, 0, 7), lambda y: put(y, 1, 8), x) for n in (0, 1)]
        loop = ga.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, put(s[1], s[0], -s[0])), (0, x))[1]
        carry, rows = ga.scan(lambda c, i: (put(c, i, 5), put(x.copy(), i, 6)), x, xp.arange(2))
        return *branches, loop, carry, rows, ga.jit(put)(x, 2, 9), x

    wanted = [[7, 1, 2], [0, 8, 2], [0, -1, -2], [5, 5, 2], [[6, 1, 2], [0, 6, 2]], [0, 1, 9], [0, 1, 2]]
    for run in (use, ga.jit(use)):
        assert [y.tolist() for y in run(xp.arange(3))] == wanted


def test_a_traced_function_cannot_assign_to_what_is_outside_it():
    x, kept = xp.arange(3), []
    for use, text in [
        (lambda y: put(x, 0, 1), "has values, which a traced function cannot change"),
        (lambda y: ga.cond(y[0] > 0, lambda: put(y, 0, 1), lambda: y), "outside this branch or loop"),
        (lambda y: ga.while_loop(lambda i: i < 3, lambda i: put(y, i, 1)[0] + i, 0), "outside this branch or loop"),
        (lambda y: ga.scan(lambda c, i: (c, put(y, i, 1)), 0, y), "outside this branch or loop"),
        (lambda y: kept.append(y) or ga.jit(put)(1.0, (), 2), "stands for a Python number"),
    ]:
        with pytest.raises(TypeError, match=text):
            ga.jit(use)(x)
    for target, values in [(kept[0], 1), (x, kept[0])]:
        with pytest.raises(TypeError, match="escaped"):
            target[:] = values
    assert x.tolist() == [0, 1, 2]


def test_a_tracer_keeps_the_sharding_that_it_was_given():
    rows = named((4,), "x")
    assert ga.jit(lambda: put(xp.zeros((7, 2), device=rows), 1, 1))().sharding == rows
