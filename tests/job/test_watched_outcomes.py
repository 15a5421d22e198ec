"""Outcomes that no list could see, on a real API server."""

import time
from datetime import UTC, datetime

import pytest

from tests.support import spark
from tests.support.builders import namespace, node, stamp

pytestmark = pytest.mark.slow


def test_an_oom_kill_and_a_retry_are_told_although_everything_was_deleted(command, apiserver):
    apiserver.install_crd("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", ["v1beta2"])
    for item in (namespace("spark"), node()):
        apiserver.create(item)
    kubeconfig = apiserver.kubeconfig
    assert command("snapshot", "--kubeconfig", kubeconfig).status == 0

    def run_pods(items, code, reason):
        for item in items:
            apiserver.create(item | {"status": {"phase": "Running"}})
        time.sleep(1)  # A pod that lives for no second has no lifetime.
        end = {"exitCode": code, "reason": reason, "finishedAt": stamp(datetime.now(UTC))}
        status = {"name": "app", "image": "i", "imageID": "", "ready": False, "restartCount": 0}
        for item in items:
            containers = [status | {"state": {"terminated": end}}]
            change = {"status": {"phase": "Failed" if code else "Succeeded", "containerStatuses": containers}}
            apiserver.request("PATCH", f"{apiserver.path_of(item)}/status", change)
            apiserver.delete(item)

    cr = spark.application(submitted=0, executors=1)
    apiserver.create(cr | {"status": {}})
    for number, code, reason in ((1, 137, "OOMKilled"), (2, 0, "Completed")):
        run = f"s{number}"
        status = spark.application(run=run, submitted=0)["status"] | {"executionAttempts": number}
        status["lastSubmissionAttemptTime"] = stamp(datetime.now(UTC))
        apiserver.request("PATCH", apiserver.path_of(cr), {"status": status})
        run_pods([spark.executor(1, run=run, started=0), spark.driver(run=run, started=0)], code, reason)
    apiserver.delete(cr)
    time.sleep(1)
    assert command("snapshot", "--kubeconfig", kubeconfig).status == 0

    account = command("explain", "spark/etl").out
    assert "attempt 2): COMPLETED" in account
    assert "In attempt 1, 1 executor was OOM-killed and the driver was OOM-killed." in account
    kills = command(
        "query", "SELECT SUM(oom_kill_count) AS kills FROM daily_container_failures", "--format", "json"
    )
    assert kills.json == [{"kills": 2}]
