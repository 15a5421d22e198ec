"""Rows are structs, and their fields are the columns. A field that is itself a struct is spread out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, lru_cache
from operator import attrgetter

from msgspec import Struct, structs

from report.accounting.size import Size, is_gpu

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
