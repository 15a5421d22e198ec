"""How many physical devices a node has, and which part of one each pod holds."""

import pytest

from tests.support.builders import node, pod
from tests.support.inventories import census_of

GPU = "nvidia.com/gpu"
COUNT, REPLICAS, PRODUCT = f"{GPU}.count", f"{GPU}.replicas", f"{GPU}.product"
MIG_1G, MIG_3G = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
NEURON = {"aws.amazon.com/neuron": 2, "aws.amazon.com/neurondevice": 2, "aws.amazon.com/neuroncore": 4}
GKE_SHARED = {"cloud.google.com/gke-max-shared-clients-per-gpu": "2"}
GKE_MIG = {"cloud.google.com/gke-gpu-partition-size": "1g.5gb"}

# The node's labels and resources, a pod's requests, and then the devices of the node and of the pod.
SIZED = {
    "whole GPUs": ({}, {"amd.com/gpu": 4}, {"amd.com/gpu": 2}, 4, 2),
    "time-sliced": ({COUNT: "1", REPLICAS: "10"}, {GPU: 10}, {GPU: 1}, 1, 0.1),
    "time-sliced, with only a count": ({COUNT: "2"}, {GPU: 8}, {GPU: 1}, 2, 0.25),
    "time-sliced, with only replicas": ({REPLICAS: "4"}, {GPU: 8}, {GPU: 2}, 2, 0.5),
    "replicas that the plugin lacks so far": ({COUNT: "1", REPLICAS: "10"}, {GPU: 1}, {GPU: 1}, 1, 1),
    "renamed replicas": ({COUNT: "1", REPLICAS: "4"}, {f"{GPU}.shared": 4}, {f"{GPU}.shared": 1}, 1, 0.25),
    "whole beside shared": ({COUNT: "5", REPLICAS: "4"}, {GPU: 4, f"{GPU}.shared": 4}, {GPU: 1}, 5, 1),
    "shared by GKE": (GKE_SHARED, {GPU: 4}, {GPU: 1}, 2, 0.5),
    "mixed MIG": ({COUNT: "1"}, {MIG_1G: 4, MIG_3G: 1}, {MIG_3G: 1}, 1, 3 / 7),
    "mixed MIG without labels": ({}, {GPU: 1, MIG_1G: 7}, {MIG_1G: 7}, 2, 1),
    "time-sliced MIG": ({f"{MIG_1G}.replicas": "2"}, {MIG_1G: 14}, {MIG_1G: 1}, 1, 1 / 14),
    "single MIG": ({COUNT: "16", PRODUCT: "A100-SXM4-40GB-MIG-3g.20gb"}, {GPU: 16}, {GPU: 1}, 8, 3 / 7),
    "an A30 has four slices": ({COUNT: "4", PRODUCT: "NVIDIA-A30-MIG-1g.6gb"}, {GPU: 4}, {GPU: 1}, 1, 0.25),
    "GKE's shared MIG": (GKE_MIG | GKE_SHARED, {GPU: 28}, {GPU: 1}, 2, 1 / 14),
    "Neuron devices": ({}, NEURON, {"aws.amazon.com/neuron": 1}, 2, 1),
    "Neuron cores": ({}, NEURON, {"aws.amazon.com/neuroncore": 1}, 2, 0.5),
    "TPUs": ({}, {"google.com/tpu": 4}, {"google.com/tpu": 4}, 4, 4),
    "Gaudi": ({}, {"habana.ai/gaudi": 8}, {"habana.ai/gaudi": 1}, 8, 1),
    "shared Intel GPUs": (
        {"gpu.intel.com/cards": "card0.card1"},
        {"gpu.intel.com/i915": 20, "gpu.intel.com/millicores": 2000},
        {"gpu.intel.com/i915": 1},
        2,
        0.1,
    ),
    "a plugin that is down": ({COUNT: "4"}, {GPU: 0}, {GPU: 1}, 4, 1),
    "a sliced GPU's plugin that is down": ({COUNT: "1", REPLICAS: "10"}, {}, {GPU: 1}, 1, 0.1),
    "a plugin that has not started": ({"karpenter.k8s.aws/instance-gpu-count": "8"}, {}, {}, 8, 0),
    "other devices": ({}, {"vpc.amazonaws.com/efa": 1, GPU: 0}, {"vpc.amazonaws.com/efa": 1}, 0, 0),
}
UNSIZED = {
    "renamed replicas without labels": ({}, {f"{GPU}.shared": 4}, {}),
    "a shared product without numbers": ({PRODUCT: "Tesla-T4-SHARED"}, {GPU: 4}, {GPU: 1}),
    "Neuron cores alone": ({}, {"aws.amazon.com/neuroncore": 2}, {}),
    "another scheduler's shares": ({COUNT: "1"}, {"aliyun.com/gpu-mem": 16}, {"aliyun.com/gpu-mem": 4}),
    "a GPU that only a pod tells of": ({}, {GPU: 0}, {GPU: 1}),
    "a GPU that only a label tells of": ({"nvidia.com/gpu.present": "true"}, {}, {}),
}


