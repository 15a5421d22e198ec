import pytest
from msgspec.structs import replace

from report.findings import RULES, notices_not_in_findings, snapshot_findings
from report.notices import Notice
from tests.support import spark
from tests.support.builders import T0, minutes, node, node_pool, pod, quota, stamp
from tests.support.outcomes import crashing
from tests.support.pages import busy_objects, snapshot_report
from tests.support.volumes import claim, disk, mounting

SMALL = {"cpu": "1", "memory": "1Gi"}
# For each finding about real usage: the columns of efficiency and of what is unused, and what SMALL requests.
UNUSED_COLUMNS = {
    "cpu_requests_above_usage": ("cpu_efficiency", "cpu_unused_cores", 1),
    "memory_requests_above_usage": ("memory_efficiency", "memory_unused_bytes", 2**30),
}


def node_with(*conditions, age=60):
    statuses = [
        {"type": kind, "status": status, "lastTransitionTime": stamp(minutes(-age))}
        for kind, status in conditions
    ]
    return node(status={"conditions": statuses})


def pending_pod(age):
    return pod("big", node=None, requests={"cpu": "64"}, metadata={"creationTimestamp": stamp(minutes(-age))})


def limited_pod(memory):
    return pod("web", requests=SMALL, limits={"memory": memory})


def used_quota(key, used, hard):
    return quota("q", hard={key: hard}, used={key: used})


def gpu_cluster(requested):
    allocatable = {"cpu": "4", "memory": "16Gi", "pods": "110", "nvidia.com/gpu": "8"}
    return [node(allocatable=allocatable), pod("train", requests=SMALL | {"nvidia.com/gpu": str(requested)})]


CASES = {
    "a healthy cluster has none": ([node(), pod("web", requests=SMALL)], None, None),
    "an empty cluster has none": ([], None, None),
    "a node that is not ready": ([node_with(("Ready", "False"))], "sick_nodes", "high"),
    "a node that stopped reporting": ([node_with(("Ready", "Unknown"))], "sick_nodes", "high"),
    "a new node gets five minutes": ([node_with(("Ready", "False"), age=4)], None, None),
    "a node under pressure": ([node_with(("Ready", "True"), ("DiskPressure", "True"))], "sick_nodes", "high"),
    "a condition that is true on a healthy node": (
        [node_with(("Ready", "True"), ("KernelReady", "True"))],
        None,
        None,
    ),
    "a cordoned node": ([node(spec={"unschedulable": True})], None, None),
    "memory limits at 150%": ([node(), limited_pod("24Gi")], None, None),
    "memory limits above 150%": ([node(), limited_pod("25Gi")], "memory_overcommit", "medium"),
    "a quota at 89%": ([used_quota("cpu", "89", "100")], None, None),
    "a NodePool at 89%": ([node_pool(limits={"cpu": "100"}, used={"cpu": "89"})], None, None),
    "a NodePool at 90%": (
        [node_pool(limits={"cpu": "100"}, used={"cpu": "90"})],
        "pool_near_limit",
        "medium",
    ),
    "a quota at 90%": ([used_quota("cpu", "90", "100")], "quota_nearly_full", "medium"),
    "a full quota stops pods": ([used_quota("pods", "5", "5")], "quota_nearly_full", "high"),
    "a full count of secrets stops no pods": (
        [used_quota("count/secrets", "5", "5")],
        "quota_nearly_full",
        "medium",
    ),
    "a quota of zero forbids, and is not full": ([used_quota("services.nodeports", "0", "0")], None, None),
    "a short wait": ([node(), pending_pod(14)], None, None),
    "a long wait": ([node(), pending_pod(15)], "long_pending", "medium"),
    "an hour's wait": ([node(), pending_pod(60)], "long_pending", "high"),
    "no requests": ([node(), pod("web")], "pods_without_requests", "low"),
    "no memory request": ([node(), pod("web", requests={"cpu": "1"})], "pods_without_requests", "low"),
    "a quarter of the GPUs is idle": (gpu_cluster(6), "idle_gpus", "medium"),
    "a GPU with some replicas in use is not idle": (
        [
            node(labels={"nvidia.com/gpu.count": "1"}, allocatable={"nvidia.com/gpu": "8"} | SMALL),
            gpu_cluster(1)[1],
        ],
        None,
        None,
    ),
    "a mounted volume": ([node(), claim("data"), mounting("db", None, "data")], None, None),
    "a claim that no pod mounts": ([claim("data")], "unused_volumes", "low"),
    "a claim of a finished pod": (
        [claim("data"), mounting("db", None, "data", finished=T0)],
        "unused_volumes",
        "low",
    ),
    "a released volume": ([disk("data", phase="Released")], "unused_volumes", "low"),
    "a new claim gets an hour": ([claim("data", creationTimestamp=stamp(minutes(-59)))], None, None),
    "a claim that waits for its first pod": ([claim("data", phase="Pending")], None, None),
    "an eighth of the GPUs is idle": (gpu_cluster(7), None, None),
    "free memory on a node without free CPU is stranded": (
        [node(), pod("web", requests={"cpu": "4", "memory": "1Gi"})],
        "stranded_capacity",
        "low",
    ),
    "a little stranded memory": ([node(), pod("web", requests={"cpu": "4", "memory": "12Gi"})], None, None),
    "an executor outlives its run": (
        [node(), spark.application(submitted=-60, ended=-30), spark.executor(1, started=-50)],
        "spark_leftovers",
        "medium",
    ),
    "a container that backs off": ([node(), crashing(3, backing_off=True)], "crash_loops", "high"),
    "212 restarts, between two crashes": ([node(), crashing(212)], "crash_loops", "high"),
    "a few restarts": ([node(), crashing(4)], None, None),
    "restarts that stopped long ago": ([node(), crashing(212, at=-3000, started=-4000)], None, None),
    "rare restarts of an old pod": ([node(), crashing(6, started=-100 * 24 * 60)], None, None),
    "an OOM kill": ([node(), crashing(1, reason="OOMKilled")], "oom_kills", "medium"),
    "an OOM kill of two days ago": ([node(), crashing(1, reason="OOMKilled", at=-3000)], None, None),
    "a failed run": ([spark.application(submitted=-9, ended=-8, state="FAILED")], "failing_runs", "medium"),
    "a run that failed long ago": (
        [spark.application(submitted=-3009, ended=-3000, state="FAILED")],
        None,
        None,
    ),
    "a spec that Spark refuses": (
        [spark.application(submitted=-9, ended=-8, state="FAILED", spec={"driver": {"memory": "1.5g"}})],
        "spark_misconfigured",
        "medium",
    ),
}


