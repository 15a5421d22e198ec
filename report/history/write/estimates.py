"""Store estimated lifetimes for the Spark pods that came and went between two snapshots."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median_low
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, case, func, select

from report.accounting.executor_estimates import EndedRun, PodEstimate, estimate_executors
from report.accounting.lifetimes import OPEN, SnapshotContext
from report.accounting.periods import as_seconds
from report.accounting.size import Size
from report.census import Census
from report.history.schema import owners, pod_lifetimes, runs, snapshots
from report.history.sql import batches, insert_all, update_all
from report.history.watched import read_watched
from report.history.write.dimensions import DimensionTables, Owner, Pool
from report.history.write.likely_pools import LikelyPools
from report.history.write.room import listed_node_ids, read_room
from report.workloads.model import SparkRun

_MIN_DELAY_SAMPLES = 5
_MAX_DELAY_SAMPLES = 200


class RunPodKey(NamedTuple):
    """What identifies a pod of a stored Spark run. An estimated pod may have no name."""

    run_id: int | None
    role: str | None
    name: str | None


class _EstimatedLifetime(NamedTuple):
    pod: RunPodKey
    size: Size
    owner: int | Owner  # The owner id of the run's observed pods in this role, or else what the CR declares.
    pool: Pool | None
    started_at: int
    ended_at: int


def store_estimates(
    connection: Connection,
    cluster_id: int,
    ended_runs: Mapping[int, SparkRun],
    census: Census,
    snapshot: SnapshotContext,
) -> None:
    """Estimate the missing pods of these runs, by row id. The snapshot's own pods must be stored already."""
    if not ended_runs:
        return
    since = max(min(_submitted_at(run) for run in ended_runs.values()), snapshot.mutable_from)
    observed_by_run = _observed_pods(connection, cluster_id, ended_runs, since)
    pending = _pending_executors(connection, ended_runs)
    usual_delay = _usual_executor_delay(connection, cluster_id)
    _mark_estimated(connection, ended_runs, observed_by_run, snapshot)

    unwatched = _unwatched_runs(connection, cluster_id, ended_runs, since)
    if not unwatched:
        return
    snapshot_times = _whole_snapshot_times(
        connection, cluster_id, since=min(map(_ended_at, ended_runs.values()))
    )
    room = read_room(connection, cluster_id, since=since)
    listed_nodes = listed_node_ids(connection, cluster_id, since=since)
    pools = LikelyPools(connection, cluster_id, unwatched.values(), census.nodes, now=snapshot.now)

    lifetimes = []
    # Earlier runs take the room first, whatever order the database returns them in.
    for run_id, run in sorted(unwatched.items(), key=lambda item: (_submitted_at(item[1]), item[1].key)):
        observed = observed_by_run[run_id]
        owner_ids = {row.role: row.owner_id for row in observed if row.run_id}
        earlier_count = bisect_left(snapshot_times, _ended_at(run))
        last_snapshot = snapshot_times[earlier_count - 1] if earlier_count else None
        # A pod on a node that no snapshot listed shows that the cluster had more room than we know of.
        room_is_known = all(row.node_id in listed_nodes for row in observed if row.ended_at > since)
        for role, size, estimates in _estimate_pods(
            run, observed, pending[run_id], last_snapshot, usual_delay, snapshot
        ):
            estimates = _in_mutable_time(estimates, snapshot)
            if role == "executor" and room_is_known:
                estimates = room.admit(size, estimates)
            elif role == "driver" and estimates:
                room.hold(size, estimates[0].started_at, estimates[0].ended_at)
            declared = Owner(
                run.key.namespace,
                run.workload,
                census.teams.labelled_role(run.key, role),
                census.teams.former_name(run.former),
            )
            owner, pool = owner_ids.get(role, declared), pools.find(run_id, run, role)
            lifetimes += [
                _EstimatedLifetime(RunPodKey(run_id, role, name), size, owner, pool, start, end)
                for name, start, end in estimates
            ]
    if lifetimes:
        _insert_lifetimes(connection, cluster_id, lifetimes)


