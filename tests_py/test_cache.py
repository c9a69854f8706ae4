import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import DONATED, assert_same, binary, counting, doubling, run_script, tiled

import goarray as ga


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("GOARRAY_CACHE_DIR", str(tmp_path / "new" / "cache"))
    return lambda: sorted(path for path in tmp_path.rglob("*") if path.is_file())


def run_once(program, *args, **options):
    with ga.Client("cpu", device_count=2) as client:
        return np.array(ga.compile(program, client=client, **options)(*args)[0])


def test_a_hit_is_what_was_stored(entries):
    run_once(binary("add"), counting(4), counting(4))
    (added,) = entries()
    run_once(binary("multiply"), counting(4), counting(4))
    (multiplied,) = set(entries()) - {added}
    assert (added.stat().st_mode & 0o777, added.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    added.write_bytes(multiplied.read_bytes())
    assert_same(run_once(binary("add"), counting(4), counting(4)), counting(4) ** 2)


def test_a_hit_behaves_as_a_compilation_does(entries):
    halves = tiled("{devices=[2]<=[2]}")
    with ga.Client("cpu", device_count=3) as client:
        for program, devices in [
            (doubling("5xf32", f"{halves}, {DONATED}", halves), client.devices()[:0:-1]),
            (doubling("5xf32"), None),
        ]:
            first, second = (ga.compile(program, devices, client=client) for _ in range(2))
            for fact in ("parameters", "results", "donate_argnums", "fingerprint"):
                assert getattr(first, fact) == getattr(second, fact)
            (a,), (b,) = first(counting(5)), ga.deserialize_executable(second.serialize(), client=client)(counting(5))
            assert (a.committed, a.tolist()) == (second(counting(5))[0].committed, b.tolist())
        with ga.Client("cpu", device_count=3) as other:
            assert ga.compile(doubling("5xf32"), client=other)(b)[0].device.client is other


def test_options_and_devices_are_part_of_the_key(entries):
    nan = np.full(4, np.nan, "f")
    run_once(binary("maximum"), nan, counting(4), compiler_options={"xla_cpu_enable_fast_min_max": True})
    assert np.isnan(run_once(binary("maximum"), nan, counting(4))).all()
    run_once(binary("maximum"), nan, counting(4), num_partitions=2)
    for option in ("parameter_is_tupled_arguments", "allow_spmd_sharding_propagation_to_parameters"):
        run_once(binary("maximum"), nan, counting(4), num_partitions=2, **{option: True})
    assert len(entries()) == 5


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-9] + bytes(9)])
def test_damage_costs_a_recompile(entries, damage):
    run_once(doubling(), counting(4))
    (entry,) = entries()
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged)
    assert_same(run_once(doubling(), counting(4)), 2 * counting(4))
    assert entry.read_bytes() != damaged


def test_a_full_disk_costs_a_recompile(entries):
    script = f"""
        import resource, signal, numpy as np, goarray as ga
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(ga.compile({doubling()!r})(np.ones(4, "f"))[0])
    """
    folder = os.environ["GOARRAY_CACHE_DIR"]
    assert (run_script(script, GOARRAY_CACHE_DIR=folder, PYTHONDONTWRITEBYTECODE="1"), entries()) == (
        "[2. 2. 2. 2.]",
        [],
    )


@pytest.mark.parametrize(("writers", "programs"), [(2, 6), pytest.param(4, 8, marks=pytest.mark.stress)])
def test_writers_at_once_within_a_bound(entries, writers, programs):
    script = f"""
        import numpy as np, goarray as ga
        from support import doubling
        sizes = [*range(1, {programs + 1})] * 2
        print(sum(ga.compile(doubling(f"{{n}}xf32"))(np.ones(n, "f"))[0].item(0) for n in sizes))
    """
    environment = {"GOARRAY_CACHE_DIR": os.environ["GOARRAY_CACHE_DIR"], "GOARRAY_CACHE_BYTES": "12000"}
    with ThreadPoolExecutor(writers) as pool:
        assert (
            list(pool.map(lambda _: run_script(script, **environment), range(writers)))
            == [f"{4.0 * programs}"] * writers
        )
    assert 0 < sum(path.stat().st_size for path in entries()) <= 12000


def test_a_bad_bound_is_named(entries, monkeypatch):
    monkeypatch.setenv("GOARRAY_CACHE_BYTES", "1G")
    with pytest.raises(ValueError, match="GOARRAY_CACHE_BYTES"):
        ga.Client("cpu")
