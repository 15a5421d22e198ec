"""Invoices, and what each cost rests on. Times are minutes after noon on 2 March."""

from datetime import date

import pytest

from report.errors import ConfigError
from report.pipeline.billing_config import sync_billing_config
from report.pipeline.plan import store_options
from report.settings import Settings
from report.settings.load import load_settings
from tests.support.billing import machine, priced, store_cloud_costs, team_pod
from tests.support.command import json_file
from tests.support.history import DAY
from tests.support.statements import MIDNIGHT, cents, exact_lines, lines
from tests.support.teams import write_settings

MARCH = (-MIDNIGHT - DAY, -MIDNIGHT + 30 * DAY)
ITEMS = [{"name": "Load balancers", "amount": 240, "team": "b"}, {"name": "Credit", "amount": -50}]
PODS = [team_pod("a", "a"), team_pod("b", "b", cpu=3, gib=12, node="other")]
NODES = [machine(), machine("other", "big", cpu=12, gib=48)]


def hold(history, *, until=60, **settings):
    history.settings = settings
    history.snapshot_series(0, until, *PODS, step=until, nodes=NODES)
    return history.usage(*MARCH)


def test_a_month_adds_up_to_its_invoice(history):
    prices = [{"instance_type": "m5.xlarge", "hourly": 1}, {"instance_type": "big", "hourly": 1}]
    invoices = [{"month": "2026-03", "nodes": 800, "items": ITEMS}]
    usage = hold(history, until=4 * DAY, currency="USD", prices=prices, invoices=invoices, spread=["shared"])

    expected = {"a": (100, -25, 0), "b": (340, -25, 0), "(shared)": (0, 0, 0), "(idle)": (0, 0, 600)}
    assert lines(usage) == exact_lines(history) == expected
    assert (usage.cost.total_cost, usage.cost.node_cost, usage.cost.item_cost) == (990, 800, 190)
    items = [(row.team, row.name, row.cost) for row in usage.charges if row.item == "item"]
    assert items == [("b", "Load balancers", 240), ("(shared)", "Credit", -50)]
    assert {row.cost_basis for rows in (usage.teams, usage.nodes, usage.workloads) for row in rows} == {
        "invoice"
    }
    assert history.usage(MIDNIGHT, MIDNIGHT + DAY).cost.total_cost == 990 / 4
    [warning] = [notice.message for notice in usage.notices if notice.code == "invoice_mismatch"]
    assert "charged in full to the 96 of its 744 hours" in warning


@pytest.mark.parametrize("settings", [{"currency": "USD"}, priced(5)], ids=["no prices", "some prices"])
def test_nodes_without_a_price_share_an_invoice_by_their_size(sqlite_history, settings):
    usage = hold(sqlite_history, **settings, invoices=[{"month": "2026-03", "nodes": 100}])

    assert {row.instance_type: row.cost for row in usage.nodes} == {"m5.xlarge": 25, "big": 75}
    assert any("take their part of the invoice by their weight" in rule for rule in usage.cost_rules)


def test_a_node_total_that_no_machine_can_bear_is_pointed_out(sqlite_history):
    sqlite_history.settings = {"currency": "USD", "invoices": [{"month": "2026-03", "nodes": 100}]}
    fargate = machine(labels={"eks.amazonaws.com/compute-type": "fargate"})
    sqlite_history.snapshot_series(0, 60, PODS[0], step=60, nodes=[fargate])

    [warning] = [each for each in sqlite_history.usage(*MARCH).notices if each.code == "invoice_mismatch"]
    assert "has a total for nodes, which is left out" in warning.message


def test_an_invoice_alone_leaves_the_stored_prices_and_an_empty_list_removes_it(sqlite_history):
    def render_with(**settings):
        sync_billing_config(sqlite_history.database, store_options(Settings(**settings)))
        cost = sqlite_history.usage(*MARCH).cost
        return cost.total_cost, cost.cost_basis

    hold(sqlite_history, currency="USD", rates={"core_hour": 1, "gib_hour": 0})
    only_items = [{"month": "2026-03", "items": ITEMS}]

    assert render_with(currency="USD", invoices=only_items) == (16 + 190, "mixed")
    assert render_with() == (16 + 190, "mixed")
    with pytest.raises(ConfigError, match="stored prices of test are in USD"):
        render_with(currency="EUR", invoices=only_items)
    assert render_with(invoices=[]) == (16, "prices")


