import gzip
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

import report
from report.errors import HistoryError
from report.history.db import open_database
from report.history.db import s3 as s3_database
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


def test_racing_writers_lose_nothing_and_double_nothing(url):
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


def test_a_clash_in_flight_is_tried_again(url, monkeypatch):
    """MinIO never answers 409, as S3 does."""
    real, clashes = (
        BaseClient._make_api_call,
        [ClientError({"Error": {"Code": "ConditionalRequestConflict"}}, "PutObject")],
    )

    def call(client, operation, parameters):
        if operation == "PutObject" and clashes:
            raise clashes.pop()
        return real(client, operation, parameters)

    monkeypatch.setattr(BaseClient, "_make_api_call", call)
    with opened(url) as history:
        assert history.snapshot(0).is_new
    with opened(url) as history:
        assert (history.rows("SELECT COUNT(*) FROM snapshots"), clashes) == ([(1,)], [])


def test_a_403_is_never_no_database_yet(s3, url, monkeypatch):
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
def test_an_object_that_is_no_history_is_left_untouched(s3, url, content):
    s3.client.put_object(Bucket=s3.bucket, Key=KEY, Body=content)

    with pytest.raises(HistoryError, match=r"not a (whole|database)"), opened(url):
        pass
    assert stored(s3) == content


def test_a_plain_sqlite_file_copied_there_is_taken_over(s3, url, tmp_path):
    with opened(str(tmp_path / "local.db")) as history:
        history.snapshot(0, SERVICE)
    s3.client.put_object(Bucket=s3.bucket, Key=KEY, Body=(tmp_path / "local.db").read_bytes())

    with opened(url) as history:
        history.snapshot(5, SERVICE)
        assert history.core_minutes() == (5, 0)


def test_a_large_file_gets_a_warning_that_names_the_copy_command(
    command, url, postgres_url, monkeypatch, caplog
):
    monkeypatch.setattr(s3_database, "LARGE_BYTES", 1000)
    monkeypatch.setattr(logging.getLogger("report"), "handlers", [caplog.handler])
    with opened(url) as history:
        history.snapshot(0)
    assert "kube-census copy --to" in caplog.text

    assert command("copy", "--database", url, "--to", postgres_url).status == 0
    assert command(
        "query", "SELECT cluster FROM snapshots", "--database", postgres_url, "--format", "json"
    ).json == [{"cluster": "test"}]
