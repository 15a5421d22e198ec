"""Write many rows at once, upsert and lock, in the same way on both databases."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Connection, Date, Table, bindparam, func, select

T = TypeVar("T")

_BATCH = 5000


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
    return "?" if connection.dialect.name == "sqlite" else "%s"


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
