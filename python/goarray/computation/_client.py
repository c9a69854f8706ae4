"""The computation client. Its rules are in the Go package of that name; this converts."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Final, NamedTuple, Self

from numpy.typing import DTypeLike

from .._base import extension as ext
from .._base.analysis import named_values
from .._base.dtypes import as_dtype, as_shape, code_of, dtype_of
from .._base.options import OptionValue, as_integer, as_seconds, typed_options
from .._base.paths import Path, path_blob
from .._core.array import Array
from .._core.client import Client, default_client
from .._core.compile_options import Program, program_code
from .._core.defaults import defaults
from .._core.device import Device
from .._core.hlo_sharding import HloSharding
from .._processes.job import Job
from ._arguments import Sources, device_name, device_names, for_each, many, one, text, tiling, tiling_handle
from ._data import Batch, Data, own, own_all
from ._metrics import Metrics
from ._programs import CompileInstance, Computation

SPMD_DEVICE: Final = "SPMD:0"

Tiling = HloSharding | str


class MemoryInfo(NamedTuple):
    """The use of a device's default memory. The limit is None if there is none."""

    bytes_used: int
    bytes_limit: int | None
    peak_bytes_used: int


def _trace_path(op: str, path: Path | None) -> ext.native.Handle:
    """The runtime takes an empty path for None, and discards the trace."""
    if path in ("", b""):
        raise ValueError(f"{op}: the path is empty; want that of a file to write")
    return path_blob(op, "" if path is None else path)


