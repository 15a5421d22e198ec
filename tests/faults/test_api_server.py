"""The whole job, against a real API server behind a proxy that fails."""

import itertools
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.servers.faulty_proxy import cut_off, faulty_proxy, reset, rewritten, silent, status
from tests.support.builders import node, pod, quota
from tests.support.command import csv_file, files_under, json_file
from tests.support.fleets import query
from tests.support.mail import configure
from tests.workloads.objects import application

PODS = [pod(f"pod-{number}", requests={"cpu": "1"}) for number in range(3)]
LATER_PAGE = "/pods?limit=500&continue="
FAULTS = {
    "429 with Retry-After": status(429, {"Retry-After": "1"}),
    "503": status(503),
    "reset": reset,
    "cut off": cut_off,
    "410": status(410),  # The list restarts here, with all its retries for the faults below.
    "half of the body": rewritten(lambda body: body[: len(body) // 2]),
    "silent": silent,
}
SPARK = {
    "sparkapplications": "SparkApplication",
    "scheduledsparkapplications": "ScheduledSparkApplication",
    "sparkconnects": "SparkConnect",
}
OPEN = "SELECT pod FROM pod_lifetimes WHERE ended_at IS NULL ORDER BY pod"


@pytest.fixture
def proxy(apiserver, command, monkeypatch):
    """A proxy through which one run has succeeded. Its clock gains a second per response, so no run waits."""
    seconds = itertools.count()

    def clock():
        return datetime.now(UTC) + timedelta(seconds=next(seconds))

    for item in (node(), quota("all", hard={"pods": "9"}), *PODS):
        apiserver.create(item)
    with faulty_proxy(apiserver, page_size=2, clock=clock) as running:
        configure(monkeypatch, kubeconfig=running.kubeconfig, periods="none")
        assert command("run").status == 0
        yield running


def is_complete(command):
    manifest = json_file("reports/latest/report.json")
    [(stored,)] = query(command, "SELECT complete FROM snapshots ORDER BY taken_at DESC LIMIT 1")
    on_page = "This snapshot is partial" not in Path("reports/latest/index.html").read_text()
    [agreed] = {manifest["coverage"]["complete"], bool(stored), on_page}
    return agreed


def test_half_a_list_ends_no_lifetime_and_transient_failures_cost_nothing(
    command, proxy, apiserver, monkeypatch
):
    apiserver.create(pod("pod-3", requests={"cpu": "1"}))
    apiserver.delete(PODS[0])
    configure(monkeypatch, timeout="1s")  # Retrying ends after twice this time.
    for name, fault in FAULTS.items():
        proxy.inject(LATER_PAGE, fault)
        assert (command("run").status, is_complete(command)) == (3, False), name
        assert json_file("reports/latest/report.json")["totals"]["cpu_request_cores"] is None
        assert query(command, OPEN) == [("pod-0",), ("pod-1",), ("pod-2",)], name
        proxy.rules.clear()

    configure(monkeypatch, timeout="4s")
    for fault in FAULTS.values():
        proxy.inject(LATER_PAGE, fault, times=1)
    assert (command("run").status, is_complete(command)) == (0, True)
    assert not any(rule.times for rule in proxy.rules)
    assert csv_file("reports/latest/nodes.csv")[0]["cpu_request_cores"] == "3"
    assert query(command, OPEN) == [("pod-1",), ("pod-2",), ("pod-3",)]


def test_a_403_on_each_kind_in_turn_is_named_and_ends_nothing(command, proxy, apiserver):
    for plural, kind in SPARK.items():
        apiserver.install_crd(
            "sparkoperator.k8s.io", kind, plural, ["v1alpha1" if "conn" in plural else "v1beta2"]
        )
    apiserver.create(application())
    assert command("run").status == 0
    ended = " + ".join(
        f"(SELECT COUNT(ended_at) FROM {view})" for view in ("pod_lifetimes", "node_lifetimes", "spark_runs")
    )
    for plural in ("namespaces", "nodes", "pods", "resourcequotas", *SPARK):
        proxy.rules.clear()
        proxy.inject(f"/{plural}?", status(403))
        assert (command("run").status, is_complete(command)) == (3, False)
        assert f"Grant the verb list on {plural}" in Path("reports/latest/index.html").read_text()
        assert query(command, f"SELECT {ended}, COUNT(DISTINCT cluster) FROM snapshots") == [(0, 1)], plural


def test_a_rotated_token_is_read_again_and_a_revoked_one_changes_nothing(
    command, proxy, apiserver, monkeypatch
):
    token = Path("token").absolute()
    token.write_text("an-expired-token")
    configure(monkeypatch, kubeconfig=apiserver.write_kubeconfig({"tokenFile": str(token)}, server=proxy.url))
    before = files_under(".")
    result = command("run")
    assert (result.status, files_under(".")) == (1, before)
    assert "401" in result.error
    assert "an-expired-token" not in str(result.logs)

    def rotate(exchange):
        token.write_text(apiserver.token)
        exchange.forward()

    proxy.inject("/", rotate, times=1)
    assert (command("run").status, is_complete(command)) == (0, True)
