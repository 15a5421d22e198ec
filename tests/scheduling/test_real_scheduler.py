"""Our filters against a real kube-scheduler, on random clusters. `make compare-scheduler` runs many more.

Pods are offered one at a time, so that both sides judge the same cluster. We get each as it was
written, before the API server's defaults.
"""

import json
import os
import random
import re
import time
from collections import Counter

import msgspec
import pytest

from report.scheduling.filters import NodeFilters
from report.scheduling.fit import fit_pod
from report.scheduling.manifests import PodManifest
from report.scheduling.pending import diagnose_pending_pods
from report.scheduling.placement import place_copies
from report.scheduling.state import SchedulerState
from tests.scheduling.random_clusters import HOST, NAMESPACES, RandomObjects
from tests.support import builders
from tests.support.inventories import census_of

PODS = int(os.environ.get("SCHEDULER_PODS", "100"))
SEED = int(os.environ.get("SCHEDULER_SEED", "1"))
PODS_PER_CLUSTER = 25
MAX_COPIES = 20


def test_the_real_scheduler_agrees_on_random_clusters(apiserver):
    for name, labels in NAMESPACES.items():
        apiserver.create(builders.namespace(name, labels=labels))
    tally = Counter()
    with apiserver.scheduler():
        for number in range(-(-PODS // PODS_PER_CLUSTER)):
            generator = RandomObjects(random.Random(f"{SEED}/{number}"), prefix=f"c{number}")
            cluster = RandomCluster(apiserver, generator)
            for index in range(PODS_PER_CLUSTER):
                tally.update(cluster.compare_filters(generator.pod(f"c{number}-p{index}")))
            tally.update(cluster.compare_copies(generator.pod(f"c{number}-copy")))
            tally["retries"] += cluster.retries
            cluster.remove()

    print(
        f"\nSeed {SEED}, no disagreement:",
        *(f"{count:6} {what}" for what, count in tally.most_common()),
        sep="\n",
    )
    assert tally["pods bound"] + tally["pods rejected"] >= PODS
    assert min(tally["pods bound"], tally["pods rejected"]) > PODS / 10


class RandomCluster:
    def __init__(self, server, generator):
        self.server, self.generator = server, generator
        self.retries = 0
        self.objects = [builders.namespace(name, labels=labels) for name, labels in NAMESPACES.items()]
        self.objects += [server.create(generator.node(name)) for name in generator.node_names]
        prefix = generator.node_names[0]
        for number in range(generator.random.randint(0, 2 * len(generator.node_names))):
            self._add_bound_pod(generator.bound_pod(f"{prefix}-r{number}"))
        self._wait_for_nodes()
        for number in range(generator.random.choice((0, 1, 3))):
            self._add_nominated(generator.pod(f"{prefix}-nominated{number}"))

    def compare_filters(self, pod):
        ours = NodeFilters(self._state(), self._shape(pod)).run()

        def agrees(stored):
            if node := stored["spec"].get("nodeName"):
                return node in ours.feasible
            return (ours.feasible, ours.counts) == (set(), reason_counts(stored))

        stored = self._offer_and_compare(pod, agrees, ours)
        if stored["spec"].get("nodeName"):
            self._keep_or_delete(stored, keep=self.generator.random.random() < 0.5)
            return ["pods bound"]

        theirs = reason_counts(stored)
        # Check the pod again as the report sees it: stored, and among the cluster's other pending pods.
        listed = diagnose_pending_pods(SchedulerState(census_of([*self.objects, stored])))
        name = pod["metadata"]["name"]
        reasons = [diagnosis.reasons for pending, diagnosis in listed.items() if pending.name == name]
        assert reasons == [theirs]
        self.server.delete(stored)
        return ["pods rejected", *theirs]

    def compare_copies(self, pod):
        state, shape = self._state(), self._shape(pod)
        ours = place_copies(NodeFilters(state, shape))
        assert fit_pod(state, shape).copies == ours.total
        if not ours.exact or ours.total > MAX_COPIES:
            return ["shapes not counted"]
        for number in range(ours.total + 1):
            copy = pod | {"metadata": pod["metadata"] | {"name": f"{pod['metadata']['name']}{number}"}}
            fits = number < ours.total
            self.objects.append(
                self._offer_and_compare(
                    copy, lambda stored, fits=fits: ("nodeName" in stored["spec"]) == fits, ours
                )
            )
        return ["shapes counted", *["copies bound"] * ours.total]

    def remove(self):
        for item in reversed(self.objects):
            if item["kind"] != "Namespace":
                self.server.delete(item)

    def _add_bound_pod(self, pod):
        stored = self.server.create(pod)
        path, draw = self.server.path_of(stored), self.generator.random.random()
        if draw < 0.15:  # With no kubelet it stays terminating.
            stored = self.server.request("DELETE", path, {"gracePeriodSeconds": 3600})
        elif draw < 0.25:
            stored = self.server.request("PATCH", f"{path}/status", {"status": {"phase": "Succeeded"}})
        self.objects.append(stored)

    def _add_nominated(self, pod):
        """A gate keeps the scheduler from binding the pod or withdrawing its nomination."""
        pod["spec"]["schedulingGates"] = [{"name": "tests.example/hold"}]
        path = self.server.path_of(self.server.create(pod))
        status = {"nominatedNodeName": self.generator.random.choice(self.generator.node_names)}
        self.objects.append(self.server.request("PATCH", f"{path}/status", {"status": status}))

    def _wait_for_nodes(self):
        """Nodes reach the scheduler in order, so it has them all once a pod binds to a last, spare one."""
        spare = self.server.create(
            builders.node(f"{self.generator.node_names[0]}-spare", labels={"spare": "yes"})
        )
        spec = {"nodeSelector": {"spare": "yes"}, "preemptionPolicy": "Never"}
        probe = builders.pod(spare["metadata"]["name"], namespace="kube-system", node=None, spec=spec)
        self.server.delete(self._offer(probe, until_bound=True))
        self.server.delete(spare)
        probe["spec"]["nodeSelector"] = {HOST: "none"}
        for attempt in range(1000):
            probe["metadata"]["name"] = f"{spare['metadata']['name']}{attempt}"
            stored = self._offer(probe)
            self.server.delete(stored)
            if scheduler_message(stored).startswith(f"0/{len(self.generator.node_names)} "):
                return
        raise TimeoutError("the scheduler never saw the spare node go")

    def _offer_and_compare(self, pod, agrees, ours):
        """The scheduler can see a new pod before the last one's deletion, so a disagreement is retried once."""
        stored = self._offer(pod)
        if not agrees(stored):
            self.retries += 1
            self.server.delete(stored)
            time.sleep(2)
            stored = self._offer(pod)
        if not agrees(stored):
            dump = self.server.folder / "disagreement.json"
            dump.write_text(json.dumps(builders.listing([*self.objects, stored])))
            theirs = stored["spec"].get("nodeName") or scheduler_message(stored)
            pytest.fail(f"We say {ours}; the scheduler says {theirs}. The pod is the last object in {dump}.")
        return stored

    def _offer(self, pod, *, until_bound=False):
        """Create the pod, and return it once the scheduler has bound or rejected it."""
        stored = self.server.create({key: value for key, value in pod.items() if key != "status"})
        deadline = time.monotonic() + 120
        while not (stored["spec"].get("nodeName") or (scheduler_message(stored) and not until_bound)):
            assert time.monotonic() < deadline, f"the scheduler never judged {pod}"
            time.sleep(0.01)
            stored = self.server.get(stored)
        return stored

    def _keep_or_delete(self, stored, *, keep):
        if keep:
            self.objects.append(stored)
        else:
            self.server.delete(stored)

    def _state(self):
        return SchedulerState(census_of(self.objects))

    def _shape(self, pod):
        return msgspec.convert(pod, PodManifest).shape(namespace=pod["metadata"]["namespace"], priorities={})


def scheduler_message(pod):
    return "".join(condition.get("message", "") for condition in pod["status"].get("conditions", ()))


def reason_counts(pod):
    """Parse the message's first sentence. The rest is about preemption, with counts of its own."""
    message = scheduler_message(pod)
    match = re.match(r"0/\d+ nodes are available: (.*?)\.( |$)", message)
    assert match, message
    if match[1] == "pod affinity terms conflict":
        return {}
    items = (item.split(" ", 1) for item in match[1].split(", "))
    # Older schedulers name the taint.
    counts = Counter()
    for count, reason in items:
        counts[re.sub(r"taint \{.*\}", "taint(s)", reason)] += int(count)
    return dict(counts)
