"""Compiled templates, kept beside Python's own bytecode and on its terms. Compiling takes as long as rendering.

Pages from the Jinja2 templates.

Two pages: the present of one cluster, and a period.
"""

import base64
import hashlib
import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from importlib.util import cache_from_source
from operator import attrgetter
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket, FileSystemBytecodeCache
from jinja2.runtime import Context
from markupsafe import Markup
from msgspec.structs import replace

from report import formatting as units
from report.findings import notices_not_in_findings
from report.notices import Finding, Notice
from report.render import cells, charts, heat_map, overview
from report.render import charts as timeline
from report.render.charts import Axis
from report.render.overview import period_rankings, snapshot_rankings
from report.tables.period import PeriodReport
from report.tables.resources import period_resources, snapshot_resources, sum_of_known
from report.tables.snapshot import SnapshotReport
from report.tables.trends import MAX_RECENT_RUNS, Recent, Trend, TrendRow


class CompiledTemplates(FileSystemBytecodeCache):
    """Jinja2 checks the template's text and the Python version. `options` stands for all else that counts."""

    def __init__(self, options: str) -> None:
        self._options = f"{jinja2.__version__} {options}"
        super().__init__(str(Path(cache_from_source(__file__)).parent), "template-%s.jinja")

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        """Without the file's path, since a package is built in one place and run in another."""
        return super().get_cache_key(f"{name} {sys.implementation.cache_tag} {self._options}")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # A damaged file can raise anything; the template is then compiled.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)
                # An image is built by one user and run by another.
                Path(self.directory, self.pattern % bucket.key).chmod(0o644)


MAX_PAGE_BYTES = 5_000_000
# Long names and messages can outgrow the limit, so a page that does is made again with shorter tables.
_TABLE_ROWS = (500, 150, 40, 10)
_SCOPES = {"_loop_vars", "_block_vars"}  # Jinja2 adds these to calls, for functions that take the context.
_COMPILER_OPTIONS: dict[str, Any] = {
    "autoescape": True,
    "trim_blocks": True,
    "lstrip_blocks": True,
    "optimized": False,  # Folding constants takes longer than a page's one rendering gains.
}


def page(template: str, **context: object) -> str:
    for rows in _TABLE_ROWS:
        text = _environment(rows).get_template(template).render(context)
        if len(text.encode()) < MAX_PAGE_BYTES:
            break
    return text


def compile_latest_page() -> None:
    """Optional. It takes as long as rendering does, and can be done while the job waits for the cluster."""
    environment = _environment(_TABLE_ROWS[0])
    for name in environment.list_templates(["html"]):
        if not name.startswith(("period", "mail", "fleet")):
            environment.get_template(name)


def _largest(rows: Iterable[Any], *columns: str) -> list[Any]:
    """By the first column, then the next; unknown comes last."""
    ordered = list(rows)
    for get in map(attrgetter, reversed(columns)):
        ordered.sort(key=lambda row: math.inf if (value := get(row)) is None else -value)
    return ordered


class _Context(Context):
    def call(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """Finding out whether a function wants the context takes longer than most cells do."""
        if type(function) is cells.Remembered and options.keys() <= _SCOPES:
            return function(*arguments)
        return super().call(function, *arguments, **options)


def _inline(path: Path) -> dict[str, str]:
    text = path.read_text(encoding="utf-8")
    return {"text": Markup(text), "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


@cache
def _environment(max_table_rows: int) -> jinja2.Environment:
    package = Path(__file__).parents[1]
    # A wheel has the templates inside the package; a checkout has them beside it.
    folder = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        bytecode_cache=CompiledTemplates(repr(_COMPILER_OPTIONS)),
        **_COMPILER_OPTIONS,
    )
    environment.context_class = _Context
    environment.filters |= {
        "number": units.number_text,
        "fixed": units.fixed_text,
        "bytes": units.bytes_text,
        "percent": units.percent_text,
        "duration": units.duration_text,
        "time": units.time_text,
        "count": units.count_text,
        "observed": units.hours_observed_text,
        "change": units.change_text,
        "local": units.local_time_text,
        "largest": _largest,
        "width": charts.width,
        "sparkline": charts.sparkline,
        "trend_charts": charts.trend_charts,
        "timeline": timeline.timeline_of,
        "heat": heat_map.heat,
        "fullness": heat_map.fullness,
        "by_concern": heat_map.by_concern,
        "pools": heat_map.pools_of,
        "period_title": overview.period_title,
    }
    environment.tests["sick"] = heat_map.is_sick
    environment.globals |= {
        "max_table_rows": max_table_rows,
        "style": _inline(folder / "report.css"),
        "script": _inline(folder / "report.js"),
        "cells": cells,
        "Axis": charts.Axis,
    }
    return environment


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
