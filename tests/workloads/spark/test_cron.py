from datetime import datetime

import pytest

from report.workloads.spark.cron import next_firing
from tests.support.builders import T0, minutes

FIRINGS = {
    "five fields": ("30 2 * * *", None, "2026-03-03T02:30Z"),
    "strictly after now": ("0 12 * * *", None, "2026-03-03T12:00Z"),
    "a descriptor": ("@weekly", None, "2026-03-08T00:00Z"),
    "names and a question mark": ("0 0 ? jul wed", None, "2026-07-01T00:00Z"),
    "an interval": ("@every 1h30m", None, "2026-03-02T13:30Z"),
    "the zone field": ("0 9 * * *", "America/New_York", "2026-03-02T14:00Z"),
    "a zone in the schedule beats the field": ("CRON_TZ=Asia/Tokyo @daily", "UTC", "2026-03-02T15:00Z"),
    "either day field may match when one has a step": ("0 0 */10 * 5", None, "2026-03-06T00:00Z"),
    "a step of weekdays ends on Saturday": ("0 0 * * 1/6", None, "2026-03-09T00:00Z"),
    "a skipped time does not fire": ("30 2 8 3 *", "America/New_York", "2027-03-08T07:30Z"),
    "a repeated time fires first in summer time": ("30 1 1 11 *", "America/New_York", "2026-11-01T05:30Z"),
}


@pytest.mark.parametrize(("schedule", "zone", "expected"), FIRINGS.values(), ids=FIRINGS)
def test_a_schedule_fires_when_the_operator_would_fire_it(schedule, zone, expected):
    assert next_firing(schedule, time_zone=zone, now=T0, last_run=None) == datetime.fromisoformat(expected)


def test_an_interval_counts_from_the_last_run():
    assert next_firing("@every 10m", time_zone=None, now=T0, last_run=minutes(-4)) == minutes(6)


@pytest.mark.parametrize(
    "schedule",
    [
        "",
        "soon",
        "* * * * * *",
        "0 0 30 2 *",
        "0 0 L * *",
        "0 0 * * 7",
        "@every 1d",
        f"@every {'9' * 400}h",
        "TZ=Mars/Olympus @daily",
        "TZ=../etc @daily",
        "TZ=America @daily",
    ],
)
def test_an_invalid_schedule_never_fires(schedule):
    assert next_firing(schedule, time_zone=None, now=T0, last_run=None) is None
