"""`python -m goarray inspect`: what a file says of itself. It needs no plugin."""

import argparse
from collections.abc import Iterable
from typing import Any

from goarray._base import extension as ext
from goarray._base.dtypes import dtype_of, is_token, type_string
from goarray._exports.bundle import Bundle, is_bundle
from goarray._exports.export_file import ExportFile, Leaf, bare_program

# JAX did not record these versions, and their files look alike.
_FORMATS = {9: "9 or older", 10: "10 or 11"}


def main(options: argparse.Namespace) -> None:
    bundle = Bundle("inspect", options.program) if is_bundle(options.program) else None
    code = b"" if bundle else bare_program("inspect", options.program)
    file = bundle.export if bundle else ExportFile("inspect", options.program) if code is None else None
    program = ext.decode(ext.native.facade_SummarizeProgram(file.handle if file else ext.native.blob(code or b"")))
    facts, inputs, outputs = _export(file, program) if file else _program(program)
    if bundle and inputs is not None:
        bundle.verify()
        facts["weights"], inputs = _weights(bundle), inputs[len(bundle.names) :]
    if any(version := program["StableHLOVersion"]):
        facts["StableHLO"] = ".".join(map(str, version))
    facts["custom calls"] = ", ".join(program["CustomCalls"] or ["none"])
    _table(facts.items(), "")
    for title, rows in (("arguments", inputs), ("results", outputs)):
        if rows is not None:
            print(f"\n{title}:{'' if rows else ' none'}")
            _table(rows, "  ")


Rows = list[tuple[str, str]] | None


def _table(rows: Iterable[tuple[str, object]], indent: str) -> None:
    rows = list(rows)
    width = max((len(name) for name, _ in rows), default=0)
    for name, value in rows:
        line = f"{indent}{name:{width}}  {value}"
        print(line if line.isprintable() else ascii(line))  # a name could hold a terminal's commands


def _export(file: ExportFile, program: dict[str, Any]) -> tuple[dict[str, object], Rows, Rows]:
    given = file.facts
    version = given["FormatVersion"]
    facts = {
        "function": file.name,
        "platforms": ", ".join(file.platforms) + ", or any other" * given["AnyPlatform"],
        "devices": given["Devices"],
        "symbolic sizes": ", ".join(file.variables),
        "ordered effects": ", ".join(given["OrderedEffects"] or ()),
        "unordered effects": ", ".join(given["UnorderedEffects"] or ()),
        "JAX": given["JAXVersion"],
        "export format": _FORMATS.get(version, version),
        "calling convention": given["CallingConvention"],
    }
    hidden = (len(file.platforms) > 1) + len(given["OrderedEffects"] or ())
    donated = iter((program["Donated"] or [])[hidden:])
    inputs = [(leaf.path, _leaf(leaf, not leaf.unused and next(donated, False))) for leaf in file.inputs]
    outputs = [(leaf.path, _leaf(leaf, False)) for leaf in file.outputs]
    return {name: fact for name, fact in facts.items() if fact != ""}, inputs, outputs


def _weights(bundle: Bundle) -> str:
    file = bundle.arrays
    tied = f", and {len(file.ties)} tied to them" if file.ties else ""
    return f"args[0], as {len(file.entries) - len(file.ties)} arrays of {file.nbytes:,} bytes in all{tied}"


def _leaf(leaf: Leaf, donated: bool) -> str:
    notes = [f"the data of {leaf.extended}"] * bool(leaf.extended) + ["donated"] * donated + ["unused"] * leaf.unused
    if sharding := leaf.sharding:
        spec = ", ".join("+".join(axes or ["None"]) for axes in sharding["Spec"] or ())
        mesh = ", ".join(f"{n}={size}" for n, size in zip(sharding["AxisNames"], sharding["AxisSizes"], strict=True))
        notes.append(f"P({spec}) on the mesh ({mesh})")
        if sharding["MemoryKind"] not in ("", "device"):
            notes.append(f"in {sharding['MemoryKind']}")
    return ", ".join([type_string(leaf.dtype, leaf.shape), *notes])


def _program(program: dict[str, Any]) -> tuple[dict[str, object], Rows, Rows]:
    facts = {
        "module": program["Name"],
        "format": program["Format"],
        "replicas": program["Replicas"],
        "partitions": program["Partitions"],
        "signature": program["Obstacle"],
    }
    inputs, outputs = (
        None if program["Obstacle"] else [(str(i), _port(port)) for i, port in enumerate(program[role] or ())]
        for role in ("Parameters", "Results")
    )
    return {name: fact for name, fact in facts.items() if fact}, inputs, outputs


def _port(port: dict[str, Any]) -> str:
    shape: Any = ["?" if size < 0 else size for size in port["Shape"] or ()]
    spelling = "token" if is_token(port["DType"]) else type_string(dtype_of(port["DType"]), shape)
    return spelling + (", donated" if port["Donated"] else "")
