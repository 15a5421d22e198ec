"""Estimated lifetimes for the Spark pods that came and went between two snapshots."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median_low
from typing import Any

from sqlalchemy import Connection, Row, func, select

from report.accounting.executor_estimates import EndedRun, ExecutorEstimate, estimate_executors
from report.accounting.lifetimes import SnapshotContext
from report.accounting.periods import as_seconds
from report.accounting.size import Size
from report.history.schema import pod_lifetimes, runs, snapshots
from report.history.sql import batches, insert_all, update_all
from report.history.write.dimensions import DimensionTables, Owner
from report.workloads.model import SparkRun
from report.workloads.teams import Teams

_FEWEST_DELAYS = 5
_NEWEST_DELAYS = 200


def estimate_unseen_pods(
    connection: Connection,
    cluster_id: int,
    ended: Iterable[tuple[int, SparkRun]],
    teams: Teams,
    moment: SnapshotContext,
) -> None:
    """Once for each run, after the snapshot's own pods are stored."""
    due = dict(ended)
    if not due:
        return
    usual_delay = _usual_executor_delay(connection, cluster_id)
    ends = {run_id: as_seconds(run.ended_at) if run.ended_at else 0 for run_id, run in due.items()}
    taken = _whole_snapshots(connection, cluster_id, since=min(ends.values()))
    seen_of = defaultdict(list)
    for batch in batches(due):
        for row in connection.execute(select(pod_lifetimes).where(pod_lifetimes.c.run_id.in_(batch))):
            seen_of[row.run_id].append(row)

    guesses: list[tuple[Size, Owner, int | None, dict[str, Any]]] = []
    done = []
    for run_id, run in due.items():
        seen, earlier = seen_of[run_id], bisect_left(taken, ends[run_id])
        done.append((run_id, {"estimated": True, "executor_delay": _executor_delay(run, seen, moment)}))
        seen_owners = {row.role: row.owner_id for row in seen}
        for role, size, guess in _guesses(
            run, seen, taken[earlier - 1] if earlier else None, usual_delay, moment
        ):
            start = max(guess.started_at, moment.floor)
            if start < guess.ended_at:
                whose = {"cluster_id": cluster_id, "run_id": run_id, "role": role, "pod": guess.pod}
                # Sure from its end until its start: never.
                times = {"started_at": start, "seen_at": start, "sure_from": guess.ended_at}
                end = {"ended_at": guess.ended_at, "end_estimated": True}
                declared = (run.key.namespace, run.workload, teams.labelled_role(run.key, role))
                guesses.append((size, declared, seen_owners.get(role), whose | times | end))
    update_all(connection, runs, done)
    if guesses:
        dictionaries = DimensionTables(connection, cluster_id)
        size_ids = dictionaries.sizes(size for size, *_ in guesses)
        # A pod belongs where those like it did. If none was seen, the CR's labels tell.
        owner_ids = dictionaries.owners(declared for _, declared, alike, _ in guesses if not alike)
        no_node = dictionaries.unlisted_nodes([""])[""]
        rows = (
            row | {"size_id": size_ids[size], "owner_id": alike or owner_ids[declared], "node_id": no_node}
            for size, declared, alike, row in guesses
        )
        insert_all(connection, pod_lifetimes, rows)


def drop_estimates_now_seen(
    connection: Connection, new_pods: Iterable[tuple[int | None, str | None, str]], moment: SnapshotContext
) -> None:
    """A pod that turns up after all replaces its estimate. Each is a run's id, a role and a name."""
    of_runs = [pod for pod in new_pods if pod[0] is not None]
    estimates: dict[tuple[int | None, str | None, str | None], list[Row[Any]]] = {}
    # Not `uid IS NULL`, which would lead the database to the UID index and all estimates ever made.
    unsealed = select(pod_lifetimes).where(
        func.coalesce(pod_lifetimes.c.uid, "") == "", pod_lifetimes.c.ended_at + 0 > moment.floor
    )
    for batch in batches({run_id for run_id, _, _ in of_runs}):
        for row in connection.execute(unsealed.where(pod_lifetimes.c.run_id.in_(batch))):
            estimates.setdefault((row.run_id, row.role, row.pod), []).append(row)
    for run_id, role, name in of_runs:
        if found := estimates.get((run_id, role, name)) or estimates.get((run_id, role, None)):
            row = found.pop()
            this = pod_lifetimes.c.id == row.id
            if row.started_at < moment.floor:  # Its sealed part stays.
                connection.execute(pod_lifetimes.update().where(this).values(ended_at=moment.floor))
            else:
                connection.execute(pod_lifetimes.delete().where(this))


def _guesses(
    run: SparkRun, seen: Sequence[Row[Any]], last_snapshot: int | None, delay: int, moment: SnapshotContext
) -> Iterator[tuple[str, Size, ExecutorEstimate]]:
    if run.started_at is None or run.ended_at is None:
        return
    submitted, ended_at = as_seconds(run.started_at), as_seconds(run.ended_at)
    succeeded = run.state in ("COMPLETED", "SUCCEEDING")
    driver_start = _first_start(seen, "driver")
    if driver_start is None and run.driver_size and (succeeded or run.executor_states):
        yield "driver", run.driver_size, ExecutorEstimate(None, max(submitted, last_snapshot or 0), ended_at)
    if run.executor_size is None:
        return
    # A driver's start at the floor was cut there, and is not its binding.
    bound = driver_start if driver_start is not None and driver_start > moment.floor else submitted
    facts = EndedRun(
        executors_from=bound + min(delay, max(ended_at - bound, 0) // 2),
        ended_at=ended_at,
        last_snapshot=last_snapshot,
        succeeded=succeeded,
        initial_executors=run.initial_executors or 0,
        dynamic=run.dynamic,
        max_executors=run.max_executors,
        executor_states=run.executor_states,
        seen={row.pod for row in seen if row.role == "executor"},
    )
    for guess in estimate_executors(facts, interval=moment.interval):
        yield "executor", run.executor_size, guess


def _executor_delay(run: SparkRun, seen: Sequence[Row[Any]], moment: SnapshotContext) -> int | None:
    """A dynamic run's first executors may have gone unseen, so only static runs tell."""
    driver, executor = _first_start(seen, "driver"), _first_start(seen, "executor")
    if run.dynamic or driver is None or executor is None or not moment.floor < driver <= executor:
        return None
    return executor - driver


def _usual_executor_delay(connection: Connection, cluster_id: int) -> int:
    """Executors start only once their driver is up. How long that takes is learnt from runs that were seen."""
    query = select(runs.c.executor_delay).where(runs.c.cluster_id == cluster_id, runs.c.executor_delay >= 0)
    delays: Sequence[int] = connection.scalars(
        query.order_by(runs.c.ended_at.desc()).limit(_NEWEST_DELAYS)
    ).all()
    return median_low(delays) if len(delays) >= _FEWEST_DELAYS else 0


def _whole_snapshots(connection: Connection, cluster_id: int, *, since: int) -> Sequence[int]:
    """Their times in order, from the last one before `since`."""
    times = select(snapshots.c.taken_at).where(snapshots.c.cluster_id == cluster_id, snapshots.c.whole)
    before = times.where(snapshots.c.taken_at < since).order_by(snapshots.c.taken_at.desc()).limit(1)
    first = connection.scalar(before) or since
    return connection.scalars(times.where(snapshots.c.taken_at >= first).order_by(snapshots.c.taken_at)).all()


def _first_start(seen: Sequence[Row[Any]], role: str) -> int | None:
    return min((row.started_at for row in seen if row.role == role), default=None)
