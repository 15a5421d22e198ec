"""How many more pods a namespace's ResourceQuotas admit (kubernetes, pkg/quota/v1/evaluator/core/pods.go)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from report.accounting.pods import SizedPod
from report.accounting.quotas import QuotaLine
from report.cluster.objects import Affinity, PodSpec, ScopeRequirement
from report.scheduling.pod_shape import PodShape
from report.scheduling.reasons import format_amount

PodGroup = Sequence[tuple[PodShape, int]]  # Pods that start together, as shapes and their counts.


@dataclass(frozen=True)
class QuotaFit:
    """The number of copies that quotas admit, which is None if no quota limits them."""

    copies: int | None = None
    explanation: str = ""
    caveats: tuple[str, ...] = ()  # These say why the API server may refuse even the first copy.


def group_quotas_by_namespace(
    lines: Sequence[QuotaLine], pods: Iterable[SizedPod]
) -> dict[str, list[QuotaLine]]:
    """Group quota lines by namespace. A line that has no status yet is charged for the listed pods."""
    shapes: dict[str, list[PodShape]] = {line.namespace: [] for line in lines if line.used is None}
    for pod in pods if shapes else ():
        if pod.namespace in shapes and pod.state != "finished":
            shapes[pod.namespace].append(PodShape.from_pod(pod))
    by_namespace: dict[str, list[QuotaLine]] = {}
    for line in lines:
        if line.used is None:
            charges = (_charge(line, shape) for shape in shapes[line.namespace] if _applies(line, shape))
            line = replace(line, used=sum(charges))
        by_namespace.setdefault(line.namespace, []).append(line)
    return by_namespace


def fit_in_quotas(lines: Iterable[QuotaLine], group: PodGroup, *, after: PodShape | None = None) -> QuotaFit:
    """Count the copies of the entire group that these quotas admit, once the pod `after` is admitted."""
    limits, caveats = [], []
    for line in lines:
        members = [(shape, count) for shape, count in group if count and _applies(line, shape)]
        charge = sum(_charge(line, shape) * count for shape, count in members)
        if any(_lacks_required_amount(line, shape.spec) for shape, _ in members):
            caveats.append(
                f"quota {line.quota} refuses containers that set no {line.measure}.{line.resource}, "
                "unless a LimitRange gives them one"
            )
        if charge:
            reserved = _charge(line, after) if after and _applies(line, after) else 0
            copies, left = divmod(max(line.hard - (line.used or 0) - reserved, 0), charge)
            has, needs = _format_charge(line, left), _format_charge(line, charge)
            explanation = f"quota {line.quota} has {has} left under {line.key}; the next needs {needs}"
            limits.append((copies, explanation))
    fewest, explanation = min(limits, default=(None, ""))
    return QuotaFit(fewest, explanation, tuple(caveats))


def _format_charge(line: QuotaLine, amount: int) -> str:
    return f"{amount:,}" if line.measure in ("pods", "other") else format_amount(line.resource, amount)


def _charge(line: QuotaLine, shape: PodShape) -> int:
    return 1 if line.key == "count/pods" else line.charge(shape.size, pod_count=1) or 0


def _lacks_required_amount(line: QuotaLine, spec: PodSpec) -> bool:
    """A quota on CPU or memory requires every container to set it, unless the pod has its own resources."""
    if line.measure not in ("requests", "limits") or line.resource not in ("cpu", "memory"):
        return False
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return False
    return any(
        line.resource not in container.resources.limits
        and (line.measure == "limits" or line.resource not in container.resources.requests)
        for container in (*spec.containers, *spec.init_containers)
    )


def _applies(line: QuotaLine, shape: PodShape) -> bool:
    return line.namespace == shape.namespace and all(_matches_scope(scope, shape) for scope in line.scopes)


def _matches_scope(scope: ScopeRequirement, shape: PodShape) -> bool:
    spec, size = shape.spec, shape.size
    if scope.scope_name == "PriorityClass":
        name = spec.priority_class_name
        listed = bool(name) and name in scope.values
        by_operator = {"In": listed, "NotIn": not listed, "Exists": bool(name), "DoesNotExist": not name}
        return by_operator.get(scope.operator, False)
    cpu = size.cpu_request_millis or size.cpu_limit_millis
    memory = size.memory_request_bytes or size.memory_limit_bytes
    affinity = spec.affinity or Affinity()
    pod_rules = filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity))
    terms = [term for rules in pod_rules for term in rules.required]
    return {
        "Terminating": spec.active_deadline_seconds is not None,
        "NotTerminating": spec.active_deadline_seconds is None,
        "BestEffort": not (cpu or memory),
        "NotBestEffort": bool(cpu or memory),
        "CrossNamespacePodAffinity": any(term.namespaces or term.namespace_selector for term in terms),
    }.get(scope.scope_name, False)
