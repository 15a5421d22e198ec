"""The objects of metrics.k8s.io: what nodes and pods really use."""

from datetime import datetime
from typing import Any

from msgspec import field

from report.cluster.objects import ApiObject, ApiStruct, Metadata, Quantity
from report.cluster.reading import Kind


class _UnlabelledMetadata(Metadata):
    # Metrics repeat all their pod's labels. Under a name that nothing has, they are skipped.
    labels: dict[str, str] = field(default={}, name="-")


class ResourceUsage(ApiStruct):
    cpu: Quantity | None = None
    memory: Quantity | None = None


class ContainerMetrics(ApiStruct):
    usage: ResourceUsage = field(default_factory=ResourceUsage)


class PodMetrics(ApiObject):
    metadata: _UnlabelledMetadata = field(default_factory=_UnlabelledMetadata)
    timestamp: datetime | None = None
    containers: tuple[ContainerMetrics, ...] = ()


class NodeMetrics(ApiObject):
    usage: ResourceUsage = field(default_factory=ResourceUsage)


_METRICS: dict[str, Any] = {
    "group": "metrics.k8s.io",
    "versions": ("v1beta1", "v1"),
    "without": "real usage is unknown",
    "mend": "Check metrics-server, or set `metrics` to false",
}
NODE_METRICS = Kind(name="NodeMetrics", plural="nodes", type=NodeMetrics, namespaced=False, **_METRICS)
POD_METRICS = Kind(name="PodMetrics", plural="pods", type=PodMetrics, **_METRICS)
METRICS_KINDS: tuple[Kind[Any], ...] = (NODE_METRICS, POD_METRICS)
