"""Compiling programs, and calling them."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Unpack

from .._base import extension as ext
from .._base.analysis import CompiledMemoryStats, memory_stats, named_values
from .._base.dtypes import dtype_of, type_string
from .._core.array import Array, traceback_of
from .._core.avals import ShapeDtypeStruct
from .._core.client import Client, client_among, default_client
from .._core.compile_options import CompileOptions, Program, assigned_devices, compile_request, program_code
from .._core.device import Device, check_devices
from .._core.hlo_sharding import HloSharding
from .._core.layout import Layout
from .._core.readiness import RunToken
from .._core.sharding import GSPMDSharding, Sharding, on_device
from .callback_table import HostCallback, attach
from .handlers import ResultHandler
from .profile import Profile, take_profile

if TYPE_CHECKING:
    from traceback import StackSummary

_serial = itertools.count()


class Executable:
    """A compiled program. Calling it starts a run and returns a tuple of arrays, which may not be ready yet.

    Each argument has its parameter's dtype and shape. NumPy arrays, Python numbers and
    uncommitted Arrays are copied or moved to fit; a committed Array must already lie where
    the parameter does. The Array given for a donated parameter is deleted.
    """

    __module__ = "goarray"

    if TYPE_CHECKING:

        def __call__(self, *args: Any) -> tuple[Any, ...]: ...

    else:
        # Each instance keeps a C callable here, so that a call runs no Python code.
        __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self) -> None:
        raise TypeError("make an Executable with compile or deserialize_executable")

    def _own(
        self,
        client: Client,
        handle: int,
        handlers: Sequence[ResultHandler] | None,
        host_callbacks: Sequence[HostCallback] = (),
        *,
        part_of: object = None,
    ) -> Executable:
        self._handle = ext.native.Handle(handle)
        self._owner: object = (self._handle, part_of)  # what a Caller keeps alive
        if host_callbacks:
            self._owner = (self._owner, attach(self._handle, host_callbacks))
        facts = ext.decode(ext.native.facade_DescribeExecutable(self._handle))
        self.client = client
        self.name: str = facts["name"]
        self._devices = tuple(client._devices[n] for n in facts["devices"])
        self.num_replicas: int
        self.num_partitions: int
        self.num_replicas, self.num_partitions = facts["counts"]
        sharding = cache(partial(_sharding, self._devices))
        self.parameters: tuple[ShapeDtypeStruct, ...]
        self.results: tuple[ShapeDtypeStruct, ...]
        self.parameters, self.results = (
            tuple(
                ShapeDtypeStruct(
                    port["shape"],
                    dtype_of(port["dtype"]),
                    sharding=sharding(port["tiling"], port["memory_kind"], port.get("only")),
                )
                for port in facts[role]
            )
            for role in ("parameters", "results")
        )
        self.donate_argnums = tuple(i for i, port in enumerate(facts["parameters"]) if port["donated"])
        self._layouts = [
            [port["layout"]["MajorToMinor"] or range(len(port["shape"])) for port in facts[role]]
            for role in ("parameters", "results")
        ]
        self._parameter_codes = bytes(port["dtype"] for port in facts["parameters"])
        self._result_codes = [port["dtype"] for port in facts["results"]]
        self._plain = self._caller(self.results, None, None)
        self._handled = self._plain if handlers is None else self._resolve(handlers)
        setattr(self, "__call__", self._handled)  # noqa: B010
        client._executables[next(_serial)] = self
        return self

    def _caller(self, results: Sequence[ShapeDtypeStruct], outputs: object, finish: object) -> ext.native.Caller:
        program = ext.native.Handle(ext.native.facade_NewProgram(self._handle, ext.encode(outputs)))
        prototypes = tuple(
            ext.native.prototype(code, result.shape, result.sharding, result.weak_type)
            for code, result in zip(self._result_codes, results, strict=True)
        )
        return ext.native.Caller(program, self._owner, self._parameter_codes, prototypes, finish, None)

    def _resolve(self, handlers: Sequence[ResultHandler]) -> ext.native.Caller:
        """Turn handlers into native descriptions of the results, checked once, here."""
        handlers = _check_count("compile", handlers, len(self.results))
        for i, (handler, result) in enumerate(zip(handlers, self.results, strict=True)):
            _check_handler(i, handler, result)
        results = [
            ShapeDtypeStruct(h.aval.shape, h.aval.dtype, sharding=h.sharding, weak_type=h.aval.weak_type)
            for h in handlers
        ]
        outputs = [
            {"Shape": h.aval.shape, "Placement": int(h.sharding._placement(h.aval.ndim)), "Committed": h.committed}
            for h in handlers
        ]
        return self._caller(
            results, outputs, partial(_finish, handlers) if any(h._wrappers for h in handlers) else None
        )

    def devices(self) -> list[Device]:
        """The devices that the program runs on, replica-major."""
        return list(self._devices)

    @property
    def traceback(self) -> StackSummary | None:
        """The stack that made the executable, outermost frame first, or None if `config.tracebacks` was off."""
        return traceback_of(self._handle)

    @property
    def input_layouts(self) -> tuple[Layout, ...]:
        """The layout of each parameter, as compiled."""
        return tuple(map(Layout, self._layouts[0]))

    @property
    def output_layouts(self) -> tuple[Layout, ...]:
        """The layout of each result, as compiled."""
        return tuple(map(Layout, self._layouts[1]))

    def device_assignment(self) -> list[list[Device]]:
        """The device of each partition, for each replica."""
        n = self.num_partitions
        return [list(self._devices[i : i + n]) for i in range(0, len(self._devices), n)]

    @property
    def fingerprint(self) -> bytes:
        """Equal for the same program, options and compiler, on whichever devices and in any process."""
        return str(ext.decode(ext.native.facade_Fingerprint(self._handle))).encode()

    def size_of_generated_code_in_bytes(self) -> int:
        """The size of the machine code and its data."""
        return ext.native.facade_CodeSize(self._handle)

    def memory_analysis(self) -> CompiledMemoryStats:
        """The compiler's account of the memory that a run needs on each device."""
        return memory_stats(ext.decode(ext.native.facade_MemoryAnalysis(self._handle)))

    def cost_analysis(self) -> dict[str, Any]:
        """The compiler's estimates for one run on one device, such as "flops" and "bytes accessed"."""
        return named_values(ext.decode(ext.native.facade_CostAnalysis(self._handle)))

    def get_output_memory_kinds(self) -> list[list[str]]:
        """The memory kind of each result. As in JAX, that list is the only item of another."""
        return [ext.decode(ext.native.facade_OutputMemoryKinds(self._handle))]

    def optimized_program(self) -> bytes:
        """The program as the compiler left it, for one device, as a serialized HloModuleProto."""
        return ext.native.blob_bytes(ext.native.Handle(ext.native.facade_OptimizedProgram(self._handle)))

    def as_text(self) -> str:
        """The instructions of `optimized_program`, to read. Rarer attributes are left out."""
        return str(ext.decode(ext.native.facade_OptimizedText(self._handle)))

    def timed(self, *args: Any) -> tuple[tuple[Any, ...], float]:
        """Run once and wait. Return the results, and the seconds that they took.

        The clock starts once the Array arguments are ready and the devices have no other call.
        It counts the copying of arguments that are not yet in place.
        """
        for arg in args:
            if isinstance(arg, Array):
                arg.block_until_ready()
        ext.native.facade_WaitForDevices(self._handle)
        begin = time.perf_counter()
        results, completion = self._handled.start(*args)
        ext.native.facade_WaitCompletion(completion)
        return results, time.perf_counter() - begin

    def profile(self, *args: Any) -> Profile:
        """Run several times, and return the time of each operation. The arguments stay usable, donated ones too.

        It is for the CPU. The handlers of custom calls are called in every run, and a program
        with host callbacks is refused.
        """
        return take_profile(self._handle, self._plain, args)

    def execute_sharded(self, arguments: Sequence[Any], with_tokens: bool = False) -> ExecuteResults:
        """Start a run, and leave it to the caller to say what its results become."""
        results, completion = self._plain.start(*arguments)
        return ExecuteResults(results, RunToken(completion) if with_tokens else None)

    def serialize(self) -> bytes:
        """The compiled program with its signature, for `deserialize_executable`."""
        return ext.native.blob_bytes(ext.native.Handle(ext.native.facade_Serialize(self._handle)))

    def delete(self) -> None:
        """Free the program once its running calls have ended."""
        ext.native.facade_DeleteExecutable(self._handle)

    def is_deleted(self) -> bool:
        """Whether it has been deleted, by `delete` or with its client."""
        return ext.native.facade_ExecutableIsDeleted(self._handle)

    def __repr__(self) -> str:
        takes, gives = (
            ", ".join(type_string(p.dtype, p.shape) for p in ports) for ports in (self.parameters, self.results)
        )
        return f"<Executable {self.name or 'main'}({takes}) -> ({gives}) on {', '.join(map(str, self._devices))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an Executable cannot be pickled or copied; use serialize and deserialize_executable")


