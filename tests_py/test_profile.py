"""`profile` of executables, exports and compiled functions, its tables, and its command."""

import inspect
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_models import normal, on_mesh, serialize, transformer
from support import DONATED, FAILS_LATER, LOOP, assert_same, binary, counting, doubling, named, tiled
from test_commands import STORED, command  # noqa: F401
from test_custom_calls import calling, library  # noqa: F401

import goarray as ga
import goarray.numpy as gnp

X = counting(4)
SQUARE = normal(64, 64)
PRODUCT, SORT = "goarray_v1_product", "goarray_v1_sort"


def only(profile, kind):
    (found,) = [op for op in profile.operations if op.kind == kind]
    return found


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{inspect.getsourcefile(function)}:{first + next(i for i, line in enumerate(lines) if text in line)}"


def test_text_has_its_own_line_numbers(client):
    run = ga.compile(binary("multiply"))
    profile = run.profile(X, ga.device_put(X))
    (op,) = profile.operations
    assert (op.kind, op.runs, op.line, op.inside) == ("fusion", 1, "<program>:2", "")
    assert (op.shape, op.operands) == ("f32[4]{0}", ("f32[4]{0}", "f32[4]{0}"))
    assert op.name in run.as_text()
    assert (profile.name, profile.total_seconds) == ("main", op.seconds)
    assert profile.call_seconds > 0


@pytest.mark.parametrize(
    ("text", "args"),
    [
        ("func.func @main() { return }", []),
        (f"func.func @main(%x: tensor<4xf32> {{{DONATED}}}) -> tensor<4xf32> {{ return %x : tensor<4xf32> }}", [X]),
    ],
)
def test_a_program_without_work_has_no_rows(text, args):
    profile = ga.compile(text).profile(*args)
    assert (profile.operations, profile.total_seconds) == ((), 0)
    assert len(str(profile).splitlines()) == 2


def test_an_export_has_the_names_and_lines_of_jax(client):
    def model(weights, unused, *, x):
        with jax.named_scope("projection"):
            h = x @ weights["w"]
        return jnp.tanh(h[0])

    w = normal(512, 512)
    profile = ga.load_exported(serialize(model, {"w": w}, X, x=w)).profile({"w": w}, X, x=w)
    dot = profile.operations[0]
    assert (profile.name, dot.kind, dot.source) == ("model", PRODUCT, "jit(model)/projection/dot_general")
    assert dot.line == line_of(model, "x @")
    assert dot.stack[0][2].endswith("model")
    assert sum(op.share for op in profile.operations) == pytest.approx(1)


def test_a_long_program_has_each_instruction_once():
    function, args = transformer()
    exported = ga.load_exported(serialize(function, *args))
    before = np.asarray(exported(*args)["hidden"])
    operations = exported.profile(*args).operations
    assert len({op.name for op in operations}) == len(operations) > 16
    assert {op.runs for op in operations} == {1}
    assert [op.seconds for op in operations] == sorted((op.seconds for op in operations), reverse=True)
    assert_same(exported(*args)["hidden"], before)


def test_a_compiled_function_is_profiled_as_it_is_called(client):
    w = ga.device_put(SQUARE)

    def layer(inputs, by, *, axis):
        h = inputs["x"] @ w
        return gnp.sort(h * by, axis=axis)

    compiled = ga.jit(layer, static_argnames="axis").lower({"x": SQUARE}, 2.0, axis=1).compile()
    compiled({"x": SQUARE}, 2.0, axis=1).block_until_ready()
    profile = compiled.profile({"x": SQUARE}, 3.0, axis=1)
    assert only(profile, PRODUCT).line == line_of(layer, "@ w")
    assert (only(profile, SORT).line, only(profile, SORT).runs) == (line_of(layer, "gnp.sort"), 1)
    with pytest.raises(TypeError, match="it was compiled for"):
        compiled.profile({"x": SQUARE}, 3.0, axis=0)


