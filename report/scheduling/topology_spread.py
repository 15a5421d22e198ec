"""PodTopologySpread (kubernetes, pkg/scheduler/framework/plugins/podtopologyspread/filtering.go)."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from report.scheduling import reasons
from report.scheduling.pod_shape import PodShape, Spread
from report.scheduling.selectors import matches
from report.scheduling.state import Names, SchedulerState


@dataclass(frozen=True, kw_only=True)
class Skew:
    """One constraint, and how its pods lie now."""

    rule: Spread
    domain_of: Mapping[str, str]  # By node.
    counted: Names  # The nodes that make up the domains.
    counts: Mapping[str, int]  # By domain.
    own: int  # 1 if the pod matches the selector itself.

    @property
    def has_enough_domains(self) -> bool:
        """With fewer than `minDomains`, the emptiest domain is taken to hold nothing."""
        return len(self.counts) >= self.rule.min_domains

    def too_full(self, domain: str, *, extra: int = 0) -> bool:
        """`extra` pods are taken to be in that domain too, which can raise the minimum."""
        count = self.counts.get(domain, 0) + extra
        emptiest = (found + (extra if name == domain else 0) for name, found in self._two_emptiest)
        floor = min(emptiest) if self.has_enough_domains else 0
        return count + self.own - floor > self.rule.max_skew

    @cached_property
    def _two_emptiest(self) -> list[tuple[str, int]]:
        return heapq.nsmallest(2, self.counts.items(), key=lambda item: item[1])


def skews_of(snapshot: SchedulerState, shape: PodShape) -> list[Skew]:
    if not shape.spreads:
        return []
    nodes = snapshot.nodes
    labelled = nodes.names.intersection(*(nodes.values(rule.topology_key) for rule in shape.spreads))
    selected = nodes.selected_by(shape, labelled)
    skews = []
    for rule in shape.spreads:
        counted = selected if rule.honors_affinity else labelled
        if rule.honors_taints:
            counted -= nodes.repelling(shape.spec.tolerations)
        domain_of = nodes.values(rule.topology_key)
        counts = dict.fromkeys(map(domain_of.__getitem__, counted), 0)
        # An empty selector matches every pod, yet the scheduler counts none for it.
        for node, count in snapshot.count(shape.namespace, rule.selector or None, terminating=False).items():
            if node in counted:
                counts[domain_of[node]] += count
        own = int(matches(rule.selector, shape.labels))
        skews.append(Skew(rule=rule, domain_of=domain_of, counted=counted, counts=counts, own=own))
    return skews


def spread_rejections(
    skews: Sequence[Skew], shape: PodShape, nodes: Names, rivals: Sequence[PodShape]
) -> Iterator[tuple[str, Names]]:
    for skew in skews:
        unlabelled = frozenset(node for node in nodes if node not in skew.domain_of)
        yield reasons.SPREAD_LABEL, unlabelled
        nodes -= unlabelled
        extra = matching_rivals(skew, shape, rivals) if rivals and nodes <= skew.counted else 0
        full = {domain for domain in {skew.domain_of[n] for n in nodes} if skew.too_full(domain, extra=extra)}
        skewed = frozenset(node for node in nodes if skew.domain_of[node] in full)
        yield reasons.SPREAD, skewed
        nodes -= skewed


def matching_rivals(skew: Skew, shape: PodShape, rivals: Sequence[PodShape]) -> int:
    return sum(one.namespace == shape.namespace and matches(skew.rule.selector, one.labels) for one in rivals)
