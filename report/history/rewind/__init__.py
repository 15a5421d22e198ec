"""Take a cluster's history back to an earlier snapshot, as if the later ones had never been taken."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, func, select

from report.accounting.periods import (
    HOUR,
    PERIOD_KINDS,
    Period,
    as_datetime,
    period_containing,
    periods_between,
)
from report.formatting import time_text
from report.history import clusters, schema
from report.history.changes import request_revision
from report.history.clusters import Cluster
from report.history.dimension_retention import prune_dimensions
from report.history.metadata import read_metadata
from report.history.outbox import forget_reports
from report.history.rewind.pruned_day import read_pruned_hours, restore_pruned_hours
from report.history.rewind.tables import RULES, Cut
from report.history.write import retire_cluster


@dataclass(frozen=True, kw_only=True)
class Rewind:
    """What a rewind drops."""

    cluster: Cluster
    time: int | None  # The time of the last snapshot that stays. None if none does.
    snapshot_count: int
    day_count: int
    final_day_count: int
    lifetime_count: int
    periods: list[Period]  # Those whose reports may hold what is dropped.
    # Periods that end by this time are still over afterwards, since another cluster has reached it.
    over_until: int


def plan_rewind(connection: Connection, name: str, to: int) -> Rewind | None:
    """Return what a rewind to this time would drop, or None if the cluster has no later snapshot."""
    cluster = clusters.get_cluster(connection, name)
    if cluster.last_at <= to:
        return None
    time = last_snapshot_time(connection, cluster, to)
    cut, zone = time or 0, read_metadata(connection).zone
    snapshots, days, lifetimes = schema.snapshots, schema.days, schema.pod_lifetimes

    def count(table: Table, *conditions: ColumnElement[bool]) -> int:
        return (
            connection.scalar(select(func.count()).where(table.c.cluster_id == cluster.id, *conditions)) or 0
        )

    # A cluster that began in the future has also had the other clusters' reports published before their time.
    others = [
        other for other in clusters.all_clusters(connection) if other.id != cluster.id and not other.is_ahead
    ]
    since = time or min(
        cluster.first_at, max((other.mutable_from for other in others), default=cluster.first_at)
    )
    return Rewind(
        cluster=cluster,
        time=time,
        snapshot_count=count(snapshots, snapshots.c.taken_at > cut),
        day_count=count(days, days.c.starts_at > cut),
        final_day_count=count(days, days.c.ends_at > cut, days.c.sealed),
        lifetime_count=count(lifetimes, lifetimes.c.started_at >= cut, lifetimes.c.seen_at > cut),
        periods=[
            period for kind in PERIOD_KINDS for period in periods_between(kind, since, cluster.last_at, zone)
        ],
        over_until=max((other.last_whole_at or 0 for other in others), default=0),
    )


def last_snapshot_time(connection: Connection, cluster: Cluster, until: int) -> int | None:
    """Return the time of the cluster's last snapshot up to `until`, or None if it had none yet."""
    if until < cluster.first_at:
        return None
    if listed := _latest(connection, cluster, schema.snapshots.c.taken_at, until):
        return listed
    # The list of snapshots has been pruned. If they kept to their schedule, the observed time ends with them.
    coverage = schema.coverage
    ends = (
        select(func.max(coverage.c.ended_at))
        .filter_by(cluster_id=cluster.id)
        .where(coverage.c.started_at < until)
    )
    traces = [
        connection.scalar(ends) or until,
        _latest(connection, cluster, schema.pod_lifetimes.c.seen_at, until),
        _latest(connection, cluster, schema.node_lifetimes.c.seen_at, until),
        cluster.lifetimes_kept_from if cluster.lifetimes_kept_from <= until else None,
    ]
    return min(max(filter(None, traces)), until)