def test_loops_and_branches_count_what_ran(client):
    def iterate(x, steps):
        def body(i, h):
            return jax.lax.cond(i % 5 == 4, lambda h: h @ x, jnp.sin, h)

        return jax.lax.fori_loop(0, steps, body, x)

    exported = ga.load_exported(serialize(iterate, SQUARE, np.int32(0)))
    profile = exported.profile(SQUARE, np.int32(10))
    loop, branch, dot = (only(profile, kind) for kind in ("while", "conditional", PRODUCT))
    assert (loop.runs, branch.runs, dot.runs) == (1, 10, 2)
    assert (loop.inside, branch.inside, dot.inside) == ("", loop.name, branch.name)
    assert [op.runs for op in profile.operations if op.source.endswith("/sin")] == [8]
    assert PRODUCT not in exported.profile(SQUARE, np.int32(4)).seconds_by("kind")


def test_a_small_loop_is_one_kernel():
    loop = only(ga.compile(LOOP).profile(np.int64(100_000)), "while fusion")
    assert (loop.runs, loop.line) == (1, "<program>:5")


def test_lapack_calls_are_rows(client):
    x = np.eye(64, dtype=np.float32)
    profile = ga.load_exported(serialize(jnp.linalg.cholesky, x)).profile(x)
    assert only(profile, "lapack_spotrf_ffi").source.endswith("/cholesky")


def test_a_handler_that_ends_in_the_thread_pool_gets_its_time(client, library):  # noqa: F811
    ga.ffi.register_ffi_target("clear_in_pool", library.clear_in_pool)
    ga.ffi.register_ffi_target("profiled_copy", lambda x: x)
    text = calling("profiled_copy", "clear_in_pool").replace("\n return", ' loc("net/clear"("net.py":7:1)) return')
    call = only(ga.compile(text).profile(X), "clear_in_pool")
    assert (call.source, call.line, call.runs) == ("net/clear", "net.py:7", 1)
    assert call.seconds > 0.004  # it sleeps for longer


def test_steps_run_in_order_on_the_given_values(client):
    seen = []
    ga.ffi.register_ffi_target("profiled_step", lambda x: seen.append(x[0].item()) or x + np.float32(1))
    profile = ga.compile(calling(*["profiled_step"] * 40)).profile(X)
    assert len(profile.operations) == 40
    assert seen == list(range(40)) * (len(seen) // 40)


def test_a_failure_reaches_the_caller(client):
    def fail(x):
        raise KeyError("no")

    ga.ffi.register_ffi_target("profiled_failure", fail)
    with pytest.raises(KeyError):
        ga.compile(calling("profiled_failure")).profile(X)
    with pytest.raises(MemoryError):
        ga.compile(FAILS_LATER).profile(np.float32(1))


def test_donated_arguments_stay_as_they_were(client):
    run, x = ga.compile(doubling(parameter=DONATED)), ga.device_put(X)
    run.profile(x)
    run.profile(X)
    compiled = ga.jit(lambda x: x + 1, donate_argnums=0).lower(x).compile()
    compiled.profile(x)
    assert_same(x, counting(4))
    assert_same(run(x)[0], 2 * counting(4))
    assert x.is_deleted()


def test_a_sharded_program_has_its_collectives(client):
    def iterate(a, b):
        return jax.lax.fori_loop(0, 3, lambda _, a: jnp.tanh(a @ b), a).sum(0)

    function = jax.jit(iterate, in_shardings=(on_mesh("x", "y"), on_mesh("y")), out_shardings=on_mesh())
    profile = ga.load_exported(serialize(function, SQUARE, SQUARE)).profile(SQUARE, ga.device_put(SQUARE))
    assert (only(profile, "dot").runs, only(profile, "dot").operands[0]) == (3, "f32[32,16]{1,0}")
    assert {op.runs for op in profile.operations if op.kind == "all-reduce"} == {1, 3}


def test_devices_that_work_alone_keep_a_donated_argument(client):
    halves = tiled("{devices=[2]<=[2]}")
    text = (
        f"module attributes {{mhlo.num_partitions = 2 : i32}} {{ {doubling('4xf32', f'{halves}, {DONATED}', halves)} }}"
    )
    devices = ga.devices()[5:7]
    x = ga.device_put(X, named((2,), "x", devices=devices))
    (op,) = ga.compile(text, devices).profile(x).operations
    assert (op.shape, op.runs) == ("f32[2]{0}", 1)
    assert_same(x, X)


def test_a_deserialized_executable_keeps_its_lines(client):
    def chain(x):
        for _ in range(60):  # enough for its loader to leave the fusions' bodies out
            x = x * x + 1
        return x @ x

    made = ga.jit(chain).lower(SQUARE).compile().executable
    rows = [
        sorted((op.name, op.kind, op.line) for op in run.profile(SQUARE).operations)
        for run in (made, ga.deserialize_executable(made.serialize()))
    ]
    assert rows[0] == rows[1]
    assert line_of(chain, "x @ x") in [line for _, _, line in rows[1]]


def test_callbacks_are_refused_before_they_run():
    calls = []
    compiled = ga.jit(lambda x: ga.io_callback(lambda x: calls.append(x) or x, x, x)).lower(X).compile()
    with pytest.raises(ValueError, match="host callbacks"):
        compiled.profile(X)
    assert not calls


def test_a_program_for_a_gpu_is_refused(cuda):
    with pytest.raises(ga.XlaRuntimeError, match="want one for the CPU"):
        ga.compile(doubling()).profile(X)


def test_wrong_arguments_are_refused_as_by_a_call():
    run, gone = ga.compile(doubling(parameter=DONATED)), ga.device_put(X)
    gone.delete()
    for args in [(), (X, X), (X[:3],), (X.astype(np.int32),), (ga.device_put(X, ga.devices()[1]),), (gone,), ("x",)]:
        with pytest.raises((TypeError, ValueError, RuntimeError)) as called:
            run(*args)
        with pytest.raises(called.type):
            run.profile(*args)
    with pytest.raises(TypeError, match=r"args\[0\]"):
        ga.load_exported(serialize(jnp.sin, X)).profile(X[:3])
    run.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        run.profile(X)


def test_threads_profile_one_executable_at_once():
    exported = ga.load_exported(
        serialize(lambda x, n: jax.lax.fori_loop(0, n, lambda _, h: h @ x, x), SQUARE, np.int32(0))
    )
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda n: only(exported.profile(SQUARE, np.int32(n)), PRODUCT).runs, [1, 2, 3])) == [
            1,
            2,
            3,
        ]


