"""Prepare a page's first screen: a period's title, and the rankings of teams, namespaces and Spark applications."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

from report.accounting.team_rules import IDLE, SHARED, UNOWNED
from report.formatting import count_text
from report.iterables import sum_of_known
from report.tables.period import PeriodReport
from report.tables.site import ListedReport
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.totals import SnapshotTotals

_MAX_NAMED = 5
COST_POOL_STYLES = {SHARED: "shared", IDLE: "idle"}


@dataclass(frozen=True)
class RankingEntry:
    """One row of a ranking."""

    name: str
    amount: float | None
    namespace: str = ""  # Only a Spark application has one.
    bar_style: str | None = "solid"  # The sum of the rest has no bar, which would dwarf the others.


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The largest few of something. With `adds_up`, the entries cover everything and add up to `total`."""

    title: str
    unit: str
    entries: list[RankingEntry]
    total: float | None  # Each entry's share is of this.
    adds_up: bool = True
    decimals: int = 2

    @property
    def longest_bar(self) -> float:
        return max((entry.amount or 0 for entry in self.entries if entry.bar_style), default=0)


def period_title(report: PeriodReport | ListedReport) -> str:
    """Name a period by its local days, as in "2 to 8 March 2026"."""
    zone = ZoneInfo(report.time_zone)
    first, last = report.start.astimezone(zone), (report.end - timedelta(seconds=1)).astimezone(zone)
    if report.kind == "month":
        return f"{first:%B %Y}"
    if first.date() == last.date():
        return f"{first:%A} {first.day} {first:%B %Y}"
    month = f" {first:%B}" if (first.year, first.month) != (last.year, last.month) else ""
    year = f" {first.year}" if first.year != last.year else ""
    return f"{first.day}{month}{year} to {last.day} {last:%B %Y}"


def period_before(kind: str) -> str:
    """Name what a period of this kind is compared with."""
    names = {"range": "the period before", "month": "the month before, per day"}
    return names.get(kind, f"the {kind} before")


def period_rankings(report: PeriodReport) -> list[Ranking]:
    """Rank teams and Spark applications by cost, or by core-hours. Without prices or teams, rank namespaces."""
    if report.totals is None:
        return []
    cost = report.cost
    unit, total = (cost.currency, cost.total_cost) if cost else ("core-hours", report.totals.cpu_core_hours)
    if cost and not cost.fully_priced:
        unit += ", of what is priced"
    if cost or any(row.team != UNOWNED for row in report.teams):
        noun = "team"
        owners = [
            RankingEntry(row.team, row.total_cost if cost else row.hours.cpu_core_hours)
            for row in report.teams
        ]
    else:
        noun = "namespace"
        owners = [RankingEntry(row.namespace, row.hours.cpu_core_hours) for row in report.namespaces]
    runs = [
        RankingEntry(row.workload, row.cost if cost else row.hours.cpu_core_hours, row.namespace)
        for row in report.runs
    ]
    run_unit = f"{unit}, direct" if cost else unit
    if any(notice.code == "runs_pruned" for notice in report.notices):
        run_unit += ", of the runs still listed"
    rankings = (_rank_owners(owners, noun, unit, total), _rank_applications(runs, run_unit, total))
    return [ranking for ranking in rankings if ranking.entries]


def snapshot_rankings(snapshots: Sequence[SnapshotReport], totals: SnapshotTotals) -> list[Ranking]:
    """Rank the teams and Spark applications of one or more clusters by cores held. Without teams, rank namespaces."""
    teams = [row for snapshot in snapshots for row in snapshot.teams]
    namespaces = [row for snapshot in snapshots for row in snapshot.namespaces]
    spark = [row for snapshot in snapshots for row in snapshot.spark if row.pod_count]
    if any(row.team != UNOWNED for row in teams):
        noun = "team"
        owners = [RankingEntry(row.team, row.size.cpu_request_cores) for row in teams]
    else:
        noun = "namespace"
        owners = [RankingEntry(row.namespace, row.size.cpu_request_cores) for row in namespaces]
    runs = [RankingEntry(row.workload, row.size.cpu_request_cores, row.namespace) for row in spark]
    unit, total = "cores requested", totals.size.cpu_request_cores
    rankings = (
        _rank_owners([entry for entry in owners if entry.amount], noun, unit, total, decimals=3),
        _rank_applications(runs, unit, total, decimals=3),
    )
    return [ranking for ranking in rankings if ranking.entries]


def _rank_owners(
    entries: Iterable[RankingEntry], noun: str, unit: str, total: float | None, decimals: int = 2
) -> Ranking:
    """List the largest teams or namespaces, then the sum of the rest, then shared and idle cost."""
    merged = _merge_by_name(entries)
    listed = [entry for entry in merged if entry.name not in COST_POOL_STYLES]
    if len(rest := listed[_MAX_NAMED:]) > 1:
        amount = sum_of_known(entry.amount for entry in rest)
        listed[_MAX_NAMED:] = [RankingEntry(count_text(len(rest), f"other {noun}"), amount, bar_style=None)]
    amounts = {entry.name: entry.amount for entry in merged}
    for name, style in COST_POOL_STYLES.items():
        if amounts.get(name):
            listed.append(RankingEntry(name, amounts[name], bar_style=style))
    return Ranking(title=f"{noun.title()}s", unit=unit, entries=listed, total=total, decimals=decimals)


def _rank_applications(
    runs: Iterable[RankingEntry], unit: str, total: float | None, decimals: int = 2
) -> Ranking:
    entries = _merge_by_name(runs)[:_MAX_NAMED]
    return Ranking(
        title="Spark applications", unit=unit, entries=entries, total=total, adds_up=False, decimals=decimals
    )


def _merge_by_name(entries: Iterable[RankingEntry]) -> list[RankingEntry]:
    """Add up the entries of one name across clusters and runs, and put the largest first."""
    amounts = defaultdict(list)
    for entry in entries:
        amounts[entry.name, entry.namespace].append(entry.amount)
    merged = [
        RankingEntry(name, sum_of_known(amounts[name, namespace]), namespace)
        for name, namespace in sorted(amounts)
    ]
    return sorted(merged, key=lambda entry: (entry.amount is None, -(entry.amount or 0)))
