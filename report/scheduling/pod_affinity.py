"""The InterPodAffinity filter (kubernetes, pkg/scheduler/framework/plugins/interpodaffinity/filtering.go)."""

from collections.abc import Iterable, Iterator, Sequence

from report.scheduling import reasons
from report.scheduling.pod_shape import PodShape
from report.scheduling.selectors import AffinityTerm, Selector, matches
from report.scheduling.state import NodeNames, SchedulerState


class InterPodAffinity:
    """The nodes that a pod's affinity allows, and those that its own or others' anti-affinity rules out."""

    def __init__(self, state: SchedulerState, shape: PodShape) -> None:
        self._state, self._shape = state, shape
        self.affinity = tuple(map(_as_incoming_term, shape.affinity))
        self.anti_affinity = tuple(map(_as_incoming_term, shape.anti_affinity))
        nodes = state.nodes

        self.is_first_in_group = False
        self._labelled = self._allowed = nodes.names
        if keys := [term.topology_key for term in self.affinity]:
            matching_hosts = self._find_hosts(self.affinity)
            domains = [nodes.sharing_domain(key, matching_hosts) for key in keys]
            self._labelled = nodes.names.intersection(*map(nodes.label_values, keys))
            # The first of a group of pods with affinity to each other may go to any node that has the labels.
            self.is_first_in_group = not any(domains) and self._matches_affinity(shape)
            required_domains = [] if self.is_first_in_group else domains
            self._allowed = self._labelled.intersection(*required_domains)

        self.excluded_by_own_terms = {
            term: nodes.sharing_domain(term.topology_key, self._find_hosts([term]))
            for term in self.anti_affinity
        }
        self.excluded_by_existing_terms: dict[AffinityTerm, NodeNames] = {}
        for term, hosts in self._existing_terms():
            if state.term_selects(term, shape):
                excluded = self.excluded_by_existing_terms.get(term, NodeNames())
                excluded |= nodes.sharing_domain(term.topology_key, hosts)
                self.excluded_by_existing_terms[term] = excluded

    def rejections(self, nodes: NodeNames, nominated: Sequence[PodShape]) -> Iterator[tuple[str, NodeNames]]:
        """Yield each reason with the nodes that it rejects, as if the `nominated` pods ran on them."""
        selects = self._state.term_selects
        if not (self.affinity or self.anti_affinity or any(self.excluded_by_existing_terms.values())):
            return  # The scheduler skips the whole filter, and with it the terms of nominated pods.
        allowed = self._labelled if any(map(self._matches_affinity, nominated)) else self._allowed
        yield reasons.POD_AFFINITY, nodes - allowed
        nodes &= allowed

        terms = [term for term in self.anti_affinity if any(selects(term, pod) for pod in nominated)]
        excluded = self._exclude(nodes, self.excluded_by_own_terms.values(), terms)
        yield reasons.POD_ANTI_AFFINITY, excluded
        nodes -= excluded

        terms = [term for pod in nominated for term in pod.anti_affinity if selects(term, self._shape)]
        excluded = self._exclude(nodes, self.excluded_by_existing_terms.values(), terms)
        yield reasons.EXISTING_ANTI_AFFINITY, excluded

    def _exclude(
        self, nodes: NodeNames, domains: Iterable[NodeNames], nominated_terms: Sequence[AffinityTerm]
    ) -> NodeNames:
        # A nominated pod is on the node itself, so its term applies if the node has the topology label at all.
        index = self._state.nodes
        labelled = [index.label_values(term.topology_key).keys() & nodes for term in nominated_terms]
        return NodeNames().union(*(nodes & domain for domain in domains), *labelled)

    def _matches_affinity(self, other: PodShape) -> bool:
        return all(self._state.term_selects(term, other) for term in self.affinity)

    def _existing_terms(self) -> Iterator[tuple[AffinityTerm, Iterable[str]]]:
        """Yield the anti-affinity terms of bound and assumed pods, each with the nodes of those pods."""
        hosts_by_term = self._state.bound_pods.anti_affinity
        for term in self._state.existing_anti_affinity_terms(self._shape):
            if term in hosts_by_term:
                yield term, hosts_by_term[term]
        for other, hosts in self._state.assumed:
            yield from ((term, hosts) for term in other.anti_affinity)

    def _find_hosts(self, terms: Sequence[AffinityTerm]) -> set[str]:
        """Return the nodes of the pods that match all of these terms."""
        if any(term.selector is None for term in terms):
            return set()
        state = self._state
        selector: Selector = tuple(rule for term in terms for rule in term.selector or ())
        namespaces = {*state.bound_pods.by_namespace, *(shape.namespace for shape, _ in state.assumed)}
        listed = [term.namespaces for term in terms if term.namespace_selector is None]
        hosts: set[str] = set()
        for namespace in sorted(namespaces.intersection(*listed)):
            # Pods are matched first, so that a namespace's labels are needed only if it holds a match.
            counts = state.count_matching(namespace, selector, terminating=True)
            if counts and all(state.term_covers(term, namespace) for term in terms):
                hosts.update(counts)
        return hosts


def _as_incoming_term(term: AffinityTerm) -> AffinityTerm:
    """Widen a namespace selector that requires no label to all namespaces, as kube-scheduler 1.34 does.

    For the pod being scheduled, NotIn and DoesNotExist thus exclude nothing. Bound pods are not affected.
    """
    return term._replace(namespace_selector=()) if matches(term.namespace_selector, {}) else term
