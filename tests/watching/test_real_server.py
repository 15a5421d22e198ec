"""Replay and `watch` against a real API server. `make watch-trial` runs the first test for ten minutes."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import handler
from benchmarks.watching.spark_platform import Truth, prepare
from benchmarks.watching.trial import compare, play
from tests.servers.faulty_proxy import faulty_proxy, rewritten, silent, status
from tests.support.builders import container, node, pod
from tests.support.command import json_file
from tests.support.mail import configure
from tests.support.rbac import ROLE


def codes(result):
    return {line["code"] for line in result.logs if line.get("code", "").startswith("watch")}


def come_and_go(apiserver, name, **fields):
    apiserver.delete(apiserver.create(pod(name, requests={"cpu": "1"}, **fields)))


def stored_pods(command):
    return [
        row["pod"]
        for row in command("query", "SELECT pod FROM pod_lifetimes ORDER BY 1", "--format", "json").json
    ]


def test_short_runs_are_all_counted_and_a_restart_costs_only_its_gap(apiserver, command, monkeypatch):
    def census(*arguments):
        result = command(*arguments)
        assert (result.status, codes(result)) == (0, set())
        return result.out

    configure(monkeypatch, kubeconfig=apiserver.kubeconfig)
    truth = Truth()
    prepare(apiserver)
    census("snapshot")
    come_and_go(apiserver, "in-the-gap")
    apiserver.restart()
    expired = command("watch")
    assert (expired.status, codes(expired)) == (0, {"watch_gap"})
    with apiserver.scheduler():
        pace = {"run_seconds": (1, 2), "start_every": 0.3, "watch_every": 1, "watches_per_snapshot": 2}
        play(apiserver, census, truth, numbers=range(4), **pace)

    result = compare(census, truth)
    assert (len(truth.pods), len(truth.runs), len(truth.nodes)) == (24, 6, 4)
    assert (result.wrong_pods, result.wrong_runs, result.wrong_nodes, result.estimated) == (
        set(),
        set(),
        set(),
        0,
    )
    # The clock can tick between a forced deletion and the driver's note of it, which costs 2 core-seconds each.
    assert result.misplaced * truth.core_hours().total() * 3600 <= 4.001


def test_with_a_history_in_s3_overlapping_calls_store_each_change_once_and_no_secret(
    apiserver, command, s3, monkeypatch
):
    def batches():
        listed = s3.client.list_objects_v2(Bucket=s3.bucket, Prefix="census.db.changes/")["Contents"]
        keys = [item["Key"] for item in listed if "/.uid" not in item["Key"]]
        bodies = (s3.client.get_object(Bucket=s3.bucket, Key=key)["Body"].read() for key in keys)
        return [gzip.decompress(body).decode() for body in bodies]

    apiserver.create(node())
    with faulty_proxy(apiserver) as proxy:
        configure(monkeypatch, kubeconfig=proxy.kubeconfig, database=f"s3://{s3.bucket}/census.db")
        assert command("snapshot").status == 0
        secretive = container(
            requests={"cpu": "1"}, args=["hunter2"], env=[{"name": "KEY", "value": "hunter2"}]
        )
        come_and_go(
            apiserver, "first", metadata={"annotations": {"key": "hunter2"}}, spec={"containers": [secretive]}
        )
        come_and_go(apiserver, "second")
        history = s3.client.get_object(Bucket=s3.bucket, Key="census.db")["Body"].read()
        s3.client.put_object(Bucket=s3.bucket, Key="census.db", Body=b"A watch that opened this would fail.")
        proxy.paths.clear()
        proxy.inject("/pods?watch", rewritten(lambda body: body[:-20]), times=1)

        with ThreadPoolExecutor() as threads:
            summaries = list(threads.map(lambda _: handler.handler({"step": "watch"}, None), range(2)))

        assert [summary["partial"] for summary in summaries] == [False, False]
        assert all("watch=1" in path for path in proxy.paths if "/pods" in path)
        stored = "".join(batches())
        assert (stored.count('"name":"first"'), stored.count('"name":"second"')) == (1, 1)
        assert "hunter2" not in stored
        s3.client.put_object(Bucket=s3.bucket, Key="census.db", Body=history)
        assert command("snapshot").status == 0

    assert stored_pods(command) == ["first", "second"]
    [cursors] = batches()
    assert cursors.endswith("\n[]")


def test_pods_are_watched_while_namespaces_and_discovery_are_slow(apiserver, command, monkeypatch):
    with faulty_proxy(apiserver) as proxy:
        configure(monkeypatch, kubeconfig=proxy.kubeconfig)
        assert command("snapshot").status == 0
        come_and_go(apiserver, "brief")
        proxy.inject("/namespaces", silent)
        proxy.inject("/apis/sparkoperator.k8s.io", silent)
        configure(monkeypatch, timeout="6s")
        started = time.monotonic()

        slow = command("watch")

        assert time.monotonic() - started < 12  # That is what one silent request takes with its retry.
        assert (slow.status, codes(slow)) == (3, {"watch_failed"})
        assert any("Could not watch Spark's CRs" in line["message"] for line in slow.logs)
        proxy.rules.clear()
        proxy.inject("/", status(401))
        assert command("watch").status == 1
        proxy.rules.clear()
        # The server's own copy of the changes is out of reach, so the pod can only come from the slow call.
        proxy.inject("watch=1", status(410))
        proxy.inject("/namespaces", status(404))
        assert command("snapshot").status == 3

    assert stored_pods(command) == ["brief"]


def test_a_role_that_may_only_list_gets_a_note_and_no_failure(apiserver, command, monkeypatch):
    rules = [rule | {"verbs": ["list"]} for rule in ROLE["rules"]]
    configure(monkeypatch, kubeconfig=apiserver.service_account_kubeconfig(rules))

    run, watch, check = command("run"), command("watch", "--for", "1h"), command("check")

    assert (run.status, watch.status, check.status) == (0, 0, 0)
    assert codes(run) == codes(watch) == {"watch_forbidden"}
    notices = json_file("reports/latest/report.json")["notes"]
    assert [notice["level"] for notice in notices if notice["code"] == "watch_forbidden"] == ["note"]
    assert "The verb watch on pods is missing" in check.out


def test_a_fleet_is_watched_although_one_cluster_is_down(apiserver, command, postgres_url, monkeypatch):
    down = apiserver.write_kubeconfig({"token": "any"}, server="https://127.0.0.1:1")
    clusters = [
        {"name": "up", "kubeconfig": str(apiserver.kubeconfig)},
        {"name": "down", "kubeconfig": str(down)},
    ]
    configure(monkeypatch, database=postgres_url, timeout="1s", clusters=json.dumps(clusters))
    assert command("snapshot", "--cluster", "up").status == 0
    come_and_go(apiserver, "brief")

    summary = handler.handler({"step": "watch"}, None)

    assert (summary["clusters"], summary["failed"], summary["partial"]) == (["up"], ["down"], True)
    assert summary["change_count"] >= 2
    assert command("snapshot", "--cluster", "up").status == 0
    assert stored_pods(command) == ["brief"]
