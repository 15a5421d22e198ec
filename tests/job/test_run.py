"""`run` from dumps: the files that it publishes, and what it does with bad input."""

import hashlib
import os
from pathlib import Path

import pytest

import handler
import report
from tests.support.builders import minutes, namespace, node, pod, stamp
from tests.support.command import csv_file, files_under, json_file
from tests.support.hooks import before_sql
from tests.support.inventories import CASES

SIZE = """cpu_request_cores cpu_limit_cores memory_request_bytes memory_limit_bytes ephemeral_request_bytes
    ephemeral_limit_bytes gpu_request"""
PROMISED_COLUMNS = {
    "nodes.csv": f"""cluster node pool ready virtual pod_count {SIZE} cpu_allocatable_cores memory_allocatable_bytes
        ephemeral_allocatable_bytes gpu_allocatable cpu_request_fraction cpu_limit_fraction memory_request_fraction
        memory_limit_fraction ephemeral_request_fraction ephemeral_limit_fraction""",
    "namespaces.csv": f"""cluster namespace pod_count {SIZE} pending_cpu_cores pending_memory_bytes
        unlaunched_cpu_cores unlaunched_memory_bytes committed_cpu_cores committed_memory_bytes""",
    "pods.csv": f"cluster namespace pod pod_uid node state workload_kind workload {SIZE}",
    "workloads.csv": f"cluster namespace workload_kind workload pod_count {SIZE}",
    "spark.csv": """cluster namespace kind name run_id workload state executors_declared driver_cpu_request_cores
        driver_cpu_limit_cores driver_memory_request_bytes driver_memory_limit_bytes executor_cpu_request_cores
        executor_cpu_limit_cores executor_memory_request_bytes executor_memory_limit_bytes""",
    "pending.csv": "cluster namespace pod cause reason node_count",
    "queues.csv": f"cluster queue pod_count {SIZE}",
    "offloaded.csv": f"cluster target namespace pod_count {SIZE}",
}
LATEST = Path("reports/latest")
CLUSTER = [
    namespace("kube-system"),
    node(),
    pod("web", requests={"cpu": "1", "memory": "4Gi"}, limits={"cpu": "6"}),
]


def test_with_nothing_set_it_uses_the_working_directory(command):
    result = command("run", "--from-file", CASES / "pods.json")

    assert (result.status, result.out) == (0, f"{(LATEST / 'index.html').absolute()}\n")
    assert Path("census.db").is_file()
    nodes = csv_file(LATEST / "nodes.csv", "node")
    assert list(nodes) == sorted(nodes)
    assert (nodes["node-units"]["cpu_request_cores"], nodes["node-units"]["memory_request_bytes"]) == (
        "0.102",
        "2491232015",
    )
    assert (nodes["admiralty-east"]["virtual"], nodes["admiralty-east"]["pod_count"]) == ("true", "0")
    assert nodes["node-no-status"]["cpu_request_fraction"] == ""
    pods = csv_file(LATEST / "pods.csv", "pod")
    assert [pods[name]["state"] for name in ("proxy", "orphan", "nominated-unbound")] == [
        "proxy",
        "held",
        "pending",
    ]
    assert (pods["orphan"]["node_listed"], "succeeded" in pods) == ("false", False)


def test_an_empty_cluster_is_a_valid_report_with_every_promised_column(command):
    assert command.run_at(0, []).status == 0

    for name, columns in PROMISED_COLUMNS.items():
        [header] = (LATEST / name).read_text().splitlines()
        assert set(columns.split()) <= set(header.split(",")), name
    summary = json_file(LATEST / "report.json")
    assert {
        "format_version",
        "snapshots",
        "totals",
        "coverage",
        "findings",
        "warnings",
        "files",
    } <= summary.keys()
    assert (
        summary["totals"]["pod_count"],
        summary["totals"]["cpu_request_fraction"],
        summary["warnings"],
    ) == (0, None, [])


def test_report_json_has_the_checksum_of_every_other_file(command):
    command.run_at(0, CLUSTER)
    files = files_under(LATEST)
    del files["report.json"]

    listed = json_file(LATEST / "report.json")["files"]
    assert {name: entry["sha256"] for name, entry in listed.items()} == {
        name: hashlib.sha256(content).hexdigest() for name, content in files.items()
    }


