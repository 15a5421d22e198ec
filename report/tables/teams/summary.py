"""Sum up one team's period: its cost and change, its months, its budget and its revisions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from heapq import nlargest

from msgspec.structs import replace

from report.accounting.budgets import DayCost, TeamDays, assess_budget
from report.accounting.periods import DAY, Period, period_containing
from report.accounting.statement import combine_bases
from report.iterables import sum_of_known
from report.notices import Finding
from report.tables.period import ChargebackRow, PeriodReport, Revision
from report.tables.period.chargeback import change_fraction
from report.tables.teams import Largest, MonthTotal, PeriodBounds, TeamCost, TeamSummary
from report.tables.teams.rows import sum_cents

MONTH_COUNT = 12
_MAX_LISTED = 5
_OTHER_REASON = "The recorded hours or the cloud's bill were corrected."


@dataclass(frozen=True, kw_only=True)
class TeamHistory:
    """What the statements of one period need from outside it. Figures are by team."""

    since: int  # The history covers the time from this up to `until`.
    until: int  # It is the period's end at the latest.
    kept_from: int  # The days before this were pruned.
    days: Mapping[str, Mapping[date, DayCost]]  # Those of the month in which the period ends.
    earlier_months: Mapping[Period, Mapping[str, DayCost] | None]  # None for a month that is not known.
    previous_lines: Sequence[ChargebackRow] | None  # The statement of the period before, if it is published.
    changed_settings: Mapping[str, str]  # The setting behind each reason that a revision may give.


def last_month(period: Period, until: int) -> Period:
    """Return the month in which a period ends, or in which its history does."""
    return period_containing("month", max(until - 1, period.start), period.zone)


def add_days(days: Iterable[DayCost]) -> DayCost:
    """Add up a team's days, or its lines in several clusters."""
    parts = list(days)
    return DayCost(
        total=sum_of_known(day.total for day in parts) if parts else 0,
        fully_priced=all(day.fully_priced for day in parts),
        core_hours=sum(day.core_hours for day in parts),
    )


def as_day_costs(lines: Iterable[ChargebackRow], currency: str | None) -> Iterator[DayCost]:
    """Yield the figures of a statement's lines. A cost in another currency is unknown."""
    for row in lines:
        total = row.total_cost if row.currency == currency else None
        yield DayCost(total, fully_priced=bool(row.fully_priced), core_hours=row.hours.cpu_core_hours)


def summarize_team(
    team: str,
    whole: PeriodReport,
    rows: PeriodReport,
    history: TeamHistory,
    *,
    budget: float | None,
    findings: list[Finding],
) -> TeamSummary:
    """`rows` is the team's part of `whole`."""
    period = whole.period
    cost = _team_cost(team, whole, rows.teams, history.previous_lines)
    month = last_month(period, history.until)
    days = TeamDays(history.days.get(team, {}), history.since, history.until)
    month_so_far: DayCost | None = add_days(days.costs.values())
    if period == month:
        month_so_far = add_days(as_day_costs(rows.teams, cost.currency if cost else None))
    elif month.start < history.kept_from:
        days, month_so_far = days._replace(since=max(days.since, history.kept_from)), None
    months = {
        key: teams.get(team, DayCost()) if teams else None for key, teams in history.earlier_months.items()
    }
    months[month] = month_so_far if rows.totals else None
    assessed = None
    if budget and cost and period.kind != "range" and (period == month or days.since < days.until):
        spent = cost.total_cost if period == month else None
        assessed = assess_budget(budget, cost.currency, month, days, spent=spent)
    largest = nlargest(_MAX_LISTED, rows.workloads, key=lambda row: (row.cost or 0, row.hours.cpu_core_hours))
    return TeamSummary(
        team=team,
        period=PeriodBounds(kind=rows.kind, start=rows.start, end=rows.end, time_zone=rows.time_zone),
        final=whole.final,
        revision=whole.revision,
        revisions=list(_own_revisions(team, whole.revisions, history.changed_settings)),
        history_id=whole.history_id,
        totals=rows.totals,
        cost=cost,
        budget=assessed,
        months=[_month_total(key, total, history, cost) for key, total in months.items()],
        coverage=rows.coverage,
        largest=[
            Largest(
                workload=f"{row.namespace}/{row.workload}",
                cost=row.cost,
                cpu_core_hours=row.hours.cpu_core_hours,
            )
            for row in largest
        ],
        advice=[row for row in rows.recommendations if row.worthwhile][:_MAX_LISTED],
        findings=findings,
        warnings=[notice for notice in rows.notices if notice.level != "note"],
        notes=[notice for notice in rows.notices if notice.level == "note"],
    )


