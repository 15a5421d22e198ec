"""Read one cluster's hours, exact costs and real usage for a period. The SQL is in views/sql/period.sql."""

from collections import defaultdict, namedtuple
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Row, case, func, select, text

from report.accounting.periods import Period, as_datetime
from report.accounting.statement import Account, CostBasis, Item, NodeGroup, to_microcents
from report.errors import HistoryError
from report.formatting import time_text
from report.history.billing_config import read_pricing_config
from report.history.clusters import Cluster
from report.history.daily_cache import cache_days
from report.history.figures import FIGURES
from report.history.read.outcomes import read_run_outcomes
from report.history.schema import days, owners, run_measurements, runs
from report.history.sql import BATCH_SIZE
from report.history.views import load_macros
from report.tables.packed import pack_mapping
from report.tables.period import Hours, UnpricedRow
from report.tables.period.cost_allocation import (
    ClusterUsage,
    DailyLine,
    DirectCost,
    HourlyRates,
    ItemCost,
    ListedRun,
    NodeCost,
    NodeHours,
    TeamShares,
    UsageDetails,
    UsageSamples,
    VolumeCost,
)

T = TypeVar("T", bound=NamedTuple)

if _unmatched := {figure.hours for figure in FIGURES} ^ set(Hours.__struct_fields__):
    raise TypeError(f"FIGURES and Hours must both have {sorted(_unmatched)}.")

_COST = ("cost", "priced", "cost_basis")
_DIRECT_COST = (*Hours.__struct_fields__, *_COST, "cpu_cost", "memory_cost")
# The results that period.sql defines, and the columns that are read of each.
_RESULTS = {
    "by_account": (*Account._fields, *_DIRECT_COST),
    "by_run": (*Account._fields, "run_id", *_DIRECT_COST),
    "by_volume": (*Account._fields, "storage_class", "gib_hours", *_COST),
    "by_item": (*Item._fields, "cost", "cost_basis"),
    "by_team": ("team", "shared_cost", "idle_cost", "priced", "cost_basis"),
    "by_team_day": DailyLine._fields,
    "by_node_class": (*NodeGroup._fields, *NodeHours._fields, *_COST, "cpu_cost", "memory_cost", "idle"),
    "totals": ("fargate_cost", "hours_by_weight"),
    "unpriced": ("kind", "instance_type", "capacity_type", "node_hours", "cpu_core_hours"),
    "doubtful_prices": ("instance_type",),
    "no_node_rates": HourlyRates._fields,
}
_TEXT_COLUMNS = (*Account._fields, *NodeGroup._fields, "name", "storage_class", "kind", "cost_basis")
_COLUMN_TYPES = dict.fromkeys(_TEXT_COLUMNS, "TEXT") | {"run_id": "BIGINT"}  # Every other column is a float.
_get_hours = attrgetter(*Hours.__struct_fields__)


class PrunedError(HistoryError):
    """The figures that a period needs are past their retention."""


class PeriodSources(NamedTuple):
    """Where a period's figures come from: the daily tables between the sealed bounds, and lifetimes elsewhere."""

    cluster: Cluster
    start: int
    end: int
    sealed_start: int
    sealed_end: int
    runs_from: int  # Runs that began earlier are not listed, since their first pods may have been pruned.


def find_sources(connection: Connection, cluster: Cluster, period: Period) -> PeriodSources:
    """Find the sealed days that lie entirely in the period. Raise `PrunedError` if the rest is no longer kept."""
    sealed = select(func.min(days.c.starts_at), func.max(days.c.ends_at)).where(
        days.c.cluster_id == cluster.id,
        days.c.starts_at >= max(period.start, cluster.daily_kept_from),
        days.c.ends_at <= min(period.end, cluster.sealed_until),
    )
    sealed_start, sealed_end = (bound or period.end for bound in connection.execute(sealed).one())
    for since, until in ((period.start, sealed_start), (sealed_end, period.end)):
        if max(since, cluster.first_at) < until and since < cluster.lifetimes_kept_from:
            # A cluster has no days for the time in which it was retired, so nothing of that time is missing.
            overlaps = (days.c.cluster_id == cluster.id, days.c.starts_at < until, days.c.ends_at > since)
            if connection.scalar(select(func.count()).where(*overlaps)):
                raise PrunedError(_describe_retention(cluster))
    runs_from = cluster.lifetimes_kept_from if period.start < cluster.lifetimes_kept_from else 0
    return PeriodSources(cluster, period.start, period.end, sealed_start, sealed_end, runs_from)