def test_nodes_json_is_in_percent_with_null_for_unknown(command):
    command.run_at(0, CLUSTER, "--cluster", "prod")

    assert json_file(LATEST / "nodes.json") == [
        {
            "cluster": "prod",
            "name": "node-a",
            "cpu_reqs": 25,
            "cpu_limits": 150,
            "memory_reqs": 25,
            "memory_limits": 0,
            "ephemeral_storage_reqs": None,
            "ephemeral_storage_limits": None,
            "node_conditions": [
                {"type": "Ready", "status": "True", "lastHeartbeatTime": None, "lastTransitionTime": None}
            ],
        }
    ]


@pytest.mark.parametrize(
    ("file", "view"), [("nodes.csv", "node_history"), ("namespaces.csv", "namespace_history")]
)
def test_the_history_views_hold_the_csvs_figures(command, database_url, file, view):
    command("run", "--from-file", CASES / "pods.json", "--database", database_url)
    rows = csv_file(LATEST / file)
    sql = f"SELECT {', '.join(rows[0])} FROM {view} ORDER BY 2"

    assert (
        command("query", sql, "--database", database_url, "--format", "csv").out.encode()
        == (LATEST / file).read_bytes()
    )


def test_a_dump_is_dated_by_its_file(command):
    os.utime(command.dump(CLUSTER), (0, minutes(7).timestamp()))
    command("run", "--from-file", "dump.json")

    assert json_file(LATEST / "report.json")["snapshots"][0]["taken_at"] == stamp(minutes(7))


@pytest.mark.parametrize(
    "broken",
    [
        pod("bad", requests={"memory": "1GB"}),
        pod("bad", requests={"memory": "100E"}),
        pod("bad", spec={"containers": "none"}),
        node("bad", allocatable={"cpu": "many"}),
    ],
    ids=["an invalid quantity", "beyond 64 bits", "an invalid type", "a node"],
)
def test_one_unreadable_object_is_named_and_makes_the_snapshot_partial(command, database_url, broken):
    result = command.run_at(0, [*CLUSTER, broken], "--database", database_url)

    assert result.status == 3
    [warning] = json_file(LATEST / "report.json")["warnings"]
    assert "bad is left out" in warning["message"]
    assert warning["message"] in result.messages("warning")
    assert "bad is left out" in (LATEST / "index.html").read_text()
    assert csv_file(LATEST / "nodes.csv", "node")["node-a"]["cpu_request_cores"] == "1"
    assert command(
        "query", "SELECT complete FROM snapshots", "--database", database_url, "--format", "json"
    ).json == [{"complete": False}]


FAILURES = {
    "a broken dump": (["--from-file", "broken.json"], 1, "broken.json"),
    "a missing dump": (["--from-file", "missing.json"], 2, "missing.json"),
    "a missing kubeconfig": (["--kubeconfig", "missing"], 2, "missing"),
    "an invalid time": (["--from-file", "dump.json", "--at", "yesterday"], 2, "2026-03-01T12:00:00Z"),
    "a time far ahead": (["--from-file", "dump.json", "--at", "2962-03-02"], 2, "cannot be right"),
    "a time for a live cluster": (["--at", "2026-03-02"], 2, "--from-file"),
    "another database": (
        ["--from-file", "dump.json", "--database", "mysql://me:hunter2@db/x"],
        2,
        "PostgreSQL",
    ),
    "an @ in a password": (
        ["--from-file", "dump.json", "--database", "postgresql://me:a@hunter2@db/x"],
        2,
        "%40",
    ),
    "a database that is down": (
        ["--from-file", "dump.json", "--database", "postgresql://me:hunter2@127.0.0.1:1/x?password=hunter2"],
        1,
        "127.0.0.1",
    ),
    "a file that is no database": (
        ["--from-file", "dump.json", "--database", "broken.json"],
        1,
        "not a database",
    ),
    "an output that is a file": (["--from-file", "dump.json", "--output", "dump.json"], 2, "folder"),
    "an unknown option": (["--from-fil", "dump.json"], 2, "--from-file"),
}


