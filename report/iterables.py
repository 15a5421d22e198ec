"""Group, batch and add up plain values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import fsum
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")
Number = TypeVar("Number", bound=float)


def group_by(values: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group values by a key, keeping their order."""
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return dict(groups)


def in_batches(values: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    """Yield the values in lists of at most this size."""
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def sum_of_known(amounts: Iterable[float | None]) -> float | None:
    """Add up the amounts that are known, or return None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return fsum(known) if known else None


def max_of_known(amounts: Iterable[Number | None]) -> Number | None:
    """Return the highest of the amounts that are known, or None if none is."""
    return max((amount for amount in amounts if amount is not None), default=None)
