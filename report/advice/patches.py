"""Turn advice into a partial manifest, which works as a strategic merge patch, or as a merge patch for a CR."""

from collections.abc import Sequence
from typing import Any

from report.accounting.quantity import MIB
from report.advice.containers import Advice
from report.advice.evidence import ContainerHistory, ContainerSpec
from report.advice.injectors import INJECTORS
from report.advice.spark import jvm_size
from report.iterables import sum_of_known
from report.tables.advice import Patch
from report.workloads.spark.identity import KUBEFLOW, SCHEDULE
from report.workloads.spark.objects import SPARK_OPERATOR_GROUP

Manifest = dict[str, Any]

# The API version of each kind that can be patched, and the path to its pod template or its Spark roles.
_TARGETS = {
    "Deployment": ("apps/v1", ("spec", "template")),
    "StatefulSet": ("apps/v1", ("spec", "template")),
    "DaemonSet": ("apps/v1", ("spec", "template")),
    "CronJob": ("batch/v1", ("spec", "jobTemplate", "spec", "template")),
    KUBEFLOW: (f"{SPARK_OPERATOR_GROUP}/v1beta2", ("spec",)),
    SCHEDULE: (f"{SPARK_OPERATOR_GROUP}/v1beta2", ("spec", "template")),
}
_MAY_BE_INJECTED = (
    "If this is refused with `image: Required value`, a webhook adds one of these containers. "
    "Take it out, and size it in that webhook's settings."
)


def build_patch(cluster: str, changes: Sequence[tuple[ContainerHistory, Advice, float | None]]) -> Patch:
    """Return the patch for the containers of one workload and role, each with its advice and its saving."""
    first = changes[0][0]
    workload = first.workload
    template: Manifest = {}
    notes, savings = [], []
    for history, advice, saving in changes:
        spec = history.latest.spec
        note = f"{workload.role if spec.is_spark else history.container}: {' '.join(advice.sentences)}"
        # A merge patch replaces a CR's list of sidecars, so it would have to repeat fields that we never read.
        if workload.kind in _TARGETS and spec.is_patchable and (spec.is_spark or not workload.role):
            _add_container(template, history, advice)
        elif not spec.is_spark:
            requests = ", ".join(
                f"{name}: {amount}" for name, amount in _resources(spec, advice)["requests"].items()
            )
            note += f" Set its requests to {requests} where the container is defined."
        notes.append(note)
        savings.append(saving)
    # A pod does not say which of its containers are in its template, unless it has only one.
    if "spec" in template and first.latest.spec.requests != first.latest.spec.pod_requests:
        notes.append(_MAY_BE_INJECTED)
    manifest = None
    if template:
        api_version, path = _TARGETS[workload.kind]
        for key in reversed(path):
            template = {key: template}
        metadata = {"name": workload.name, "namespace": workload.namespace}
        manifest = {"apiVersion": api_version, "kind": workload.kind, "metadata": metadata, **template}
        if workload.kind == KUBEFLOW:
            notes.append("The operator runs an application again when its spec changes.")
    return Patch(
        cluster=cluster,
        namespace=workload.namespace,
        team=first.latest.team,
        workload_kind=workload.kind,
        workload=workload.name,
        monthly_saving=sum_of_known(savings),
        notes=notes,
        manifest=manifest,
    )


def _add_container(template: Manifest, history: ContainerHistory, advice: Advice) -> None:
    spec = history.latest.spec
    if spec.is_spark:
        fields = dict(advice.spark_fields)
        has_own_limit = spec.limits.memory_bytes > spec.requests.memory_bytes
        if has_own_limit and advice.memory_bytes and advice.memory_bytes > spec.requests.memory_bytes:
            headroom = spec.limits.memory_bytes - spec.requests.memory_bytes
            fields["memoryLimit"] = jvm_size((advice.memory_bytes + headroom) // MIB)
        if spec.spark_memory is None:  # The CR does not explain the pods' memory, so the heap is a guess.
            fields = {name: value for name, value in fields.items() if name == "coreRequest"}
        if fields:
            template[history.workload.role] = fields
    elif spec.injector:
        template.setdefault("metadata", {}).setdefault("annotations", {}).update(_annotations(spec, advice))
    else:
        containers = template.setdefault("spec", {}).setdefault(
            "initContainers" if spec.is_native_sidecar else "containers", []
        )
        containers.append({"name": history.container, "resources": _resources(spec, advice)})


def _resources(spec: ContainerSpec, advice: Advice) -> dict[str, dict[str, str]]:
    """Return the advised requests. A limit changes only where it would be below its request."""
    resources = {"requests": _quantities(advice.cpu_millis, advice.memory_bytes)}
    if 0 < spec.limits.memory_bytes < (advice.memory_bytes or 0):
        resources["limits"] = _quantities(None, advice.memory_bytes)
    return resources


def _annotations(spec: ContainerSpec, advice: Advice) -> dict[str, str]:
    """Repeat what does not change, because Istio drops every default once one of these annotations is set."""
    injector, changed = INJECTORS[spec.injector], _resources(spec, advice)
    requests = _quantities(spec.requests.cpu_millis, spec.requests.memory_bytes) | changed["requests"]
    limits = _quantities(spec.limits.cpu_millis, spec.limits.memory_bytes) | changed.get("limits", {})
    values = {
        injector.cpu_request: requests.get("cpu"),
        injector.memory_request: requests.get("memory"),
        injector.cpu_limit: limits.get("cpu"),
        injector.memory_limit: limits.get("memory"),
    }
    return {key: value for key, value in values.items() if value}


def _quantities(cpu_millis: int | None, memory_bytes: int | None) -> dict[str, str]:
    quantities = {"cpu": f"{cpu_millis}m"} if cpu_millis else {}
    if memory_bytes:
        quantities["memory"] = str(memory_bytes) if memory_bytes % MIB else f"{memory_bytes // MIB}Mi"
    return quantities
