"""Figures for charts. Each query reads one window through an index, so none grows with the history."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Select,
    Table,
    cast,
    exists,
    func,
    literal_column,
    select,
)

from report.accounting.lifetimes import OPEN
from report.accounting.periods import HOUR, Period, as_datetime
from report.history import schema
from report.history.clusters import Cluster
from report.tables.trends import MAX_RECENT_RUNS, QuotaPeak, RunSpan, Trend, TrendRow

MAX_STEPS = 800  # A month, by the hour.
SPARKLINE_STEPS = 42
MAX_SPARKLINES = 200

_hours = schema.namespace_hours
_Times = dict[int, list[int]]  # Snapshots' times, by the number of their step.


def read_trend(connection: Connection, cluster: Cluster, period: Period) -> Trend:
    snapshots = schema.snapshots
    # Roll-ups are of whole UTC hours. One that the period cuts belongs to it if it begins inside.
    start = period.start + -period.start % HOUR
    end = min(period.end + -period.end % HOUR, cluster.rolled_until)
    taken = connection.execute(
        select(snapshots.c.taken_at, snapshots.c.node_count).where(
            snapshots.c.cluster_id == cluster.id,
            snapshots.c.whole,
            snapshots.c.taken_at.between(start, end - 1),
        )
    ).all()
    times = [at for at, _ in taken]
    with_nodes = [at for at, node_count in taken if node_count is not None]
    virtual = _nodes_between(cluster, period.start, period.end).where(schema.node_classes.c.is_virtual)
    gaps = list(_gaps(connection, cluster, period))
    return Trend(
        cluster=cluster.name,
        start=as_datetime(period.start),
        end=as_datetime(period.end),
        time_zone=period.zone.key,
        has_virtual_nodes=bool(connection.scalar(select(exists(virtual)))),
        rows=list(_rows(connection, cluster, period, start, times, with_nodes)),
        gaps=[(as_datetime(since), as_datetime(until)) for since, until in gaps],
        namespace_cores=_namespace_cores(connection, cluster, period, start, times, gaps),
        quota_peaks=_quota_peaks(connection, cluster, period),
    )


def recent_runs(connection: Connection, cluster: Cluster, since: int) -> list[RunSpan]:
    runs, owners = schema.runs, schema.owners
    query = (
        select(
            runs.c.namespace, owners.c.workload, runs.c.name, runs.c.state, runs.c.started_at, runs.c.ended_at
        )
        .join_from(runs, owners, owners.c.id == runs.c.owner_id)
        .where(runs.c.cluster_id == cluster.id, runs.c.ended_at > since)
        .order_by(runs.c.ended_at.desc(), runs.c.run_id)
        .limit(MAX_RECENT_RUNS)
    )
    return [
        RunSpan(
            namespace=namespace,
            workload=workload,
            name=name,
            state=state,
            started_at=as_datetime(started_at),
            ended_at=None if ended_at == OPEN else as_datetime(ended_at),
        )
        for namespace, workload, name, state, started_at, ended_at in connection.execute(query)
    ]


def _step(period: Period, most: int) -> int:
    return -(-(period.end - period.start) // (most * HOUR)) * HOUR


def _by_step(times: Sequence[int], start: int, step: int) -> _Times:
    found = defaultdict(list)
    for at in sorted(times):
        found[(at - start) // step].append(at)
    return found


def _step_number(start: int, step: int, hours: Table = _hours) -> ColumnElement[Any]:
    # Written out, since PostgreSQL cannot match bound values between SELECT and GROUP BY.
    return literal_column(f"({hours.name}.hour - {start:d}) / {step:d}")


def _summed(name: str, hours: Table = _hours) -> ColumnElement[Any]:
    """Over samples, so that a namespace or node that lived for part of an hour counts for that part."""
    return func.sum(cast(hours.c[f"{name}_mean"], Double) * hours.c.sample_count)


def _within(cluster: Cluster, period: Period, hours: Table = _hours) -> ColumnElement[bool]:
    return (hours.c.cluster_id == cluster.id) & hours.c.hour.between(period.start, period.end - 1)


def _rows(
    connection: Connection,
    cluster: Cluster,
    period: Period,
    start: int,
    times: Sequence[int],
    with_nodes: Sequence[int],
) -> Iterator[TrendRow]:
    step = _step(period, MAX_STEPS)
    number = _step_number(start, step)
    sums = map(_summed, ("cpu_request_millis", "memory_request_bytes", "gpu_request"))
    query = select(number, *sums).where(_within(cluster, period)).group_by(number).order_by(number)
    steps = _by_step(times, start, step)
    capacity = _capacity(connection, cluster, _by_step(with_nodes, start, step))
    used = _used(connection, cluster, period, start, step)
    for index, *totals in connection.execute(query):
        if not (taken := steps.get(index)):
            continue
        totals += used.get(index, (None, None))
        millis, memory, gpus, used_millis, used_mib = (
            None if total is None else total / len(taken) for total in totals
        )
        offered = capacity.get(index)
        yield TrendRow(
            cluster=cluster.name,
            at=as_datetime(min(round(fmean(taken)), period.end)),
            cpu_request_cores=None if millis is None else round(millis) / 1000,
            memory_request_bytes=None if memory is None else round(memory),
            gpu_request=None if gpus is None else round(gpus, 3),
            cpu_allocatable_cores=round(offered[0]) / 1000 if offered else None,
            memory_allocatable_bytes=round(offered[1]) if offered else None,
            gpu_allocatable=round(offered[2], 3) if offered else None,
            cpu_used_cores=None if used_millis is None else round(used_millis) / 1000,
            memory_used_bytes=None if used_mib is None else round(used_mib * 2**20),
        )


def _used(
    connection: Connection, cluster: Cluster, period: Period, start: int, step: int
) -> dict[int, list[Any]]:
    """By nodes. A namespace's mean leaves out the samples in which it ran nothing, so those do not add up."""
    hours = schema.node_hours
    number = _step_number(start, step, hours)
    sums = (_summed(name, hours) for name in ("cpu_usage_millis", "memory_usage_mib"))
    query = select(number, *sums).where(_within(cluster, period, hours)).group_by(number)
    return {index: totals for index, *totals in connection.execute(query)}


