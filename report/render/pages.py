"""Two pages: the present of one cluster, and a period."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from report.findings.ranking import notices_not_in_findings
from report.notices import Finding, Notice
from report.render.charts import Axis
from report.render.html import page
from report.render.overview import period_rankings, snapshot_rankings
from report.tables.present import SnapshotReport
from report.tables.resources import period_resources, snapshot_resources, sum_of_known
from report.tables.trends import MAX_RECENT_RUNS, Recent, Trend, TrendRow
from report.tables.usage import PeriodReport

_DAY = timedelta(days=1)
_ABOUT_THEN = timedelta(hours=1)


def latest_page(
    present: SnapshotReport,
    notices: Sequence[Notice],
    findings: Sequence[Finding],
    recent: Recent | None,
    *,
    in_fleet: bool = False,
) -> str:
    trend = recent.trend if recent else None
    # The hour that is under way has no roll-up yet, so the snapshot itself ends the lines.
    if trend and present.complete and all(end < trend.end for _, end in trend.gaps):
        trend = replace(trend, rows=[*trend.rows, _as_trend_row(present)])
    return page(
        "latest.html",
        present=present,
        in_fleet=in_fleet,
        notices=notices_not_in_findings(notices, findings),
        findings=findings,
        resources=snapshot_resources(present.totals),
        changes=_changes(trend) if trend else {},
        rankings=snapshot_rankings(present),
        trend=trend,
        runs=recent.runs if recent else (),
        most_runs=MAX_RECENT_RUNS,
        periods=recent.periods if recent else (),
        last_day=trend and Axis(max(trend.start, trend.end - _DAY), trend.end, trend.time_zone),
    )


def period_page(usage: PeriodReport) -> str:
    return page(
        "period.html", usage=usage, resources=period_resources(usage), rankings=period_rankings(usage)
    )


def _as_trend_row(present: SnapshotReport) -> TrendRow:
    totals = present.totals
    used_bytes = sum_of_known(node.memory_usage_bytes for node in present.nodes)
    return TrendRow(
        cluster=present.cluster,
        at=present.taken_at,
        cpu_request_cores=totals.size.cpu_request_cores,
        memory_request_bytes=totals.size.memory_request_bytes,
        gpu_request=totals.size.gpu_request,
        cpu_allocatable_cores=totals.cpu_allocatable_cores,
        memory_allocatable_bytes=totals.memory_allocatable_bytes,
        gpu_allocatable=totals.gpu_allocatable,
        cpu_used_cores=sum_of_known(node.cpu_usage_cores for node in present.nodes),
        memory_used_bytes=None if used_bytes is None else round(used_bytes),
    )


def _changes(trend: Trend) -> dict[str, float]:
    """Of each resource's requests now, against the hour nearest to a day ago."""
    if not trend.rows or trend.rows[-1].at < trend.end:
        return {}
    now, then = trend.rows[-1], min(trend.rows, key=lambda row: abs(trend.end - _DAY - row.at))
    if abs(trend.end - _DAY - then.at) > _ABOUT_THEN:
        return {}
    columns = {"cpu": "cpu_request_cores", "memory": "memory_request_bytes", "gpu": "gpu_request"}
    pairs = {name: (getattr(now, column), getattr(then, column)) for name, column in columns.items()}
    return {name: new / old - 1 for name, (new, old) in pairs.items() if old and new is not None}
