"""SQLite's plans use indexes, since a scan of a large table would slow every run as the history grows."""

import json
import re
from collections import defaultdict
from contextlib import contextmanager

from sqlalchemy import Engine, event, inspect

import report
from report.history.db import open_database
from tests.support.billing import machine, priced, team_pod
from tests.support.builders import pod
from tests.support.history import History


@contextmanager
def explained(applies=lambda _parameters: True):
    """Yield a list that gets the loops of each query that is run, outermost first, as (verb, table) pairs."""
    joins = []

    def explain(_connection, cursor, statement, parameters, _context, is_many):
        if not is_many and re.search(r"\bSELECT\b", statement) and applies(parameters):
            loops = defaultdict(list)
            for _, parent, _, step in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters):
                if step.startswith(("SCAN", "SEARCH")):
                    loops[parent].append(tuple(step.split()[:2]))
            joins.extend(loops.values())

    event.listen(Engine, "before_cursor_execute", explain)
    try:
        yield joins
    finally:
        event.remove(Engine, "before_cursor_execute", explain)


def test_no_job_or_view_scans_a_large_result_for_each_row_of_another(tmp_path):
    dump, path = tmp_path / "dump.json", tmp_path / "h.db"
    dump.write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [machine(), team_pod("a", "a")]})
    )
    settings = priced(cluster="lab", from_file=dump, complete=True, database=path, output=tmp_path / "out")

    with explained() as joins:
        for day in (2, 6):  # The second run seals a day, and reports both sealed and unsealed ones.
            report.run(at=f"2026-03-0{day}T10:00:00Z", periods=["day"], **settings)
        assert not any(("SCAN", "lifetime") in loops for loops in joins)
        with open_database(str(path), create=False) as database, database.read_transaction() as connection:
            for view in inspect(connection).get_view_names():
                connection.exec_driver_sql(f"SELECT * FROM {view} LIMIT 0")

    inner_loops = {step for loops in joins for step in loops[1:]}
    assert ("SEARCH", "hosts") in inner_loops
    # These are the day of the cost rate, a day's own rows, the invoices, and two values of SQLite's.
    small = {"day", "result", "invoice", "pragma_freelist_count", "pragma_page_count"}
    assert {table for verb, table in inner_loops if verb == "SCAN"} - small == set()


def test_thousands_of_new_pods_are_looked_up_and_not_scanned_for(tmp_path):
    path = str(tmp_path / "h.db")
    with open_database(path, create=True) as database:
        history = History(database, path)
        history.snapshot(0, pod("gone"))
        history.snapshot(5)
        with explained(lambda parameters: len(parameters) > 1000) as joins:
            history.snapshot(10, *(pod(f"pod{number}x") for number in range(5000)))

    assert {step for loops in joins for step in loops} == {
        ("SEARCH", "census_pod_lifetimes"),
        ("SEARCH", "census_owners"),
    }
