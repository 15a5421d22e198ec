"""The general manager, which finds every pod's top owner and the billed size of Fargate and Autopilot pods.

It reads only the pod's own owner references and labels, so no owner has to be fetched.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter

from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod
from report.accounting.size import Size
from report.cluster.objects import Container, OwnerReference, Pod, PodSpec, Resources
from report.formatting import count_text, join_names
from report.notices import Notice
from report.workloads.delegates import LabelLookup, is_delegate, label_lookup, origin_name
from report.workloads.model import (
    Attribution,
    FormerName,
    Manager,
    ManagerInput,
    PodAttribution,
    Workload,
    replace_cached,
)
from report.workloads.names import find_random_stems, name_from_labels, strip_run_suffix
from report.workloads.tools import TOOL_LABELS, TOOL_RULES, PodClues
from report.workloads.vcluster import VCLUSTER_LABEL, find_virtual_pod

StripSuffix = Callable[[str], str]  # `strip_run_suffix`, set up for one namespace.

LABELLED = "Labelled"  # The kind of a workload that `workload_labels` names, whatever owns its pods.
MAX_OWNER_DEPTH = 4
_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
# A CronJob appends its scheduled time in minutes since the epoch. A date such as 20260301 is too small.
_SCHEDULED_JOB = re.compile(r"(.+)-(?:2[5-9]|[34][0-9])[0-9]{6}")
# An object whose kind ends in one of these is a single run, so its name can have a run suffix.
_RUN_KINDS = ("Job", "Run", "Workflow", "SparkApplication")
# Owners of these kinds create their pods, even if the reference does not say `controller`.
_CONTROLLER_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node")

_FARGATE_ANNOTATION = "CapacityProvisioned"
_FARGATE_SIZE = re.compile(r"\s*([0-9]{1,4}(?:\.[0-9]{1,3})?) ?vCPU +([0-9]{1,4}(?:\.[0-9]{1,3})?) ?Gi?B\s*")
# Autopilot does not bill its own pods, such as the balloon pod that fills the rest of a node.
_GOOGLE_NAMESPACE = re.compile("kube-system|(gke-)?gmp-system|gke-system|gke-managed-.+")

_sibling_key = attrgetter(
    "namespace",
    "pod.metadata.owner_references",
    "pod.metadata.labels",
    "pod.metadata.annotations",
    "pod.spec.scheduler_name",
)


def attribute(inputs: ManagerInput) -> Attribution:
    """Attribute every pod to its top owner."""
    by_uid = {pod.pod.metadata.uid: pod.pod for pod in inputs.pods if pod.pod.metadata.uid}
    groups = list(_sibling_groups(inputs.pods))
    stems = find_random_stems((group[0].namespace, _run_name(group[0].pod)) for group in groups)
    strip = {namespace: partial(strip_run_suffix, random_stems=stems[namespace]) for namespace in stems}
    shared: dict[PodAttribution, PodAttribution] = {}
    by_pod: dict[SizedPod, PodAttribution] = {}
    for group in groups:
        chain = _owner_chain(group[0].pod, by_uid)
        attribution = _name_workload(chain, strip[group[0].namespace], inputs.options.workload_labels)
        by_pod |= dict.fromkeys(group, shared.setdefault(attribution, attribution))

    unsized = []
    for pod in _fargate_pods(inputs):
        if size := _parse_fargate_size(pod.pod.metadata.annotations.get(_FARGATE_ANNOTATION, "")):
            by_pod[pod] = replace_cached(by_pod[pod], provisioned=size)
        elif pod.state == "held":
            unsized.append(f"{pod.namespace}/{pod.name}")
    for pod in _autopilot_pods(inputs):
        billed = Size() if _GOOGLE_NAMESPACE.fullmatch(pod.namespace) else pod.size
        by_pod[pod] = replace_cached(by_pod[pod], provisioned=billed)
    return Attribution(by_pod=by_pod, notices=[_unsized_notice(unsized)] if unsized else [])


GENERAL = Manager(name="general", attribute=attribute, kinds=(), declares_intent=False)


def _sibling_groups(pods: Iterable[SizedPod]) -> Iterator[Sequence[SizedPod]]:
    """Group adjacent pods that must have the same workload, so that it is worked out only once."""
    for _, adjacent in groupby(pods, key=_sibling_key):
        siblings = list(adjacent)
        if len(siblings) == 1 or _is_named_by_owner(siblings[0].pod):
            yield siblings
        else:
            yield from ([pod] for pod in siblings)


def _is_named_by_owner(pod: Pod) -> bool:
    owner = _controller_ref(pod)
    is_copy = is_delegate(pod) or VCLUSTER_LABEL in pod.metadata.labels
    return owner is not None and not is_copy and not _is_static(pod, owner)


def _is_static(pod: Pod, owner: OwnerReference | None) -> bool:
    is_mirror = "kubernetes.io/config.mirror" in pod.metadata.annotations
    return is_mirror or (owner is not None and owner.kind == "Node")


def _controller_ref(pod: Pod) -> OwnerReference | None:
    """Return the owner that is marked as the controller, or else the first of a kind that creates pods."""
    fallback = None
    for owner in pod.metadata.owner_references:
        if owner.name and owner.controller:
            return owner
        if fallback is None and owner.name and owner.kind in _CONTROLLER_KINDS:
            fallback = owner
    return fallback


def _run_name(pod: Pod) -> str:
    """Return the name that may end in a run suffix: the controller's, or else the pod's."""
    owner = None if is_delegate(pod) else _controller_ref(pod)
    return owner.name if owner else origin_name(pod)


def _owner_chain(pod: Pod, by_uid: Mapping[str, Pod]) -> list[Pod]:
    """Return the pod, followed by the listed pod that owns it, and so on."""
    chain = [pod]
    while len(chain) <= MAX_OWNER_DEPTH:
        owner = _controller_ref(pod)
        if owner is None or owner.kind != "Pod" or owner.uid not in by_uid:
            break
        if is_delegate(pod) or _is_static(pod, owner):
            break
        chain.append(pod := by_uid[owner.uid])
    return chain


def _name_workload(
    chain: Sequence[Pod], strip: StripSuffix, label_groups: Sequence[Sequence[str]]
) -> PodAttribution:
    """Name a pod's workload by `workload_labels`, else by a tool's rule, else by its top owner."""
    top = chain[-1]
    by_owner = _owner_workload(top, strip)
    if virtual := find_virtual_pod(top):
        inner = _name_workload([virtual.pod], strip, label_groups).workload
        workload = Workload(inner.kind, f"{virtual.cluster}/{virtual.pod.metadata.namespace}/{inner.name}")
        return PodAttribution(workload=workload, former=FormerName(by_owner.name, lasts=True))
    if label_groups and (name := name_from_labels(label_groups, [label_lookup(pod) for pod in chain])):
        return PodAttribution(workload=Workload(LABELLED, name), former=FormerName(by_owner.name))
    if not TOOL_LABELS.isdisjoint(labels := top.metadata.labels):
        clues = PodClues(
            origin_name(top), _controller_ref(top), labels.get, top.metadata.annotations.get, strip
        )
        for rule in TOOL_RULES:
            if by_tool := rule.apply(clues):
                return PodAttribution(workload=by_tool, former=FormerName(by_owner.name, rule.by_revision))
    return PodAttribution(workload=by_owner)


def _owner_workload(pod: Pod, strip: StripSuffix) -> Workload:
    """Name a workload after the pod's controller, or after the pod if it has none."""
    name, label = pod.metadata.name, pod.metadata.labels.get
    if is_delegate(pod):
        return _delegate_workload(origin_name(pod), label_lookup(pod), strip)
    owner = _controller_ref(pod)
    if _is_static(pod, owner):
        return Workload("StaticPod", name.removesuffix(f"-{pod.spec.node_name}"))
    if owner is None:
        return _bare_pod_workload(pod.metadata.generate_name.rstrip("-.") or name, label, strip)
    return _controller_workload(owner, label, strip)


