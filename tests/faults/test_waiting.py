"""Commands that wait for a database: a silent one ends them, a busy one does not, and a signal always does."""

import signal
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import text

from report.errors import DatabaseError
from report.history.db import database, open_database
from report.history.db import database as sqlite_waits
from report.history.db import timeouts as patience
from tests.servers.faulty_wire import answer_withheld, faulty_wire, silent
from tests.support.builders import node, pod
from tests.support.fleets import query
from tests.support.mail import configure

CLUSTER = [node(), pod("service", requests={"cpu": "1"})]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) FROM n"


@pytest.fixture
def wire(command, postgres_url, monkeypatch):
    with faulty_wire(postgres_url) as running:
        configure(monkeypatch, database=running.url)
        yield running


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database, "_SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(patience, "_LAST_CHANCE_SECONDS", 0.2)


def assert_gives_up(result, wire):
    assert result.status == 1
    assert result.error.startswith(f"The database {wire.url} failed: no answer came")
    wire.hint()


@pytest.mark.usefixtures("impatient")
def test_a_silent_postgresql_ends_each_command_and_is_named(command, wire):
    command.run_at(0, CLUSTER, "--database", "old.db")
    wire.spoil("INSERT INTO census_latest", silent)
    assert_gives_up(command("copy", "--database", "old.db", "--to", wire.url), wire)
    assert command("copy", "--database", "old.db", "--to", wire.url).status == 0

    wire.spoil("FROM census_latest", silent)
    assert_gives_up(command("copy", "--to", "new.db"), wire)
    wire.spoil("FROM census_clusters", answer_withheld)
    assert_gives_up(command("render", "--period", "day"), wire)
    for part in ("FETCH", "pg_stat_activity"):  # The question about it gets no answer either.
        wire.spoil(part, silent)
    assert_gives_up(command("query", "SELECT 1"), wire)


@pytest.mark.usefixtures("impatient")
def test_a_long_query_is_waited_for_even_if_no_second_connection_is_allowed(command, wire):
    def refuse(relay, _data):
        words = b"SFATAL\0C53300\0Msorry, too many clients already\0\0"
        relay.request.sendall(b"E" + (len(words) + 4).to_bytes(4) + words)

    def pass_on_and_fill_up(relay, data):
        wire.spoil("user\0census", refuse)
        relay.upstream.sendall(data)
        while relay.pass_on():
            pass

    command.run_at(0, CLUSTER, "--database", wire.url)
    assert query(command, "SELECT 7 FROM pg_sleep(1.3)") == [(7,)]
    wire.spoil("FETCH", pass_on_and_fill_up, times=1)
    assert query(command, "SELECT 7 FROM pg_sleep(1.3)") == [(7,)]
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


def test_a_write_larger_than_sqlites_cache_waits_for_a_reader_only_once(command, monkeypatch):
    def work(connection):
        rows = [{"name": str(number), "value": "x" * 4000} for number in range(2000)]
        connection.execute(text("INSERT INTO census_facts VALUES (:name, :value)"), rows)

    command.run_at(0, CLUSTER)
    with open_database("census.db", create=False) as history, closing(sqlite3.connect("census.db")) as reader:
        reader.execute("BEGIN")
        [(before,)] = reader.execute("SELECT COUNT(*) FROM census_facts")
        monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 0.3)
        with pytest.raises(DatabaseError, match=r"locked.* a long query"):
            history.write_transaction(work)
        monkeypatch.setattr(sqlite_waits.time, "sleep", lambda _: reader.rollback())
        history.write_transaction(work)
        assert reader.execute("SELECT COUNT(*) FROM census_facts").fetchall() == [(before + 2000,)]
