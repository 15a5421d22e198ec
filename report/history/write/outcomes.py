"""Store why pods ended, how long Spark's pods waited, how containers failed, and which Spark attempts were retried.

Each is a function of the listed objects, so storing the same objects again changes nothing.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Column, Connection, Row, bindparam, case, func, select

from report.accounting.lifetimes import SnapshotContext
from report.accounting.outcomes import FailedContainer, end_reason, failed_containers, unbound_seconds
from report.accounting.pods import binding_time
from report.census import Census
from report.cluster.changes import Departure
from report.cluster.inventory import PODS
from report.cluster.objects import Pod
from report.history.clusters import Cluster
from report.history.schema import container_marks, daily_failures, days, pod_lifetimes, runs
from report.history.sql import batches, update_tuples, upsert
from report.history.write.dimensions import DimensionTables
from report.history.write.spark_runs import RunTable
from report.workloads.spark.attempts import StoredAttempt, attempt_count, awaits_retry, find_retried
from report.workloads.spark.objects import APPLICATIONS


class _Mark(NamedTuple):
    """How far a container's failures have been counted."""

    restart_count: int = 0
    last_exit_at: int = 0


class _Counts(NamedTuple):
    restart_count: int = 0
    oom_kill_count: int = 0
    heap_exhaustion_count: int = 0
    crash_loop_restart_count: int = 0


def store_outcomes(
    connection: Connection, cluster: Cluster, census: Census, snapshot: SnapshotContext, run_table: RunTable
) -> None:
    """Store the census's outcomes. Its lifetimes, its runs and its day must be stored already."""
    _store_end_reasons(connection, cluster.id, census)
    _store_unbound_waits(connection, census, snapshot.now, run_table)
    _store_retries(connection, cluster, census, run_table)
    if census.inventory.was_read(PODS):
        _store_container_failures(connection, cluster, census, snapshot, run_table)


def _store_end_reasons(connection: Connection, cluster_id: int, census: Census) -> None:
    """Give each pod's last lifetime its reason. The first reason stays, since cleaning up comes after the cause."""
    departures = census.inventory.departures
    by_node = {node.name: departures.get(node.node.metadata.uid) for node in census.nodes}
    last_seen = {name: left.seen_at for name, left in by_node.items() if left and left.was_watched}
    reasons = {
        pod.pod.metadata.uid: reason
        for pod in census.pods
        if (reason := end_reason(pod, node_last_seen=last_seen.get(pod.node)))
        and not _ended_unseen(pod.pod, departures.get(pod.pod.metadata.uid))
    }
    columns = pod_lifetimes.c
    # The `+ 0` keeps SQLite on the UID index.
    query = select(columns.id, columns.uid, columns.end_reason).where(columns.cluster_id + 0 == cluster_id)
    for batch in batches(reasons):
        latest = {row.uid: row for row in sorted(connection.execute(query.where(columns.uid.in_(batch))))}
        updates = ((reasons[uid], row.id) for uid, row in latest.items() if row.end_reason is None)
        update_tuples(connection, pod_lifetimes, ["end_reason"], updates)


def _ended_unseen(pod: Pod, departure: Departure | None) -> bool:
    """Return whether the pod was still running when the watch lost track of it, so that anything may have ended it."""
    if departure is None or departure.was_watched:
        return False
    return pod.status.phase not in ("Succeeded", "Failed") and not pod.metadata.deletion_timestamp


def _store_unbound_waits(connection: Connection, census: Census, now: int, run_table: RunTable) -> None:
    """Keep each run's longest wait among the pods that have no node, since they may never get one."""
    waits: dict[str | None, dict[int, int]] = defaultdict(dict)
    for pod in census.pods:
        if not pod.node and (seconds := unbound_seconds(pod, now)):
            attribution = census.attribution.by_pod[pod]
            if attribution.is_demand and (row_id := run_table.row_id(attribution.run)):
                waits[attribution.role][row_id] = max(waits[attribution.role].get(row_id, 0), seconds)
    for role in ("driver", "executor"):
        column, wait = runs.c[f"{role}_unbound_seconds"], bindparam("seconds", type_=BigInteger)
        update = runs.update().where(runs.c.id == bindparam("row_id"), func.coalesce(column, 0) < wait)
        if rows := [{"row_id": row_id, "seconds": seconds} for row_id, seconds in waits[role].items()]:
            connection.execute(update.values({column: wait}), rows)


def _store_retries(connection: Connection, cluster: Cluster, census: Census, run_table: RunTable) -> None:
    """Mark the runs that the operator retried as failed. It wipes their status, usually before anyone sees it."""
    retries = [run for run in census.attribution.runs if (run.attempt or 0) > 1]
    waiting = [cr for cr in census.inventory.items(APPLICATIONS) if awaits_retry(cr)]
    recent = select(runs.c.cr_uid, *runs.c[StoredAttempt._fields]).where(
        runs.c.cluster_id == cluster.id, runs.c.ended_at >= cluster.mutable_from
    )
    stored: dict[str | None, list[StoredAttempt]] = defaultdict(list)
    for batch in batches({run.cr_uid for run in retries} | {cr.metadata.uid for cr in waiting}):
        for uid, *attempt in connection.execute(recent.where(runs.c.cr_uid.in_(batch))):
            stored[uid].append(StoredAttempt(*attempt))

    failed: dict[StoredAttempt, int] = {}
    for run in retries:
        attempts = stored[run.cr_uid]
        if retry := next((each for each in attempts if each.id == run_table.row_id(run.key)), None):
            failed.update(find_retried((each for each in attempts if each < retry), (run.attempt or 1) - 1))
    # A run without a number may be the next attempt, whose driver the CR does not know yet.
    for cr in waiting:
        numbered = (each for each in stored[cr.metadata.uid] if each.attempt)
        failed.update(find_retried(numbered, attempt_count(cr) or 0))
    updates = (
        ("FAILED", True, number, attempt.id)
        for attempt, number in failed.items()
        if (attempt.state, attempt.retried) != ("FAILED", True)
    )
    update_tuples(connection, runs, ["state", "retried", "attempt"], updates)