class ComputationClient:
    """Names the devices of a runtime Client, and measures the work that it gives them.

    A device is a name such as "CPU:0". A sharding is an HloSharding or its text, over the ordinals of
    all devices; sharded data lies on the virtual device `SPMD_DEVICE`. A batch is a list, and one that
    fails makes nothing and leaves its arguments usable.

    Args:
        runtime: By default a new Client of the platform in PJRT_DEVICE. If that is unset, or the
            default client has started with it, the default client.
        replica_timeout: The seconds that a replica started by `execute_computation` waits for the
            others to be started. By default 40.
    """

    __module__ = "goarray.computation"

    def __init__(self, runtime: Client | None = None, *, replica_timeout: float | None = None) -> None:
        op = "ComputationClient"
        seconds = as_seconds(op, "replica_timeout", replica_timeout)
        self._started = contextlib.ExitStack()  # what close closes
        self.runtime = self._choose_runtime() if runtime is None else one(op, "the runtime", runtime, Client)
        self._handle = ext.native.Handle(ext.native.facade_NewComputationClient(self.runtime._handle, seconds))
        self.metrics = Metrics(self._handle)
        self._job = self.runtime._group if isinstance(self.runtime._group, Job) else None

    def _choose_runtime(self) -> Client:
        platform = ext.decode(ext.native.facade_ComputationPlatform())
        started = vars(defaults).get("client")
        if not platform or (started and platform in (started.platform, started.plugin_path)):
            return default_client()
        return self._started.enter_context(Client(platform))

    def close(self) -> None:
        """Close what this client started itself: a runtime for PJRT_DEVICE, and its coordinator."""
        self._started.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._started.__exit__(*error)

    def __repr__(self) -> str:
        return f"<ComputationClient on {', '.join(self.local_devices())}>"

    # Devices and processes

    def _names(self, role: str) -> Any:
        return ext.decode(ext.native.facade_ComputationDevices(self._handle))[role]

    def default_device(self) -> str:
        """The name of the device that is used where none is given."""
        return str(self._names("default"))

    def local_devices(self) -> list[str]:
        """The devices of this process, by ordinal."""
        return list(self._names("local"))

    def all_devices(self) -> list[str]:
        """The devices of every process, by ordinal."""
        return list(self._names("all"))

    def device(self, name: str) -> Device:
        """The runtime's device of that name."""
        number = ext.native.facade_ComputationDeviceID(self._handle, text("device", "the name", name))
        return self.runtime._devices[number]

    def device_kind(self, device: str) -> str:
        """The model of the device with that name."""
        name = text("device_kind", "the device", device)
        return str(ext.decode(ext.native.facade_ComputationDeviceKind(self._handle, name)))

    def device_attributes(self, device: str) -> dict[str, Any]:
        """What the plugin says of a device of this process, such as a GPU's "compute_capability"."""
        name = text("device_attributes", "the device", device)
        return named_values(ext.decode(ext.native.facade_ComputationDeviceAttributes(self._handle, name)))

    def memory_info(self, device: str | None = None) -> MemoryInfo:
        """The use of a device's memory, by default that of the default device."""
        name = ext.encode(device_name("memory_info", device))
        info = ext.decode(ext.native.facade_ComputationMemoryInfo(self._handle, name))
        return MemoryInfo(info["BytesUsed"], info["BytesLimit"] or None, info["PeakBytesUsed"])

    def set_replication_devices(self, devices: Iterable[str] | None) -> None:
        """Set the devices that a program is replicated over when its CompileInstance names none."""
        names = device_names("set_replication_devices", devices)
        ext.native.facade_SetReplicationDevices(self._handle, ext.encode(names))

    def replication_devices(self) -> list[str]:
        """The names that `set_replication_devices` was given."""
        return list(self._names("replication"))

    def process_index(self) -> int:
        """This process's number among those that share the devices."""
        return self.runtime.process_index()

    def process_count(self) -> int:
        """The number of processes that share the devices."""
        return self.runtime.process_count()

    @property
    def coordinator(self) -> Job | None:
        """The job that the runtime belongs to, or else that of `initialize_coordinator`, or None."""
        return self._job

    def initialize_coordinator(
        self, global_rank: int, world_size: int, master_addr: str, port: int | str, **options: Any
    ) -> Job:
        """Join a job for its store, barriers and preemption notices. The options are those of `Job`.

        The devices stay as they are. For those of other processes, call `goarray.distributed.initialize` first.
        """
        op = "initialize_coordinator"
        if self._job is not None:
            raise ValueError(f"{op}: the client has a coordinator already; want it initialized once")
        host = f"[{master_addr}]" if ":" in one(op, "master_addr", master_addr, str) else master_addr
        self._job = self._started.enter_context(Job(f"{host}:{port}", world_size, global_rank, **options))
        return self._job

    # Data

    def create_data_placeholder(
        self, device: str | None, shape: Sequence[int], dtype: DTypeLike, sharding: Tiling | None = None
    ) -> Data:
        """Data with no value, on a device or, given a sharding, on the virtual device."""
        op = "create_data_placeholder"
        name, code, hlo = ext.encode(device_name(op, device)), code_of(as_dtype(dtype)), tiling(op, sharding)
        sizes = ext.encode(as_shape(shape))
        made = ext.native.facade_NewDataPlaceholder(self._handle, name, code, sizes, tiling_handle(hlo))
        return own(self.runtime, made)

    def create_data(self, array: Array) -> Data:
        """Data on the memory of an Array, which lies on one device or on all."""
        if one("create_data", "the array", array, ext.native.ArrayImpl)._strings is not None:
            raise TypeError("create_data: the array holds strings; want numbers or bools")
        return own(self.runtime, ext.native.facade_DataFromArray(self._handle, array._handle))

    def get_data_shards(self, data: Data) -> list[Data]:
        """The parts that this process's devices hold, on the same memory. Unsharded data is its only shard."""
        handle = one("get_data_shards", "the data", data, Data)._handle
        return own_all(self.runtime, ext.native.facade_DataShards(self._handle, handle))

    def get_data_shard(self, data: Data, index: int) -> Data:
        """One of `get_data_shards(data)`, with no copy."""
        op = "get_data_shard"
        handle, index = one(op, "the data", data, Data)._handle, as_integer(op, "the index", index)
        return own(self.runtime, ext.native.facade_DataShard(self._handle, handle, index))

    def wrap_data_shards(self, shards: Iterable[Data], shape: Sequence[int], sharding: Tiling) -> Data:
        """Sharded data on the memory of one shard for each local device, or under "{manual}", for some.

        Where a size does not divide, a short shard may come padded to the shape of the others, and is then copied.
        """
        op = "wrap_data_shards"
        parts, hlo, sizes = Batch(op, "shard", shards), tiling(op, sharding), ext.encode(as_shape(shape))
        made = ext.native.facade_WrapDataShards(self._handle, parts.request, sizes, tiling_handle(hlo))
        return own(self.runtime, made)

    def transfer_to_device(
        self,
        values: Iterable[Any],
        devices: str | Iterable[str | None] | None = None,
        *,
        shardings: Tiling | Iterable[Tiling | None] | None = None,
    ) -> list[Data]:
        """Copy host values to devices, or spread them by shardings. Each is given for all values, or for each."""
        sources = Sources("transfer_to_device", values, devices, shardings)
        return own_all(self.runtime, ext.native.facade_TransferDataToDevice(self._handle, sources.request))

    def transfer_shards_to_device(
        self, shards: Iterable[Any], shape: Sequence[int], sharding: Tiling, devices: Iterable[str] | None = None
    ) -> Data:
        """Copy one host value to each of `devices`, by default the local ones, and wrap them as shards."""
        op = "transfer_shards_to_device"
        sources = Sources(op, shards, self.local_devices() if devices is None else devices, None)
        hlo, sizes = tiling(op, sharding), ext.encode(as_shape(shape))
        made = ext.native.facade_TransferDataShards(self._handle, sources.request, sizes, tiling_handle(hlo))
        return own(self.runtime, made)

    def transfer_from_device(self, data: Iterable[Data | tuple[Data, ...]]) -> list[Any]:
        """Wait, and return read-only NumPy arrays. Sharded data is read as `replicate_sharded_data` gives it.

        A tuple among the data gives a tuple of arrays.
        """
        op = "transfer_from_device"
        given: list[Any] = many(op, "value", data, object)
        batch = Batch(op, "value", [part for x in given for part in (x if isinstance(x, tuple) else [x])])
        reply = ext.decode(ext.native.facade_TransferDataFromDevice(self._handle, batch.request))
        views = [(ext.native.Handle(view), at, code, shape) for view, at, code, shape in reply]
        read = (ext.native.ndarray_at(view, at, dtype_of(code), tuple(shape), None) for view, at, code, shape in views)
        return [tuple(islice(read, len(x))) if isinstance(x, tuple) else next(read) for x in given]

    def copy_to_device(self, data: Data, device: str) -> Data:
        """Unsharded data's values on a device of this process. On its own device, they share the memory."""
        op = "copy_to_device"
        handle, name = one(op, "the data", data, Data)._handle, text(op, "the device", device)
        return own(self.runtime, ext.native.facade_CopyDataToDevice(self._handle, handle, name))

    def replicate_sharded_data(self, data: Data) -> Data:
        """The whole value on one local device. Of data with a value for each replica, the first."""
        handle = one("replicate_sharded_data", "the data", data, Data)._handle
        return own(self.runtime, ext.native.facade_ReplicateData(self._handle, handle))

    def reshard_data(self, data: Iterable[Data], shardings: Tiling | Iterable[Tiling]) -> list[Data]:
        """Sharded values under new shardings: one for all, or one for each."""
        op = "reshard_data"
        batch = Batch(op, "value", data)
        tilings = [tiling(op, sharding) for sharding in for_each(op, "sharding", shardings, len(batch))]
        request = ext.encode([tiling_handle(hlo) for hlo in tilings])
        return own_all(self.runtime, ext.native.facade_ReshardData(self._handle, batch.request, request))

    # Programs

    def set_custom_compile_options(self, options: Mapping[str, OptionValue] | None) -> None:
        """Replace the XLA flags that every later compilation gets."""
        typed = typed_options("set_custom_compile_options", options)
        ext.native.facade_SetComputationOptions(self._handle, ext.encode(typed))

    def hash_compilation_env(self) -> str:
        """For a cache's keys. It changes with the plugin's version, the processor, the devices and custom options."""
        return str(ext.decode(ext.native.facade_ComputationEnvironmentHash(self._handle)))

    def compile(self, instances: Iterable[CompileInstance | Program]) -> list[Computation]:
        """Compile a batch. A bare program is a CompileInstance with the defaults."""
        given: list[Any] = many("compile", "instance", instances, object)
        batch = [i if isinstance(i, CompileInstance) else CompileInstance(i) for i in given]
        codes = [ext.native.blob(program_code(instance.program)) for instance in batch]
        request = ext.encode([instance._request(code) for instance, code in zip(batch, codes, strict=True)])
        made = ext.decode(ext.native.facade_CompileComputations(self._handle, request))
        handles = [ext.native.Handle(handle) for handle in made]
        return [Computation._own(self.runtime, handle) for handle in handles]

    def deserialize_computation(
        self, serialized: bytes | bytearray | memoryview, devices: Iterable[str] | None = None
    ) -> Computation:
        """Restore what `Computation.serialize` returned. It holds machine code, so restore only what you trust."""
        names = ext.encode(device_names("deserialize_computation", devices))
        made = ext.native.facade_DeserializeComputation(self._handle, ext.native.blob(serialized), names)
        return Computation._own(self.runtime, ext.native.Handle(made))

    def execute_computation(
        self,
        computation: Computation,
        arguments: Iterable[Data | tuple[Data, ...]],
        device: str | None = None,
        *,
        explode_tuple: bool = True,
    ) -> list[Any]:
        """Start a program on the device where its arguments lie, and return Data that may not be ready yet.

        Without `explode_tuple` the list has one item, a tuple of all the results. Such a tuple
        can be the only argument of another call, and `transfer_from_device` reads it.

        Of a program with several replicas it starts that device's. If they have a collective, they run
        together once each in this process has been started, from any thread.
        """
        op = "execute_computation"
        one(op, "explode_tuple", explode_tuple, bool)
        program, batch = (
            one(op, "the computation", computation, Computation),
            Batch(op, "argument", _untupled(op, arguments)),
        )
        name = text(op, "the device", device_name(op, device))
        made = ext.native.facade_ExecuteComputation(self._handle, program._handle, batch.request, name)
        return _exploded(own_all(self.runtime, made), explode_tuple)

    def execute_replicated(
        self, computation: Computation, arguments: Iterable[Data | tuple[Data, ...]], *, explode_tuple: bool = True
    ) -> list[Any]:
        """Start a program on all its devices, with sharded arguments and results.

        A replicated program takes data each shard of which has the parameter's shape, and
        returns data with the sharding "{manual}". `explode_tuple` is that of `execute_computation`.
        """
        op = "execute_replicated"
        one(op, "explode_tuple", explode_tuple, bool)
        program, batch = (
            one(op, "the computation", computation, Computation),
            Batch(op, "argument", _untupled(op, arguments)),
        )
        made = ext.native.facade_ExecuteReplicated(self._handle, program._handle, batch.request)
        return _exploded(own_all(self.runtime, made), explode_tuple)

    def wait_device_ops(self, devices: Iterable[str] | None = None) -> None:
        """Wait for what this client has started on the devices, or on all. Raises a failure since the last wait."""
        ext.native.facade_WaitDeviceOps(self._handle, ext.encode(device_names("wait_device_ops", devices)))

    # Traces

    def start_trace(self) -> None:
        """Record a span for each call of this client, and for each operation until it has ended."""
        ext.native.facade_StartComputationTrace(self._handle)

    def stop_trace(self, path: Path | None) -> None:
        """Write the spans as JSON that Perfetto opens, or with None discard them. If that fails, recording goes on."""
        ext.native.facade_StopComputationTrace(self._handle, _trace_path("stop_trace", path))

    @contextlib.contextmanager
    def trace(self, path: Path) -> Iterator[None]:
        """Record a block, and write the file even if it raises. Operations that are still running are left out."""
        path_blob("trace", path)  # which refuses None
        _trace_path("trace", path)
        self.start_trace()
        try:
            yield
        finally:
            try:
                self.stop_trace(path)
            except OSError:
                self.stop_trace(None)
                raise

    @contextlib.contextmanager
    def span(self, name: str, *, timed: bool = False) -> Iterator[None]:
        """Mark a block in the trace. With `timed`, also add its length to the metric of that name."""
        begun = ext.native.facade_BeginComputationSpan(self._handle, text("span", "the name", name), bool(timed))
        span = ext.native.Handle(begun)
        try:
            yield
        finally:
            ext.native.facade_EndComputationSpan(span)


def _untupled(op: str, arguments: object) -> Sequence[Any]:
    given: list[Any] = many(op, "argument", arguments, object)
    return given[0] if len(given) == 1 and isinstance(given[0], tuple) else given


def _exploded(results: list[Data], explode_tuple: bool) -> list[Any]:
    return results if explode_tuple else [tuple(results)]
