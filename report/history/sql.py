"""Write many rows at once, upsert and lock, in the same way on both databases."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import JSON, Column, Connection, Date, Table, bindparam, func, select

from report.iterables import in_batches

T = TypeVar("T")

BATCH_SIZE = 5000  # It is below both databases' limits on bound values, and takes little memory.


def batches(items: Iterable[T]) -> Iterator[Sequence[T]]:
    """Yield the items in lists of at most `BATCH_SIZE`."""
    return in_batches(items, BATCH_SIZE)


def insert_all(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    """Insert rows that all have the same columns."""
    needs_converting = any(isinstance(column.type, Date | JSON) for column in table.c)
    for batch in batches(rows):
        _require_same_columns(batch)
        if needs_converting:  # The drivers take neither JSON nor, on SQLite, dates, so SQLAlchemy must do it.
            connection.execute(table.insert(), batch)
        else:
            columns = list(batch[0])
            insert_tuples(connection, table, columns, map(itemgetter(*columns), batch))


def update_all(connection: Connection, table: Table, rows: Iterable[tuple[int, dict[str, Any]]]) -> None:
    """Update rows, given as pairs of an id and new values. All must set the same columns."""
    statement = table.update().where(table.c.id == bindparam("row_id"))
    for batch in batches(rows):
        _require_same_columns([values for _, values in batch])
        connection.execute(statement, [{"row_id": row_id, **values} for row_id, values in batch])


def insert_tuples(
    connection: Connection, table: Table, columns: Sequence[str], rows: Iterable[tuple[Any, ...]]
) -> None:
    """Insert plain numbers and text through the driver. SQLAlchemy would more than double the time."""
    names, values = ", ".join(columns), ", ".join([_placeholder(connection)] * len(columns))
    for batch in batches(rows):
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({values})", batch)


def update_tuples(
    connection: Connection, table: Table, columns: Sequence[str], rows: Iterable[tuple[Any, ...]]
) -> None:
    """Update through the driver. Each row has the values of `columns`, followed by its id."""
    placeholder = _placeholder(connection)
    changes = ", ".join(f"{column} = {placeholder}" for column in columns)
    for batch in batches(rows):
        connection.exec_driver_sql(f"UPDATE {table.name} SET {changes} WHERE id = {placeholder}", batch)


def upsert(
    connection: Connection,
    table: Table,
    rows: Sequence[dict[str, Any]],
    *,
    merge: Callable[[Column[Any], Any], Any] = lambda _stored, new: new,
) -> None:
    """Insert rows. Where the key exists, `merge` combines each stored column with its new value."""
    if not rows:
        return
    # The dialects are slow to import, and a run needs only one.
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        insert: Any = sqlite.insert(table)
    else:
        from sqlalchemy.dialects import postgresql

        insert = postgresql.insert(table)
    values = {old.name: merge(old, insert.excluded[old.name]) for old in table.c if not old.primary_key}
    connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=values), rows)


def lock(connection: Connection, name: str) -> None:
    """Hold a named lock until the transaction ends. A SQLite writer has locked the entire file already."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"kube-census {name}".encode()))))


def _placeholder(connection: Connection) -> str:
    return "?" if connection.dialect.name == "sqlite" else "%s"


def _require_same_columns(rows: Sequence[dict[str, Any]]) -> None:
    # The statement is built from the first row, so another row's extra values would be lost silently.
    if len(set(map(len, rows))) > 1:
        raise ValueError("The rows of one statement must have the same columns.")
