"""Read the data for charts. Each query reads one window through an index, so none slows as the history grows."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import ceil
from statistics import fmean
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Double, Select, Table, cast, func, literal_column, select

from report.accounting.lifetimes import OPEN
from report.accounting.periods import HOUR, Period, as_datetime
from report.history import schema
from report.history.clusters import Cluster
from report.history.read.quality import read_observed_ranges
from report.tables.trends import MAX_RECENT_RUNS, QuotaPeak, RunSpan, Trend, TrendRow

MAX_STEPS = 800  # Enough for a month, by the hour.
MAX_SPARKLINE_STEPS = 42
MAX_SPARKLINES = 200

_REQUESTED = ("cpu_request_millis", "memory_request_bytes", "gpu_request")
_ALLOCATABLE = ("cpu_allocatable_millis", "memory_allocatable_bytes", "gpu_allocatable")


class _Steps(NamedTuple):
    """A period in equal steps of one or more hours, which are numbered from 0."""

    start: int
    seconds: int

    @classmethod
    def divide(cls, period: Period, max_steps: int) -> "_Steps":
        return cls(_next_hour(period.start), ceil((period.end - period.start) / (max_steps * HOUR)) * HOUR)

    def group(self, times: Iterable[int]) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for time in sorted(times):
            groups[(time - self.start) // self.seconds].append(time)
        return groups

    def column(self, hourly: Table) -> ColumnElement[Any]:
        # The numbers are written out, since PostgreSQL cannot match bound values between SELECT and GROUP BY.
        return literal_column(f"({hourly.name}.hour - {self.start:d}) / {self.seconds:d}")


def read_trend(connection: Connection, cluster: Cluster, period: Period) -> Trend:
    """Read one cluster's charts for a period."""
    # Roll-ups cover UTC hours. An hour that the period cuts belongs to it if the hour begins inside.
    start, end = _next_hour(period.start), min(_next_hour(period.end), cluster.rolled_until)
    columns = schema.snapshots.c
    query = select(columns.taken_at, columns.node_count).where(
        columns.cluster_id == cluster.id, columns.whole
    )
    snapshots = connection.execute(query.where(columns.taken_at.between(start, end - 1))).all()
    times = [snapshot.taken_at for snapshot in snapshots]
    times_with_nodes = [snapshot.taken_at for snapshot in snapshots if snapshot.node_count is not None]
    virtual_nodes = _select_nodes(cluster, period.start, period.end).where(schema.node_classes.c.is_virtual)
    gaps = list(_read_gaps(connection, cluster, period))
    return Trend(
        cluster=cluster.name,
        start=as_datetime(period.start),
        end=as_datetime(period.end),
        time_zone=period.zone.key,
        has_virtual_nodes=bool(connection.scalar(select(virtual_nodes.exists()))),
        rows=list(_read_rows(connection, cluster, period, times, times_with_nodes)),
        gaps=[(as_datetime(since), as_datetime(until)) for since, until in gaps],
        namespace_cores=_read_sparklines(connection, cluster, period, times, gaps),
        quota_peaks=_read_quota_peaks(connection, cluster, period),
    )


def read_recent_runs(connection: Connection, cluster: Cluster, since: int) -> list[RunSpan]:
    """Read the Spark runs that are open or ended after `since`, latest first."""
    runs, owners = schema.runs, schema.owners
    query = (
        select(owners.c.workload, *runs.c["namespace", "name", "state", "started_at", "ended_at"])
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
        for workload, namespace, name, state, started_at, ended_at in connection.execute(query)
    ]


def _next_hour(time: int) -> int:
    return time + -time % HOUR


def _sum_samples(hourly: Table, name: str) -> ColumnElement[Any]:
    """Sum over samples, so that a namespace or node that lived for part of an hour counts for that part."""
    return func.sum(cast(hourly.c[f"{name}_mean"], Double) * hourly.c.sample_count)


def _within(hourly: Table, cluster: Cluster, period: Period) -> ColumnElement[bool]:
    return (hourly.c.cluster_id == cluster.id) & hourly.c.hour.between(period.start, period.end - 1)


def _read_rows(
    connection: Connection, cluster: Cluster, period: Period, times: list[int], times_with_nodes: list[int]
) -> Iterator[TrendRow]:
    steps = _Steps.divide(period, MAX_STEPS)
    times_by_step = steps.group(times)

    def read_means(hourly: Table, *names: str) -> dict[int, dict[str, float]]:
        """Return the known means of each step that has snapshots."""
        step = steps.column(hourly)
        sums = (_sum_samples(hourly, name) for name in names)
        query = select(step, *sums).where(_within(hourly, cluster, period)).group_by(step).order_by(step)
        means = {}
        for index, *totals in connection.execute(query):
            if taken := times_by_step.get(index):
                named = zip(names, totals, strict=True)
                means[index] = {name: total / len(taken) for name, total in named if total is not None}
        return means

    requested = read_means(schema.namespace_hours, *_REQUESTED)
    # A namespace's mean usage leaves out the samples in which it ran nothing, so only the nodes' means add up.
    used = read_means(schema.node_hours, "cpu_usage_millis", "memory_usage_mib")
    allocatable = _read_allocatable(connection, cluster, steps.group(times_with_nodes))
    for index in requested:
        means = requested[index] | used.get(index, {}) | allocatable.get(index, {})
        yield TrendRow(
            cluster=cluster.name,
            at=as_datetime(min(round(fmean(times_by_step[index])), period.end)),
            cpu_request_cores=_round_cores(means.get("cpu_request_millis")),
            memory_request_bytes=_round_bytes(means.get("memory_request_bytes")),
            gpu_request=_round_gpus(means.get("gpu_request")),
            cpu_allocatable_cores=_round_cores(means.get("cpu_allocatable_millis")),
            memory_allocatable_bytes=_round_bytes(means.get("memory_allocatable_bytes")),
            gpu_allocatable=_round_gpus(means.get("gpu_allocatable")),
            cpu_used_cores=_round_cores(means.get("cpu_usage_millis")),
            memory_used_bytes=_round_bytes(means.get("memory_usage_mib"), unit=schema.MIB),
        )


