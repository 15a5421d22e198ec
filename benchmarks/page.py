"""Measure the size and CPU time of the pages, and of the trend's queries, at 5,000 nodes and 150,000 pods."""

import tempfile
import time
from functools import partial
from zoneinfo import ZoneInfo

from sqlalchemy import text

from report.accounting.periods import DAY, Period
from report.findings import snapshot_findings
from report.history.db import open_database
from report.history.read.trends import read_trend
from report.render.html import render_latest_page, render_period_page
from tests.support.history import History
from tests.support.pages import huge_snapshot, huge_week

_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 4999)"


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def render_latest(snapshot, recent):
    return render_latest_page(snapshot, [], snapshot_findings(snapshot), recent)


def fill_a_week(connection, start):
    """Insert a week of hourly roll-ups for 5,000 nodes and 2,000 namespaces."""
    figures = "sample_count, cpu_request_millis_mean, memory_request_bytes_mean, cpu_usage_millis_mean"
    for subject, count in (("node", 5000), ("namespace", 2000)):
        connection.execute(text(f"DELETE FROM census_{subject}_hours"))
        rows = f"""{_NUMBERS} INSERT INTO census_{subject}_hours (cluster_id, hour, {subject}_id, {figures})
            SELECT 1, :start + 3600 * h.i, s.i + 1, 1, s.i, s.i, s.i FROM n h, n s WHERE h.i < 168 AND s.i < {count}"""
        connection.execute(text(rows), {"start": start})


def main():
    for length in (40, 253):
        pages = {
            "latest": partial(render_latest, *huge_snapshot(length)),
            "week": partial(render_period_page, huge_week(length)),
        }
        for name, render in pages.items():
            page, seconds = timed(render)
            print(f"{name}, names of {length}: {len(page.encode()) / 1e6:.1f} MB, {seconds:.1f} s")
    with (
        tempfile.TemporaryDirectory() as folder,
        open_database(f"sqlite:///{folder}/h.db", create=True) as database,
    ):
        history = History(database, "")
        for hour in range(169):
            cluster = history.snapshot(hour * 60).cluster
        start = cluster.last_at - 7 * DAY
        database.write_transaction(partial(fill_a_week, start=start))
        with database.read_transaction() as connection:
            week = Period("range", start, cluster.last_at, ZoneInfo("UTC"))
            trend, seconds = timed(partial(read_trend, connection, cluster, week))
        print(f"a week's trend of {len(trend.rows)} hours, on SQLite: {seconds:.1f} s")


if __name__ == "__main__":
    main()
