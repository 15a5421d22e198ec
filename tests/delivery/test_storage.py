import errno
import os

import pytest

from report.delivery.storage import open_storage
from report.errors import ConfigError, DeliveryError
from tests.support.command import files_under

FILES = [("nodes.csv", b"a"), ("index.html", b"b"), ("report.json", b"c")]


def test_a_bucket_gets_each_file_with_its_content_type(s3):
    storage = open_storage(f"s3://{s3.bucket}/team/reports/")
    storage.publish("latest", FILES)

    heads = (s3.client.head_object(Bucket=s3.bucket, Key=f"team/reports/latest/{name}") for name, _ in FILES)
    assert [head["ContentType"] for head in heads] == [
        "text/csv; charset=utf-8",
        "text/html; charset=utf-8",
        "application/json",
    ]
    assert (storage.read("latest/nodes.csv"), storage.read("latest/other.csv")) == (b"a", None)


def test_a_missing_bucket_is_named_with_the_fix(s3):
    with pytest.raises(DeliveryError, match=r"s3://not-there/latest/nodes\.csv.*Create the bucket"):
        open_storage("s3://not-there").publish("latest", FILES)


def test_a_full_disk_leaves_the_last_report_intact(tmp_path, monkeypatch):
    storage = open_storage(str(tmp_path))
    storage.publish("latest", FILES)
    before, room = files_under(tmp_path), iter([True, False])

    def sync(_):
        if not next(room):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(DeliveryError, match="No space left"):
        storage.publish("latest", [(name, b"new") for name, _ in FILES])
    assert files_under(tmp_path) == before


def test_the_drafts_of_a_killed_run_are_cleared(tmp_path):
    (tmp_path / "latest").mkdir()
    (tmp_path / "latest" / ".old.csv.draft").write_text("half")
    open_storage(str(tmp_path)).publish("latest", FILES)

    assert files_under(tmp_path / "latest") == dict(FILES)


@pytest.mark.parametrize(
    "output", ["gs://bucket", "s3://", "s3:/bucket", __file__, f"{__file__}/reports"], ids=range(5)
)
def test_an_output_that_cannot_be_one_is_rejected(output):
    with pytest.raises(ConfigError):
        open_storage(output)