def read_cluster_usage(connection: Connection, sources: PeriodSources, *, with_runs: bool) -> ClusterUsage:
    """Read the period's hours and costs. Leaving out the Spark runs saves time where only totals are needed."""
    cluster = sources.cluster
    results: dict[str, list[Any]] = defaultdict(list)

    def account_costs() -> Iterator[tuple[Account, DirectCost]]:
        for name, row in _read_results(connection, sources, with_runs):
            if name == "by_account":  # These can be too many for a list.
                yield _pick(Account, row), _direct_cost(row)
            else:
                results[name].append(row)

    accounts = pack_mapping(account_costs())
    for name in results.keys() - {"by_run"}:  # Runs are many, and are sorted where they are listed.
        keys = [column for column in _RESULTS[name] if column in _COLUMN_TYPES]
        results[name].sort(key=lambda row: [getattr(row, column) or "" for column in keys])
    pricing = read_pricing_config(connection, cluster.id)
    run_costs: dict[Account, dict[int, DirectCost]] = defaultdict(dict)
    for row in results["by_run"]:
        run_costs[_pick(Account, row)][row.run_id] = _direct_cost(row)
    unpriced = sorted(results["unpriced"], key=lambda row: row.node_hours is None)  # Nodes come before pods.
    [totals] = results["totals"]
    return ClusterUsage(
        cluster=cluster.name,
        pricing=pricing,
        accounts=accounts,
        runs=dict(run_costs),
        teams={row.team: _team_shares(row) for row in results["by_team"]},
        daily_lines=[_pick(DailyLine, row) for row in results["by_team_day"]],
        nodes={_pick(NodeGroup, row): _node_cost(row) for row in results["by_node_class"]},
        volumes={
            (_pick(Account, row), row.storage_class): VolumeCost(row.gib_hours, *_cost_fields(row))
            for row in results["by_volume"]
        },
        items={
            _pick(Item, row): ItemCost(to_microcents(row.cost), row.cost_basis) for row in results["by_item"]
        },
        fargate=_microcents(totals.fargate_cost) or 0,
        unpriced=[UnpricedRow(cluster=cluster.name, **row._asdict()) for row in unpriced if pricing],
        no_node_rates=_pick(HourlyRates, results["no_node_rates"][0]),
        doubtful_types=[row.instance_type for row in results["doubtful_prices"]],
        node_hours_by_weight=totals.hours_by_weight or 0,
    )


def read_usage_details(connection: Connection, sources: PeriodSources, usage: ClusterUsage) -> UsageDetails:
    """Read the period's real usage, and the Spark runs that have hours in `usage`."""
    sql = load_macros(connection.dialect.name, "period.sql")
    measured = connection.scalar(text(f"SELECT SUM(measured_count) FROM ({sql.days(sources)}) AS day"))
    by_account = _stream(connection, sql.real_usage_by_account(sources))
    samples = pack_mapping((_pick(Account, row), _pick(UsageSamples, row)) for row in by_account)
    ids = {run_id for account_runs in usage.runs.values() for run_id in account_runs}
    listed = select(runs.c.id).where(
        runs.c.cluster_id == sources.cluster.id,
        runs.c.started_at >= sources.runs_from,
        # Ids follow time, so their range is read much faster than a list of them.
        runs.c.id.between(min(ids, default=0), max(ids, default=0)),
    )
    run_columns = (owners.c.workload if name == "workload" else runs.c[name] for name in ListedRun._fields)
    run_query = listed.add_columns(*run_columns).join_from(runs, owners, owners.c.id == runs.c.owner_id)
    is_driver_alone = run_measurements.c.executor_count == 0  # Without requests, its efficiency is unknown.
    sample_columns = (
        case((is_driver_alone, 0), else_=column) if column.name.endswith("_requested") else column
        for column in run_measurements.c[UsageSamples._fields]
    )
    sample_query = listed.add_columns(*sample_columns).where(
        run_measurements.c.run_id == runs.c.id, run_measurements.c.sample_count > 0
    )
    listed_runs = {key: ListedRun(*run) for key, *run in connection.execute(run_query) if key in ids}
    # A run that began earlier may have lost executors whose lifetimes are pruned.
    intact = {
        key for key, run in listed_runs.items() if run.started_at >= sources.cluster.lifetimes_kept_from
    }
    return UsageDetails(
        measured_snapshots=measured or 0,
        samples=samples,
        runs=listed_runs,
        outcomes=read_run_outcomes(connection, intact),
        run_samples={key: UsageSamples(*sums) for key, *sums in connection.execute(sample_query)},
    )