def _sharding(devices: tuple[Device, ...], tiling: str, memory_kind: str, only: int | None) -> Sharding:
    if only is not None:
        return on_device(devices[0].client._devices[only], memory_kind)
    if len(devices) == 1:
        return on_device(devices[0], memory_kind)
    return GSPMDSharding(devices, HloSharding.from_string(tiling), memory_kind=memory_kind)


def _finish(handlers: Sequence[ResultHandler], results: tuple[Array, ...]) -> tuple[Any, ...]:
    return tuple(handler._finish(result) for handler, result in zip(handlers, results, strict=True))


def _check_count(op: str, handlers: Sequence[Any], results: int) -> list[Any]:
    handlers = list(handlers)
    if len(handlers) != results:
        raise ValueError(f"{op}: got {len(handlers)} result handlers; the program has {results} results")
    return handlers


def _check_handler(i: int, handler: object, result: ShapeDtypeStruct) -> None:
    def shard_sizes(shape: tuple[int, ...], sharding: Any) -> dict[object, int]:
        tiles = sharding._tiles(shape)
        sizes = (math.prod(tiles.extents[tile]) for tile in tiles.tile_of)
        return {device.memory(sharding.memory_kind): n for device, n in zip(sharding._devices, sizes, strict=True)}

    if not isinstance(handler, ResultHandler):
        raise TypeError(f"compile: result handler {i} is {handler!r}; want one from array_result_handler")
    if handler.aval.dtype != result.dtype:
        raise TypeError(f"compile: result {i} is {result}, and its handler has {handler.aval}; want the same dtype")
    if shard_sizes(handler.aval.shape, handler.sharding) != shard_sizes(result.shape, result.sharding):
        raise ValueError(
            f"compile: result {i} is {result}, whose shards do not fit {handler.aval} on {handler.sharding}"
        )


