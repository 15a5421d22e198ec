import pytest

from report.accounting.outcomes import end_reason, pending_seconds
from report.accounting.pods import size_pods
from report.cluster.decoding import convert
from report.cluster.objects import Pod
from tests.support import spark
from tests.support.builders import minutes, pod
from tests.support.outcomes import crashing, created, deleted, ended

WEB = pod("web", started=minutes(0))
EXECUTOR = spark.executor(1, started=0)
END_REASONS = {
    "a running pod has none": (WEB, None),
    "an OOM kill that was restarted ends no pod": (crashing(1, reason="OOMKilled"), None),
    "exit 0": (ended(WEB, 5, 0), "completed"),
    "exit 1": (ended(WEB, 5), "failed"),
    "the kernel's kill": (ended(WEB, 5, 137, "OOMKilled"), "oom_killed"),
    "exit 137 alone is any SIGKILL": (ended(WEB, 5, 137), "failed"),
    "a killed child of a process that succeeded": (ended(WEB, 5, 0, "OOMKilled"), "completed"),
    "exit 52 of Spark": (ended(EXECUTOR, 5, 52), "out_of_heap"),
    "exit 52 of anything else": (ended(WEB, 5, 52), "failed"),
    "node pressure": (pod("web", phase="Failed", status={"reason": "Evicted"}), "evicted"),
    "a drain, though it exited cleanly": (ended(WEB, 5, 0, disruption="EvictionByEvictionAPI"), "evicted"),
    "preemption": (deleted(ended(WEB, 5, 143, disruption="PreemptionByScheduler"), 4), "preempted"),
    "a deleted node": (ended(WEB, 5, 137, disruption="DeletionByPodGC"), "node_lost"),
    "an unreachable node": (ended(WEB, 5, 137, disruption="DeletionByTaintManager"), "node_lost"),
    "a deletion under way": (deleted(WEB, 5), "deleted"),
    "a clean exit after the deletion": (deleted(ended(WEB, 5, 0), 4.9), "deleted"),
    "SIGTERM, with the timestamp moved past it": (deleted(ended(WEB, 5, 143), 6, grace=0), "deleted"),
    "cleaning up after success": (deleted(ended(WEB, 5, 0), 6), "completed"),
    "cleaning up after a failure, at once": (deleted(ended(EXECUTOR, 5), 5), "failed"),
    "cleaning up after an OOM kill": (deleted(ended(EXECUTOR, 5, 137, "OOMKilled"), 5), "oom_killed"),
}


@pytest.mark.parametrize(("item", "expected"), END_REASONS.values(), ids=END_REASONS)
def test_why_a_pod_ended(item, expected):
    [sized], _ = size_pods([convert(item, Pod)])
    assert end_reason(sized) == expected


@pytest.mark.parametrize(
    ("item", "expected"),
    [(created(WEB, -25), 1500), (created(WEB, 1), 0), (WEB, None), (created(pod("web"), 0), None)],
    ids=["a wait", "a clock that is behind", "no creation time", "no binding time"],
)
def test_how_long_a_pod_waited(item, expected):
    assert pending_seconds(convert(item, Pod)) == expected


@pytest.mark.parametrize(
    ("item", "node_minute", "expected"),
    [(WEB, 4, "node_lost"), (WEB, 5, "deleted"), (ended(WEB, 3, 0), 4, "completed")],
    ids=["the node went first", "the pod went first", "the pod had ended"],
)
def test_a_running_pod_that_is_deleted_after_its_node_was_lost(item, node_minute, expected):
    [sized], _ = size_pods([convert(deleted(item, 5, grace=0), Pod)])
    assert end_reason(sized, node_last_seen=int(minutes(node_minute).timestamp())) == expected
