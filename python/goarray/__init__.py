"""Device arrays and a PJRT runtime: run StableHLO on XLA with no framework installed.

Importing this package starts no thread and loads neither NumPy nor the runtime, so a
process can still fork. Each name is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING

from ._config import config as config

__version__ = "0.1.0"

if TYPE_CHECKING:
    from . import (
        computation as computation,
        distributed as distributed,
        ffi as ffi,
        numpy as numpy,
        profiler as profiler,
        shared as shared,
        stablehlo as stablehlo,
    )
    from ._analysis import CompiledMemoryStats as CompiledMemoryStats
    from ._array import Array as Array, Shard as Shard, visualize_sharding as visualize_sharding
    from ._assembly import (
        make_array_from_callback as make_array_from_callback,
        make_array_from_single_device_arrays as make_array_from_single_device_arrays,
    )
    from ._avals import ShapedArray as ShapedArray, ShapeDtypeStruct as ShapeDtypeStruct
    from ._client import (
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
    from ._control_flow import cond as cond, scan as scan, while_loop as while_loop
    from ._cuda import from_cuda_array_interface as from_cuda_array_interface
    from ._deferred import TransferManager as TransferManager, donate_after as donate_after, error_array as error_array
    from ._device import Device as Device, DeviceDescription as DeviceDescription, Memory as Memory
    from ._dlpack_import import from_dlpack as from_dlpack
    from ._errors import XlaRuntimeError as XlaRuntimeError
    from ._executable import (
        Executable as Executable,
        ExecuteResults as ExecuteResults,
        compile as compile,
        deserialize_executable as deserialize_executable,
    )
    from ._exported import Exported as Exported, load_exported as load_exported
    from ._files import load as load, save as save
    from ._guards import (
        transfer_guard as transfer_guard,
        transfer_guard_device_to_device as transfer_guard_device_to_device,
        transfer_guard_device_to_host as transfer_guard_device_to_host,
        transfer_guard_host_to_device as transfer_guard_host_to_device,
    )
    from ._handlers import ResultHandler as ResultHandler, array_result_handler as array_result_handler
    from ._hlo_sharding import HloSharding as HloSharding
    from ._host_callbacks import io_callback as io_callback, pure_callback as pure_callback
    from ._jit import jit as jit
    from ._layout import Format as Format, Layout as Layout
    from ._mesh import (
        AxisType as AxisType,
        Mesh as Mesh,
        P as P,
        PartitionSpec as PartitionSpec,
        make_mesh as make_mesh,
    )
    from ._native import ArrayImpl as ArrayImpl
    from ._process_arrays import make_array_from_process_local_data as make_array_from_process_local_data
    from ._raw import DmaMapping as DmaMapping, RawBuffer as RawBuffer, from_device_pointer as from_device_pointer
    from ._readiness import RunToken as RunToken
    from ._sharding import (
        GSPMDSharding as GSPMDSharding,
        NamedSharding as NamedSharding,
        Sharding as Sharding,
        SingleDeviceSharding as SingleDeviceSharding,
    )
    from ._topology import Topology as Topology
    from ._transfer import (
        HostBufferSemantics as HostBufferSemantics,
        block_until_ready as block_until_ready,
        copy_to_host_async as copy_to_host_async,
        device_get as device_get,
        device_put as device_put,
    )
else:
    _NAMES = {
        "_analysis": ["CompiledMemoryStats"],
        "_array": ["Array", "Shard", "visualize_sharding"],
        "_assembly": ["make_array_from_callback", "make_array_from_single_device_arrays"],
        "_avals": ["ShapeDtypeStruct", "ShapedArray"],
        "_client": [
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
        "_control_flow": ["cond", "scan", "while_loop"],
        "_cuda": ["from_cuda_array_interface"],
        "_deferred": ["TransferManager", "donate_after", "error_array"],
        "_device": ["Device", "DeviceDescription", "Memory"],
        "_dlpack_import": ["from_dlpack"],
        "_errors": ["XlaRuntimeError"],
        "_executable": ["Executable", "ExecuteResults", "compile", "deserialize_executable"],
        "_exported": ["Exported", "load_exported"],
        "_files": ["load", "save"],
        "_guards": [
            "transfer_guard",
            "transfer_guard_device_to_device",
            "transfer_guard_device_to_host",
            "transfer_guard_host_to_device",
        ],
        "_handlers": ["ResultHandler", "array_result_handler"],
        "_hlo_sharding": ["HloSharding"],
        "_host_callbacks": ["io_callback", "pure_callback"],
        "_jit": ["jit"],
        "_layout": ["Format", "Layout"],
        "_mesh": ["AxisType", "Mesh", "P", "PartitionSpec", "make_mesh"],
        "_native": ["ArrayImpl"],
        "_process_arrays": ["make_array_from_process_local_data"],
        "_raw": ["DmaMapping", "RawBuffer", "from_device_pointer"],
        "_readiness": ["RunToken"],
        "_sharding": ["GSPMDSharding", "NamedSharding", "Sharding", "SingleDeviceSharding"],
        "_topology": ["Topology"],
        "_transfer": ["HostBufferSemantics", "block_until_ready", "copy_to_host_async", "device_get", "device_put"],
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names}
    _MODULES = ["computation", "distributed", "ffi", "numpy", "profiler", "shared", "stablehlo"]
    __all__ = sorted([*_HOMES, "config"])

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"goarray.{name}")
        if name not in _HOMES:
            hint = importlib.import_module("goarray._hints").GOARRAY.get(name)
            raise AttributeError(f"module 'goarray' has no attribute {name!r}" + (f"; {hint}" if hint else ""))
        value = globals()[name] = getattr(importlib.import_module(f"goarray.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES, "__version__"]
