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

from report.scheduling.filters import Filters
from report.scheduling.fit import fit_of
from report.scheduling.manifests import PodManifest
from report.scheduling.pending import diagnose
from report.scheduling.placement import place_copies
from report.scheduling.state import SchedulerState
from tests.scheduling.random_clusters import HOST, NAMESPACES, Dice
from tests.support import builders
from tests.support.readings import census_of

PODS = int(os.environ.get("SCHEDULER_PODS", "100"))
SEED = int(os.environ.get("SCHEDULER_SEED", "1"))
PODS_PER_CLUSTER = 25
MOST_COPIES = 20


def test_the_real_scheduler_agrees_on_random_clusters(apiserver):
    for name, labels in NAMESPACES.items():
        apiserver.create(builders.namespace(name, labels=labels))
    seen = Counter()
    with apiserver.scheduler():
        for number in range(-(-PODS // PODS_PER_CLUSTER)):
            dice = Dice(random.Random(f"{SEED}/{number}"), prefix=f"c{number}")
            cluster = RandomCluster(apiserver, dice)
            for index in range(PODS_PER_CLUSTER):
                seen.update(cluster.compare_verdict(dice.pod(f"c{number}-p{index}")))
            seen.update(cluster.compare_copies(dice.pod(f"c{number}-copy")))
            seen["second hearings"] += cluster.second_hearings
            cluster.remove()

    print(
        f"\nSeed {SEED}, no disagreement:",
        *(f"{count:6} {what}" for what, count in seen.most_common()),
        sep="\n",
    )
    assert seen["pods bound"] + seen["pods rejected"] >= PODS
    assert min(seen["pods bound"], seen["pods rejected"]) > PODS / 10


class RandomCluster:
    def __init__(self, server, dice):
        self.server, self.dice = server, dice
        self.second_hearings = 0
        self.objects = [builders.namespace(name, labels=labels) for name, labels in NAMESPACES.items()]
        self.objects += [server.create(dice.node(name)) for name in dice.node_names]
        prefix = dice.node_names[0]
        for number in range(dice.random.randint(0, 2 * len(dice.node_names))):
            self._add_resident(dice.resident(f"{prefix}-r{number}"))
        self._wait_for_nodes()
        for number in range(dice.random.choice((0, 1, 3))):
            self._add_nominated(dice.pod(f"{prefix}-nominated{number}"))

    def compare_verdict(self, pod):
        ours = Filters(self._snapshot(), self._shape(pod)).verdict()

        def agrees(stored):
            if node := stored["spec"].get("nodeName"):
                return node in ours.feasible
            return (ours.feasible, ours.counts) == (set(), reason_counts(stored))

        stored = self._agreed(pod, agrees, ours)
        if stored["spec"].get("nodeName"):
            self._keep_or_delete(stored, keep=self.dice.random.random() < 0.5)
            return ["pods bound"]

        theirs = reason_counts(stored)
        # The same again as the report gets it: stored, and among the cluster's other pending pods.
        listed = diagnose(SchedulerState(census_of([*self.objects, stored])))
        assert [found.reasons for one, found in listed.items() if one.name == pod["metadata"]["name"]] == [
            theirs
        ]
        self.server.delete(stored)
        return ["pods rejected", *theirs]

    def compare_copies(self, pod):
        snapshot, shape = self._snapshot(), self._shape(pod)
        ours = place_copies(Filters(snapshot, shape))
        assert fit_of(snapshot, shape).copies == ours.total
        if not ours.exact or ours.total > MOST_COPIES:
            return ["shapes not counted"]
        for number in range(ours.total + 1):
            copy = pod | {"metadata": pod["metadata"] | {"name": f"{pod['metadata']['name']}{number}"}}
            fits = number < ours.total
            self.objects.append(
                self._agreed(copy, lambda it, fits=fits: ("nodeName" in it["spec"]) == fits, ours)
            )
        return ["shapes counted", *["copies bound"] * ours.total]

    def remove(self):
        for item in reversed(self.objects):
            if item["kind"] != "Namespace":
                self.server.delete(item)

    def _add_resident(self, pod):
        stored = self.server.create(pod)
        path, fate = self.server.path_of(stored), self.dice.random.random()
        if fate < 0.15:  # With no kubelet it stays terminating.
            stored = self.server.request("DELETE", path, {"gracePeriodSeconds": 3600})
        elif fate < 0.25:
            stored = self.server.request("PATCH", f"{path}/status", {"status": {"phase": "Succeeded"}})
        self.objects.append(stored)

    def _add_nominated(self, pod):
        """A gate keeps the scheduler from binding the pod or withdrawing its nomination."""
        pod["spec"]["schedulingGates"] = [{"name": "tests.example/hold"}]
        path = self.server.path_of(self.server.create(pod))
        status = {"nominatedNodeName": self.dice.random.choice(self.dice.node_names)}
        self.objects.append(self.server.request("PATCH", f"{path}/status", {"status": status}))

    def _wait_for_nodes(self):
        """Nodes reach the scheduler in order, so it has them all once a pod binds to a last, spare one."""
        spare = self.server.create(builders.node(f"{self.dice.node_names[0]}-spare", labels={"spare": "yes"}))
        spec = {"nodeSelector": {"spare": "yes"}, "preemptionPolicy": "Never"}
        probe = builders.pod(spare["metadata"]["name"], namespace="kube-system", node=None, spec=spec)
        self.server.delete(self._offer(probe, until_bound=True))
        self.server.delete(spare)
        probe["spec"]["nodeSelector"] = {HOST: "none"}
        for attempt in range(1000):
            probe["metadata"]["name"] = f"{spare['metadata']['name']}{attempt}"
            stored = self._offer(probe)
            self.server.delete(stored)
            if message_of(stored).startswith(f"0/{len(self.dice.node_names)} "):
                return
        raise TimeoutError("the scheduler never saw the spare node go")

    def _agreed(self, pod, agrees, ours):
        """The scheduler can see a new pod before the last one's deletion, so it gets a second hearing."""
        stored = self._offer(pod)
        if not agrees(stored):
            self.second_hearings += 1
            self.server.delete(stored)
            time.sleep(2)
            stored = self._offer(pod)
        if not agrees(stored):
            dump = self.server.folder / "disagreement.json"
            dump.write_text(json.dumps(builders.listing([*self.objects, stored])))
            theirs = stored["spec"].get("nodeName") or message_of(stored)
            pytest.fail(f"We say {ours}; the scheduler says {theirs}. The pod is the last object in {dump}.")
        return stored

    def _offer(self, pod, *, until_bound=False):
        """The pod as stored once the scheduler has bound or refused it."""
        stored = self.server.create({key: value for key, value in pod.items() if key != "status"})
        deadline = time.monotonic() + 120
        while not (stored["spec"].get("nodeName") or (message_of(stored) and not until_bound)):
            assert time.monotonic() < deadline, f"the scheduler never judged {pod}"
            time.sleep(0.01)
            stored = self.server.get(stored)
        return stored

    def _keep_or_delete(self, stored, *, keep):
        if keep:
            self.objects.append(stored)
        else:
            self.server.delete(stored)

    def _snapshot(self):
        return SchedulerState(census_of(self.objects))

    def _shape(self, pod):
        return msgspec.convert(pod, PodManifest).shape(namespace=pod["metadata"]["namespace"], priorities={})


def message_of(pod):
    return "".join(condition.get("message", "") for condition in pod["status"].get("conditions", ()))


def reason_counts(pod):
    """From the message's first sentence: the rest is about preemption, with counts of its own."""
    message = message_of(pod)
    found = re.match(r"0/\d+ nodes are available: (.*?)\.( |$)", message)
    assert found, message
    if found[1] == "pod affinity terms conflict":
        return {}
    items = (item.split(" ", 1) for item in found[1].split(", "))
    # Older schedulers name the taint.
    counts = Counter()
    for count, reason in items:
        counts[re.sub(r"taint \{.*\}", "taint(s)", reason)] += int(count)
    return dict(counts)
