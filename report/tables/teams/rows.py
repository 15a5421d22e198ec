"""Cut a period's report down to one team.

The result is built up from the team's own rows, and nothing else is copied unless it is named here. So whatever is
added to a period's report later stays out of a team's statement until someone has checked that it may go in.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from report.accounting.lifetimes import OPEN
from report.accounting.periods import as_seconds
from report.accounting.statement import combine_bases
from report.iterables import group_by, sum_of_known
from report.notices import Notice
from report.tables.advice import RecommendationRow, RequestChangeRow, RequestCosts
from report.tables.packed import fold_by, pack, pack_mapping, pack_sorted
from report.tables.period import (
    Change,
    ChargeRow,
    ContainerFailureRow,
    Coverage,
    NamespaceUsageRow,
    PeriodReport,
    PeriodRow,
    RunUsageRow,
    SparkApplicationRow,
    VolumeUsageRow,
    WorkloadUsageRow,
    total_hours,
)
from report.tables.period.rows import run_key, wasted_cells, workload_key
from report.tables.runs import RecordedRun, WorkloadRuns
from report.workloads.spark.states import FAILURES

# These notices name nothing but a cluster. Those in the second group begin with its name.
_GENERAL_NOTICES = ("simulated", "dry_run", "no_history", "mixed_currencies", "runs_kept")
_CLUSTER_NOTICES = ("low_coverage", "uneven_comparison", "partial_snapshots", "silent_cluster", "runs_pruned")
_INCOMPLETE = Notice(
    "missing", "history_incomplete", "A part of the history is missing or wrong, so these figures may change."
)
_UNPRICED = Notice(
    "warning", "unpriced", "Some of what this team pays for has no price, so its true cost is higher."
)


class OwnRows(NamedTuple):
    """The rows of a period's files that name one team. `runs` also has the runs that it pays a part of."""

    charges: Iterable[ChargeRow]
    workloads: Iterable[WorkloadUsageRow]
    runs: Iterable[RunUsageRow]
    failures: Iterable[ContainerFailureRow]
    volumes: Iterable[VolumeUsageRow]
    recommendations: Iterable[RecommendationRow]
    request_changes: Iterable[RequestChangeRow]
    request_costs: Sequence[RequestCosts]


def cut_to_team(whole: PeriodReport, team: str, own: OwnRows) -> PeriodReport:
    """Return the report of one team. `whole` needs only its totals, teams and namespaces."""
    lines = [row for row in whole.teams if row.team == team]
    coverage = _own_coverage(whole.coverage, {row.cluster for row in lines})
    charges = pack(own.charges)
    runs = list(_own_runs(team, own.runs, charges))
    notices = _own_notices(whole.notices, coverage)
    if whole.cost and not all(row.fully_priced for row in lines):
        notices.append(_UNPRICED)
    return PeriodReport(
        kind=whole.kind,
        first_day=whole.first_day,
        start=whole.start,
        end=whole.end,
        time_zone=whole.time_zone,
        final=whole.final,
        history_id=whole.history_id,
        coverage=coverage,
        snapshots=[],
        totals=None if whole.totals is None else total_hours(row.hours for row in lines),
        change=Change(),
        teams=lines,
        charges=charges,
        namespaces=list(_own_namespaces(whole.namespaces, _of_pods(charges))),
        workloads=pack(_own_workloads(team, own.workloads, _of_pods(charges))),
        runs=runs,
        applications=list(_applications(runs)),
        nodes=[],
        failures=list(own.failures),
        volumes=list(own.volumes),
        recommendations=list(own.recommendations),
        request_changes=list(own.request_changes),
        request_costs=own.request_costs,
        notices=notices,
    )


def sum_cents(amounts: Sequence[float | None]) -> float | None:
    """Add up amounts of money that are whole cents, or return None if none is known."""
    total = sum_of_known(amounts)
    return None if total is None else round(total, 2)


def _own_coverage(coverage: Coverage, clusters: set[str]) -> Coverage:
    """Leave out the clusters of a fleet in which the team has nothing, since they may be named after their teams."""
    if len(coverage.clusters) == 1:
        return coverage
    rows = [row for row in coverage.clusters if row.cluster in clusters]
    hours = min((row.observed_hours for row in rows), default=coverage.observed_hours)
    return replace(coverage, clusters=rows, observed_hours=hours, fraction=hours / coverage.period_hours)


def _own_notices(notices: Sequence[Notice], coverage: Coverage) -> list[Notice]:
    own = tuple(f"{row.cluster}{after}" for row in coverage.clusters for after in (": ", " has "))
    kept = []
    for notice in notices:
        if notice.code in _GENERAL_NOTICES or (
            notice.code in _CLUSTER_NOTICES and notice.message.startswith(own)
        ):
            kept.append(notice)
        elif notice.level == "missing" or notice.code == "silent_cluster":
            kept.append(_INCOMPLETE)
    return list(dict.fromkeys(kept))


