"""Create the views from the templates in `sql/`. docs/views/ has their expanded SQL for each database.

Views without the `census_` prefix are public, and keep their names and columns. All views are created again after
every migration. PostgreSQL replaces them in place, which keeps users' grants and views but allows new columns only
at the end.
"""

import re

from sqlalchemy import Connection

from report.history.views.templates import render_sql

# Each file may use the views of those before it.
_VIEW_FILES = ("internal_views.sql", "sample_views.sql", "usage_views.sql", "cost_views.sql")


def create_views(connection: Connection) -> None:
    """Create or replace every view."""
    for statement in build_view_script(connection.dialect.name).removesuffix(";\n").split(";\n"):
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def build_view_script(dialect: str) -> str:
    """Return the statements that create every view on `sqlite` or `postgresql`."""
    script = "\n\n".join(render_sql(dialect, filename).strip() for filename in _VIEW_FILES)
    return re.sub(r"(?m)^ +\n", "", script) + "\n"  # An expression that is empty leaves a line of spaces.
