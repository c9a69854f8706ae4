"""`python -m goarray`. Each command is a module with a `main(options)`, imported only when it runs."""

import argparse
import importlib
import sys
from pathlib import Path

_PROGRAMS = "an export from JAX, a bundle, StableHLO text or bytecode, or a serialized HLO module"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m goarray", description="With no command, list plugins, versions and devices."
    )
    commands = parser.add_subparsers(dest="command")

    run = commands.add_parser("run", help="run a program and print its results")
    run.add_argument("program", type=Path, help=_PROGRAMS)
    run.add_argument(
        "arguments",
        type=Path,
        nargs="*",
        metavar="ARG",
        help="a .npy file for each array, in the order that inspect lists; "
        "a .npz or .safetensors file gives all of a nested argument of an export",
    )
    run.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="save the results there as 0.npy, 1.npy, ...")

    profile = commands.add_parser("profile", help="print a program's time by operation")
    profile.add_argument("program", type=Path, help=_PROGRAMS)
    profile.add_argument("arguments", type=Path, nargs="*", metavar="ARG", help="as for run; the rest are made up")
    profile.add_argument(
        "--by",
        action="append",
        choices=["operation", "kind", "line", "source"],
        help="print a table with a row for each; by default one by kind and one by operation",
    )
    profile.add_argument("--limit", type=int, default=20, metavar="N", help="the rows of a table, or 0 for all")
    profile.add_argument("--seed", type=int, default=0, metavar="N", help="of the made-up values")

    inspect = commands.add_parser("inspect", help="print a program's signature, versions and custom calls")
    inspect.add_argument("program", type=Path, help=_PROGRAMS)

    convert = commands.add_parser("convert", help="rewrite an export for fixed sizes, or with JAX for an older plugin")
    convert.add_argument("source", type=Path, metavar="FILE", help="an export from JAX")
    convert.add_argument("target", type=Path, metavar="NEW_FILE")
    convert.add_argument("--stablehlo", metavar="X.Y.Z", help="the version to write; by default the default plugin's")
    convert.add_argument("--size", action="append", default=[], metavar="NAME=N", help="fix a symbolic size")
    convert.add_argument("--platform", help="keep only this one of the export's platforms")

    bundle = commands.add_parser("bundle", help="write an export and its weights to one file")
    bundle.add_argument("export", type=Path, metavar="FILE", help="an export whose first argument is its weights")
    bundle.add_argument(
        "weights", type=Path, metavar="WEIGHTS", help="a file of arrays, an index of several, or a folder"
    )
    bundle.add_argument("target", type=Path, metavar="NEW_FILE")

    launch = commands.add_parser("launch", help="run a script as the processes of a job on this machine")
    launch.add_argument("-n", "--num-processes", type=int, required=True, metavar="N", help="how many to start")
    launch.add_argument("--cpu-devices", type=int, metavar="D", help="use the CPU, with that many devices in each")
    launch.add_argument("-m", "--module", action="store_true", help="run a module, as python -m does")
    launch.add_argument("script", help="what each process runs; it calls goarray.distributed.initialize()")
    launch.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    return parser


def _main() -> int:
    options = _parser().parse_args()
    try:
        return importlib.import_module(f"goarray._commands.{options.command or 'describe'}").main(options) or 0
    except (OSError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        print(f"goarray: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(_main())
