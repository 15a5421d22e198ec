"""Tables for a person at a terminal."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from report.formatting import bytes_text, duration_text, escape_unprintable, number_text, percent_text
from report.render.formats import plain
from report.tables.columns import Cell, Table

_SENTENCES = ("explanation", "scheduler_message")  # As columns they would make a line hundreds wide.
_BY_UNIT: Mapping[str, Callable[[Any], str]] = {
    "_bytes": bytes_text,
    "_fraction": percent_text,
    "_cores": number_text,
    "_seconds": duration_text,
}


def terminal_text(table: Table, headings: Mapping[str, str] | None = None) -> str:
    """Aligned like kubectl's and never cut short, so that a pipe sees whole names.

    `headings` picks columns and has their units spelled out; without it, all are shown as they are.
    Those in `_SENTENCES` go below their row.
    """
    rows = list(table.rows)
    picked = [table.columns.index(column) for column in headings] if headings else range(len(table.columns))
    below = [index for index in picked if headings and table.columns[index] in _SENTENCES]
    columns = []
    for index in (index for index in picked if index not in below):
        name, cells = table.columns[index], [row[index] for row in rows]
        texts = [_in_words(name, cell) if headings else plain(cell) for cell in cells]
        columns.append(_aligned([headings[name] if headings else name, *texts], right=_is_numeric(cells)))
    lines = ["  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True)]
    for number, row in enumerate(rows, 1):
        for index in below:
            if headings and row[index]:
                lines[number] += (
                    f"    {headings[table.columns[index]]}: {escape_unprintable(str(row[index]))}\n"
                )
    return "".join(lines)


def _in_words(column: str, cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return next((show for unit, show in _BY_UNIT.items() if column.endswith(unit)), plain)(cell)


def _is_numeric(cells: Sequence[Cell]) -> bool:
    return any(type(cell) in (int, float) for cell in cells)


def _aligned(texts: Sequence[str], *, right: bool) -> list[str]:
    safe = [escape_unprintable(text) for text in texts]
    width = max(map(cell_len, safe))
    padded = ((text, " " * (width - cell_len(text))) for text in safe)
    return [padding + text if right else text + padding for text, padding in padded]
