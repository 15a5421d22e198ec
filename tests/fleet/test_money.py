"""Each cluster's statement has its own prices, whichever command writes it."""

import json
from pathlib import Path

import pytest

from tests.support.builders import minutes, node, stamp
from tests.support.command import csv_file, json_file
from tests.support.fleets import cluster, first_screen, run_fleet

pytestmark = pytest.mark.slow

DAY = "reports/day/2026-03-02"
COMMON = {"currency": "USD", "interval": "1h", "periods": "day"}


def set_price(name, hourly):
    Path(f"{name}.csv").write_text(f"instance_type,hourly\nm5.xlarge,{hourly}\n")


def run_an_hour(command, **settings):
    entries = []
    for name, hourly in (("east", 1), ("west", 2)):
        set_price(name, hourly)
        machine = node(labels={"node.kubernetes.io/instance-type": "m5.xlarge"})
        dump = command.dump([*cluster(name)[::2], machine], f"{name}.json")
        entries.append({"name": name, "from_file": dump, "complete": True, "price_file": f"{name}.csv"})
    Path("fleet.yaml").write_text(json.dumps({"clusters": entries, **COMMON, **settings}))
    for minute in (660, 720):
        assert command("run", "--config", "fleet.yaml", "--at", stamp(minutes(minute))).status == 0


def rendered_cost(command, *arguments):
    result = command("render", "--config", "fleet.yaml", "--period", "day", *arguments)
    assert result.status == 0, result.logs
    return json_file(f"{DAY}/report.json")["cost"]["total_cost"]


@pytest.mark.parametrize("common", [{}, {"rates": {"core_hour": 100, "gib_hour": 0}}])
def test_render_takes_each_clusters_own_price_file(command, common):
    run_an_hour(command, **common)
    assert json_file(f"{DAY}/report.json")["cost"]["total_cost"] == 3
    assert rendered_cost(command, "--cluster", "west") == 2
    set_price("east", 5)
    assert rendered_cost(command) == 7


def test_a_cluster_that_left_the_settings_keeps_its_prices_and_follows_team_rules(command):
    run_an_hour(command)
    command("retire", "--cluster", "west")
    settings = json_file("fleet.yaml")
    del settings["clusters"][1]
    settings["rates"] = {"core_hour": 100, "gib_hour": 0}
    settings["team_overrides"] = [{"namespace": "shop", "team": "retail"}]
    Path("fleet.yaml").write_text(json.dumps(settings))
    assert rendered_cost(command) == 3
    teams = {(row["cluster"], row["team"]) for row in csv_file(f"{DAY}/chargeback.csv")}
    assert teams - {("east", "(idle)"), ("west", "(idle)")} == {("east", "retail"), ("west", "retail")}


def test_the_reporters_team_rules_reach_a_writer_that_it_does_not_list(command):
    run_fleet(command, 660, {name: cluster(name) for name in ("east", "west")}, step="snapshot", **COMMON)
    run_fleet(command, 720, {name: cluster(name) for name in ("east", "west")}, step="snapshot", **COMMON)
    rules = {"clusters": ["east"], "team_overrides": [{"namespace": "shop", "team": "retail"}]}
    Path("reporter.yaml").write_text(json.dumps(COMMON | rules))
    assert command("report", "--config", "reporter.yaml", "--at", stamp(minutes(720))).status == 0
    assert [row["team"] for row in csv_file(f"{DAY}/chargeback.csv")] == ["retail", "retail"]


def test_a_statement_says_where_a_clusters_hours_stop(command):
    both = {name: cluster(name) for name in ("east", "west")}
    for minute, clusters in ((710, both), (715, both), (720, both | {"west": None})):
        run_fleet(command, minute, clusters, step="snapshot")
    command("render", "--period", "day")
    assert "west: its pods count only up to 2026-03-02T23:55:00Z" in first_screen(f"{DAY}/index.html")
