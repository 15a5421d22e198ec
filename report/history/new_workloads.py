"""Count the workloads that appear in each namespace, and warn where every run seems to get a name of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping

from sqlalchemy import Connection, exists, func, select

from report.accounting.periods import DAY
from report.formatting import count_text, join_names
from report.history.clusters import Cluster
from report.history.schema import daily_new_workloads, days, owners
from report.history.sql import upsert
from report.notices import Notice

_RECENT_DAYS = 7
_MIN_SHORT_LIVED = 20
_MIN_SNAPSHOTS = 2  # A rollout or a change of settings can rename many workloads at once.
_EXAMPLE_COUNT = 2
# These are never named after a run, although they may be absent most of the time.
_LASTING_KINDS = ("CronJob", "CronWorkflow", "ScheduledSparkApplication", "PersistentVolumeClaim")


def store_new_workloads(connection: Connection, cluster: Cluster, day_id: int, *, after_id: int) -> None:
    """Count the workloads that have an owner with an id above `after_id`, and none before it."""
    older = owners.alias()
    is_known = exists().where(
        *(older.c[name] == owners.c[name] for name in ("cluster_id", "workload", "namespace")),
        older.c.id + 0 <= after_id,
    )
    # Each `+ 0` keeps SQLite on the index that finds the fewest rows.
    query = select(*owners.c["namespace", "workload_kind", "workload"]).where(
        owners.c.cluster_id + 0 == cluster.id, owners.c.id > after_id, ~is_known
    )
    is_first_week = cluster.last_at - cluster.first_at < _RECENT_DAYS * DAY
    counts = Counter(
        namespace
        for namespace, kind, name in set(connection.execute(query))
        if _may_be_one_run(kind, name, is_first_week=is_first_week)
    )
    rows = [
        {"day_id": day_id, "namespace": namespace, "workload_count": count, "snapshot_count": 1}
        for namespace, count in counts.items()
    ]
    upsert(connection, daily_new_workloads, rows, merge=lambda stored, new: stored + new)


def new_workload_notices(
    connection: Connection, cluster: Cluster, present: Mapping[str, int]
) -> Iterator[Notice]:
    """Warn of namespaces that recently made many more workloads than the number that is `present` in them."""
    new = daily_new_workloads.c
    recent = select(days.c.id).where(
        days.c.cluster_id == cluster.id, days.c.ends_at > cluster.last_at - (_RECENT_DAYS - 1) * DAY
    )
    query = select(new.namespace, func.sum(new.workload_count), func.sum(new.snapshot_count))
    counts = {
        namespace: int(count)
        for namespace, count, snapshots in connection.execute(
            query.where(new.day_id.in_(recent)).group_by(new.namespace)
        )
        if snapshots >= _MIN_SNAPSHOTS and count - present.get(namespace, 0) >= _MIN_SHORT_LIVED
    }
    if not counts:
        return
    worst = max(sorted(counts), key=lambda namespace: counts[namespace])
    newest = select(owners.c.workload).filter_by(cluster_id=cluster.id, namespace=worst)
    examples = connection.scalars(newest.order_by(owners.c.id.desc()).limit(_EXAMPLE_COUNT))
    others = f" The same goes for {join_names(counts.keys() - {worst})}." if len(counts) > 1 else ""
    yield Notice(
        "warning",
        "workload_per_run",
        f"The namespace {worst} keeps making new workloads: {count_text(counts[worst], 'name')} in the last "
        f"{_RECENT_DAYS} days, such as {join_names(examples)}.{others} If they are runs of the same job, name a "
        "pod label that stays the same from run to run in the setting `workload_labels`.",
    )


def _may_be_one_run(kind: str, name: str, *, is_first_week: bool) -> bool:
    """In a history's first week, each of Spark's and Airflow's many jobs is new once. Only numbered ones count."""
    if is_first_week and (kind == "SparkApplication" or "/" in name):
        return any(map(str.isdigit, name))
    return kind not in _LASTING_KINDS
