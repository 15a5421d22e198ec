"""The cause and the explanation that each pending pod gets."""

import pytest

from report.scheduling import pending
from tests.scheduling.objects import (
    CLAIM,
    NO_SCHEDULE,
    VIRTUAL,
    apart,
    bound,
    build_state,
    diagnoses,
    host,
    near,
    nominated,
    pinned,
    spread,
    term,
    waiting,
)
from tests.scheduling.random_clusters import HOST
from tests.support.builders import T0, stamp
from tests.workloads import objects as spark

WEB = {"app": "web"}
POOL = host("a", labels={"pool": "spark"})
SIBLING = host("b", labels={"pool": "spark"})
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
DAEMON = {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs"}]}
SKIPPED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingSkipped"}]}
BY_TIER = apart(term(HOST, namespaceSelector={"matchLabels": {"tier": "gold"}}))

CAUSES = {
    "no room": ([POOL, bound("old", "a", "2"), waiting(cpu="3")], "no_room", "pool spark has 2 cores free"),
    "the best node is the nearest": (
        [host("a"), host("b"), bound("x", "a", "3"), bound("y", "b", "2"), waiting(cpu="3")],
        "no_room",
        "node b has 2 cores free; each pod needs 3",
    ),
    "a miss that rounding would hide": (
        [host("a"), bound("old", "a", "0", "1Ki"), waiting(memory="16Gi")],
        "no_room",
        "has 16 GiB of memory free; each pod needs 1 KiB more",
    ),
    "room behind a taint": (
        [POOL, host("b", spec=NO_SCHEDULE), bound("old", "a", "4"), waiting()],
        "no_room",
        "it would fit elsewhere, but node b has the taint team=ml:NoSchedule",
    ),
    "too large": ([POOL, waiting(cpu="5")], "never_fits", "4 cores free on its best node even when empty"),
    "too large beside the DaemonSets": (
        [POOL, bound("logs", "a", "100m", metadata=DAEMON), waiting(cpu="4")],
        "never_fits",
        "3.9 cores free on its best node even with only its DaemonSet",
    ),
    "a taint": ([host("a", spec=NO_SCHEDULE), waiting()], "never_fits", "the taint team=ml:NoSchedule"),
    "a cordon": ([host("a", spec={"unschedulable": True}), waiting()], "never_fits", "node a is cordoned"),
    "a label": ([POOL, waiting(spec={"nodeSelector": {"pool": "arm"}})], "never_fits", "the label pool=arm"),
    "a topology label": ([POOL, waiting(spec=spread("zone"))], "never_fits", "has the label zone"),
    "a node that is gone": ([POOL, waiting(spec=pinned("gone"))], "never_fits", "pinned to gone"),
    "no nodes": ([waiting()], "never_fits", "there are no nodes"),
    "affinity": (
        [POOL, waiting(spec=near(term(HOST)))],
        "placement_rules",
        "in namespace default that have app=web",
    ),
    "a pinned pod is told of its node, not its pool": (
        [POOL, SIBLING, bound("old", "a", "4"), waiting(spec=pinned("a"))],
        "no_room",
        "node a has 0 cores free; each",
    ),
    "a selector that covers part of a pool": (
        [POOL, SIBLING, host("c", "64", labels={"pool": "spark"}), waiting(cpu="5", spec=pinned("a", "b"))],
        "never_fits",
        "pool spark has 4 cores free on the best node that it selects",
    ),
    "one node's taint is not its pool's": (
        [POOL, host("b", labels={"pool": "spark"}, spec=NO_SCHEDULE), waiting(spec=pinned("b"))],
        "never_fits",
        "node b has the taint",
    ),
    "room for fewer than wait": (
        [POOL, waiting(cpu="2"), waiting("two", "2"), waiting("three", "2")],
        "fits_now",
        "there is room for only 2 of the 3 pods like it",
    ),
    "room that the scheduler did not see": (
        [POOL, waiting(status=UNSCHEDULABLE)],
        "fits_now",
        "last try found no node",
    ),
    "a gate": ([POOL, waiting(spec={"schedulingGates": [{"name": "x.io/q"}]})], "gated", "x.io/q"),
    "a queue": ([POOL, waiting(status=SKIPPED)], "queue_held", "YuniKorn queue"),
    "a queue and no room": (
        [POOL, waiting(cpu="5", status=SKIPPED)],
        "queue_held",
        "besides, pool spark has",
    ),
    "room": ([POOL, waiting()], "fits_now", "it fits on 1 node (a)"),
    "room on a virtual node": ([host("v", labels=VIRTUAL), waiting()], "fits_now", "1 virtual node"),
    "another scheduler": ([POOL, waiting(spec={"schedulerName": "x"})], "fits_now", "x, has not tried it"),
    "a volume claim": ([POOL, waiting(spec=CLAIM)], "not_evaluated", "its volumes may"),
    "a device claim": ([POOL, waiting(spec={"resourceClaims": [{"name": "g"}]})], "not_evaluated", "device"),
    "deletion": ([POOL, waiting(metadata={"deletionTimestamp": stamp(T0)})], "being_deleted", "deleted"),
    "an unreadable neighbour": ([POOL, bound("bad", "a", "1K"), waiting()], "unknown", "may fit on a"),
    "an unreadable node": ([POOL, host("b", "1K"), waiting(cpu="5")], "unknown", "1 node could not be read"),
    "unread namespace labels that matter": (
        [POOL, bound("old", "a", labels=WEB), waiting(spec=BY_TIER)],
        "unknown",
        "labels of namespace default",
    ),
    "unread namespace labels that do not": ([POOL, bound("old", "a"), waiting(spec=BY_TIER)], "fits_now", ""),
}


@pytest.mark.parametrize(("objects", "cause", "words"), CAUSES.values(), ids=CAUSES)
def test_a_pending_pod_has_a_cause_and_an_explanation(objects, cause, words):
    diagnosis = diagnoses(objects)["new"]
    assert diagnosis.cause == cause
    assert words in diagnosis.explanation


DISKS = (
    "awsElasticBlockStore azureDisk azureFile cinder gcePersistentDisk iscsi portworxVolume rbd vsphereVolume"
)


@pytest.mark.parametrize("source", [*DISKS.split(), "ephemeral", "emptyDir", "configMap"])
def test_only_volumes_that_the_scheduler_checks_give_not_evaluated(source):
    diagnosis = diagnoses([POOL, waiting(spec={"volumes": [{"name": "data", source: {}}]})])["new"]
    assert diagnosis.cause == ("fits_now" if source in ("emptyDir", "configMap") else "not_evaluated")


def test_the_explanation_calls_an_executor_an_executor():
    executor = spark.executor(1, node=None, requests={"cpu": "4"})
    diagnosis = diagnoses([POOL, bound("old", "a", "500m"), executor])[executor["metadata"]["name"]]
    assert diagnosis.explanation == "pool spark has 3.5 cores free on its best node; each executor needs 4"


def test_without_nodes_the_cause_is_unknown():
    diagnosis = diagnoses([waiting()], unread=["nodes"])["new"]
    assert (diagnosis.cause, diagnosis.explanation, diagnosis.reasons) == (
        "unknown",
        "nodes were not read",
        {},
    )


def test_a_nominated_pod_competes_with_an_equal_pod_but_not_with_itself():
    by_pod = diagnoses([POOL, nominated("a", "3"), waiting(cpu="3", spec={"priority": 10})])
    assert (by_pod["nominated"].cause, by_pod["new"].cause) == ("fits_now", "no_room")


def test_pods_that_differ_to_another_pods_anti_affinity_get_their_own_diagnoses():
    pods = [waiting("web", labels=WEB), waiting("db"), waiting("far", labels=WEB, namespace="other")]
    by_pod = diagnoses([POOL, bound("old", "a", spec=apart(term(HOST))), *pods])
    assert {name: diagnosis.cause for name, diagnosis in by_pod.items()} == {
        "web": "placement_rules",
        "db": "fits_now",
        "far": "fits_now",
    }


def test_the_rarest_shapes_are_left_out_and_replicas_or_pinned_pods_cost_nothing():
    replicas = [waiting(f"replica-{number}", labels={"id": str(number)}) for number in range(3)]
    state = build_state([POOL, waiting("a-rare", "2"), waiting("daemon", spec=pinned("a")), *replicas])
    causes = {
        pod.name: diagnosis.cause
        for pod, diagnosis in pending.diagnose_pending_pods(state, max_shapes=1).items()
    }
    assert causes.pop("a-rare") == "left_out"
    assert set(causes.values()) == {"fits_now"}
