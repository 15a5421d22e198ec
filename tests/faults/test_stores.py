"""Run the entire job while S3, the database or the disk fails."""

import time
from pathlib import Path

import botocore
import pytest

from tests.servers.faulty_wire import answer_lost, faulty_wire, half_answered, reset, silent, slow_down
from tests.servers.minio import SECRET_KEY
from tests.support.builders import minutes, namespace, node, pod, stamp
from tests.support.command import csv_file, files_under
from tests.support.fleets import cluster, query, run_fleet
from tests.support.forks import forked
from tests.support.mail import configure
from tests.support.published import half_written, out_of_step, published

BEFORE = [namespace("kube-system"), node(), pod("old", requests={"cpu": "2"})]
AFTER = [*BEFORE[:2], pod("new", requests={"cpu": "1"}, started=minutes(714))]
# The second run ends a day, in which `old` had 2 cores for 3 minutes and `new` had 1 for 6.
FIRST, SECOND, CORE_HOURS = 714, 720, 0.2
LIFETIMES = "SELECT pod, ended_at FROM pod_lifetimes ORDER BY pod"
AS_BEFORE, AS_AFTER = [("old", None)], [("new", None), ("old", stamp(minutes(717)))]


def assert_next_run_recovers(command, output="reports", s3=None):
    assert command.run_at(SECOND, AFTER).status == 0
    files = published(output, s3)
    assert out_of_step(files) == []
    assert b",new," in files["latest/pods.csv"]
    assert f",{CORE_HOURS},".encode() in files["day/2026-03-02/usage.csv"]
    assert query(command, LIFETIMES) == AS_AFTER


@pytest.fixture
def s3_wire(s3, monkeypatch):
    """Put a faulty wire in front of S3, and make every AWS client wait only 2 s for a response."""

    def shorten_timeout(context, **_):
        context["read_timeout"] = 2

    def add_hook(session):
        session.register("before-call.s3", shorten_timeout)

    botocore.register_initializer(add_hook)
    with faulty_wire(s3.endpoint) as wire:
        monkeypatch.setenv("AWS_ENDPOINT_URL", wire.url)
        yield wire
    botocore.unregister_initializer(add_hook)


def test_a_publish_that_s3_interrupts_leaves_no_half_written_file(command, s3, s3_wire, monkeypatch):
    configure(monkeypatch, output=(output := f"s3://{s3.bucket}/reports"))
    command.run_at(FIRST, BEFORE)
    faults = {
        "latest/pods.csv": reset,
        "latest/report.json": slow_down,
        "day/2026-03-02/chargeback.csv": silent,
    }
    for file, fault in faults.items():
        s3_wire.inject(f"PUT /{s3.bucket}/reports/{file}", fault)
        result = command.run_at(SECOND, AFTER)
        assert result.status == 1
        assert result.error.startswith(f"Cannot write {output}/{file}")
        assert SECRET_KEY not in str(result.logs)
        files = published(output, s3)
        assert half_written(files) == []
        assert out_of_step(files)  # A script can detect this by the checksums.
        s3_wire.repair()

    s3_wire.inject(f"PUT /{s3.bucket}/reports/latest/pods.csv", reset, times=1)
    assert_next_run_recovers(command, output, s3)


@pytest.mark.parametrize(
    ("verb", "fault", "times", "status", "kept"),
    [
        ("GET", half_answered, 9, 1, AS_BEFORE),
        ("PUT", reset, 9, 1, AS_BEFORE),
        ("PUT", answer_lost, 1, 0, AS_AFTER),
    ],
)
def test_a_database_in_a_failing_s3_stays_intact(
    command, s3, s3_wire, monkeypatch, verb, fault, times, status, kept
):
    configure(monkeypatch, database=f"s3://{s3.bucket}/census.db")
    command.run_at(FIRST, BEFORE)
    s3_wire.inject(f"{verb} /{s3.bucket}/census.db", fault, times=times)
    assert command.run_at(SECOND, AFTER).status == status
    assert s3_wire.struck
    s3_wire.repair()
    assert query(command, LIFETIMES) == kept
    assert list(csv_file("reports/latest/pods.csv", "pod")) == [kept[0][0]]  # Nothing unstored is published.
    assert_next_run_recovers(command)


@pytest.fixture
def database_wire(postgres_url, monkeypatch):
    with faulty_wire(postgres_url) as wire:
        configure(monkeypatch, database=wire.url.replace("census@", "census:hunter2@"))
        configure(monkeypatch, timeout="1s")  # A statement may take five times as long.
        yield wire


@pytest.mark.parametrize(
    ("statement", "fault", "kept"),
    [
        pytest.param("user\0census", reset, AS_BEFORE, id="away from the start"),
        pytest.param("INSERT INTO census_latest", reset, AS_BEFORE, id="away in mid-transaction"),
        pytest.param("INSERT INTO census_latest", silent, AS_BEFORE, id="silent in mid-transaction"),
        pytest.param("COMMIT", answer_lost, AS_AFTER, id="the commit's response is lost"),
    ],
)
def test_a_failing_postgresql_stores_all_or_nothing_and_nothing_is_published(
    command, database_wire, statement, fault, kept
):
    command.run_at(FIRST, BEFORE)
    before = files_under("reports")
    database_wire.inject(statement, fault)
    start = time.monotonic()
    result = command.run_at(SECOND, AFTER)
    assert time.monotonic() - start < 60
    assert (result.status, files_under("reports")) == (1, before)
    assert result.error.startswith("The database postgresql://census:***@")
    assert "hunter2" not in str(result.logs)
    database_wire.repair()
    assert query(command, LIFETIMES) == kept
    assert_next_run_recovers(command)


def test_a_fleet_does_not_blame_its_clusters_for_the_database(command, database_wire):
    database_wire.inject("INSERT INTO census_latest", reset)
    result = run_fleet(command, 0, {name: cluster(name) for name in "abc"})
    assert (result.status, database_wire.struck, Path("reports").exists()) == (1, 1, False)
    assert result.error.startswith("The database")


@pytest.mark.parametrize(
    ("place", "file_bytes", "mention", "kept"),
    [
        ("the output", 10_000, "Cannot write the report", AS_AFTER),
        ("SQLite", 10_000, "Check that its disk has room", AS_BEFORE),
        ("the temporary folder", 10_000, "temporary disk space", AS_BEFORE),
        ("the temporary folder", 0, "temporary disk space", AS_BEFORE),
    ],
)
def test_a_full_disk_is_named_and_damages_nothing(
    command, request, monkeypatch, place, file_bytes, mention, kept
):
    """The system really refuses the writes, through a limit on the size of files."""
    if place == "the output":
        configure(monkeypatch, database=request.getfixturevalue("postgres_url"))
    elif place == "the temporary folder":
        configure(monkeypatch, database=f"s3://{request.getfixturevalue('s3').bucket}/census.db")
    command.run_at(FIRST, BEFORE)
    before = files_under("reports")
    arguments = ("run", "--from-file", command.dump(AFTER), "--complete", "--at", stamp(minutes(SECOND)))
    result = forked(*arguments, file_bytes=file_bytes)
    assert (result.status, files_under("reports")) == (1, before)
    assert mention in result.error
    assert list(Path().glob("kube-census-*")) == []
    assert query(command, LIFETIMES) == kept
    assert_next_run_recovers(command)
