import pytest

from tests.support.builders import node
from tests.support.inventories import census_of


def allocation(labels, **fields):
    return census_of([node(labels=labels, **fields)]).nodes[0]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"karpenter.sh/capacity-type": "spot"}, "spot"),
        ({"karpenter.sh/capacity-type": "reserved"}, "reserved"),
        ({"eks.amazonaws.com/capacityType": "SPOT"}, "spot"),
        ({"eks.amazonaws.com/capacityType": "ON_DEMAND"}, "on-demand"),
        ({"eks.amazonaws.com/capacityType": "CAPACITY_BLOCK"}, "reserved"),
        ({"cloud.google.com/gke-spot": "true"}, "spot"),
        ({"kubernetes.azure.com/scalesetpriority": "spot"}, "spot"),
        ({"cloud.google.com/gke-spot": "false"}, None),
        ({}, None),
    ],
)
def test_capacity_type_is_read_from_any_providers_label_or_is_unknown(labels, expected):
    assert allocation(labels).capacity_type == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"type": "virtual-kubelet"}, "virtual-kubelet"),
        ({"type": "virtual-kubelet", "virtual-kubelet.io/provider": "admiralty"}, "admiralty"),
        ({"eks.amazonaws.com/compute-type": "fargate"}, "fargate"),
        ({"eks.amazonaws.com/compute-type": "auto"}, None),
    ],
)
def test_virtual_nodes_are_recognised_by_their_labels(labels, expected):
    assert allocation(labels).virtual == expected


def test_a_virtual_kubelet_is_recognised_by_its_taint_alone():
    taint = {"key": "virtual-kubelet.io/provider", "effect": "NoSchedule"}
    assert allocation({}, spec={"taints": [taint]}).virtual


def test_pool_zone_and_instance_type_come_from_old_labels_too():
    labelled = allocation(
        {
            "eks.amazonaws.com/nodegroup": "spark",
            "failure-domain.beta.kubernetes.io/zone": "eu-west-1a",
            "beta.kubernetes.io/instance-type": "r5.xlarge",
        }
    )

    assert (labelled.pool, labelled.zone, labelled.instance_type) == ("spark", "eu-west-1a", "r5.xlarge")
