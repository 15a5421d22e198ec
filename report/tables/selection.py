"""Sorting and filtering a table by its columns' names."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from operator import itemgetter

from report.errors import ConfigError
from report.tables.columns import Cell, Table


def filter_table(table: Table, patterns: Sequence[str]) -> Table:
    """Keep rows that meet every pattern: `column=glob`, or text that any text cell holds. Case is ignored."""
    rows = list(table.rows)
    for pattern in patterns:
        column, equals, glob = pattern.lower().partition("=")
        if equals:
            index = _index(table, column)
            rows = [row for row in rows if fnmatchcase(_text(row[index]), glob)]
        else:
            searched = [index for index, name in enumerate(table.columns) if name != "cluster"]
            rows = [
                row
                for row in rows
                if any(isinstance(row[index], str) and column in _text(row[index]) for index in searched)
            ]
    return Table(table.columns, rows)


def sort_table(table: Table, column: str | None, *, reverse: bool) -> Table:
    """Numbers from the largest, all else from the first. Unknown comes last either way."""
    rows = list(table.rows)
    if column is None:
        return Table(table.columns, rows[::-1] if reverse else rows)
    index = _index(table, column)
    known = [row for row in rows if row[index] is not None]
    numeric = any(type(row[index]) in (int, float) for row in known)
    known.sort(key=itemgetter(index), reverse=numeric != reverse)
    return Table(table.columns, known + [row for row in rows if row[index] is None])


def _index(table: Table, column: str) -> int:
    if column not in table.columns:
        related = [name for name in table.columns if column in name]
        choices = related or difflib.get_close_matches(column, table.columns) or table.columns
        raise ConfigError(f"There is no column {column!r}. Try {', '.join(choices)}.")
    return table.columns.index(column)


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell).lower().removesuffix(".0" if isinstance(cell, float) else "")