def _round_cores(millis: float | None) -> float | None:
    return None if millis is None else round(millis) / 1000


def _round_bytes(amount: float | None, unit: int = 1) -> int | None:
    return None if amount is None else round(amount * unit)


def _round_gpus(gpus: float | None) -> float | None:
    return None if gpus is None else round(gpus, 3)


def _select_nodes(cluster: Cluster, first: int, last: int) -> Select[*tuple[Any, ...]]:
    lifetimes, nodes, classes = schema.node_lifetimes, schema.nodes, schema.node_classes
    return (
        select(lifetimes.c.started_at, lifetimes.c.ended_at, *classes.c[_ALLOCATABLE])
        .join_from(lifetimes, nodes, nodes.c.id == lifetimes.c.node_id)
        .join(classes, classes.c.id == nodes.c.class_id)
        .where(lifetimes.c.cluster_id == cluster.id)
        .where(lifetimes.c.ended_at >= first, lifetimes.c.started_at <= last)
    )


def _read_allocatable(
    connection: Connection, cluster: Cluster, times_by_step: dict[int, list[int]]
) -> dict[int, dict[str, float]]:
    """Return each step's mean allocatable amounts. They come from lifetimes, which are far fewer than node-hours."""
    known_steps = {
        index: times
        for index, times in times_by_step.items()
        if cluster.lifetimes_kept_from < times[0] and times[-1] <= (cluster.nodes_whole_at or 0)
    }
    all_times = sorted(time for times in known_steps.values() for time in times)
    if not all_times:
        return {}
    query = _select_nodes(cluster, all_times[0], all_times[-1]).where(~schema.node_classes.c.is_virtual)
    # A node adds its amount at its first snapshot and takes it away after its last, so running sums are totals.
    changes = {name: [0] * (len(all_times) + 1) for name in _ALLOCATABLE}
    for started_at, ended_at, *amounts in connection.execute(query):
        first, after_last = bisect_left(all_times, started_at), bisect_right(all_times, ended_at)
        for name, amount in zip(_ALLOCATABLE, amounts, strict=True):
            changes[name][first] += amount or 0
            changes[name][after_last] -= amount or 0
    totals = {name: dict(zip(all_times, accumulate(changes[name]), strict=False)) for name in _ALLOCATABLE}
    return {
        index: {name: fmean(totals[name][time] for time in times) for name in _ALLOCATABLE}
        for index, times in known_steps.items()
    }


def _read_gaps(connection: Connection, cluster: Cluster, period: Period) -> Iterator[tuple[int, int]]:
    observed_until = period.start
    for start, end in (*read_observed_ranges(connection, cluster, period), (period.end, period.end)):
        if start > observed_until:
            yield observed_until, start
        observed_until = end


def _read_sparklines(
    connection: Connection,
    cluster: Cluster,
    period: Period,
    times: list[int],
    gaps: Sequence[tuple[int, int]],
) -> dict[str, list[float | None]]:
    """Return the requested cores of the largest namespaces in each step, with None where it was not observed."""
    hourly, namespaces = schema.namespace_hours, schema.namespaces
    steps = _Steps.divide(period, MAX_SPARKLINE_STEPS)
    step, millis = steps.column(hourly), _sum_samples(hourly, "cpu_request_millis")
    in_period = _within(hourly, cluster, period)
    largest = select(hourly.c.namespace_id).where(in_period).group_by(hourly.c.namespace_id)
    largest = largest.order_by(func.coalesce(millis, 0).desc(), hourly.c.namespace_id).limit(MAX_SPARKLINES)
    query = (
        select(namespaces.c.namespace, step, millis)
        .join_from(hourly, namespaces, namespaces.c.id == hourly.c.namespace_id)
        .where(in_period, hourly.c.namespace_id.in_(connection.scalars(largest).all()))
        .group_by(namespaces.c.namespace, step)
    )
    times_by_step = steps.group(times)
    step_count = ceil((period.end - steps.start) / steps.seconds)
    # In a step that was observed, a namespace without samples did not exist and held nothing.
    blank = [0.0 if index in times_by_step else None for index in range(step_count)]
    lines: dict[str, list[float | None]] = defaultdict(blank.copy)
    for name, index, total in connection.execute(query):
        if index in times_by_step:
            lines[name][index] = None if total is None else total / len(times_by_step[index]) / 1000
    # Snapshots may be further apart than steps are. That is no gap, so the line goes on.
    for index in range(1, step_count):
        since = steps.start + index * steps.seconds
        in_gap = any(start < since + steps.seconds and end > since for start, end in gaps)
        if index not in times_by_step and not in_gap:
            for line in lines.values():
                line[index] = line[index - 1]
    return dict(lines)


def _read_quota_peaks(connection: Connection, cluster: Cluster, period: Period) -> dict[str, QuotaPeak]:
    """Return each namespace's fullest quota. Rows come from emptiest to fullest, so the last one stays."""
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
