"""Writes the types of gopy's bindings, which the facade's Go signatures decide.

The build calls `write`. Run as a script, it writes the stub into the source tree, for mypy.
"""

import keyword
import re
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
_TAKEN = {"int64": "SupportsIndex", "uint64": "int", "float64": "float", "bool": "bool", "string": "str"}
_RETURNED = _TAKEN | {"int64": "int"}


def write(package: Path) -> None:
    """Write `_facade.pyi` in that folder."""
    lines = ["from typing import SupportsIndex", ""]
    for source in sorted((HERE / "facade").glob("*.go")):
        for name, parameters, result in re.findall(
            r"^func ([A-Z]\w*)\((.*?)\) (\w+) \{", source.read_text(), re.M | re.S
        ):
            typed = [*_parameters(parameters)][::-1]
            lines.append(f"def facade_{name}({', '.join(typed)}{', /' * bool(typed)}) -> {_RETURNED[result]}: ...")
    (package / "_facade.pyi").write_text("\n".join(lines) + "\n")


def _parameters(text: str) -> Iterator[str]:
    """Last to first, since in Go a parameter without a type has that of the next."""
    kind = ""
    for name, *own in reversed([part.split() for part in text.split(",") if part.strip()]):
        kind = own[0] if own else kind
        yield f"{name}{'_' * keyword.iskeyword(name)}: {_TAKEN[kind]}"


if __name__ == "__main__":
    write(HERE.parent / "python" / "goarray")
