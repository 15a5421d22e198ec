"""Store each cluster's invoices, to which the cost SQL scales a month."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Table, select

from report.accounting.periods import day_start_seconds, period_containing
from report.accounting.prices import Invoice
from report.history import schema
from report.history.clusters import Cluster
from report.history.sql import insert_all

_Rows = dict[Table, set[tuple[Any, ...]]]


def has_invoices(
    connection: Connection, cluster: Cluster, invoices: Iterable[Invoice], zone: ZoneInfo
) -> bool:
    """Return whether the cluster's stored invoices are exactly those of `invoices` that are for it."""
    return all(
        rows == set(map(tuple, connection.execute(select(table).filter_by(cluster_id=cluster.id))))
        for table, rows in _as_rows(cluster, invoices, zone).items()
    )


def store_invoices(
    connection: Connection, cluster: Cluster, invoices: Iterable[Invoice], zone: ZoneInfo
) -> None:
    """Replace the cluster's invoices with those that are for it. Nothing is written if they are unchanged."""
    if not has_invoices(connection, cluster, invoices, zone):
        for table, rows in _as_rows(cluster, invoices, zone).items():
            connection.execute(table.delete().filter_by(cluster_id=cluster.id))
            insert_all(connection, table, (dict(zip(table.c.keys(), row, strict=True)) for row in rows))


def _as_rows(cluster: Cluster, invoices: Iterable[Invoice], zone: ZoneInfo) -> _Rows:
    rows: _Rows = {schema.invoices: set(), schema.invoice_items: set()}
    for invoice in invoices:
        if invoice.cluster not in (None, cluster.name):
            continue
        month = period_containing("month", day_start_seconds(invoice.month, zone), zone)
        rows[schema.invoices].add((cluster.id, month.start, month.end, invoice.nodes))
        amounts: dict[tuple[str, str], float] = defaultdict(float)
        for item in invoice.items:  # An invoice may have several lines of one name.
            amounts[item.name, item.team] += item.amount
        rows[schema.invoice_items] |= {
            (cluster.id, *subject, month.start, month.end, amount) for subject, amount in amounts.items()
        }
    return rows