def _nodes_between(cluster: Cluster, first: int, last: int) -> Select[*tuple[Any, ...]]:
    lives, nodes, classes = schema.node_lifetimes, schema.nodes, schema.node_classes
    amounts = classes.c["cpu_allocatable_millis", "memory_allocatable_bytes", "gpu_allocatable"]
    return (
        select(lives.c.started_at, lives.c.ended_at, *amounts)
        .join_from(lives, nodes, nodes.c.id == lives.c.node_id)
        .join(classes, classes.c.id == nodes.c.class_id)
        .where(lives.c.cluster_id == cluster.id)
        .where(lives.c.ended_at >= first, lives.c.started_at <= last)
    )


def _capacity(connection: Connection, cluster: Cluster, steps: _Times) -> dict[int, list[float]]:
    """Mean millicores, bytes and GPUs at the snapshots' times. Lifetimes are far fewer than node-hours."""
    known = {
        index: times
        for index, times in steps.items()
        if cluster.lifetimes_kept_from < times[0] and times[-1] <= (cluster.nodes_whole_at or 0)
    }
    moments = sorted(at for times in known.values() for at in times)
    if not moments:
        return {}
    query = _nodes_between(cluster, moments[0], moments[-1]).where(~schema.node_classes.c.is_virtual)
    changes = [[0] * (len(moments) + 1) for _ in range(3)]
    for started_at, ended_at, *offered in connection.execute(query):
        first, after = bisect_left(moments, started_at), bisect_right(moments, ended_at)
        for change, amount in zip(changes, offered, strict=True):
            change[first] += amount or 0
            change[after] -= amount or 0
    levels = [dict(zip(moments, accumulate(change), strict=False)) for change in changes]
    return {index: [fmean(level[at] for at in times) for level in levels] for index, times in known.items()}


def _gaps(connection: Connection, cluster: Cluster, period: Period) -> Iterator[tuple[int, int]]:
    coverage = schema.coverage
    query = select(coverage.c.started_at, coverage.c.ended_at).where(
        coverage.c.cluster_id == cluster.id,
        coverage.c.started_at < period.end,
        coverage.c.ended_at > period.start,
    )
    reached = period.start
    for start, end in (*connection.execute(query.order_by(coverage.c.started_at)), (period.end, period.end)):
        if start > reached:
            yield reached, start
        reached = end


def _namespace_cores(
    connection: Connection,
    cluster: Cluster,
    period: Period,
    start: int,
    times: Sequence[int],
    gaps: Sequence[tuple[int, int]],
) -> dict[str, list[float | None]]:
    step = _step(period, SPARKLINE_STEPS)
    number, millis, names = _step_number(start, step), _summed("cpu_request_millis"), schema.namespaces
    largest = select(_hours.c.namespace_id).where(_within(cluster, period)).group_by(_hours.c.namespace_id)
    largest = largest.order_by(func.coalesce(millis, 0).desc(), _hours.c.namespace_id).limit(MAX_SPARKLINES)
    query = (
        select(names.c.namespace, number, millis)
        .join_from(_hours, names, names.c.id == _hours.c.namespace_id)
        .where(_within(cluster, period), _hours.c.namespace_id.in_(connection.scalars(largest).all()))
        .group_by(names.c.namespace, number)
    )
    steps = _by_step(times, start, step)
    # In a step that was observed, a namespace without samples did not exist and held nothing.
    blank = [0.0 if index in steps else None for index in range(-(-(period.end - start) // step))]
    lines: dict[str, list[float | None]] = defaultdict(blank.copy)
    for name, index, total in connection.execute(query):
        if index in steps:
            lines[name][index] = None if total is None else total / len(steps[index]) / 1000
    # Snapshots may be further apart than steps, which is no gap.
    for index in range(1, len(blank)):
        since = start + index * step
        if index not in steps and not any(first < since + step and last > since for first, last in gaps):
            for line in lines.values():
                line[index] = line[index - 1]
    return dict(lines)


def _quota_peaks(connection: Connection, cluster: Cluster, period: Period) -> dict[str, QuotaPeak]:
    days, used, quotas = schema.days, schema.daily_quotas, schema.quotas
    fraction = func.max(cast(used.c.peak_used, Double) / cast(used.c.hard, Double))
    query = (
        select(quotas.c.namespace, quotas.c.resource, fraction)
        .join_from(days, used, used.c.day_id == days.c.id)
        .join(quotas, quotas.c.id == used.c.quota_id)
        .where(days.c.cluster_id == cluster.id, days.c.starts_at < period.end, days.c.ends_at > period.start)
        .where(used.c.hard > 0, used.c.peak_used.is_not(None))
        .group_by(quotas.c.namespace, quotas.c.resource)
        .order_by(fraction, quotas.c.resource)
    )
    return {
        namespace: QuotaPeak(resource=resource, fraction=peak)
        for namespace, resource, peak in connection.execute(query)
    }
