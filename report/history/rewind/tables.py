"""Say what `rewind` does to each table. A test fails until a new table is in `RULES` or in `UNCHANGED`."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, Table, and_, exists, or_, select

from report.accounting.lifetimes import OPEN
from report.accounting.periods import HOUR
from report.history import schema


@dataclass(frozen=True)
class Cut:
    """Where a cluster's history is cut. All that it recorded after the snapshot at `time` goes."""

    connection: Connection
    cluster_id: int
    time: int

    def owns(self, table: Table) -> ColumnElement[bool]:
        return table.c.cluster_id == self.cluster_id

    def delete(self, table: Table, *conditions: ColumnElement[bool]) -> None:
        self.connection.execute(table.delete().where(*conditions))

    def update(self, table: Table, condition: ColumnElement[bool], **values: object) -> None:
        self.connection.execute(table.update().where(self.owns(table), condition).values(values))

    def ids(self, table: Table, condition: ColumnElement[bool]) -> Select[int]:
        return select(table.c.id).where(self.owns(table), condition)


Rule = Callable[[Cut, Table], None]


def later_rows(column: str) -> Rule:
    """Return the rule for a table whose rows each belong to the time in this column."""
    return lambda cut, table: cut.delete(table, cut.owns(table), table.c[column] > cut.time)


def _all_rows(cut: Cut, table: Table) -> None:
    cut.delete(table, cut.owns(table))


def _samples(cut: Cut, table: Table) -> None:
    snapshots = schema.snapshots
    cut.delete(table, table.c.snapshot_id.in_(cut.ids(snapshots, snapshots.c.taken_at > cut.time)))


def _hours(cut: Cut, table: Table) -> None:
    cut.delete(table, cut.owns(table), table.c.hour > cut.time - HOUR)


def _ranges(cut: Cut, table: Table) -> None:
    cut.delete(table, cut.owns(table), table.c.started_at >= cut.time)
    cut.update(table, table.c.ended_at > cut.time, ended_at=cut.time)


def _sealed_figures(cut: Cut, table: Table) -> None:
    """The day of the cut is no longer sealed, so its rows go too. Sealing it will write them again."""
    cut.delete(table, table.c.day_id.in_(cut.ids(schema.days, schema.days.c.ends_at > cut.time)))


def _running_figures(cut: Cut, table: Table) -> None:
    """The day of the cut keeps its rows, since a running sum or a peak cannot be taken apart."""
    cut.delete(table, table.c.day_id.in_(cut.ids(schema.days, schema.days.c.starts_at > cut.time)))


def _days(cut: Cut, table: Table) -> None:
    cut.delete(table, cut.owns(table), table.c.starts_at > cut.time)
    cut.update(table, table.c.ends_at > cut.time, sealed=False)


def _lifetimes(cut: Cut, table: Table) -> None:
    """Delete the lifetimes that later snapshots began, and open those again that they ended."""
    row, time = table.c, cut.time
    # Where the next snapshot followed a gap, it put the starts and ends that it found at the time of this one.
    began_later = (row.started_at > time) | ((row.started_at == time) & (row.seen_at > time))
    ended_later = (row.ended_at > time) | ((row.ended_at == time) & row.end_estimated)
    cut.delete(table, cut.owns(table), began_later)
    if table is schema.pod_lifetimes:
        cut.delete(table, cut.owns(table), row.uid.is_(None), row.ended_at > time)  # These are estimates.
        cut.update(table, ended_later, end_reason=None)
        ended_later &= row.uid.is_not(None)
    cut.update(table, ended_later, ended_at=OPEN, end_estimated=False)
    for column in ("sure_from", "seen_at"):
        cut.update(table, (row.ended_at == OPEN) & (row[column] > time), **{column: time})


def _later_runs(cut: Cut) -> Select[int]:
    has_pods = exists().where(schema.pod_lifetimes.c.run_id == schema.runs.c.id)
    return cut.ids(schema.runs, and_(schema.runs.c.started_at > cut.time, ~has_pods))


def _run_figures(cut: Cut, table: Table) -> None:
    cut.delete(table, table.c.run_id.in_(_later_runs(cut)))


def _runs(cut: Cut, table: Table) -> None:
    row = table.c
    cut.delete(table, row.id.in_(_later_runs(cut)))
    vanished_then = and_(row.ended_at == cut.time, ~row.end_recorded)
    ended_later = or_(and_(row.ended_at > cut.time, row.ended_at < OPEN), vanished_then)
    cut.update(
        table, ended_later, ended_at=OPEN, end_recorded=False, estimated=False, state="UNKNOWN", retried=None
    )


def _marks(cut: Cut, table: Table) -> None:
    """The counts stay, so that the restarts of the day of the cut are not added a second time."""
    for column in ("marked_at", "last_exit_at"):
        cut.update(table, table.c[column] > cut.time, **{column: cut.time})


def _bill_months(cut: Cut, table: Table) -> None:
    """Have the bill matched again with the days that are recorded anew."""
    matched_later = table.update().where(table.c.matched_until > cut.time)
    cut.connection.execute(matched_later.values(matched_until=0))


# The rules run in this order, so a table comes before those that its rule reads.
RULES: dict[Table, Rule] = {
    schema.node_samples: _samples,
    schema.namespace_samples: _samples,
    schema.snapshots: later_rows("taken_at"),
    schema.node_hours: _hours,
    schema.namespace_hours: _hours,
    schema.coverage: _ranges,
    schema.watched: _ranges,
    schema.latest: _all_rows,
    schema.container_marks: _marks,
    schema.pod_lifetimes: _lifetimes,
    schema.node_lifetimes: _lifetimes,
    schema.volume_lifetimes: _lifetimes,
    schema.run_measurements: _run_figures,
    schema.runs: _runs,
    schema.daily_usage: _sealed_figures,
    schema.daily_runs: _sealed_figures,
    schema.daily_nodes: _sealed_figures,
    schema.daily_volumes: _sealed_figures,
    schema.daily_identities: _sealed_figures,
    schema.billed_days: _sealed_figures,
    schema.unbilled_nodes: _sealed_figures,
    schema.list_prices: _sealed_figures,
    schema.billed_nodes: _sealed_figures,
    schema.billed_volumes: _sealed_figures,
    schema.billed_items: _sealed_figures,
    schema.daily_measurements: _running_figures,
    schema.daily_quotas: _running_figures,
    schema.daily_node_pools: _running_figures,
    schema.daily_new_workloads: _running_figures,
    schema.daily_failures: _running_figures,
    schema.daily_evidence: _running_figures,
    schema.cpu_histograms: _running_figures,
    schema.bill_months: _bill_months,
    schema.days: _days,
}

UNCHANGED = {
    # `rewind_cluster` sees to these itself.
    schema.clusters,
    schema.publications,
    schema.team_publications,
    schema.emails,
    # Settings, and the record of their changes, do not come from snapshots.
    schema.database_metadata,
    schema.team_rules,
    schema.override_matches,
    schema.prices,
    schema.pricing_configs,
    schema.invoices,
    schema.invoice_items,
    schema.retention,
    schema.changes,
    schema.setting_entries,
    # The next snapshot replaces these.
    schema.namespace_teams,
    schema.change_batches,
    schema.placement_rules,
    # What AWS has said holds for all clusters.
    schema.price_quotes,
    schema.bill_deliveries,
    # Dimension rows are pruned once nothing refers to them.
    schema.namespaces,
    schema.owners,
    schema.sizes,
    schema.node_classes,
    schema.nodes,
    schema.quotas,
    schema.containers,
}
