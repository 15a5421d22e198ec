"""Render the pages from the Jinja templates in `templates/`.

Each kind of page has one function that prepares its context and calls `render_template`. Calculations belong in
Python (`charts`, `heat_map`, `overview`), and reach the templates through the context or as filters.
A new kind of page extends `base.html`, and takes its parts from `summary.html`, `charts.html` and `macros.html`.
"""

import base64
import hashlib
import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cache
from importlib.util import cache_from_source
from operator import attrgetter
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from msgspec.structs import replace

from report import formatting
from report.accounting.periods import SEAL_AFTER
from report.findings import notices_not_in_findings
from report.iterables import sum_of_known
from report.navigation import name_downloads
from report.notices import Finding, Notice
from report.render import cells, charts, heat_map, overview
from report.render.team_chart import chart_of_days
from report.tables.cost_rate import total_rate
from report.tables.period import PeriodReport
from report.tables.period.changes import compare_per_day
from report.tables.resources import period_resources, snapshot_resources
from report.tables.snapshot import SnapshotReport
from report.tables.trends import MAX_RECENT_RUNS, RecentHistory, Trend, TrendRow
from report.template_cache import TemplateCache

MAX_PAGE_BYTES = 5_000_000
_MAX_TABLE_ROWS = (500, 150, 40, 10)  # Each is tried in turn, until the page is small enough.
_DAY = timedelta(days=1)
_DAY_AGO_TOLERANCE = timedelta(hours=1)
_COMPILER_OPTIONS: dict[str, Any] = {
    "autoescape": True,
    "trim_blocks": True,
    "lstrip_blocks": True,
    "optimized": False,  # Folding constants takes longer than it saves in a page that is rendered once.
}


def render_latest_page(
    snapshot: SnapshotReport,
    notices: Sequence[Notice],
    findings: Sequence[Finding],
    recent: RecentHistory | None,
    *,
    in_fleet: bool = False,
) -> str:
    """Render the page of one cluster's latest snapshot. `recent` adds trends, Spark runs and links to periods."""
    trend = _extend_trend(recent.trend, snapshot) if recent and recent.trend else None
    return render_template(
        "latest.html",
        snapshot=snapshot,
        in_fleet=in_fleet,
        notices=notices_not_in_findings(notices, findings),
        findings=findings,
        resources=snapshot_resources(snapshot.totals),
        changes=_request_changes(trend) if trend else {},
        rankings=overview.snapshot_rankings([snapshot], snapshot.totals),
        trend=trend,
        runs=recent.runs if recent else (),
        max_runs=MAX_RECENT_RUNS,
        periods=recent.periods if recent else (),
        cost_rates=recent.cost_rates if recent else (),
        cost_rate=total_rate(recent.cost_rates) if recent else None,
        last_day=trend and charts.Axis(max(trend.start, trend.end - _DAY), trend.end, trend.time_zone),
    )


def render_period_page(report: PeriodReport) -> str:
    """Render the page of a day, a week, a month or a range."""
    period = report.period
    namespace_teams: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in report.workloads:
        namespace_teams[row.cluster, row.namespace].add(row.team)
    page = render_template(
        "period.html",
        report=compare_per_day(report),
        resources=period_resources(report),
        rankings=overview.period_rankings(report),
        team_chart=report.team_days and chart_of_days(report.team_days),
        namespace_teams=namespace_teams,
        is_comparable=report.coverage.is_comparable(period.previous.hours),
    )
    return name_downloads(page, period.folder)


def render_template(name: str, **context: object) -> str:
    """Render a template. If long names or messages make the result too large, retry with shorter tables."""
    for max_table_rows in _MAX_TABLE_ROWS:
        text = _build_environment(max_table_rows).get_template(name).render(context)
        if len(text.encode()) < MAX_PAGE_BYTES:
            break
    return text


def compile_latest_page() -> None:
    """Compile the templates of `render_latest_page` into the cache. The job and the Dockerfile call this."""
    environment = _build_environment(_MAX_TABLE_ROWS[0])
    for name in environment.list_templates(["html"]):
        if not name.startswith(("period", "mail", "fleet", "team", "index")):
            environment.get_template(name)