def test_an_invoice_is_never_charged_to_each_of_several_clusters(sqlite_history):
    sqlite_history.settings = priced()
    for cluster in ("east", "west"):
        sqlite_history.snapshot_series(0, 60, step=60, cluster=cluster, nodes=[machine()])

    def render_with(**invoice):
        settings = Settings(currency="USD", invoices=[{"month": "2026-03", "nodes": 9, **invoice}])
        sync_billing_config(sqlite_history.database, store_options(settings))

    with pytest.raises(ConfigError, match="each invoice needs a `cluster`"):
        render_with()
    render_with(cluster="west")
    assert {row.cluster: row.cost for row in sqlite_history.usage(*MARCH).nodes} == {"east": 1, "west": 9}


def test_an_invoice_or_a_team_that_the_history_lacks_is_pointed_out(command, monkeypatch):
    command.run_at(0, [machine()], "--cluster", "west")
    invoices = [{"month": "2026-03", "nodes": 9, "cluster": name} for name in ("east", "eats", "west")]
    write_settings(monkeypatch, cluster="east", invoices=invoices, teams=["a", "A"])
    command.run_at(0, [machine(metadata={"uid": "another"}), PODS[0]])

    warnings = json_file("reports/latest/report.json")["warnings"]
    typo, other = (each["message"] for each in warnings if each["code"] == "invoice_mismatch")
    assert "for eats is left out, because the history has no such cluster" in typo
    assert "for west is left out, because its own job" in other
    assert ["belongs to A," in each["message"] for each in warnings if each["code"] == "team_not_found"] == [
        True
    ]
    for options in ([], ["--dry-run"]):
        assert typo in command("render", "--period", "day", *options).messages("warning")


def test_pruning_never_moves_an_invoice_onto_the_rest_of_its_month(sqlite_history):
    settings = priced(invoices=[{"month": "2026-03", "nodes": 720}], keep_daily_days=40)
    hold(sqlite_history, until=10 * DAY, **settings)
    before = sqlite_history.rows("SELECT day, cost FROM daily_node_costs ORDER BY 1, 2")
    sqlite_history.snapshot(45 * DAY, nodes=[])

    assert sqlite_history.rows("SELECT day, cost FROM daily_node_costs ORDER BY 1, 2") == before


def test_a_bill_is_pooled_over_zones_and_beats_prices_which_beat_list_prices(history):
    zones = [machine(zone, labels={"topology.kubernetes.io/zone": zone}) for zone in "xy"]
    pods = [team_pod("a", "a", node="x"), team_pod("b", "b", node="y"), team_pod("c", "c", node="listed")]
    history.settings = priced(8, price_source="aws", interval="24h")
    history.snapshot_series(
        MIDNIGHT, MIDNIGHT + 2 * DAY, *pods, step=DAY, nodes=[*zones, machine("listed", "c5")]
    )

    def billed(day, node_class):  # A Savings Plan landed in one zone.
        return {"x": (24, 0), "y": (168, 0)}.get(node_class.zone) if day == date(2026, 3, 3) else None

    store_cloud_costs(history, list_price=lambda _day, _class: 2, billed=billed)

    assert history.rows("SELECT team, cost, cost_basis FROM daily_costs ORDER BY team, day") == [
        *(("a", 24, "bill"), ("a", 48, "prices"), ("b", 24, "bill"), ("b", 48, "prices")),
        *(("c", 12, "list"), ("c", 12, "list")),
    ]
    usage = history.usage(*MARCH)
    assert [row.cost_basis for row in usage.teams] == ["mixed", "mixed", "list", "mixed"]
    assert cents(row.cost for row in history.usage(MIDNIGHT, MIDNIGHT + 6 * 60).nodes) == (192 + 48) / 4


@pytest.mark.parametrize(
    "month", ["2026-11", "2026/11", "11/2026", "Nov 2026", "november 2026", date(2026, 11, 1)]
)
@pytest.mark.parametrize("amount", [-1234.5, "-1,234.50", "\u22121.234,50", "(1234.50)"])
def test_months_and_credits_are_read_as_people_write_them(month, amount):
    settings = Settings(currency="EUR", invoices={"month": month, "items": [{"name": "x", "amount": amount}]})
    [invoice] = settings.invoices

    assert (invoice.month, invoice.items[0].amount) == (date(2026, 11, 1), -1234.5)


@pytest.mark.parametrize(
    ("invoices", "message"),
    [
        ([{"month": "2026-11-15", "nodes": 1}], "is not a month"),
        ([{"month": 2026.10, "nodes": 1}], "was read as a number"),
        ([{"month": "2026-11"}], "needs `nodes`, `items` or both"),
        ([{"month": "2026-11", "nodes": 1}, {"month": "Nov 2026", "nodes": 2}], "two invoices for 2026-11"),
        ([{"month": "2026-11", "items": [{"name": "x", "amount": 1, "team": "(idle)"}]}], "cannot be a team"),
    ],
)
def test_an_invoice_that_is_unclear_is_refused(invoices, message):
    with pytest.raises(ConfigError, match=message):
        load_settings({"currency": "USD", "invoices": invoices})
