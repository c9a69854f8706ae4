"""`python -m goarray` with no command: the plugins, their versions and the devices."""

import argparse
import sys

import goarray as ga
from goarray import _client, _extension as ext


def main(options: argparse.Namespace) -> None:
    print(f"goarray {ga.__version__} on Python {sys.version.split()[0]}")
    for plugin in ext.decode(ext.native.facade_FindPlugins(ext.encode(_client.search_path()))) or []:
        print(f"plugin {plugin['Name']}: {plugin['Path']}")
        try:
            with ga.Client(plugin["Path"]) as client:
                pjrt, stablehlo = (".".join(map(str, v)) for v in (client.pjrt_version, client.stablehlo_version))
                print(f"  PJRT {pjrt}, StableHLO {stablehlo}, platform {client.platform} ({client.platform_version})")
        except ga.XlaRuntimeError as error:
            print(f"  does not start: {error}")
    print("default devices:")
    for device in ga.devices():
        print(
            f"  {device} ({device.device_kind}): {', '.join(memory.kind for memory in device.addressable_memories())}"
        )
