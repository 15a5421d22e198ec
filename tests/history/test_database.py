"""Migrations, transactions, concurrent writers, read-only queries and copying."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect, select, text

from report.errors import HistoryError
from report.history import migrations
from report.history.admin import copy_history
from report.history.db import connect, open_database, parse_location
from report.history.schema import metadata
from tests.support.builders import listing, minutes, namespace, node, pod, stamp
from tests.support.history import DAY, History
from tests.support.spark import application, driver

pytestmark = pytest.mark.slow

SERVICE = pod("service", requests={"cpu": "1"})
# This run kills itself after the statement that its second argument starts.
KILLED_RUN = """
import os, signal, sys, sqlalchemy, report
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
report.run(database=sys.argv[1], from_file="dump.json", complete=True, cluster="test", at=sys.argv[3])
"""


def contents(database):
    with database.read_transaction() as connection:
        return {
            table.name: sorted(connection.execute(select(table)), key=repr)
            for table in metadata.sorted_tables
        }


def layout(connection):
    inspector = inspect(connection)

    def describe(table):
        # A migration can only append a column, and no query depends on the order of a table's columns.
        columns = {
            column["name"]: column | {"type": str(column["type"])} for column in inspector.get_columns(table)
        }
        indexes = [
            index
            | {"dialect_options": {name: str(value) for name, value in index["dialect_options"].items()}}
            for index in inspector.get_indexes(table)
        ]
        keys = (
            inspector.get_pk_constraint(table),
            inspector.get_foreign_keys(table),
            inspector.get_unique_constraints(table),
        )
        return (
            columns,
            indexes,
            keys,
            inspector.get_table_options(table) if connection.dialect.name == "sqlite" else {},
        )

    version = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return version, {table: describe(table) for table in inspector.get_table_names()}


class RollBack(Exception):
    pass


def test_the_migrations_make_the_same_tables_as_a_new_database_gets(database_url):
    def made_by(create_tables):
        def work(connection):
            create_tables(connection)
            raise RollBack(layout(connection))

        database = connect(parse_location(database_url), create=True, query_timeout_seconds=None)
        with closing(database), pytest.raises(RollBack) as raised:
            database.write_transaction(work)
        return raised.value.args[0]

    version, tables = made_by(migrations.run_migrations)
    assert tables.keys() == {"alembic_version", *metadata.tables}
    assert made_by(migrations.upgrade) == (version, tables)


def test_a_newer_database_is_rejected_untouched(history):
    history.snapshot(0, SERVICE)
    history.database.write_transaction(
        lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '0999'"))
    )
    before = contents(history.database)

    with (
        pytest.raises(HistoryError, match=r"'0999'.*Upgrade kube-census"),
        open_database(history.url, create=True),
    ):
        pass
    assert contents(history.database) == before


def run_until_killed(url, folder, *, at, statement):
    cluster = [namespace("kube-system", uid="uid-of-test"), node(), pod("new", requests={"cpu": "9"})]
    (folder / "dump.json").write_text(json.dumps(listing(cluster)))
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    process = subprocess.run(
        [sys.executable, "-c", KILLED_RUN, url, statement, stamp(at)], cwd=folder, env=environment
    )
    assert process.returncode == -signal.SIGKILL


def test_a_kill_inside_a_snapshot_leaves_the_last_good_state(history, tmp_path):
    history.snapshot_series(0, 5, SERVICE)
    before = contents(history.database)
    run_until_killed(history.url, tmp_path, at=minutes(10), statement="INSERT INTO census_latest")

    assert contents(history.database) == before
    history.snapshot(15, SERVICE)
    assert history.core_minutes() == (15, 0)


def test_a_kill_inside_the_first_migration_leaves_a_database_that_migrates(database_url, tmp_path):
    run_until_killed(database_url, tmp_path, at=minutes(0), statement="\nCREATE TABLE census_runs")

    with open_database(database_url, create=True) as database:
        assert History(database, database_url).snapshot(0).is_new


def test_concurrent_runs_on_a_new_database_count_nothing_twice(database_url):
    def run(minute):
        with open_database(database_url, create=True) as database:
            return History(database, database_url).snapshot(minute, SERVICE).is_new

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(run, [0] * 6)) == [False] * 5 + [True]
        stored = sum(pool.map(run, [5, 5, 10, 10, 15, 15]))

    with open_database(database_url, create=False) as database:
        history = History(database, database_url)
        assert history.rows("SELECT COUNT(*) FROM snapshots") == [(1 + stored,)]
        assert history.rows("SELECT COUNT(*) FROM pod_lifetimes") == [(1,)]
        assert history.core_minutes() == (15, 0)


def test_the_hint_in_a_database_error_follows_the_error_code_and_not_the_wording(history):
    with pytest.raises(HistoryError, match="clock") as raised:
        history.database.write_transaction(lambda connection: connection.execute(text("SELECT clock")))

    assert "holds a lock" not in str(raised.value)


def test_a_block_that_postgresql_cannot_read_is_not_blamed_on_a_lock(postgres_url):
    failure = (
        "DO $$ BEGIN RAISE 'could not read block 7 in file \"base/5/1259\"' USING ERRCODE = 'XX001'; END $$"
    )
    with open_database(postgres_url, create=True) as database, pytest.raises(HistoryError) as raised:
        database.write_transaction(lambda connection: connection.exec_driver_sql(failure))

    assert str(raised.value).endswith(
        'could not read block 7 in file "base/5/1259". Check its disk, and restore the database from a backup.'
    )


def test_only_the_booleans_of_the_views_are_printed_as_booleans(history):
    history.snapshot(0, SERVICE)

    def types(sql):
        return [type(cell) for cell in history.rows(sql)[0]]

    assert types("SELECT COUNT(*) AS ready, 0 AS final, COUNT(*) cordoned FROM node_history") == [int] * 3
    assert types("SELECT 1 ready FROM node_history WHERE ready") == [int]
    assert types('SELECT COUNT(*) AS "ready" FROM node_history WHERE ready') == [int]
    assert types("SELECT pod_count whole FROM snapshots") == [int]
    assert types("SELECT n.ready AS ready, cordoned, COUNT(*) FROM node_history n GROUP BY 1, 2") == [
        bool,
        bool,
        int,
    ]
    assert types("WITH pods AS (SELECT * FROM pod_lifetimes) SELECT seen FROM pods") == [bool]


def test_amounts_beyond_64_bits_break_no_view(history):
    huge = {
        "cpu": "9223372036854775",
        "memory": "8Ei",
        "ephemeral-storage": "8Ei",
        "nvidia.com/gpu": str(2**63 - 1),
    }
    pods = [
        pod("small", requests={"cpu": "1", "memory": "1Gi", "nvidia.com/gpu": "1"}),
        pod("waiting", node=None, requests=huge),
        pod("held", namespace="other", node="huge", requests=huge),
    ]
    history.settings = {"currency": "USD", "rates": {"core_hour": 0, "gib_hour": 0, "gpu_hour": 0}}
    nodes = [node(), node("huge", allocatable=huge), node("huge-too", allocatable=huge)]
    for minute in (0, 5, 65, 3 * DAY):
        history.snapshot(minute, *pods, nodes=nodes)

    with history.database.read_transaction() as connection:
        views = [name for name in inspect(connection).get_view_names() if not name.startswith("census_")]
    assert sum(len(history.rows(f"SELECT * FROM {view}")) for view in views) > len(views)
    committed = (
        "SELECT DISTINCT committed_memory_bytes, committed_gpu FROM namespace_history WHERE namespace = "
    )
    assert history.rows(f"{committed} 'default'") == [(None, None)]
    assert history.rows(f"{committed} 'other'") == [(2**63 - 1, 2**63 - 1)]
    assert history.usage(0, DAY).totals.cpu_core_hours > 0


WRITES = [
    "DELETE FROM census_snapshots",
    "DROP VIEW snapshots",
    "CREATE TABLE mine (a int)",
    "CREATE TEMP TABLE mine (a int)",
    "SELECT 1; DELETE FROM census_snapshots",
    "SELECT 1; COMMIT; DELETE FROM census_snapshots",
    "COMMIT; DELETE FROM census_snapshots",
    "WITH gone AS (DELETE FROM census_snapshots RETURNING 1) SELECT * FROM gone",
    "WITH one AS (SELECT 1) DELETE FROM census_snapshots",
    "SELECT * INTO mine FROM snapshots",
    "SELECT nextval('census_snapshots_id_seq')",
    "EXPLAIN ANALYZE DELETE FROM census_snapshots",
    "PRAGMA user_version = 7",
    "ATTACH '{folder}/other.db' AS other",
    "VACUUM INTO '{folder}/other.db'",
    "COPY (SELECT 1) TO '{folder}/other.db'",
    "",
]


def test_a_query_cannot_write(history, tmp_path):
    history.snapshot(0, SERVICE)
    before = contents(history.database)

    for sql in WRITES:
        with pytest.raises(HistoryError, match="read-only"):
            history.query(sql.format(folder=tmp_path))
    assert contents(history.database) == before
    with history.database.read_transaction() as connection:
        assert not inspect(connection).has_table("mine")
    assert not (tmp_path / "other.db").exists()
    assert history.snapshot(5).is_new


def test_a_query_is_taken_as_written_and_returns_the_same_values_on_both_databases(history):
    history.snapshot(0, SERVICE)
    sql = """-- a comment
        SELECT taken_at, complete, SUM(pod_count) AS n, 1.5 AS n, '100% :of ?' AS text, NULL AS unknown
        FROM snapshots WHERE cluster LIKE 't%' AND taken_at >= '2026-03-02' GROUP BY taken_at, complete;"""

    assert history.query(sql) == [
        {
            "taken_at": "2026-03-02T12:00:00Z",
            "complete": True,
            "n": 1,
            "n_4": 1.5,
            "text": "100% :of ?",
            "unknown": None,
        }
    ]


def test_a_history_copied_to_postgresql_is_intact_and_takes_further_snapshots(tmp_path, postgres_url):
    with (
        open_database(str(tmp_path / "a.db"), create=True) as source,
        open_database(postgres_url, create=True) as target,
    ):
        old, new = History(source, None), History(target, None)
        old.snapshot(0, SERVICE)
        old.snapshot_series(
            5, 4 * DAY, SERVICE, application(submitted=1, ended=4), driver(started=1, finished=4), step=DAY
        )
        copy_history(source, target)
        assert contents(target) == contents(source)

        for history in (old, new):
            history.snapshot(
                5 * DAY, SERVICE, pod("new", namespace="new", requests={"cpu": "2"}, started=minutes(4 * DAY))
            )
        for view in (
            "daily_usage",
            "daily_nodes",
            "pod_lifetimes",
            "node_lifetimes",
            "spark_runs",
            "node_history",
            "hourly_nodes",
        ):
            rows = [
                sorted(
                    history.rows(f"SELECT * FROM {view}"),
                    key=lambda row: [str(cell) for cell in row if isinstance(cell, str)],
                )
                for history in (old, new)
            ]
            assert rows[0] == rows[1] != [], view

        with pytest.raises(HistoryError, match="holds a history already"):
            copy_history(source, target)
