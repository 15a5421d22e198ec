"""How many copies of a pod the nodes can take, and where.

Placing copies whose rules tie nodes together by more than one topology key.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from report.scheduling.filters import Filters
from report.scheduling.state import Names
from report.scheduling.topology_spread import Skew, matching_rivals, spread_rejections


@dataclass(frozen=True)
class Placement:
    per_node: Mapping[str, int]  # Only nodes that get a copy.
    exact: bool = True  # False where another order of placing could give another count.
    assured: int | None = None  # Set where only so many are sure to fit in every order.

    @property
    def total(self) -> int:
        return sum(self.per_node.values())


def place_copies(filters: Filters) -> Placement:
    """As many as fit without preemption. Virtual nodes, and nodes whose free room is unknown, get none."""
    snapshot, shape = filters.snapshot, filters.shape
    # Only a constraint that counts the pod itself changes as copies arrive.
    moving = [skew for skew in filters.skews if skew.own and skew.rule.selector]
    nodes = _open_nodes(filters, moving)
    room = room_for_copies(filters, nodes)

    exclusive = []  # Topology keys that allow one copy in each domain.
    for key in sorted(
        {term.topology_key for term in filters.affinities.anti_affinity if snapshot.selects(term, shape)}
    ):
        domain_of = snapshot.nodes.values(key)
        room |= {node: 1 for node in room if node in domain_of}
        if len(snapshot.nodes.domains(key)) < len(domain_of):
            exclusive.append(domain_of)

    exact = not any(matching_rivals(skew, shape, pods) for skew in moving for pods in filters.rivals.values())

    def fill(within: Mapping[str, int]) -> Mapping[str, int]:
        if len(moving) + len(exclusive) > 1:
            return place_one_by_one(within, moving, exclusive)
        if exclusive:
            return _one_in_each(within, exclusive[0])
        return _levelled(within, moving[0]) if moving else within

    # The first copy of a group that stays together decides where all go.
    homes = _homes(filters, room) if filters.affinities.founds_group else []
    placed = fill(homes[0] if homes else room)
    if placed and len(moving) + len(exclusive) > 1:
        return Placement(placed, exact=False, assured=1)  # Another order can end in deadlock early.
    if len(homes) > 1:
        return Placement(placed, exact=False, assured=sum(fill(homes[-1]).values()))
    return Placement(placed, exact)


def room_for_copies(filters: Filters, nodes: Names) -> dict[str, int]:
    """What each of these nodes could take by its resources and ports alone. In order of name."""
    names = sorted(nodes)
    columns = [
        [free[node] // amount for node in names]
        for free, amount in ((filters.room(name), amount) for name, amount in filters.shape.needs.items())
    ]
    if filters.shape.ports:
        columns.append([1] * len(names))
    return dict(zip(names, map(min, zip(*columns, strict=True)), strict=True))


def _open_nodes(filters: Filters, moving: Sequence[Skew]) -> Names:
    """Those that pass now, or that only wait for other domains to catch up."""
    snapshot, shape = filters.snapshot, filters.shape
    nodes = filters.verdict(spread=False).feasible - snapshot.nodes.virtual - snapshot.doubtful
    fixed = [skew for skew in filters.skews if all(skew is not other for other in moving)]
    closed = [failed for _, failed in spread_rejections(fixed, shape, nodes, ())]
    for node in filters.rivals.keys() & nodes:
        alone, rivals = frozenset([node]), filters.rivals[node]
        closed += [failed for _, failed in spread_rejections(fixed, shape, alone, rivals)]
        # A nominated pod skews only its own node's test. Leaving that node out errs on the safe side.
        closed += [alone for skew in moving if matching_rivals(skew, shape, rivals)]
    return nodes.difference(*closed).intersection(*(skew.counted for skew in moving))


def _homes(filters: Filters, room: Mapping[str, int]) -> list[dict[str, int]]:
    """The room in each domain that a new group could start in, the roomiest first."""
    keys = [filters.snapshot.nodes.values(term.topology_key) for term in filters.shape.affinity]
    homes: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for node, count in room.items():
        homes[tuple(of[node] for of in keys)][node] = count
    starts = filters.verdict().feasible
    possible = (home for home in homes.values() if not starts.isdisjoint(home))
    return sorted(possible, key=lambda home: -sum(home.values()))


def _one_in_each(room: Mapping[str, int], domain_of: Mapping[str, str]) -> dict[str, int]:
    """A node without the label is in no domain, so nothing limits it."""
    chosen = {domain_of[node]: node for node in reversed(list(room)) if node in domain_of}
    return {
        node: count
        for node, count in room.items()
        if node not in domain_of or chosen[domain_of[node]] == node
    }


def _levelled(room: Mapping[str, int], skew: Skew) -> dict[str, int]:
    """In any order, domains fill up to `maxSkew` above the one that runs out of room lowest."""
    capacity: Counter[str] = Counter()
    for node, count in room.items():
        capacity[skew.domain_of[node]] += count
    lowest = (count + capacity[domain] for domain, count in skew.counts.items())
    ceiling = (min(lowest) if skew.has_enough_domains else 0) + skew.rule.max_skew
    given: dict[str, int] = defaultdict(int)
    placed = {}
    for node, count in room.items():
        domain = skew.domain_of[node]
        if (taken := min(count, ceiling - skew.counts[domain] - given[domain])) > 0:
            placed[node] = taken
            given[domain] += taken
    return placed


class _Levels:
    """A spread constraint's counts while copies arrive, with the minimum kept up to date."""

    def __init__(self, skew: Skew) -> None:
        self.domain_of = skew.domain_of
        self.counts = dict(skew.counts)
        self._rises = skew.has_enough_domains
        self._floor = min(self.counts.values()) if self._rises else 0
        self._domains_at = Counter(self.counts.values())
        self._max_skew = skew.rule.max_skew

    def count_at(self, node: str) -> int:
        return self.counts[self.domain_of[node]]

    def allowance(self, node: str) -> int:
        return self._floor + self._max_skew - self.counts[self.domain_of[node]]

    def add(self, node: str, copies: int) -> None:
        domain = self.domain_of[node]
        before = self.counts[domain]
        self.counts[domain] = before + copies
        self._domains_at[before] -= 1
        self._domains_at[before + copies] += 1
        while self._rises and not self._domains_at[self._floor]:
            self._floor += 1


