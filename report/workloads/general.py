"""Any pod's top owner, from its own owner references and labels. No owner is fetched.

What Fargate gives a pod and bills for. Its node reports a size that has nothing to do with it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from report.accounting.nodes import NodeAllocation
from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod
from report.accounting.size import Size
from report.cluster.inventory import Kind
from report.cluster.objects import Container, OwnerReference, Pod, PodSpec, Resources
from report.formatting import count_text, join_names
from report.notices import Notice
from report.workloads.delegates import Labels, is_delegate, labels_of, origin_name
from report.workloads.model import Attribution, ManagerInput, PodAttribution, Workload, replace_cached
from report.workloads.names import random_stems, strip_run_suffix

NAME = "general"
KINDS: tuple[Kind[Any], ...] = ()

MAX_OWNER_DEPTH = 4
_HASH_LABELS = (("pod-template-hash", "Deployment"), ("rollouts-pod-template-hash", "Rollout"))
# A CronJob appends its scheduled time in minutes since the epoch. A date such as 20260301 is too small.
_SCHEDULED_JOB = re.compile(r"(.+)-(?:2[5-9]|[34][0-9])[0-9]{6}")
# Objects of these kinds are one run each, so their names can carry a run suffix.
_RUN_KINDS = ("Job", "Run", "Workflow", "SparkApplication")
# Owners of these kinds make their pods, even where the reference does not say `controller`.
_MAKERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node")

_parentage = attrgetter(
    "namespace",
    *(f"pod.metadata.{part}" for part in ("owner_references", "labels", "annotations")),
    "pod.spec.scheduler_name",
)

Shorten = Callable[[str], str]  # Takes the run suffix off a name.


def examine(scene: ManagerInput) -> Attribution:
    by_uid = {pod.pod.metadata.uid: pod.pod for pod in scene.pods if pod.pod.metadata.uid}
    kins = list(_kins(scene.pods))
    stems = random_stems((kin[0].namespace, _own_name(kin[0].pod)) for kin in kins)
    shorten = {namespace: partial(strip_run_suffix, random_after=found) for namespace, found in stems.items()}
    shared: dict[Workload, PodAttribution] = {}
    claims: dict[SizedPod, PodAttribution] = {}
    for kin in kins:
        workload = _workload(kin[0].pod, by_uid, shorten[kin[0].namespace])
        if workload not in shared:
            shared[workload] = PodAttribution(workload=workload)
        claims |= dict.fromkeys(kin, shared[workload])
    provisioned, notices = provisioned_sizes(scene.pods, scene.nodes)
    claims |= {pod: replace_cached(claims[pod], provisioned=size) for pod, size in provisioned.items()}
    return Attribution(by_pod=claims, notices=notices)


def _kins(pods: Iterable[SizedPod]) -> Iterator[Sequence[SizedPod]]:
    """Neighbours whose workload must be the same, since it comes from their owner and not from their names."""
    for _, alike in groupby(pods, key=_parentage):
        kin = list(alike)
        pod = kin[0].pod
        if len(kin) == 1 or ((owner := _maker(pod)) and not is_delegate(pod) and not _is_static(pod, owner)):
            yield kin
        else:
            yield from zip(kin)


def _is_static(pod: Pod, owner: OwnerReference | None) -> bool:
    return "kubernetes.io/config.mirror" in pod.metadata.annotations or (
        owner is not None and owner.kind == "Node"
    )


def _maker(pod: Pod) -> OwnerReference | None:
    first = None
    for owner in pod.metadata.owner_references:
        if owner.name and owner.controller:
            return owner
        if first is None and owner.name and owner.kind in _MAKERS:
            first = owner
    return first


def _own_name(pod: Pod) -> str:
    """The one that may end in a run suffix."""
    owner = None if is_delegate(pod) else _maker(pod)
    return owner.name if owner else origin_name(pod)


def _workload(pod: Pod, by_uid: Mapping[str, Pod], shorten: Shorten, depth: int = 0) -> Workload:
    found = pod.metadata
    if is_delegate(pod):
        return _of_delegate(origin_name(pod), labels_of(pod), shorten)
    owner = _maker(pod)
    if _is_static(pod, owner):
        return Workload("StaticPod", found.name.removesuffix(f"-{pod.spec.node_name}"))
    if owner is None:
        return _bare(found.generate_name.rstrip("-.") or found.name, found.labels.get, shorten)
    if owner.kind == "Pod" and owner.uid in by_uid and depth < MAX_OWNER_DEPTH:
        return _workload(by_uid[owner.uid], by_uid, shorten, depth + 1)
    return _controlled(owner, found.labels.get, shorten)


def _controlled(owner: OwnerReference, label: Labels, shorten: Shorten) -> Workload:
    if owner.kind == "ReplicaSet":
        return _replicated(owner.name, label) or Workload(owner.kind, owner.name)
    if owner.kind == "Job" and owner.api_version in ("", "batch/v1"):
        return _job(owner.name, shorten)
    if owner.kind == "Workflow" and (schedule := label("workflows.argoproj.io/cron-workflow")):
        return Workload("CronWorkflow", schedule)
    if owner.kind == "Pod" or owner.kind.endswith(_RUN_KINDS):
        return Workload(owner.kind, shorten(owner.name))
    return Workload(owner.kind or "Unknown", owner.name)


def _replicated(replica_set: str, label: Labels) -> Workload | None:
    for key, kind in _HASH_LABELS:
        if (template_hash := label(key)) and replica_set.endswith(f"-{template_hash}"):
            return Workload(kind, replica_set[: -len(template_hash) - 1])
    return None


def _job(name: str, shorten: Shorten) -> Workload:
    scheduled = _SCHEDULED_JOB.fullmatch(name)
    return Workload("CronJob", scheduled[1]) if scheduled else Workload("Job", shorten(name))


def _bare(name: str, label: Labels, shorten: Shorten) -> Workload:
    if (dag := label("dag_id")) and (task := label("task_id")):
        return Workload("Pod", f"{dag}/{task}")
    return Workload("Pod", shorten(name))


def _of_delegate(name: str, label: Labels, shorten: Shorten) -> Workload:
    """Its owner stayed in the source cluster, but the owner's labels came along."""
    if job := label("batch.kubernetes.io/job-name") or label("job-name"):
        return _job(job, shorten)
    stem = name.rpartition("-")[0]
    if stem and label("statefulset.kubernetes.io/pod-name"):
        return Workload("StatefulSet", stem)
    return _replicated(stem, label) or _bare(name, label, shorten)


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
