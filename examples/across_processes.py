"""Builds one array of each process's rows, and reshards it into columns.

python -m goarray launch -n 2 examples/across_processes.py
"""

import numpy as np

import goarray as ga


def main() -> None:
    ga.distributed.initialize()
    mesh, count = ga.make_mesh((ga.device_count(),), "data"), ga.process_count()
    own = np.full((2 * ga.local_device_count(), 8), ga.process_index(), np.float32)
    rows = ga.make_array_from_process_local_data(ga.NamedSharding(mesh, ga.P("data")), own)
    columns = ga.device_put(rows, ga.NamedSharding(mesh, ga.P(None, "data")))
    whole = ga.distributed.process_allgather(columns)
    np.testing.assert_array_equal(whole[:, 0], np.repeat(np.arange(count), len(own)))
    print(f"process {ga.process_index()} holds {columns.addressable_shards[0].data.shape} of {whole.shape}")


if __name__ == "__main__":
    main()
