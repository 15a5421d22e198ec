"""`latest/` shows what the cluster and its teams cost at the rate of the latest snapshot."""

import csv
import json

import pytest

import report
from tests.support.billing import machine, priced, team_pod

PODS = [team_pod("a", "a"), team_pod("b", "b", cpu=3, gib=12), team_pod("dns", cpu=2, gib=8, namespace="sys")]


@pytest.fixture
def run(tmp_path):
    """Return a function that runs the job on a dump, and returns the rates by team and the total."""

    def run_on(*objects, at="2026-03-02T10:00:00Z", **settings):
        dump, latest = tmp_path / "dump.json", tmp_path / "out/latest"
        dump.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        places = {"database": tmp_path / "h.db", "output": tmp_path / "out"}
        report.run(cluster="lab", from_file=dump, at=at, **places, **({"complete": True} | settings))
        rows = csv.DictReader((latest / "cost_rates.csv").read_text().splitlines())
        rates = {row["team"]: (row["hourly_cost"], row["monthly_cost"]) for row in rows}
        return rates, json.loads((latest / "report.json").read_text())["cost_rate"]

    return run_on


def test_the_first_snapshot_has_a_rate_by_the_rules_of_the_statement(run, tmp_path):
    settings = priced(8, fixed_costs={"hourly": 2}, shared_namespaces=["sys"], spread=["shared"])
    invoices = [{"month": "2026-03", "nodes": 1, "items": [{"name": "Support", "amount": 5}]}]
    rates, total = run(machine(cpu=8, gib=32), *PODS, **settings, invoices=invoices)

    assert rates == {"a": ("2", "1460"), "b": ("6", "4380"), "(idle)": ("2", "1460")}
    assert (total["hourly_cost"], total["monthly_cost"], total["cost_basis"]) == (10, 7300, "prices")
    assert "<b>7,300.00</b> USD a month" in (tmp_path / "out/latest/index.html").read_text()


def test_the_rate_is_that_of_what_runs_now_and_says_what_has_no_price(run):
    run(machine(cpu=8, gib=32), *PODS, **priced(8))
    nodes = machine(cpu=8, gib=32), machine("odd", "x1.odd")
    rates, total = run(*nodes, PODS[0], team_pod("c", "c", node="odd"), at="2026-03-02T10:05:00Z")

    assert rates == {"a": ("1", "730"), "c": ("", ""), "(idle)": ("7", "5110")}
    assert (total["monthly_cost"], total["fully_priced"]) == (5840, False)


def test_there_is_no_rate_without_prices_or_while_pods_may_be_missing(run):
    assert run(machine(), PODS[0]) == ({}, None)
    assert run(machine(), at="2026-03-02T10:05:00Z", complete=False, **priced()) == ({}, None)
