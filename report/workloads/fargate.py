"""What Fargate gives a pod and bills for. Its node reports a size that has nothing to do with it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from report.accounting.nodes import NodeAllocation
from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod
from report.accounting.size import Size
from report.cluster.objects import Container, PodSpec, Resources
from report.notices import Notice
from report.units import count_text, join_names

ANNOTATION = "CapacityProvisioned"
_CAPACITY = re.compile(r"\s*([0-9]{1,4}(?:\.[0-9]{1,3})?) ?vCPU +([0-9]{1,4}(?:\.[0-9]{1,3})?) ?Gi?B\s*")


def provisioned_sizes(
    pods: Sequence[SizedPod], nodes: Sequence[NodeAllocation]
) -> tuple[dict[SizedPod, Size], list[Notice]]:
    """A Fargate node goes with its pod, so one that is no longer listed is known by its name."""
    is_fargate = {node.name: node.virtual == "fargate" for node in nodes}
    sizes, unknown = {}, []
    for pod in pods:
        if not (is_fargate[pod.node] if pod.node in is_fargate else pod.node.startswith("fargate-")):
            continue
        if size := _parse(pod.pod.metadata.annotations.get(ANNOTATION, "")):
            sizes[pod] = size
        elif pod.state == "held":
            unknown.append(f"{pod.namespace}/{pod.name}")
    if not unknown:
        return sizes, []
    message = (
        f"The provisioned size of {count_text(len(unknown), 'Fargate pod')} is unknown ({join_names(unknown)}): "
        f"the annotation {ANNOTATION} is missing or unreadable. The requests are counted as usual."
    )
    return sizes, [Notice("warning", "fargate_size_unknown", message)]


@lru_cache(maxsize=256)
def _parse(capacity: str) -> Size | None:
    """Fargate's GB is 1024 MiB."""
    if (parts := _CAPACITY.fullmatch(capacity)) is None:
        return None
    resources = Resources(limits={"cpu": parts[1], "memory": f"{parts[2]}Gi"})
    return pod_size(PodSpec(containers=(Container(resources=resources),)))
