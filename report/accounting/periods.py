"""Calendar arithmetic in a named time zone: reporting periods, and rules that apply from a date on.

Times are seconds since the epoch. A period includes its start and excludes its end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, Protocol, cast
from zoneinfo import ZoneInfo

from report.accounting.lifetimes import OPEN

PeriodKind = Literal["day", "week", "month"]
PERIOD_KINDS: tuple[PeriodKind, ...] = ("day", "week", "month")
HOUR = 3600
DAY = 24 * HOUR
HOURS_PER_MONTH = 730  # A twelfth of a year, which is what the clouds' monthly prices assume.
SEAL_AFTER = 48 * HOUR  # A day becomes final at the first whole snapshot that is this long after its end.


class Dated(Protocol):
    """A price or team rule that applies from a date on, or from the beginning if it has none."""

    @property
    def valid_from(self) -> date | None: ...


@dataclass(frozen=True)
class Period:
    """A calendar day, week or month, or any other range of time."""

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
        """Return the period before. A range from midnight to midnight goes back by days, others by seconds."""
        if self.kind != "range":
            return period_containing(self.kind, self.start - 1, self.zone)
        end_day = datetime.fromtimestamp(self.end, self.zone).date()
        start = 2 * self.start - self.end
        if (self.start, self.end) == (midnight(self.first_day, self.zone), midnight(end_day, self.zone)):
            start = midnight(self.first_day - (end_day - self.first_day), self.zone)
        return Period("range", start, self.start, self.zone)

    @property
    def folder(self) -> str:
        """Return the path of the period's report under the output, which is also its key in the outbox."""
        if self.kind != "range":
            return f"{self.kind}/{self.first_day}"
        return f"range/{as_datetime(self.start):%Y%m%dT%H%M%SZ}_{as_datetime(self.end):%Y%m%dT%H%M%SZ}"


def period_containing(kind: PeriodKind, moment: int, zone: ZoneInfo) -> Period:
    """Return the day, week or month that contains `moment`. Weeks start on Monday."""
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
        return period_containing(kind, end, zone)
    return Period(kind, midnight(first, zone), end, zone)


def period_of_folder(folder: str, zone: ZoneInfo) -> Period:
    """Return the day, week or month whose `folder` this is."""
    kind, _, first_day = folder.partition("/")
    return period_containing(cast(PeriodKind, kind), midnight(date.fromisoformat(first_day), zone), zone)


def periods_between(kind: PeriodKind, first: int, last: int, zone: ZoneInfo) -> Iterator[Period]:
    """Yield every period from the one that contains `first` to the one that contains `last`."""
    period = period_containing(kind, first, zone)
    while period.start <= last:
        yield period
        period = period_containing(kind, period.end, zone)


def midnight(day: date, zone: ZoneInfo) -> int:
    """Return the time at which the day starts."""
    return as_seconds(datetime.combine(day, time(), zone))


def as_seconds(moment: datetime) -> int:
    """Convert to seconds since the epoch. A time without a zone is taken as UTC."""
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def as_datetime(seconds: int) -> datetime:
    """Convert seconds since the epoch to a time in UTC."""
    return datetime.fromtimestamp(seconds, UTC)


def effective_date(rule: Dated) -> date:
    """Return the first day on which the rule applies."""
    return rule.valid_from or date.min


def day_start_seconds(day: date, zone: ZoneInfo) -> int:
    """Return the day's midnight, where `date.min` stands for the beginning and `date.max` for no end."""
    if day == date.min:
        return 0
    return OPEN if day == date.max else midnight(day, zone)
