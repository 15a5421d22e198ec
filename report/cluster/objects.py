"""The typed subset of the core and metrics API objects. Fields that are not named here are never decoded.

Each struct mirrors the Kubernetes type of the same or a similar name, with its fields in snake case. Every field
that the API may leave out has a default. Environment values, commands and arguments are left out on purpose,
because they can hold secrets. A new field of a pod also needs its number in `api/protobuf_schema.py`.
"""

from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

# Dumps written by hand have bare numbers where the API server sends strings.
Quantity = str | int | float
ResourceList = dict[str, Quantity]

# This annotation is dropped: it copies the whole manifest, secrets included, and is often the largest part.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
NEEDED_CONDITIONS = frozenset({"PodScheduled", "Ready", "DisruptionTarget", "PodResizePending"})


class ApiStruct(Struct, rename="camel", kw_only=True, gc=False):
    """The base of all decoded API data. It holds no cycles, so the garbage collector can skip it."""


class OwnerReference(ApiStruct):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(ApiStruct):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    generate_name: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()

    def __post_init__(self) -> None:
        self.namespace = self.namespace or "default"
        self.annotations.pop(LAST_APPLIED, None)


class ApiObject(ApiStruct):
    """The base of every kind that the API server lists."""

    metadata: Metadata = field(default_factory=Metadata)


class Requirement(ApiStruct):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class LabelSelector(ApiStruct):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(ApiStruct):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(ApiStruct):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(ApiStruct):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")


class PodAffinityTerm(ApiStruct):
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    topology_key: str = ""
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodAffinity(ApiStruct):
    required: tuple[PodAffinityTerm, ...] = field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(ApiStruct):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Toleration(ApiStruct):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class SpreadConstraint(ApiStruct):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str = ""
    node_taints_policy: str = ""
    match_label_keys: tuple[str, ...] = ()


class NamedReference(ApiStruct):
    name: str = ""


class Marker(ApiStruct):
    """A value whose content is ignored, because only its presence matters."""


class ClaimSource(Marker):
    claim_name: str = ""


class Volume(ApiStruct):
    """A volume, with only the sources that the scheduler's volume filters consider."""

    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Marker | None = None
    aws_elastic_block_store: Marker | None = None
    azure_disk: Marker | None = None
    azure_file: Marker | None = None
    cinder: Marker | None = None
    gce_persistent_disk: Marker | None = None
    iscsi: Marker | None = None
    portworx_volume: Marker | None = None
    rbd: Marker | None = None
    vsphere_volume: Marker | None = None


class Resources(ApiStruct):
    requests: ResourceList = {}
    limits: ResourceList = {}


class ContainerPort(ApiStruct):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(ApiStruct):
    name: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        """Whether this init container keeps running beside the main containers."""
        return self.restart_policy == "Always"


class PodSpec(ApiStruct):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None
    host_network: bool = False
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[NamedReference, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[NamedReference, ...] = ()


class PodCondition(ApiStruct):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class Terminated(ApiStruct):
    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0
    reason: str = ""


class Waiting(ApiStruct):
    reason: str = ""


class ContainerState(ApiStruct):
    waiting: Waiting | None = None
    terminated: Terminated | None = None


class ContainerStatus(ApiStruct):
    name: str = ""
    state: ContainerState | None = None
    last_state: ContainerState | None = None
    restart_count: int = 0
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


class ClaimedAmount(ApiStruct):
    name: str = ""
    quantity: Quantity = 0


class ClaimOverhead(ApiStruct):
    name: str = ""
    per_pod: Quantity = 0
    per_container: Quantity = 0


class NodeAllocatableClaim(ApiStruct):
    """The CPU, memory and huge pages that a pod takes from its node through a DRA claim."""

    containers: tuple[str, ...] = ()
    resources: ResourceList = {}  # Kubernetes 1.37 replaced this with the next two.
    mapping: tuple[ClaimedAmount, ...] = ()
    overhead: tuple[ClaimOverhead, ...] = ()


class PodStatus(ApiStruct):
    phase: str = ""
    reason: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: ResourceList | None = None
    claims: tuple[NodeAllocatableClaim, ...] = field(default=(), name="nodeAllocatableResourceClaimStatuses")

    def __post_init__(self) -> None:
        # Every pod has three other conditions, which would take a fifth of its memory.
        self.conditions = tuple([entry for entry in self.conditions if entry.type in NEEDED_CONDITIONS])

    def condition(self, condition_type: str) -> PodCondition | None:
        """Return the condition of a type, which must be one of NEEDED_CONDITIONS, if the pod has it."""
        assert condition_type in NEEDED_CONDITIONS
        for condition in self.conditions:
            if condition.type == condition_type:
                return condition
        return None


class Pod(ApiObject):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    def __post_init__(self) -> None:
        # Volumes without a relevant source are dropped, and so are names, which can differ in every replica.
        if volumes := self.spec.volumes:
            relevant = [replace(volume, name="") for volume in volumes if volume != Volume(name=volume.name)]
            self.spec.volumes = tuple(relevant)


class Taint(ApiStruct):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(ApiStruct):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    provider_id: str = field(default="", name="providerID")


class NodeCondition(ApiStruct):
    type: str = ""
    status: str = ""
    last_heartbeat_time: datetime | None = None
    last_transition_time: datetime | None = None
    reason: str = ""
    message: str = ""


class NodeInfo(ApiStruct):
    kubelet_version: str = ""


class NodeStatus(ApiStruct):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[NodeCondition, ...] = ()
    node_info: NodeInfo | None = None


class Node(ApiObject):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class Namespace(ApiObject):
    pass


class ScopeRequirement(ApiStruct):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(ApiStruct):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class QuotaSpec(ApiStruct):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector | None = None


class QuotaStatus(ApiStruct):
    hard: ResourceList = {}
    used: ResourceList = {}


class ResourceQuota(ApiObject):
    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)


class _UnlabelledMetadata(Metadata):
    # Metrics repeat all of their pod's labels. Renaming the field makes the decoder skip them.
    labels: dict[str, str] = field(default={}, name="-")


class ResourceUsage(ApiStruct):
    cpu: Quantity | None = None
    memory: Quantity | None = None


class ContainerMetrics(ApiStruct):
    name: str = ""
    usage: ResourceUsage = field(default_factory=ResourceUsage)


class PodMetrics(ApiObject):
    metadata: _UnlabelledMetadata = field(default_factory=_UnlabelledMetadata)
    timestamp: datetime | None = None
    containers: tuple[ContainerMetrics, ...] = ()


class NodeMetrics(ApiObject):
    usage: ResourceUsage = field(default_factory=ResourceUsage)
