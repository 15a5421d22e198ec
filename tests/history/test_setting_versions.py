"""Stored settings change only out loud, and what is not given stays as stored."""

import pytest

from tests.support.billing import machine, priced, team_pod
from tests.support.history import DAY


def changes(history, minute, **settings):
    history.settings = settings
    stored = history.snapshot(minute, team_pod("p", "data"), nodes=[machine()])
    return [notice.message for notice in stored.result.notices if notice.level == "warning"]


def test_each_change_is_described_and_the_earlier_values_are_kept(history):
    dated = priced(2)
    dated["prices"].append({"instance_type": "m5.xlarge", "hourly": 3, "valid_from": "2026-04-01"})
    assert changes(history, 0, **priced(1)) == changes(history, 5, **priced(1)) == changes(history, 10) == []

    [message] = changes(history, 15, **dated)
    assert "the hourly price of m5.xlarge is 2 until 2026-04-01 (was 1)" in message
    assert "from 2026-04-01 is 3 (was not set)" in message
    [message] = changes(history, 20, **dated, spread=["idle"])
    assert "changed: the spread of idle cost is on (was off)." in message
    assert history.rows(
        "SELECT amount, valid_from, version, replaced_by_version FROM settings_history "
        "WHERE field = 'hourly' ORDER BY amount"
    ) == [(1, None, 1, 2), (2, None, 2, None), (3, "2026-04-01T00:00:00Z", 2, None)]


def test_a_changed_invoice_is_described_by_its_month(history):
    changes(history, 0, currency="USD", invoices=[{"month": "2026-02", "nodes": 500}])
    [message] = changes(history, 5, currency="USD", invoices=[{"month": "2026-02", "nodes": 600}])
    assert "changed: the amount for nodes in February 2026 is 600 (was 500)." in message


def test_settings_that_an_earlier_release_stored_are_kept_when_they_are_replaced(history):
    changes(history, 0, shared_namespaces=["default"])
    history.database.write_transaction(lambda db: db.exec_driver_sql("DELETE FROM census_setting_entries"))

    [message] = changes(history, 5, shared_namespaces=[])
    assert "the team of the namespace default is not set (was (shared))" in message
    assert history.rows("SELECT value, version, replaced_by_version FROM settings_history") == [
        ("(shared)", None, 2)
    ]


def test_retention_that_is_not_given_stays_as_stored(history):
    history.settings = {"keep_lifetimes_days": 100, "keep_daily_days": 70}
    history.snapshot(0, team_pod("short", "data"))
    history.snapshot(5)
    history.settings = {"keep_samples_days": 1}
    history.snapshot(60 * DAY)
    assert history.rows("SELECT pod FROM pod_lifetimes") == [("short",)]

    history.settings = {"keep_daily_days": "forever", "keep_lifetimes_days": 45}
    history.snapshot(80 * DAY)
    assert history.rows("SELECT pod FROM pod_lifetimes") == []
    assert history.rows("SELECT workload FROM daily_usage") == [("short",)]


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ({"namespace": "default", "workload": "p"}, None),
        ({"namespace": "default"}, None),
        ({"namespace": "default", "workload": "q"}, "default/q"),
        ({"namespace": "defualt"}, "defualt"),
        ({"namespace": "gone", "valid_until": "2026-01-01"}, None),
    ],
)
def test_an_override_that_matches_nothing_is_pointed_out(history, override, named):
    for minute in (0, 5):
        changes(history, minute, team_overrides=[override | {"team": "ml"}])

    found = [notice.message for notice in history.usage(0, 5).notices if notice.code == "unmatched_override"]
    assert [f"matches {named}," in message for message in found] == ([True] if named else [])


def item_for(team):
    return {"invoices": [{"month": "2026-03", "items": [{"name": "Support", "amount": 1, "team": team}]}]}


def price_for(key, *names):
    return {"prices": [{"instance_type": "m5.xlarge", key: name, "hourly": 2} for name in names]}


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"team_aliases": [{"alias": "data", "team": "ml"}]} | item_for("ml"), None),
        ({"team_aliases": [{"alias": "old", "team": "data"}]} | item_for("old"), None),
        (price_for("zone", "a", "unused"), None),
        (price_for("pool", "web"), None),
        ({"team_aliases": [{"alias": "typo", "team": "ml"}]}, "unmatched_alias"),
        (item_for("typo"), "team_not_found"),
        (price_for("pool", "web", "typo"), "unmatched_price"),
        (price_for("zone", "typo"), "unmatched_price"),
    ],
)
def test_a_team_pool_or_zone_that_matches_nothing_is_pointed_out(sqlite_history, settings, code):
    sqlite_history.settings = priced(1) | settings
    labels = {"karpenter.sh/nodepool": "web", "topology.kubernetes.io/zone": "a"}
    sqlite_history.snapshot_series(0, 5, team_pod("p", "data"), nodes=[machine(labels=labels)])

    notices = sqlite_history.usage(0, 5).notices
    found = [each for each in notices if each.code.startswith(("unmatched", "team_"))]
    assert [(each.code, " typo," in each.message) for each in found] == ([(code, True)] if code else [])