def drop_replaced_estimates(connection: Connection, pods: Sequence[RunPodKey], mutable_from: int) -> None:
    """Remove the estimates of pods that have now been observed after all."""
    # `uid IS NULL` would lead the database to the UID index, and so to every estimate ever made.
    unsealed = select(pod_lifetimes).where(
        func.coalesce(pod_lifetimes.c.uid, "") == "", pod_lifetimes.c.ended_at + 0 > mutable_from
    )
    estimates = defaultdict(list)
    for batch in batches({pod.run_id for pod in pods if pod.run_id is not None}):
        for row in connection.execute(unsealed.where(pod_lifetimes.c.run_id.in_(batch))):
            estimates[RunPodKey(row.run_id, row.role, row.pod)].append(row)
    for pod in pods:
        if matches := estimates.get(pod) or estimates.get(RunPodKey(pod.run_id, pod.role, None)):
            row = matches.pop()
            if row.started_at < mutable_from:  # Its sealed part stays.
                update_all(connection, pod_lifetimes, [(row.id, {"ended_at": mutable_from})])
            else:
                connection.execute(pod_lifetimes.delete().filter_by(id=row.id))


def _mark_estimated(
    connection: Connection,
    ended_runs: Mapping[int, SparkRun],
    observed_by_run: Mapping[int, list[Row[Any]]],
    snapshot: SnapshotContext,
) -> None:
    """Record that these runs need no further estimates, and how long each waited for its first executor."""
    done = {"estimated": True, "pending_executors": None}
    updates = (
        (run_id, done | {"executor_delay": _executor_delay(run, observed_by_run[run_id], snapshot)})
        for run_id, run in ended_runs.items()
    )
    update_all(connection, runs, updates)


def _unwatched_runs(
    connection: Connection, cluster_id: int, ended_runs: Mapping[int, SparkRun], since: int
) -> dict[int, SparkRun]:
    """Leave out the runs that were watched throughout. All their pods were seen, whatever their CR says."""
    watched = read_watched(connection, cluster_id, since, OPEN)
    return {
        run_id: run
        for run_id, run in ended_runs.items()
        if not any(
            start <= max(_submitted_at(run), since) and _ended_at(run) <= end for start, end in watched
        )
    }


def _insert_lifetimes(connection: Connection, cluster_id: int, lifetimes: list[_EstimatedLifetime]) -> None:
    dimensions = DimensionTables(connection, cluster_id)
    size_ids = dimensions.size_ids(lifetime.size for lifetime in lifetimes)
    owner_ids = dimensions.owner_ids(row.owner for row in lifetimes if isinstance(row.owner, Owner))
    node_ids = dimensions.pool_node_ids(lifetime.pool for lifetime in lifetimes)
    rows = (
        {
            "cluster_id": cluster_id,
            "run_id": pod.run_id,
            "role": pod.role,
            "pod": pod.name,
            "size_id": size_ids[size],
            "owner_id": owner_ids[owner] if isinstance(owner, Owner) else owner,
            "node_id": node_ids[pool],
            "started_at": start,
            "ended_at": end,
            "end_estimated": True,
            # The observed part ends before it starts, so all of this lifetime counts as estimated.
            "sure_from": end,
            "seen_at": start,
        }
        for pod, size, owner, pool, start, end in lifetimes
    )
    insert_all(connection, pod_lifetimes, rows)


def _observed_pods(
    connection: Connection, cluster_id: int, ended_runs: Mapping[int, SparkRun], since: int
) -> dict[int, list[Row[Any]]]:
    """Return each run's lifetimes, with those that were stored without a run while the Spark manager was off."""
    by_run = defaultdict(list)
    for batch in batches(ended_runs):
        for row in connection.execute(select(pod_lifetimes).where(pod_lifetimes.c.run_id.in_(batch))):
            by_run[row.run_id].append(row)

    columns = pod_lifetimes.c
    is_executor = columns.pod.contains("-exec-")
    role = case((is_executor, "executor"), else_="driver").label("role")
    runless = (
        select(*(column for column in columns if column is not columns.role), role, owners.c.namespace)
        .join(owners, owners.c.id == columns.owner_id)
        .where(columns.cluster_id == cluster_id, columns.ended_at >= since, columns.run_id.is_(None))
    )
    for drivers in batches({run.driver_name for run in ended_runs.values()}):
        by_namespace = defaultdict(list)
        for row in connection.execute(runless.where(is_executor | columns.pod.in_(drivers))):
            by_namespace[row.namespace].append(row)
        for run_id, run in ended_runs.items():
            by_run[run_id] += _pods_of(run, by_namespace[run.key.namespace])
    return by_run


def _pods_of(run: SparkRun, runless: list[Row[Any]]) -> list[Row[Any]]:
    """Pick out a run's pods by name. Reruns have the same driver's name, so the times must agree too."""
    start, end = _submitted_at(run), as_seconds(run.ended_at) if run.ended_at else OPEN
    during = [row for row in runless if row.started_at < end and row.seen_at >= start]
    drivers = [row for row in during if row.pod == run.driver_name and row.ended_at > start]
    executors = [row for row in during if row.role == "executor"]
    if run.executor_states:
        return drivers + [row for row in executors if row.pod in run.executor_states]
    driver_owners = {row.owner_id for row in drivers}
    return drivers + [
        row for row in executors if row.owner_id in driver_owners or row.pod.startswith(f"{run.name}-")
    ]


