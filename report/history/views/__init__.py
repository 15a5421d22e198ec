"""Create the views from the SQL templates in `sql/`, and load the macros that other queries share with them.

The templates are PostgreSQL's SQL with Jinja macros, and docs/views/ has them expanded for each database. Only our
own names and numbers go into their text: values from users and clusters never do.

Views without the `census_` prefix are public, and keep their names and columns. All views are created again after
every migration. PostgreSQL replaces them in place, which keeps users' grants and views but allows new columns only
at the end.
"""

import re
import textwrap
from collections.abc import Iterable
from functools import cache, partial
from importlib.util import cache_from_source
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from report.accounting.lifetimes import OPEN
from report.accounting.outcomes import LOSS_REASONS
from report.accounting.team_rules import IDLE, SHARED
from report.history.figures import ADDED_FIGURES, FIGURES, ORIGINAL_FIGURES, Figure
from report.history.schema import metadata
from report.tables.runs import RunOutcome
from report.workloads.spark.states import FAILURES, SUCCESSES

if TYPE_CHECKING:
    import jinja2

# These stand in the daily tables in place of a node class's id.
NO_NODE = 0  # Estimated Spark pods, and pods on a node that no snapshot listed that day.
FARGATE = -1
AUTOPILOT = -2
STOPPED = -3  # Pods that stay bound to a stopped machine.
VOLUME = -4  # This one is never stored.
UNSIZED = -5  # Pods whose accelerators are unknown.

# Each priced resource, the name of its public rate, and how many of its stored seconds make that rate's hour.
_RATES = (("cpu", "core_hour", 3600 * 1000), ("memory", "gib_hour", 3600 * 1024), ("gpu", "gpu_hour", 3600))

# Each file may use the views of those before it.
_VIEW_FILES = (
    "internal_views.sql",
    "sample_views.sql",
    "usage_views.sql",
    "cost_views.sql",
    "settings_views.sql",
)

# All that SQLite spells differently. Its MAX and MIN treat NULL differently, so pass no NULL to GREATEST or LEAST.
_SQLITE_SPELLING = {
    r"GREATEST\(": "MAX(",
    r"LEAST\(": "MIN(",
    r"to_timestamp\((.+?)\) AS ": r"strftime('%Y-%m-%dT%H:%M:%SZ', \1, 'unixepoch') AS ",
    r"CREATE OR REPLACE VIEW (.+?) AS": r"DROP VIEW IF EXISTS \1;\nCREATE VIEW \1 AS",
}


def create_views(connection: Connection) -> None:
    """Create or replace every view."""
    for statement in build_view_script(connection.dialect.name).removesuffix(";\n").split(";\n"):
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def build_view_script(dialect: str) -> str:
    """Return the statements that create every view on `sqlite` or `postgresql`."""
    script = "\n\n".join(_environment(dialect).get_template(name).render().strip() for name in _VIEW_FILES)
    return re.sub(r"(?m)^ +\n", "", script) + "\n"  # An expression that is empty leaves a line of spaces.


def load_macros(dialect: str, filename: str) -> Any:
    """Return a template's macros, as the methods of an object. Each returns SQL text."""
    return _environment(dialect).get_template(filename).module


def list_columns(table: str) -> str:
    """Return a table's column names as a select list, so that no UNION or INSERT depends on their order."""
    return textwrap.fill(", ".join(metadata.tables[table].c.keys()), width=100)


def _each_figure(pattern: str, figures: Iterable[Figure] = FIGURES) -> str:
    """Return a select list that repeats `pattern` for each figure, such as "SUM({seconds}) AS {seconds}"."""
    return ",\n".join(pattern.format(**figure._asdict()) for figure in figures)


def _append_added_figures(pattern: str) -> str:
    """Continue a select list with the added figures."""
    return f", {_each_figure(pattern, ADDED_FIGURES)}" if ADDED_FIGURES else ""


def _read_template(dialect: str, filename: str) -> str:
    source = (Path(__file__).parent / "sql" / filename).read_text(encoding="utf-8")
    if dialect == "sqlite":
        for pattern, replacement in _SQLITE_SPELLING.items():
            source = re.sub(pattern, replacement, source)
    # The rest only lays the expanded SQL out for reading. A subquery "({{ ... }})" gets lines of its own, and an
    # expression that begins a line keeps that line's indentation.
    source = re.sub(r"(?m)^( *)(.*)\((\{\{ [^}]+ \}\})\)( AS \w+|,?$)", r"\1\2(\n\1    \3\n\1)\4", source)
    return re.sub(r"(?m)^( +)\{\{ (.+?) \}\}", r"\1{{ (\2) | indent('\1') }}", source)


@cache
def _environment(dialect: str) -> "jinja2.Environment":
    import jinja2  # It is slow to import, and most snapshots build no SQL from templates.

    from report.template_cache import TemplateCache

    # Folding constants takes longer than it saves.
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "optimized": False}
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(partial(_read_template, dialect)),
        undefined=jinja2.StrictUndefined,
        bytecode_cache=TemplateCache(
            Path(cache_from_source(__file__)).parent, options | {"dialect": dialect}
        ),
        **options,
    )
    environment.globals.update(
        sqlite=dialect == "sqlite",
        columns=list_columns,
        each_figure=_each_figure,
        each_original_figure=partial(_each_figure, figures=ORIGINAL_FIGURES),
        append_added_figures=_append_added_figures,
        FIGURES=FIGURES,
        OPEN=OPEN,
        NO_NODE=NO_NODE,
        FARGATE=FARGATE,
        AUTOPILOT=AUTOPILOT,
        STOPPED=STOPPED,
        UNSIZED=UNSIZED,
        VOLUME=VOLUME,
        RATES=_RATES,
        RESOURCES=[resource for resource, *_ in _RATES],
        SHARED=SHARED,
        IDLE=IDLE,
        LOSS_REASONS=LOSS_REASONS,
        OUTCOME_COLUMNS=RunOutcome.__struct_fields__,
        FAILURES=FAILURES,
        SUCCESSES=SUCCESSES,
    )
    return environment
