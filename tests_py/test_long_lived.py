"""A process that outlives many programs gets their memory back, and survives the limit on memory mappings."""

from pathlib import Path

import jax
import numpy as np
import pytest
from support import run_script

LIMIT = int(Path("/proc/sys/vm/max_map_count").read_text())
needs_a_low_limit = pytest.mark.skipif(LIMIT > 300_000, reason="vm.max_map_count is too high to reach quickly")

RESIDENT = """
        import time, numpy as np, goarray as ga
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) >> 8
        def falls_below(megabytes):
            deadline = time.monotonic() + 30
            while resident() >= megabytes and time.monotonic() < deadline:
                time.sleep(0.1)
            return resident() < megabytes
        ga.jit(lambda x: x @ x[0])(np.ones((3, 3))).tolist()  # loads the compiler
        before = resident()
"""

MAPPINGS = f"""
        import mmap, numpy as np, goarray as ga, goarray.numpy as xp
        def mappings():
            return open("/proc/self/maps", "rb").read().count(b"\\n")
        def leave(room):
            "Take all but so many of the mappings that programs may have."
            return [mmap.mmap(-1, 1) for _ in range({LIMIT - min(LIMIT // 16, 4096)} - mappings() - room)]
        def layers(x):
            return xp.concat([xp.sin(x), xp.sum(x * x, keepdims=True)]) @ np.ones((len(x) + 1, len(x) + 6), "f")
        def program(size=3):
            return ga.jit(layers).lower(np.ones(size, "f")).compile().executable
        def fill(data):
            kept = []
            while True:
                try:
                    kept.append(ga.deserialize_executable(data))
                except MemoryError as error:
                    assert "vm.max_map_count" in str(error), error
                    return kept
        original = program()
        data = original.serialize()
"""


def export_of(path, matrices):
    """Each is a constant of 4 MB, which malloc keeps in its heaps."""
    weights = np.random.default_rng(0).random((matrices, 1024, 1024), dtype="f")

    def f(x):
        for w in weights:
            x = jax.numpy.tanh(x @ w)
        return x

    path.write_bytes(jax.export.export(jax.jit(f))(np.ones((4, 1024), "f")).serialize())
    return str(path)


@pytest.mark.parametrize("matrices", [16, pytest.param(75, marks=pytest.mark.stress)])
def test_a_deleted_export_returns_its_memory(tmp_path, matrices):
    script = f"""{RESIDENT}
        model = ga.load_exported({export_of(tmp_path / "model", matrices)!r})
        model(np.ones((4, 1024), "f")).block_until_ready()
        print(falls_below(before + 50 + {3 * 4 * matrices}))
        del model
        print(falls_below(before + 50))
    """
    assert run_script(script).split() == ["True", "True"]


def test_a_deleted_executable_that_is_still_named_returns_its_memory():
    script = f"""{RESIDENT}
        t = "tensor<{2**24}xf32>"
        text = f'''func.func @main(%x: {{t}}) -> {{t}} {{{{
          %w = stablehlo.constant dense<"0x{{np.arange({2**24}, dtype="f").tobytes().hex()}}"> : {{t}}
          %y = stablehlo.add %x, %w : {{t}}
          return %y : {{t}} }}}}'''
        compiled = ga.compile(text)
        loaded = ga.deserialize_executable(compiled.serialize())
        del text
        compiled.delete(), loaded.delete()
        print(falls_below(before + 50))
    """
    assert run_script(script) == "True"


@needs_a_low_limit
def test_at_the_limit_a_program_is_refused_and_the_rest_goes_on():
    script = f"""{MAPPINGS}
        taken = leave(300)
        kept = fill(data)
        for make in program, lambda: ga.jit(layers)(np.ones(4, "f")):
            try:
                make()
            except MemoryError as error:
                print("vm.max_map_count" in str(error))
        print(kept[0](np.ones(3, "f"))[0].shape, ga.device_put(np.ones(1 << 24)).shape)
        kept.clear()
        print(program(5)(np.ones(5, "f"))[0].shape)
    """
    assert run_script(script).splitlines() == ["True", "True", "(9,) (16777216,)", "(11,)"]


@needs_a_low_limit
@pytest.mark.parametrize(
    "use",
    [
        "f(np.ones(n, 'f'))",
        "xp.sin(ga.device_put(np.ones(n + 2**15, 'f')))",
        "ga.device_put(ga.device_put(np.ones((2 * n, 2), 'f'), rows), columns)",
        "calling(np.ones(n, 'f'))",
    ],
    ids=["jit", "operations", "helpers", "lanes"],
)
def test_caches_give_way_to_programs_that_the_user_holds(use):
    script = f"""{MAPPINGS}
        plain = ga.Client("cpu", device_count=2, host_fast_paths=False)
        f, mesh = ga.jit(layers), ga.Mesh(np.array(plain.devices()), ("i",))
        rows, columns = ga.NamedSharding(mesh, ga.P("i")), ga.NamedSharding(mesh, ga.P(None, "i"))
        with_callback = ga.jit(lambda x: layers(ga.pure_callback(np.negative, x, x)))
        held = {{n: with_callback.lower(np.ones(n, "f")).compile() for n in range(1, 5) if "calling" in {use!r}}}
        def calling(x):
            return held[len(x)](x)
        def code():
            return sum(" r-xp 00000000 00:00 0" in line for line in open("/proc/self/maps"))
        start = code()
        first = [np.asarray({use}).tolist() for n in range(1, 5)]
        grown = code() - start
        taken = leave(-500)
        print(fill(data), grown > 0, code() - start)
        taken.clear()
        print(first == [np.asarray({use}).tolist() for n in range(1, 5)])
    """
    assert run_script(script).splitlines() == ["[] True 0", "True"]


@needs_a_low_limit
@pytest.mark.parametrize(("room", "sizes"), [(250, 24), pytest.param(1000, 100, marks=pytest.mark.stress)])
def test_jit_evicts_the_least_recently_used_and_never_fails(room, sizes):
    script = f"""{MAPPINGS}
        from concurrent.futures import ThreadPoolExecutor
        traced = []
        hot, f = ga.jit(lambda x: traced.append("hot") or x + 1), ga.jit(lambda x: traced.append(len(x)) or layers(x))
        f(np.ones(999, "f"))  # which starts the compiler's threads
        taken = leave({room})
        def serve(n):
            hot(np.ones(2))
            return f(np.ones(n, "f")).shape == (n + 6,)
        print(all(map(serve, range(1, {sizes}))), traced.count("hot"))
        serve(1)
        print(traced.count(1))
        with ThreadPoolExecutor(2) as pool:
            print(all(pool.map(serve, range({sizes}, {sizes} + 4))))
    """
    assert run_script(script).splitlines() == ["True 1", "2", "True"]


@needs_a_low_limit
@pytest.mark.stress
def test_programs_alone_reach_the_limit():
    script = f"""{MAPPINGS}
        deep = ga.jit(lambda x: [x := layers(x) for _ in range(20)][-1]).lower(np.ones(3, "f")).compile()
        kept = fill(deep.executable.serialize())
        print(mappings() > {LIMIT * 0.9}, kept[-1](np.ones(3, "f"))[0].shape)
    """
    assert run_script(script) == "True (123,)"
