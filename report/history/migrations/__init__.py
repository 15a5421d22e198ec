"""Upgrade a database to this release's format."""

import threading
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, inspect, select

from report.errors import HistoryError
from report.history.schema import metadata
from report.history.views import create_views

_ALEMBIC_LOCK = threading.Lock()  # Alembic keeps the connection in a global, which threads would share.
_MIGRATIONS = Path(__file__).parent
# A file is named after its revision: v0001_first.py is 0001.
REVISIONS = sorted(path.name[1:5] for path in (_MIGRATIONS / "versions").glob("v[0-9]*.py"))
_versions = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def stored_revision(connection: Connection) -> str | None:
    """Return the database's format, or None if it has no history. Reject a format that we do not know."""
    if not inspect(connection).has_table(_versions.name):
        return None
    revision: str | None = connection.scalar(select(_versions.c.version_num))
    if revision is not None and revision not in REVISIONS:
        raise HistoryError(
            f"The database has format {revision!r}, from a newer kube-census or another program; this one "
            f"knows up to {REVISIONS[-1]!r} and left it untouched. Upgrade kube-census, or change --database."
        )
    return revision


def upgrade(connection: Connection) -> None:
    """Create or migrate the tables, and then create the views anew."""
    if inspect(connection).has_table(_versions.name):
        run_migrations(connection)
    else:
        # An empty database gets the current tables directly. A test checks that the migrations agree.
        metadata.create_all(connection, checkfirst=False)
        _versions.create(connection)
        connection.execute(_versions.insert().values(version_num=REVISIONS[-1]))
    create_views(connection)


def run_migrations(connection: Connection) -> None:
    """Apply the migrations that the database lacks."""
    from alembic import command  # It is slow to import, and only a real upgrade needs it.
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC_LOCK:
        command.upgrade(config, "head")