@pytest.mark.parametrize(("objects", "code", "severity"), CASES.values(), ids=CASES)
def test_a_snapshot_gives_the_expected_finding(objects, code, severity):
    findings = snapshot_findings(snapshot_report(objects))
    assert [(finding.code, finding.severity) for finding in findings] == ([(code, severity)] if code else [])
    assert all(
        finding.title and finding.evidence and finding.action and "None" not in finding.evidence
        for finding in findings
    )
    assert all((finding.cluster, finding.as_of) == ("test", T0) for finding in findings)


def test_every_rule_for_snapshots_has_a_case():
    tested = {code for _, code, _ in CASES.values() if code} | set(UNUSED_COLUMNS)
    tested.add("workload_per_run")  # It needs a history, so its case is in test_workload_names.py.
    assert tested == {rule.code for rule in RULES if rule.check_snapshot}


def test_evidence_names_the_worst_case_with_its_figures():
    evidence = {
        finding.code: finding.evidence for finding in snapshot_findings(snapshot_report(busy_objects()))
    }
    assert evidence["sick_nodes"] == "This applies to shop (not ready). It has 1 pod."
    assert evidence["quota_nearly_full"] == "This applies to shop/shop (65 of 70 cpu)."
    assert evidence["long_pending"].startswith("shop/big has waited 1 h 30 min: ")


def test_one_replica_without_requests_is_found_among_those_with_them():
    owned = {"ownerReferences": [{"kind": "StatefulSet", "name": "db", "controller": True}]}
    sized = pod("db-0", requests={"cpu": "1", "memory": "4Gi"}, metadata=owned)
    [finding] = snapshot_findings(snapshot_report([node(), sized, pod("db-1", metadata=owned)]))
    assert finding.title == "1 pod lacks a CPU or memory request"


def test_severity_ranks_before_kind():
    findings = snapshot_findings(
        snapshot_report([node(), pending_pod(20), used_quota("cpu", "4", "4"), pod("bare")])
    )
    assert [finding.code for finding in findings] == [
        "quota_nearly_full",
        "long_pending",
        "pods_without_requests",
    ]


def test_overcommit_is_urgent_on_a_node_that_is_nearly_out_of_memory():
    snapshot = snapshot_report([node(), limited_pod("32Gi")])
    [finding] = snapshot_findings(
        replace(snapshot, nodes=[replace(snapshot.nodes[0], memory_usage_fraction=0.95)])
    )
    assert (finding.severity, "200% " in finding.evidence, "95% is in use" in finding.evidence) == (
        "high",
        True,
        True,
    )


def test_unread_pods_make_no_gpu_idle():
    assert snapshot_findings(snapshot_report(gpu_cluster(0), unread=["pods"])) == []


@pytest.mark.parametrize("code", UNUSED_COLUMNS)
@pytest.mark.parametrize(("efficiency", "is_reported"), [(0.1, True), (0.3, False), (None, False)])
def test_one_sample_of_low_real_usage_has_low_severity(code, efficiency, is_reported):
    efficiency_column, unused_column, requested = UNUSED_COLUMNS[code]
    snapshot = snapshot_report([node(), pod("web", requests=SMALL)])
    cells = {efficiency_column: efficiency, unused_column: efficiency and requested * (1 - efficiency)}
    findings = snapshot_findings(replace(snapshot, workloads=[replace(snapshot.workloads[0], **cells)]))
    expected = [(code, "low")] if is_reported else []
    assert [(finding.code, finding.severity) for finding in findings] == expected


def test_only_the_notices_that_a_finding_repeats_are_dropped():
    snapshot = snapshot_report(busy_objects())
    other = Notice("warning", "unlisted_node", "")
    assert {"long_pending", "spark_driver_without_executors"} == {notice.code for notice in snapshot.notices}
    assert notices_not_in_findings([*snapshot.notices, other], snapshot_findings(snapshot)) == [other]
    assert notices_not_in_findings(snapshot.notices, []) == snapshot.notices
