"""Say how much of a period was watched, and warn of the nodes that neither a watch nor a snapshot saw."""

from collections.abc import Iterator

from sqlalchemy import Connection, exists, func, select

from report.accounting.periods import HOUR, Period
from report.formatting import count_text, join_names
from report.history.clusters import Cluster
from report.history.schema import node_lifetimes, nodes, pod_lifetimes
from report.history.watched import read_watched, was_live
from report.notices import Notice

_MIN_WATCHED_SHARE = 0.99


def read_watched_hours(connection: Connection, cluster: Cluster, period: Period) -> float:
    """Return for how long no change of pods or nodes was missed, within the time that the figures cover."""
    since, until = _counted_time(cluster, period)
    return sum(end - start for start, end in read_watched(connection, cluster.id, since, until)) / HOUR


def watching_notices(connection: Connection, cluster: Cluster, period: Period) -> Iterator[Notice]:
    yield from _unwatched_notices(connection, cluster, period)
    yield from _unseen_node_notices(connection, cluster, period)


def _counted_time(cluster: Cluster, period: Period) -> tuple[int, int]:
    since = max(period.start, cluster.first_whole_at or period.end)
    return since, max(min(period.end, cluster.last_whole_at or 0), since)


def _unwatched_notices(connection: Connection, cluster: Cluster, period: Period) -> Iterator[Notice]:
    """Say what to do about unwatched time, unless the cluster is known only from dumps."""
    since, until = _counted_time(cluster, period)
    watched = read_watched_hours(connection, cluster, period)
    unwatched_seconds = until - since - watched * HOUR
    # The first cursor starts a moment after the first list.
    if unwatched_seconds > max((until - since) * (1 - _MIN_WATCHED_SHARE), 5) and was_live(
        connection, cluster.id, before=period.end
    ):
        yield Notice(
            "note",
            "unwatched_time",
            f"{cluster.name}: {int(100 * watched / period.hours)}% of the period was watched. In the rest, what "
            "came and went between two snapshots is estimated or missed. Run `kube-census watch` every minute, "
            "and see that `kube-census check` finds the verb watch granted.",
        )


def _unseen_node_notices(connection: Connection, cluster: Cluster, period: Period) -> Iterator[Notice]:
    """Warn of nodes that are known only from their pods. Fargate's are billed by the pod, so they do not count."""
    namesakes = nodes.alias()
    was_seen = exists().where(
        namesakes.c.cluster_id == cluster.id,
        namesakes.c.node == nodes.c.node,
        namesakes.c.id.in_(select(node_lifetimes.c.node_id).filter_by(cluster_id=cluster.id)),
    )
    unseen = select(nodes.c.id).where(
        nodes.c.cluster_id == cluster.id, nodes.c.node != "", nodes.c.pod_allocatable.is_(None), ~was_seen
    )
    if connection.scalar(unseen.limit(1)) is None:  # This saves reading the period's lifetimes.
        return
    pods = pod_lifetimes.c
    query = (
        select(nodes.c.node, func.count())
        .join(pod_lifetimes, pods.node_id == nodes.c.id)
        .where(pods.cluster_id == cluster.id, pods.ended_at > period.start, pods.started_at < period.end)
        .where(pods.node_id.in_(unseen.correlate(None)), pods.provisioned_size_id.is_(None))
    )
    if counts := dict(connection.execute(query.group_by(nodes.c.node)).all()):
        yield Notice(
            "warning",
            "unseen_nodes",
            f"{cluster.name}: {count_text(sum(counts.values()), 'pod')} ran on {count_text(len(counts), 'node')} "
            f"that the job never saw ({join_names(counts)}), so node hours and node cost are missing from this "
            "report. Run `kube-census watch` every minute, with the verbs list and watch on nodes.",
        )
