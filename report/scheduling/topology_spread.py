"""The PodTopologySpread filter (kubernetes, pkg/scheduler/framework/plugins/podtopologyspread/filtering.go)."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from report.scheduling import reasons
from report.scheduling.pod_shape import PodShape, TopologySpread
from report.scheduling.selectors import matches
from report.scheduling.state import NodeNames, SchedulerState


@dataclass(frozen=True)
class SpreadCounts:
    """A spread constraint, with the number of matching pods in each of its domains."""

    constraint: TopologySpread
    domain_by_node: Mapping[str, str]
    counted_nodes: NodeNames  # Only the pods on these nodes count.
    counts: Mapping[str, int]
    matches_self: bool  # This says whether the pod being scheduled matches the constraint's selector.

    @property
    def has_enough_domains(self) -> bool:
        """Return whether `minDomains` is met. If it is not, the global minimum is taken to be 0."""
        return len(self.counts) >= self.constraint.min_domains

    def exceeds_max_skew(self, domain: str, *, extra: int = 0) -> bool:
        """Test whether the pod would skew this domain, with `extra` more matching pods already in it."""
        lowest = (count + (extra if name == domain else 0) for name, count in self._two_emptiest)
        minimum = min(lowest) if self.has_enough_domains else 0
        return self.counts.get(domain, 0) + extra + self.matches_self - minimum > self.constraint.max_skew

    def count_matching(self, pods: Sequence[PodShape], namespace: str) -> int:
        """Count those of the pods that the constraint of a pod in `namespace` selects."""
        selector = self.constraint.selector
        return sum(pod.namespace == namespace and matches(selector, pod.labels) for pod in pods)

    @cached_property
    def _two_emptiest(self) -> list[tuple[str, int]]:
        # Extra pods can lift the emptiest domain above the second, which then sets the minimum.
        return heapq.nsmallest(2, self.counts.items(), key=itemgetter(1))


def count_spreads(state: SchedulerState, shape: PodShape) -> list[SpreadCounts]:
    """Count the matching pods in each domain, for each of the pod's spread constraints."""
    if not shape.spreads:
        return []
    nodes = state.nodes
    labelled = nodes.names.intersection(*(nodes.label_values(rule.topology_key) for rule in shape.spreads))
    selected = nodes.selected_by(shape, labelled)
    spreads = []
    for constraint in shape.spreads:
        counted = selected if constraint.honors_affinity else labelled
        if constraint.honors_taints:
            counted -= nodes.untolerated_nodes(shape.spec.tolerations)
        domain_by_node = nodes.label_values(constraint.topology_key)
        counts = {domain_by_node[node]: 0 for node in counted}
        # An empty selector matches every pod, yet the scheduler counts none for it.
        matching = state.count_matching(shape.namespace, constraint.selector or None, terminating=False)
        for node, count in matching.items():
            if node in counted:
                counts[domain_by_node[node]] += count
        matches_self = matches(constraint.selector, shape.labels)
        spreads.append(SpreadCounts(constraint, domain_by_node, counted, counts, matches_self))
    return spreads


def spread_rejections(
    spreads: Sequence[SpreadCounts], shape: PodShape, nodes: NodeNames, nominated: Sequence[PodShape]
) -> Iterator[tuple[str, NodeNames]]:
    """Yield each reason with the nodes that it rejects, as if the `nominated` pods ran on them."""
    for spread in spreads:
        unlabelled = frozenset(node for node in nodes if node not in spread.domain_by_node)
        yield reasons.SPREAD_LABEL, unlabelled
        nodes -= unlabelled
        counts_nominated = nominated and nodes <= spread.counted_nodes
        extra = spread.count_matching(nominated, shape.namespace) if counts_nominated else 0
        domains = {spread.domain_by_node[node] for node in nodes}
        full_domains = {domain for domain in domains if spread.exceeds_max_skew(domain, extra=extra)}
        skewed = frozenset(node for node in nodes if spread.domain_by_node[node] in full_domains)
        yield reasons.SPREAD, skewed
        nodes -= skewed