def _store_container_failures(
    connection: Connection, cluster: Cluster, census: Census, snapshot: SnapshotContext, run_table: RunTable
) -> None:
    unsealed = days.c.cluster_id == cluster.id, days.c.starts_at >= cluster.sealed_until
    calendar = _Calendar(connection.execute(select(days).where(*unsealed).order_by(days.c.starts_at)).all())
    previous_day = calendar.day_of(snapshot.previous_whole or 0)
    was_counting = bool(previous_day and previous_day.restarts_counted)
    if (today := calendar.day_of(snapshot.now)) and not today.restarts_counted:
        connection.execute(days.update().filter_by(id=today.id).values(restarts_counted=True))

    containers = {
        (container.pod.pod.metadata.uid, container.name): container
        for container in failed_containers(census.pods)
        # The mark of a pod that finished long ago may have been pruned.
        if container.pod.state != "finished" or calendar.day_of(container.last_exit_at or snapshot.now)
    }
    marks = _read_marks(connection, cluster.id, {uid for uid, _ in containers})
    new_marks, failures = [], []
    for (uid, name), container in containers.items():
        mark = marks.get((uid, name))
        new_mark = _Mark(*map(max, mark or _Mark(), (container.restart_count, container.last_exit_at or 0)))
        if uid and new_mark != mark:
            key = {"cluster_id": cluster.id, "uid": uid, "container": name}
            new_marks.append(key | new_mark._asdict() | {"marked_at": snapshot.now})
            for at, counts in _new_failures(container, mark, calendar, snapshot.now, was_counting):
                if (day := calendar.day_of(min(at, snapshot.now))) and any(counts):
                    failures.append((day.id, container, counts))
    upsert(connection, container_marks, new_marks)
    _add_failures(connection, cluster.id, census, run_table, failures)


class _Calendar:
    """A cluster's unsealed days. What happened before them is no longer recorded."""

    def __init__(self, rows: Sequence[Row[Any]]) -> None:
        self._rows, self._starts = rows, [row.starts_at for row in rows]

    def day_of(self, time: int) -> Row[Any] | None:
        index = bisect_right(self._starts, time)
        return self._rows[index - 1] if index else None


def _new_failures(
    container: FailedContainer, mark: _Mark | None, calendar: _Calendar, now: int, was_counting: bool
) -> Iterator[tuple[int, _Counts]]:
    """Yield the times and counts of what happened since the mark. Restarts take the time of the last exit."""
    counted = mark or _Mark()
    restarts = max(container.restart_count - counted.restart_count, 0)
    last_exit_at = container.last_exit_at or now
    began_that_day = calendar.day_of(binding_time(container.pod.pod) or 0) is calendar.day_of(last_exit_at)
    if mark is None and not was_counting and not began_that_day:
        # The count covers the pod's whole life, and only the last of its restarts has a date.
        restarts = min(restarts, 1) if container.last_exit_at else 0
    yield last_exit_at, _Counts(restarts, crash_loop_restart_count=restarts * container.is_crash_looping(now))
    for end in container.exits:
        if end.at > counted.last_exit_at if end.at else mark is None or restarts:
            yield end.at or now, _Counts(oom_kill_count=end.oom_killed, heap_exhaustion_count=end.out_of_heap)


def _read_marks(connection: Connection, cluster_id: int, uids: set[str]) -> dict[tuple[str, str], _Mark]:
    query = select(container_marks).filter_by(cluster_id=cluster_id)
    return {
        (row.uid, row.container): _Mark(row.restart_count, row.last_exit_at)
        for batch in batches(uids)
        for row in connection.execute(query.where(container_marks.c.uid.in_(batch)))
    }


def _add_failures(
    connection: Connection,
    cluster_id: int,
    census: Census,
    run_table: RunTable,
    failures: Sequence[tuple[int, FailedContainer, _Counts]],
) -> None:
    """Add each container's counts to those of its day and workload."""
    attributions = census.attribution.by_pod
    owners = {
        pod: run_table.owner(pod.namespace, attributions[pod], census.teams.labelled_pod(pod))
        for pod in (container.pod for _, container, _ in failures)
    }
    owner_ids = DimensionTables(connection, cluster_id).owner_ids(owners.values())
    rows: dict[tuple[object, ...], dict[str, Any]] = {}
    for day_id, container, counts in failures:
        key = {
            "day_id": day_id,
            "owner_id": owner_ids[owners[container.pod]],
            "container": container.name,
            "role": attributions[container.pod].role or "",
        }
        row = rows.setdefault(tuple(key.values()), key | _Counts()._asdict() | {"memory_limit_bytes": None})
        for name, count in counts._asdict().items():
            row[name] += count
        if (counts.oom_kill_count or counts.heap_exhaustion_count) and container.memory_limit_bytes:
            row["memory_limit_bytes"] = max(row["memory_limit_bytes"] or 0, container.memory_limit_bytes)
    upsert(connection, daily_failures, list(rows.values()), merge=_accumulate)


def _accumulate(stored: Column[Any], new: Any) -> Any:
    if stored.name in _Counts._fields:
        return stored + new
    return case((new > stored, new), else_=func.coalesce(stored, new))
