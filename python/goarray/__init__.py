"""Device arrays and a PJRT runtime: run StableHLO on XLA with no framework installed.

Importing this package starts no thread and loads neither NumPy nor the runtime, so a
process can still fork. Each name is imported when it is first used.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from . import _former_names

__version__ = "0.1.0"
sys.meta_path.append(_former_names.Finder())

if TYPE_CHECKING:
    from . import (
        computation as computation,
        distributed as distributed,
        ffi as ffi,
        numpy as numpy,
        profiler as profiler,
        shared as shared,
        stablehlo as stablehlo,
        torch as torch,
        tree_util as tree_util,
    )
    from ._base.analysis import CompiledMemoryStats as CompiledMemoryStats
    from ._base.config import config as config
    from ._base.errors import XlaRuntimeError as XlaRuntimeError
    from ._core.array import Array as Array, Shard as Shard, visualize_sharding as visualize_sharding
    from ._core.assembly import (
        make_array_from_callback as make_array_from_callback,
        make_array_from_single_device_arrays as make_array_from_single_device_arrays,
    )
    from ._core.avals import ShapedArray as ShapedArray, ShapeDtypeStruct as ShapeDtypeStruct
    from ._core.client import (
        Client as Client,
        default_backend as default_backend,
        default_client as default_client,
        device_count as device_count,
        devices as devices,
        host_pool_stats as host_pool_stats,
        live_arrays as live_arrays,
        local_device_count as local_device_count,
        local_devices as local_devices,
        process_count as process_count,
        process_index as process_index,
        trim_host_pool as trim_host_pool,
    )
    from ._core.cuda import from_cuda_array_interface as from_cuda_array_interface
    from ._core.deferred import (
        TransferManager as TransferManager,
        donate_after as donate_after,
        error_array as error_array,
    )
    from ._core.device import Device as Device, DeviceDescription as DeviceDescription, Memory as Memory
    from ._core.dlpack_import import from_dlpack as from_dlpack
    from ._core.files import load as load, save as save
    from ._core.guards import (
        transfer_guard as transfer_guard,
        transfer_guard_device_to_device as transfer_guard_device_to_device,
        transfer_guard_device_to_host as transfer_guard_device_to_host,
        transfer_guard_host_to_device as transfer_guard_host_to_device,
    )
    from ._core.hlo_sharding import HloSharding as HloSharding
    from ._core.layout import Format as Format, Layout as Layout
    from ._core.mesh import (
        AxisType as AxisType,
        Mesh as Mesh,
        P as P,
        PartitionSpec as PartitionSpec,
        make_mesh as make_mesh,
    )
    from ._core.raw import DmaMapping as DmaMapping, RawBuffer as RawBuffer, from_device_pointer as from_device_pointer
    from ._core.readiness import RunToken as RunToken
    from ._core.sharding import (
        GSPMDSharding as GSPMDSharding,
        NamedSharding as NamedSharding,
        Sharding as Sharding,
        SingleDeviceSharding as SingleDeviceSharding,
    )
    from ._core.topology import Topology as Topology
    from ._core.transfer import (
        HostBufferSemantics as HostBufferSemantics,
        block_until_ready as block_until_ready,
        copy_to_host_async as copy_to_host_async,
        device_get as device_get,
        device_put as device_put,
    )
    from ._exports.bundle import save_model as save_model
    from ._exports.exported import load_exported as load_exported
    from ._exports.function import Exported as Exported
    from ._native import ArrayImpl as ArrayImpl
    from ._processes.process_arrays import make_array_from_process_local_data as make_array_from_process_local_data
    from ._programs.executable import (
        Executable as Executable,
        ExecuteResults as ExecuteResults,
        compile as compile,
        deserialize_executable as deserialize_executable,
    )
    from ._programs.handlers import ResultHandler as ResultHandler, array_result_handler as array_result_handler
    from ._programs.profile import Profile as Profile, ProfiledOperation as ProfiledOperation
    from ._transforms.collectives import (
        all_gather as all_gather,
        all_to_all as all_to_all,
        axis_index as axis_index,
        axis_size as axis_size,
        pmax as pmax,
        pmean as pmean,
        pmin as pmin,
        ppermute as ppermute,
        psum as psum,
        psum_scatter as psum_scatter,
    )
    from ._transforms.control_flow import cond as cond, scan as scan, while_loop as while_loop
    from ._transforms.host_callbacks import io_callback as io_callback, pure_callback as pure_callback
    from ._transforms.jit import jit as jit
    from ._transforms.shard_map import shard_map as shard_map
else:
    _NAMES = {
        "_base.analysis": ["CompiledMemoryStats"],
        "_base.config": ["config"],
        "_base.errors": ["XlaRuntimeError"],
        "_core.array": ["Array", "Shard", "visualize_sharding"],
        "_core.assembly": ["make_array_from_callback", "make_array_from_single_device_arrays"],
        "_core.avals": ["ShapeDtypeStruct", "ShapedArray"],
        "_core.client": [
            "Client",
            "default_backend",
            "default_client",
            "device_count",
            "devices",
            "host_pool_stats",
            "live_arrays",
            "local_device_count",
            "local_devices",
            "process_count",
            "process_index",
            "trim_host_pool",
        ],
        "_core.cuda": ["from_cuda_array_interface"],
        "_core.deferred": ["TransferManager", "donate_after", "error_array"],
        "_core.device": ["Device", "DeviceDescription", "Memory"],
        "_core.dlpack_import": ["from_dlpack"],
        "_core.files": ["load", "save"],
        "_core.guards": [
            "transfer_guard",
            "transfer_guard_device_to_device",
            "transfer_guard_device_to_host",
            "transfer_guard_host_to_device",
        ],
        "_core.hlo_sharding": ["HloSharding"],
        "_core.layout": ["Format", "Layout"],
        "_core.mesh": ["AxisType", "Mesh", "P", "PartitionSpec", "make_mesh"],
        "_core.raw": ["DmaMapping", "RawBuffer", "from_device_pointer"],
        "_core.readiness": ["RunToken"],
        "_core.sharding": ["GSPMDSharding", "NamedSharding", "Sharding", "SingleDeviceSharding"],
        "_core.topology": ["Topology"],
        "_core.transfer": [
            "HostBufferSemantics",
            "block_until_ready",
            "copy_to_host_async",
            "device_get",
            "device_put",
        ],
        "_exports.bundle": ["save_model"],
        "_exports.function": ["Exported"],
        "_exports.exported": ["load_exported"],
        "_native": ["ArrayImpl"],
        "_processes.process_arrays": ["make_array_from_process_local_data"],
        "_programs.executable": ["Executable", "ExecuteResults", "compile", "deserialize_executable"],
        "_programs.handlers": ["ResultHandler", "array_result_handler"],
        "_programs.profile": ["Profile", "ProfiledOperation"],
        "_transforms.collectives": [
            "all_gather",
            "all_to_all",
            "axis_index",
            "axis_size",
            "pmax",
            "pmean",
            "pmin",
            "ppermute",
            "psum",
            "psum_scatter",
        ],
        "_transforms.control_flow": ["cond", "scan", "while_loop"],
        "_transforms.host_callbacks": ["io_callback", "pure_callback"],
        "_transforms.jit": ["jit"],
        "_transforms.shard_map": ["shard_map"],
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names}
    _MODULES = ["computation", "distributed", "ffi", "numpy", "profiler", "shared", "stablehlo", "torch", "tree_util"]
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"goarray.{name}")
        if name not in _HOMES:
            hint = importlib.import_module("goarray._base.hints").GOARRAY.get(name)
            raise AttributeError(f"module 'goarray' has no attribute {name!r}" + (f"; {hint}" if hint else ""))
        value = globals()[name] = getattr(importlib.import_module(f"goarray.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES, "__version__"]
