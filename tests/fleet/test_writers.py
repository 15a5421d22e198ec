"""A fleet that is too large for one machine has a writer for each cluster, and one reporter."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import sqlalchemy

import handler
from report.errors import ConfigError, DatabaseError
from report.history.db import open_database
from report.history.db.database import Timeouts
from report.history.sql import lock
from report.job import run_job
from report.settings.load import load_settings
from tests.support.builders import minutes, stamp
from tests.support.command import csv_file, json_file
from tests.support.fleets import cluster, query, write_fleet
from tests.support.mail import DAY_MINUTES, LEAD, SENDER, WEEK, WEEK_END, configure

pytestmark = pytest.mark.slow

NAMES = [f"c{number:02}" for number in range(20)]
BILLING = {
    "currency": "USD",
    "rates": {"core_hour": 1, "gib_hour": 0},
    "team_overrides": [{"namespace": "shop", "team": "retail"}],
}


def snapshot(command, name, minute, *arguments):
    dump = command.dump(cluster(name))
    at = stamp(minutes(minute))
    return command("snapshot", "--from-file", dump, "--complete", "--cluster", name, "--at", at, *arguments)


def report_at(command, minute):
    return command("report", "--at", stamp(minutes(minute)))


@pytest.fixture
def database_errors():
    """Collect every error from a database, even one that a retry hides."""
    errors = []

    def collect(context):
        errors.append(context.original_exception)

    sqlalchemy.event.listen(sqlalchemy.Engine, "handle_error", collect)
    yield errors
    sqlalchemy.event.remove(sqlalchemy.Engine, "handle_error", collect)


def test_20_writers_and_a_reporter_share_a_new_postgresql_without_deadlocks(
    command, postgres_url, database_errors
):
    common = {"database": postgres_url, "interval": "1h", "periods": "day", **BILLING}
    dumps = {name: command.dump(cluster(name), f"{name}.json") for name in NAMES}

    def write(name, minute, start):
        specific = {"cluster": name, "from_file": dumps[name], "complete": True, "at": minutes(minute)}
        settings = load_settings(common | specific)
        start.wait()
        return run_job(settings, "snapshot")["stored"]

    def report(minute):
        return run_job(load_settings(common | {"at": minutes(minute)}), "report")

    with ThreadPoolExecutor(len(NAMES)) as pool:
        for minute in (660, 720):
            start = threading.Barrier(len(NAMES), timeout=60)
            written = [pool.submit(write, name, minute, start) for name in NAMES]
            if minute == 720:
                assert report(minute)["clusters"] == NAMES  # While they write.
            assert [future.result() for future in written] == [True] * 20

    summary = report(720)
    assert (summary["pod_count"], summary["partial"]) == (20, False)
    charged = [row for row in csv_file("reports/day/2026-03-02/chargeback.csv") if row["team"] == "retail"]
    assert [(row["cluster"], float(row["cpu_core_hours"]), float(row["direct_cost"])) for row in charged] == [
        (name, 1, 1) for name in NAMES
    ]
    assert query(command, "SELECT COUNT(*) FROM snapshots", "--database", postgres_url) == [(40,)]
    assert database_errors == []


def test_the_loser_of_a_deadlock_retries(postgres_url, database_errors):
    tries, both_hold = [], threading.Barrier(2, timeout=20)

    def cross(order):
        def work(connection):
            connection.exec_driver_sql("SET LOCAL deadlock_timeout = '50ms'")
            lock(connection, order[0])
            tries.append(order)
            if len(tries) <= 2:
                both_hold.wait()
            lock(connection, order[1])
            return order

        with open_database(postgres_url, create=True) as history:
            return history.write_transaction(work)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(cross, ["ab", "ba"])) == ["ab", "ba"]
    assert len(tries) == 3
    assert [type(error) for error in database_errors] == [psycopg.errors.DeadlockDetected]


def test_a_writer_that_froze_loses_its_locks(postgres_url):
    def freeze(connection):
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(7)")
        with psycopg.connect(postgres_url, options="-c lock_timeout=20s") as successor:
            successor.execute("SELECT pg_advisory_xact_lock(7)")

    with (
        open_database(postgres_url, create=True, timeouts=Timeouts(idle_writer_seconds=1)) as history,
        pytest.raises(DatabaseError, match="idle"),
    ):
        history.write_transaction(freeze)


def test_the_reporter_reads_no_cluster_and_names_those_that_are_silent_or_expected(command, monkeypatch):
    assert "There is no history" in report_at(command, 0).error
    snapshot(command, "east", 0), snapshot(command, "west", 0), snapshot(command, "east", 20)
    configure(monkeypatch, clusters="east,north")
    result = report_at(command, 21)

    manifest = json_file("reports/latest/report.json")
    assert (result.status, manifest["totals"]["pod_count"]) == (3, 1)
    north, west = (warning["message"] for warning in manifest["warnings"][:2])
    assert north.startswith("The cluster north has no current snapshot. It has never had a snapshot.")
    assert "last good snapshot is 21 min old" in west
    assert command("report").status == 1  # By today's clock, all are long silent.


def test_the_reporter_prunes_for_all_and_may_be_the_only_one_with_prices(command, monkeypatch):
    for minute in (710, 720, 3 * DAY_MINUTES):
        snapshot(command, "east", minute), snapshot(command, "west", minute)
    samples = "SELECT COUNT(*) FROM census_node_samples"
    assert query(command, samples) == [(6,)]
    Path("reporter.yaml").write_text(json.dumps(BILLING | {"keep_samples_days": 1, "periods": "day"}))
    configure(monkeypatch, config="reporter.yaml")
    assert report_at(command, 3 * DAY_MINUTES).status == 0
    assert query(command, samples) == [(2,)]
    assert json_file("reports/day/2026-03-02/report.json")["cost"]["direct_cost"] == pytest.approx(
        1 / 3, abs=0.011
    )


@pytest.mark.parametrize("west_comes", [True, False])
def test_a_period_waits_for_a_late_cluster_but_not_for_a_silent_one(command, relay, monkeypatch, west_comes):
    configure(monkeypatch, mail_from=SENDER, mail_to=LEAD, periods="week", **relay.settings)
    snapshot(command, "west", WEEK_END - 5), snapshot(command, "east", WEEK_END - 5)
    snapshot(command, "east", WEEK_END)
    report_at(command, WEEK_END)
    assert (relay.messages, Path("reports", WEEK).exists()) == ([], False)

    name, minute = ("west", WEEK_END + 1) if west_comes else ("east", WEEK_END + 11)
    snapshot(command, name, minute)
    for _ in range(2):
        assert report_at(command, minute).status == (0 if west_comes else 3)
    [message] = relay.messages
    assert ("1 cluster missing" in message["Subject"]) != west_comes


def test_an_event_names_the_cluster_and_the_step(command, monkeypatch, capsys):
    configure(monkeypatch, config=write_fleet({name: cluster(name) for name in ("east", "west")}))
    event = {"step": "snapshot", "cluster": "west", "time": stamp(minutes(0))}
    configure(monkeypatch, at=stamp(minutes(0)))
    assert handler.handler(event, None) == {
        "clusters": ["west"],
        "failed": [],
        "stored": True,
        "partial": False,
    }
    configure(monkeypatch, at=stamp(minutes(1)))
    assert handler.handler(event, None)["stored"] is False  # A retry of the same event.
    assert not Path("reports").exists()

    assert handler.handler({"step": "report"}, None)["failed"] == ["east"]
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["MissingClusters"] == 1
    for invalid in (event | {"cluster": "north"}, event | {"step": "run"}, event | {"cluster": 7}):
        with pytest.raises(ConfigError, match="cluster"):
            handler.handler(invalid, None)
    configure(monkeypatch, config=None)
    with pytest.raises(ConfigError, match="List it in the setting `clusters`"):
        handler.handler(event, None)
