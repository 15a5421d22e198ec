"""Keep which instances and volumes were a cluster's on each day, for as long as their bill can be restated.

Lifetimes are pruned sooner than that, so sealing copies the identities into daily tables.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select, text

from report.accounting.bill import Day, Stay
from report.accounting.periods import DAY, period_containing
from report.cluster.objects import Node
from report.history.clusters import Cluster
from report.history.metadata import read_metadata
from report.history.schema import daily_identities, days, node_lifetimes
from report.history.sql import batches, update_tuples
from report.history.views import list_columns, load_macros

_RESTATED_FOR = 92 * DAY  # AWS revises a month for two weeks, but credits and refunds can follow for longer.
_INSTANCE_ID = re.compile(r"aws://.*/(i-[^/]+)/?")


def restatable_from(now: int, zone: ZoneInfo) -> int:
    """Return the start of the oldest month that a new delivery of the bill still replaces."""
    return period_containing("month", max(now - _RESTATED_FOR, 31 * DAY), zone).start


def store_instance_ids(connection: Connection, cluster_id: int, nodes: Iterable[Node]) -> None:
    """Add each EC2 node's instance to its lifetimes. A node can register before it has a provider ID."""
    ids = {
        node.metadata.uid: match[1].lower()
        for node in nodes
        if (match := _INSTANCE_ID.fullmatch(node.spec.provider_id))
    }
    columns = node_lifetimes.c
    # The `+ 0` keeps SQLite on the index of UIDs.
    lacking = select(columns.uid, columns.id).where(
        columns.cluster_id + 0 == cluster_id, columns.instance_id.is_(None)
    )
    for uids in batches(ids):
        rows = connection.execute(lacking.where(columns.uid.in_(uids))).all()
        update_tuples(
            connection, node_lifetimes, ["instance_id"], ((ids[uid], row_id) for uid, row_id in rows)
        )


def prune_identities(connection: Connection, cluster: Cluster, now: int) -> None:
    """Delete the identities of the days that can no longer be restated."""
    until = restatable_from(now, read_metadata(connection).zone)
    expired = select(days.c.id).where(days.c.cluster_id == cluster.id, days.c.ends_at <= until)
    connection.execute(daily_identities.delete().where(daily_identities.c.day_id.in_(expired)))


def read_resource_ranges(connection: Connection) -> dict[str, tuple[int, int]]:
    """Return the first and last time at which each instance and volume was in any cluster."""
    query = f"SELECT resource, MIN(started_at), MAX(ended_at) FROM ({_all_days(connection)}) AS stay GROUP BY resource"
    return {resource: (first, last) for resource, first, last in connection.execute(text(query))}


def read_stays(connection: Connection, by_id: Mapping[int, Day]) -> Iterator[tuple[Stay, str]]:
    """Yield the stays on these days, each with the name of its node."""
    query = text(f"SELECT * FROM ({_all_days(connection)}) AS stay WHERE day_id >= :first_id")
    for row in connection.execute(query, {"first_id": min(by_id, default=0)}):
        if day := by_id.get(row.day_id):
            group = row.class_id or row.storage_class
            amount, observed = float(row.amount), float(row.observed_seconds)
            yield Stay(row.resource, day, group, row.started_at, row.ended_at, amount, observed), row.name


def _all_days(connection: Connection) -> str:
    columns = list_columns(daily_identities.name)
    sql = load_macros(connection.dialect.name, "identities.sql")
    unsealed = sql.identities(sql.unsealed_days())
    return f"SELECT {columns} FROM {daily_identities.name} UNION ALL SELECT {columns} FROM ({unsealed}) AS unsealed"