class ExecuteResults:
    """What `execute_sharded` returns. Its results can be taken once."""

    __module__ = "goarray"

    def __init__(self, results: tuple[Array, ...], token: RunToken | None) -> None:
        self._results: tuple[Array, ...] | None = results
        self._count = len(results)
        self._token = token

    def __len__(self) -> int:
        return self._count

    def consume_with_handlers(self, handlers: Sequence[Callable[[Any], Any]]) -> list[Any]:
        """Pass each result to its handler: to a ResultHandler whole, to another function as a list of shards."""
        if self._results is None:
            raise ValueError("the results of this run have already been consumed")
        handlers = _check_count("consume_with_handlers", handlers, self._count)
        made = [
            handler(
                result if isinstance(handler, ResultHandler) else [shard.data for shard in result.addressable_shards]
            )
            for handler, result in zip(handlers, self._results, strict=True)
        ]
        self._results = None
        return made

    def disassemble_into_single_device_arrays(self) -> list[list[Array]]:
        """The shards of each result, in the order of the executable's devices."""
        return self.consume_with_handlers([list] * self._count)

    def consume_token(self) -> RunToken:
        """The run's token, which reports a failure even if there is no result."""
        token, self._token = self._token, None
        if token is None:
            raise ValueError("consume_token: there is no token; pass with_tokens=True, and take it once")
        return token


