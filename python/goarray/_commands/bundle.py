"""`python -m goarray bundle`: an export and a checkpoint become one file."""

import argparse
import sys

import goarray as ga
from goarray._core.client import client_among
from goarray._exports.export_file import ExportFile, Kind
from goarray._exports.export_nesting import nested

from .run import named_inputs, one_array


def main(options: argparse.Namespace) -> None:
    file = ExportFile("bundle", options.export)
    if not file.arguments.children:
        raise TypeError(f"bundle: {file.name} has no positional argument; want the weights as its first")
    tree = file.arguments.children[0]
    content = ga.load(options.weights, client_among(("cpu",)).devices()[0])
    if tree.kind == Kind.ARRAY:
        leaves, extra = [one_array(options.weights, content)], []
    elif isinstance(content, ga.Array):
        raise ValueError(f"bundle: {options.weights} holds one array; want named arrays for {tree.path}")
    else:
        leaves = named_inputs(options.weights, content, tree, file.inputs)
        taken = set(map(id, leaves))
        extra = [name for name, array in content.items() if id(array) not in taken]
    ga.save_model(options.target, options.export, nested(leaves, tree))
    if extra:
        print(f"goarray: left out {len(extra)} that {file.name} does not take, such as {extra[0]!r}", file=sys.stderr)
