"""`python -m goarray convert`: rewrites an export with the installed JAX's own tools."""

import argparse
import importlib.util
import re

import goarray as ga
from goarray._base.paths import write_whole
from goarray._exports.export_file import ExportFile


def main(options: argparse.Namespace) -> None:
    file = ExportFile("convert", options.source)
    sizes, platform = _sizes(file, options.size), _platform(file, options.platform)
    version = _version(options.stablehlo)
    if missing := [name for name in ("jax", "flatbuffers") if importlib.util.find_spec(name) is None]:
        raise RuntimeError(
            f"convert: {' and '.join(missing)} cannot be imported; run it where the file was exported, "
            "or after: pip install jax flatbuffers"
        )
    from ._retarget import retarget  # noqa: PLC0415  (it needs JAX, which is optional)

    converted = retarget(file, options.source.read_bytes(), version, sizes, platform)
    ExportFile("convert: the installed JAX wrote what goarray cannot read", converted)
    write_whole(options.target, converted)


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
    if chosen is None and file.variables and len(file.platforms) > 1:
        raise ValueError(f"convert: shapes are fixed for one platform at a time; add --platform with one of {have}")
    return chosen


def _version(given: str | None) -> str:
    version = given or ".".join(map(str, ga.default_client().stablehlo_version))
    if not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}", version):
        raise ValueError(f"convert: the StableHLO version is {version!r}; want one such as --stablehlo 1.13.3")
    return version
