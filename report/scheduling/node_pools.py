"""Which of Karpenter's NodePools would make a node for a pod, and how many such pods their limits allow.

Requirements are compared as in pkg/scheduling/requirements.go of kubernetes-sigs/karpenter. Karpenter also knows
its cloud's instance types, which we do not, so a pool that admits a pod may still have no machine for it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from report.accounting.node_pools import NodePoolAllocation
from report.cluster.karpenter import NODE_POOL_LABEL
from report.cluster.objects import Requirement
from report.scheduling.pod_shape import PodShape
from report.scheduling.reasons import format_amount, format_bare_amount
from report.scheduling.selectors import (
    SelectorRequirement,
    find_untolerated_taint,
    format_taint,
    require_labels,
)

HOSTNAME = "kubernetes.io/hostname"

# A new node gets these labels from its cloud, so a pool that says nothing of one allows any value.
_WELL_KNOWN_LABEL = re.compile(
    r"""topology\.kubernetes\.io/(zone|region) | kubernetes\.io/(arch|os) | karpenter\.sh/capacity-type
      | node\.kubernetes\.io/(instance-type|windows-build) | topology\.k8s\.aws/.+
      | karpenter\.(k8s\.[a-z]+|azure\.com)/.+ | eks\.amazonaws\.com/(instance-.+|compute-type|nodeclass)""",
    re.VERBOSE,
)
_CURRENT_LABELS = {
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "topology.ebs.csi.aws.com/zone": "topology.kubernetes.io/zone",
}
_INSTANCE_PREFIXES = (
    "karpenter.k8s.aws/instance-",
    "eks.amazonaws.com/instance-",
    "karpenter.azure.com/sku-",
)
# Each resource's label after one of those prefixes, and the label's unit in the scheduler's.
_SIZE_LABELS = {"cpu": ("cpu", 1000), "memory": ("memory", 2**20), "nvidia.com/gpu": ("gpu-count", 1)}
_GPU_CATEGORIES = ("g", "gr", "p")  # AWS's instance categories with NVIDIA GPUs.
_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")

_Rules = Sequence[SelectorRequirement]


@dataclass(frozen=True)
class PoolOffer:
    """What one NodePool that admits a pod can add for it."""

    pool: NodePoolAllocation
    copies: int | None  # The most that its limits allow. It is None if no limit bounds them.
    limit: str = ""  # The resource whose limit bounds the copies.

    def describe_limit(self) -> str:
        """Say how much of the limit is used: `NodePool spark has 96 of its limit of 100 cores`."""
        used, limit = self.pool.provisioned[self.limit], self.pool.limits[self.limit]
        amounts = f"{format_bare_amount(self.limit, used)} of its limit of {format_amount(self.limit, limit)}"
        left = limit - used
        if left > 0 and not _has_size(self.pool, self.limit, at_most=left):
            amounts += ", and no instance type that is small enough for the rest"
        return f"NodePool {self.pool.name} has {amounts}"


def find_offers(pools: Iterable[NodePoolAllocation], shape: PodShape) -> list[PoolOffer]:
    """Return an offer from each NodePool whose requirements, labels and taints admit the pod."""
    return [
        offer_for(pool, shape.needs)
        for pool in pools
        if _is_selected(pool, shape) and not _refusal(pool, shape)
    ]


def explain_refusal(pools: Iterable[NodePoolAllocation], shape: PodShape) -> str | None:
    """Say why a NodePool that the pod's selector and affinity match makes no node for it, if there is one."""
    for pool in pools:
        if _is_selected(pool, shape) and (refusal := _refusal(pool, shape)):
            return f"NodePool {pool.name} {refusal}"
    return None


