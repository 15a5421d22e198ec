"""Read what the bill has for the whole days of one cluster's period."""

from typing import Any

from sqlalchemy import Column, Connection, Select, exists, func, select

from report.accounting.periods import HOUR, Period
from report.history import schema
from report.history.billing_config import read_pricing_config
from report.history.clusters import Cluster
from report.tables.period.reconciliation import BilledPeriod, UnbilledNode


def read_billed_period(connection: Connection, cluster: Cluster, period: Period) -> BilledPeriod | None:
    """Return None if no bill in the cluster's currency was ever read."""
    pricing, days = read_pricing_config(connection, cluster.id), schema.days.c
    if pricing is None:
        return None
    if not connection.scalar(select(exists().where(schema.bill_months.c.currency == pricing.currency))):
        return None
    in_period = (
        (days.cluster_id == cluster.id) & (days.starts_at >= period.start) & (days.ends_at <= period.end)
    )
    reached = select(schema.billed_days.c.day_id).where(
        schema.billed_days.c.day_id.in_(select(days.id).where(in_period)),
        schema.billed_days.c.currency == pricing.currency,
    )

    def total(amount: Column[Any], *keys: Column[Any]) -> Select[*tuple[Any, ...]]:
        return select(*keys, func.sum(amount)).where(amount.table.c.day_id.in_(reached)).group_by(*keys)

    unbilled, items = schema.unbilled_nodes.c, schema.billed_items.c
    nodes = connection.execute(total(unbilled.seconds, unbilled.node, unbilled.instance_id))
    has_hours = (days.starts_at < (cluster.nodes_whole_at or 0)) & (
        days.ends_at > (cluster.first_whole_at or 0)
    )
    not_reached = select(days.day).where(in_period, has_hours, days.id.not_in(reached)).order_by(days.day)
    return BilledPeriod(
        nodes=connection.scalar(total(schema.billed_nodes.c.cost)),
        volumes=connection.scalar(total(schema.billed_volumes.c.cost)),
        items=dict(connection.execute(total(items.cost, items.name)).all()),
        unallocated=connection.scalar(total(schema.billed_days.c.unallocated)),
        unbilled_nodes=sorted(
            (UnbilledNode(name, instance_id, int(seconds) / HOUR) for name, instance_id, seconds in nodes),
            key=lambda node: (not node.instance_id, node),
        ),
        days_not_reached=connection.scalars(not_reached).all(),
    )
