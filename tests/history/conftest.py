import pytest

from report.history.db import open_database
from tests.support.command import command  # noqa: F401
from tests.support.history import History


@pytest.fixture
def history(database_url):
    """An empty history, once on SQLite and once on PostgreSQL."""
    with open_database(database_url, create=True) as database:
        yield History(database, database_url)


@pytest.fixture
def sqlite_history(tmp_path):
    """An empty history, for rules that no database can change."""
    url = f"sqlite:///{tmp_path / 'census.db'}"
    with open_database(url, create=True) as database:
        yield History(database, url)