def census_with(labels, offered, requests):
    machine = node(labels=labels, allocatable={"cpu": "8", **offered})
    return census_of([machine, pod("job", requests={"cpu": "1", **requests})])


def codes(census):
    return [notice.code for notice in census.notices]


@pytest.mark.parametrize(("labels", "offered", "requests", "count", "held"), SIZED.values(), ids=SIZED)
def test_a_pod_holds_its_share_of_physical_devices(labels, offered, requests, count, held):
    census = census_with(labels, offered, requests)
    [machine] = census.nodes

    assert (machine.accelerators.count, census.pods[0].size.devices) == (count, pytest.approx(held))
    assert machine.held.devices == pytest.approx(held)
    assert codes(census) == []


@pytest.mark.parametrize(("labels", "offered", "requests"), UNSIZED.values(), ids=UNSIZED)
def test_accelerators_that_cannot_be_sized_get_a_warning(labels, offered, requests):
    assert codes(census_with(labels, offered, requests)) == ["unsized_accelerators"]


def test_an_unhealthy_device_still_counts():
    machine = node(allocatable={"cpu": "8", GPU: "3"}, status={"capacity": {"cpu": "8", GPU: "4"}})

    assert census_of([machine]).nodes[0].accelerators.count == 4


def claiming(name):
    return pod(name, spec={"resourceClaims": [{"name": "gpu"}]})


def claim(name, pods, *devices, driver="gpu.nvidia.com", **fields):
    results = [{"driver": driver, "pool": "node-a", "device": device, **fields} for device in devices]
    status = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": consumer} for consumer in pods],
    }
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": name},
        "status": status,
    }


SLICE = {
    "apiVersion": "resource.k8s.io/v1",
    "kind": "ResourceSlice",
    "spec": {
        "driver": "gpu.nvidia.com",
        "nodeName": "node-a",
        "pool": {"name": "node-a"},
        "devices": [
            {"name": "gpu-0", "capacity": {"memory": {"value": "80Gi"}}},
            {"name": "gpu-1"},
            {"name": "gpu-2-mig-9-4-4", "attributes": {"profile": {"string": "3g.40gb"}}},
            {"name": "gpu-2-mig-19-0-1", "basic": {"attributes": {"profile": {"string": "1g.10gb"}}}},
        ],
    },
}
CLAIMED = {
    "whole devices": (
        [claim("x", "a", "gpu-0", "gpu-1"), claim("y", "b", "nic-0", driver="dra.net")],
        [2, 0],
    ),
    "one claim for two pods": ([claim("x", "ab", "gpu-0")], [0.5, 0.5]),
    "MIG slices": ([claim("x", "a", "gpu-2-mig-9-4-4"), claim("y", "b", "gpu-2-mig-19-0-1")], [3 / 7, 1 / 7]),
    "consumed capacity": (
        [
            claim("x", "a", "gpu-0", consumedCapacity={"memory": "20Gi"}),
            claim("y", "b", "gpu-0", consumedCapacity={"memory": "40Gi"}),
        ],
        [0.25, 0.5],
    ),
    "admin access": ([claim("x", "a", "gpu-0"), claim("y", "b", "gpu-0", adminAccess=True)], [1, 0]),
}


@pytest.mark.parametrize(("claims", "expected"), CLAIMED.values(), ids=CLAIMED)
def test_claimed_devices_are_shared_among_their_pods(claims, expected):
    census = census_of([node(), SLICE, claiming("a"), claiming("b"), *claims])

    assert [sized.size.devices for sized in census.pods] == pytest.approx(expected)
    assert (census.nodes[0].accelerators.count, codes(census)) == (3, [])


@pytest.mark.parametrize(("labels", "expected"), [({COUNT: "1"}, ["unsized_accelerators"]), ({}, [])])
def test_a_claim_that_is_not_read_matters_only_on_a_node_with_accelerators(labels, expected):
    assert codes(census_of([node(labels=labels), claiming("a")], unread=["resourceclaims"])) == expected
