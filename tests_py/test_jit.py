import collections
import copy
import functools
import gc
import pickle
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import assert_same, counting, named, placed

import goarray as ga
import goarray.numpy as xp
from goarray._transforms import jit

Pair = collections.namedtuple("Pair", "first second")


def counted(function, **options):
    traces = []

    @functools.wraps(function)
    def noting(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return ga.jit(noting, **options), traces


def test_arguments_and_results_nest(client):
    def f(parameters, x, *, scale):
        assert isinstance(x, ga.Array)
        y = (x @ parameters["w"] + parameters["b"].first) * scale
        return {"y": y, "rest": Pair([x, None], 1.5), "ordered": collections.OrderedDict(z=parameters["b"].second)}

    x, w = counting(2, 3), counting(3, 2)
    made = ga.jit(f)({"w": ga.device_put(w), "b": Pair(np.float32(1), ())}, x, scale=2)
    assert_same(made["y"], (x @ w + 1) * 2)
    assert_same(made["rest"].first[0], x)
    assert (made["rest"].first[1], made["rest"].second.weak_type, made["ordered"]) == (None, True, {"z": ()})
    assert (type(made["ordered"]), made["y"].committed) == (collections.OrderedDict, False)


def test_it_traces_once_for_each_signature():
    f, traces = counted(lambda x, n=0: x)
    sharded = [ga.device_put(counting(2), named((2,), "x")) for _ in range(2)]  # equal shardings, not the same one
    same = [(1.0, 2.0), (counting(2), counting(4)[::2]), sharded, ({"a": 1}, {"a": 2}), ([1], [2]), ((1,), (2,))]
    for count, (first, second) in enumerate(same, 1):
        f(first), f(second)
        assert len(traces) == count
    ga.config.enable_x64 = False
    assert (f(1.0).dtype, len(traces)) == (np.float32, len(same) + 1)


def test_a_cached_call_runs_no_python():
    f, x = ga.jit(lambda d, n, s: {"a": [d["x"] * n]}, static_argnums=2), ga.device_put(counting(2), named((2,), "x"))
    f({"x": x}, 2, "static")
    events = []
    sys.setprofile(lambda frame, event, _: events.append(frame.f_code.co_name) if event == "call" else None)
    try:
        made = f({"x": x}, 3, "static")
    finally:
        sys.setprofile(None)
    assert (events, made["a"][0].tolist()) == ([], [0, 3])


def test_static_arguments_count_by_value_and_type():
    f, traces = counted(lambda x, n: x * n if n else x / n, static_argnums=-1)
    x = np.ones((), np.int8)
    assert [f(x, 1).dtype, f(x, 1.0).dtype, f(x, n=1).dtype, f(x, 1).dtype] == ["i1", "f8", "i1", "i1"]
    assert (f(x, 0.0).item(), f(x, -0.0).item(), len(traces)) == (np.inf, -np.inf, 5)
    with pytest.raises(ValueError, match=r"static argument 1 is \[1\]; want a hashable"):
        f(x, [1])
    assert ga.jit(static_argnames="n")(lambda x, n: xp.zeros(n))(x, 3).shape == (3,)


def test_the_cache_drops_the_least_recently_used(monkeypatch, cpu):
    monkeypatch.setattr(jit, "CACHE_SIZE", 2)
    f, traces = counted(lambda n: None, static_argnums=0)
    before = cpu.stats()["executables"]
    for n in (0, 1, 0, 2, 0):
        f(n)
    assert (len(traces), cpu.stats()["executables"] - before) == (3, 2)
    f(1)
    f.clear_cache()
    assert (len(traces), cpu.stats()["executables"]) == (4, before)


def test_threads_that_miss_together_trace_once():
    f, traces = counted(lambda x: x + 1)
    start, results = threading.Barrier(8), []

    def call(n):
        start.wait()
        results.extend(f(n).item() for _ in range(20))

    threads = [threading.Thread(target=call, args=(n,)) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sorted(results), len(traces)) == (sorted([*range(1, 9)] * 20), 1)


def test_donation(client):
    f = ga.jit(lambda kept, given: {"a": given["a"] + kept}, donate_argnums=1)
    kept, given = ga.device_put([counting(4096), counting(4096)])
    address = given.unsafe_buffer_pointer()
    made = f(kept, given={"a": given})["a"]
    assert (kept.is_deleted(), given.is_deleted(), made.unsafe_buffer_pointer()) == (False, True, address)
    host = placed(counting(4096))
    assert_same(f(kept, {"a": host})["a"], 2 * counting(4096))
    assert_same(host, counting(4096))
    with pytest.raises(ValueError, match="donated as argument 1 and also passed"):
        f(kept, {"a": kept})
    sharded = ga.device_put(counting(7), named((4,), "x"))
    assert (f(1, {"a": sharded})["a"].tolist(), sharded.is_deleted()) == ([*range(1, 8)], True)


def test_shardings(client):
    rows, columns, host = named((4, 2), "x"), named((4, 2), None, "y"), counting(7, 4)
    f = ga.jit(lambda x, y: (x + y, [x]), in_shardings=(rows, None), out_shardings=(None, columns))
    total, (moved,) = f(host, ga.device_put(host))
    assert (total.sharding, moved.sharding, moved.committed) == (rows, columns, True)
    assert_same(total, 2 * host)
    assert_same(moved.addressable_data(1), host[:, 2:])
    with pytest.raises(ValueError, match=r"committed to .* but in_shardings has"):
        f(moved, host)
    with pytest.raises(ValueError, match="different devices"):
        f(host, ga.device_put(host, client.devices()[0]))
    pinned = ga.SingleDeviceSharding(client.devices()[2], memory_kind="pinned_host")
    assert ga.jit(lambda: 1, out_shardings=pinned)().sharding == pinned


def test_arrays_from_the_scope_stay_on_the_device_until_the_function_goes(client):
    table, large = ga.device_put(counting(8), named((4,), "x")), counting(1 << 15)
    f = ga.jit(functools.partial(lambda table, x: (table + x, large[-1] + x + xp.asarray(large)[1]), table))
    first = f(1)
    large[:] = 0
    assert (first[0].sharding, f(2)[1].item()) == (table.sharding, 2 + (1 << 15))
    alive = weakref.ref(table)
    gc.disable()
    try:
        del f, table
        assert alive() is None
    finally:
        gc.enable()


def test_jitted_functions_nest_and_can_be_methods():
    class Model:
        @ga.jit(static_argnums=0)
        def double(self, x):
            """Doubles."""
            return x * 2

    inner = ga.jit(lambda x: x + 1, out_shardings=named((2,), "x"))
    made = ga.jit(lambda x: inner(Model().double(x)))(counting(2))
    assert (made.tolist(), made.sharding, Model.double.__doc__) == ([1, 3], named((2,), "x"), "Doubles.")


@ga.jit
def increment(x):
    return x + 1


@pytest.fixture(autouse=True)
def _forget(_no_leak):
    yield
    increment.clear_cache()


def test_pickling():
    assert pickle.loads(pickle.dumps(increment)) is copy.deepcopy(increment) is increment
    assert pickle.loads(pickle.dumps(ga.jit(xp.reshape, static_argnums=1)))(counting(2), (2, 1)).shape == (2, 1)


def test_lowering(client):
    f = ga.jit(lambda x, n: x["a"] * n, static_argnums=1)
    lowered = f.lower({"a": ga.ShapeDtypeStruct((4,), np.float32, sharding=named((2,), "x"))}, 3)
    assert f'loc("{__file__}":{sys._getframe().f_lineno - 2}:0)' in lowered.as_text()
    assert_same(ga.compile(lowered.as_text())(counting(4))[0], 3 * counting(4))
    compiled = lowered.compile()
    assert (compiled({"a": counting(4)}, 3).sharding, len(compiled.executable.devices())) == (named((2,), "x"), 2)
    for args in [({"a": counting(5)}, 3), ({"a": counting(4)}, 4), ([counting(4)], 3)]:
        with pytest.raises(TypeError, match=r"it was compiled for \(\{'a': 'float32\[4\]'\}, 3\)"):
            compiled(*args)


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (bool, "use cond, while_loop"),
        (float, "static_argnums"),
        (lambda x: range(x.astype(int)), "static_argnums"),
        (xp.zeros, "static_argnums"),
        (np.spacing, "use goarray.numpy"),
        (np.i0, "use goarray.numpy"),
        (ga.Array.tolist, "use goarray.numpy"),
        (lambda x: x.sharding, "lies on no device"),
        (lambda x: x.block_until_ready(), "call it on the result"),
    ],
)
def test_asking_a_tracer_for_its_value(use, advice):
    with pytest.raises(TypeError, match=rf"the traced \w+\[\] from {__file__}:\d+ .*{advice}"):
        ga.jit(lambda x: use(x + 1))(1.0)


