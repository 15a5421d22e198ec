"""`nodes.csv`, `node_resources.csv` and the cluster's totals."""

from report.tables.snapshot.nodes import node_resource_rows, node_rows
from report.tables.snapshot.totals import build_totals
from tests.support.builders import node, pod
from tests.support.inventories import census_of


def first_row(*objects, **inventory):
    return node_rows(census_of(objects, **inventory))[0]


def test_allocatable_requested_and_free_reconcile():
    row = first_row(node(allocatable={"cpu": "1900m"}), pod("a", requests={"cpu": "1730m"}))

    assert (row.cpu_allocatable_cores, row.size.cpu_request_cores, row.cpu_free_cores) == (1.9, 1.73, 0.17)


def test_every_resource_accepts_quantity_suffixes():
    row = first_row(node(allocatable={"cpu": "192k", "pods": "3k", "nvidia.com/gpu": "1k"}))

    assert (row.cpu_allocatable_cores, row.pod_allocatable, row.gpu_allocatable) == (192_000, 3000, 1000)


def test_fractions_are_of_allocatable_and_not_capped():
    small = node(status={"allocatable": {"cpu": "2", "memory": "1Gi", "pods": "4"}})
    row = first_row(
        small, pod("a", requests={"cpu": "3", "memory": "256Mi"}, limits={"cpu": "5", "memory": "2Gi"})
    )

    assert (row.cpu_request_fraction, row.cpu_limit_fraction, row.cpu_free_cores) == (1.5, 2.5, 0)
    assert (row.memory_request_fraction, row.memory_limit_fraction, row.pod_fraction) == (0.25, 2, 0.25)


def test_a_fraction_of_zero_allocatable_is_unknown():
    row = first_row(node(allocatable={"cpu": "0"}), pod("a", requests={"cpu": "1", "memory": "1Gi"}))

    assert (row.cpu_request_fraction, row.memory_request_fraction, row.memory_allocatable_bytes) == (
        None,
        None,
        None,
    )


def test_finished_pods_hold_nothing():
    old = [
        pod(f"driver-{n}", requests={"cpu": "1"}, phase=("Succeeded", "Failed")[n % 2]) for n in range(200)
    ]
    row = first_row(node(), pod("a", requests={"cpu": "1"}), *old)

    assert (row.pod_count, row.size.cpu_request_cores) == (1, 1)


def test_a_bound_pod_that_has_not_started_holds_its_gpus():
    row = first_row(
        node(allocatable={"nvidia.com/gpu": "16"}),
        pod("a", phase="Pending", requests={"nvidia.com/gpu": "16"}),
    )

    assert (row.size.gpu_request, row.gpu_request_fraction) == (16, 1)


def test_a_cordoned_node_keeps_its_pods_and_capacity_but_has_no_free_room():
    spec = {
        "unschedulable": True,
        "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}],
    }
    totals = build_totals(census_of([node(spec=spec), pod("a", requests={"cpu": "1"})]))

    assert (totals.size.cpu_request_cores, totals.cpu_allocatable_cores, totals.cpu_free_cores) == (1, 4, 0)


def test_a_virtual_node_is_no_capacity_but_its_pods_are_usage():
    virtual = node("vk", labels={"type": "virtual-kubelet"}, allocatable={"cpu": "10k", "memory": "4Ti"})
    census = census_of(
        [node(), virtual, pod("a", requests={"cpu": "1"}), pod("b", node="vk", requests={"cpu": "8"})]
    )
    totals = build_totals(census)

    assert (totals.cpu_allocatable_cores, totals.cpu_free_cores, totals.cpu_request_fraction) == (4, 3, 0.25)
    assert totals.size.cpu_request_cores == 9
    assert "virtual_nodes" in [notice.code for notice in census.notices]


def test_a_pod_on_an_unlisted_node_counts_for_its_namespace_with_a_warning():
    census = census_of([node("a"), pod("p", node="b", requests={"cpu": "1"})])

    assert census.namespaces["default"].held.cpu_request_millis == 1000
    assert [(notice.level, notice.code) for notice in census.notices] == [("warning", "unlisted_node")]
    assert census.complete


def test_figures_are_unknown_if_their_pods_or_nodes_were_not_read():
    row = first_row(node(), unread=["pods"])
    totals = build_totals(census_of([pod("a", requests={"cpu": "1"})], unread=["nodes"]))

    assert (row.pod_count, row.size.cpu_request_cores, row.cpu_request_fraction, row.cpu_free_cores) == (
        None,
    ) * 4
    assert (totals.node_count, totals.cpu_allocatable_cores, totals.cpu_request_fraction) == (None,) * 3


def test_conditions_that_are_true_are_listed():
    conditions = [
        {"type": kind, "status": status}
        for kind, status in (("Ready", "Unknown"), ("MemoryPressure", "True"), ("DiskPressure", "False"))
    ]
    row = first_row(node(status={"conditions": conditions}))

    assert (row.ready, row.conditions) == (False, "MemoryPressure")
    assert first_row(node(status={"conditions": []})).ready is None


def test_extended_resources_keep_their_own_names():
    offered = node(allocatable={"cpu": "4", "example.com/fpga": "4", "hugepages-1Gi": "0"})
    census = census_of([offered, pod("a", requests={"example.com/fpga": "1", "example.com/dongle": "2"})])

    assert [
        (row.resource, row.request, row.allocatable, row.request_fraction)
        for row in node_resource_rows(census)
    ] == [
        ("example.com/dongle", 2, None, None),
        ("example.com/fpga", 1, 4, 0.25),
    ]
    assert node_rows(census)[0].size.extended_requests == "example.com/dongle=2 example.com/fpga=1"


def test_every_optional_field_may_be_absent():
    bare = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}}
        for kind in ("Node", "Pod", "ResourceQuota")
    ]
    census = census_of(bare)

    assert (build_totals(census).cpu_allocatable_cores, census.namespaces["default"].pending_count) == (
        None,
        1,
    )
