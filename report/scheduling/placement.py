"""How many copies of a pod the nodes can take, and where they go."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from report.scheduling.filters import NodeFilters
from report.scheduling.state import NodeNames
from report.scheduling.topology_spread import SpreadCounts, spread_rejections


@dataclass(frozen=True)
class Placement:
    """The number of copies on each node that gets any."""

    per_node: Mapping[str, int]
    exact: bool = True  # This is false if another order of scheduling could give another count.
    guaranteed: int | None = None  # If this is set, only so many copies fit in every order.

    @property
    def total(self) -> int:
        return sum(self.per_node.values())


def place_copies(filters: NodeFilters) -> Placement:
    """Place as many copies as fit without preemption, on real nodes whose free room is known."""
    state, shape = filters.state, filters.shape
    # Only a constraint that matches the pod itself changes as copies arrive.
    spreads = [spread for spread in filters.spreads if spread.matches_self and spread.constraint.selector]
    capacity = _capacity_by_node(filters, _candidate_nodes(filters, spreads))

    # Anti-affinity to itself allows the pod once in each domain. Each entry maps nodes to such domains.
    exclusive = []
    self_terms = (term for term in filters.pod_affinity.anti_affinity if state.term_selects(term, shape))
    for key in sorted({term.topology_key for term in self_terms}):
        domain_by_node = state.nodes.label_values(key)
        capacity |= {node: 1 for node in capacity if node in domain_by_node}
        if len(state.nodes.domains(key)) < len(domain_by_node):  # Some domain has several nodes.
            exclusive.append(domain_by_node)
    order_matters = len(spreads) + len(exclusive) > 1

    def fill(capacity: Mapping[str, int]) -> Mapping[str, int]:
        if order_matters:
            return _place_one_by_one(capacity, spreads, exclusive)
        if exclusive:
            return _place_one_per_domain(capacity, exclusive[0])
        return _place_within_skew(capacity, spreads[0]) if spreads else capacity

    # If the copies have affinity to each other, the first one decides where all of them go.
    domains = _affinity_domains(filters, capacity) if filters.pod_affinity.is_first_in_group else []
    placed = fill(domains[0] if domains else capacity)
    if placed and order_matters:
        return Placement(placed, exact=False, guaranteed=1)  # Another order can reach a deadlock early.
    if len(domains) > 1:
        return Placement(placed, exact=False, guaranteed=sum(fill(domains[-1]).values()))
    nominated = [pod for pods in filters.nominated_pods.values() for pod in pods]
    skewed_by_nominated = any(spread.count_matching(nominated, shape.namespace) for spread in spreads)
    return Placement(placed, exact=not skewed_by_nominated)


def _capacity_by_node(filters: NodeFilters, nodes: NodeNames) -> dict[str, int]:
    """Count the copies that each node could take by its resources and ports alone, in order of name."""
    names = sorted(nodes)
    limits = [[1] * len(names)] if filters.shape.ports else []
    for resource, amount in filters.shape.needs.items():
        free = filters.free(resource)
        limits.append([free[node] // amount for node in names])
    return dict(zip(names, map(min, zip(*limits, strict=True)), strict=True))


def _candidate_nodes(filters: NodeFilters, changing: Sequence[SpreadCounts]) -> NodeNames:
    """Return the nodes that are feasible now, or will be once the other spread domains catch up."""
    state, shape = filters.state, filters.shape
    nodes = filters.run(spread=False).feasible - state.nodes.virtual - state.nodes_with_unreadable_pods
    fixed = [spread for spread in filters.spreads if all(spread is not other for other in changing)]
    rejected = [failed for _, failed in spread_rejections(fixed, shape, nodes, ())]
    for node in filters.nominated_pods.keys() & nodes:
        this_node, nominated = frozenset([node]), filters.nominated_pods[node]
        rejected += [failed for _, failed in spread_rejections(fixed, shape, this_node, nominated)]
        # A nominated pod adds skew only when its own node is tested. Leaving that node out is the safe side.
        if any(spread.count_matching(nominated, shape.namespace) for spread in changing):
            rejected.append(this_node)
    return nodes.difference(*rejected).intersection(*(spread.counted_nodes for spread in changing))


def _affinity_domains(filters: NodeFilters, capacity: Mapping[str, int]) -> list[dict[str, int]]:
    """Split the capacity among the domains that the first copy could go to, the largest first."""
    topologies = [filters.state.nodes.label_values(term.topology_key) for term in filters.shape.affinity]
    domains: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for node, count in capacity.items():
        domains[tuple(topology[node] for topology in topologies)][node] = count
    feasible = filters.run().feasible
    reachable = (domain for domain in domains.values() if not feasible.isdisjoint(domain))
    return sorted(reachable, key=lambda domain: -sum(domain.values()))


def _place_one_per_domain(capacity: Mapping[str, int], domain_by_node: Mapping[str, str]) -> dict[str, int]:
    """Use the first node of each domain. A node without the label is in no domain, so nothing limits it."""
    placed, occupied = {}, set()
    for node, count in capacity.items():
        domain = domain_by_node.get(node)
        if domain is None or domain not in occupied:
            placed[node] = count
            occupied.add(domain)
    return placed


def _place_within_skew(capacity: Mapping[str, int], spread: SpreadCounts) -> dict[str, int]:
    """Fill each domain up to `maxSkew` above the domain that can hold the fewest. Any order ends there."""
    counts_when_full = dict(spread.counts)
    for node, count in capacity.items():
        counts_when_full[spread.domain_by_node[node]] += count
    minimum = min(counts_when_full.values()) if spread.has_enough_domains else 0
    counts, placed = dict(spread.counts), {}
    for node, count in capacity.items():
        domain = spread.domain_by_node[node]
        copies = min(count, minimum + spread.constraint.max_skew - counts[domain])
        if copies > 0:
            placed[node] = copies
            counts[domain] += copies
    return placed


class _SkewTracker:
    """A spread constraint's counts while copies arrive, with their global minimum kept up to date."""

    def __init__(self, spread: SpreadCounts) -> None:
        self.domain_by_node = spread.domain_by_node
        self.counts = dict(spread.counts)
        self._has_enough_domains = spread.has_enough_domains
        self._minimum = min(self.counts.values()) if self._has_enough_domains else 0
        self._domains_by_count = Counter(self.counts.values())
        self._max_skew = spread.constraint.max_skew

    def domain_count(self, node: str) -> int:
        return self.counts[self.domain_by_node[node]]

    def allowed_copies(self, node: str) -> int:
        return self._minimum + self._max_skew - self.counts[self.domain_by_node[node]]

    def add(self, node: str, copies: int) -> None:
        domain = self.domain_by_node[node]
        before = self.counts[domain]
        self.counts[domain] = before + copies
        self._domains_by_count[before] -= 1
        self._domains_by_count[before + copies] += 1
        while self._has_enough_domains and not self._domains_by_count[self._minimum]:
            self._minimum += 1


