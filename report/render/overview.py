"""The first screen's short lists. A list of teams always adds up to its total."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import fsum
from zoneinfo import ZoneInfo

from report.formatting import count_text
from report.tables.period import PeriodReport
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.namespaces import NamespaceRow
from report.tables.snapshot.pods import TeamRow
from report.tables.snapshot.spark import SparkRow
from report.tables.snapshot.totals import Totals

TOP = 5
UNOWNED = "unowned"
_POOLED = {"(shared)": "shared", "(idle)": "idle"}


@dataclass(frozen=True)
class RankingEntry:
    name: str
    amount: float | None
    context: str = ""
    mark: str | None = "solid"  # None for the rest, whose bar would dwarf the others.


@dataclass(frozen=True, kw_only=True)
class Ranking:
    title: str
    unit: str
    entries: list[RankingEntry]
    total: float | None  # What shares are of.
    adds_up: bool = True
    decimals: int = 2

    @property
    def longest(self) -> float:
        return max((entry.amount or 0 for entry in self.entries if entry.mark), default=0)


def period_title(usage: PeriodReport) -> str:
    zone = ZoneInfo(usage.time_zone)
    first, last = usage.start.astimezone(zone), (usage.end - timedelta(seconds=1)).astimezone(zone)
    if usage.kind == "month":
        return f"{first:%B %Y}"
    if first.date() == last.date():
        return f"{first:%A} {first.day} {first:%B %Y}"
    month = f" {first:%B}" if (first.year, first.month) != (last.year, last.month) else ""
    year = f" {first.year}" if first.year != last.year else ""
    return f"{first.day}{month}{year} to {last.day} {last:%B %Y}"


def period_rankings(usage: PeriodReport) -> list[Ranking]:
    if usage.totals is None:
        return []
    core_hours = usage.totals.cpu_core_hours
    unit, total = (usage.cost.currency, usage.cost.total_cost) if usage.cost else ("core-hours", core_hours)
    if usage.cost and not usage.cost.fully_priced:
        unit += ", of what is priced"
    if usage.cost or any(row.team != UNOWNED for row in usage.teams):
        teams = (
            RankingEntry(row.team, row.total_cost if usage.cost else row.hours.cpu_core_hours)
            for row in usage.teams
        )
        holders = Ranking(title="Teams", unit=unit, entries=_with_the_rest(teams, "team"), total=total)
    else:
        namespaces = (RankingEntry(row.namespace, row.hours.cpu_core_hours) for row in usage.namespaces)
        entries = _with_the_rest(namespaces, "namespace")
        holders = Ranking(title="Namespaces", unit=unit, entries=entries, total=total)
    runs = (
        RankingEntry(row.workload, row.cost if usage.cost else row.hours.cpu_core_hours, row.namespace)
        for row in usage.runs
    )
    pruned = any(notice.code == "runs_pruned" for notice in usage.notices)
    spark = Ranking(
        title="Spark applications",
        unit=unit + (", direct" if usage.cost else "") + (", of the runs still listed" if pruned else ""),
        entries=_merged(runs)[:TOP],
        total=total,
        adds_up=False,
    )
    return [ranking for ranking in (holders, spark) if ranking.entries]


def snapshot_rankings(present: SnapshotReport) -> list[Ranking]:
    return holding_rankings(present.totals, present.teams, present.namespaces, present.spark)


def holding_rankings(
    totals: Totals, teams: Sequence[TeamRow], namespaces: Sequence[NamespaceRow], spark: Sequence[SparkRow]
) -> list[Ranking]:
    total = totals.size.cpu_request_cores
    if any(row.team != UNOWNED for row in teams):
        noun, held = "team", [RankingEntry(row.team, row.size.cpu_request_cores) for row in teams]
    else:
        noun = "namespace"
        held = [RankingEntry(row.namespace, row.size.cpu_request_cores) for row in namespaces]
    runs = (
        RankingEntry(row.workload, row.size.cpu_request_cores, row.namespace)
        for row in spark
        if row.pod_count
    )
    rankings = (
        Ranking(
            title=f"{noun.title()}s",
            unit="cores requested",
            entries=_with_the_rest((entry for entry in held if entry.amount), noun),
            total=total,
            decimals=3,
        ),
        Ranking(
            title="Spark applications",
            unit="cores requested",
            entries=_merged(runs)[:TOP],
            total=total,
            adds_up=False,
            decimals=3,
        ),
    )
    return [ranking for ranking in rankings if ranking.entries]


def _sum(entries: Iterable[RankingEntry]) -> float | None:
    known = [entry.amount for entry in entries if entry.amount is not None]
    return fsum(known) if known else None


def _merged(entries: Iterable[RankingEntry]) -> list[RankingEntry]:
    """One for each name, whatever its clusters or runs; the largest first."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.name, entry.context].append(entry)
    merged = (RankingEntry(name, _sum(found), context) for (name, context), found in sorted(groups.items()))
    return sorted(merged, key=lambda entry: (entry.amount is None, -(entry.amount or 0)))


def _with_the_rest(entries: Iterable[RankingEntry], noun: str) -> list[RankingEntry]:
    merged = _merged(entries)
    named = [entry for entry in merged if entry.name not in _POOLED]
    if len(named) > TOP + 1:
        named[TOP:] = [
            RankingEntry(count_text(len(named) - TOP, f"other {noun}"), _sum(named[TOP:]), mark=None)
        ]
    pooled = {entry.name: entry.amount for entry in merged if entry.name in _POOLED}
    return named + [
        RankingEntry(name, pooled[name], mark=mark) for name, mark in _POOLED.items() if pooled.get(name)
    ]
