"""Word what a team is sent: the email with its statement, and the short messages for alerts and for chat."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from report.accounting.budgets import Budget, Cause, Jump
from report.formatting import (
    change_text,
    count_text,
    escape_unprintable,
    fixed_text,
    money_text,
    short_hours_text,
)
from report.render.html import render_template
from report.render.mail import EmailBody, Message, ReportLinks
from report.render.team_files import build_month_chart
from report.tables.teams import TeamSummary

_MAX_ITEMS = 5
_PERIOD_NAMES = {"day": "{:%Y-%m-%d}", "week": "the week of {:%Y-%m-%d}", "month": "{:%B %Y}"}


def budget_alert(team: str, budget: Budget) -> Message:
    """Say that a team has passed its budget, or is on course to."""
    month, amount = f"{budget.month:%B %Y}", money_text(budget.amount, budget.currency)
    if budget.is_passed:
        title = f"{team} has passed its budget for {month}"
        lead = f"It has spent {money_text(-budget.remaining, budget.currency)} more than its {amount}."
    else:
        title = f"{team} is on course to pass its budget for {month}"
        excess = money_text((budget.projected or 0) - budget.amount, budget.currency)
        lead = f"At its recent rate, it ends the month {excess} above its {amount}."
    return Message(title=title, lead=lead, figures=_budget_figures(budget), notes=[budget.assumption])


def jump_alert(team: str, jump: Jump, causes: Sequence[Cause], currency: str) -> Message:
    """Say that a day cost far more than usual, and which workloads caused that."""
    day, rest = jump.day.first_day, len(causes) - _MAX_ITEMS
    notes = [f"{count_text(rest, 'more workload')} also cost more than usual."] if rest > 0 else []
    return Message(
        title=f"{team}: cost jumped to {money_text(jump.cost, currency)} on {day}",
        lead=f"On {day:%A}, its workloads cost {money_text(jump.cost, currency)}, against a usual "
        f"{money_text(jump.usual, currency)} a day. These rose the most:",
        figures=[
            (cause.workload, f"{money_text(cause.cost, currency)}, usually {fixed_text(cause.usual)}")
            for cause in causes[:_MAX_ITEMS]
        ],
        notes=[
            *notes,
            f"The usual is the median of the {len(jump.usual_days)} days before. Shared and idle cost are left out.",
        ],
    )


def statement_message(summary: TeamSummary) -> Message:
    """Sum up a statement for a chat channel."""
    cost, budget = summary.cost, summary.budget
    figures = [
        (row.workload, money_text(row.cost, cost.currency) if cost else _hours(row.cpu_core_hours))
        for row in summary.largest[:3]
    ]
    notes = [
        f"Revision {revision.number}: {revision.changes[0].message} {' '.join(revision.reasons)}"
        for revision in summary.revisions[-1:]
    ]
    if budget:
        standing = ", ".join(f"{label.lower()} {value}" for label, value in _budget_figures(budget)[1:])
        notes.append(
            f"Budget of {fixed_text(budget.amount)} for {budget.month:%B}: {standing}. {budget.assumption}"
        )
    notes += [f"Warning: {notice.message}" for notice in summary.warnings[:2]]
    notes += [f"Finding: {finding.title}. {finding.evidence}" for finding in summary.findings[:3]]
    lead = f"{_total_sentence(summary)} The figures are {'final' if summary.final else 'provisional'}."
    lead += " The largest workloads were:" if figures else ""
    return Message(title=_title(summary), lead=lead, figures=figures, notes=notes)


def render_team_email(summary: TeamSummary, links: ReportLinks) -> EmailBody:
    """Render the email with a team's statement."""
    title = escape_unprintable(_title(summary))
    context = {
        "title": title,
        "summary": summary,
        "total": _total_sentence(summary),
        "budget_figures": _budget_figures(summary.budget) if summary.budget else [],
        "chart": build_month_chart(summary),
        **links.context,
        "max_items": _MAX_ITEMS,
    }
    return EmailBody(
        subject=title + _subject_suffix(summary),
        text=render_template("team/mail.txt", **context),
        html=render_template("team/mail.html", **context),
    )


def render_alert_email(message: Message, url: str | None) -> EmailBody:
    """Render an alert. `url` leads to the team's last statement."""
    context = {"title": escape_unprintable(message.title), "message": message, "page_url": url}
    return EmailBody(
        subject=message.title,
        text=render_template("team/alert.txt", **context),
        html=render_template("team/alert.html", **context),
    )


def _title(summary: TeamSummary) -> str:
    start = summary.period.start.astimezone(ZoneInfo(summary.period.time_zone))
    revision = f", revision {summary.revision}" if summary.revisions else ""
    return f"{summary.team}: statement for {_PERIOD_NAMES[summary.period.kind].format(start)}{revision}"


def _subject_suffix(summary: TeamSummary) -> str:
    """A subject has no room for caveats, so it has the change only if there is no warning."""
    cost = summary.cost
    if summary.totals is None:
        return " (not observed)"
    if cost is None:
        amount = _hours(summary.totals.cpu_core_hours)
    else:
        amount = ("" if cost.fully_priced else "at least ") + money_text(cost.total_cost, cost.currency)
    if summary.coverage.fraction < 1:
        return f", {amount} (partly observed)"
    change = (
        cost.daily_cost_change_fraction
        if cost and not (summary.warnings or summary.comparison_caveat)
        else None
    )
    return f", {amount}" if change is None else f", {amount} ({_change_text(change, summary.period.kind)})"


def _total_sentence(summary: TeamSummary) -> str:
    cost, kind = summary.cost, summary.period.kind
    if summary.totals is None:
        return "No figures are known for this period."
    if cost is None:
        return f"The team requested {_hours(summary.totals.cpu_core_hours)}, which have no price."
    total = (
        f"The total is {'' if cost.fully_priced else 'at least '}{money_text(cost.total_cost, cost.currency)}"
    )
    if cost.daily_cost_change_fraction is None:
        return f"{total}."
    change = _change_text(cost.daily_cost_change_fraction, kind)
    return f"{total}, {change} against the {kind} before. {summary.comparison_caveat}".rstrip()


def _change_text(fraction: float, kind: str) -> str:
    return change_text(fraction) + (" a day" if kind == "month" else "")


def _budget_figures(budget: Budget) -> list[tuple[str, str]]:
    projected = "not yet" if budget.projected is None else money_text(budget.projected, budget.currency)
    return [
        ("Budget", money_text(budget.amount, budget.currency)),
        ("Spent", money_text(budget.spent, budget.currency)),
        *([] if budget.month_is_over else [("Projected", projected)]),
        ("Remaining", money_text(budget.remaining, budget.currency)),
    ]


def _hours(core_hours: float) -> str:
    return f"{short_hours_text(core_hours)} core-hours"
