"""Half-open stretches of time, cut at midnight in a named zone. Times are seconds since the epoch.

Rules that hold from a date on, as stretches of time that never overlap.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Literal, Protocol, TypeVar
from zoneinfo import ZoneInfo

from report.accounting.lifetimes import OPEN

PeriodKind = Literal["day", "week", "month"]
PERIOD_KINDS: tuple[PeriodKind, ...] = ("day", "week", "month")
HOUR = 3600
DAY = 24 * HOUR


@dataclass(frozen=True)
class Period:
    kind: PeriodKind | Literal["range"]
    start: int
    end: int
    zone: ZoneInfo

    @property
    def first_day(self) -> date:
        return datetime.fromtimestamp(self.start, self.zone).date()

    @property
    def hours(self) -> float:
        return (self.end - self.start) / HOUR

    @property
    def previous(self) -> "Period":
        """For a range, as many days before it if it is whole days, else as many seconds."""
        if self.kind != "range":
            return period_at(self.kind, self.start - 1, self.zone)
        end_day = datetime.fromtimestamp(self.end, self.zone).date()
        start = 2 * self.start - self.end
        if (self.start, self.end) == (midnight(self.first_day, self.zone), midnight(end_day, self.zone)):
            start = midnight(self.first_day - (end_day - self.first_day), self.zone)
        return Period("range", start, self.start, self.zone)

    @property
    def folder(self) -> str:
        if self.kind != "range":
            return f"{self.kind}/{self.first_day}"
        return f"range/{as_datetime(self.start):%Y%m%dT%H%M%SZ}_{as_datetime(self.end):%Y%m%dT%H%M%SZ}"


def period_at(kind: PeriodKind, moment: int, zone: ZoneInfo) -> Period:
    """The one that holds `moment`. Weeks start on Monday."""
    first = datetime.fromtimestamp(moment, zone).date()
    if kind == "day":
        after = first + timedelta(days=1)
    elif kind == "week":
        first -= timedelta(days=first.weekday())
        after = first + timedelta(days=7)
    else:
        first = first.replace(day=1)
        after = (first + timedelta(days=31)).replace(day=1)
    end = midnight(after, zone)
    if end <= moment:  # Clocks that go back across midnight show the old date once more.
        return period_at(kind, end, zone)
    return Period(kind, midnight(first, zone), end, zone)


def periods_between(kind: PeriodKind, first: int, last: int, zone: ZoneInfo) -> Iterator[Period]:
    """From the period that holds `first` to the one that holds `last`."""
    period = period_at(kind, first, zone)
    while period.start <= last:
        yield period
        period = period_at(kind, period.end, zone)


def midnight(day: date, zone: ZoneInfo) -> int:
    return as_seconds(datetime.combine(day, time(), zone))


def as_seconds(moment: datetime) -> int:
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def as_datetime(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Dated(Protocol):
    @property
    def valid_from(self) -> date | None: ...


D = TypeVar("D", bound=Dated)


def start_of(rule: Dated) -> date:
    return rule.valid_from or date.min


def seconds_at(day: date, zone: ZoneInfo) -> int:
    return 0 if day == date.min else OPEN if day == date.max else midnight(day, zone)


def in_succession(rules: Iterable[D], zone: ZoneInfo) -> Iterator[tuple[D, int, int]]:
    """Each holds until the next one starts."""
    ordered: Sequence[D] = sorted(rules, key=start_of)
    bounds = [*(seconds_at(start_of(rule), zone) for rule in ordered), OPEN]
    return ((rule, start, end) for rule, (start, end) in zip(ordered, pairwise(bounds), strict=True))
