"""Reduce each workload's scheduling rules to what matters when its pods are moved within their pool.

A report looks at pods that may be long gone, so the history keeps this summary in place of their specs. Where
a rule cannot be summed up exactly, the summary is the stricter, and a packing that obeys it is still valid.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from report.accounting.nodes import INSTANCE_TYPE_LABELS, ZONE_LABELS, NodeAllocation
from report.advice.evidence import WorkloadRole
from report.advice.sampling import workload_role
from report.census import Census
from report.iterables import group_by
from report.scheduling.node_pools import HOSTNAME
from report.scheduling.pod_shape import PodShape
from report.scheduling.pools import is_in_service
from report.scheduling.selectors import AffinityTerm, find_untolerated_taint, format_taint, matches

PER_NODE_KINDS = ("DaemonSet", "StaticPod")
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


class PlacementRules(Struct, kw_only=True, omit_defaults=True):
    """Where a workload's pods may go. It is stored as JSON, so a new field needs a default."""

    keeps_node: bool = False
    keeps_zone: bool = False
    keeps_instance_type: bool = False
    # A pod shares no node with one that bears a mark which it avoids. Ports, anti-affinity and taints give marks.
    marks: set[str] = set()
    avoids: set[str] = set()


class _Pool:
    """What tells the nodes of one pool apart."""

    def __init__(self, nodes: Sequence[NodeAllocation]) -> None:
        labels = [node.node.metadata.labels for node in nodes]
        common = set(labels[0].items()).intersection(*(other.items() for other in labels))
        self.varying_labels = set().union(*labels) - {key for key, _ in common} | {HOSTNAME}
        # A taint that all nodes have is tolerated by all their pods. Others keep some pods off some nodes.
        self._in_service = [node for node in nodes if is_in_service(node)]
        taints = [
            {format_taint(taint): taint for taint in node.node.spec.taints} for node in self._in_service
        ]
        self.varying_taints = {
            text: taint
            for text, taint in ChainMap(*taints).items()
            if not all(text in on_node for on_node in taints)
        }

    def node_rules(self) -> Iterator[tuple[WorkloadRole, PlacementRules]]:
        """Yield each node's taints as marks, and keep a node that runs the control plane."""
        for node in self._in_service:
            marks = {format_taint(taint) for taint in node.node.spec.taints} & self.varying_taints.keys()
            is_needed = _CONTROL_PLANE in node.node.metadata.labels
            yield node_key(node.name), PlacementRules(keeps_node=is_needed, marks=marks)


def node_key(name: str) -> WorkloadRole:
    """Return the key of a node's own rules."""
    return WorkloadRole("", "Node", name)


def summarize_placement(census: Census) -> dict[WorkloadRole, PlacementRules]:
    """Return the rules of each node, and of each workload that holds pods. One pod stands for its replicas."""
    by_pool = group_by(census.nodes, lambda node: node.pool)
    shapes: dict[WorkloadRole, PodShape] = {}
    rules: dict[WorkloadRole, PlacementRules] = defaultdict(PlacementRules)
    for nodes in by_pool.values():
        pool, by_pod = _Pool(nodes), census.attribution.by_pod
        rules.update(pool.node_rules())
        replicas = {
            (pod.namespace, by_pod[pod].workload, by_pod[pod].role): pod
            for node in nodes
            for pod in node.pods
        }
        for pod in replicas.values():
            workload = workload_role(census, pod)
            shapes[workload] = shape = PodShape.from_pod(pod)
            _add_own_rules(rules[workload], workload, shape, pool)
    _add_affinity_rules(rules, shapes)
    return dict(rules)


def _add_own_rules(rules: PlacementRules, workload: WorkloadRole, shape: PodShape, pool: _Pool) -> None:
    ports = {f"{port.protocol}/{port.number}" for port in shape.ports}
    rules.marks |= ports
    rules.avoids |= ports
    if workload.kind in PER_NODE_KINDS:
        return
    spec = shape.spec
    terms = shape.node_affinity.node_selector_terms if shape.node_affinity else ()
    selected = {*spec.node_selector, *(rule.key for term in terms for rule in term.match_expressions)}
    rules.keeps_instance_type |= not selected.isdisjoint(INSTANCE_TYPE_LABELS)
    _keep_domains(rules, selected & pool.varying_labels)
    for spread in shape.spreads:
        if spread.topology_key == HOSTNAME:  # One pod a node is within every skew.
            rules.marks.add(_mark(workload))
            rules.avoids.add(_mark(workload))
        else:
            _keep_domains(rules, {spread.topology_key} & pool.varying_labels)
    rules.keeps_zone |= "volumes" in shape.unevaluated
    rules.keeps_node |= bool(spec.resource_claims) or any(term.match_fields for term in terms)
    rules.avoids |= {
        text
        for text, taint in pool.varying_taints.items()
        if find_untolerated_taint([taint], spec.tolerations)
    }


def _add_affinity_rules(
    rules: Mapping[WorkloadRole, PlacementRules], shapes: Mapping[WorkloadRole, PodShape]
) -> None:
    """Bind both sides of each term. Pods that stay in their domains keep every such term satisfied."""
    holders = {workload: shape for workload, shape in shapes.items() if shape.spec.affinity}
    by_label = defaultdict(list)
    for workload, shape in shapes.items() if holders else ():
        for label in shape.labels.items():
            by_label[label].append(workload)

    def selected_by(term: AffinityTerm) -> Iterator[WorkloadRole]:
        narrowing = next((rule for rule in term.selector or () if rule.operator == "In"), None)
        candidates = (
            [workload for value in narrowing.values for workload in by_label[narrowing.key, value]]
            if narrowing
            else shapes
        )
        for workload in candidates:
            in_scope = workload.namespace in term.namespaces or term.namespace_selector is not None
            if in_scope and matches(term.selector, shapes[workload].labels):
                yield workload

    for holder, shape in holders.items():
        for term in (*shape.affinity, *shape.anti_affinity):
            if term.topology_key == HOSTNAME and term in shape.anti_affinity:
                rules[holder].avoids.add(_mark(holder))
                for workload in selected_by(term):
                    rules[workload].marks.add(_mark(holder))
            else:
                for workload in (holder, *selected_by(term)):
                    _keep_domains(rules[workload], [term.topology_key])


def _keep_domains(rules: PlacementRules, labels: Iterable[str]) -> None:
    for label in labels:
        if label in ZONE_LABELS:
            rules.keeps_zone = True
        elif label not in INSTANCE_TYPE_LABELS:
            rules.keeps_node = True


def _mark(workload: WorkloadRole) -> str:
    return "/".join(workload)
