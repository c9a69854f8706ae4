"""The computation client across processes, and its coordinator."""

import socket
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from computation_support import each_shard, read, summing
from support import assert_same, counting, doubling, run_process

import goarray as ga
from goarray.computation import CompileInstance, ComputationClient


@pytest.mark.parametrize("fast", [True, False])
def test_each_process_works_on_its_own_shards(fast):
    x, by_rows, by_columns = counting(4, 8), "{devices=[4,1]<=[4]}", "{devices=[1,4]<=[4]}"

    def process(i, group):
        with ga.Client("cpu", device_count=2, host_fast_paths=fast, group=group) as runtime:
            cc = ComputationClient(runtime)
            mine, other = [f"CPU:{2 * i}", f"CPU:{2 * i + 1}"], f"CPU:{2 - 2 * i}"
            assert (cc.process_index(), cc.process_count(), cc.coordinator) == (i, 2, None)
            assert (cc.local_devices(), cc.default_device(), len(cc.all_devices())) == (mine, mine[0], 4)

            rows = cc.create_data_placeholder(None, x.shape, x.dtype, by_rows)
            rows.assign(cc.transfer_shards_to_device([x[2 * i][None], x[2 * i + 1][None]], x.shape, by_rows))
            (columns,) = cc.reshard_data([rows], by_columns)
            assert each_shard(cc, columns) == [x[:, at : at + 2].tolist() for at in (4 * i, 4 * i + 2)]
            assert each_shard(cc, columns) == each_shard(cc, cc.transfer_to_device([x], shardings=by_columns)[0])
            assert_same(read(cc, columns), x)
            assert each_shard(cc, cc.create_data(rows.to_array())) == each_shard(cc, rows)

            (double,) = cc.compile([doubling("1x8xf32")])
            (y,) = cc.execute_computation(double, [cc.get_data_shard(rows, 1)])
            assert_same(read(cc, y)[0], 2 * x[2 * i + 1])
            with pytest.raises(ValueError, match=f"{other} belongs to process {1 - i}"):
                cc.copy_to_device(y, other)
            with pytest.raises(ga.XlaRuntimeError, match="process"):
                cc.compile([CompileInstance(summing(4), cc.all_devices())])
            cc.wait_device_ops()
            return cc.hash_compilation_env()

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(process, range(2), ga.distributed.in_memory_group(2)))) == 1


def test_a_coordinator_is_initialized_once(cpu):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ComputationClient(cpu) as cc:
        assert cc.coordinator is None
        job = cc.initialize_coordinator(0, 1, "127.0.0.1", port)
        assert cc.coordinator is job
        job.barrier("alone")
        with pytest.raises(ValueError, match="once"):
            cc.initialize_coordinator(0, 1, "127.0.0.1", port)
    with pytest.raises(ga.XlaRuntimeError, match="shut down"):
        job.check()
    assert not cpu.closed


def test_a_launched_job_is_the_coordinator(tmp_path):
    script = """
        import numpy as np, goarray as ga
        job = ga.distributed.initialize()
        client = ga.computation.ComputationClient()
        assert client.coordinator is job and client.default_device() == f"CPU:{job.process_id}"
        data = client.transfer_shards_to_device([np.array([job.process_id])], (2,), "{devices=[2]0,1}")
        print(client.transfer_from_device([data])[0])
    """
    (path := tmp_path / "job.py").write_text(textwrap.dedent(script))
    assert run_process("-m", "goarray", "launch", "-n", "2", path, PJRT_DEVICE="CPU").stdout.count("[0 1]") == 2
