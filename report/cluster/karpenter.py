"""The typed subset of Karpenter's NodePool, which says what nodes it may add and how many."""

from msgspec import field

from report.cluster.inventory import Kind
from report.cluster.objects import ApiObject, ApiStruct, Requirement, ResourceList, Taint

NODE_POOL_LABEL = "karpenter.sh/nodepool"


class NodeTemplateMetadata(ApiStruct):
    labels: dict[str, str] | None = None


class NodeTemplateSpec(ApiStruct):
    """Startup taints are left out, because a pod need not tolerate them to get a node."""

    requirements: tuple[Requirement, ...] | None = None
    taints: tuple[Taint, ...] | None = None


class NodeTemplate(ApiStruct):
    metadata: NodeTemplateMetadata = field(default_factory=NodeTemplateMetadata)
    spec: NodeTemplateSpec = field(default_factory=NodeTemplateSpec)


class NodePoolSpec(ApiStruct):
    template: NodeTemplate = field(default_factory=NodeTemplate)
    limits: ResourceList | None = None
    replicas: int | None = None  # A pool that has this is static, and does not grow for pending pods.


class NodePoolCondition(ApiStruct):
    type: str = ""
    status: str = ""


class NodePoolStatus(ApiStruct):
    resources: ResourceList | None = None  # The capacity of its nodes, with those that are still starting.
    conditions: tuple[NodePoolCondition, ...] = ()


class NodePool(ApiObject):
    spec: NodePoolSpec = field(default_factory=NodePoolSpec)
    status: NodePoolStatus | None = None


NODE_POOLS = Kind(
    name="NodePool",
    plural="nodepools",
    type=NodePool,
    group="karpenter.sh",
    versions=("v1", "v1beta1"),
    namespaced=False,
    optional=True,
    if_absent="pending causes and headroom ignore the nodes that Karpenter could add",
)
