"""A history behind a connection pooler, and in stores whose conditional writes differ from S3's."""

import hashlib
from contextlib import contextmanager

import pytest
from sqlalchemy import text

from report.history.db import open_database
from tests.servers.postgres import running_pgbouncer
from tests.servers.serving import serving
from tests.support.builders import minutes, node, pod
from tests.support.command import command
from tests.support.fleets import cluster, run_fleet

__all__ = ["command"]
pytestmark = pytest.mark.slow

CLUSTER = [node(), pod("service", requests={"cpu": "1"}, started=minutes(0))]
IN_S3 = ("--database", "s3://census/census.db")
COUNT = "SELECT COUNT(*) AS snapshots FROM snapshots"


def check_database(command, *arguments):
    rows = command("check", "--format", "json", *arguments).json
    return next(f"{row['status']}: {row['detail']}" for row in rows if row["part"] == "database")


def count_snapshots(command, *arguments):
    return command("query", COUNT, "--format", "json", *arguments).json[0]["snapshots"]


def test_a_fleet_works_behind_pgbouncer_in_transaction_mode(command, postgres_url, tmp_path):
    clusters = {name: cluster(name) for name in "ab"}
    with running_pgbouncer(postgres_url, tmp_path, mode="transaction") as url:
        for minute in (0, 24 * 60):
            assert run_fleet(command, minute, clusters, "--database", url).status == 0
        assert count_snapshots(command, "--database", url) == 4
        assert check_database(command, "--database", url).startswith("ok")


def test_writers_that_share_a_poolers_sessions_may_repeat_a_statement(postgres_url, tmp_path):
    def add_up(connection):  # By default, psycopg prepares a statement once it has run five times.
        return sum(connection.scalar(text("SELECT 1")) for _ in range(10))

    with running_pgbouncer(postgres_url, tmp_path, mode="transaction") as url:
        for _ in range(3):
            with open_database(url, create=True) as database:
                assert [database.write_transaction(add_up) for _ in range(3)] == [10, 10, 10]


def test_check_fails_behind_pgbouncer_in_statement_mode(command, postgres_url, tmp_path):
    with running_pgbouncer(postgres_url, tmp_path, mode="statement") as url:
        verdict = check_database(command, "--database", url)
    assert verdict.startswith("failed")
    assert "transaction mode" in verdict


@contextmanager
def store(monkeypatch, matches):
    """Serve a bucket in which `matches(header, etag)` decides on If-Match. The ETag has no quotes."""
    objects = {}

    def answer(request, body):
        old = objects.get(request.path)
        if request.command == "GET":
            if old is None:
                return 404, {}, b"<Error><Code>NoSuchKey</Code></Error>"
            return 200, {"ETag": f'"{etag(old)}"'}, old
        header = request.headers["If-Match"]
        if old is not None and (request.headers["If-None-Match"] or not matches(header, etag(old))):
            return 412, {}, b"<Error><Code>PreconditionFailed</Code></Error>"
        objects[request.path] = body
        return 200, {"ETag": f'"{etag(body)}"'}, b""

    with serving(answer, protocol="HTTP/1.1") as url:  # Else boto3 waits a second before each upload.
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", url)
        yield


def etag(body):
    return hashlib.md5(body).hexdigest()


@pytest.mark.parametrize(
    "matches",
    [lambda header, etag: header == etag, lambda header, etag: header == f'"{etag}"' or '"' not in header],
    ids=["takes only a bare ETag", "ignores a bare ETag"],
)
def test_every_run_is_stored_and_none_overwrites_another(command, monkeypatch, matches):
    with store(monkeypatch, matches):
        assert check_database(command, *IN_S3).startswith("ok")
        assert command.run_at(0, CLUSTER, *IN_S3).status == 0
        with open_database(IN_S3[1], create=False) as overtaken:
            assert command.run_at(5, CLUSTER, *IN_S3).status == 0
            overtaken.write_transaction(
                lambda connection: connection.exec_driver_sql("CREATE TABLE mine (a)")
            )
        assert count_snapshots(command, *IN_S3) == 2


@pytest.mark.parametrize(
    ("matches", "words"),
    [
        (lambda header, etag: False, "refuses conditional writes"),
        (lambda header, etag: '"' not in header, "ignores conditional writes"),
    ],
)
def test_check_fails_in_a_store_that_takes_no_etag_or_every_bare_one(command, monkeypatch, matches, words):
    with store(monkeypatch, matches):
        verdict = check_database(command, *IN_S3)
    assert verdict.startswith("failed")
    assert words in verdict
