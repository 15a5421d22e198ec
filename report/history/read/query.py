"""Run a user's SQL in such a way that it cannot write."""

import re
import sqlite3
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from report.errors import HistoryError, first_line
from report.tables.columns import Cell, Table

# SQLite returns these columns of the views as 0 and 1.
_BOOLEAN_COLUMNS = {"complete", "whole", "final", "seen", "end_estimated", "end_recorded", "fully_priced"}
_BOOLEAN_COLUMNS |= {"ready", "cordoned", "virtual", "retried"}
_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


def run_query(connection: Connection, sql: str) -> Table:
    """Run one SELECT. `connection` must be in a read transaction, which is rolled back afterwards."""
    driver: Any = connection.connection.driver_connection
    try:
        run = _run_on_sqlite if connection.dialect.name == "sqlite" else _run_on_postgresql
        names, rows = run(driver, sql)
    except (connection.dialect.loaded_dbapi.Error, ValueError) as error:
        if getattr(driver, "closed", False):  # The connection failed, not the SQL.
            connection.invalidate()
            raise DBAPIError(None, None, error) from None
        raise HistoryError(
            f"The query failed: {first_line(error)}. `query` is read-only and runs one SELECT on the views "
            "in docs/sql.md."
        ) from None
    cells = [tuple(map(_to_cell, row)) for row in rows]
    # JSON objects would keep only one of two columns with the same name.
    unique = (f"{name}_{index + 1}" if name in names[:index] else name for index, name in enumerate(names))
    return Table(tuple(unique), cells)


def _run_on_sqlite(driver: sqlite3.Connection, sql: str) -> tuple[list[str], list[Any]]:
    read_columns = set()

    def authorize(action: int, table: str | None, column: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ and not str(table).startswith("census_"):
            read_columns.add(column)
        return sqlite3.SQLITE_OK if action in _READS else sqlite3.SQLITE_DENY

    # Opening the file read-only would still let ATTACH and VACUUM INTO write other files.
    driver.set_authorizer(authorize)
    try:
        cursor = driver.execute(sql)
        if cursor.description is None:
            raise ValueError("it holds no SELECT")
        names, rows = [column[0] for column in cursor.description], cursor.fetchall()
    finally:
        driver.set_authorizer(None)
    booleans = {name for name in _BOOLEAN_COLUMNS & read_columns if not _is_alias(name, sql)}
    return names, [
        [
            bool(value) if name in booleans and value in (0, 1) else value
            for name, value in zip(names, row, strict=True)
        ]
        for row in rows
    ]


def _is_alias(name: str, sql: str) -> bool:
    """Return whether the query gives this name to something else, as `COUNT(*) AS ready` does."""
    without_own_name = re.sub(rf"(?i)\b{name}\s+AS\s+{name}\b", "", sql)
    return bool(re.search(rf"""(?i)(\bAS|\bEND|[\d)])\s*["'`\[]?\b{name}\b""", without_own_name))


def _run_on_postgresql(driver: Any, sql: str) -> tuple[list[str], list[Any]]:
    driver.execute("SET LOCAL TIME ZONE 'UTC'")
    # A cursor takes exactly one SELECT, so the text cannot end the read-only transaction and go on.
    with driver.cursor(name="census_query") as cursor:
        cursor.execute(sql)
        return [column.name for column in cursor.description or ()], cursor.fetchall()


def _to_cell(value: object) -> Cell:
    """Convert a driver's value, so that both databases return the same cell for it."""
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, bytes):
        return value.hex()
    return value if isinstance(value, str | int | float | date | None) else str(value)
