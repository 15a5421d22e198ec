"""Find out which autoscalers act on a container's requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from report.advice.evidence import Autoscaling, WorkloadRole
from report.cluster.autoscalers import HPAS, VPAS, ContainerPolicy, HorizontalSpec, VerticalSpec
from report.cluster.inventory import Inventory
from report.cluster.objects import Pod
from report.workloads.delegates import is_delegate
from report.workloads.vcluster import VCLUSTER_LABEL

_VPA_ANNOTATION = "vpaUpdates"  # The VPA's webhook sets it on a pod whose requests it changed.
_HPA_FLAGS = {"cpu": Autoscaling.HPA_CPU, "memory": Autoscaling.HPA_MEMORY}
_VPA_FLAGS = {"cpu": Autoscaling.VPA_CPU, "memory": Autoscaling.VPA_MEMORY}
_OFF = ("Off", False)
_SCALABLE_KINDS = frozenset({"Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout"})
# These parents name their children after themselves, with a suffix.
_PARENT_KINDS = {"ReplicaSet": ("Deployment", "Rollout"), "Job": ("CronJob",)}

_Target = tuple[str, str, str]  # A namespace, a kind and a name.


class Autoscalers:
    """A cluster's HPAs and VPAs, by the workload that they target."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._unreadable_hpas = {item.namespace for item in inventory.unreadable if item.kind == HPAS}
        self._horizontal: dict[_Target, list[HorizontalSpec]] = defaultdict(list)
        self._vertical: dict[_Target, list[VerticalSpec]] = defaultdict(list)
        for hpa in inventory.items(HPAS):
            target = hpa.spec.scale_target_ref
            self._horizontal[hpa.metadata.namespace, target.kind, target.name].append(hpa.spec)
        for vpa in inventory.items(VPAS):
            target = vpa.spec.target_ref
            self._vertical[vpa.metadata.namespace, target.kind, target.name].append(vpa.spec)

    def acting_on(self, workload: WorkloadRole, container: str, pods: Iterable[Pod]) -> Autoscaling:
        """Return what acts on a container of a workload. `pods` has one pod of each of its owners."""
        flags = Autoscaling.NONE
        for pod in pods:
            targets = {workload[:3], *_owners(pod)}
            if not _SCALABLE_KINDS.isdisjoint(kind for _, kind, _ in targets) and self._misses_hpas_of(pod):
                flags |= Autoscaling.HPAS_UNREAD
            for target in targets:
                for horizontal in self._horizontal.get(target, ()):
                    flags |= _scaled_resources(horizontal, container)
                for vertical in self._vertical.get(target, ()):
                    flags |= _managed_resources(vertical, container)
            if self._vertical.keys().isdisjoint(targets) and _VPA_ANNOTATION in pod.metadata.annotations:
                flags |= Autoscaling.VPA_CPU | Autoscaling.VPA_MEMORY
        return flags

    def _misses_hpas_of(self, pod: Pod) -> bool:
        """Return whether an HPA could have gone unseen. That of a copied pod is in another cluster."""
        is_copy = is_delegate(pod) or VCLUSTER_LABEL in pod.metadata.labels
        return (
            is_copy or not self._inventory.was_read(HPAS) or pod.metadata.namespace in self._unreadable_hpas
        )


def _owners(pod: Pod) -> Iterator[_Target]:
    """Yield the objects above a pod, since a workload that a label or a tool names is not itself an object."""
    namespace = pod.metadata.namespace
    for owner in pod.metadata.owner_references:
        yield namespace, owner.kind, owner.name
        if owner.kind in _PARENT_KINDS:
            yield from (
                (namespace, kind, owner.name.rpartition("-")[0]) for kind in _PARENT_KINDS[owner.kind]
            )


def _scaled_resources(hpa: HorizontalSpec, container: str) -> Autoscaling:
    flags = Autoscaling.NONE if hpa.metrics else Autoscaling.HPA_CPU
    for entry in hpa.metrics:
        metric = entry.resource or entry.container_resource
        if metric and metric.target.average_utilization is not None and metric.container in ("", container):
            flags |= _HPA_FLAGS.get(metric.name, Autoscaling.NONE)
    return flags


def _managed_resources(vpa: VerticalSpec, container: str) -> Autoscaling:
    policies = {policy.container_name: policy for policy in vpa.resource_policy.container_policies}
    policy = policies.get(container) or policies.get("*") or ContainerPolicy()
    if vpa.update_policy.update_mode in _OFF or policy.mode in _OFF:
        return Autoscaling.NONE
    return Autoscaling(sum(flag for name, flag in _VPA_FLAGS.items() if name in policy.controlled_resources))