def _positions(
    op: str, devices: Device | Sequence[Device] | None, client: Client | None
) -> tuple[Client, list[int] | None]:
    if not isinstance(client, Client | None):
        raise TypeError(f"{op}: the client is {client!r}; want a Client")
    if devices is None:
        return client or default_client(), None
    flat = getattr(devices, "flat", devices)  # a mesh's array of devices
    checked = check_devices(op, [devices] if isinstance(devices, Device) else flat)  # type: ignore[arg-type]
    if client not in (None, checked[0].client):
        raise ValueError(f"{op}: the devices belong to another client than {client}")
    return checked[0].client, [device._position for device in checked]


def compile(
    program: Program,
    devices: Device | Sequence[Device] | None = None,
    *,
    client: Client | None = None,
    device_assignment: Sequence[Sequence[Device]] | None = None,
    result_handlers: Sequence[ResultHandler] | None = None,
    host_callbacks: Sequence[HostCallback] = (),
    **options: Unpack[CompileOptions],
) -> Executable:
    """Compile StableHLO text or bytecode, a serialized HLO module, or the file at a path.

    Args:
        devices: One for each partition of each replica, replica-major. By default, as many
            of the client's first devices as the program declares.
        client: By default that of `devices`, or the default client.
        device_assignment: In place of `devices` and the counts, the device of each partition,
            for each replica.
        num_replicas, num_partitions: For a program that does not declare them. By default it
            has one replica, partitioned over all of `devices`.
        compiler_options: XLA's flags by name.
        parameter_is_tupled_arguments: Compile the parameters as the elements of one tuple. A
            call still passes them one by one.
        allow_spmd_sharding_propagation_to_parameters, allow_spmd_sharding_propagation_to_output:
            For all, or for each, whether the compiler may choose its sharding. By default it
            chooses for the results of a StableHLO program that have no annotation.
        argument_layouts, result_layouts: A Layout, Layout.AUTO, or None for row-major, for each.
            They replace all the layouts that the program declares.
        use_auto_spmd_partitioning: Have the compiler search for shardings, on the mesh that
            `auto_spmd_partitioning_mesh_shape` and `auto_spmd_partitioning_mesh_ids` may give.
        result_handlers: One for each result, to give it another aval or sharding, or wrap it.
        host_callbacks: The functions that the program calls by index, and those of its channels.
    """
    code = program_code(program)
    if device_assignment is not None:
        if devices is not None:
            raise TypeError("compile: got both devices and a device_assignment; want one of them")
        devices = assigned_devices(device_assignment, options)
    client, positions = _positions("compile", devices, client)
    request = compile_request(options) | {"Places": positions}
    handle = ext.native.facade_Compile(client._handle, ext.native.blob(code), ext.encode(request))
    return object.__new__(Executable)._own(client, handle, result_handlers, host_callbacks)


def deserialize_executable(
    serialized: bytes | bytearray | memoryview,
    devices: Device | Sequence[Device] | None = None,
    *,
    client: Client | None = None,
    result_handlers: Sequence[ResultHandler] | None = None,
    host_callbacks: Sequence[HostCallback] = (),
) -> Executable:
    """Restore what `Executable.serialize` returned, onto `devices` or those with the ids that it had.

    It holds machine code, so restore only what you trust. It does not hold its `host_callbacks`.
    """
    blob = ext.native.blob(serialized)
    if devices is None and client is None and default_client().platform != "cpu":
        client = client_among([ext.decode(ext.native.facade_SerializedPlatform(blob))])
    client, positions = _positions("deserialize_executable", devices, client)
    handle = ext.native.facade_Deserialize(client._handle, blob, ext.encode(positions))
    return object.__new__(Executable)._own(client, handle, result_handlers, host_callbacks)