@pytest.mark.parametrize(
    "use", [ga.device_get, ga.block_until_ready, ga.copy_to_host_async, pickle.dumps, np.from_dlpack, memoryview]
)
def test_no_function_mistakes_a_tracer_for_an_array(use):
    with pytest.raises(TypeError):
        ga.jit(use)(counting(2))


def test_a_tracer_that_escapes_is_refused():
    kept = []
    ga.jit(kept.append).lower(counting(2))
    assert repr(kept[0]) == "Tracer(float32[2])"
    for use in (xp.sin, increment, lambda x: ga.jit(lambda y: x + y)(1)):
        with pytest.raises(TypeError, match="has escaped"):
            use(kept[0])


def test_a_failed_trace_leaves_the_thread_as_it_was():
    with pytest.raises(ZeroDivisionError):
        ga.jit(lambda x: 1 / 0)(1)
    assert type(increment(1)) is ga.ArrayImpl


def test_an_int_argument_is_checked_at_every_call():
    f = ga.jit(lambda x, n: x + n)
    assert f(np.int8(1), 100).item() == 101
    for n in (200, 2**64):
        with pytest.raises(OverflowError, match=str(n)):
            f(np.int8(1), n)


loop = []
loop.append(loop)


@pytest.mark.parametrize(
    ("use", "error", "text"),
    [
        (lambda: ga.jit(3), TypeError, "want a function"),
        (lambda: ga.jit(lambda x: x, static_argnums=1), ValueError, "static_argnums has 1"),
        (lambda: ga.jit(lambda x: x, donate_argnames="y"), ValueError, "donate_argnames has 'y'"),
        (lambda: ga.jit(lambda x: x, static_argnums=0, donate_argnums=0), ValueError, "both static and donated"),
        (lambda: ga.jit(lambda x: x, in_shardings=ga.P("x")), TypeError, "want a Sharding"),
        (lambda: ga.jit(lambda x: x, in_shardings=(None, None))(1), ValueError, "in_shardings has a tuple of 2"),
        (lambda: ga.jit(lambda x: x, compiler_options={"no_such": 1})(1), RuntimeError, "no_such"),
        (lambda: ga.jit(lambda x: "text")(1), TypeError, "a result: a str is not an array"),
        (lambda: increment("text"), TypeError, r"jit\(increment\): a str is not an array"),
        (lambda: increment(np.array(["a"])), TypeError, "cannot be put on a device"),
        (lambda: increment(loop), ValueError, "contain themselves"),
        (lambda: increment(), TypeError, "missing 1 required"),
    ],
)
def test_bad_input(use, error, text):
    with pytest.raises(error, match=text):
        use()


