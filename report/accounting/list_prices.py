"""The prices that AWS quotes: what they are for, when to ask for them again, and their mean over a node's time."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from report.accounting.periods import DAY, HOUR

ANY_ZONE = ""
SPOT_HISTORY = 90 * DAY  # AWS keeps spot prices for this long, and so do we.
# A Local Zone, such as us-west-2-lax-1a, has prices of its own. Any other zone has those of its region.
_ZONE = re.compile(r"(?P<location>(?P<region>[a-z]{2,4}(?:-[a-z]+)+-\d+)(?:-[a-z]+-\d+)?)[a-z]")
_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")

# Pairs of a time and an hourly price, oldest first. The first price also holds for any time before it.
Series = Sequence[Sequence[float]]


class Subject(NamedTuple):
    """What one question to AWS is about."""

    spot: bool
    region: str
    location: str
    instance_type: str
    os: str

    @property
    def currency(self) -> str:
        return "CNY" if self.region.startswith("cn-") else "USD"


class Quote(NamedTuple):
    """All that AWS has said about one subject. Its times are those of snapshots."""

    asked_at: int
    answered_at: int | None = None
    prices: Mapping[str, Series] = {}  # By zone. An on-demand price is for `ANY_ZONE`.
    error: str | None = None  # Why the last question gave no price.

    def series(self, zone: str) -> Series:
        return self.prices.get(zone) or self.prices.get(ANY_ZONE, ())


def subject_of(
    zone: str | None, instance_type: str | None, capacity_type: str | None, os: str | None
) -> Subject | None:
    """Return the price that a node needs, or None if these are not the labels of an EC2 instance."""
    match = _ZONE.fullmatch(zone or "")
    if not (match and instance_type and _INSTANCE_TYPE.fullmatch(instance_type) and os in (None, "windows")):
        return None
    spot = capacity_type == "spot"
    return Subject(
        spot, match["region"], match["region" if spot else "location"], instance_type, os or "linux"
    )


def is_due(subject: Subject, quote: Quote | None, *, last_used: int, now: int) -> bool:
    """Ask daily for a list price and hourly for spot prices, whether or not the last question was answered."""
    if quote is None or now < quote.asked_at:  # The history may have been rewound.
        return True
    is_needed = quote.answered_at is None or last_used > quote.answered_at
    return is_needed and now - quote.asked_at >= (HOUR if subject.spot else DAY)


def add_answer(quote: Quote | None, changes: Iterable[tuple[str, int, float]], *, now: int) -> Quote:
    """Add prices, each with its zone and the time from which it holds, and drop those that no day needs any more."""
    by_zone = {
        zone: {int(at): price for at, price in series}
        for zone, series in (quote.prices if quote else {}).items()
    }
    for zone, at, price in changes:
        by_zone.setdefault(zone, {})[at] = price
    return Quote(now, now, {zone: _shorten(sorted(prices.items()), now) for zone, prices in by_zone.items()})


def mean_price(series: Series, spans: Sequence[tuple[int, int]]) -> float:
    """Return the mean over the spans' time. If they have none, as at a first snapshot, return the price then."""
    cost = 0.0
    for start, end in spans:
        changes = (at for at, _ in series[_index_at(series, start) + 1 : _index_at(series, end) + 1])
        cost += sum(
            series[_index_at(series, since)][1] * (until - since)
            for since, until in pairwise((start, *changes, end))
        )
    seconds = sum(end - start for start, end in spans)
    return cost / seconds if seconds else series[_index_at(series, spans[0][0])][1]


def _index_at(series: Series, moment: float) -> int:
    return max(bisect_right(series, moment, key=itemgetter(0)) - 1, 0)


def _shorten(series: Series, now: int) -> Series:
    kept = series[_index_at(series, now - SPOT_HISTORY) : _index_at(series, now) + 1]
    return [kept[0], *(later for earlier, later in pairwise(kept) if later[1] != earlier[1])]
