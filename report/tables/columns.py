"""Rows are structs, and their fields are the columns. A field that is itself a struct is spread out.

The columns of real usage. All are unknown without metrics.

Efficiency is used / requested, over the pods that have both. `unused` is what those pods request
beyond their use, and never below 0.

Sorting and filtering a table by its columns' names.
"""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from operator import attrgetter, itemgetter
from typing import TypedDict

from msgspec import Struct, structs

from report.accounting.quantity import NANO
from report.accounting.real_usage import Measured
from report.accounting.size import Size, fraction, is_gpu
from report.errors import ConfigError

Cell = str | int | float | bool | datetime | date | None


class Row(Struct, frozen=True, kw_only=True, gc=False):
    """Base of all rows. None is unknown, or does not apply; it is never written as 0."""


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: Iterable[tuple[Cell, ...]]


def build_table(row_type: type[Row], rows: Iterable[Row]) -> Table:
    paths = _column_paths(row_type)
    return Table(tuple(path.rpartition(".")[2] for path in paths), map(attrgetter(*paths), rows))


@cache
def _column_paths(row_type: type[Row]) -> tuple[str, ...]:
    def walk(struct: type[Row], prefix: str) -> Iterator[str]:
        for field in structs.fields(struct):
            if isinstance(field.type, type) and issubclass(field.type, Row):
                yield from walk(field.type, f"{prefix}{field.name}.")
            else:
                yield prefix + field.name

    return tuple(walk(row_type, ""))


class SizeColumns(Row, frozen=True, kw_only=True):
    cpu_request_cores: float | None = None
    cpu_limit_cores: float | None = None
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    ephemeral_request_bytes: int | None = None
    ephemeral_limit_bytes: int | None = None
    gpu_request: int | None = None
    extended_requests: str | None = None  # `name=amount` pairs of all but GPUs, split by spaces.


@lru_cache(maxsize=4096)
def size_columns(size: Size | None) -> SizeColumns:
    if size is None:
        return SizeColumns()
    others = [f"{resource}={amount}" for resource, amount in size.extended_requests if not is_gpu(resource)]
    return SizeColumns(
        cpu_request_cores=cores(size.cpu_request_millis),
        cpu_limit_cores=cores(size.cpu_limit_millis),
        memory_request_bytes=size.memory_request_bytes,
        memory_limit_bytes=size.memory_limit_bytes,
        ephemeral_request_bytes=size.ephemeral_request_bytes,
        ephemeral_limit_bytes=size.ephemeral_limit_bytes,
        gpu_request=size.gpu_request,
        extended_requests=" ".join(others) or None,
    )


def cores(millis: int | None) -> float | None:
    return None if millis is None else millis / 1000


def row_to_dict(row: Row) -> dict[str, Cell]:
    table = build_table(type(row), [row])
    return dict(zip(table.columns, *table.rows, strict=True))


class UsageCells(TypedDict):
    cpu_usage_cores: float | None
    memory_usage_bytes: int | None
    cpu_efficiency: float | None
    memory_efficiency: float | None


class UnusedCells(TypedDict):
    measured_pod_count: int | None
    cpu_unused_cores: float | None
    memory_unused_bytes: int | None


def usage_cells(measured: Measured | None) -> UsageCells:
    return UsageCells(
        cpu_usage_cores=measured.cpu.used / NANO if measured else None,
        memory_usage_bytes=measured.memory.used if measured else None,
        cpu_efficiency=fraction(measured.cpu.compared, measured.cpu.requested) if measured else None,
        memory_efficiency=fraction(measured.memory.compared, measured.memory.requested) if measured else None,
    )


def unused_cells(measured: Measured | None) -> UnusedCells:
    return UnusedCells(
        measured_pod_count=measured.pod_count if measured else None,
        cpu_unused_cores=measured.cpu.unused / NANO if measured and measured.cpu.requested else None,
        memory_unused_bytes=measured.memory.unused if measured and measured.memory.requested else None,
    )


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
