"""What a period's rows show beside hours and cost: real usage, and the facts of its Spark runs."""

from collections.abc import Set

from sqlalchemy import Connection, select, text

from report.accounting.statement import Account
from report.history.hours import PeriodSources
from report.history.schema import MEASURED, owners, run_measurements, runs
from report.history.team_sql import TEAM, team_joins
from report.tables.books import Details, RunFacts, Samples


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
