"""Prune old history. This never changes a kept day's totals, and never drops what is open, unsealed or due."""

from collections.abc import Sequence

from sqlalchemy import Connection, exists, func, select, text

from report.accounting.periods import DAY, HOUR, PeriodKind
from report.history import schema
from report.history.aws.identities import prune_identities
from report.history.billing_config import read_retention, read_team_rules
from report.history.changes import prune_revision_requests
from report.history.clusters import Cluster, all_clusters, get_cluster, save
from report.history.dimension_retention import prune_dimensions
from report.history.outbox import needed_from
from report.history.overrides import match_all_names
from report.history.sql import batches, update_all
from report.history.views import load_macros
from report.settings.retention import RetentionSettings

_WAIT_FOR_SETTINGS = 3 * DAY


def prune(connection: Connection, cluster: Cluster, periods: Sequence[PeriodKind] = ()) -> None:
    """Prune the cluster and all retired ones, at most once an hour by the time of its latest snapshot.

    A report of one of the `periods` keeps its days until it is final, and also its runs and charts while it is due.
    """
    now = cluster.last_at
    if now // HOUR == cluster.pruned_at // HOUR:
        return
    given = read_retention(connection, cluster.id)
    due_from, unfinished_from = needed_from(connection, periods)
    retired = [other.name for other in all_clusters(connection) if other.retired]
    for locked in (cluster, *(get_cluster(connection, name, for_update=True) for name in retired)):
        if locked.default_retention_from == 0:
            locked.default_retention_from = now + _WAIT_FOR_SETTINGS
        settings = _retention_in_force(locked, read_retention(connection, locked.id) | given, now)
        kept_from = locked.lifetimes_kept_from + locked.daily_kept_from
        _prune_samples(
            connection,
            locked,
            now - settings.keep_samples_days * DAY,
            min(now - settings.keep_hourly_days * DAY, due_from),
        )
        _prune_lifetimes(
            connection, locked, min(now - settings.keep_lifetimes_days * DAY, locked.sealed_until, due_from)
        )
        if settings.keep_daily_days is not None:
            _prune_days(
                connection,
                locked,
                min(now - settings.keep_daily_days * DAY, locked.sealed_until, unfinished_from),
            )
            prune_revision_requests(connection, locked.id, locked.daily_kept_from)
        # A shorter retention moves these times by days at once, and should free the space at once too.
        is_shortened = locked.lifetimes_kept_from + locked.daily_kept_from > kept_from + DAY
        if now // DAY != locked.pruned_at // DAY or is_shortened:
            prune_identities(connection, locked, now)
            prune_dimensions(connection, locked.id)
            match_all_names(connection, locked.id, read_team_rules(connection, locked.id))
        locked.pruned_at = now
        save(connection, locked)


def _retention_in_force(cluster: Cluster, stored: dict[str, int | None], now: int) -> RetentionSettings:
    """After an upgrade, the defaults wait until the job has had time to store its own retention.

    Otherwise a first run by hand, without the config file, would prune what the job was keeping.
    """
    if now < (cluster.default_retention_from or 0):
        everything = dict.fromkeys(RetentionSettings.model_fields, now // DAY)
        return RetentionSettings().model_copy(update={**everything, **stored})
    return RetentionSettings.model_validate(stored)


def _prune_samples(connection: Connection, cluster: Cluster, samples_until: int, hourly_until: int) -> None:
    snapshots = schema.snapshots
    in_cluster = snapshots.c.cluster_id == cluster.id
    expired = select(snapshots.c.id).where(in_cluster, snapshots.c.taken_at < samples_until)
    for samples in (schema.node_samples, schema.namespace_samples):
        connection.execute(samples.delete().where(samples.c.snapshot_id.in_(expired)))
    for hours in (schema.node_hours, schema.namespace_hours):
        connection.execute(hours.delete().filter_by(cluster_id=cluster.id).where(hours.c.hour < hourly_until))
    # Estimates of unsealed time still need to know when snapshots were taken.
    until = min(samples_until, hourly_until, cluster.sealed_until or cluster.last_at)
    connection.execute(snapshots.delete().where(in_cluster, snapshots.c.taken_at < until))


def _prune_lifetimes(connection: Connection, cluster: Cluster, until: int) -> None:
    _move_usage_into_runs(connection, cluster, until)
    for table in (schema.pod_lifetimes, schema.node_lifetimes, schema.volume_lifetimes):
        expired = (table.c.cluster_id == cluster.id) & (table.c.ended_at < until)
        last_end = connection.scalar(select(func.max(table.c.ended_at)).where(expired))
        cluster.lifetimes_kept_from = max(cluster.lifetimes_kept_from, last_end or 0)
        connection.execute(table.delete().where(expired))
    marks = schema.container_marks
    is_gone = ~exists().where(schema.pod_lifetimes.c.uid == marks.c.uid)
    connection.execute(
        marks.delete().filter_by(cluster_id=cluster.id).where(marks.c.marked_at < until, is_gone)
    )
    runs = schema.runs
    has_pods = exists().where(schema.pod_lifetimes.c.run_id == runs.c.id)
    ended = select(runs.c.id).where(runs.c.cluster_id == cluster.id, runs.c.ended_at < until, ~has_pods)
    for ids in batches(connection.scalars(ended).all()):
        for key in (schema.daily_runs.c.run_id, schema.run_measurements.c.run_id, runs.c.id):
            connection.execute(key.table.delete().where(key.in_(ids)))


def _move_usage_into_runs(connection: Connection, cluster: Cluster, until: int) -> None:
    """Add the usage of expiring pod lifetimes to their run's row, since a run outlives its first executors."""
    query = text(load_macros(connection.dialect.name, "seconds.sql").pruned_run_seconds())
    rows = connection.execute(query, {"cluster_id": cluster.id, "until": until}).mappings().all()
    updates = ((row["id"], {name: row[name] for name in schema.SECONDS}) for row in rows)
    update_all(connection, schema.runs, updates)


def _prune_days(connection: Connection, cluster: Cluster, until: int) -> None:
    days, invoices = schema.days, schema.invoices
    # An invoice is shared out over its entire month, so the month's days are kept or pruned together.
    cut_month = select(invoices.c.starts_at).where(invoices.c.starts_at < until, invoices.c.ends_at > until)
    until = connection.scalar(cut_month.filter_by(cluster_id=cluster.id)) or until
    expired = (days.c.cluster_id == cluster.id) & (days.c.ends_at <= until)
    for table in schema.metadata.sorted_tables:
        if "day_id" in table.c:
            connection.execute(table.delete().where(table.c.day_id.in_(select(days.c.id).where(expired))))
    watched = schema.watched
    connection.execute(watched.delete().filter_by(cluster_id=cluster.id).where(watched.c.ended_at < until))
    last_end = connection.scalar(select(func.max(days.c.ends_at)).where(expired))
    cluster.daily_kept_from = max(cluster.daily_kept_from, last_end or 0)