def _place_one_by_one(
    capacity: Mapping[str, int], spreads: Sequence[SpreadCounts], exclusive: Sequence[Mapping[str, str]]
) -> dict[str, int]:
    """Simulate one order in which the scheduler could bind the copies, until no node is feasible.

    Each coarse domain, such as a zone, has a queue of its nodes. A queue is sorted by the count in the
    finest domain, such as the host, so if its first node would exceed the skew then so would the rest.
    """
    trackers = sorted(map(_SkewTracker, spreads), key=lambda tracker: len(tracker.counts))

    def rank(node: str) -> int:
        return trackers[-1].domain_count(node) if trackers else 0

    def exclusive_domains(node: str) -> set[tuple[int, str]]:
        return {(index, topology[node]) for index, topology in enumerate(exclusive) if node in topology}

    by_domain = defaultdict(list)
    for node in capacity:
        coarse_domain = tuple(tracker.domain_by_node[node] for tracker in trackers[:-1])
        by_domain[coarse_domain].append((rank(node), node))
    queues = [sorted(queue) for queue in by_domain.values()]
    placed: Counter[str] = Counter()
    occupied: set[tuple[int, str]] = set()

    def advance(queue: list[tuple[int, str]]) -> bool:
        """Place copies on the queue's first node, or drop or re-rank it. Return False if it has to wait."""
        queued_rank, node = queue[0]
        domains = exclusive_domains(node) if exclusive else set()
        if domains & occupied:
            heapq.heappop(queue)
            return True
        if queued_rank == rank(node):
            allowed = [tracker.allowed_copies(node) for tracker in trackers]
            copies = min([capacity[node] - placed[node], *allowed])
            if copies <= 0:
                return False
            placed[node] += copies
            occupied.update(domains)
            for tracker in trackers:
                tracker.add(node, copies)
        if placed[node] == capacity[node]:
            heapq.heappop(queue)
        else:
            heapq.heapreplace(queue, (rank(node), node))
        return True

    # Every queue gets a turn in each round, which `any` would cut short.
    while sum(advance(queue) for queue in queues if queue):
        pass
    return dict(placed)
