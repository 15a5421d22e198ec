"""Render the subject, text and HTML of a period's email, from the figures that its page shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from report.formatting import (
    change_text,
    count_text,
    escape_unprintable,
    fixed_text,
    join_names,
    short_hours_text,
)
from report.render.files import PAGE_FILE
from report.render.html import render_template
from report.render.overview import Ranking, period_rankings
from report.tables.fleet import OUTAGE_CODE
from report.tables.period import PeriodReport
from report.tables.period.changes import compare_per_day

_MAX_ITEMS = 5  # In each list of warnings, findings or namespaces.
_MAX_CHANGES = 20  # Of each revision.
_TITLES = {"day": "usage on {}", "week": "usage in the week of {}", "month": "usage in the month from {}"}


@dataclass(frozen=True, kw_only=True)
class ReportLinks:
    """How the reader of an email gets to the full report."""

    urls: Mapping[str, str]  # By file name.
    expires_at: datetime | None
    short_lived: bool
    attached: Sequence[str]
    too_large: Sequence[str]
    stored_at: str
    related: Mapping[str, str] = field(default_factory=dict)  # The URLs of other pages, by their labels.

    @property
    def context(self) -> dict[str, object]:
        """The variables by which the templates of an email link to the page and the other files."""
        files = {name: url for name, url in self.urls.items() if name != PAGE_FILE}
        return {"links": self, "page_url": self.urls.get(PAGE_FILE), "file_urls": files}


@dataclass(frozen=True, kw_only=True)
class EmailBody:
    """An email's subject, and its content as plain text and as HTML."""

    subject: str
    text: str
    html: str


@dataclass(frozen=True, kw_only=True)
class Message:
    """A few lines of plain text."""

    title: str
    lead: str
    figures: Sequence[tuple[str, str]]  # Each is a label and its value.
    notes: Sequence[str]

    @property
    def lines(self) -> list[str]:
        return [self.lead, *(f"{label}: {value}" for label, value in self.figures), *self.notes]


def render_email(report: PeriodReport, links: ReportLinks) -> EmailBody:
    """Render the email that summarizes a day, a week or a month."""
    report = compare_per_day(report)
    warnings = [notice for notice in report.notices if notice.level != "note"]
    context = {
        "title": _title(report),
        "report": report,
        "teams": _rank_teams(report),
        "figures": _build_figures(report),
        "outages": [notice.message for notice in report.notices if notice.code == OUTAGE_CODE],
        "warnings": [notice.message for notice in warnings if notice.code != OUTAGE_CODE],
        "namespaces": sorted(report.namespaces, key=lambda row: -row.hours.cpu_core_hours)[:_MAX_ITEMS],
        **links.context,
        "max_items": _MAX_ITEMS,
        "max_changes": _MAX_CHANGES,
    }
    return EmailBody(
        subject=_title(report) + _subject_suffix(report),
        text=render_template("mail.txt", **context),
        html=render_template("mail.html", **context),
    )


def report_message(report: PeriodReport) -> Message:
    """Sum up a period for a chat channel. Its title is the email's subject."""
    report = compare_per_day(report)
    lead, figures = f"The figures are {'final' if report.final else 'provisional'}.", []
    if teams := _rank_teams(report):
        lead += f" The largest lines, in {teams.unit}:"
        figures = [
            (entry.name, "unpriced" if entry.amount is None else fixed_text(entry.amount))
            for entry in teams.entries[:_MAX_ITEMS]
        ]
    notes = [f"Revision {each.number}: {each.changes[0].message}" for each in report.revisions[-1:]]
    notes += [f"Warning: {notice.message}" for notice in report.notices if notice.level != "note"][:2]
    notes += [f"Finding: {finding.title}. {finding.evidence}" for finding in report.findings[:3]]
    return Message(title=_title(report) + _subject_suffix(report), lead=lead, figures=figures, notes=notes)


def _title(report: PeriodReport) -> str:
    clusters = join_names(row.cluster for row in report.coverage.clusters) or "kube-census"
    title = escape_unprintable(f"{clusters}: {_TITLES[report.kind].format(report.first_day)}")
    return f"{title}, revision {report.revision}" if report.revision else title


def _rank_teams(report: PeriodReport) -> Ranking | None:
    return next((ranking for ranking in period_rankings(report) if ranking.title == "Teams"), None)


def _build_figures(report: PeriodReport) -> list[tuple[str, float, float, float | None]]:
    """Return each resource's label, hours, estimated hours and change."""
    hours, change = report.totals, report.change
    if hours is None:
        return []
    return [
        ("Core-hours", hours.cpu_core_hours, hours.cpu_core_hours_estimated, change.cpu_change_fraction),
        (
            "GiB-hours",
            hours.memory_gib_hours,
            hours.memory_gib_hours_estimated,
            change.memory_change_fraction,
        ),
        ("GPU-hours", hours.gpu_hours, hours.gpu_hours_estimated, change.gpu_change_fraction),
    ]


def _subject_suffix(report: PeriodReport) -> str:
    """Give the cost, or else the hours. A subject has room for one caveat, which then stands in for the change."""
    coverage, cost = report.coverage, report.cost
    figure, caveat = "", None
    if cost:
        bound = "" if cost.fully_priced else "at least "
        figure = f", {bound}{fixed_text(cost.total_cost)} {escape_unprintable(cost.currency)}"
    if outage_count := sum(notice.code == OUTAGE_CODE for notice in report.notices):
        caveat = f"{count_text(outage_count, 'cluster')} missing"
    elif report.totals is None or coverage.fraction < 1:
        caveat = "partly observed" if any(row.observed_hours for row in coverage.clusters) else "not observed"
    if caveat or report.totals is None:
        return f"{figure} ({caveat})"
    figure = figure or f", {short_hours_text(report.totals.cpu_core_hours)} core-hours"
    change = cost.cost_change_fraction if cost else report.change.cpu_change_fraction
    previous_hours = report.period.previous.hours
    if change is None or any(row.previous_observed_hours < previous_hours - 1 for row in coverage.clusters):
        return figure
    return f"{figure} ({change_text(change)}{' a day' if report.kind == 'month' else ''})"
