"""A change of the stored settings is told in the words that were typed."""

import pytest

from tests.support.billing import machine, priced

RATES = {"core_hour": 1, "gib_hour": 2}


def price(**keys):
    return {"prices": [*priced(1)["prices"], {"hourly": 2, **keys}]}


def invoice(**item):
    return {"invoices": [{"month": "2026-02", "items": [{"name": "Load balancers", "amount": 5, **item}]}]}


CASES = [
    (priced(2), "the hourly price of m5.xlarge is 2 (was 1)"),
    (price(pool="gpu"), "the hourly price of nodes with pool gpu is 2 (was not set)"),
    (
        price(instance_type="c5.large", capacity_type="spot", os="windows"),
        "of c5.large with capacity_type spot and os windows is 2",
    ),
    ({"rates": RATES}, "rates.core_hour is 1"),
    ({"fargate_rates": RATES}, "fargate_rates.gib_hour is 2"),
    ({"fixed_costs": {"hourly": 0.1}}, "fixed_costs.hourly is 0.1"),
    (
        {"storage_prices": [{"storage_class": "gp3", "gib_month": 0.08}]},
        "gib_month of the storage class gp3 is 0.08 (",
    ),
    ({"cost_weights": {"cpu": 2}}, "cost_weights.cpu is 2 (was 0.9)"),
    ({"spread": ["shared"]}, "the spread of shared cost is on (was off)"),
    ({"spread_idle_by": "pool"}, "spread_idle_by is pool (was cluster)"),
    (
        {"team_overrides": [{"namespace": "a", "workload": "b", "team": "ml"}]},
        "the team of the workload a/b is ml",
    ),
    (invoice(), "the item Load balancers in February 2026 is 5"),
    (invoice(team="ml"), "the item Load balancers of ml in February 2026 is 5"),
    ({"keep_daily_days": "forever"}, "keep_daily_days is forever (was 400)"),
]


@pytest.mark.parametrize(("settings", "expected"), CASES, ids=[expected for _, expected in CASES])
def test_a_change_is_named_as_in_the_settings(sqlite_history, settings, expected):
    for minute, given in ((0, {"keep_daily_days": 400}), (5, settings)):
        sqlite_history.settings = priced(1) | given
        stored = sqlite_history.snapshot(minute, nodes=[machine()])
    [message] = (notice.message for notice in stored.result.notices if notice.code == "settings_changed")
    assert expected in message
