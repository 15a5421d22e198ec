"""Pages from the Jinja2 templates."""

import base64
import hashlib
import math
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import jinja2
from jinja2.runtime import Context
from markupsafe import Markup

from report import units
from report.render import cells, charts, heat_map, overview, timeline
from report.render.compiled import CompiledTemplates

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
