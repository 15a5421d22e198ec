"""SQL that views and queries share, and the few words in which the two databases differ.

Only our own names go into this text. Values from users and clusters are always bound.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Connection, Date, Table, bindparam, func, select

from report.history.schema import SECONDS

T = TypeVar("T")

HOURS = (
    "cpu_core_hours",
    "memory_gib_hours",
    "gpu_hours",
    "cpu_core_hours_estimated",
    "memory_gib_hours_estimated",
    "gpu_hours_estimated",
)
SECONDS_PER_HOUR = (3600 * 1000, 3600 * 1024, 3600) * 2  # Of each column in SECONDS.
_BATCH = 5000


@dataclass(frozen=True)
class Dialect:
    is_sqlite: bool

    @classmethod
    def of(cls, connection: Connection) -> "Dialect":
        return cls(connection.dialect.name == "sqlite")

    # The two treat NULL differently, so no argument may be NULL.
    def greatest(self, *values: str) -> str:
        return f"{'MAX' if self.is_sqlite else 'GREATEST'}({', '.join(values)})"

    def least(self, *values: str) -> str:
        return f"{'MIN' if self.is_sqlite else 'LEAST'}({', '.join(values)})"

    def time(self, seconds: str) -> str:
        if self.is_sqlite:
            return f"strftime('%Y-%m-%dT%H:%M:%SZ', {seconds}, 'unixepoch')"
        return f"to_timestamp({seconds})"

    def span_seconds(self, since: str | None = None, until: str | None = None) -> tuple[str, str]:
        """The counted seconds of the span `s` within the bounds, and those of them that are estimated."""

        def length(starts: list[str], ends: list[str]) -> str:
            start = self.greatest("s.counted_from", *starts) if starts else "s.counted_from"
            end = self.least("s.counted_until", *ends) if ends else "s.counted_until"
            return self.greatest(f"{end} - {start}", "0")

        starts, ends = [since] if since else [], [until] if until else []
        counted = length(starts, ends)
        return counted, f"({counted} - {length([*starts, 's.sure_from'], [*ends, 's.sure_until'])})"

    def resource_seconds(self, since: str | None = None, until: str | None = None) -> list[str]:
        """The pod span's figure for each column in SECONDS."""
        return [
            f"s.{amount} * {seconds}"
            for seconds in self.span_seconds(since, until)
            for amount in ("cpu_millis", "memory_mib", "gpus")
        ]


def real(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def summed(values: Iterable[str]) -> str:
    """Sums of one figure for each column in SECONDS, under those names."""
    return ", ".join(f"SUM({value}) AS {name}" for value, name in zip(values, SECONDS, strict=True))


def in_hours(values: Iterable[str]) -> str:
    columns = zip(values, SECONDS_PER_HOUR, HOURS, strict=True)
    return ", ".join(f"({value}) / {divisor} AS {name}" for value, divisor, name in columns)


def batches(items: Iterable[T]) -> Iterator[Sequence[T]]:
    """Short enough for any limit on bound values, and for little memory."""
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def insert_all(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    has_dates = any(isinstance(column.type, Date) for column in table.c)  # SQLite's driver has no such type.
    for batch in batches(rows):
        _require_same_columns(batch)
        if has_dates:
            connection.execute(table.insert(), batch)
        else:
            names = list(batch[0])
            insert_tuples(connection, table, names, map(itemgetter(*names), batch))


def insert_tuples(
    connection: Connection, table: Table, names: Sequence[str], rows: Iterable[tuple[Any, ...]]
) -> None:
    """For many rows of plain numbers and text. SQLAlchemy's work on a row takes longer than storing it."""
    marks = ", ".join([_mark(connection)] * len(names))
    _execute_for_each(connection, f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({marks})", rows)


def update_tuples(
    connection: Connection, table: Table, names: Sequence[str], rows: Iterable[tuple[Any, ...]]
) -> None:
    """As `insert_tuples`. Each row ends with its id."""
    mark = _mark(connection)
    changes = ", ".join(f"{name} = {mark}" for name in names)
    _execute_for_each(connection, f"UPDATE {table.name} SET {changes} WHERE id = {mark}", rows)


def _mark(connection: Connection) -> str:
    return "?" if Dialect.of(connection).is_sqlite else "%s"


def _execute_for_each(connection: Connection, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
    for batch in batches(rows):
        connection.exec_driver_sql(statement, batch)


def update_all(connection: Connection, table: Table, rows: Iterable[tuple[int, dict[str, Any]]]) -> None:
    """Each is an id and its new values; all set the same columns."""
    statement = table.update().where(table.c.id == bindparam("row_id"))
    for batch in batches(rows):
        _require_same_columns([values for _, values in batch])
        connection.execute(statement, [{"row_id": row_id, **values} for row_id, values in batch])


def _require_same_columns(rows: Sequence[dict[str, Any]]) -> None:
    """The statement is made from the first row, so another's further values would be lost unnoticed."""
    if len(set(map(len, rows))) > 1:
        raise ValueError("The rows of one statement must have the same columns.")


def dialect_insert(connection: Connection, table: Table) -> Any:
    """One that knows ON CONFLICT."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


def upsert(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    statement = dialect_insert(connection, table)
    values = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    if rows:
        connection.execute(
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=values), rows
        )


def lock(connection: Connection, name: str) -> None:
    """Held until the transaction ends. A SQLite writer has the whole file already."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"kube-census {name}".encode()))))