def place_one_by_one(
    room: Mapping[str, int], skews: Sequence[Skew], exclusive: Sequence[Mapping[str, str]]
) -> dict[str, int]:
    """One order in which the scheduler could bind them, until no node passes.

    Nodes are queued by their coarse domains, such as zones, and within a queue by the count of their
    finest one, such as the host. If the head of a queue is too skewed then so is the rest of it.
    """
    levels = sorted(map(_Levels, skews), key=lambda found: len(found.counts))

    def rank(node: str) -> int:
        return levels[-1].count_at(node) if levels else 0

    grouped = defaultdict(list)
    for node in room:
        grouped[tuple(level.domain_of[node] for level in levels[:-1])].append((rank(node), node))
    queues = [sorted(queue) for queue in grouped.values()]
    placed: Counter[str] = Counter()
    occupied: set[tuple[int, str]] = set()

    def serve(queue: list[tuple[int, str]]) -> bool:
        """Whether the queue changed."""
        queued_at, node = queue[0]
        domains = {(key, of[node]) for key, of in enumerate(exclusive) if node in of} if exclusive else set()
        if domains & occupied:
            heapq.heappop(queue)
            return True
        if queued_at == rank(node):
            copies = min([room[node] - placed[node], *[level.allowance(node) for level in levels]])
            if copies <= 0:
                return False
            placed[node] += copies
            occupied.update(domains)
            for level in levels:
                level.add(node, copies)
        if placed[node] == room[node]:
            heapq.heappop(queue)
        else:
            heapq.heapreplace(queue, (rank(node), node))
        return True

    while sum(serve(queue) for queue in queues if queue):
        pass
    return dict(placed)
