"""Plays the kubelet, the Spark operator, Airflow and the autoscaler on a real API server, and knows the truth.

Each run gets a node of its own, on which the real scheduler places its pods. Everything is deleted as soon as it ends.
"""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random

from tests.servers.processes import wait_until
from tests.support import builders

NAMESPACES = ("etl", "fraud", "search")
GROUP = "sparkoperator.k8s.io"


@dataclass
class Truth:
    """Times are whole seconds, as in the API. A pod starts when the scheduler says that it bound it."""

    # By UID: its namespace, cores, start, end and reason for ending.
    pods: dict = field(default_factory=dict)
    runs: dict = field(default_factory=dict)  # The final states, by submission id.
    nodes: dict = field(default_factory=dict)  # By UID: its start and end.

    def core_hours(self):
        hours = Counter()
        for namespace, cores, start, end, _ in self.pods.values():
            hours[namespace] += cores * (end - start) / 3600
        return hours


def prepare(server):
    server.install_crd(GROUP, "SparkApplication", "sparkapplications", ["v1beta2"])
    for name in NAMESPACES:
        server.create(builders.namespace(name, labels={"team": name}))


class Application:
    """One SparkApplication. Every third fails once and is retried, and its executors end in three ways."""

    def __init__(self, server, truth, number, *, seconds):
        self._server, self._truth, self._dice, self._seconds = server, truth, Random(number), seconds
        self._name, self._namespace = f"task-{number}", NAMESPACES[number // 2 % len(NAMESPACES)]
        self._outcomes = ["FAILED", "COMPLETED"] if number % 3 == 0 else ["COMPLETED"]

    def run(self):
        capacity = {"cpu": "16", "memory": "64Gi", "pods": "110"}
        labels = {"task": self._name, "node.kubernetes.io/instance-type": "m6i.4xlarge"}
        node = self._server.create(builders.node(f"node-{self._name}", allocatable=capacity, labels=labels))
        spec = {
            "mode": "cluster",
            "driver": {"cores": 1},
            "executor": {"cores": 2, "instances": 3},
            "restartPolicy": {"type": "OnFailure"},
        }
        metadata = {"name": self._name, "namespace": self._namespace}
        self._cr = self._server.create(
            {"apiVersion": f"{GROUP}/v1beta2", "kind": "SparkApplication", "metadata": metadata, "spec": spec}
        )
        for attempt, outcome in enumerate(self._outcomes, 1):
            self._attempt(attempt, outcome)
        self._server.delete(self._cr)
        self._server.delete(node)
        created_at = _seconds(node["metadata"]["creationTimestamp"])
        self._truth.nodes[node["metadata"]["uid"]] = created_at, int(time.time())

    def _attempt(self, attempt, outcome):
        run_id = f"{self._name}-{attempt}"
        ids = {"submissionID": run_id, "sparkApplicationId": f"spark-{run_id}", "executionAttempts": attempt}
        self._set_state("SUBMITTED", lastSubmissionAttemptTime=_stamp(time.time()), **ids)
        driver = self._start_pod(f"{self._name}-driver", run_id, "driver", cores=1)
        executors = [self._start_pod(f"{run_id}-exec-{n}", run_id, "executor", cores=2) for n in (1, 2, 3)]
        names = [executor["metadata"]["name"] for executor in executors]
        self._set_state("RUNNING", executorState=dict.fromkeys(names, "RUNNING"))

        self._work()
        self._stop_pod(executors[0], "oom_killed", exitCode=137, reason="OOMKilled")
        self._server.delete(executors[0])
        self._work()
        self._server.delete(executors[1])  # It is forced, so no container ever reports an end.
        self._record(executors[1], int(time.time()), "deleted")
        self._server.request("DELETE", self._server.path_of(executors[2]), {"gracePeriodSeconds": 30})
        self._work()
        self._stop_pod(executors[2], "deleted", exitCode=143, reason="Error")
        self._server.delete(executors[2])

        failed = outcome == "FAILED"
        self._stop_pod(
            driver, outcome.lower(), exitCode=int(failed), reason="Error" if failed else "Completed"
        )
        ended = {"terminationTime": _stamp(time.time()), "executorState": dict.fromkeys(names, "FAILED")}
        self._set_state("FAILING" if failed else "SUCCEEDING", **ended)
        self._server.delete(driver)
        if failed:
            wiped = ("submissionID", "sparkApplicationId", "lastSubmissionAttemptTime", *ended)
            self._set_state("PENDING_RERUN", **dict.fromkeys(wiped))
        self._truth.runs[run_id] = outcome

    def _work(self):
        time.sleep(self._dice.uniform(*self._seconds) / 3)

    def _set_state(self, state, **fields):
        status = {"applicationState": {"state": state}, **fields}
        self._server.request("PATCH", self._server.path_of(self._cr), {"status": status})

    def _start_pod(self, name, run_id, role, *, cores):
        labels = {
            "spark-role": role,
            "spark-app-selector": f"spark-{run_id}",
            f"{GROUP}/app-name": self._name,
            f"{GROUP}/submission-id": run_id,
        }
        manifest = builders.pod(
            name,
            namespace=self._namespace,
            node=None,
            requests={"cpu": str(cores), "memory": "1408Mi"},
            metadata={"labels": labels},
            spec={"nodeSelector": {"task": self._name}, "restartPolicy": "Never"},
        )
        del manifest["status"]
        pod = self._server.create(manifest)
        wait_until(lambda: self._server.get(pod)["spec"].get("nodeName"), f"the binding of {name}")
        return self._set_status(pod, "Running", {"running": {"startedAt": _stamp(time.time())}})

    def _stop_pod(self, pod, end_reason, **terminated):
        now = int(time.time())
        phase = "Failed" if terminated["exitCode"] else "Succeeded"
        self._set_status(pod, phase, {"terminated": terminated | {"finishedAt": _stamp(now)}})
        self._record(pod, now, end_reason)

    def _set_status(self, pod, phase, state):
        status = {"phase": phase, "containerStatuses": [{"name": "app", "state": state}]}
        return self._server.request("PATCH", f"{self._server.path_of(pod)}/status", {"status": status})

    def _record(self, pod, end, reason):
        [bound] = [each for each in pod["status"]["conditions"] if each["type"] == "PodScheduled"]
        cores = int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        start = _seconds(bound["lastTransitionTime"])
        self._truth.pods[pod["metadata"]["uid"]] = self._namespace, cores, start, end, reason


def _stamp(seconds):
    return builders.stamp(datetime.fromtimestamp(int(seconds), UTC))


def _seconds(stamp):
    return int(datetime.fromisoformat(stamp).timestamp())
