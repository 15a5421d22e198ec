"""Everything that a period's report shows, from stored history alone.

What a period's rows show beside hours and cost: real usage, and the facts of its Spark runs.
"""

from collections.abc import Iterator, Sequence, Set

from sqlalchemy import Connection, select, text

from report.accounting.periods import Period, as_datetime
from report.accounting.statement import Account, ExactCosts
from report.formatting import hours_observed_text, time_text
from report.history.clusters import Cluster, clusters_in_period, is_final_for_cluster, is_period_final
from report.history.metadata import SIMULATED_NOTICE, read_metadata
from report.history.read import quality
from report.history.read.costs import PeriodSources, PrunedError, read_costs
from report.history.schema import MEASURED, owners, run_measurements, runs
from report.history.views.teams import TEAM, team_joins
from report.notices import Notice
from report.tables.period import ClusterCoverage, Coverage, Hours, PeriodReport, change_of, total_hours
from report.tables.period.chargeback import (
    charge_rows,
    chargeback_rows,
    cost_notices,
    cost_rules,
    statement_of,
    unpriced_rows,
)
from report.tables.period.cost_allocation import CostAllocation, Details, RunFacts, Samples, hours_of
from report.tables.period.rows import (
    namespace_usage_rows,
    node_usage_rows,
    run_usage_rows,
    workload_usage_rows,
)

_WELL_OBSERVED = 0.95


def read_period_report(connection: Connection, clusters: Sequence[Cluster], period: Period) -> PeriodReport:
    members = clusters_in_period(clusters, period)
    final = is_period_final(clusters, period)
    before = _ledgers_before(connection, clusters, period.previous)
    head = {"period_start": as_datetime(period.start), "period_end": as_datetime(period.end), "final": final}
    notices: list[Notice] = []
    books: list[tuple[CostAllocation, ExactCosts | None]] = []
    for cluster in members:
        stretch = PeriodSources(connection, cluster, period)
        ledger = read_costs(connection, stretch, with_runs=True)
        details = read_details(connection, stretch, {run for runs in ledger.runs.values() for run in runs})
        books.append(
            (CostAllocation(ledger, details, head | {"cluster": cluster.name}), before.get(cluster.name))
        )
        notices += _cluster_notices(connection, cluster, period, stretch)

    notices += _cut_short(members, period)
    ledgers = [(own.head["cluster"], own.ledger) for own, _ in books]
    namespaces = [row for pair in books for row in namespace_usage_rows(*pair)]
    coverage = _coverage(connection, members, period)
    has_history = bool(namespaces) or any(found.observed_hours for found in coverage.clusters)
    totals = total_hours(row.hours for row in namespaces) if has_history else None
    earlier = (entry.hours for ledger in before.values() for entry in ledger.accounts.values())
    previous = hours_of(earlier) if before else None
    facts = read_metadata(connection)
    newest = (quality.newest_snapshot(connection, cluster, period) for cluster in members)
    return PeriodReport(
        kind=period.kind,
        first_day=period.first_day,
        start=as_datetime(period.start),
        end=as_datetime(period.end),
        time_zone=period.zone.key,
        final=final,
        history_id=facts.history_id,
        coverage=coverage,
        snapshots=[snapshot for snapshot in newest if snapshot],
        totals=totals,
        change=change_of(totals or Hours(), previous if totals else None),
        namespaces=namespaces,
        workloads=[row for own, _ in books for row in workload_usage_rows(own)],
        runs=[row for own, _ in books for row in run_usage_rows(own)],
        nodes=[row for own, _ in books for row in node_usage_rows(own)],
        teams=[row for pair in books for row in chargeback_rows(*pair)],
        charges=[row for own, _ in books for row in charge_rows(own)],
        cost=statement_of(books, [ledger for name, ledger in before.items() if name not in dict(ledgers)]),
        cost_rules=cost_rules(ledgers),
        unpriced=unpriced_rows(ledgers),
        notices=[
            *([SIMULATED_NOTICE] if facts.simulated else ()),
            *_coverage_notices(coverage, period, compared=bool(before), has_history=has_history),
            *notices,
            *cost_notices(ledgers),
        ],
    )


def _reaches(cluster: Cluster, period: Period) -> bool:
    first, last = cluster.first_whole_at, cluster.last_whole_at
    return first is not None and last is not None and first < period.end and last > max(period.start, first)


def _ledgers_before(
    connection: Connection, clusters: Sequence[Cluster], previous: Period
) -> dict[str, ExactCosts]:
    """For the clusters whose history reaches that far back."""
    try:
        return {
            cluster.name: read_costs(
                connection, PeriodSources(connection, cluster, previous), with_runs=False
            )
            for cluster in clusters
            if _reaches(cluster, previous)
        }
    except PrunedError:
        return {}


