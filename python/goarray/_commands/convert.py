"""`python -m goarray convert`: fixes an export's sizes, and has the installed JAX's tools change the rest."""

import argparse
import importlib.util
import re

import goarray as ga
from goarray._base import extension as ext
from goarray._base.paths import write_whole
from goarray._exports.export_file import ExportFile


def main(options: argparse.Namespace) -> None:
    file = ExportFile("convert", options.source)
    sizes, platform = _sizes(file, options.size), _platform(file, options.platform)
    version, data = _version(options.stablehlo), options.source.read_bytes()
    missing = [name for name in ("jax", "flatbuffers") if importlib.util.find_spec(name) is None]
    if missing and (platform or options.stablehlo or not sizes):
        raise RuntimeError(
            f"convert: {' and '.join(missing)} cannot be imported, and only --size works without; "
            "run it where the file was exported, or after: pip install jax flatbuffers"
        )
    fixed = ext.native.facade_FixExportSizes(ext.native.blob(data), ext.encode(sizes))
    data = ext.native.blob_bytes(ext.native.Handle(fixed))
    if not missing:
        from ._retarget import retarget  # noqa: PLC0415  (it needs JAX, which is optional)

        data = retarget(file, data, version, platform)
        ExportFile("convert: the installed JAX wrote what goarray cannot read", data)
    write_whole("convert", options.target, data)


def _sizes(file: ExportFile, assignments: list[str]) -> dict[str, int]:
    sizes = {}
    for assignment in assignments:
        name, _, size = assignment.partition("=")
        if not re.fullmatch("0*[1-9][0-9]{0,17}", size):
            raise ValueError(f"convert: --size {assignment}; want a name and a positive number, such as batch=8")
        if name not in file.variables:
            have = ", ".join(file.variables) or "none"
            raise ValueError(f"convert: {file.name} has no symbolic size named {name!r}; it has {have}")
        sizes[name] = int(size)
    if missing := [name for name in file.variables if name not in sizes]:
        raise ValueError(f"convert: {file.name} has symbolic shapes; add {' '.join(f'--size {n}=N' for n in missing)}")
    return sizes


def _platform(file: ExportFile, chosen: str | None) -> str | None:
    have = ", ".join(file.platforms)
    if chosen is not None and chosen not in file.platforms:
        raise ValueError(f"convert: {file.name} was exported for {have}, not {chosen}; only exporting again can add it")
    return chosen


def _version(given: str | None) -> str:
    version = given or ".".join(map(str, ga.default_client().stablehlo_version))
    if not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}", version):
        raise ValueError(f"convert: the StableHLO version is {version!r}; want one such as --stablehlo 1.13.3")
    return version
