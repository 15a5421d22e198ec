"""Recognise a stored run under another id.

A run's id comes from its CR or its pods, so it can change when one of them comes or goes, or the
operator fills in its status. Taken for a new run, it would have its executors estimated again.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Select

from report.accounting.lifetimes import OPEN, SnapshotContext
from report.accounting.periods import as_seconds
from report.history.schema import runs
from report.history.sql import batches
from report.workloads.model import RunKey, SparkRun

StoredRun = Mapping[Any, Any]


def under_other_ids(
    connection: Connection,
    stored: Select[*tuple[Any, ...]],
    unknown: Sequence[SparkRun],
    *,
    listed: Collection[RunKey],
    moment: SnapshotContext,
) -> Iterator[tuple[SparkRun, StoredRun]]:
    """`stored` selects the cluster's runs. A stored run that is listed under its own id is no other."""
    candidates: dict[tuple[str, str], list[StoredRun]] = {}
    names = {name for run in unknown for name in (run.name, run.application_id) if name}
    recent = stored.where(runs.c.ended_at >= moment.floor)
    for batch in batches(names):
        for row in connection.execute(
            recent.where(runs.c.name.in_(batch) | runs.c.run_id.in_(batch))
        ).mappings():
            if RunKey(row["namespace"], row["run_id"]) not in listed:
                for name in (row["name"], row["run_id"]):
                    candidates.setdefault((row["namespace"], name), []).append(row)

    taken = set()
    for run in unknown:
        by_id = candidates.get((run.key.namespace, run.application_id or ""), [])
        by_name = (
            row for row in candidates.get((run.key.namespace, run.name), []) if _overlaps(run, row, moment)
        )
        if found := next((row for row in (*by_id, *by_name) if row["id"] not in taken), None):
            taken.add(found["id"])
            yield run, found


def _overlaps(run: SparkRun, row: StoredRun, moment: SnapshotContext) -> bool:
    """A rerun starts only after the last moment at which the earlier one is known to have run."""
    if run.started_at is None:
        return False
    start = as_seconds(run.started_at)
    if start <= row["started_at"]:
        return run.ended_at is None or bool(row["started_at"] < as_seconds(run.ended_at))
    if row["end_recorded"]:
        return bool(start < row["ended_at"])
    return bool(row["ended_at"] == OPEN and start < (moment.previous_whole or 0))