def _coverage(connection: Connection, members: Sequence[Cluster], period: Period) -> Coverage:
    clusters = [
        ClusterCoverage(
            cluster=cluster.name,
            observed_hours=quality.observed_hours(connection, cluster, period),
            previous_observed_hours=quality.observed_hours(connection, cluster, period.previous),
            final=is_final_for_cluster(cluster, period),
        )
        for cluster in members
    ]
    least = min((found.observed_hours for found in clusters), default=0)
    return Coverage(
        period_hours=period.hours, observed_hours=least, fraction=least / period.hours, clusters=clusters
    )


def _coverage_notices(
    coverage: Coverage, period: Period, *, compared: bool, has_history: bool
) -> Iterator[Notice]:
    if not has_history:
        yield Notice(
            "warning",
            "no_history",
            "No two whole snapshots reach into this period, so its hours are unknown. A dump is whole only "
            "with --complete.",
        )
        return
    for found in coverage.clusters:
        if found.observed_hours < period.hours * _WELL_OBSERVED:
            yield Notice(
                "warning",
                "low_coverage",
                f"{found.cluster}: {hours_observed_text(found.observed_hours, period.hours)}. Work that began "
                "and ended in the rest without leaving a trace is missing from the figures.",
            )
        if compared and found.previous_observed_hours < period.previous.hours * _WELL_OBSERVED:
            before = hours_observed_text(found.previous_observed_hours, period.previous.hours)
            yield Notice(
                "warning",
                "uneven_comparison",
                f"{found.cluster}: the period before had {before}, so the change may come from that alone.",
            )


def _cut_short(members: Sequence[Cluster], period: Period) -> Iterator[Notice]:
    """Unlike a gap, the time after a cluster's last whole snapshot holds none of its pods."""
    if any((cluster.last_whole_at or 0) >= period.end for cluster in members):
        for cluster in members:
            if not cluster.retired and period.start <= (last := cluster.last_whole_at or 0) < period.end:
                yield Notice(
                    "missing",
                    "silent_cluster",
                    f"{cluster.name}: its pods count only up to {time_text(as_datetime(last))}, its last whole "
                    "snapshot, so totals and changes are too low.",
                )


def _cluster_notices(
    connection: Connection, cluster: Cluster, period: Period, stretch: PeriodSources
) -> Iterator[Notice]:
    yield from quality.partial_snapshots(connection, cluster, period)
    yield from quality.vanishing_runs(connection, cluster, period.start, period.end)
    if not cluster.retired and cluster.last_at < period.start:
        yield Notice(
            "warning",
            "silent_cluster",
            f"{cluster.name} has had no snapshot since {time_text(as_datetime(cluster.last_at))}, which keeps "
            "reports provisional. Mend its job or, if it is gone, use `kube-census retire`.",
        )
    if stretch.runs_from:
        kept_from = time_text(as_datetime(cluster.lifetimes_kept_from))
        message = f"{cluster.name}: Spark runs that began before {kept_from} are in the totals, but no longer listed."
        yield Notice("note", "runs_pruned", message)


def read_details(connection: Connection, stretch: PeriodSources, run_ids: Set[int]) -> Details:
    """Real usage is kept by day, so it covers the whole of each day that the stretch touches."""
    figures = (f"{'MAX' if name.endswith('_peak') else 'SUM'}(x.{name})" for name in MEASURED)
    account = f"{TEAM}, o.namespace, o.workload_kind, o.workload"
    by_account = f"""
        SELECT {account}, SUM(x.sample_count), {", ".join(figures)}
        FROM ({stretch.days}) d JOIN census_daily_measurements x ON x.day_id = d.id
        JOIN census_owners o ON o.id = x.owner_id {team_joins("d.starts_at")} GROUP BY {account}"""
    return Details(
        measured_snapshots=connection.scalar(text(f"SELECT SUM(measured_count) FROM ({stretch.days}) d"))
        or 0,
        samples={Account(*row[:4]): Samples(*row[4:]) for row in connection.execute(text(by_account))},
        runs=_runs(connection, stretch, run_ids),
    )


def _runs(connection: Connection, stretch: PeriodSources, run_ids: Set[int]) -> dict[int, RunFacts]:
    facts = runs.c["name", "run_id", "state", "started_at", "ended_at"]
    query = (
        select(
            runs.c.id,
            runs.c.namespace,
            owners.c.workload,
            *facts,
            *run_measurements.c[("sample_count", *MEASURED)],
        )
        .join_from(runs, owners, owners.c.id == runs.c.owner_id)
        .outerjoin(run_measurements, run_measurements.c.run_id == runs.c.id)
        .where(runs.c.cluster_id == stretch.cluster.id, runs.c.started_at >= stretch.runs_from)
        # Ids follow time, so their range is read much faster than a list of them.
        .where(runs.c.id.between(min(run_ids, default=0), max(run_ids, default=0)))
    )
    return {
        row[0]: RunFacts._make((*row[1:8], Samples._make(row[8:]) if row[8] else None))
        for row in map(tuple, connection.execute(query).all())
        if row[0] in run_ids
    }
