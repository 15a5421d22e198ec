"""Waiting for a database: a silent one ends the wait, a busy one does not, and a signal always does."""

import signal
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import text

from report.errors import DatabaseError
from report.history.admin import copy_history
from report.history.db import open_database
from report.history.db.database import Timeouts
from tests.servers.faulty_wire import answer_withheld, faulty_wire, silent
from tests.support.builders import node, pod
from tests.support.fleets import query
from tests.support.history import DAY, History

CLUSTER = [node(), pod("service", requests={"cpu": "1"})]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) FROM n"
LONGER_THAN_THE_TIMEOUT = "SELECT 7 FROM pg_sleep(2.2)"  # The timeout is 0.5 s, with a grace of 1 s.


@pytest.fixture
def wire(postgres_url):
    with faulty_wire(postgres_url) as running:
        yield running


@pytest.fixture
def postgres(wire):
    """A history behind the wire, which checks on the server after half a second of silence."""
    with open_database(wire.url, create=True, timeouts=Timeouts(silence_seconds=0.5)) as database:
        yield History(database, wire.url)


@contextmanager
def gives_up(wire):
    with pytest.raises(DatabaseError) as raised:
        yield
    assert str(raised.value).startswith(f"The database {wire.url} failed: no response came")
    wire.repair()


def test_a_silent_postgresql_ends_copying_rendering_and_querying_and_is_named(command, wire, postgres):
    command.run_at(0, CLUSTER, "--database", "old.db")
    with open_database("old.db", create=False) as source:
        wire.inject("INSERT INTO census_latest", silent)
        with gives_up(wire):
            copy_history(source, postgres.database)
        assert copy_history(source, postgres.database)

    wire.inject("FROM census_latest", silent)
    with open_database("new.db", create=True) as target, gives_up(wire):
        copy_history(postgres.database, target)
    wire.inject("FROM census_clusters", answer_withheld)
    with gives_up(wire):
        postgres.usage(0, DAY)
    for part in ("FETCH", "pg_stat_activity"):  # The watchdog's query gets no response either.
        wire.inject(part, silent)
    with gives_up(wire):
        postgres.query("SELECT 1")


def test_a_command_gives_up_on_a_silent_postgresql_after_the_real_timeout(command, wire):
    command.run_at(0, CLUSTER, "--database", wire.url)
    wire.inject("FETCH", silent)
    result = command("query", "SELECT 1", "--database", wire.url)

    assert result.status == 1
    assert result.error.startswith(f"The database {wire.url} failed: no response came within 30 s")


def test_a_long_query_is_waited_for_even_if_no_second_connection_is_allowed(wire, postgres):
    def refuse(relay, _data):
        fields = b"SFATAL\0C53300\0Msorry, too many clients already\0\0"
        relay.request.sendall(b"E" + (len(fields) + 4).to_bytes(4) + fields)

    def pass_on_and_refuse_others(relay, data):
        wire.inject("user\0census", refuse)
        relay.upstream.sendall(data)
        while relay.forward():
            pass

    assert postgres.rows(LONGER_THAN_THE_TIMEOUT) == [(7,)]
    wire.inject("FETCH", pass_on_and_refuse_others, times=1)
    assert postgres.rows(LONGER_THAN_THE_TIMEOUT) == [(7,)]
    assert wire.struck > 1


@contextmanager
def signalled(error, *, after):
    def stop(*_):
        raise error

    earlier = signal.signal(signal.SIGUSR1, stop)
    timer = threading.Timer(after, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    timer.start()
    try:
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, earlier)


def test_a_signal_ends_a_long_sqlite_statement_and_undoes_its_transaction(command):
    def work(connection):
        connection.execute(text("DELETE FROM census_snapshots"))
        with signalled(KeyboardInterrupt, after=0.1):
            connection.execute(text(ENDLESS))

    command.run_at(0, CLUSTER)
    with open_database("census.db", create=False) as history, pytest.raises(KeyboardInterrupt):
        history.write_transaction(work)
    with signalled(SystemExit(143), after=0.5), pytest.raises(SystemExit, match="143"):
        command("query", ENDLESS)
    assert query(command, "SELECT COUNT(*) FROM snapshots") == [(1,)]


def test_a_signal_ends_the_wait_for_a_locked_sqlite_file(command):
    command.run_at(0, CLUSTER)
    with closing(sqlite3.connect("census.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with signalled(SystemExit(143), after=0.3), pytest.raises(SystemExit, match="143"):
            command("query", "SELECT 1")


def test_a_write_larger_than_sqlites_cache_waits_for_a_reader_only_once(command):
    def work(connection):
        rows = [{"name": str(number), "value": "x" * 4000} for number in range(2000)]
        connection.execute(text("INSERT INTO census_facts VALUES (:name, :value)"), rows)

    command.run_at(0, CLUSTER)
    with closing(sqlite3.connect("census.db", check_same_thread=False)) as reader:
        reader.execute("BEGIN")
        [(before,)] = reader.execute("SELECT COUNT(*) FROM census_facts")
        with (
            open_database("census.db", create=False, timeouts=Timeouts(lock_seconds=0.3)) as history,
            pytest.raises(DatabaseError, match=r"locked.* a long query"),
        ):
            history.write_transaction(work)

        release = threading.Timer(0.5, reader.rollback)
        with open_database("census.db", create=False) as history:
            history.write_transaction(lambda connection: (work(connection), release.start()))
        release.join()
        assert reader.execute("SELECT COUNT(*) FROM census_facts").fetchall() == [(before + 2000,)]
