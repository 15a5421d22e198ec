"""Replace the rows of some days, and ask for a revision where that alters a sealed day."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, select

from report.history.changes import request_revision
from report.history.sql import batches, insert_tuples

_DECIMALS = 9  # Sums in another order differ beyond this, which is no change.


def replace_daily_rows(
    connection: Connection,
    days: Sequence[Row[Any]],
    rows: Mapping[Table, Iterable[tuple[Any, ...]]],
    *,
    reason: str,
) -> None:
    """Make `rows` all that each table has for `days`. A row has every column, and only changed days are written."""
    changed: set[int] = set()
    for table, new_rows in rows.items():
        wanted = {
            tuple(round(cell, _DECIMALS) if type(cell) is float else cell for cell in row) for row in new_rows
        }
        stored: set[tuple[Any, ...]] = set()
        for ids in batches(day.id for day in days):
            stored.update(map(tuple, connection.execute(select(table).where(table.c.day_id.in_(ids)))))
        differing = {day_id for day_id, *_ in wanted ^ stored}
        for ids in batches(differing):
            connection.execute(table.delete().where(table.c.day_id.in_(ids)))
        insert_tuples(connection, table, table.c.keys(), sorted(row for row in wanted if row[0] in differing))
        changed |= differing

    revised = defaultdict(list)
    for day in days:
        if day.sealed and day.id in changed:
            revised[day.cluster_id] += [day.starts_at, day.ends_at]
    for cluster_id, bounds in revised.items():
        request_revision(connection, cluster_id, min(bounds), max(bounds), reason)
