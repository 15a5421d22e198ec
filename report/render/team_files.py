"""Build the files of a team's statement, and prepare the chart of its months."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import asdict, replace

from report.formatting import fixed_text
from report.navigation import name_downloads
from report.render.files import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    PAGE_FILE,
    PERIOD_TABLES,
    ReportFile,
    file_checksums,
)
from report.render.formats import json_text
from report.render.html import render_template
from report.tables.teams import MonthTotal, TeamStatement, TeamSummary, team_folder

# The other files of a period are about entire clusters.
_TEAM_FILES = (
    "usage.csv",
    "workload_usage.csv",
    "spark_runs.csv",
    "container_failures.csv",
    "recommendations.csv",
    "request_changes.csv",
    "volume_usage.csv",
    "chargeback_detail.csv",
    "chargeback.csv",
)


@dataclass(frozen=True)
class MonthBar:
    """One month of the chart. `height` is a fraction of the chart's."""

    total: MonthTotal
    amount: float | None
    label: str
    height: float


@dataclass(frozen=True)
class MonthChart:
    """A team's months, by cost or, without prices, by core-hours."""

    unit: str
    bars: Sequence[MonthBar]
    budget_height: float | None


def render_team_files(statement: TeamStatement) -> Iterator[ReportFile]:
    """Yield the files one at a time, in the order in which to publish them."""
    summary, rows = statement.summary, statement.rows
    page = render_template("team.html", summary=summary, report=rows, chart=build_month_chart(summary))
    page = name_downloads(page, team_folder(summary.team, rows.period))
    tables = (table.render(rows) for table in PERIOD_TABLES if table.name in _TEAM_FILES)
    checksums: dict[str, object] = {}
    for file in chain(tables, [(PAGE_FILE, page.encode())]):
        checksums |= file_checksums([file])
        yield file
    manifest = {"format_version": FORMAT_VERSION, **asdict(replace(summary, files=checksums))}
    manifest["findings"] = [finding.as_published() for finding in summary.findings]
    yield MANIFEST_FILE, json_text(manifest).encode()


def build_month_chart(summary: TeamSummary) -> MonthChart:
    """Scale the months and the budget to the highest of them."""
    amounts = [month.cost if summary.cost else month.cpu_core_hours for month in summary.months]
    budget = summary.budget.amount if summary.budget else None
    top = max(0, *(amount or 0 for amount in (*amounts, budget))) or 1
    return MonthChart(
        unit=summary.cost.currency if summary.cost else "core-hours",
        bars=[
            MonthBar(month, amount, _short_text(amount), max(amount or 0, 0) / top)
            for month, amount in zip(summary.months, amounts, strict=True)
        ],
        budget_height=budget and budget / top,
    )


def _short_text(amount: float | None) -> str:
    """Return about four characters, since twelve labels must fit side by side on a phone."""
    if amount is None:
        return ""
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if abs(amount) >= size * 0.9995:
            return fixed_text(amount / size, 1 if abs(amount) < 9.95 * size else 0) + suffix
    return fixed_text(amount, 1 if 0 < abs(amount) < 9.95 else 0)
