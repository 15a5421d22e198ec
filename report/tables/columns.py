"""Rows and tables, the groups of columns that several tables share, and filtering and sorting by column."""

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
from report.accounting.real_usage import MeasuredUsage
from report.accounting.size import Size, is_gpu
from report.errors import ConfigError

Cell = str | int | float | bool | datetime | date | None


class Row(Struct, frozen=True, kw_only=True, gc=False):
    """The base of all rows. Each field is a column, and a field that is itself a `Row` is flattened.

    None means that a value is unknown or does not apply. It is never written as 0.
    """


@dataclass(frozen=True)
class Table:
    """Column names and rows of cells. The rows may be an iterator that can be read only once."""

    columns: tuple[str, ...]
    rows: Iterable[tuple[Cell, ...]]


class SizeColumns(Row, frozen=True, kw_only=True):
    """The requests and limits of a pod, or of a group of pods."""

    cpu_request_cores: float | None = None
    cpu_limit_cores: float | None = None
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    ephemeral_request_bytes: int | None = None
    ephemeral_limit_bytes: int | None = None
    gpu_request: int | None = None
    extended_requests: str | None = None  # This has space-separated `name=amount` pairs, without GPUs.


class UsageCells(TypedDict):
    cpu_usage_cores: float | None
    memory_usage_bytes: int | None
    cpu_efficiency: float | None
    memory_efficiency: float | None


class UnusedCells(TypedDict):
    measured_pod_count: int | None
    cpu_unused_cores: float | None
    memory_unused_bytes: int | None


def build_table(row_type: type[Row], rows: Iterable[Row]) -> Table:
    """Flatten rows into a table, with the columns in the order of the fields."""
    paths = _column_paths(row_type)
    return Table(tuple(path.rpartition(".")[2] for path in paths), map(attrgetter(*paths), rows))


def row_to_dict(row: Row) -> dict[str, Cell]:
    """Return a row's cells by column name."""
    table = build_table(type(row), [row])
    return dict(zip(table.columns, *table.rows, strict=True))


@lru_cache(maxsize=4096)
def size_columns(size: Size | None) -> SizeColumns:
    """Convert a size to its columns, which are all empty for an unknown size."""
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
    """Convert millicores to cores."""
    return None if millis is None else millis / 1000


def usage_cells(measured: MeasuredUsage | None) -> UsageCells:
    """Return the real usage of the measured pods, and their efficiency."""
    return UsageCells(
        cpu_usage_cores=measured.cpu.used / NANO if measured else None,
        memory_usage_bytes=measured.memory.used if measured else None,
        cpu_efficiency=measured.cpu.efficiency if measured else None,
        memory_efficiency=measured.memory.efficiency if measured else None,
    )


def unused_cells(measured: MeasuredUsage | None) -> UnusedCells:
    """Return what the measured pods request beyond their real usage, which is never below 0."""
    return UnusedCells(
        measured_pod_count=measured.pod_count if measured else None,
        cpu_unused_cores=measured.cpu.unused / NANO if measured and measured.cpu.requested else None,
        memory_unused_bytes=measured.memory.unused if measured and measured.memory.requested else None,
    )


def filter_table(table: Table, patterns: Sequence[str]) -> Table:
    """Keep the rows that match every pattern: `column=glob`, or text in any text cell. Case is ignored."""
    rows = list(table.rows)
    searched = [index for index, name in enumerate(table.columns) if name != "cluster"]
    for pattern in map(str.lower, patterns):
        column, equals, glob = pattern.partition("=")
        if equals:
            index = _column_index(table, column)
            rows = [row for row in rows if fnmatchcase(_searchable_text(row[index]), glob)]
        else:
            rows = [row for row in rows if any(_contains(row[index], pattern) for index in searched)]
    return Table(table.columns, rows)


def sort_table(table: Table, column: str | None, *, reverse: bool) -> Table:
    """Sort numbers in descending order and everything else in ascending order. Empty cells come last."""
    rows = list(table.rows)
    if column is None:
        return Table(table.columns, rows[::-1] if reverse else rows)
    index = _column_index(table, column)
    known = [row for row in rows if row[index] is not None]
    numeric = any(type(row[index]) in (int, float) for row in known)
    known.sort(key=itemgetter(index), reverse=numeric != reverse)
    return Table(table.columns, known + [row for row in rows if row[index] is None])


@cache
def _column_paths(row_type: type[Row]) -> tuple[str, ...]:
    def walk(struct: type[Row], prefix: str) -> Iterator[str]:
        for field in structs.fields(struct):
            if isinstance(field.type, type) and issubclass(field.type, Row):
                yield from walk(field.type, f"{prefix}{field.name}.")
            else:
                yield prefix + field.name

    return tuple(walk(row_type, ""))


def _column_index(table: Table, column: str) -> int:
    if column not in table.columns:
        related = [name for name in table.columns if column in name]
        choices = related or difflib.get_close_matches(column, table.columns) or table.columns
        raise ConfigError(f"There is no column {column!r}. Try {', '.join(choices)}.")
    return table.columns.index(column)


def _contains(cell: Cell, text: str) -> bool:
    return isinstance(cell, str) and text in cell.lower()


def _searchable_text(cell: Cell) -> str:
    return "" if cell is None else str(cell).lower().removesuffix(".0" if isinstance(cell, float) else "")
