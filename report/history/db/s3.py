"""Keep a SQLite file in S3: download it, change it, and upload it unless another run did so meanwhile."""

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

from sqlalchemy import URL, Connection

from report.aws import s3_client, s3_errors
from report.errors import HistoryError, first_line
from report.history.db.database import Database
from report.history.db.s3_object import ConditionalObject

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_ATTEMPTS = 12
_SQLITE_MAGIC = b"SQLite format 3\0"


class S3Database(Database):
    """A gzipped SQLite file in S3. Uploading one of more than `warn_above_bytes` logs a warning."""

    is_in_s3 = True

    def __init__(self, bucket: str, key: str, *, warn_above_bytes: int = 100 * 10**6) -> None:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="kube-census-")
        except OSError as error:
            raise HistoryError(
                f"There is no temporary disk space for the database s3://{bucket}/{key}: {first_line(error)}. "
                "Free some, or point TMPDIR elsewhere."
            ) from None
        self._warn_above_bytes = warn_above_bytes
        self._in_batch = False
        self._path = Path(self._folder.name) / "history.db"
        self._bucket, self._key = bucket, key
        self._remote_digest = b""
        super().__init__(URL.create("sqlite", database=str(self._path)), f"s3://{bucket}/{key}")

    def prepare(self, *, create: bool) -> None:
        """Download the file, replacing any local copy, and migrate it."""
        with self._translate_errors("fetch"):
            self._object = ConditionalObject(s3_client(), self._bucket, self._key)
            self._get()
        super().prepare(create=create)
        self.upgrade()  # Only a write uploads the result.

    def write_transaction(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction and upload the file, unless an enclosing batch will."""
        transaction = partial(super().write_transaction, work)
        return transaction() if self._in_batch else self.batch(transaction)

    def batch(self, work: Callable[[], T]) -> T:
        """Run `work` and upload the file if it changed. After a lost race, start again on the winner's file."""
        for attempt in range(MAX_ATTEMPTS):
            self._in_batch = True
            try:
                result = work()
            finally:
                self._in_batch = False
            with self._translate_errors("store"):
                if self._digest() == self._remote_digest or self._put():
                    return result
            time.sleep(random.uniform(0, 0.2 * (attempt + 1)))
            self.prepare(create=True)
        raise HistoryError(
            f"Other writers changed {self.label} {MAX_ATTEMPTS} times while this run tried to; nothing was stored. "
            "Give each scheduled job its own key, or share a PostgreSQL database."
        )

    def close(self) -> None:
        """Close the database and delete the local copy."""
        super().close()
        self._folder.cleanup()

    def _get(self) -> None:
        self._engine.dispose()  # An open connection would go on reading the replaced file.
        self._path.unlink(missing_ok=True)
        self._remote_digest = b""
        if (content := self._object.open()) is None:
            return
        download = self._path.with_suffix(".gz")
        with download.open("wb") as file:
            shutil.copyfileobj(content, file)
        with download.open("rb") as file:
            is_plain = file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC  # Someone copied it there by hand.
        with (open if is_plain else gzip.open)(download, "rb") as source, self._path.open("wb") as file:
            shutil.copyfileobj(source, file)
        download.unlink()
        if not self._path.stat().st_size:
            raise EOFError  # SQLite would take an empty file for a new database.
        self._remote_digest = self._digest()

    def _put(self) -> bool:
        """Upload the file, which no transaction is changing. Return False if another writer came first."""
        if (size := self._path.stat().st_size) > self._warn_above_bytes:
            log.warning(
                "%s has grown to %d MB, and every run moves all of it. Shorten the retention, or move to "
                "PostgreSQL with `kube-census copy --to URL`.",
                self.label,
                size // 10**6,
            )
        with tempfile.TemporaryFile(dir=self._folder.name) as upload:
            with self._path.open("rb") as file, gzip.open(upload, "wb", compresslevel=1) as target:
                shutil.copyfileobj(file, target)
            if not self._object.put(upload, ContentType="application/gzip"):
                return False
        self._remote_digest = self._digest()
        return True

    def _digest(self) -> bytes:
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    @contextmanager
    def _translate_errors(self, verb: str) -> Iterator[None]:
        try:
            with s3_errors(HistoryError, f"{verb} the database {self.label}"):
                yield
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise HistoryError(
                f"{self.label} is not an intact kube-census history, and was left untouched. "
                "Restore an earlier version of the object, or choose another key."
            ) from None
        except OSError as error:
            raise HistoryError(
                f"Cannot {verb} the database {self.label}: {first_line(error)}. "
                "It needs twice its size in temporary disk space."
            ) from None
