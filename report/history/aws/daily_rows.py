"""Replace the rows of some days, and ask for a revision where that alters a sealed day."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, select

from report.history.changes import Change, record_change
from report.history.sql import batches, insert_tuples

_DECIMALS = 9  # Sums in another order differ beyond this, which is no change.


class DailyUpdate:
    """What must be written so that `rows` are all that each table has for `days`. It is false if nothing must.

    Most runs change nothing. They then need no lock, no upload to S3, and no right to write.
    """

    def __init__(
        self,
        connection: Connection,
        days: Sequence[Row[Any]],
        rows: Mapping[Table, Iterable[tuple[Any, ...]]],
    ) -> None:
        self._connection, self._days = connection, days
        self._rows = {table: set(map(_rounded, wanted)) for table, wanted in rows.items()}
        self._changed_ids = {
            day_id for table, wanted in self._rows.items() for day_id, *_ in wanted ^ self._read(table)
        }

    def __bool__(self) -> bool:
        return bool(self._changed_ids)

    def store(self, *, reason: str, revises: bool = True) -> None:
        """Write the days that differ. `reason` and `revises` are those of the `Change` to any sealed ones."""
        for table, wanted in self._rows.items():
            for ids in batches(self._changed_ids):
                self._connection.execute(table.delete().where(table.c.day_id.in_(ids)))
            changed = sorted(row for row in wanted if row[0] in self._changed_ids)
            insert_tuples(self._connection, table, table.c.keys(), changed)
        revised: dict[int, list[int]] = defaultdict(list)
        for day in self._days:
            if day.sealed and day.id in self._changed_ids:
                revised[day.cluster_id] += [day.starts_at, day.ends_at]
        for cluster_id, bounds in revised.items():
            record_change(self._connection, Change(cluster_id, min(bounds), max(bounds), reason, revises))

    def _read(self, table: Table) -> set[tuple[Any, ...]]:
        queries = (
            select(table).where(table.c.day_id.in_(ids)) for ids in batches(day.id for day in self._days)
        )
        return {tuple(row) for query in queries for row in self._connection.execute(query)}


def _rounded(row: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(round(cell, _DECIMALS) if isinstance(cell, float) else cell for cell in row)
