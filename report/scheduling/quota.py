"""How many more pods a namespace's ResourceQuotas admit (kubernetes, pkg/quota/v1/evaluator/core/pods.go)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from report.accounting.pods import SizedPod
from report.accounting.quotas import QuotaLine
from report.cluster.objects import Affinity, PodSpec, ScopeRequirement
from report.scheduling.pod_shape import PodShape, amount_text

_MUST_BE_SET = ("cpu", "memory")


@dataclass(frozen=True)
class QuotaRoom:
    copies: int | None = None  # None where no quota limits them.
    explanation: str = ""
    doubts: tuple[str, ...] = ()  # Why the API server may refuse even the first.


def quotas_by_namespace(lines: Sequence[QuotaLine], pods: Iterable[SizedPod]) -> dict[str, list[QuotaLine]]:
    """A quota that has no status yet is charged for the pods that are listed."""
    shapes: dict[str, list[PodShape]] = {line.namespace: [] for line in lines if line.used is None}
    for pod in pods if shapes else ():
        if pod.namespace in shapes and pod.state != "finished":
            shapes[pod.namespace].append(PodShape.of(pod))
    found: dict[str, list[QuotaLine]] = {}
    for line in lines:
        charges = (_charge(line, shape) for shape in shapes.get(line.namespace, ()) if _applies(line, shape))
        found.setdefault(line.namespace, []).append(
            replace(line, used=sum(charges)) if line.used is None else line
        )
    return found


def quota_room(
    lines: Iterable[QuotaLine], group: Sequence[tuple[PodShape, int]], *, after: PodShape | None = None
) -> QuotaRoom:
    """For whole copies of a group that has so many pods of each shape, once the pod `after` is admitted."""
    limits, doubts = [], []
    for line in lines:
        members = [(shape, count) for shape, count in group if count and _applies(line, shape)]
        charge = sum(_charge(line, shape) * count for shape, count in members)
        if any(_leaves_unset(line, shape.spec) for shape, _ in members):
            doubts.append(
                f"quota {line.quota} refuses containers that set no {line.measure}.{line.resource}, "
                "unless a LimitRange gives them one"
            )
        if charge:
            first = _charge(line, after) if after and _applies(line, after) else 0
            left = max(line.hard - (line.used or 0) - first, 0)
            limits.append((left // charge, _explained(line, left=left % charge, charge=charge)))
    copies, explanation = min(limits, default=(None, ""))
    return QuotaRoom(copies, explanation, tuple(doubts))


def _explained(line: QuotaLine, *, left: int, charge: int) -> str:
    if line.measure in ("pods", "other"):
        amounts = f"{left:,}", f"{charge:,}"
    else:
        amounts = amount_text(line.resource, left), amount_text(line.resource, charge)
    return f"quota {line.quota} has {amounts[0]} left under {line.key}; the next needs {amounts[1]}"


def _charge(line: QuotaLine, shape: PodShape) -> int:
    return 1 if line.key == "count/pods" else line.charge(shape.size, pod_count=1) or 0


def _leaves_unset(line: QuotaLine, spec: PodSpec) -> bool:
    if line.measure not in ("requests", "limits") or line.resource not in _MUST_BE_SET:
        return False
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return False
    return any(
        line.resource not in container.resources.limits
        and (line.measure == "limits" or line.resource not in container.resources.requests)
        for container in (*spec.containers, *spec.init_containers)
    )


def _applies(line: QuotaLine, shape: PodShape) -> bool:
    return line.namespace == shape.namespace and all(_in_scope(scope, shape) for scope in line.scopes)


def _in_scope(scope: ScopeRequirement, shape: PodShape) -> bool:
    spec, size = shape.spec, shape.size
    if scope.scope_name == "PriorityClass":
        named = spec.priority_class_name
        listed = bool(named) and named in scope.values
        outcomes = {"In": listed, "NotIn": not listed, "Exists": bool(named), "DoesNotExist": not named}
        return outcomes.get(scope.operator, False)
    best_effort = not (
        size.cpu_request_millis
        or size.cpu_limit_millis
        or size.memory_request_bytes
        or size.memory_limit_bytes
    )
    affinity = spec.affinity or Affinity()
    terms = [
        term
        for rules in (affinity.pod_affinity, affinity.pod_anti_affinity)
        if rules
        for term in rules.required
    ]
    return {
        "Terminating": spec.active_deadline_seconds is not None,
        "NotTerminating": spec.active_deadline_seconds is None,
        "BestEffort": best_effort,
        "NotBestEffort": not best_effort,
        "CrossNamespacePodAffinity": any(term.namespaces or term.namespace_selector for term in terms),
    }.get(scope.scope_name, False)