def _of_pods(charges: Iterable[ChargeRow]) -> Iterator[ChargeRow]:
    return (item for item in charges if item.item in ("workload", "run"))


def _sum_cells(items: Sequence[ChargeRow | RunUsageRow]) -> dict[str, Any]:
    """Return the first cells, the hours and the cost cells of a row that adds up these items."""
    first = items[0]
    return {name: getattr(first, name) for name in PeriodRow.__struct_fields__} | {
        "namespace": first.namespace,
        "hours": first.hours if len(items) == 1 else total_hours(item.hours for item in items),
        "currency": first.currency,
        "cost": sum_cents([item.cost for item in items]),
        "fully_priced": all(item.fully_priced for item in items) if first.currency else None,
        "cost_basis": combine_bases(item.cost_basis for item in items),
    }


def _is_all_of(row: NamespaceUsageRow | RunUsageRow, cells: dict[str, Any]) -> bool:
    """Return whether no other team has a part in the row."""
    pairs = zip(asdict(row.hours).values(), asdict(cells["hours"]).values(), strict=True)
    return row.cost == cells["cost"] and all(abs((a or 0) - (b or 0)) < 1e-6 for a, b in pairs)


def _own_namespaces(
    rows: Sequence[NamespaceUsageRow], pods: Iterable[ChargeRow]
) -> Iterator[NamespaceUsageRow]:
    """Real usage is left out where it includes another team's, and the change since the period before always is."""
    totals = fold_by(
        pods, attrgetter("cluster", "namespace"), lambda items: replace(items[0], **_sum_cells(items))
    )
    for row in rows:
        if total := totals.get((row.cluster, row.namespace)):
            cells = _sum_cells([total])
            is_own = _is_all_of(row, cells)
            yield replace(row, change=Change()) if is_own else NamespaceUsageRow(**cells, change=Change())


def _own_workloads(
    team: str, rows: Iterable[WorkloadUsageRow], pods: Iterable[ChargeRow]
) -> Iterator[WorkloadUsageRow]:
    """The hours and cost come from the items, since an earlier release gave a workload one row for all its teams."""
    published = pack_mapping((workload_key(row), row) for row in rows)
    for key, items in groupby(pack_sorted(pods, key=workload_key), key=workload_key):
        cells = _sum_cells(list(items))
        if row := published.get(key):
            yield replace(row, **cells)
        else:
            yield WorkloadUsageRow(**cells, team=team, workload_kind=key[2], workload=key[3])


def _own_runs(team: str, runs: Iterable[RunUsageRow], charges: Iterable[ChargeRow]) -> Iterator[RunUsageRow]:
    by_run = group_by((item for item in charges if item.item == "run"), run_key)
    for run in runs:
        items = by_run.get(run_key(run), ())
        if run.team == team and (not items or (items[0].hours, items[0].cost) == (run.hours, run.cost)):
            yield run
            continue
        cells = _sum_cells(items)
        if run.state in FAILURES:
            cells |= wasted_cells(cells["hours"], cells["cost"])
        yield replace(run, **cells, team=team)


def _applications(runs: Sequence[RunUsageRow]) -> Iterator[SparkApplicationRow]:
    """Sum up each application's runs for the findings. A run is compared only with others of this period."""
    for group in group_by(runs, attrgetter("cluster", "namespace", "workload")).values():
        workload = WorkloadRuns(_as_recorded(index, run) for index, run in enumerate(group))
        comparisons = filter(None, map(workload.compare, workload.runs))
        failed = [run for run in group if run.state in FAILURES]
        yield SparkApplicationRow(
            **_sum_cells(group),
            workload=group[0].workload,
            team=group[0].team,
            run_count=len(group),
            failed_count=len(failed),
            last_run_failed=workload.runs[-1].failed,
            wasted_core_hours=sum(run.hours.cpu_core_hours for run in failed),
            wasted_cost=sum_cents([run.cost for run in failed]),
            unusual=[each for each in comparisons if each.is_unusual],
        )


def _as_recorded(index: int, run: RunUsageRow) -> RecordedRun:
    """It has no cost, because cents are too coarse to compare small runs by. Core-hours then stand in."""
    until = min(run.ended_at or run.period_end, run.period_end)
    return RecordedRun(
        id=index,
        namespace=run.namespace,
        workload=run.workload,
        name=run.name,
        run_id=run.run_id,
        state=run.state,
        started_at=as_seconds(run.started_at),
        ended_at=as_seconds(run.ended_at) if run.ended_at else OPEN,
        seconds=int((until - run.started_at).total_seconds()),
        core_hours=run.hours.cpu_core_hours,
        is_cut=run.started_at < run.period_start or until != run.ended_at,
    )
