"""Loading and writing lifetimes, the same for pods and nodes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, select

from report.accounting.lifetimes import OPEN, Lifetime
from report.history.sql import batches, insert_tuples, update_tuples

_ROWS_AT_ONCE = 1000
_END = ("seen_at", "ended_at", "end_estimated")
_OWN = ("uid", "started_at", "sure_from", *_END)
_own_values, _ends_and_id = attrgetter(*_OWN), attrgetter(*_END, "id")


class LifetimeRows:
    def __init__(
        self, connection: Connection, table: Table, cluster_id: int, *, shape: Sequence[str]
    ) -> None:
        """A lifetime's shape is the tuple of the `shape` columns."""
        self._connection = connection
        self._table = table
        self._cluster_id = cluster_id
        self._shape = shape

    def open(self) -> dict[str, Lifetime]:
        columns = self._table.c
        return _lifetimes(self._rows((columns.cluster_id == self._cluster_id) & (columns.ended_at == OPEN)))

    def latest(self, uids: Iterable[str]) -> dict[str, Lifetime]:
        """Of objects that have no open lifetime."""
        columns = self._table.c
        closed = exists().where(columns.cluster_id == self._cluster_id, columns.ended_at < OPEN)
        if not self._connection.scalar(select(closed)):
            return {}
        # The `+ 0` keeps SQLite on the UID index; by the cluster's, it would read the whole history.
        ours = columns.cluster_id + 0 == self._cluster_id
        found: dict[str, Lifetime] = {}
        for batch in batches(uids):
            # Sorted here: for an ORDER BY id, SQLite would rather scan the table than sort.
            found |= _lifetimes(sorted(self._rows(columns.uid.in_(batch) & ours), key=itemgetter(0)))
        return found

    def write(
        self,
        lifetimes: Iterable[Lifetime],
        *,
        further: Sequence[str] = (),
        values_of: Callable[[str], tuple[Any, ...]] = lambda _uid: (),
    ) -> None:
        """`values_of` gives a new row's values in the `further` columns."""
        changes = list(lifetimes)
        ends = (_ends_and_id(found) for found in changes if found.id is not None)
        update_tuples(self._connection, self._table, _END, ends)
        rows = (
            (self._cluster_id, *_own_values(found), *found.shape, *values_of(found.uid))
            for found in changes
            if found.id is None
        )
        insert_tuples(self._connection, self._table, ("cluster_id", *_OWN, *self._shape, *further), rows)

    def _rows(self, condition: ColumnElement[bool]) -> Iterable[Sequence[Any]]:
        query = select(*self._table.c[("id", *_OWN, *self._shape)]).where(condition)
        return chain.from_iterable(self._connection.execute(query).partitions(_ROWS_AT_ONCE))


def _lifetimes(rows: Iterable[Sequence[Any]]) -> dict[str, Lifetime]:
    """Of rows with one UID, the last counts."""
    kept: dict[Any, Any] = {}
    one = kept.setdefault  # Shapes and times repeat, and their copies would be most of the memory.
    return {
        uid: Lifetime(
            id=row_id,
            uid=uid,
            shape=one(tuple(shape), tuple(shape)),
            started_at=one(started_at, started_at),
            sure_from=one(sure_from, sure_from),
            seen_at=one(seen_at, seen_at),
            ended_at=one(ended_at, ended_at),
            end_estimated=estimated,
        )
        for row_id, uid, started_at, sure_from, seen_at, ended_at, estimated, *shape in rows
    }
