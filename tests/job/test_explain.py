"""`explain`, and the same account on a period's page."""

import json
from pathlib import Path

import pytest

from report.history.db import open_database
from tests.support import spark
from tests.support.billing import machine, pod_metrics, priced, team_pod
from tests.support.builders import minutes, node, stamp
from tests.support.command import csv_file, json_file
from tests.support.history import History
from tests.support.outcomes import crashing, created, ended, with_metadata

# A core costs 1 an hour, and memory nothing.
SETTINGS = priced(32, interval="30m", cost_weights={"cpu": 1, "memory": 0, "gpu": 0})


def run_objects(run, start, end, *, attempt=1, executors=()):
    cr = spark.application(run=run, submitted=start, ended=end, executors=1)
    cr["status"]["executionAttempts"] = attempt
    return [cr, spark.driver(run=run, started=start, finished=end), *executors]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Three runs of 20 minutes, a failed attempt, and a retry that goes badly."""
    url = str(tmp_path_factory.mktemp("explain") / "census.db")
    nodes = [machine(name, cpu=32, gib=128) for name in ("node-a", "s4")]
    for each in nodes:
        each["metadata"]["labels"]["karpenter.sh/nodepool"] = "spark"
    late = [created(spark.executor(number, run="last", started=150), 125) for number in (1, 2, 3, 4)]
    late[3]["spec"]["nodeName"] = "s4"
    lost = [ended(item, 160, 137, "OOMKilled") for item in late[:3]]
    lost.append(ended(late[3], 172, 137, disruption="DeletionByPodGC"))
    with open_database(url, create=True) as opened:
        history = History(opened, url)
        history.settings, history.nodes = SETTINGS, nodes
        history.snapshot(0)
        for start in (1, 31, 61):
            worker = spark.executor(1, run=f"s{start}", started=start, finished=start + 20)
            history.snapshot(start + 29, *run_objects(f"s{start}", start, start + 20, executors=[worker]))
        history.snapshot(110, *run_objects("first", 95, None))
        history.snapshot(120, *run_objects("last", 116, None, attempt=2))
        history.snapshot(
            180, *run_objects("last", 116, 176, attempt=2, executors=lost), crashing(7, at=179, started=130)
        )
    return url


def test_the_last_run_is_compared_with_the_usual(command, database):
    assert command("explain", "spark/etl", "--database", database).out.splitlines() == [
        "spark/etl: etl (run last, attempt 2): COMPLETED, started Mon 2026-03-02 13:56 UTC",
        "Cost 2.73 USD, 2.7 times the usual cost (1.00 USD).",
        "Took 1 h 0 min, 3.0 times the usual duration (20 min).",
        "Waited 25 min for pool spark to take an executor.",
        "3 executors were OOM-killed.",
        "1 executor was lost with its node.",
        "Node s4 was lost at 14:52.",
        "Attempt 1 failed (0.33 USD).",
        "All attempts together came to 3.07 USD.",
        "The usual is the median of 3 other runs that were not seen to fail.",
    ]


def test_a_named_run_with_no_trouble_has_none_told(command, database):
    assert command("explain", "spark/etl", "--run", "s6", "--database", database).out.splitlines()[1:-1] == [
        "Cost 1.00 USD, 1.0 times the usual cost (1.00 USD).",
        "Took 20 min, 1.0 times the usual duration (20 min).",
    ]


def test_a_workload_without_runs_is_told_by_its_pods(command, database):
    lines = command("explain", "default/web", "--database", database).out.splitlines()
    assert lines[1:] == ["It had 1 pod.", "Container app restarted 7 times."]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["etl"], "NAMESPACE/WORKLOAD"),
        (["spark/etll"], "Did you mean spark/etl?"),
        (["spark/etl", "--run", "x"], "Its latest runs are last, first, s61 and 2 more."),
        (["spark/etl", "--run", "s"], "Several runs"),
        (["default/web", "--run", "x"], "Leave out --run."),
    ],
)
def test_a_wrong_name_gets_a_hint(command, database, arguments, hint):
    result = command("explain", *arguments, "--database", database)
    assert (result.status, result.out) == (2, "")
    assert hint in result.error


def test_a_period_has_the_same_account_and_its_findings(command, database):
    Path("census.yaml").write_text(json.dumps(SETTINGS))
    bounds = "--since", stamp(minutes(90)), "--until", stamp(minutes(180))  # The usual runs came before it.
    page = Path(command("render", *bounds, "--database", database, "--config", "census.yaml").out.strip())

    account = command("explain", "spark/etl", "--database", database).out.splitlines()[1:]
    assert " ".join(account) in page.read_text()
    findings = {finding["code"]: finding for finding in json_file(page.parent / "report.json")["findings"]}
    assert findings.keys() >= {"oom_kills", "crash_loops", "failing_runs", "unusual_runs"}
    # The statement gives this run the odd cent.
    assert "It wasted 0.33 core-hours and 0.34 USD." in findings["failing_runs"]["evidence"]
    runs = csv_file(page.parent / "spark_runs.csv", "run_id")
    columns = "state", "attempt", "retried", "executors_oom_killed", "wasted_cost"
    assert {run: [row[column] for column in columns] for run, row in runs.items()} == {
        "first": ["FAILED", "1", "true", "", "0.34"],
        "last": ["COMPLETED", "2", "false", "3", "0"],
    }


def test_latest_calls_no_workload_oversized_whose_killed_pod_is_gone(command):
    def codes(minute, web):
        usage = pod_metrics("web", ("1m", "1Mi"))
        assert command.run_at(minute, [node(), web, usage]).status == 0
        return {finding["code"] for finding in json_file("reports/latest/report.json")["findings"]}

    healthy = team_pod("web", cpu=1, gib=1)
    assert codes(0, healthy) == {"cpu_requests_above_usage", "memory_requests_above_usage"}
    assert codes(5, crashing(1, at=4, reason="OOMKilled")) == {"oom_kills"}
    assert codes(10, with_metadata(healthy, uid="its-replacement")) == set()
