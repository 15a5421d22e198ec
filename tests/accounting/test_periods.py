"""Days, weeks and months in a time zone, and the period before a range."""

from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from report.accounting.periods import DAY, Period, as_seconds, period_containing, periods_between

BERLIN = ZoneInfo("Europe/Berlin")


def local(text, zone=BERLIN):
    return as_seconds(datetime.fromisoformat(text).replace(tzinfo=zone))


@pytest.mark.parametrize(
    ("kind", "moment", "folder", "hours"),
    [
        ("day", "2026-03-08T00:00", "day/2026-03-08", 24),
        ("day", "2026-03-29T12:00", "day/2026-03-29", 23),
        ("day", "2026-10-25T23:59:59", "day/2026-10-25", 25),
        ("week", "2026-03-29T23:00", "week/2026-03-23", 167),
        ("week", "2026-10-19T00:00", "week/2026-10-19", 169),
        ("week", "2027-01-01T00:00", "week/2026-12-28", 168),
        ("month", "2028-02-29T10:00", "month/2028-02-01", 29 * 24),
        ("month", "2026-12-31T23:30", "month/2026-12-01", 31 * 24),
    ],
)
def test_periods_are_cut_at_local_midnight(kind, moment, folder, hours):
    period = period_containing(kind, local(moment), BERLIN)

    assert (period.folder, period.hours) == (folder, hours)
    assert period.previous.end == period.start


@pytest.mark.parametrize(
    "name", ["America/Santiago", "America/Havana", "Atlantic/Azores", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
def test_days_tile_a_year_even_where_clocks_change_at_midnight(name):
    zone, start = ZoneInfo(name), local("2026-01-01T12:00", ZoneInfo(name))
    days = list(periods_between("day", start, start + 364 * DAY, zone))

    assert len({day.first_day for day in days}) == len(days) == 365
    assert all(earlier.end == later.start for earlier, later in pairwise(days))
    assert all(23 <= day.hours <= 25 for day in days)


def test_a_range_of_full_days_is_compared_with_full_days():
    week = Period("range", local("2026-03-30"), local("2026-04-06"), BERLIN)

    assert week.previous.start == local("2026-03-23")
    assert week.folder == "range/20260329T220000Z_20260405T220000Z"


def test_any_other_range_is_compared_with_as_many_seconds():
    assert Period("range", 1000, 1600, BERLIN).previous == Period("range", 400, 1000, BERLIN)
