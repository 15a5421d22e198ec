"""Hold very long tables compressed, so that a month with half a million workloads fits in a small function.

A row takes about a tenth of the memory that its objects would. A table of ordinary length stays a plain list or dict.
"""

import heapq
import pickle
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, TypeVar

from report.iterables import group_by, in_batches

K = TypeVar("K", bound=tuple[Any, ...])
G = TypeVar("G")
T = TypeVar("T")

MAX_PLAIN_ROWS = 30_000
_ROWS_PER_CHUNK = 250


class PackedRows(Sequence[T]):
    """A sequence that is quick to read in order. Each read makes new objects."""

    def __init__(self, rows: Iterable[T]) -> None:
        self._chunks: list[bytes] = []
        self._length = 0
        self._unpacked: tuple[int, list[T]] = (-1, [])
        for chunk in in_batches(rows, _ROWS_PER_CHUNK):
            self._chunks.append(zlib.compress(pickle.dumps(chunk), 1))
            self._length += len(chunk)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(map(self.chunk, range(len(self._chunks))))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(self._length)[index]]
        number, offset = divmod(range(self._length)[index], _ROWS_PER_CHUNK)
        return self.chunk(number)[offset]

    def chunk(self, number: int) -> list[T]:
        """Return the rows of one chunk. The last one that was asked for stays unpacked."""
        if self._unpacked[0] != number:
            self._unpacked = number, _unpack(self._chunks[number])
        return self._unpacked[1]

    def drain(self) -> Iterator[T]:
        """Read the rows for the last time, and free their memory on the way."""
        return chain.from_iterable(map(_unpack, _drain(self._chunks)))


class PackedMapping(Mapping[K, T]):
    """A mapping over pairs that are sorted by key. It is quick to look keys up in that order."""

    def __init__(self, pairs: PackedRows[tuple[K, T]]) -> None:
        self._pairs = pairs
        self._first_keys = [key for key, _ in islice(pairs, 0, None, _ROWS_PER_CHUNK)]

    def __len__(self) -> int:
        return len(self._pairs)

    def __iter__(self) -> Iterator[K]:
        return map(itemgetter(0), self._pairs)

    def __getitem__(self, key: K) -> T:
        chunk = self._pairs.chunk(max(bisect_right(self._first_keys, key) - 1, 0))
        found, value = chunk[bisect_right(chunk, key, key=itemgetter(0)) - 1]
        if found != key:
            raise KeyError(key)
        return value

    # The inherited views would look every key up.
    def items(self) -> Any:
        return self._pairs

    def values(self) -> Any:
        return map(itemgetter(1), self._pairs)


def pack(rows: Iterable[T]) -> Sequence[T]:
    """Return the rows as a list or, if they are very many, packed."""
    remaining = iter(rows)
    first = list(islice(remaining, MAX_PLAIN_ROWS))
    return first if len(first) < MAX_PLAIN_ROWS else PackedRows(chain(_drain(first), remaining))


def pack_sorted(rows: Iterable[T], key: Callable[[T], Any]) -> Sequence[T]:
    """Sort as `sorted` does, and pack the result. Very many rows are sorted in batches, which are then merged."""
    remaining = iter(rows)
    first = list(islice(remaining, MAX_PLAIN_ROWS))
    if len(first) < MAX_PLAIN_ROWS:
        return sorted(first, key=key)
    parts = [PackedRows(sorted(batch, key=key)) for batch in in_batches(chain(_drain(first), remaining))]
    return PackedRows(heapq.merge(*(part.drain() for part in parts), key=key))


def pack_mapping(pairs: Iterable[tuple[K, T]]) -> Mapping[K, T]:
    """Return the pairs as a mapping that is sorted by key."""
    rows = pack_sorted(pairs, key=itemgetter(0))
    return PackedMapping(rows) if isinstance(rows, PackedRows) else dict(rows)


def fold_by(rows: Iterable[T], key: Callable[[T], G], combine: Callable[[list[T]], T]) -> dict[G, T]:
    """Combine the rows that have the same key, a batch at a time. `combine` must also accept its own results."""
    folded: dict[G, T] = {}
    for batch in in_batches(rows):
        for name, group in group_by(batch, key).items():
            folded[name] = combine([folded[name], *group] if name in folded else group)
    return folded


def _drain(items: list[T]) -> Iterator[T]:
    """Yield the items while emptying the list, so that each can be freed as soon as it has been used."""
    items.reverse()
    while items:
        yield items.pop()


def _unpack(chunk: bytes) -> Any:
    return pickle.loads(zlib.decompress(chunk))
