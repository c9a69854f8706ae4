"""`python -m goarray run`: a program or an export, on arrays in files."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import goarray as ga
from goarray._exports.bundle import Bundle, is_bundle
from goarray._exports.export_file import ExportFile, Kind, Leaf, Tree, bare_program
from goarray._exports.export_nesting import dotted_names, nested


def main(options: argparse.Namespace) -> None:
    if is_bundle(options.program) or (code := bare_program("run", options.program)) is None:
        results = _run_export(options.program, options.arguments)
    else:
        arrays = [one_array(path, ga.load(path)) for path in options.arguments]
        results = [("", result) for result in ga.compile(code)(*arrays)]
    ga.block_until_ready(results)
    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)
    for i, (label, result) in enumerate(results):
        if options.output:
            ga.save(options.output / f"{i}.npy", result)
        else:
            print(f"{label}{result!r}")


def one_array(path: Path, content: object) -> ga.Array:
    if not isinstance(content, ga.Array):
        raise ValueError(f"{path} holds named arrays; want a .npy file for this argument")
    return content


def describe_call(op: str, program: Path) -> ExportFile:
    """The export in a file, less the argument that a bundle binds."""
    return Bundle(op, program).export.split(1)[1] if is_bundle(program) else ExportFile(op, program)


def _run_export(program: Path, paths: list[Path]) -> list[tuple[str, ga.Array]]:
    file = describe_call("run", program)
    function = ga.load_exported(program)
    leaves = given_inputs(file, paths)
    if len(leaves) < len(file.inputs):
        raise TypeError(
            f"{file.name} takes {len(file.inputs)} arrays, and got {len(leaves)}; "
            f"pass a file for {file.inputs[len(leaves)].path} next"
        )
    args, kwargs = nested(leaves, file.arguments, file.keywords)
    results = _leaves(file.result, function(*args, **kwargs))
    labels = ["" if leaf.path == "result" else f"{leaf.path} = " for leaf in file.outputs]
    return list(zip(labels, results, strict=True))


def _leaves(tree: Tree, value: Any) -> Iterator[ga.Array]:
    if tree.kind == Kind.ARRAY:
        yield value
    elif tree.children:
        for child, item in zip(tree.children, value.values() if tree.is_mapping else value, strict=True):
            yield from _leaves(child, item)


def given_inputs(file: ExportFile, paths: list[Path]) -> list[Any]:
    """A .npy file gives the next array, and a file of named ones the next whole argument."""
    starts: dict[int, Tree] = {}
    position = 0
    for argument in file.arguments.children + file.keywords.children:
        starts[position] = argument
        position += len(list(dotted_names(argument)))
    leaves: list[Any] = []
    for path in paths:
        content = ga.load(path)
        if len(leaves) == len(file.inputs):
            raise TypeError(f"{file.name} takes {len(file.inputs)} arrays, and {path} is one file too many")
        tree = starts.get(len(leaves))
        if isinstance(content, ga.Array) or tree is None or tree.kind == Kind.ARRAY:
            leaves.append(one_array(path, content))
        else:
            leaves += named_inputs(path, content, tree, file.inputs[len(leaves) :])
    return leaves


def named_inputs(path: Path, content: dict[str, Any], argument: Tree, inputs: list[Leaf]) -> list[Any]:
    """The arrays in a file for an argument, whose leaves are the first of `inputs`."""
    leaves = []
    for dotted, slashed, leaf in zip(dotted_names(argument), dotted_names(argument, "/"), inputs, strict=False):
        leaves.append(content.get(dotted, content.get(slashed)))
        if leaves[-1] is None and not leaf.unused:
            raise ValueError(f"{path} has no array named {dotted!r}, for {leaf.path}")
    return leaves
