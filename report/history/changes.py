"""Record what can alter the figures of sealed days, so that a revision of a statement can say why it was made."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from report.accounting.periods import Period
from report.history.schema import changes
from report.history.sql import lock

# The step that stored a setting. A single cluster's `run` stores them with its snapshot.
Source = Literal["snapshot", "report", "render"]


class Change(NamedTuple):
    """Something that may have changed one cluster's figures from `starts_at` up to `ends_at`."""

    cluster_id: int
    starts_at: int
    ends_at: int
    reason: str
    revises: bool  # Whether the job revises final statements for it, or only says that they differ.
    setting: str | None = None  # This and `source` are set for a new version of stored settings.
    source: Source | None = None

    def overlaps(self, period: Period) -> bool:
        return self.starts_at < period.end and period.start < self.ends_at


def request_revision(connection: Connection, cluster_id: int, start: int, end: int, reason: str) -> None:
    """Make the final statements that overlap this range due again. Those whose figures differ get a revision.

    `reason` is a sentence for the statement's readers. Call this in the transaction that changes the figures.
    """
    record_change(connection, Change(cluster_id, start, end, reason, revises=True))


def record_change(connection: Connection, change: Change) -> int:
    """Store a change, and return its id."""
    lock(connection, "changes")  # Whoever sees an id must also see every lower one.
    insert = changes.insert().values(changed_at=int(time.time()), **change._asdict())
    return int(connection.execute(insert.returning(changes.c.id)).scalar_one())


def last_change_id(connection: Connection) -> int:
    """Return the id of the newest change, or 0. A report that is read now reflects every change up to it."""
    return connection.scalar(select(func.max(changes.c.id))) or 0


def changes_after(connection: Connection, change_id: int) -> dict[int, Change]:
    """Return the later changes by id, oldest first."""
    query = select(changes.c.id, *changes.c[Change._fields]).where(changes.c.id > change_id)
    return {key: Change(*change) for key, *change in connection.execute(query.order_by(changes.c.id))}


def affecting(period: Period, candidates: dict[int, Change], *, after: int = 0) -> Sequence[Change]:
    """Return the changes that overlap the period, and whose id is above `after`."""
    return [change for key, change in candidates.items() if key > after and change.overlaps(period)]


def last_source(connection: Connection, cluster_id: int, setting: str) -> Source | None:
    """Return the step that last changed one of the cluster's stored settings."""
    query = select(changes.c.source).filter_by(cluster_id=cluster_id, setting=setting)
    source: Source | None = connection.scalar(query.order_by(changes.c.id.desc()).limit(1))
    return source


def prune_revision_requests(connection: Connection, cluster_id: int, until: int) -> None:
    """Delete the requests that concern only pruned days. The newest change stays, so that no id is used again."""
    expired = changes.delete().filter_by(cluster_id=cluster_id, setting=None)
    connection.execute(expired.where(changes.c.ends_at <= until, changes.c.id < last_change_id(connection)))
