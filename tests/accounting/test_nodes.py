import pytest

from report.settings import Settings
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
        ({"node-role.kubernetes.io/spot-worker": "true"}, "spot"),
        ({"machine.openshift.io/interruptible-instance": ""}, "spot"),
        ({"oci.oraclecloud.com/oke-is-preemptible": "true"}, "spot"),
        ({"lifecycle": "Ec2Spot"}, "spot"),
        ({"node-lifecycle": "spot"}, "spot"),
        ({"node-lifecycle": "on-demand"}, "on-demand"),
        ({"lifecycle": "blue"}, None),
        ({"kubernetes.azure.com/agentpool": "system"}, "on-demand"),
        ({"cloud.google.com/gke-nodepool": "main"}, "on-demand"),
        ({"cloud.google.com/gke-nodepool": "main", "cloud.google.com/gke-preemptible": "true"}, "spot"),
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


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"example.com/cheap": ""}, "spot"),
        ({"example.com/cheap": "false"}, None),
        ({"tier": "Batch", "cloud.google.com/gke-nodepool": "main"}, "spot"),
        ({"tier": "web"}, None),
    ],
)
def test_the_setting_spot_labels_adds_keys_and_pairs(labels, expected):
    options = Settings(spot_labels="example.com/cheap,tier=batch").census_options

    assert census_of([node(labels=labels)], options=options).nodes[0].capacity_type == expected


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("gk3-a", {}, True),
        ("gk3-a", {"cloud.google.com/compute-class": "Scale-Out"}, True),
        ("gk3-a", {"cloud.google.com/compute-class": "Performance"}, False),
        ("gk3-a", {"cloud.google.com/gke-accelerator": "nvidia-l4"}, False),
        ("gke-a", {}, False),
        ("gke-a", {"cloud.google.com/compute-class": "autopilot"}, True),
    ],
)
def test_autopilot_bills_pods_only_in_its_own_compute_classes(name, labels, expected):
    assert allocation(labels, name=name).is_billed_by_pod == expected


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
