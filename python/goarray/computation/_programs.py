"""What a client compiles, and what that gives."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NoReturn

from .._base import extension as ext
from .._base.options import OptionValue
from .._core.client import Client
from .._core.compile_options import Program, compile_request
from .._programs.executable import Executable
from ._arguments import device_names, one


@dataclass(frozen=True)
class CompileInstance:
    """One program to compile.

    Args:
        program: As for `goarray.compile`.
        devices: The device of each replica. By default the client's replication devices. Without
            those, as many as the program declares, all for one that has collectives or reads its
            replica's number, or else the default device. With one replica, it runs on any device.
        is_sharded: Partition the program over all devices, as `devices=[SPMD_DEVICE]` does.
        allow_spmd_sharding_propagation_to_output: False replicates the results that have no annotation.
        compiler_options: XLA's flags by name, on top of the client's custom ones.
        eager_mode: Count the program under the metrics for a framework's single operations.

    The others are those of `goarray.compile`.
    """

    __module__ = "goarray.computation"

    program: Program
    devices: Sequence[str] | None = None
    _: KW_ONLY
    is_sharded: bool = False
    allow_spmd_sharding_propagation_to_output: bool = True
    parameter_is_tupled_arguments: bool = False
    use_auto_spmd_partitioning: bool = False
    auto_spmd_partitioning_mesh_shape: Sequence[int] = ()
    auto_spmd_partitioning_mesh_ids: Sequence[int] = ()
    compiler_options: Mapping[str, OptionValue] | None = None
    eager_mode: bool = False

    def _request(self, code: "ext.native.Handle") -> dict[str, Any]:
        def flag(name: str) -> bool:
            return one("compile", name, getattr(self, name), bool)

        common = compile_request(
            {
                "compiler_options": self.compiler_options,
                "parameter_is_tupled_arguments": self.parameter_is_tupled_arguments,
                "use_auto_spmd_partitioning": self.use_auto_spmd_partitioning,
                "auto_spmd_partitioning_mesh_shape": self.auto_spmd_partitioning_mesh_shape,
                "auto_spmd_partitioning_mesh_ids": self.auto_spmd_partitioning_mesh_ids,
            }
        )
        return {name: common[name] for name in ("Typed", "TupledArguments", "AutoSPMD")} | {
            "Blob": int(code),
            "Devices": device_names("compile", self.devices),
            "Sharded": flag("is_sharded"),
            "ReplicateResults": not flag("allow_spmd_sharding_propagation_to_output"),
            "Eager": flag("eager_mode"),
        }


class Computation:
    """A compiled program.

    Attributes:
        devices: The device of each replica, or `SPMD_DEVICE` alone for a sharded program.
        executable: The runtime's program, for its signature, fingerprint, text and memory analysis.
    """

    __module__ = "goarray.computation"

    _handle: "ext.native.Handle"
    devices: tuple[str, ...]
    executable: Executable

    def __init__(self) -> None:
        raise TypeError("make a Computation with a ComputationClient's compile or deserialize_computation")

    @staticmethod
    def _own(runtime: Client, handle: "ext.native.Handle") -> "Computation":
        self = object.__new__(Computation)
        self._handle = handle
        self.devices = tuple(ext.decode(ext.native.facade_ComputationPlaces(handle)))
        self.executable = object.__new__(Executable)._own(
            runtime, ext.native.facade_ComputationExecutable(handle), None
        )
        vars(self.executable)["_computation"] = handle  # whose release would delete it
        return self

    def serialize(self) -> bytes:
        """The compiled program, for `deserialize_computation`."""
        return self.executable.serialize()

    def delete(self) -> None:
        """Free the program once its running calls have ended."""
        ext.native.facade_DeleteComputation(self._handle)

    def __repr__(self) -> str:
        return f"<Computation {self.executable.name or 'main'} on {', '.join(self.devices)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Computation cannot be pickled or copied; use serialize and deserialize_computation")