def _team_cost(
    team: str,
    whole: PeriodReport,
    lines: Sequence[ChargebackRow],
    previous_lines: Sequence[ChargebackRow] | None,
) -> TeamCost | None:
    """Return None if nothing of the team's has a price. A team that held nothing cost nothing."""
    total = sum_cents([row.total_cost for row in lines]) if lines else 0.0
    if whole.cost is None or total is None:
        return None
    previous = _previous_total(team, whole, lines, previous_lines)
    periods = whole.period, whole.period.previous
    days, previous_days = (round((period.end - period.start) / DAY) or 1 for period in periods)
    return TeamCost(
        currency=whole.cost.currency,
        total_cost=total,
        direct_cost=sum_cents([row.direct_cost for row in lines]) or 0,
        shared_cost=sum_cents([row.shared_cost for row in lines]) or 0,
        idle_cost=sum_cents([row.idle_cost for row in lines]) or 0,
        fully_priced=all(row.fully_priced for row in lines),
        previous_total_cost=previous,
        cost_change_fraction=change_fraction(total, previous),
        daily_cost_change_fraction=change_fraction(total / days, previous and previous / previous_days),
        cost_basis=combine_bases(row.cost_basis for row in lines),
    )


def _previous_total(
    team: str,
    whole: PeriodReport,
    lines: Sequence[ChargebackRow],
    previous_lines: Sequence[ChargebackRow] | None,
) -> float | None:
    """A team has no line in a cluster that it has left, so what it cost there comes from the statement before."""
    if whole.cost is None or whole.cost.previous_total_cost is None:
        return None
    present = {row.cluster for row in lines}
    if previous_lines is None and len(present) < len(whole.coverage.clusters):
        return None
    left = [row for row in previous_lines or () if row.team == team and row.cluster not in present]
    if any(row.currency != whole.cost.currency for row in left):
        return None
    return sum_cents([0, *(row.previous_total_cost for row in lines), *(row.total_cost for row in left)])


def _month_total(
    month: Period, total: DayCost | None, history: TeamHistory, cost: TeamCost | None
) -> MonthTotal:
    if total is None:
        return MonthTotal(month=month.first_day)
    is_covered = history.since <= month.start and month.end <= history.until
    return MonthTotal(
        month=month.first_day,
        cost=sum_cents([total.total]) if cost else None,
        cpu_core_hours=total.core_hours,
        complete=is_covered and (total.fully_priced or cost is None),
    )


def _own_revisions(
    team: str, revisions: Sequence[Revision], changed_settings: Mapping[str, str]
) -> Iterator[Revision]:
    """Keep the changes to this team's line, and those to all. A reason may name any team, so only its kind is given."""
    for revision in revisions:
        changes = [
            row for row in revision.changes if row.team == team or not (row.team or row.column or row.file)
        ]
        reasons = (
            f"The stored {changed_settings[reason]} changed." if reason in changed_settings else _OTHER_REASON
            for reason in revision.reasons
        )
        if changes:
            yield replace(revision, changes=changes, reasons=list(dict.fromkeys(reasons)), replaced="")
