"""The change log, in which batches of watched changes wait for the next snapshot.

A cluster's batches have consecutive numbers, and each carries the cursors from which the next one continues. Only one
writer can create a number, so calls that overlap never store a change twice, and a killed call stores nothing. The
batches are rows of the history, except that a history in S3 has them as objects beside it.
"""

import gzip
import io
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from msgspec import DecodeError, Raw, Struct, json, structs

from report.cluster.changes import Batch, Change, Cursor
from report.cluster.decoding import decode_object
from report.cluster.interning import Interner
from report.cluster.inventory import Kind, Unreadable
from report.history.db import S3Location, open_database, parse_location

MAX_KEPT_BATCHES = 10_000  # A week of calls. Only a cluster whose snapshots have stopped has that many.
_TRIM_EVERY = 1000
_MAX_RACES = 5
_DAMAGED = (DecodeError, EOFError, gzip.BadGzipFile, zlib.error)


class BatchStore(Protocol):
    """Keeps each cluster's batches as bytes, by number."""

    def numbers(self, cluster: str) -> list[int]:
        """Return the stored numbers in order."""

    def read(self, cluster: str, number: int) -> bytes | None:
        """Return a batch, or None if it has been deleted."""

    def create(self, cluster: str, number: int, payload: bytes) -> bool:
        """Store a batch, and return False if another writer has taken its number."""

    def delete(self, cluster: str, numbers: Sequence[int]) -> None: ...


class Head(Struct, frozen=True):
    """The first line of a batch. That of the newest batch is the state of the log."""

    number: int
    cursors: Mapping[str, Cursor] = {}
    folded_through: int = 0  # The batches up to this number are in the history.

    def resumed_cursors(self) -> dict[str, Cursor]:
        return {resource: cursor.resumed() for resource, cursor in self.cursors.items()}


class ChangeLog:
    """One cluster's batches."""

    def __init__(self, store: BatchStore, cluster: str, *, max_kept: int = MAX_KEPT_BATCHES) -> None:
        self._store, self._cluster, self._max_kept = store, cluster, max_kept

    def head(self) -> Head:
        """Return the state of the log. If its newest batch is damaged, watching starts afresh after a gap."""
        while numbers := self._store.numbers(self._cluster):
            if (payload := self._store.read(self._cluster, numbers[-1])) is not None:
                try:
                    with gzip.open(io.BytesIO(payload)) as file:
                        return json.decode(file.readline(), type=Head)
                except _DAMAGED:
                    return Head(numbers[-1])
        # A log that starts again must not reuse the numbers of one that a running call still remembers.
        return Head(int(time.time()) * 1000)

    def append(self, head: Head, cursors: Mapping[str, Cursor], changes: Sequence[Change[Any]] = ()) -> bool:
        """Add a batch after `head`. Return False if another call came first, which has read the same changes."""
        new_head = Head(head.number + 1, cursors, head.folded_through)
        payload = gzip.compress(json.encode(new_head) + b"\n" + json.encode(changes), compresslevel=1)
        if new_head.number % _TRIM_EVERY == 0:
            self._store.delete(self._cluster, self._store.numbers(self._cluster)[: -self._max_kept])
        return self._store.create(self._cluster, new_head.number, payload)

    def read_unfolded(self, kinds: Sequence[Kind[Any]]) -> Iterator[Batch]:
        """Yield the batches that are not yet in the history, oldest first. A damaged one leaves a gap."""
        folded_through = self.head().folded_through
        by_resource, interner = {kind.resource: kind for kind in kinds}, Interner()
        for number in self._store.numbers(self._cluster):
            if number > folded_through and (
                batch := _decode(self._store.read(self._cluster, number), by_resource, interner)
            ):
                yield batch

    def discard(self, *, through: int) -> None:
        """Mark batches as folded and delete them. The mark is an empty batch, which also keeps the cursors."""
        for _ in range(_MAX_RACES):
            head = self.head()
            marked = structs.replace(head, folded_through=through)
            if head.folded_through >= through or self.append(marked, head.resumed_cursors()):
                numbers = self._store.numbers(self._cluster)[:-1]
                self._store.delete(self._cluster, [number for number in numbers if number <= through])
                return


class KnownLogName:
    """The name of the log that was last used for a cluster of this name and address."""

    def __init__(self, store: BatchStore, cluster: str, server: str) -> None:
        self._store, self._key = store, f".uid {cluster} {server}"

    def read(self) -> str:
        return (self._store.read(self._key, 0) or b"").decode(errors="replace")

    def write(self, log_name: str) -> None:
        if (known := self.read()) != log_name:
            self._store.delete(self._key, [0] if known else [])
            self._store.create(self._key, 0, log_name.encode())


@contextmanager
def open_batch_store(database: str) -> Iterator[BatchStore]:
    """Open the store that belongs to a history. One in S3 is neither downloaded nor uploaded."""
    location = parse_location(database)
    # Each store has a slow import that the other does not need.
    if isinstance(location, S3Location):
        from report.history.change_log.s3 import S3BatchStore

        yield S3BatchStore(location)
    else:
        from report.history.change_log.table import TableBatchStore

        with open_database(database, create=True) as history:
            yield TableBatchStore(history)


def probe_batch_store(database: str) -> None:
    """Use the store as a watch and a snapshot would, under a name that no cluster has."""
    with open_batch_store(database) as store:
        store.create(".check", 0, b"")
        store.read(".check", 0)
        store.delete(".check", store.numbers(".check"))


def _decode(payload: bytes | None, kinds: Mapping[str, Kind[Any]], interner: Interner) -> Batch | None:
    """Intern each object as soon as it is decoded. Until then, it takes several times the memory."""
    try:
        text = gzip.decompress(payload or b"")
        view, line_end = memoryview(text), text.find(b"\n")
        head = json.decode(view[:line_end], type=Head)
        stored = json.decode(view[line_end:], type=list[Change[Raw]])
    except _DAMAGED:
        return None
    changes: list[Change[Any]] = [change for change in stored if change.resource in kinds]
    for change in changes:
        change.item = interner.intern(decode_object(change.item, kinds[change.resource]))
    readable = [change for change in changes if not isinstance(change.item, Unreadable)]
    return Batch(number=head.number, cursors=head.cursors, changes=readable)
