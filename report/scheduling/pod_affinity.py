"""InterPodAffinity (kubernetes, pkg/scheduler/framework/plugins/interpodaffinity/filtering.go)."""

from collections.abc import Iterator, Sequence

from report.scheduling import reasons
from report.scheduling.pod_shape import PodShape
from report.scheduling.selectors import Selector, Term, matches
from report.scheduling.state import Names, SchedulerState


class PodAffinities:
    """Where the pods that are on nodes draw this one, and where they keep it off."""

    def __init__(self, snapshot: SchedulerState, shape: PodShape) -> None:
        self._snapshot, self._shape = snapshot, shape
        self.affinity = tuple(map(_as_incoming, shape.affinity))
        self.anti_affinity = tuple(map(_as_incoming, shape.anti_affinity))
        nodes = snapshot.nodes
        keys = [term.topology_key for term in self.affinity]
        partners = self._hosts(self.affinity) if keys else set()
        near_partners = [nodes.near(key, partners) for key in keys]
        self._labelled = nodes.names.intersection(*map(nodes.values, keys)) if keys else nodes.names
        # The first pod of a group that wants to be together may go anywhere.
        self.founds_group = bool(keys) and not any(near_partners) and self._is_partner(shape)
        self._drawn = self._labelled
        if keys and not self.founds_group:
            self._drawn = self._labelled.intersection(*near_partners)

        self.avoided = {
            term: nodes.near(term.topology_key, self._hosts([term])) for term in self.anti_affinity
        }
        self.barred: dict[Term, Names] = {}
        placed = ((term, hosts) for other, hosts in snapshot.placed for term in other.anti_affinity)
        owners = snapshot.residents.anti_affinity
        bound = ((term, owners[term]) for term in snapshot.terms_against(shape) if term in owners)
        for term, hosts in (*bound, *placed):
            if snapshot.selects(term, shape):
                self.barred[term] = self.barred.get(term, Names()) | nodes.near(term.topology_key, hosts)

    def rejections(self, nodes: Names, rivals: Sequence[PodShape]) -> Iterator[tuple[str, Names]]:
        shape, snapshot = self._shape, self._snapshot
        # The scheduler then skips the whole filter, and with it the rules of nominated pods.
        if not (self.affinity or self.anti_affinity or any(self.barred.values())):
            return
        joins_rival = any(map(self._is_partner, rivals))
        lonely = nodes - (self._labelled if joins_rival else self._drawn)
        yield reasons.POD_AFFINITY, lonely
        nodes -= lonely

        disliked = [term for term in self.anti_affinity if any(snapshot.selects(term, one) for one in rivals)]
        avoided = self._within(nodes, list(self.avoided.values()), disliked)
        yield reasons.POD_ANTI_AFFINITY, avoided
        nodes -= avoided

        disliking = [term for one in rivals for term in one.anti_affinity if snapshot.selects(term, shape)]
        yield reasons.EXISTING_ANTI_AFFINITY, self._within(nodes, list(self.barred.values()), disliking)

    def _within(self, nodes: Names, areas: Sequence[Names], rival_terms: Sequence[Term]) -> Names:
        """A rival is on the node itself, so its term applies wherever the node has the label."""
        labelled = [self._snapshot.nodes.values(term.topology_key).keys() & nodes for term in rival_terms]
        return Names().union(*(nodes & area for area in areas), *labelled)

    def _is_partner(self, other: PodShape) -> bool:
        return all(self._snapshot.selects(term, other) for term in self.affinity)

    def _hosts(self, terms: Sequence[Term]) -> set[str]:
        """The nodes of the pods that match all of these terms."""
        if any(term.selector is None for term in terms):
            return set()
        snapshot = self._snapshot
        selector: Selector = tuple(rule for term in terms for rule in term.selector or ())
        namespaces = {*snapshot.residents.namespaces, *(shape.namespace for shape, _ in snapshot.placed)}
        namespaces.intersection_update(
            *(term.namespaces for term in terms if term.namespace_selector is None)
        )
        hosts: set[str] = set()
        for namespace in sorted(namespaces):
            # Pods first: a namespace's labels are needed only if it holds a match.
            found = snapshot.count(namespace, selector, terminating=True)
            if found and all(snapshot.covers(term, namespace) for term in terms):
                hosts.update(found)
        return hosts


def _as_incoming(term: Term) -> Term:
    """For the pod being placed, kube-scheduler 1.34 lets a selector that needs no label cover all namespaces.

    So NotIn and DoesNotExist exclude none. The terms of pods that are already bound work as documented.
    """
    return term._replace(namespace_selector=()) if matches(term.namespace_selector, {}) else term
