"""Read what a cluster costs as its latest snapshot found it. The SQL is in views/sql/cost_rate.sql."""

from sqlalchemy import Connection, select, text

from report.accounting.periods import as_datetime
from report.history.billing_config import read_pricing_config
from report.history.clusters import Cluster
from report.history.schema import days, snapshots
from report.history.views import load_macros
from report.notices import Notice
from report.tables.cost_rate import CostRateRow, HourlyCost, build_cost_rates
from report.tables.period.cost_notes import doubtful_price_notice


def read_cost_rates(connection: Connection, cluster: Cluster) -> tuple[list[CostRateRow], list[Notice]]:
    """Return each team's rate, and warnings about the prices. There are no rates unless something has a price."""
    pricing = read_pricing_config(connection, cluster.id)
    if pricing is None or not _are_lifetimes_current(connection, cluster):
        return [], []
    today = select(days.c.id).where(days.c.cluster_id == cluster.id, days.c.starts_at <= cluster.last_at)
    day_id = connection.scalar(today.order_by(days.c.starts_at.desc()).limit(1))
    query = load_macros(connection.dialect.name, "cost_rate.sql").hourly_costs(cluster.id, day_id)
    rows = connection.execute(text(query)).all()
    costs = {row.team: HourlyCost(row.cost, bool(row.priced), row.cost_basis) for row in rows if row.team}
    doubtful_types = sorted(row.doubtful_type for row in rows if row.doubtful_type)
    return (
        build_cost_rates(cluster.name, as_datetime(cluster.last_at), pricing.currency, costs),
        [doubtful_price_notice(cluster.name, doubtful_types)] if doubtful_types else [],
    )


def _are_lifetimes_current(connection: Connection, cluster: Cluster) -> bool:
    """Return whether the open lifetimes are the latest snapshot's pods. Only a whole list closes earlier ones."""
    if cluster.retired or cluster.last_whole_at == cluster.last_at:
        return not cluster.retired
    lists_pods = select(snapshots.c.complete & snapshots.c.pod_count.is_not(None))
    first = lists_pods.where(snapshots.c.cluster_id == cluster.id, snapshots.c.taken_at == cluster.first_at)
    return cluster.first_at == cluster.last_at and bool(connection.scalar(first))
