"""Find out which autoscalers act on a container's requests."""

from collections import defaultdict

from report.advice.evidence import Autoscaling, WorkloadRole
from report.cluster.autoscalers import HPAS, VPAS, ContainerPolicy, HorizontalSpec, VerticalSpec
from report.cluster.inventory import Inventory
from report.cluster.objects import Pod

_VPA_ANNOTATION = "vpaUpdates"  # The VPA's webhook sets it on a pod whose requests it changed.
_HPA_FLAGS = {"cpu": Autoscaling.HPA_CPU, "memory": Autoscaling.HPA_MEMORY}
_VPA_FLAGS = {"cpu": Autoscaling.VPA_CPU, "memory": Autoscaling.VPA_MEMORY}
_OFF = ("Off", False)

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

    def acting_on(self, workload: WorkloadRole, container: str, pod: Pod) -> Autoscaling:
        """Return what acts on a container of a workload. `pod` is one of its pods."""
        target, flags = workload[:3], Autoscaling.NONE
        if not self._inventory.was_read(HPAS) or workload.namespace in self._unreadable_hpas:
            flags |= Autoscaling.HPAS_UNREAD
        for horizontal in self._horizontal.get(target, ()):
            flags |= _scaled_resources(horizontal, container)
        for vertical in self._vertical.get(target, ()):
            flags |= _managed_resources(vertical, container)
        if target not in self._vertical and _VPA_ANNOTATION in pod.metadata.annotations:
            flags |= Autoscaling.VPA_CPU | Autoscaling.VPA_MEMORY
        return flags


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
