"""The words of a period's mail: subject, text and HTML, from the figures that the page shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from report.formatting import change_text, count_text, escape_unprintable, join_names, number_text
from report.render.html import page
from report.render.overview import period_rankings
from report.tables.fleet import OUTAGE
from report.tables.period import PeriodReport

PAGE = "index.html"
_TOP = 5
_TITLES = {"day": "usage on {}", "week": "usage in the week of {}", "month": "usage in the month from {}"}


@dataclass(frozen=True, kw_only=True)
class ReportLinks:
    """How the reader gets to the whole report."""

    urls: Mapping[str, str]  # By file name.
    expires_at: datetime | None
    short_lived: bool
    attached: Sequence[str]
    too_large: Sequence[str]
    stored_at: str


@dataclass(frozen=True, kw_only=True)
class EmailBody:
    subject: str
    text: str
    html: str


def render_email(usage: PeriodReport, access: ReportLinks) -> EmailBody:
    clusters = join_names(found.cluster for found in usage.coverage.clusters) or "kube-census"
    title = escape_unprintable(f"{clusters}: {_TITLES[usage.kind].format(usage.first_day)}")
    outages = [notice.message for notice in usage.notices if notice.code == OUTAGE]
    headline = f" ({count_text(len(outages), 'cluster')} missing)" if outages else _headline(usage)
    context = {
        "title": title,
        "usage": usage,
        "access": access,
        "teams": next((found for found in period_rankings(usage) if found.title == "Teams"), None),
        "figures": _figures(usage),
        "outages": outages,
        "warnings": [
            found.message for found in usage.notices if found.level != "note" and found.code != OUTAGE
        ],
        "namespaces": sorted(usage.namespaces, key=lambda row: -row.hours.cpu_core_hours)[:_TOP],
        "page_url": access.urls.get(PAGE),
        "file_urls": {name: url for name, url in access.urls.items() if name != PAGE},
        "top": _TOP,
        "line": escape_unprintable,  # In plain text, a line break in a name could pass for a line of ours.
    }
    return EmailBody(
        subject=title + headline, text=page("mail.txt", **context), html=page("mail.html", **context)
    )


def _figures(usage: PeriodReport) -> list[tuple[str, float, float, float | None]]:
    """Label, hours, the estimated part of them, and the change."""
    hours, change = usage.totals, usage.change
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


def _headline(usage: PeriodReport) -> str:
    """A subject has no room for caveats, so it gives figures only for a period that needs none."""
    if usage.totals is None or usage.coverage.fraction < 1:
        is_observed = any(found.observed_hours for found in usage.coverage.clusters)
        return " (partly observed)" if is_observed else " (not observed)"
    change = usage.change.cpu_change_fraction
    is_fair = all(
        found.previous_observed_hours >= found.observed_hours - 1 for found in usage.coverage.clusters
    )
    against = f" ({change_text(change)})" if change is not None and is_fair else ""
    return f", {number_text(usage.totals.cpu_core_hours, 2)} core-hours{against}"