def test_ctrl_c_stops_an_endless_program():
    def spin(x):
        return ga.while_loop(lambda h: h[0, 0] == 0, lambda h: h @ h, x)

    zeros = np.zeros((64, 64), np.float32)
    compiled = ga.jit(spin).lower(zeros).compile()
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled.profile(zeros)
    assert_same(compiled(SQUARE), SQUARE)


def test_tables():
    def op(name, kind, seconds, source):
        return ga.ProfiledOperation(
            name, kind, seconds, seconds / 4, 1, "f32[]", (), "", source, (("/a/m.py", 3, "f"),)
        )

    profile = ga.Profile("f", 0.002, (op("a", "sort", 1.8, "<s>"), op("b", "dot", 1.2, ""), op("c", "dot", 1, "")))
    assert str(profile.table(limit=1)).splitlines() == [
        "f: a call takes 2.00 ms, and its operations add up to 4.00 s",
        "  time  share  runs  kind      name  shape  line    source",
        "1.80 s  45.0%     1  sort      a     f32[]  m.py:3  <s>",
        "2.20 s  55.0%     2  (2 more)",
    ]
    assert str(profile.table("kind")).splitlines()[2] == "2.20 s  55.0%     2  2           dot"
    assert profile.seconds_by("line") == {"/a/m.py:3": 4}
    assert "&lt;s&gt;" in profile._repr_html_()
    assert profile._repr_html_().count("<tr>") == 4
    for wrong in [{"by": "file"}, {"limit": -1}]:
        with pytest.raises(ValueError, match="want"):
            profile.table(**wrong)


def test_the_command(command, tmp_path):  # noqa: F811
    (tmp_path / "add.mlir").write_text(binary())
    np.save("x.npy", X)
    printed = command("profile", "add.mlir", "x.npy")
    assert printed.count("a call takes") == 1
    assert printed.count("share") == 2
    assert command("profile", "add.mlir", "--by", "line").endswith("<program>:2\n")
    assert "got 3 arguments" in command("profile", "add.mlir", *["x.npy"] * 3, fails=True)
    for name in ("nested", "portable", "sharded"):
        assert "a call takes" in command("profile", STORED / f"{name}.jaxexport", "--limit", "0")
