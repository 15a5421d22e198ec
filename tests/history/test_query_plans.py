"""SQLite's plans use indexes, since a scan of a large table would slow every run as the history grows."""

from sqlalchemy import Engine, event

from report.history.db import open_database
from report.history.views import load_macros
from tests.support.builders import pod
from tests.support.history import History


def test_sqlite_does_not_scan_every_node_for_every_pod(tmp_path):
    query = load_macros("sqlite", "seconds.sql").pod_seconds("SELECT * FROM census_days WHERE cluster_id = 1")
    with (
        open_database(str(tmp_path / "h.db"), create=True) as database,
        database.read_transaction() as connection,
    ):
        plan = [row.detail for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}")]

    joins = [step.split() for step in plan if "JOIN" in step]
    assert [words[0] for words in joins if words[1] == "hosts"] == ["SEARCH"]


def test_thousands_of_new_pods_are_looked_up_and_not_scanned_for(tmp_path):
    path, plans = str(tmp_path / "h.db"), []

    def explain(_connection, cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and len(parameters) > 1000:
            plans.extend(row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters))

    with open_database(path, create=True) as database:
        history = History(database, path)
        history.snapshot(0, pod("gone"))
        history.snapshot(5)
        event.listen(Engine, "before_cursor_execute", explain)
        try:
            history.snapshot(10, *(pod(f"pod{number}x") for number in range(5000)))
        finally:
            event.remove(Engine, "before_cursor_execute", explain)

    assert {tuple(step.split()[:2]) for step in plans} == {
        ("SEARCH", "census_pod_lifetimes"),
        ("SEARCH", "census_owners"),
    }
