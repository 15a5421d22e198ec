"""Split ResourceQuotas into one line for each limited resource."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.accounting.size import STANDARD_RESOURCES, Size
from report.cluster.inventory import QUOTAS, Unreadable
from report.cluster.objects import Quantity, ResourceQuota, ScopeRequirement

QuotaMeasure = Literal["requests", "limits", "pods", "other"]


@dataclass(frozen=True, kw_only=True, eq=False)
class QuotaLine:
    """One limit of a ResourceQuota. Its amounts are in the scheduler's units for `resource`."""

    namespace: str
    quota: str
    key: str  # As written: `cpu`, `limits.memory`, `requests.nvidia.com/gpu`, `count/secrets`.
    measure: QuotaMeasure
    resource: str
    hard: int
    # The quota controller's figure. Unlike held, it includes pending pods and drops overdue terminating ones.
    used: int | None
    scopes: Sequence[ScopeRequirement]

    @property
    def scope(self) -> str | None:
        return " and ".join(map(_format_scope, self.scopes)) or None

    @property
    def unit(self) -> Literal["cores", "bytes", "count"]:
        if self.resource == "cpu":
            return "cores"
        in_bytes = self.resource in STANDARD_RESOURCES or self.resource.startswith("hugepages-")
        return "bytes" if in_bytes or self.resource.endswith("requests.storage") else "count"

    def charge(self, size: Size, *, pod_count: int) -> int | None:
        """Return what pods of this total size would use, ignoring scopes, or None if pods do not use it."""
        if self.measure == "other":
            return None
        if self.measure == "pods":
            return pod_count
        return (size.requests if self.measure == "requests" else size.limits).get(self.resource, 0)


def account_quotas(quotas: Iterable[ResourceQuota]) -> tuple[list[QuotaLine], list[Unreadable]]:
    """Return the sorted lines of the readable quotas, and the unreadable quotas."""
    lines, unreadable = [], []
    for quota in quotas:
        limits = quota.spec.hard or quota.status.hard
        try:
            lines += [_build_line(quota, key, hard) for key, hard in limits.items()]
        except QuantityError as error:
            unreadable.append(Unreadable.from_object(QUOTAS, quota, cause=str(error)))
    return sorted(lines, key=lambda line: (line.namespace, line.quota, line.key)), unreadable


def _build_line(quota: ResourceQuota, key: str, hard: Quantity) -> QuotaLine:
    measure, resource = _parse_key(key)
    used = quota.status.used.get(key)
    selector = quota.spec.scope_selector
    scopes = [ScopeRequirement(scope_name=name, operator="Exists") for name in quota.spec.scopes]
    return QuotaLine(
        namespace=quota.metadata.namespace,
        quota=quota.metadata.name,
        key=key,
        measure=measure,
        resource=resource,
        hard=to_scheduler_units(resource, parse_amount(key, hard)),
        used=None if used is None else to_scheduler_units(resource, parse_amount(key, used)),
        scopes=(*scopes, *(selector.match_expressions if selector else ())),
    )


def _parse_key(key: str) -> tuple[QuotaMeasure, str]:
    if key == "pods":
        return "pods", key
    if key in STANDARD_RESOURCES or key.startswith("hugepages-"):
        return "requests", key
    prefix, _, resource = key.partition(".")
    if prefix == "requests" and resource != "storage":  # Storage is requested by claims, not by pods.
        return "requests", resource
    if prefix == "limits" and resource in STANDARD_RESOURCES:
        return "limits", resource
    return "other", key


def _format_scope(scope: ScopeRequirement) -> str:
    if scope.operator == "Exists":
        return scope.scope_name
    values = f" ({', '.join(scope.values)})" if scope.values else ""
    return f"{scope.scope_name} {scope.operator}{values}"
