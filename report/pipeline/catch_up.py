"""Seal the days of a long outage in short transactions, so that a run under a time limit makes progress."""

import time
from functools import partial

from sqlalchemy import Connection

from report.history.clusters import Cluster, lock_cluster
from report.history.db.database import Database
from report.history.write.sealing import STEP_SECONDS, has_due_days, seal_due_days
from report.logs import log

_TIME_SHARE = 1 / 2  # Of the time that is left. The reports and emails get the rest.


def seal_remaining_days(history: Database, cluster: Cluster, *, deadline: float | None) -> None:
    """Seal the days that the snapshot's own transaction left. `deadline` is a `time.monotonic()`."""
    now = time.monotonic()
    stop_at = None if deadline is None else now + (deadline - now) * _TIME_SHARE
    seconds, has_more = STEP_SECONDS, True
    while has_more:
        started_at = time.monotonic()
        if stop_at is not None and started_at >= stop_at:
            log.warning("Time is short. The next run seals the remaining days of %s.", cluster.name)
            return
        budget = seconds if stop_at is None else min(seconds, stop_at - started_at)
        has_more, worked = history.write_transaction(partial(_seal_for, budget, cluster))
        # In S3, each transaction uploads the file. A step is made long enough to be worth that.
        seconds = max(STEP_SECONDS, 2 * (time.monotonic() - started_at - worked))


def _seal_for(seconds: float, cluster: Cluster, connection: Connection) -> tuple[bool, float]:
    """Return whether days are left, and how long the work took."""
    started_at = time.monotonic()
    locked = lock_cluster(connection, cluster)
    seal_due_days(connection, locked, seconds=seconds)
    return has_due_days(connection, locked), time.monotonic() - started_at
