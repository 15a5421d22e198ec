"""Read from the stored lifetimes how much room a cluster had, which limits the estimates of Spark executors."""

from collections.abc import Iterator
from math import inf

from sqlalchemy import ColumnElement, Connection, Double, Table, case, cast, func, select

from report.accounting.room import Room, Stretch
from report.history.schema import node_classes, node_lifetimes, nodes, pod_lifetimes, sizes


def read_room(connection: Connection, cluster_id: int, *, since: int) -> Room:
    """Return the cluster's room from `since` on. A virtual node, or one of unknown size, has no limit."""
    allocatable = node_classes.c["cpu_allocatable_millis", "memory_allocatable_bytes", "gpu_allocatable"]
    offers = (
        select(*node_lifetimes.c["started_at", "ended_at"], node_classes.c.is_virtual, *allocatable)
        .join(nodes, nodes.c.id == node_lifetimes.c.node_id)
        .join(node_classes, node_classes.c.id == nodes.c.class_id)
        .where(_lasts_past(node_lifetimes, cluster_id, since))
    )
    offered = (
        Stretch(start, end, tuple(inf if is_virtual or amount is None else amount for amount in amounts))
        for start, end, is_virtual, *amounts in connection.execute(offers).all()
    )
    return Room(offered, _held(connection, cluster_id, since))


def listed_node_ids(connection: Connection, cluster_id: int, *, since: int) -> set[int]:
    """Return the ids of the nodes that snapshots showed to exist at some time after `since`."""
    query = select(node_lifetimes.c.node_id).where(_lasts_past(node_lifetimes, cluster_id, since))
    return set(connection.scalars(query))


def _held(connection: Connection, cluster_id: int, since: int) -> Iterator[Stretch]:
    # Most pods began before `since` and still run, so they add up to one row.
    start = case((pod_lifetimes.c.started_at < since, since), else_=pod_lifetimes.c.started_at).label("start")
    requests = sizes.c["cpu_request_millis", "memory_request_bytes", "gpu_request"]
    query = (
        select(start, pod_lifetimes.c.ended_at, *(func.sum(cast(request, Double)) for request in requests))
        .join(sizes, sizes.c.id == pod_lifetimes.c.size_id)
        .where(_lasts_past(pod_lifetimes, cluster_id, since))
        .group_by("start", pod_lifetimes.c.ended_at)
    )
    for started_at, ended_at, *amounts in map(tuple, connection.execute(query)):
        yield Stretch(started_at, ended_at, tuple(amount or 0 for amount in amounts))


def _lasts_past(lifetimes: Table, cluster_id: int, since: int) -> ColumnElement[bool]:
    return (lifetimes.c.cluster_id == cluster_id) & (lifetimes.c.ended_at > since)