def _read_results(
    connection: Connection, sources: PeriodSources, with_runs: bool
) -> Iterator[tuple[str, Any]]:
    """Yield the name of each row's result, and the row as a named tuple that has only that result's columns.

    All results come from one query, so that the cost CTEs are evaluated once. It is a union by column name, in
    which a result is NULL in the columns of the others.
    """
    sql = load_macros(connection.dialect.name, "period.sql")
    if connection.dialect.name == "sqlite":
        cached = cache_days(connection, sources.cluster, sql.computed_days(sources))
    else:
        cached = None
        connection.exec_driver_sql("SET LOCAL work_mem = '32MB'")  # Or a large month spills to disk.
    names = [name for name in _RESULTS if with_runs or name != "by_run"]
    columns = list(dict.fromkeys(column for name in names for column in _RESULTS[name]))
    union = " UNION ALL ".join(_select_result(name, columns) for name in names)
    rows = _stream(connection, f"{sql.with_results(sources, cached)} {union}")

    row_types: dict[str, Any] = {name: namedtuple(name, _RESULTS[name]) for name in names}
    positions = {name: [1 + columns.index(column) for column in _RESULTS[name]] for name in names}
    for row in map(tuple, rows):
        name = row[0]
        yield name, row_types[name]._make([row[position] for position in positions[name]])


def _stream(connection: Connection, query: str) -> Iterator[Row[Any]]:
    """Fetch the rows in batches. PostgreSQL's driver would otherwise hold all of them."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            "SET LOCAL cursor_tuple_fraction = 1"
        )  # Or it plans for the first rows only.
    with connection.execute(text(query).execution_options(yield_per=BATCH_SIZE)) as rows:
        yield from rows


def _select_result(name: str, columns: Sequence[str]) -> str:
    # PostgreSQL needs a type for each NULL of a union.
    values = (
        f"CAST({column if column in _RESULTS[name] else 'NULL'} AS {_COLUMN_TYPES.get(column, 'FLOAT8')})"
        for column in columns
    )
    return f"SELECT '{name}', {', '.join(values)} FROM {name}"


def _pick(row_type: type[T], row: Any) -> T:
    """Fill a named tuple from the row's columns of the same names."""
    return row_type._make(attrgetter(*row_type._fields)(row))


def _direct_cost(row: Any) -> DirectCost:
    by_resource = _microcents(row.cpu_cost), _microcents(row.memory_cost)
    return DirectCost(Hours(*_get_hours(row)), *_cost_fields(row), *by_resource)


def _node_cost(row: Any) -> NodeCost:
    parts = map(_microcents, (row.cpu_cost, row.memory_cost, row.idle))
    return NodeCost(_pick(NodeHours, row), *_cost_fields(row), *parts)


def _team_shares(row: Any) -> TeamShares:
    return TeamShares(
        _microcents(row.shared_cost), _microcents(row.idle_cost), bool(row.priced), row.cost_basis
    )


def _cost_fields(row: Any) -> tuple[int | None, bool, CostBasis | None]:
    return _microcents(row.cost), bool(row.priced), row.cost_basis


def _microcents(amount: float | None) -> int | None:
    return None if amount is None else to_microcents(amount)


def _describe_retention(cluster: Cluster) -> str:
    lifetimes = time_text(as_datetime(cluster.lifetimes_kept_from))
    daily = f" from {time_text(as_datetime(cluster.daily_kept_from))} on" if cluster.daily_kept_from else ""
    return (
        f"Before {lifetimes}, the history of {cluster.name} is kept only as daily totals{daily}. "
        "Start and end the range at midnight in the database's time zone, within what is kept."
    )
