"""The ranges of time in which a cluster's changes were watched without a gap. Each kind has its own."""

from collections.abc import Iterable

from sqlalchemy import Connection, exists, select

from report.cluster.inventory import NODES, PODS
from report.history.schema import watched

Range = tuple[int, int]


def store_watched(
    connection: Connection, cluster_id: int, ranges: Iterable[tuple[str, int, int]], now: int
) -> None:
    """Add a live snapshot's ranges, each with its resource. Ranges that touch are merged, so a repeat adds nothing."""
    for resource, start, end in ranges:
        touches = (
            watched.c.cluster_id == cluster_id,
            watched.c.resource == resource,
            watched.c.started_at <= end,
            watched.c.ended_at >= start,
        )
        merged = [
            (start, end),
            *connection.execute(select(*watched.c["started_at", "ended_at"]).where(*touches)),
        ]
        connection.execute(watched.delete().where(*touches))
        _insert(
            connection, cluster_id, resource, min(row[0] for row in merged), max(row[1] for row in merged)
        )
    if not was_live(connection, cluster_id, before=now + 1):
        # An empty range tells a cluster that could be watched from one that is known only from dumps.
        _insert(connection, cluster_id, "", now, now)


def was_live(connection: Connection, cluster_id: int, *, before: int) -> bool:
    """Return whether a snapshot that replays changes was taken of the cluster before this time."""
    earlier = exists().where(watched.c.cluster_id == cluster_id, watched.c.started_at < before)
    return bool(connection.scalar(select(earlier)))


def read_watched(connection: Connection, cluster_id: int, since: int, until: int) -> list[Range]:
    """Return the ranges in which both pods and nodes were watched, in order and cut at the bounds."""

    def ranges_of(resource: str) -> list[Range]:
        query = select(*watched.c["started_at", "ended_at"]).filter_by(
            cluster_id=cluster_id, resource=resource
        )
        overlapping = query.where(watched.c.started_at < until, watched.c.ended_at > since)
        rows = connection.execute(overlapping.order_by(watched.c.started_at))
        return [(max(start, since), min(end, until)) for start, end in rows]

    pods, nodes, both = ranges_of(PODS.resource), ranges_of(NODES.resource), []
    while pods and nodes:
        start, end = max(pods[-1][0], nodes[-1][0]), min(pods[-1][1], nodes[-1][1])
        if start < end:
            both.append((start, end))
        (pods if pods[-1][0] == start else nodes).pop()
    return both[::-1]


def _insert(connection: Connection, cluster_id: int, resource: str, start: int, end: int) -> None:
    row = {"cluster_id": cluster_id, "resource": resource, "started_at": start, "ended_at": end}
    connection.execute(watched.insert().values(row))
