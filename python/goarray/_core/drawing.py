"""Pictures of shardings, as text and as HTML."""

import itertools
import math
from typing import NamedTuple

from .sharding import Index, Sharding

_MAX_ROWS, _MAX_COLUMNS, _MAX_DEVICES = 16, 8, 4


class _Cell(NamedTuple):
    devices: str
    part: str
    hue: int | None  # None for the mark that stands for tiles left out


_LEFT_OUT = _Cell("...", "", None)


class Drawing:
    """A picture of a sharding: `print` shows it as text, and a notebook as a table."""

    def __init__(self, shape: tuple[int, ...], sharding: Sharding) -> None:
        tiles = sharding._tiles(shape)
        platform = sharding._devices[0].client.platform

        def cell(tile: int) -> _Cell:
            holders = tiles.holders[tile]
            ids = ",".join("..." if n is None else str(holders[n].id) for n in _shown(len(holders), _MAX_DEVICES))
            return _Cell(f"{platform}:{ids}", _index_text(tiles.indexes[tile]), holders[0].id * 47 % 360)

        # The last axis runs across; the others are stacked down.
        columns, rows = math.prod(tiles.grid[-1:]), math.prod(tiles.grid[:-1])
        self._caption = f"shape {shape}, {sharding}"
        self._rows = [
            [_LEFT_OUT if r is None or c is None else cell(r * columns + c) for c in _shown(columns, _MAX_COLUMNS)]
            for r in _shown(rows, _MAX_ROWS)
        ]

    def __repr__(self) -> str:
        width = 2 + max(len(text) for cell in itertools.chain(*self._rows) for text in cell[:2])
        rule = "+" + ("-" * width + "+") * len(self._rows[0])
        lines = [self._caption, rule]
        for row in self._rows:
            lines.append("|" + "".join(cell.devices.center(width) + "|" for cell in row))
            lines.append("|" + "".join(cell.part.center(width) + "|" for cell in row))
            lines.append(rule)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from html import escape  # noqa: PLC0415  (slow to import)

        def td(cell: _Cell) -> str:
            colour = "" if cell.hue is None else f"background:hsl({cell.hue},65%,85%);color:#111;"
            return (
                f'<td style="{colour}border:1px solid #888;padding:4px 12px;text-align:center">'
                f"<b>{escape(cell.devices)}</b><br><small>{escape(cell.part)}</small></td>"
            )

        rows = "".join(f"<tr>{''.join(map(td, row))}</tr>" for row in self._rows)
        table = f'<table style="border-collapse:collapse;margin:4px 0;font-family:monospace">{rows}</table>'
        return f"<div><small>{escape(self._caption)}</small>{table}</div>"


def _shown(count: int, most: int) -> list[int | None]:
    """The positions to draw; None stands for those left out."""
    return list(range(count)) if count <= most else [*range(most - 2), None, count - 1]


def _index_text(index: Index) -> str:
    return "[" + ", ".join(":" if s.start is None else f"{s.start}:{s.stop}" for s in index) + "]"
