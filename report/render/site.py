"""Render the page at the output's root, and the bar by which a period's page links to others."""

from collections.abc import Mapping
from datetime import date

from report.accounting.statement import is_same_amount
from report.render.html import render_template
from report.render.team_chart import Column, build_team_chart
from report.tables.period import WELL_OBSERVED, Statement
from report.tables.period.changes import per_day_change
from report.tables.site import ListedReport, PageLinks, SiteIndex

_MAX_COLUMNS = {"day": 62, "week": 53, "month": 36}


def render_index(index: SiteIndex) -> bytes:
    """Render the list of all reports, with charts of the lines of their statements."""
    charts = []
    for kind, limit in _MAX_COLUMNS.items():
        reports = index.of_kind(kind)
        if len(reports) > 1:
            unit = _unit(reports[-1])
            by_start = {report.period.start: report for report in reports if _unit(report) == unit}
            periods = [reports[-1].period]
            while len(periods) < limit and periods[0].start > reports[0].period.start:
                periods.insert(0, periods[0].previous)
            columns = [_column(period.first_day, by_start.get(period.start)) for period in periods]
            charts.append(build_team_chart(columns, kind, unit))
    final_costs = {report.folder: report.cost for report in index.reports if report.final and report.cost}
    return render_template(
        "index.html",
        index=index,
        team_charts=[chart for chart in charts if chart],
        changes={report.folder: _change(report, final_costs) for report in index.reports},
    ).encode()


def render_bar(folder: str, links: PageLinks) -> str:
    """Return the bar of the period that is in this folder."""
    if not links.index:
        return ""
    first_days = {
        other: date.fromisoformat(other.partition("/")[2])
        for other in (links.previous, links.next, *links.within, *links.days)
        if other
    }
    kind = folder.partition("/")[0]
    return render_template("period/links.html", kind=kind, links=links, first_days=first_days) + "\n"


def _unit(report: ListedReport) -> str:
    return report.cost.currency if report.cost else "core-hours"


def _column(first_day: date, report: ListedReport | None) -> Column:
    if report is None:
        return Column(first_day, None)
    is_partial = report.observed_fraction < WELL_OBSERVED or bool(
        report.cost and not report.cost.fully_priced
    )
    return Column(first_day, report.by_team, is_partial, f"{report.folder}/index.html")


def _change(report: ListedReport, final_costs: Mapping[str, Statement]) -> float | None:
    """A list has no room for caveats, so it has a change only where that needs none."""
    compared = report.cost.previous_total_cost if report.cost else None
    listed = final_costs.get(report.period.previous.folder) if compared is not None else None
    if compared is not None and listed and not is_same_amount(compared, listed.total_cost):
        return None  # Only one of the two was revised, so the change would contradict the totals beside it.
    fraction = report.cost.cost_change_fraction if report.cost else report.cpu_change_fraction
    return per_day_change(fraction, report.kind, report.first_day) if report.previous_is_comparable else None
