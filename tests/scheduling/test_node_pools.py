"""Karpenter's NodePools in pending causes, `fit` and headroom, and resources that only another scheduler counts."""

from pathlib import Path

import pytest

from report.scheduling.pod_shape import NamedShape
from report.tables.snapshot.headroom import build_scheduling_tables
from tests.scheduling.objects import (
    NO_SCHEDULE,
    REQUIRED,
    apart,
    diagnoses,
    fit,
    host,
    near,
    pinned,
    term,
    waiting,
)
from tests.support.builders import node, node_pool, pod, quota
from tests.support.command import csv_file
from tests.support.inventories import census_of
from tests.workloads.objects import application

ZONE, CORES = "topology.kubernetes.io/zone", "karpenter.k8s.aws/instance-cpu"
IN_SPARK = {"nodeSelector": {"karpenter.sh/nodepool": "spark"}}
SMALL = host("small", cpu="1")


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def requiring(*rules):
    return {
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [one]} for one in rules]}}
        }
    }


@pytest.mark.parametrize(
    ("spec", "pool", "cause"),
    [
        ({}, node_pool(), "awaiting_node"),
        (IN_SPARK, node_pool(), "awaiting_node"),
        (IN_SPARK, node_pool("other"), "never_fits"),
        ({"nodeSelector": {"use": "etl"}}, node_pool(labels={"use": "etl"}), "awaiting_node"),
        ({"nodeSelector": {"use": "etl"}}, node_pool(requirements=[rule("use", "Exists")]), "awaiting_node"),
        ({"nodeSelector": {"use": "etl"}}, node_pool(), "never_fits"),
        ({"nodeSelector": {ZONE: "a"}}, node_pool(), "awaiting_node"),
        ({"nodeSelector": {ZONE: "a"}}, node_pool(requirements=[rule(ZONE, "NotIn", "a")]), "never_fits"),
        ({"nodeSelector": {"topology.ebs.csi.aws.com/zone": "a"}}, node_pool(), "awaiting_node"),
        (requiring(rule("use", "NotIn", "etl")), node_pool(), "awaiting_node"),
        (
            requiring(rule("use", "Exists"), rule(ZONE, "In", "b")),
            node_pool(requirements=[rule(ZONE, "In", "a", "b")]),
            "awaiting_node",
        ),
        (
            requiring(rule(CORES, "Gt", "8")),
            node_pool(requirements=[rule(CORES, "Lte", "9")]),
            "awaiting_node",
        ),
        (requiring(rule(CORES, "Gt", "8")), node_pool(requirements=[rule(CORES, "Lt", "9")]), "never_fits"),
        ({}, node_pool(requirements=[rule(CORES, "In", "2", "4")]), "never_fits"),
        ({}, node_pool(**NO_SCHEDULE), "never_fits"),
        ({"tolerations": [{"key": "team", "operator": "Exists"}]}, node_pool(**NO_SCHEDULE), "awaiting_node"),
        ({}, node_pool(startupTaints=NO_SCHEDULE["taints"]), "awaiting_node"),
        ({}, node_pool(status={"conditions": [{"type": "Ready", "status": "False"}]}), "never_fits"),
        (pinned("small"), node_pool(), "never_fits"),
        (near(term("kubernetes.io/hostname")), node_pool(), "never_fits"),
        (apart(term("kubernetes.io/hostname")), node_pool(), "awaiting_node"),
        ({}, node_pool(limits={"cpu": 100}, used={"cpu": "92"}), "awaiting_node"),
        ({}, node_pool(limits={"cpu": 100}, used={"cpu": "98"}), "pool_limit"),
        (
            {},
            node_pool(limits={"cpu": 100}, used={"cpu": "92"}, requirements=[rule(CORES, "In", "16")]),
            "pool_limit",
        ),
        ({}, node_pool(limits={"memory": "64Gi"}, used={"memory": "64Gi"}), "pool_limit"),
        ({}, node_pool(limits={"nodes": "2"}, used={"nodes": "2"}), "pool_limit"),
        ({}, node_pool(limits={"nvidia.com/gpu": "0"}), "awaiting_node"),
    ],
)
def test_a_pod_of_four_cores_awaits_a_node_if_a_pool_admits_it(spec, pool, cause):
    assert diagnoses([SMALL, pool, waiting(cpu="4", spec=spec)])["new"].cause == cause


def test_the_explanation_names_the_pool_and_what_holds_it_back():
    def explain(*pools):
        return diagnoses([SMALL, *pools, waiting(cpu="4"), waiting("other", cpu="4")])["new"].explanation

    full = node_pool(limits={"cpu": "100"}, used={"cpu": "98"})
    assert explain(full) == "NodePool spark has 98 of its limit of 100 cores; each pod needs 4"
    assert explain(full, node_pool("spare", limits={"cpu": "6"})) == (
        "no node takes it now, but NodePool spare can make one; the limits allow at most 1 of the 2 pods like it"
    )
    large = node_pool(limits={"cpu": "100"}, used={"cpu": "92"}, requirements=[rule(CORES, "Gt", "8")])
    assert "100 cores, and no instance type that is small enough for the rest" in explain(large)
    assert explain(node_pool(**NO_SCHEDULE)).endswith(
        "; NodePool spark has the taint team=ml:NoSchedule, which it does not tolerate"
    )