def _controller_workload(owner: OwnerReference, label: LabelLookup, strip: StripSuffix) -> Workload:
    if owner.kind == "ReplicaSet":
        return _replica_set_workload(owner.name, label) or Workload(owner.kind, owner.name)
    if owner.kind == "Job" and owner.api_version in ("", "batch/v1"):
        return _job_workload(owner.name, strip)
    if owner.kind == "Workflow" and (schedule := label("workflows.argoproj.io/cron-workflow")):
        return Workload("CronWorkflow", schedule)
    if owner.kind == "Pod" or owner.kind.endswith(_RUN_KINDS):
        return Workload(owner.kind, strip(owner.name))
    return Workload(owner.kind or "Unknown", owner.name)


def _replica_set_workload(name: str, label: LabelLookup) -> Workload | None:
    for key, kind in _HASH_LABELS.items():
        if (template_hash := label(key)) and name.endswith(f"-{template_hash}"):
            return Workload(kind, name.removesuffix(f"-{template_hash}"))
    return None


def _job_workload(name: str, strip: StripSuffix) -> Workload:
    scheduled = _SCHEDULED_JOB.fullmatch(name)
    return Workload("CronJob", scheduled[1]) if scheduled else Workload("Job", strip(name))


def _bare_pod_workload(name: str, label: LabelLookup, strip: StripSuffix) -> Workload:
    if (dag := label("dag_id")) and (task := label("task_id")):
        return Workload("Pod", f"{dag}/{task}")
    return Workload("Pod", strip(name))


def _delegate_workload(name: str, label: LabelLookup, strip: StripSuffix) -> Workload:
    """Infer the owner of an Admiralty delegate from its labels. The owner stayed in the source cluster."""
    if job := label("batch.kubernetes.io/job-name") or label("job-name"):
        return _job_workload(job, strip)
    owner_name = name.rpartition("-")[0]
    if owner_name and label("statefulset.kubernetes.io/pod-name"):
        return Workload("StatefulSet", owner_name)
    return _replica_set_workload(owner_name, label) or _bare_pod_workload(name, label, strip)


def _fargate_pods(inputs: ManagerInput) -> list[SizedPod]:
    # A Fargate node is deleted with its pod, so a node that is not listed is recognised by its name.
    is_fargate = {node.name: node.virtual == "fargate" for node in inputs.nodes}
    return [pod for pod in inputs.pods if is_fargate.get(pod.node, pod.node.startswith("fargate-"))]


def _autopilot_pods(inputs: ManagerInput) -> list[SizedPod]:
    names = {node.name for node in inputs.nodes if node.is_billed_by_pod}
    return [pod for pod in inputs.pods if pod.node in names] if names else []


@lru_cache(maxsize=256)
def _parse_fargate_size(annotation: str) -> Size | None:
    """Parse a text such as `0.25vCPU 0.5GB`. Fargate's GB is 1024 MiB."""
    if (match := _FARGATE_SIZE.fullmatch(annotation)) is None:
        return None
    resources = Resources(limits={"cpu": match[1], "memory": f"{match[2]}Gi"})
    return pod_size(PodSpec(containers=(Container(resources=resources),)))


def _unsized_notice(names: Sequence[str]) -> Notice:
    message = (
        f"The provisioned size of {count_text(len(names), 'Fargate pod')} is unknown ({join_names(names)}): "
        f"the annotation {_FARGATE_ANNOTATION} is missing or unreadable. The requests are counted as usual."
    )
    return Notice("warning", "fargate_size_unknown", message)
