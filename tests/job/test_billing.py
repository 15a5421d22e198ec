"""Prices, teams and metrics through the command line."""

import json
from pathlib import Path

import pytest

from report.demo import run_demo
from tests.servers.faulty_proxy import faulty_proxy, status
from tests.support.billing import machine, node_metrics, pod_metrics, priced, team_pod
from tests.support.builders import minutes, namespace
from tests.support.command import config, csv_file, json_file

pytestmark = pytest.mark.slow

CLUSTER = [namespace("kube-system"), machine(), team_pod("p", "data")]
DAY = Path("reports/day/2026-03-02")
RENDER = ("render", "--period", "day", "--at", "2026-03-03T01:00:00Z")


def first_day(command, *options, objects=CLUSTER):
    for minute in (0, 730):
        assert command.run_at(minute, objects, *options).status == 0


def totals(path):
    return {team: row["total_cost"] for team, row in csv_file(path / "chargeback.csv", "team").items()}


def test_a_period_is_priced_again_and_the_statement_that_it_replaces_is_kept(command):
    first_day(command, *config(**priced(1)))
    assert command(*RENDER).status == 0
    assert totals(DAY) == {"data": "3", "(idle)": "9"}
    assert not (DAY / "replaced").exists()

    Path("prices.csv").write_text("Instance type;Price\nm5.xlarge;0,50 $\n")
    assert command(*RENDER, *config(currency="USD", price_file="prices.csv")).status == 0
    [kept] = (DAY / "replaced").iterdir()
    assert totals(DAY) == {"data": "1.5", "(idle)": "4.5"}
    assert totals(kept) == {"data": "3", "(idle)": "9"}
    assert csv_file(kept / "chargeback_detail.csv", "team")["data"]["cost"] == "3"
    answer = command("query", "SELECT cost FROM daily_costs WHERE day = '2026-03-02'", "--format", "json")
    assert answer.json == [{"cost": pytest.approx(1.5)}]


def test_without_prices_the_statement_has_hours_and_empty_costs(command):
    first_day(command)
    [row] = csv_file(DAY / "chargeback.csv")

    assert (row["team"], row["cpu_core_hours"], row["final"]) == ("data", "12", "false")
    assert {row[name] for name in ("currency", "direct_cost", "shared_cost", "idle_cost", "total_cost")} == {
        ""
    }


def test_render_does_not_give_one_clusters_prices_to_all(command):
    for name, hourly in (("a", 1), ("b", 2)):
        first_day(command, "--cluster", name, *config(**priced(hourly)), objects=[machine()])

    assert "--cluster" in command(*RENDER, *config(**priced(3))).error
    assert command(*RENDER, "--cluster", "a", *config(**priced(3))).status == 0
    assert command(*RENDER).status == 0
    assert [row["total_cost"] for row in csv_file(DAY / "chargeback.csv")] == ["36", "24"]


INVALID = {
    "prices need a `currency`": {"prices": [{"instance_type": "m5", "hourly": 1}]},
    "prices.hourly (entry 1) in census.yaml: '1,212' could be": priced("1,212"),
    "is not a price": priced(-1),
    "is not a plain number": priced("€1"),
    "two prices for fixed": priced(fixed_costs=[{"hourly": 1}, {"hourly": 2}]),
    "stored with the prices": {"spread": "idle"},
    "Cannot read the price file": {"currency": "USD", "price_file": "absent.csv"},
    "circle (a > b > a)": {"team_aliases": [{"alias": "a", "team": "b"}, {"alias": "b", "team": "a"}]},
    "x has two aliases or overrides": {"team_overrides": [{"namespace": "x", "team": team} for team in "ab"]},
    "only namespace_teams and team_overrides take patterns": {"shared_namespaces": "kube-*"},
    "cannot be a team": {"namespace_teams": {"x": "(idle)"}},
    "valid_until must be after": {
        "team_aliases": [{"alias": "a", "team": "b", "valid_from": "2026-03-02", "valid_until": "2026-03-02"}]
    },
}


