"""The rules that component-helpers added in 1.35 to 1.37. Expected values are worked out from its source."""

import pytest

from tests.support.builders import container, node, pod
from tests.support.inventories import census_of

INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
GRANTED = {"allocatedResources": {"cpu": "2"}, "resources": {"requests": {"cpu": "2"}}}


def size(item, version="", kubelet=""):
    host = node(status={"nodeInfo": {"kubeletVersion": kubelet}})
    [sized] = census_of([host, item], server_version=version).pods
    return sized.size


def pod_level(cpu, status):
    return pod("big", requests={"cpu": "1"}, spec={"resources": {"requests": {"cpu": cpu}}}, status=status)


def claiming(claim, **fields):
    status = {"nodeAllocatableResourceClaimStatuses": [{"resourceClaimName": "cores", **claim}]}
    return pod("claims", requests={"cpu": "1"}, limits={"cpu": "1"}, status=status, **fields)


@pytest.mark.parametrize(
    ("wanted", "status", "version", "cores"),
    [
        ("10", GRANTED | INFEASIBLE, "", 2),
        ("10", GRANTED | INFEASIBLE, "v1.36.1-eks-4f2d", 2),
        ("10", GRANTED | INFEASIBLE, "v1.37.0", 2),
        ("10", GRANTED | INFEASIBLE, "v1.34.3", 10),
        ("10", GRANTED, "v1.36.1", 10),
        ("1500m", GRANTED, "v1.36.1", 2),
        ("10", {}, "v1.37.0", 10),
    ],
)
def test_a_pod_level_resize_holds_the_larger_amount_unless_it_is_infeasible(wanted, status, version, cores):
    assert size(pod_level(wanted, status), version).cpu_request_millis == cores * 1000


@pytest.mark.parametrize(
    ("version", "kubelet", "cores"),
    [("v1.36.3", "", 6), ("v1.37.0", "v1.35.0", 4), ("", "v1.37.1", 4), ("", "v1.33.0", 6), ("", "", 6)],
)
def test_containers_that_resize_in_opposite_directions_cancel_out_from_1_37(version, kubelet, cores):
    containers = [container("a", requests={"cpu": "3"}), container("b", requests={"cpu": "1"})]
    statuses = [
        {"name": name, "allocatedResources": {"cpu": cpu}, "resources": {"requests": {"cpu": cpu}}}
        for name, cpu in (("a", "1"), ("b", "3"))
    ]
    item = pod("swap", spec={"containers": containers}, status={"containerStatuses": statuses})
    assert size(item, version, kubelet).cpu_request_millis == cores * 1000


def test_a_claim_adds_to_the_requests_in_1_36():
    found = size(claiming({"resources": {"cpu": "4", "memory": "1Gi"}}), "v1.36.0")
    assert (found.cpu_request_millis, found.memory_request_bytes, found.cpu_limit_millis) == (
        5000,
        2**30,
        1000,
    )


def test_a_claim_adds_its_overhead_and_raises_declared_limits_in_1_37():
    claim = {
        "containers": ["a", "b"],
        "mapping": [{"name": "cpu", "quantity": "4"}],
        "overhead": [{"name": "memory", "perPod": "1Gi", "perContainer": "512Mi"}],
    }
    found = size(claiming(claim), "v1.37.0")
    assert (found.cpu_request_millis, found.memory_request_bytes) == (5000, 2 * 2**30)
    assert (found.cpu_limit_millis, found.memory_limit_bytes) == (5000, 0)


def test_pod_level_requests_already_include_the_claims():
    item = claiming({"resources": {"cpu": "4"}}, spec={"resources": {"requests": {"cpu": "6"}}})
    assert size(item, "v1.36.0").cpu_request_millis == 6000
