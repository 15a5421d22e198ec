"""`kube-census recommend`: advice as of each cluster's latest snapshot, from stored history alone."""

from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from report.accounting.periods import DAY, Period, as_seconds, period_containing
from report.advice.requests import WINDOW_DAYS
from report.history.clusters import Cluster, all_clusters, get_cluster
from report.history.db import open_database
from report.history.metadata import read_metadata
from report.history.read.advice import ClusterAdvice, read_advice
from report.history.read.costs import find_sources, read_cluster_usage
from report.pipeline.billing_config import find_updates, store_updates
from report.pipeline.plan import store_options
from report.settings import Settings


def load_advice(settings: Settings) -> list[ClusterAdvice]:
    """Return each cluster's advice. The settings' prices and team rules apply, but are not stored."""
    with open_database(settings.database, create=False) as history:
        with history.read_transaction() as connection:
            updates = find_updates(connection, store_options(settings), "render", only=settings.cluster)
        with history.trial_transaction() if updates else history.read_transaction() as connection:
            store_updates(connection, updates, "render")
            if settings.cluster:
                clusters = [get_cluster(connection, settings.cluster)]
            else:
                clusters = [cluster for cluster in all_clusters(connection) if not cluster.retired]
            zone = read_metadata(connection).zone
            at = as_seconds(settings.at) if settings.at else None
            return [_read_recent(connection, cluster, zone, at) for cluster in clusters]


def _read_recent(connection: Connection, cluster: Cluster, zone: ZoneInfo, at: int | None) -> ClusterAdvice:
    last = cluster.last_whole_at or cluster.last_at
    end = min(last, at or last) + 1
    start = period_containing("day", end - WINDOW_DAYS * DAY, zone).start
    if start < cluster.lifetimes_kept_from < end:
        start = cluster.lifetimes_kept_from
    period = Period("range", start, end, zone)
    usage = read_cluster_usage(connection, find_sources(connection, cluster, period), with_runs=False)
    return read_advice(connection, cluster, period, usage)
