"""Format tables for a person at a terminal."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from report.formatting import (
    bytes_text,
    duration_text,
    escape_unprintable,
    fixed_text,
    number_text,
    percent_text,
)
from report.render.formats import format_cell
from report.tables.columns import Cell, Table

# These go below their row, because as columns they would make a line hundreds of characters wide.
_SENTENCE_COLUMNS = ("explanation", "scheduler_message", "reason")
_FORMATTERS_BY_SUFFIX: Mapping[str, Callable[[Any], str]] = {
    "_bytes": bytes_text,
    "_fraction": percent_text,
    "_cores": number_text,
    "_seconds": duration_text,
    "_cost": fixed_text,
    "_saving": fixed_text,
    "_saving_after_advice": fixed_text,
}


def terminal_text(table: Table, headings: Mapping[str, str] | None = None) -> str:
    """Align a table as kubectl does. Nothing is cut short, so that a pipe gets full names.

    `headings` selects and names columns, whose values are then shown with units. Without it, every column is
    shown under its own name and with plain values.
    """
    rows = list(table.rows)
    columns, sentences = [], []
    indexes = map(table.columns.index, headings) if headings else range(len(table.columns))
    for index in indexes:
        name, cells = table.columns[index], [row[index] for row in rows]
        heading = headings[name] if headings else name
        if headings and name in _SENTENCE_COLUMNS:
            sentences.append((heading, cells))
            continue
        texts = [_format_with_unit(name, cell) if headings else format_cell(cell) for cell in cells]
        columns.append(_align([heading, *texts], right=any(type(cell) in (int, float) for cell in cells)))
    lines = ["  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True)]
    for heading, cells in sentences:
        for line_number, cell in enumerate(cells, start=1):
            if cell:
                lines[line_number] += f"    {heading}: {escape_unprintable(str(cell))}\n"
    return "".join(lines)


def _format_with_unit(column: str, cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    for suffix, formatter in _FORMATTERS_BY_SUFFIX.items():
        if column.endswith(suffix):
            return formatter(cell)
    return format_cell(cell)


def _align(texts: Sequence[str], *, right: bool) -> list[str]:
    printable = [escape_unprintable(text) for text in texts]
    width = max(map(cell_len, printable))
    padded = ((text, " " * (width - cell_len(text))) for text in printable)
    return [padding + text if right else text + padding for text, padding in padded]
