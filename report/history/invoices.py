"""Store each cluster's invoices, to which the cost SQL scales a month, and warn of those that do not fit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Table, select

from report.accounting.periods import HOUR, Period, day_start_seconds, period_containing
from report.accounting.prices import Invoice
from report.formatting import join_names, number_text
from report.history import schema
from report.history.clusters import Cluster, all_clusters
from report.history.metadata import read_metadata
from report.history.sql import insert_all
from report.notices import Notice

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


def invoice_notices(
    connection: Connection, cluster: Cluster, period: Period, *, has_nodes: bool
) -> Iterator[Notice]:
    """Warn about the period's invoices that its statement does not share out as one would expect."""
    invoices = schema.invoices
    overlapping = select(invoices).where(invoices.c.starts_at < period.end, invoices.c.ends_at > period.start)
    for _, start, end, nodes in connection.execute(
        overlapping.filter_by(cluster_id=cluster.id).order_by("starts_at")
    ):
        invoice = (
            f"{cluster.name}: the invoice of {period_containing('month', start, period.zone).first_day:%Y-%m}"
        )
        covered = min(end, cluster.last_whole_at or 0) - max(start, cluster.first_whole_at or end)
        if start < cluster.daily_kept_from:
            message = f"{invoice} is left out, because some of its days are pruned. Raise keep_daily_days."
        elif covered <= 0:
            message = f"{invoice} is left out, because the history covers none of that month."
        elif nodes and not has_nodes and period.start <= start and end <= period.end:
            message = (
                f"{invoice} has a total for nodes, which is left out, because the history has no running machine "
                "then. For Fargate or Autopilot, list the amount under `items`."
            )
        elif covered < end - start:
            hours = f"{number_text(covered / HOUR, 1)} of its {number_text((end - start) / HOUR, 1)} hours"
            message = f"{invoice} is charged in full to the {hours} that the history covers."
        else:
            continue
        yield Notice("warning", "invoice_mismatch", message)


def unstored_invoice_notices(connection: Connection, invoices: Iterable[Invoice]) -> Iterator[Notice]:
    """Warn about the given invoices that name a cluster which has not taken them."""
    clusters = {cluster.name: cluster.id for cluster in all_clusters(connection)}
    stored = set(map(tuple, connection.execute(select(*schema.invoices.c["cluster_id", "starts_at"]))))
    zone, left_out = read_metadata(connection).zone, defaultdict(list)
    for month, name, *_ in invoices:
        if name and (clusters.get(name), day_start_seconds(month, zone)) not in stored:
            left_out[name].append(f"{month:%Y-%m}")
    for name, months in left_out.items():
        cause = (
            "its own job has not stored it. Add it to that job's settings."
            if name in clusters
            else f"the history has no such cluster. Give its `cluster` one of: {join_names(clusters, 10)}."
        )
        message = f"The invoice of {join_names(months)} for {name} is left out, because {cause}"
        yield Notice("warning", "invoice_mismatch", message)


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
