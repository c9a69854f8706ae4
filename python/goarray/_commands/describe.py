"""`python -m goarray` with no command: the plugins, their versions and the devices."""

import argparse
import sys
import warnings

import goarray as ga
from goarray._base import extension as ext
from goarray._core.client import search_path


def main(options: argparse.Namespace) -> None:
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        _describe()
    for note in notes:
        print(f"note: {str(note.message).removeprefix('goarray: ')}")


def _describe() -> None:
    print(f"goarray {ga.__version__} on Python {sys.version.split()[0]}")
    for plugin in ext.decode(ext.native.facade_FindPlugins(ext.encode(search_path()))) or []:
        print(f"plugin {plugin['Name']}: {plugin['Path']}")
        try:
            with ga.Client(plugin["Path"]) as client:
                pjrt, stablehlo = (".".join(map(str, v)) for v in (client.pjrt_version, client.stablehlo_version))
                print(f"  PJRT {pjrt}, StableHLO {stablehlo}, platform {client.platform} ({client.platform_version})")
        except (ga.XlaRuntimeError, ValueError) as error:
            print(f"  does not start: {error}")
    print("default devices:")
    for device in ga.devices():
        print(
            f"  {device} ({device.device_kind}): {', '.join(memory.kind for memory in device.addressable_memories())}"
        )