@pytest.mark.parametrize(("arguments", "status", "mention"), FAILURES.values(), ids=FAILURES)
def test_bad_input_is_one_line_and_changes_nothing(command, arguments, status, mention):
    command.run_at(0, CLUSTER)
    Path("broken.json").write_text('{"kind": "List", "items": [{"kind": "Pod"' + " " * 200)
    before = files_under(".")
    result = command("run", *arguments)

    assert (result.status, result.out, len(result.logs)) == (status, "", 1)
    assert mention in result.error
    assert "hunter2" not in result.error
    assert files_under(".") == before


def test_a_repeated_run_stores_nothing_and_repairs_the_report(command):
    command.run_at(5, CLUSTER)
    before = files_under(LATEST)
    (LATEST / "nodes.csv").write_text("from another run")
    result = command.run_at(0, [namespace("kube-system")])

    assert result.status == 0
    assert any("Stored nothing" in message for message in result.messages())
    assert files_under(LATEST) == before


def test_snapshot_stores_and_publishes_nothing(command):
    assert command("snapshot", "--from-file", command.dump(CLUSTER)).status == 0

    assert command("query", "SELECT pod_count FROM snapshots", "--format", "json").json == [{"pod_count": 1}]
    assert not Path("reports").exists()


def test_nothing_secret_is_stored_or_shown(command):
    secret = "hunter2"
    container = {
        "name": "app",
        "env": [{"name": "KEY", "value": secret}],
        "args": [secret],
        "command": [secret],
    }
    annotations = {"note": secret, "kubectl.kubernetes.io/last-applied-configuration": secret}
    spark = {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": "etl", "annotations": annotations},
        "spec": {"sparkConf": {"spark.hadoop.fs.s3a.secret.key": secret}, "arguments": [secret]},
    }
    result = command.run_at(
        0,
        [*CLUSTER, spark, pod("a", metadata={"annotations": annotations}, spec={"containers": [container]})],
    )
    Path("dump.json").unlink()

    assert result.status == 0
    assert secret not in str(result.logs)
    assert [name for name, content in files_under(".").items() if secret.encode() in content] == []


def test_label_keys_never_become_columns(command):
    command.run_at(0, CLUSTER)
    headers = {name: content.splitlines()[0] for name, content in files_under(LATEST).items()}
    labels = {"ops-managed": "a", "ops_managed": "b"}

    assert command.run_at(5, [*CLUSTER, pod("a", metadata={"labels": labels})]).status == 0
    assert {name: content.splitlines()[0] for name, content in files_under(LATEST).items()} == headers


def test_names_stay_text_in_the_page_the_csv_and_the_database(command, database_url):
    name = "=1');--<script>alert(1)</script>"
    command.run_at(
        0, [node(name), pod("a", namespace=name, node=name)], "--cluster", name, "--database", database_url
    )

    assert "<script>alert" not in (LATEST / "index.html").read_text()
    assert csv_file(LATEST / "nodes.csv")[0]["node"] == f"'{name}"
    result = command(
        "query", "SELECT cluster, node FROM pod_lifetimes", "--database", database_url, "--format", "json"
    )
    assert result.json == [{"cluster": name, "node": name}]


def test_the_python_api_takes_settings_and_returns_a_summary(command):
    summary = report.run(
        from_file=Path(command.dump(CLUSTER)), at=minutes(0), cluster="prod", output=Path("out")
    )

    assert {
        "cluster": "prod",
        "taken_at": stamp(minutes(0)),
        "stored": True,
        "partial": False,
        "node_count": 1,
        "pod_count": 1,
        "reports": [str(Path("out/latest/index.html").absolute())],
    }.items() <= summary.items()
    with pytest.raises(report.CensusError, match="Did you mean output"):
        report.run(outptu="x")


def test_the_handler_raises_on_failure(command, monkeypatch):
    monkeypatch.setenv("CENSUS_FROM_FILE", "missing.json")

    with pytest.raises(report.CensusError, match=r"missing\.json"):
        handler.handler({}, None)


def test_a_run_of_one_cluster_writes_in_one_transaction(command):
    command.run_at(0, CLUSTER)
    transactions = []
    with before_sql("BEGIN IMMEDIATE", lambda *_: transactions.append(1)):
        assert len(command.run_at(24 * 60, CLUSTER).out.splitlines()) == 2  # It prunes, and publishes a day.
    assert len(transactions) == 1
