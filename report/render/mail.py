"""Render the subject, text and HTML of a period's email, from the figures that its page shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from report.formatting import change_text, count_text, escape_unprintable, join_names, number_text
from report.render.files import PAGE_FILE
from report.render.html import render_template
from report.render.overview import period_rankings
from report.tables.fleet import OUTAGE_CODE
from report.tables.period import PeriodReport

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


@dataclass(frozen=True, kw_only=True)
class EmailBody:
    """An email's subject, and its content as plain text and as HTML."""

    subject: str
    text: str
    html: str


def render_email(report: PeriodReport, links: ReportLinks) -> EmailBody:
    """Render the email that summarizes a day, a week or a month."""
    clusters = join_names(row.cluster for row in report.coverage.clusters) or "kube-census"
    title = escape_unprintable(f"{clusters}: {_TITLES[report.kind].format(report.first_day)}")
    if report.revision:
        title += f", revision {report.revision}"
    warnings = [notice for notice in report.notices if notice.level != "note"]
    outages = [notice.message for notice in report.notices if notice.code == OUTAGE_CODE]
    context = {
        "title": title,
        "report": report,
        "links": links,
        "teams": next((ranking for ranking in period_rankings(report) if ranking.title == "Teams"), None),
        "figures": _build_figures(report),
        "outages": outages,
        "warnings": [notice.message for notice in warnings if notice.code != OUTAGE_CODE],
        "namespaces": sorted(report.namespaces, key=lambda row: -row.hours.cpu_core_hours)[:_MAX_ITEMS],
        "page_url": links.urls.get(PAGE_FILE),
        "file_urls": {name: url for name, url in links.urls.items() if name != PAGE_FILE},
        "max_items": _MAX_ITEMS,
        "max_changes": _MAX_CHANGES,
    }
    return EmailBody(
        subject=title + _subject_suffix(report, len(outages)),
        text=render_template("mail.txt", **context),
        html=render_template("mail.html", **context),
    )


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


def _subject_suffix(report: PeriodReport, outage_count: int) -> str:
    """A subject has no room for caveats, so it has figures only for a period that needs none."""
    clusters = report.coverage.clusters
    if outage_count:
        return f" ({count_text(outage_count, 'cluster')} missing)"
    if report.totals is None or report.coverage.fraction < 1:
        return " (partly observed)" if any(row.observed_hours for row in clusters) else " (not observed)"
    hours = f", {number_text(report.totals.cpu_core_hours, 2)} core-hours"
    change = report.change.cpu_change_fraction
    is_comparable = all(row.previous_observed_hours >= row.observed_hours - 1 for row in clusters)
    return f"{hours} ({change_text(change)})" if change is not None and is_comparable else hours
