import pytest
from msgspec.structs import replace

from report.findings import notices_not_in_findings, snapshot_findings
from report.notices import Notice
from tests.support import spark
from tests.support.builders import T0, minutes, node, pod, quota, stamp
from tests.support.pages import busy_objects, present

SMALL = {"cpu": "1", "memory": "1Gi"}


def ailing(*conditions, age=60):
    found = [
        {"type": kind, "status": status, "lastTransitionTime": stamp(minutes(-age))}
        for kind, status in conditions
    ]
    return node(status={"conditions": found})


def waiting(age):
    return pod("big", node=None, requests={"cpu": "64"}, metadata={"creationTimestamp": stamp(minutes(-age))})


def limited(memory):
    return pod("web", requests=SMALL, limits={"memory": memory})


def using(key, used, hard):
    return quota("q", hard={key: hard}, used={key: used})


def gpus(requested):
    offered = {"cpu": "4", "memory": "16Gi", "pods": "110", "nvidia.com/gpu": "8"}
    return [node(allocatable=offered), pod("train", requests=SMALL | {"nvidia.com/gpu": str(requested)})]


RULES = {
    "a healthy cluster has none": ([node(), pod("web", requests=SMALL)], None, None),
    "nor has an empty one": ([], None, None),
    "a node that is not ready": ([ailing(("Ready", "False"))], "sick_nodes", "high"),
    "or has gone silent": ([ailing(("Ready", "Unknown"))], "sick_nodes", "high"),
    "but a new one gets five minutes": ([ailing(("Ready", "False"), age=4)], None, None),
    "pressure is sickness": ([ailing(("Ready", "True"), ("DiskPressure", "True"))], "sick_nodes", "high"),
    "a condition that is true when well is not": (
        [ailing(("Ready", "True"), ("KernelReady", "True"))],
        None,
        None,
    ),
    "a cordon is not": ([node(spec={"unschedulable": True})], None, None),
    "limits of one and a half nodes pass": ([node(), limited("24Gi")], None, None),
    "more do not": ([node(), limited("25Gi")], "memory_overcommit", "medium"),
    "a quota at 89%": ([using("cpu", "89", "100")], None, None),
    "a quota at 90%": ([using("cpu", "90", "100")], "quota_nearly_full", "medium"),
    "a full quota stops pods": ([using("pods", "5", "5")], "quota_nearly_full", "high"),
    "a full count of secrets does not": ([using("count/secrets", "5", "5")], "quota_nearly_full", "medium"),
    "a quota of zero forbids, and is not full": ([using("services.nodeports", "0", "0")], None, None),
    "a short wait": ([node(), waiting(14)], None, None),
    "a long wait": ([node(), waiting(15)], "long_pending", "medium"),
    "an hour's wait": ([node(), waiting(60)], "long_pending", "high"),
    "no requests": ([node(), pod("web")], "pods_without_requests", "low"),
    "no memory request": ([node(), pod("web", requests={"cpu": "1"})], "pods_without_requests", "low"),
    "a quarter of the GPUs is idle": (gpus(6), "idle_gpus", "medium"),
    "an eighth": (gpus(7), None, None),
    "memory beside no CPU is stranded": (
        [node(), pod("web", requests={"cpu": "4", "memory": "1Gi"})],
        "stranded_capacity",
        "low",
    ),
    "a little of it is not": ([node(), pod("web", requests={"cpu": "4", "memory": "12Gi"})], None, None),
    "an executor outlives its run": (
        [node(), spark.application(submitted=-60, ended=-30), spark.executor(1, started=-50)],
        "spark_leftovers",
        "medium",
    ),
    "a spec that Spark refuses": (
        [spark.application(submitted=-9, ended=-8, state="FAILED", spec={"driver": {"memory": "1.5g"}})],
        "spark_misconfigured",
        "medium",
    ),
}


@pytest.mark.parametrize(("objects", "code", "severity"), RULES.values(), ids=RULES)
def test_rule(objects, code, severity):
    found = snapshot_findings(present(objects))
    assert [(each.code, each.severity) for each in found] == ([(code, severity)] if code else [])
    assert all(each.title and each.evidence and each.action and "None" not in each.evidence for each in found)
    assert all((each.cluster, each.as_of) == ("test", T0) for each in found)


def test_evidence_names_the_worst_case_with_its_figures():
    evidence = {found.code: found.evidence for found in snapshot_findings(present(busy_objects()))}
    assert evidence["sick_nodes"] == "shop (not ready), with 1 pod."
    assert evidence["quota_nearly_full"] == "shop/shop (65 of 70 cpu)."
    assert evidence["long_pending"].startswith("shop/big has waited 1 h 30 min: ")


def test_one_replica_without_requests_is_found_among_those_with_them():
    owned = {"ownerReferences": [{"kind": "StatefulSet", "name": "db", "controller": True}]}
    sized = pod("db-0", requests={"cpu": "1", "memory": "4Gi"}, metadata=owned)
    [found] = snapshot_findings(present([node(), sized, pod("db-1", metadata=owned)]))
    assert found.title == "1 pod lacks a CPU or memory request"


def test_severity_ranks_before_kind():
    found = snapshot_findings(present([node(), waiting(20), using("cpu", "4", "4"), pod("bare")]))
    assert [each.code for each in found] == ["quota_nearly_full", "long_pending", "pods_without_requests"]


def test_overcommit_is_urgent_on_a_node_that_is_nearly_out_of_memory():
    rows = present([node(), limited("32Gi")])
    [found] = snapshot_findings(replace(rows, nodes=[replace(rows.nodes[0], memory_usage_fraction=0.95)]))
    assert (found.severity, "200% " in found.evidence, "95% is in use" in found.evidence) == (
        "high",
        True,
        True,
    )


def test_unread_pods_make_no_gpu_idle():
    assert snapshot_findings(present(gpus(0), unread=["pods"])) == []


@pytest.mark.parametrize(
    ("efficiency", "codes"), [(0.1, ["cpu_requests_above_usage"]), (0.3, []), (None, [])]
)
def test_one_reading_of_low_usage_is_only_a_hint(efficiency, codes):
    rows = present([node(), pod("web", requests=SMALL)])
    measured = replace(
        rows.workloads[0], cpu_efficiency=efficiency, cpu_unused_cores=efficiency and 1 - efficiency
    )
    found = snapshot_findings(replace(rows, workloads=[measured]))
    assert [(each.code, each.severity) for each in found] == [(code, "low") for code in codes]


def test_only_the_notices_that_a_finding_tells_are_dropped():
    rows = present(busy_objects())
    other = Notice("warning", "unlisted_node", "")
    assert {"long_pending", "spark_driver_without_executors"} == {notice.code for notice in rows.notices}
    assert notices_not_in_findings([*rows.notices, other], snapshot_findings(rows)) == [other]
    assert notices_not_in_findings(rows.notices, []) == rows.notices