def offer_for(pool: NodePoolAllocation, needs: Mapping[str, int]) -> PoolOffer:
    """Count the copies that fit under the pool's limits, as if new nodes had no overhead and no room to spare."""
    offers = []
    for resource, left in pool.remaining.items():
        every_node_has_some = resource in ("cpu", "memory", "nodes")
        if left < 0 or (every_node_has_some and not left) or not _has_size(pool, resource, at_most=left):
            return PoolOffer(pool, 0, resource)
        if needed := needs.get(resource):
            offers.append(PoolOffer(pool, left // needed, resource))
    return min(offers, key=lambda offer: offer.copies or 0, default=PoolOffer(pool, None))


def total_copies(offers: Iterable[PoolOffer]) -> int | None:
    """Add up the offers. The sum is None if any of them has no bound."""
    counts = [offer.copies for offer in offers]
    return None if None in counts else sum(filter(None, counts))


def _is_selected(pool: NodePoolAllocation, shape: PodShape) -> bool:
    """Return whether the pool can label a node so that the pod's selector, affinity and spread rules accept it."""
    if shape.spec.node_name or any(term.topology_key == HOSTNAME for term in shape.affinity):
        return False
    domains = {rule.topology_key for rule in shape.spreads} | {term.topology_key for term in shape.affinity}
    common = [
        *require_labels(shape.spec.node_selector),
        *(SelectorRequirement(key, "Exists") for key in domains - {HOSTNAME}),
    ]
    if shape.node_affinity is None:
        return _allows(pool, common)
    return any(
        _allows(pool, [*common, *map(SelectorRequirement.from_api, term.match_expressions)])
        for term in shape.node_affinity.node_selector_terms
        if term.match_expressions and all(rule.operator == "NotIn" for rule in term.match_fields)
    )


def _refusal(pool: NodePoolAllocation, shape: PodShape) -> str | None:
    if taint := find_untolerated_taint(
        pool.node_pool.spec.template.spec.taints or (), shape.spec.tolerations
    ):
        return f"has the taint {format_taint(taint)}, which it does not tolerate"
    for resource, amount in shape.needs.items():
        if not _has_size(pool, resource, at_least=amount):
            return f"allows no instance type with room for {format_amount(resource, amount)}"
    return pool.inactive_reason


def _has_size(
    pool: NodePoolAllocation, resource: str, *, at_least: int = 0, at_most: int | None = None
) -> bool:
    """Return whether the pool's requirements allow a machine with this much of a resource, as far as they say."""
    if resource not in _SIZE_LABELS:
        return True
    suffix, unit = _SIZE_LABELS[resource]
    is_device = "/" in resource
    # A machine keeps some of its CPU and memory for itself, so it needs more of them than the pod does.
    bounds = {"Gt": (at_least - is_device) // unit} if at_most is None else {"Lt": at_most // unit + 1}
    rules = [
        SelectorRequirement(prefix + suffix, operator, (str(bound),))
        for prefix in _INSTANCE_PREFIXES
        for operator, bound in bounds.items()
    ]
    if is_device and at_least:
        rules += [
            SelectorRequirement(f"{prefix}category", "In", _GPU_CATEGORIES) for prefix in _INSTANCE_PREFIXES
        ]
    if not at_least:  # A machine without the label has none of the resource, which is within any limit.
        required = {rule.key for rule in _pool_rules(pool) if not rule.allows(None)}
        rules = [rule for rule in rules if rule.key in required]
    return _allows(pool, rules)


def _allows(pool: NodePoolAllocation, wanted: _Rules) -> bool:
    """Return whether, for each label, some value or its absence meets both the pool's rules and the wanted ones."""
    own = list(_pool_rules(pool))
    wanted = [rule._replace(key=_CURRENT_LABELS.get(rule.key, rule.key)) for rule in wanted]
    for key in {rule.key for rule in wanted}:
        rules = [rule for rule in (*own, *wanted) if rule.key == key]
        can_be_set = _WELL_KNOWN_LABEL.fullmatch(key) or any(rule.key == key for rule in own)
        values = [None, *(_candidate_values(rules) if can_be_set else ())]
        if not any(all(rule.allows(value) for rule in rules) for value in values):
            return False
    return True


def _candidate_values(rules: _Rules) -> Iterator[str]:
    """Yield values among which there is one that meets the rules, if any value does."""
    named = [value for rule in rules for value in rule.values]
    yield from named
    yield from (str(int(value) + step) for value in named if _NUMBER.fullmatch(value) for step in (-1, 1))
    yield "any other value"


def _pool_rules(pool: NodePoolAllocation) -> Iterator[SelectorRequirement]:
    template = pool.node_pool.spec.template
    labels = {**(template.metadata.labels or {}), NODE_POOL_LABEL: pool.name}
    for rule in (*require_labels(labels), *map(_read_requirement, template.spec.requirements or ())):
        yield rule._replace(key=_CURRENT_LABELS.get(rule.key, rule.key))


def _read_requirement(requirement: Requirement) -> SelectorRequirement:
    """Rewrite Karpenter's own operators, Gte and Lte, as those of Kubernetes."""
    rule = SelectorRequirement.from_api(requirement)
    if rule.operator in ("Gte", "Lte") and len(rule.values) == 1 and _NUMBER.fullmatch(rule.values[0]):
        bound = int(rule.values[0]) + (-1 if rule.operator == "Gte" else 1)
        return SelectorRequirement(rule.key, rule.operator.removesuffix("e"), (str(bound),))
    return rule
