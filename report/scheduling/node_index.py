"""What nodes are, whatever runs on them: labels, taints and allocatable. Sets hold node names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from report.accounting.nodes import NodeAllocation
from report.cluster.objects import NodeSelectorTerm, Taint, Toleration
from report.scheduling.selectors import SelectorRequirement, equalities, untolerated
from report.scheduling.shape import PodShape

Names = frozenset[str]


class NodeIndex:
    def __init__(self, nodes: Sequence[NodeAllocation]) -> None:
        self.usage = {node.name: node for node in nodes}
        self.names = frozenset(self.usage)
        self.virtual = frozenset(node.name for node in nodes if node.virtual)
        self.cordoned = frozenset(node.name for node in nodes if node.node.spec.unschedulable)
        self.pools: dict[str | None, set[str]] = {}  # Of real nodes.
        for node in nodes:
            if not node.virtual:
                self.pools.setdefault(node.pool, set()).add(node.name)
        self._tainted: dict[bytes, tuple[Sequence[Taint], set[str]]] = {}
        for node in nodes:
            taints = node.node.spec.taints
            self._tainted.setdefault(msgspec.json.encode(taints), (taints, set()))[1].add(node.name)
        self._repelling: dict[bytes, Names] = {}
        self._values: dict[str, dict[str, str]] = {}
        self._domains: dict[str, dict[str, Names]] = {}

    def values(self, key: str) -> Mapping[str, str]:
        """The label's value on each node that has it."""
        if key not in self._values:
            labelled = ((name, node.node.metadata.labels) for name, node in self.usage.items())
            self._values[key] = {name: labels[key] for name, labels in labelled if key in labels}
        return self._values[key]

    def domains(self, key: str) -> Mapping[str, Names]:
        """The nodes that have each value of the label."""
        if key not in self._domains:
            members = defaultdict(list)
            for name, value in self.values(key).items():
                members[value].append(name)
            self._domains[key] = {value: frozenset(names) for value, names in members.items()}
        return self._domains[key]

    def near(self, key: str, nodes: Iterable[str]) -> Names:
        """Every node that shares a domain with one of these."""
        values, domains = self.values(key), self.domains(key)
        return Names().union(*(domains[value] for value in {values[n] for n in nodes if n in values}))

    def repelling(self, tolerations: Sequence[Toleration]) -> Names:
        """The nodes that have a taint which is not tolerated."""
        if (key := msgspec.json.encode(tolerations)) not in self._repelling:
            groups = (names for taints, names in self._tainted.values() if untolerated(taints, tolerations))
            self._repelling[key] = Names().union(*groups)
        return self._repelling[key]

    def selected_by(self, shape: PodShape, among: Names) -> Names:
        """Those that match the node selector and at least one term of the required node affinity."""
        among = self._allowed(equalities(shape.spec.node_selector), among)
        if shape.node_affinity is None:
            return among
        return Names().union(
            *(self._in_term(term, among) for term in shape.node_affinity.node_selector_terms)
        )

    def _in_term(self, term: NodeSelectorTerm, among: Names) -> Names:
        if not term.match_expressions and not term.match_fields:
            return Names()
        for rule in map(SelectorRequirement.of, term.match_fields):
            among = frozenset(name for name in among if rule.key == "metadata.name" and rule.allows(name))
        return self._allowed(map(SelectorRequirement.of, term.match_expressions), among)

    def _allowed(self, rules: Iterable[SelectorRequirement], among: Names) -> Names:
        for rule in rules:
            values = self.values(rule.key)
            allowed = {value for value in set(map(values.get, among)) if rule.allows(value)}
            among = frozenset(name for name in among if values.get(name) in allowed)
        return among