def test_a_pool_without_gpu_instances_makes_no_node_for_a_gpu():
    trainer = pod("new", node=None, limits={"nvidia.com/gpu": "1"})
    for categories, cause in ((["c", "m"], "never_fits"), (["m", "g"], "awaiting_node")):
        pool = node_pool(requirements=[rule("karpenter.k8s.aws/instance-category", "In", *categories)])
        assert diagnoses([SMALL, pool, trainer])["new"].cause == cause


def test_headroom_has_a_pool_without_nodes_and_what_each_can_add():
    member = host("a", cpu="8", labels={"karpenter.sh/nodepool": "web"})
    pools = [
        node_pool(limits={"cpu": "100"}),
        node_pool("web", limits={"cpu": "8", "memory": "1Ti"}),
        node_pool("x"),
    ]
    tables = build_scheduling_tables(
        census_of([member, *pools]), shapes={"s": NamedShape(requests={"cpu": "3"})}
    )

    assert [
        (row.pool, row.node_count, row.cpu_free_cores, row.cpu_scalable_cores, row.memory_scalable_bytes)
        for row in tables.pools
    ] == [
        ("spark", 0, 0, 100, None),
        ("web", 1, 8, 0, 0),
        ("x", 0, 0, None, None),
    ]
    assert [(row.pool, row.fits, row.can_scale, row.scaling_adds) for row in tables.fits] == [
        ("spark", 0, True, 33),
        ("web", 2, False, 0),
        ("x", 0, True, None),
    ]


def test_fit_says_what_scaling_adds_within_quota(command):
    def adds(manifest, *objects):
        dump = command.dump([host("a", cpu="3"), node_pool(limits={"cpu": "20"}), *objects])
        rows = command(
            "fit",
            "--pod",
            command.dump([manifest], "m.json"),
            "--from-file",
            dump,
            "--complete",
            "--format",
            "json",
        ).json
        return [(row["fits"], row["scaling_adds"]) for row in rows]

    assert adds(waiting(cpu="2")) == [(1, 10)]
    assert adds(waiting(cpu="2"), quota("q", hard={"cpu": "8"}, used={"cpu": "0"})) == [(1, 3)]
    assert adds(application(state=None, instances=4)) == [(0, 4), (3, 20), (2, 20)]
    on_a = {"nodeSelector": {"kubernetes.io/hostname": "a"}}
    assert adds(application(state=None, instances=4, driver=on_a))[0] == (0, 3)


def test_a_pool_that_peaked_near_its_limit_is_a_finding_after_it_has_shrunk(command):
    for minute, used in ((0, "10"), (5, "95"), (10, "0")):
        command.run_at(minute, [node(), node_pool(limits={"cpu": "100"}, used={"cpu": used})])
    command("render", "--period", "day", "--at", "2026-03-03T01:00:00Z")

    for folder in ("latest", "day/2026-03-02"):
        row = csv_file(f"reports/{folder}/node_pools.csv", "resource")["cpu"]
        assert [float(row[column]) for column in ("peak", "hard", "peak_fraction")] == [95, 100, 0.95]
        assert "NodePool spark reached 95% of its limit" in Path(f"reports/{folder}/index.html").read_text()


def test_a_resource_that_only_hami_counts_is_not_evaluated():
    def sharing(name, where, scheduler="hami-scheduler", limits=None):
        limits = limits or {"nvidia.com/gpu": "1", "nvidia.com/gpucores": "25"}
        return pod(name, node=where, limits=limits, spec={"schedulerName": scheduler})

    gpu_node = node(allocatable={"cpu": "8", "pods": "110", "nvidia.com/gpu": "10"})
    others = [
        sharing("plain", None, "default-scheduler"),
        sharing("amd", None, limits={"amd.com/gpu": "1"}),
        sharing("large", None, limits={"nvidia.com/gpu": "11", "nvidia.com/gpucores": "25"}),
    ]
    for running in ([], [sharing("running", "node-a")]):
        found = diagnoses([gpu_node, sharing("new", None), *others, *running])
        assert {name: one.cause for name, one in found.items()} == {
            "new": "not_evaluated",
            "plain": "never_fits",
            "amd": "never_fits",
            "large": "never_fits",
        }
    manifest = fit(sharing("new", None, "default-scheduler"), [gpu_node, sharing("running", "node-a")])
    assert (manifest.copies, manifest.nodes.copies) == (None, 9)