@cache
def _build_environment(max_table_rows: int) -> jinja2.Environment:
    package = Path(__file__).parents[1]
    # A wheel has the templates inside the package, and a checkout has them beside it.
    folder = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    pycache = Path(cache_from_source(__file__)).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        bytecode_cache=TemplateCache(pycache, _COMPILER_OPTIONS),
        **_COMPILER_OPTIONS,
    )
    environment.filters |= {cell.__name__: cell for cell in cells.FILTERS}
    environment.filters |= {
        "number": formatting.number_text,
        "fixed": formatting.fixed_text,
        "hours": formatting.hours_text,
        "short_hours": formatting.short_hours_text,
        "signed": formatting.signed_text,
        "cores": formatting.cores_text,
        "bytes": formatting.bytes_text,
        "percent": formatting.percent_text,
        "duration": formatting.duration_text,
        "utc_time": formatting.time_text,
        "count": formatting.count_text,
        "hours_observed": formatting.hours_observed_text,
        "change": formatting.change_text,
        "local_time": formatting.local_time_text,
        "printable": formatting.escape_unprintable,
        "largest_first": _sort_largest_first,
        "svg_percent": charts.svg_percent,
        "sparkline_paths": charts.sparkline_paths,
        "line_charts": charts.build_line_charts,
        "timeline": charts.build_timeline,
        "heat_class": heat_map.heat_class,
        "fullness": heat_map.fullness,
        "worst_first": heat_map.sort_worst_first,
        "group_by_pool": heat_map.group_by_pool,
        "period_title": overview.period_title,
        "period_before": overview.period_before,
    }
    environment.tests["unhealthy"] = heat_map.is_unhealthy
    environment.tests["failure"] = lambda state: "FAIL" in state
    environment.globals |= {
        "max_table_rows": max_table_rows,
        "style": _read_asset(folder / "report.css"),
        "script": _read_asset(folder / "report.js"),
        "seal_after": timedelta(seconds=SEAL_AFTER),
        "Axis": charts.Axis,
    }
    return environment


def _read_asset(path: Path) -> dict[str, str]:
    """Return a file's text to inline, and its hash for the content security policy."""
    text = path.read_text(encoding="utf-8")
    return {"text": Markup(text), "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


def _sort_largest_first(rows: Iterable[Any], *columns: str, limit: int | None = None) -> list[Any]:
    """Sort rows by the first column, and ties by the next. Unknown values come last. With a `limit`, keep no more."""
    getters = list(map(attrgetter, columns))

    def rank(row: Any) -> list[float]:
        return [math.inf if (cell := get(row)) is None else -cell for get in getters]

    return sorted(rows, key=rank) if limit is None else heapq.nsmallest(limit, rows, key=rank)


def _extend_trend(trend: Trend, snapshot: SnapshotReport) -> Trend:
    """End a trend with the snapshot's own figures, because the current hour has no roll-up yet."""
    ends_in_gap = any(gap_end >= trend.end for _, gap_end in trend.gaps)
    if ends_in_gap or not snapshot.complete:
        return trend
    totals = snapshot.totals
    used_bytes = sum_of_known(node.memory_usage_bytes for node in snapshot.nodes)
    last_row = TrendRow(
        cluster=snapshot.cluster,
        at=snapshot.taken_at,
        cpu_request_cores=totals.size.cpu_request_cores,
        memory_request_bytes=totals.size.memory_request_bytes,
        gpu_request=totals.size.gpu_request,
        cpu_allocatable_cores=totals.cpu_allocatable_cores,
        memory_allocatable_bytes=totals.memory_allocatable_bytes,
        gpu_allocatable=totals.gpu_allocatable,
        cpu_used_cores=sum_of_known(node.cpu_usage_cores for node in snapshot.nodes),
        memory_used_bytes=None if used_bytes is None else round(used_bytes),
    )
    return replace(trend, rows=[*trend.rows, last_row])


def _request_changes(trend: Trend) -> dict[str, float]:
    """Return by what fraction each resource's requests changed since the hour that is nearest to a day ago."""
    if not trend.rows or trend.rows[-1].at < trend.end:
        return {}
    day_ago = trend.end - _DAY
    now, before = trend.rows[-1], min(trend.rows, key=lambda row: abs(row.at - day_ago))
    if abs(before.at - day_ago) > _DAY_AGO_TOLERANCE:
        return {}
    requests = {
        "cpu": (now.cpu_request_cores, before.cpu_request_cores),
        "memory": (now.memory_request_bytes, before.memory_request_bytes),
        "gpu": (now.gpu_request, before.gpu_request),
    }
    return {resource: new / old - 1 for resource, (new, old) in requests.items() if old and new is not None}
