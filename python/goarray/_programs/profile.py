"""The time of a program by operation, and its tables."""

from __future__ import annotations

import dataclasses
import html
import os
from collections.abc import Sequence
from typing import Any, Literal

from .._base import extension as ext

_Grouping = Literal["operation", "kind", "line", "source"]
_NUMBERS = 3  # the first columns, which are aligned to the right
_WIDEST = 48  # characters of a cell in a text table, other than in the last column


@dataclasses.dataclass(frozen=True)
class ProfiledOperation:
    """An instruction of the optimized program. A fusion is one.

    Attributes:
        name: The instruction's in `Executable.as_text`.
        kind: Its opcode, or a custom call's target. A fusion is named for its costliest part, if it has one.
        seconds: The time of all its `runs` in one call, and on several devices their mean. That
            of a loop, a conditional or a call leaves out the operations inside.
        share: Its part of the profile's `total_seconds`, from 0 to 1.
        shape, operands: The shapes of its result and of its operands, on one device.
        inside: The name of the loop, conditional or call that runs it, or "".
        source: The name that the program gave it, or "".
        stack: The file, line and function of each frame that made it, innermost first.
    """

    __module__ = "goarray"

    name: str
    kind: str
    seconds: float
    share: float
    runs: int
    shape: str
    operands: tuple[str, ...]
    inside: str
    source: str
    stack: tuple[tuple[str, int, str], ...]

    @property
    def line(self) -> str:
        """The innermost frame as "file:line", or ""."""
        return f"{self.stack[0][0]}:{self.stack[0][1]}" if self.stack else ""


@dataclasses.dataclass(frozen=True, repr=False)
class Profile:
    """The time of one call of a program, by operation. It shows as a table, in a notebook too.

    Attributes:
        call_seconds: The time of an ordinary call, which also launches the program and allocates
            its memory, and may run several operations at once.
        operations: Those that ran, from the slowest.
        by, limit: What its table has a row for, and how many it shows. `table` changes them.
    """

    __module__ = "goarray"

    name: str
    call_seconds: float
    operations: tuple[ProfiledOperation, ...]
    by: _Grouping = "operation"
    limit: int | None = 20

    @property
    def total_seconds(self) -> float:
        """The sum of the operations' times."""
        return sum(op.seconds for op in self.operations)

    def seconds_by(self, by: _Grouping) -> dict[str, float]:
        """The time of each "kind", "line", "source" or "operation", from the slowest."""
        return {key: _seconds(ops) for key, ops in self._groups(by)}

    def table(self, by: _Grouping = "operation", limit: int | None = 20) -> Profile:
        """The same profile, shown with a row for each "operation", "kind", "line" or "source".

        Rows past `limit` are added up in one. None shows all.
        """
        self._groups(by)
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise ValueError(f"profile: the limit is {limit!r}; want a number of rows, or None for all")
        return dataclasses.replace(self, by=by, limit=limit)

    def _groups(self, by: str) -> list[tuple[str, list[ProfiledOperation]]]:
        if by not in ("operation", "kind", "line", "source"):
            raise ValueError(f"profile: cannot group by {by!r}; want 'operation', 'kind', 'line' or 'source'")
        groups: dict[str, list[ProfiledOperation]] = {}
        for op in self.operations:
            groups.setdefault(op.name if by == "operation" else getattr(op, by), []).append(op)
        return sorted(groups.items(), key=lambda group: -_seconds(group[1]))

    def _rows(self) -> list[list[str]]:
        """The heading, and then the cells."""
        each = self.by == "operation"
        heading = ["kind", "name", "shape", "line", "source"] if each else ["operations", self.by]
        rows, groups = [["time", "share", "runs", *heading]], self._groups(self.by)
        for key, ops in groups[: self.limit]:
            op = ops[0]
            described = [op.kind, key, op.shape, os.path.basename(op.line), op.source]
            rows.append(_numbers(ops) + (described if each else [str(len(ops)), key or "(none)"]))
        if rest := groups[len(rows) - 1 :]:
            ops = [op for _, group in rest for op in group]
            more = f"({len(rest)} more)"
            rows.append(_numbers(ops) + ([more, "", "", "", ""] if each else [str(len(ops)), more]))
        return rows

    def _title(self) -> str:
        call, total = _duration(self.call_seconds), _duration(self.total_seconds)
        return f"{self.name}: a call takes {call}, and its operations add up to {total}"

    def __repr__(self) -> str:
        rows = [[*map(_shorten, row[:-1]), row[-1]] for row in self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join(cell.rjust(widths[i]) if i < _NUMBERS else cell.ljust(widths[i]) for i, cell in enumerate(row))
            for row in rows
        )
        return "\n".join([self._title(), *map(str.rstrip, lines)])

    def _repr_html_(self) -> str:
        def tagged(tag: str, row: list[str]) -> str:
            sides = ["right"] * _NUMBERS + ["left"] * (len(row) - _NUMBERS)
            cells = zip(sides, map(html.escape, row), strict=True)
            return (
                "<tr>" + "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in cells) + "</tr>"
            )

        heading, *rows = self._rows()
        return (
            f"<table><caption>{html.escape(self._title())}</caption><thead>{tagged('th', heading)}</thead>"
            f"<tbody>{''.join(tagged('td', row) for row in rows)}</tbody></table>"
        )


def _seconds(ops: Sequence[ProfiledOperation]) -> float:
    return sum(op.seconds for op in ops)


def _numbers(ops: Sequence[ProfiledOperation]) -> list[str]:
    return [_duration(_seconds(ops)), f"{sum(op.share for op in ops):.1%}", str(sum(op.runs for op in ops))]


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def _shorten(cell: str) -> str:
    return cell if len(cell) <= _WIDEST else cell[: _WIDEST - 3] + "..."


def take_profile(of: ext.native.Handle, caller: ext.native.Caller, args: Sequence[Any]) -> Profile:
    """Profile an executable or an export's function, on arguments that are treated as its caller's are."""
    program = ext.native.Handle(ext.native.facade_NewProfiler(of))
    ext.native.Caller(program, caller.owner, caller.parameters, (), None, caller.names)(*args)
    facts = ext.decode(ext.native.facade_TakenProfile(program))
    listed = facts["Operations"] or ()
    total = sum(op["Time"] for op in listed) or 1
    operations = tuple(
        ProfiledOperation(
            name=op["Name"],
            kind=op["Kind"],
            seconds=op["Time"] / 1e9,
            share=op["Time"] / total,
            runs=op["Runs"],
            shape=op["Shape"],
            operands=tuple(op["Operands"] or ()),
            inside=op["Inside"],
            source=op["Source"],
            stack=tuple((frame["File"], frame["Line"], frame["Function"]) for frame in op["Stack"] or ()),
        )
        for op in listed
    )
    return Profile(facts["Name"] or "main", facts["Call"] / 1e9, operations)
