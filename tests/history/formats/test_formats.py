"""A database that an earlier release wrote opens intact, and takes further snapshots."""

import gzip
import json

import pytest
from sqlalchemy import inspect

from report.history.admin import copy_history
from report.history.db import open_database
from report.history.migrations import REVISIONS
from tests.history.formats.make import FOLDER, LAST_MINUTE, SERVICE, main
from tests.support.history import History


def in_order(rows):
    return sorted(rows, key=lambda row: [cell for cell in row if isinstance(cell, str)])


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_view_shows_what_the_release_showed(revision, tmp_path, history):
    path = tmp_path / "stored.db"
    path.write_bytes(gzip.decompress((FOLDER / f"{revision}.db.gz").read_bytes()))
    with open_database(str(path), create=False) as database:
        copy_history(database, history.database)

        for opened in (History(database, str(path)), history):
            for view, rows in json.loads((FOLDER / f"{revision}.json").read_text()).items():
                actual = in_order(opened.rows(f"SELECT {', '.join(rows[0])} FROM {view}"))
                expected = in_order(tuple(row.values()) for row in rows)
                assert actual == [pytest.approx(row) for row in expected], view
            opened.snapshot(LAST_MINUTE + 5, SERVICE)
            assert opened.core_minutes("workload = 'web'") == (LAST_MINUTE + 5, 0)


def test_an_upgraded_database_has_the_views_of_a_new_one(tmp_path):
    def view_columns(path):
        with open_database(str(path), create=True) as database, database.read_transaction() as connection:
            schema = inspect(connection)
            return {
                view: [column["name"] for column in schema.get_columns(view)]
                for view in schema.get_view_names()
            }

    # The database of the newest format is not upgraded, so it keeps the views that it was made with.
    for revision in REVISIONS:
        path = tmp_path / f"{revision}.db"
        path.write_bytes(gzip.decompress((FOLDER / f"{revision}.db.gz").read_bytes()))
        assert view_columns(path) == view_columns(tmp_path / "new.db"), (
            "A change to a view needs a migration."
        )


def test_an_existing_formats_database_is_never_written_again():
    assert (FOLDER / f"{REVISIONS[-1]}.db.gz").exists(), "Run `python -m tests.history.formats.make`."
    with pytest.raises(SystemExit, match="must not change"):
        main()