def test_static_numpy_floats_and_named_tuples_are_compared_exactly():
    Options = collections.namedtuple("Options", "scale")
    seen = []
    function = ga.jit(lambda x, static: seen.append(static) or x, static_argnums=1)
    values = [np.float32(0), np.float32(-0.0), np.float64(0), np.float32("nan"), Options(1), Options(1.0), (1,)]
    for value in values + copy.deepcopy(values):
        function(0, value)
    assert repr(seen) == repr(values)


def test_a_compiled_function_refuses_keys_in_another_order_and_static_values_that_only_compare_equal():
    compiled = ga.jit(lambda d, k: (d["a"] - d["b"]) * k, static_argnums=1).lower({"a": 5, "b": 1}, 1).compile()
    assert compiled({"a": 7, "b": 1}, 1).item() == 6
    for args in [({"b": 1, "a": 7}, 1), ({"a": 7, "b": 1}, 1.0)]:
        with pytest.raises(TypeError, match="it was compiled for"):
            compiled(*args)


def test_device_put_of_a_tracer_is_a_constraint():
    rows, host, escaped = named((4,), "x"), counting(8, 2), []

    def spread(x):
        escaped.append(x)
        return ga.device_put({"traced": x + 1, "host": host}, rows), ga.device_put(x)

    placed, same = ga.jit(spread)(host)
    assert [x.sharding for x in placed.values()] == [rows, rows]
    assert (placed["traced"].tolist(), same.tolist()) == ((host + 1).tolist(), host.tolist())
    with pytest.raises(TypeError, match="has escaped"):
        ga.device_put(escaped[0])


@pytest.mark.parametrize("dtype", [ml_dtypes.int2, ml_dtypes.uint2])
def test_two_bit_values_never_cross_devices_in_a_program(dtype):
    host, tiles = np.random.default_rng(0).integers(0, 2, (7, 7), "i1"), named((4, 2), "x", "y")
    host[::2] = 0

    def use(x):
        narrow = (x.to_device(tiles) if isinstance(x, ga.Array) else x).astype(dtype)
        return narrow, narrow == narrow.max(1), narrow.T

    wanted = named((4, 2)), None, tiles
    made = ga.jit(use, out_shardings=wanted)(ga.device_put(host, tiles))
    assert [x.tolist() for x in made] == [x.tolist() for x in use(host)]
    assert (made[0].sharding, made[2].sharding) == wanted[::2]


def test_a_compiled_function_tells_its_shardings():
    rows, pinned = named((2,), "x"), named((2,), memory_kind="pinned_host")
    f = ga.jit(
        lambda pair, n, *, by: {"y": pair[0] * n * by, "rest": [None, pair[1] + 1]},
        static_argnums=1,
        out_shardings={"y": None, "rest": pinned},
    )
    pair = ga.device_put((counting(4), counting(2)), (rows, pinned))
    compiled = f.lower(pair, 3, by=2.0).compile()
    (given,), keywords = compiled.input_shardings
    assert (given, list(keywords)) == ((rows, pinned), ["by"])
    assert keywords["by"].is_equivalent_to(named((2,)), 0)
    assert compiled.output_shardings == {"y": rows, "rest": [None, pinned]}
    assert ga.tree_util.tree_map(lambda y: y.sharding, compiled(pair, 3, by=2.0)) == compiled.output_shardings
    single, sharding = ga.jit(abs).lower(1.0).compile(), ga.SingleDeviceSharding(ga.devices()[0])
    assert (single.input_shardings, single.output_shardings) == (((sharding,), {}), sharding)