def _pending_executors(connection: Connection, run_ids: Iterable[int]) -> dict[int, list[str]]:
    query = select(runs.c.id, runs.c.pending_executors)
    return {
        run_id: (names or "").split()
        for batch in batches(run_ids)
        for run_id, names in connection.execute(query.where(runs.c.id.in_(batch)))
    }


def _submitted_at(run: SparkRun) -> int:
    return as_seconds(run.started_at) if run.started_at else OPEN


def _ended_at(run: SparkRun) -> int:
    return as_seconds(run.ended_at) if run.ended_at else 0


def _in_mutable_time(estimates: list[PodEstimate], snapshot: SnapshotContext) -> list[PodEstimate]:
    cut = (pod._replace(started_at=max(pod.started_at, snapshot.mutable_from)) for pod in estimates)
    return [pod for pod in cut if pod.started_at < pod.ended_at]


def _estimate_pods(
    run: SparkRun,
    observed: list[Row[Any]],
    pending: list[str],
    last_snapshot: int | None,
    delay: int,
    snapshot: SnapshotContext,
) -> Iterator[tuple[str, Size, list[PodEstimate]]]:
    """Yield each role with its size, and the times of those of its pods that no snapshot saw."""
    if run.started_at is None or run.ended_at is None:
        return
    submitted_at, ended_at = as_seconds(run.started_at), as_seconds(run.ended_at)
    succeeded = run.state in ("COMPLETED", "SUCCEEDING")
    driver_start = _first_start(observed, "driver")
    if driver_start is None and run.driver_size and (succeeded or run.executor_states):
        yield "driver", run.driver_size, [PodEstimate(None, max(submitted_at, last_snapshot or 0), ended_at)]
    if run.executor_size is None:
        return
    # A driver that starts at `mutable_from` was cut off there, so that is not when it was bound.
    if driver_start is None or driver_start <= snapshot.mutable_from:
        driver_start = submitted_at
    ended_run = EndedRun(
        executors_from=driver_start + min(delay, max(ended_at - driver_start, 0) // 2),
        ended_at=ended_at,
        last_snapshot=last_snapshot,
        succeeded=succeeded,
        initial_executors=run.initial_executors or 0,
        dynamic=run.dynamic,
        max_executors=run.max_executors,
        executor_states=run.executor_states,
        observed_executors={row.pod for row in observed if row.role == "executor"},
        pending_executors=pending,
    )
    yield "executor", run.executor_size, estimate_executors(ended_run, interval=snapshot.interval)


def _executor_delay(run: SparkRun, observed: list[Row[Any]], snapshot: SnapshotContext) -> int | None:
    """Return a static run's wait for its first executor. A dynamic run's first ones may have been missed."""
    driver, executor = _first_start(observed, "driver"), _first_start(observed, "executor")
    if run.dynamic or driver is None or executor is None or not snapshot.mutable_from < driver <= executor:
        return None
    return executor - driver


def _usual_executor_delay(connection: Connection, cluster_id: int) -> int:
    """Return the median wait for a first executor in the cluster's recent runs, or 0 if too few are known."""
    query = select(runs.c.executor_delay).where(runs.c.cluster_id == cluster_id, runs.c.executor_delay >= 0)
    recent = query.order_by(runs.c.ended_at.desc()).limit(_MAX_DELAY_SAMPLES)
    delays: Sequence[int] = connection.scalars(recent).all()
    return median_low(delays) if len(delays) >= _MIN_DELAY_SAMPLES else 0


def _whole_snapshot_times(connection: Connection, cluster_id: int, *, since: int) -> Sequence[int]:
    """Return the times of whole snapshots in order, starting with the last one before `since`."""
    times = select(snapshots.c.taken_at).where(snapshots.c.cluster_id == cluster_id, snapshots.c.whole)
    before = times.where(snapshots.c.taken_at < since).order_by(snapshots.c.taken_at.desc()).limit(1)
    first = connection.scalar(before) or since
    return connection.scalars(times.where(snapshots.c.taken_at >= first).order_by(snapshots.c.taken_at)).all()


def _first_start(observed: list[Row[Any]], role: str) -> int | None:
    return min((row.started_at for row in observed if row.role == role), default=None)