@pytest.mark.parametrize(("message", "settings"), INVALID.items(), ids=INVALID)
def test_invalid_settings_are_rejected_before_any_work(command, message, settings):
    result = command.run_at(0, CLUSTER, *config(**settings))

    assert result.status == 2
    assert message in result.error
    assert not Path("census.db").exists()


METRICS = {"nodes": [node_metrics("node-a", "2", "1Gi")], "pods": [pod_metrics("p", ("608u", "1Gi"))]}


def test_a_dump_may_hold_metrics(command):
    assert command.run_at(0, [*CLUSTER, *METRICS["nodes"], *METRICS["pods"]]).status == 0

    assert csv_file("reports/latest/workloads.csv")[0]["cpu_usage_cores"] == "0.000608"
    assert csv_file("reports/latest/nodes.csv")[0]["cpu_usage_fraction"] == "0.5"


@pytest.fixture
def proxy(apiserver):
    apiserver.create(machine())
    apiserver.create(team_pod("p"))
    with faulty_proxy(apiserver) as running:
        yield running


def serve_metrics(proxy):
    """As metrics-server answers behind the API server. The first rule that matches is taken."""
    api = "/apis/metrics.k8s.io"
    answers = {f"{api}/v1beta1/{plural}": {"items": items} for plural, items in METRICS.items()}
    answers[f"{api}/v1beta1"] = {
        "resources": [{"name": name, "kind": items[0]["kind"]} for name, items in METRICS.items()]
    }
    answers[api] = {"versions": [{"version": "v1beta1"}]}
    for path, answer in answers.items():
        proxy.inject(path, lambda exchange, answer=answer: exchange.respond(200, json.dumps(answer).encode()))


LIVE = {
    "served": (None, 0, 0.000608, None),
    "registered, but not found": (("/apis/metrics.k8s.io/v1beta1/", 404), 0, None, "real usage is unknown"),
    "down": (
        ("/apis/metrics.k8s.io/v1beta1", 503),
        3,
        None,
        "Check metrics-server, or set `metrics` to false",
    ),
    "forbidden": (
        ("/apis/metrics.k8s.io/v1beta1/", 403),
        3,
        None,
        "Grant the verb list on pods.metrics.k8s.io",
    ),
}


@pytest.mark.parametrize(("fault", "exit_status", "cores", "logged"), LIVE.values(), ids=LIVE)
def test_live_metrics_never_cost_the_requests(command, proxy, fault, exit_status, cores, logged):
    if fault:
        proxy.inject(fault[0], status(fault[1], {"Retry-After": "3600"}))  # Too long to wait for a retry.
    serve_metrics(proxy)
    result = command(
        "namespaces", "--kubeconfig", proxy.kubeconfig, "--format", "json", "--filter", "default"
    )

    assert result.status == exit_status
    assert [(row["cpu_request_cores"], row["cpu_usage_cores"]) for row in result.json] == [(1, cores)]
    assert logged is None or any(logged in message for message in result.messages())


def test_metrics_that_are_switched_off_are_not_asked_for(command, proxy):
    assert command("nodes", "--kubeconfig", proxy.kubeconfig, *config(metrics=False)).status == 0
    assert not [path for path in proxy.paths if "metrics" in path]


def test_the_demos_periods_have_cost_and_real_usage_and_say_that_they_are_simulated(command):
    run_demo(
        output="demo",
        database="demo.db",
        progress=lambda *_: None,
        history_length=minutes(11 * 60) - minutes(0),
    )
    [day] = Path("demo/day").iterdir()

    assert "simulated" in [note["code"] for note in json_file(day / "report.json")["notes"]]
    assert csv_file("demo/latest/offloaded.csv", "target")["burst"]["cpu_request_cores"] == "24"
    codes = {finding["code"] for finding in json_file("demo/latest/report.json")["findings"]}
    assert {"memory_overcommit", "stranded_capacity", "oom_kills", "crash_loops"} <= codes
    storefront = csv_file(day / "chargeback.csv", "team")["storefront"]
    assert storefront["fully_priced"] == "true"
    assert float(storefront["total_cost"]) > 0 < float(storefront["cpu_efficiency"])
