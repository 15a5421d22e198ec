"""`report.run` takes Python values, which must meet the same limits as text does."""

from datetime import timedelta

import pytest

import report
from report.errors import ConfigError
from report.settings.load import load_settings

NAN, INFINITY = float("nan"), float("inf")
INVALID = [
    ("interval", timedelta(0)),
    ("interval", timedelta(minutes=-5)),
    ("interval", timedelta(milliseconds=500)),
    ("interval", timedelta.max),
    ("timeout", timedelta(0)),
    ("keep_daily_days", True),
    ("link_days", True),
    ("clusters_at_once", True),
    ("smtp_port", True),
    ("fixed_costs", [{"hourly": NAN}]),
    ("fixed_costs", [{"hourly": True}]),
    ("cost_weights", {"cpu": INFINITY}),
]


@pytest.mark.parametrize(("name", "value"), INVALID, ids=str)
def test_a_value_that_text_could_not_give_is_refused(name, value):
    with pytest.raises(ConfigError, match=name):
        report.run(currency="USD", from_file="never-read.json", **{name: value})


def test_a_duration_may_be_a_timedelta():
    assert load_settings({"interval": timedelta(minutes=1)}).interval_seconds == 60
