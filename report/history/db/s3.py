"""A SQLite file kept in S3: fetched, changed, and put back only if nobody else changed it meanwhile."""

import gzip
import hashlib
import logging
import random
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from botocore.exceptions import ClientError
from sqlalchemy import URL, Connection

from report.aws import error_code, s3_client, s3_errors
from report.errors import HistoryError, first_line
from report.history.db.database import Database

T = TypeVar("T")
log = logging.getLogger(__name__)

LARGE_BYTES = 100 * 10**6
ATTEMPTS = 12
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")
_SQLITE_MAGIC = b"SQLite format 3\0"


class S3Database(Database):
    def __init__(self, bucket: str, key: str) -> None:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="kube-census-")
        except OSError as error:
            raise HistoryError(
                f"There is no temporary disk space for the database s3://{bucket}/{key}: {first_line(error)}. "
                "Free some, or point TMPDIR elsewhere."
            ) from None
        self._is_gathering = False
        self._path = Path(self._folder.name) / "history.db"
        self._object = {"Bucket": bucket, "Key": key}
        self._etag: str | None = None
        self._stored_digest = b""
        super().__init__(URL.create("sqlite", database=str(self._path)), f"s3://{bucket}/{key}")

    def prepare(self, *, create: bool) -> None:
        with self._transfer("fetch"):
            self._client = s3_client()
            self._fetch()
        super().prepare(create=create)

    def write_transaction(self, work: Callable[[Connection], T]) -> T:
        change = partial(super().write_transaction, work)
        return change() if self._is_gathering else self.batch(change)

    def batch(self, work: Callable[[], T]) -> T:
        for attempt in range(ATTEMPTS):
            self._is_gathering = True
            try:
                result = work()
            finally:
                self._is_gathering = False
            with self._transfer("store"):
                if self._digest() == self._stored_digest or self._put():
                    return result
            time.sleep(random.uniform(0, 0.2 * (attempt + 1)))
            self.prepare(create=True)
        raise HistoryError(
            f"Other writers changed {self.label} {ATTEMPTS} times while this run tried to; nothing was stored. "
            "Give each scheduled job its own key, or share a PostgreSQL database."
        )

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def _fetch(self) -> None:
        self._path.unlink(missing_ok=True)
        self._etag, self._stored_digest = None, b""
        try:
            response = self._client.get_object(**self._object)
        except ClientError as error:
            # Only a plain "no such key" starts a new history: a 403 may hide years of it.
            if error_code(error) == "NoSuchKey":
                return
            raise
        packed = self._path.with_suffix(".gz")
        with packed.open("wb") as file:
            shutil.copyfileobj(response["Body"], file)
        with packed.open("rb") as file:
            is_plain = file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC  # Copied there by hand.
        with (open if is_plain else gzip.open)(packed, "rb") as source, self._path.open("wb") as file:
            shutil.copyfileobj(source, file)
        packed.unlink()
        if not self._path.stat().st_size:
            raise EOFError
        self._etag, self._stored_digest = response["ETag"], self._digest()

    def _put(self) -> bool:
        """False when another writer came first. No connection is open, so the file is whole."""
        if (size := self._path.stat().st_size) > LARGE_BYTES:
            log.warning(
                "%s has grown to %d MB, and every run moves all of it. Shorten the retention, or move to "
                "PostgreSQL with `kube-census copy --to URL`.",
                self.label,
                size // 10**6,
            )
        condition = {"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}
        with tempfile.TemporaryFile(dir=self._folder.name) as packed:
            with self._path.open("rb") as file, gzip.open(packed, "wb", compresslevel=1) as target:
                shutil.copyfileobj(file, target)
            packed.seek(0)
            try:
                response = self._client.put_object(
                    **self._object, **condition, Body=packed, ContentType="application/gzip"
                )
            except ClientError as error:
                if error_code(error) in _LOST_RACE:
                    return False
                raise
        self._etag, self._stored_digest = response["ETag"], self._digest()
        return True

    def _digest(self) -> bytes:
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    @contextmanager
    def _transfer(self, verb: str) -> Iterator[None]:
        try:
            with s3_errors(HistoryError, f"{verb} the database {self.label}"):
                yield
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise HistoryError(
                f"{self.label} is not a whole kube-census history, and was left untouched. "
                "Restore an earlier version of the object, or choose another key."
            ) from None
        except OSError as error:
            raise HistoryError(
                f"Cannot {verb} the database {self.label}: {first_line(error)}. "
                "It needs twice its size in temporary disk space."
            ) from None
