"""What a node's well-known labels, taints and name say about how it is bought and billed."""

from collections.abc import Mapping, Sequence
from typing import Literal

from report.cluster.objects import Node

VirtualKind = Literal["admiralty", "fargate", "virtual-kubelet"]

_CAPACITY_TYPES = {
    **dict.fromkeys(("on-demand", "ondemand", "od", "regular", "normal", "standard"), "on-demand"),
    **dict.fromkeys(("spot", "ec2spot", "preemptible"), "spot"),
    **dict.fromkeys(("reserved", "capacity-block"), "reserved"),
}
_CAPACITY_TYPE_LABELS = (
    "karpenter.sh/capacity-type",
    "eks.amazonaws.com/capacitytype",
    "cloud.google.com/gke-provisioning",
    "kubernetes.azure.com/priority",
    "kubernetes.azure.com/scalesetpriority",
    "node.kubernetes.io/lifecycle",
    "spotinst.io/node-lifecycle",
    "node-lifecycle",  # eksctl
    "lifecycle",  # AWS's CDK and workshops
)
# A node that has one of these is a spot node, unless the value is `false`.
_SPOT_FLAGS = (
    "cloud.google.com/gke-spot",
    "cloud.google.com/gke-preemptible",
    "node-role.kubernetes.io/spot-worker",  # kOps
    "machine.openshift.io/interruptible-instance",
    "cluster.x-k8s.io/interruptible",
    "oci.oraclecloud.com/oke-is-preemptible",
)
# AKS and GKE label every spot node, so their other nodes are on-demand.
_AKS_AND_GKE_LABELS = (
    "kubernetes.azure.com/agentpool",
    "kubernetes.azure.com/cluster",
    "kubernetes.azure.com/mode",
    "cloud.google.com/gke-nodepool",
    "cloud.google.com/gke-os-distribution",
)
_AUTOPILOT_NODE_PREFIX = "gk3-"
# Autopilot bills pods in these compute classes. In any other, and wherever there are accelerators, it bills nodes.
_POD_BILLED_CLASSES = ("", "balanced", "scale-out", "autopilot", "autopilot-spot", "autopilot-arm")
_SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"


def capacity_type(node: Node, spot_labels: Sequence[str] = ()) -> str | None:
    """Return how the node is bought, if that is known. Each of `spot_labels` is a `key` or a `key=value`."""
    # Providers differ in letter case, in both keys and values.
    labels = {key.lower(): value.lower() for key, value in node.metadata.labels.items()}
    if any(_has_label(labels, label.lower()) for label in (*spot_labels, *_SPOT_FLAGS)):
        return "spot"
    stated = (standard_capacity_type(labels[key]) for key in _CAPACITY_TYPE_LABELS if key in labels)
    default = "on-demand" if any(key in labels for key in _AKS_AND_GKE_LABELS) else None
    return next(filter(None, stated), default)


def standard_capacity_type(name: str) -> str | None:
    """Return `on-demand`, `spot` or `reserved` for any provider's spelling of it, or None."""
    return _CAPACITY_TYPES.get(name.lower().replace("_", "-").replace(" ", "-"))


def virtual_kind(node: Node) -> VirtualKind | None:
    """Return the kind of a node whose declared capacity is not that of a real machine."""
    taints_and_labels = {taint.key: taint.value for taint in node.spec.taints} | node.metadata.labels
    provider = taints_and_labels.get("virtual-kubelet.io/provider")
    if provider == "admiralty":
        return "admiralty"
    if taints_and_labels.get("eks.amazonaws.com/compute-type") == "fargate":
        return "fargate"
    if provider is not None or taints_and_labels.get("type") == "virtual-kubelet":
        return "virtual-kubelet"
    return None


def is_billed_by_pod(node: Node) -> bool:
    """Return whether the node is GKE Autopilot's, and Google bills its pods' requests in place of the machine."""
    labels = node.metadata.labels
    compute_class = labels.get("cloud.google.com/compute-class", "").lower()
    if "cloud.google.com/gke-accelerator" in labels or "cloud.google.com/gke-tpu-accelerator" in labels:
        return False
    if node.metadata.name.startswith(_AUTOPILOT_NODE_PREFIX):
        return compute_class in _POD_BILLED_CLASSES
    # The node is in a Standard cluster.
    return compute_class.startswith("autopilot") and compute_class in _POD_BILLED_CLASSES


def is_stopped(node: Node) -> bool:
    """Return whether the cloud provider reports the node's machine as shut down."""
    return any(taint.key == _SHUTDOWN_TAINT for taint in node.spec.taints)


def _has_label(labels: Mapping[str, str], label: str) -> bool:
    key, equals, value = label.partition("=")
    return labels.get(key) == value if equals else labels.get(key, "false") != "false"
