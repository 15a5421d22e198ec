"""A SQLite history in S3, on a real S3 server."""

import gzip
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import report
from report.errors import HistoryError
from report.history.db import open_database
from report.history.db.s3 import S3Database
from tests.servers.faulty_wire import faulty_wire, silent
from tests.support.builders import minutes, namespace, node, pod
from tests.support.command import command
from tests.support.history import DAY, History

__all__ = ["command"]
SERVICE = pod("service", requests={"cpu": "1"})
KEY = "history/census.db"


@pytest.fixture
def url(s3):
    return f"s3://{s3.bucket}/{KEY}"


@contextmanager
def opened(url):
    with open_database(url, create=True) as database:
        yield History(database, url)


def stored(s3):
    return s3.client.get_object(Bucket=s3.bucket, Key=KEY)["Body"].read()


def test_a_run_uploads_once_compressed_and_a_repeated_one_not_at_all(command, s3, url):
    s3.client.put_bucket_versioning(Bucket=s3.bucket, VersioningConfiguration={"Status": "Enabled"})
    dump = command.dump([namespace("kube-system"), node(), SERVICE])
    for minute in (0, DAY, DAY, 4 * DAY):
        report.run(database=url, from_file=dump, complete=True, at=minutes(minute))

    assert len(s3.client.list_object_versions(Bucket=s3.bucket, Prefix=KEY)["Versions"]) == 3
    assert gzip.decompress(stored(s3)).startswith(b"SQLite format 3")
    with opened(url) as history:
        assert history.core_minutes() == (4 * DAY, 0)


@pytest.mark.parametrize("exists", [False, True], ids=["creating", "replacing"])
def test_a_lost_race_is_redone_on_the_winners_file(url, exists):
    if exists:
        with opened(url) as history:
            history.snapshot(0, cluster="earlier")
    with opened(url) as loser, opened(url) as winner:
        winner.snapshot(0, cluster="winner")
        loser.snapshot(0, cluster="loser")

    with opened(url) as history:
        assert history.rows("SELECT COUNT(DISTINCT cluster) FROM snapshots") == [(2 + exists,)]


def test_racing_writers_lose_nothing_and_count_nothing_twice(url):
    def write(cluster):
        stored_count = 0
        for minute in (0, 5):
            with opened(url) as history:
                stored_count += history.snapshot(minute, SERVICE, cluster=cluster).is_new
        return stored_count

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(write, "aabbcc")) == 6

    with opened(url) as history:
        assert history.rows("SELECT COUNT(*) FROM snapshots") == [(6,)]
        assert history.core_minutes() == (15, 0)


def test_a_conflict_with_an_upload_in_progress_is_retried(s3, url, monkeypatch):
    def conflict(relay, data):
        """Respond with 409, as S3 does and MinIO never does."""
        body = b"<Error><Code>ConditionalRequestConflict</Code><Message>Conflict</Message></Error>"
        head = b"HTTP/1.1 409 Conflict\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
        relay.request.sendall(head + body)
        relay.request.shutdown(socket.SHUT_WR)
        silent(relay, data)

    with faulty_wire(s3.endpoint) as wire:
        monkeypatch.setenv("AWS_ENDPOINT_URL", wire.url)
        wire.inject(f"PUT /{s3.bucket}/{KEY}", conflict, times=1)
        with opened(url) as history:
            assert history.snapshot(0).is_new
        with opened(url) as history:
            assert (history.rows("SELECT COUNT(*) FROM snapshots"), wire.struck) == ([(1,)], 1)


def test_a_403_never_starts_a_new_history(s3, url, monkeypatch):
    with opened(url) as history:
        history.snapshot(0)
    before = stored(s3)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")

    with pytest.raises(HistoryError, match=r"Cannot fetch the database.*credentials"), opened(url):
        pass
    assert stored(s3) == before


@pytest.mark.parametrize(
    "content", [b"", b"notes", gzip.compress(b"x" * 9999)[:-9], gzip.compress(b"x" * 9999)], ids=range(4)
)
def test_an_object_that_is_not_a_history_is_left_untouched(s3, url, content):
    s3.client.put_object(Bucket=s3.bucket, Key=KEY, Body=content)

    with pytest.raises(HistoryError, match=r"not (an intact|a database)"), opened(url):
        pass
    assert stored(s3) == content


def test_a_plain_sqlite_file_copied_there_is_taken_over(s3, url, tmp_path):
    with opened(str(tmp_path / "local.db")) as history:
        history.snapshot(0, SERVICE)
    s3.client.put_object(Bucket=s3.bucket, Key=KEY, Body=(tmp_path / "local.db").read_bytes())

    with opened(url) as history:
        history.snapshot(5, SERVICE)
        assert history.core_minutes() == (5, 0)


@pytest.fixture
def logs(caplog):
    """Capture our log, which does not propagate to pytest's handler once a command has run."""
    logger = logging.getLogger("report")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


def test_a_large_file_gets_a_warning_that_names_the_copy_command(command, s3, url, postgres_url, logs):
    with closing(S3Database(s3.bucket, KEY, warn_above_bytes=1000)) as database:
        database.prepare(create=True)
        History(database, url).snapshot(0)
    assert "kube-census copy --to" in logs.text

    assert command("copy", "--database", url, "--to", postgres_url).status == 0
    assert command(
        "query", "SELECT cluster FROM snapshots", "--database", postgres_url, "--format", "json"
    ).json == [{"cluster": "test"}]
