"""The typed subset of the horizontal and vertical pod autoscalers, which advice on requests must not fight."""

from msgspec import field

from report.cluster.inventory import Kind
from report.cluster.objects import ApiObject, ApiStruct


class TargetReference(ApiStruct):
    kind: str = ""
    name: str = ""


class MetricTarget(ApiStruct):
    average_utilization: int | None = None  # A percentage of the request. Other targets ignore the request.


class ResourceMetric(ApiStruct):
    name: str = ""
    container: str = ""  # Empty if the metric covers the whole pod.
    target: MetricTarget = field(default_factory=MetricTarget)


class MetricSpec(ApiStruct):
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class HorizontalSpec(ApiStruct):
    scale_target_ref: TargetReference = field(default_factory=TargetReference)
    metrics: tuple[MetricSpec, ...] = ()  # Without any, as in autoscaling/v1, it scales on CPU utilization.


class HorizontalPodAutoscaler(ApiObject):
    spec: HorizontalSpec = field(default_factory=HorizontalSpec)


class UpdatePolicy(ApiStruct):
    update_mode: str | bool = ""  # YAML reads an unquoted `Off` as false.


class ContainerPolicy(ApiStruct):
    container_name: str = ""
    mode: str | bool = ""
    controlled_resources: tuple[str, ...] = ("cpu", "memory")


class ResourcePolicy(ApiStruct):
    container_policies: tuple[ContainerPolicy, ...] = ()


class VerticalSpec(ApiStruct):
    target_ref: TargetReference = field(default_factory=TargetReference)
    update_policy: UpdatePolicy = field(default_factory=UpdatePolicy)
    resource_policy: ResourcePolicy = field(default_factory=ResourcePolicy)


class VerticalPodAutoscaler(ApiObject):
    spec: VerticalSpec = field(default_factory=VerticalSpec)


HPAS = Kind(
    name="HorizontalPodAutoscaler",
    plural="horizontalpodautoscalers",
    type=HorizontalPodAutoscaler,
    group="autoscaling",
    versions=("v2", "v2beta2", "v1"),
    if_absent="advice cannot tell which requests an HPA scales on",
    optional=True,
)
VPAS = Kind(
    name="VerticalPodAutoscaler",
    plural="verticalpodautoscalers",
    type=VerticalPodAutoscaler,
    group="autoscaling.k8s.io",
    versions=("v1", "v1beta2"),
    if_absent="advice knows a VPA only by the annotation on its pods",
    optional=True,
)
AUTOSCALER_KINDS = (HPAS, VPAS)