def rewind_cluster(connection: Connection, name: str, to: int, were_final: Collection[str]) -> None:
    """Drop what the cluster recorded after its last snapshot up to `to`. The caller opens the transaction.

    `were_final` has the folders of the final statements that are withdrawn.
    """
    cluster = clusters.get_cluster(connection, name, for_update=True)
    if (plan := plan_rewind(connection, name, to)) is None:
        return
    if plan.time is None:
        # The cluster's own record of changes goes with it, so the others ask for their statements to be revised.
        reason = f"The cluster {name} was taken out of the history by a rewind."
        for other_id in {other.id for other in clusters.all_clusters(connection)} - {cluster.id}:
            request_revision(connection, other_id, cluster.first_at, plan.over_until, reason)
        _delete_cluster(connection, cluster)
    else:
        _cut(connection, cluster, plan.time)
        if plan.over_until > plan.time:
            reason = f"The history of {name} was rewound to {time_text(as_datetime(plan.time))}."
            request_revision(connection, cluster.id, plan.time, plan.over_until, reason)
    forget_reports(
        connection, plan.periods, over_until=plan.over_until, kept_until=plan.time or 0, were_final=were_final
    )


def _cut(connection: Connection, cluster: Cluster, time: int) -> None:
    day = period_containing("day", time, read_metadata(connection).zone)
    row = _reopened_day(connection, cluster, day)
    pruned = None
    if row and row.sealed and cluster.lifetimes_kept_from > day.start:
        # If pruned lifetimes went on past this day, only the share of the time before the cut can be told.
        share = (time - day.start) / (day.end - day.start) if cluster.lifetimes_kept_from > day.end else 1
        pruned = read_pruned_hours(connection, row, share=share)

    _apply_rules(connection, cluster, time)
    _turn_back(connection, cluster, time, day)
    if pruned and (start := max(day.start, cluster.first_whole_at or cluster.first_at)) < time:
        restore_pruned_hours(connection, cluster.id, pruned, start, time)
    if cluster.retired:
        retire_cluster(connection, cluster.name)
    prune_dimensions(connection, cluster.id)


def _reopened_day(connection: Connection, cluster: Cluster, day: Period) -> Row[Any] | None:
    """Return the day's row, with its full length again if it was cut short when the cluster was retired."""
    update = (
        schema.days.update().filter_by(cluster_id=cluster.id, starts_at=day.start).values(ends_at=day.end)
    )
    return connection.execute(update.returning(schema.days)).first()


def _turn_back(connection: Connection, cluster: Cluster, time: int, day: Period) -> None:
    """Make the cluster's row say how far its history had got at that time."""
    snapshots = schema.snapshots.c
    cluster.last_at, cluster.last_slot = time, None
    if cluster.first_whole_at is None or cluster.first_whole_at > time:
        cluster.first_whole_at = cluster.last_whole_at = None
    elif (cluster.last_whole_at or 0) > time:
        cluster.last_whole_at = (
            _latest(connection, cluster, snapshots.taken_at, time, snapshots.whole) or time
        )
    if (cluster.nodes_whole_at or 0) > time:
        listed_nodes = snapshots.node_count.is_not(None) & snapshots.whole
        cluster.nodes_whole_at = _latest(connection, cluster, snapshots.taken_at, time, listed_nodes) or time
    cluster.rolled_until = min(cluster.rolled_until, time - time % HOUR)
    cluster.pruned_at = min(cluster.pruned_at, time)
    cluster.sealed_until = min(cluster.sealed_until, day.start)
    cluster.lifetimes_kept_from = min(cluster.lifetimes_kept_from, day.start)
    cluster.daily_kept_from = min(cluster.daily_kept_from, day.start)
    cluster.absences = [
        [start, min(end, day.start)] for start, end in cluster.absences or () if start < day.start
    ]
    clusters.save(connection, cluster)


def _apply_rules(connection: Connection, cluster: Cluster, time: int) -> None:
    cut = Cut(connection, cluster.id, time)
    for table, rule in RULES.items():
        rule(cut, table)


def _delete_cluster(connection: Connection, cluster: Cluster) -> None:
    _apply_rules(connection, cluster, -1)
    for table in schema.metadata.sorted_tables:
        if "cluster_id" in table.c:
            connection.execute(table.delete().filter_by(cluster_id=cluster.id))
    connection.execute(schema.clusters.delete().filter_by(id=cluster.id))


def _latest(
    connection: Connection, cluster: Cluster, times: Any, until: int, *conditions: ColumnElement[bool]
) -> int | None:
    """Return the cluster's highest value up to `until` in a column of times."""
    query = select(func.max(times)).where(times.table.c.cluster_id == cluster.id, times <= until, *conditions)
    latest: int | None = connection.scalar(query)
    return latest
