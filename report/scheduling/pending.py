"""Why each pending pod waits: its cause, and a sentence about the node that came nearest to taking it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from report.accounting.pods import SizedPod
from report.formatting import count_text, join_names
from report.scheduling import reasons
from report.scheduling.filters import CORDON_TAINT, FilterResult, NodeFilters, pinned_nodes
from report.scheduling.node_pools import HOSTNAME, explain_refusal, find_offers, total_copies
from report.scheduling.placement import place_copies
from report.scheduling.pod_shape import PodShape
from report.scheduling.reasons import format_amount, format_bare_amount
from report.scheduling.selectors import (
    AffinityTerm,
    SelectorRequirement,
    find_untolerated_taint,
    format_selector,
    format_taint,
    require_labels,
)
from report.scheduling.state import NamespaceLabelsUnreadError, NodeNames, SchedulerState

MAX_PENDING_SHAPES = 500
_KUEUE_GATE = "kueue.x-k8s.io/admission"
_SUBJECT_BY_ROLE: Mapping[str | None, str] = {"driver": "the driver", "executor": "each executor"}

# A new cause also needs a heading in templates/sections/pending.html, a hint in the `long_pending` finding
# and a row in docs/pending.md. One that applies when no node is feasible belongs in `_diagnose_infeasible`.
PendingCause = Literal[
    "no_room",
    "never_fits",
    "placement_rules",
    "gated",
    "queue_held",
    "fits_now",
    "not_evaluated",
    "being_deleted",
    "unknown",
    "left_out",
    "awaiting_node",
    "pool_limit",
]
_FreeLookup = Callable[[str], Mapping[str, int]]  # It maps a resource to the amount free on each node.


@dataclass(frozen=True)
class Diagnosis:
    """Why a pod is pending. `reasons` counts the rejected nodes, and is empty if any node is feasible."""

    cause: PendingCause
    explanation: str
    reasons: Mapping[str, int] = field(default_factory=dict)
    unevaluated: tuple[str, ...] = ()


def diagnose_pending_pods(
    state: SchedulerState, *, max_shapes: int = MAX_PENDING_SHAPES
) -> dict[SizedPod, Diagnosis]:
    """Diagnose every pending pod. The filters run once for each of the `max_shapes` commonest shapes."""
    diagnoses: dict[SizedPod, Diagnosis] = {}
    replicas: dict[Hashable, list[SizedPod]] = defaultdict(list)
    attributions = state.census.attribution.by_pod
    for pod in state.census.pods:
        if pod.state != "pending":
            continue
        if diagnosis := _diagnose_unattempted(pod, queue=attributions[pod].queue):
            diagnoses[pod] = diagnosis
        else:
            shape = state.mark_uncounted(PodShape.from_pod(pod))
            replicas[state.equivalence_key(shape), attributions[pod].role].append(pod)

    left_out = Diagnosis("left_out", f"only the {max_shapes:,} commonest shapes of pending pod are analysed")
    budget = max_shapes
    for pods in sorted(replicas.values(), key=len, reverse=True):
        shape = state.mark_uncounted(PodShape.from_pod(pods[0]))
        # Each pod of a DaemonSet has a shape of its own, but only one node to test, so it costs nothing.
        looks_at_other_pods = shape.spreads or shape.affinity or shape.anti_affinity
        cost = 1 if looks_at_other_pods or pinned_nodes(shape) is None else 0
        shared = left_out
        if cost <= budget:
            budget -= cost
            subject = _SUBJECT_BY_ROLE.get(attributions[pods[0]].role, "each pod")
            shared = _diagnose_shape(state, shape, subject=subject, pod_count=len(pods))
        for pod in pods:
            diagnoses[pod] = _add_pod_status(shared, pod, queue=attributions[pod].queue)
    return diagnoses


def explain_nearest_miss(
    filters: NodeFilters, result: FilterResult, *, subject: str, among: NodeNames
) -> tuple[PendingCause, str]:
    """Explain why no node in `among` is feasible. `subject` is what to call the pod, as in `each executor`."""
    state, shape = filters.state, filters.shape
    pinned = frozenset([shape.spec.node_name]) if shape.spec.node_name else filters.pinned
    if pinned is not None:
        if filters.pinned == frozenset():
            return "never_fits", "pod affinity terms conflict: they name no node in common"
        among &= pinned
        if not among:
            return "never_fits", f"it is pinned to {join_names(pinned)}, and there is no such node"
    if not among:
        return "never_fits", "there are no nodes to run it on"

    eligible = filters.eligible & among
    tainted = state.nodes.selected_by(shape, among - eligible)  # Cordoned nodes are among these.
    if not eligible:
        text = _explain_taint(filters, tainted) if tainted else _explain_selector(filters, among)
        return "never_fits", text
    for key in [rule.topology_key for rule in shape.spreads] + [term.topology_key for term in shape.affinity]:
        eligible = eligible.intersection(state.nodes.label_values(key))
        if not eligible:
            return "never_fits", f"no node open to it has the label {key}, which its rules need"

    if with_room := nodes_with_room(shape, eligible, filters.free):
        return "placement_rules", _explain_placement_rule(filters, result, with_room)
    large_enough = nodes_with_room(shape, eligible, state.free_when_empty)
    nodes, selected = large_enough or eligible, eligible | tainted
    text = _explain_shortfall(filters, nodes, subject=subject, when_empty=not large_enough, selected=selected)
    free = filters.free if large_enough else state.free_when_empty
    if elsewhere := nodes_with_room(shape, tainted - state.nodes.virtual, free):
        by_size = "" if large_enough else " by size"
        text += f"; it would fit elsewhere{by_size}, but {_explain_taint(filters, elsewhere)}"
    return "no_room" if large_enough else "never_fits", text


def nodes_with_room(shape: PodShape, nodes: NodeNames, free: _FreeLookup) -> NodeNames:
    """Return those of the nodes that have enough of every resource that the pod needs."""
    for resource, amount in shape.needs.items():
        free_by_node = free(resource)
        nodes = frozenset([node for node in nodes if free_by_node[node] >= amount])
    return nodes


def _diagnose_unattempted(pod: SizedPod, *, queue: str | None) -> Diagnosis | None:
    if pod.pod.metadata.deletion_timestamp:
        return Diagnosis("being_deleted", "it is being deleted, so no scheduler will place it")
    if gates := pod.pod.spec.scheduling_gates:
        names = join_names(gate.name for gate in gates)
        text = f"it is not tried until its scheduling gates are removed: {names}"
        is_queued = queue and any(gate.name == _KUEUE_GATE for gate in gates)
        return Diagnosis(
            "gated", f"its Kueue queue {queue} has not admitted it, so {text}" if is_queued else text
        )
    return None


def _diagnose_shape(state: SchedulerState, shape: PodShape, *, subject: str, pod_count: int) -> Diagnosis:
    if state.unusable_reason:
        return Diagnosis("unknown", state.unusable_reason)
    try:
        filters = NodeFilters(state, shape)
        result = filters.run()
    except NamespaceLabelsUnreadError as error:
        return Diagnosis("unknown", str(error))
    if result.feasible:
        return _diagnose_feasible(filters, result.feasible, pod_count)
    return _diagnose_infeasible(filters, result, subject, pod_count)


def _diagnose_feasible(filters: NodeFilters, feasible: NodeNames, pod_count: int) -> Diagnosis:
    state, unevaluated = filters.state, filters.shape.unevaluated
    certain = feasible - state.nodes_with_unreadable_pods
    if not certain:
        return Diagnosis("unknown", f"it may fit on {join_names(feasible)}, where a pod could not be read")
    real = certain - state.nodes.virtual
    names, noun = (real, "node") if real else (certain, "virtual node")
    nodes = f"{count_text(len(names), noun)} ({join_names(names)})"
    if unevaluated:
        text = f"nothing that we check keeps it off {nodes}, but its {' and '.join(unevaluated)} may"
        return Diagnosis("not_evaluated", text, unevaluated=unevaluated)
    text = f"it fits on {nodes} and is not yet placed"
    # Each pod is evaluated alone, so a hundred replicas can all fit in the room for one.
    if pod_count > 1 and real == feasible:
        with suppress(NamespaceLabelsUnreadError):
            copies = place_copies(filters).total
            if 0 < copies < pod_count:
                text += f", but there is room for only {copies:,} of the {pod_count:,} pods like it"
    return Diagnosis("fits_now", text)


def _diagnose_infeasible(
    filters: NodeFilters, result: FilterResult, subject: str, pod_count: int
) -> Diagnosis:
    state = filters.state
    cause, text = explain_nearest_miss(filters, result, subject=subject, among=state.nodes.names)
    if state.unreadable_nodes:
        cause = "unknown"
        text = f"{count_text(len(state.unreadable_nodes), 'node')} could not be read; of the rest, {text}"
    diagnosis = Diagnosis(cause, text, result.counts, filters.shape.unevaluated)
    return (
        _consider_node_pools(diagnosis, filters, subject, pod_count) if state.census.node_pools else diagnosis
    )


def _consider_node_pools(found: Diagnosis, filters: NodeFilters, subject: str, pod_count: int) -> Diagnosis:
    """Replace the cause of a pod that no node takes, if Karpenter would make one for it."""
    pools, shape = filters.state.census.node_pools, filters.shape
    # A new node does not help a pod that other pods keep out of whole zones.
    is_bound_by_zone = any(term.topology_key != HOSTNAME for term in (*shape.affinity, *shape.anti_affinity))
    if found.cause == "unknown" or (found.cause == "placement_rules" and is_bound_by_zone):
        return found
    if not (offers := find_offers(pools, shape)):
        refusal = explain_refusal(pools, shape)
        return replace(found, explanation=f"{found.explanation}; {refusal}") if refusal else found
    if not (growing := [offer.pool.name for offer in offers if offer.copies != 0]):
        limit, needed = offers[0].limit, shape.needs.get(offers[0].limit)
        text = offers[0].describe_limit() + (
            f"; {subject} needs {format_bare_amount(limit, needed)}" if needed else ""
        )
        return replace(found, cause="pool_limit", explanation=text)
    text = f"no node takes it now, but NodePool {' or '.join(growing)} can make one"
    if (copies := total_copies(offers)) is not None and copies < pod_count:
        text += f"; the limits allow at most {copies:,} of the {pod_count:,} pods like it"
    return replace(found, cause="awaiting_node", explanation=text)


def _add_pod_status(shared: Diagnosis, pod: SizedPod, *, queue: str | None) -> Diagnosis:
    """Add what the pod's own status says to the diagnosis that it shares with its replicas."""
    scheduler, status, text = pod.pod.spec.scheduler_name, pod.pod.status, shared.explanation
    condition = status.condition("PodScheduled")
    if condition and condition.reason == "SchedulingSkipped":
        held = f"its YuniKorn queue {queue} holds it back" if queue else "its YuniKorn queue holds it back"
        besides = f"; besides, {text}" if shared.reasons else ""
        return replace(shared, cause="queue_held", explanation=held + besides)
    if status.nominated_node_name and shared.reasons:
        text = f"it is nominated for {status.nominated_node_name} and waits for pods to leave; {text}"
    elif shared.cause == "fits_now" and scheduler not in ("", "default-scheduler"):
        hint = "may have rules of its own" if condition else "has not tried it: check that it is running"
        text += f"; its scheduler, {scheduler}, {hint}"
    elif shared.cause == "fits_now" and condition and condition.reason == "Unschedulable":
        text += "; the scheduler's last try found no node"
    else:
        return shared
    return replace(shared, explanation=text)


def _explain_shortfall(
    filters: NodeFilters, nodes: NodeNames, *, subject: str, when_empty: bool, selected: NodeNames
) -> str:
    """Describe what the best of these nodes lacks, either now or `when_empty`."""
    index, needs = filters.state.nodes, filters.shape.needs
    free = filters.state.free_when_empty if when_empty else filters.free
    name = _nearest_node(filters.shape, nodes, free)
    node = index.by_name[name]
    available = {resource: max(free(resource)[name], 0) for resource in needs}
    short = {resource: left for resource, left in available.items() if left < needs[resource]}
    has = " and ".join(format_amount(resource, left) for resource, left in short.items())
    wants = " and ".join(_format_need(resource, needs[resource], left) for resource, left in short.items())

    if node.pool and selected.issuperset(index.pools.get(node.pool, ())):
        place, where = f"pool {node.pool}", " on its best node"
    elif node.pool and len(selected) != 1:  # The pool may have more on a node that the pod does not select.
        place, where = f"pool {node.pool}", " on the best node that it selects"
    else:
        place, where = f"node {name}", ""
    if when_empty:
        has_daemons = any(free(resource)[name] < node.allocatable.get(resource, 0) for resource in short)
        where += " even with only its DaemonSet and static pods" if has_daemons else " even when empty"
    elif name in filters.nominated_pods:
        where += f", after {count_text(len(filters.nominated_pods[name]), 'pod')} nominated for it"
    return f"{place} has {has} free{where}; {subject} needs {wants}"


def _nearest_node(shape: PodShape, nodes: NodeNames, free: _FreeLookup) -> str:
    """Return the node that lacks the smallest share of the pod's needs, summed over the resources."""
    shortfall = dict.fromkeys(nodes, 0.0)
    for resource, amount in shape.needs.items():
        free_by_node = free(resource)
        for node in [node for node in nodes if free_by_node[node] < amount]:
            shortfall[node] += 1 - free_by_node[node] / amount
    _, nearest = min(zip(shortfall.values(), shortfall, strict=True))
    return nearest


def _format_need(resource: str, needed: int, free: int) -> str:
    text = format_bare_amount(resource, needed)
    if text == format_bare_amount(resource, free):  # Rounding must not make a near miss look like enough.
        return f"{format_bare_amount(resource, needed - free)} more"
    return text


def _explain_taint(filters: NodeFilters, nodes: NodeNames) -> str:
    """Name what keeps the pod off nodes that it selects. A deliberate taint says more than a cordon."""
    index, tolerations = filters.state.nodes, filters.shape.spec.tolerations
    nodes = nodes_with_room(filters.shape, nodes, filters.state.free_when_empty) or nodes
    uncordoned = nodes - index.cordoned if find_untolerated_taint([CORDON_TAINT], tolerations) else nodes

    def healthy_first(name: str) -> tuple[bool, bool, str]:
        return name in index.cordoned, index.by_name[name].ready is False, name

    for name in sorted(uncordoned, key=healthy_first):
        node = index.by_name[name]
        if taint := find_untolerated_taint(node.node.spec.taints, tolerations):
            peers = (index.by_name[peer].node for peer in index.pools.get(node.pool, ()))
            is_deliberate = not taint.key.startswith("node.kubernetes.io/")
            is_pool_wide = node.pool and is_deliberate and all(taint in peer.spec.taints for peer in peers)
            place = f"pool {node.pool}" if is_pool_wide else f"node {name}"
            return f"{place} has the taint {format_taint(taint)}, which it does not tolerate"
    return f"node {min(nodes)} is cordoned" if len(nodes) == 1 else f"nodes {join_names(nodes)} are cordoned"


def _explain_selector(filters: NodeFilters, among: NodeNames) -> str:
    """Name the label that no node has, or else quote the pod's node selector and node affinity."""
    shape, index = filters.shape, filters.state.nodes
    selector = require_labels(shape.spec.node_selector)
    for rule in selector:
        if among.isdisjoint(index.domains(rule.key).get(rule.values[0], ())):
            return f"no node {'that it is pinned to ' if filters.pinned else ''}has the label {rule}"
    parts = [f"its node selector ({format_selector(selector)})"] if selector else []
    if shape.node_affinity:
        terms = []
        for term in shape.node_affinity.node_selector_terms:
            rules = map(SelectorRequirement.from_api, (*term.match_expressions, *term.match_fields))
            terms.append(" and ".join(map(str, rules)))
        parts.append(f"its node affinity ({'; or '.join(filter(None, terms)) or 'empty'})")
    return f"no node matches {' together with '.join(parts)}"


def _explain_placement_rule(filters: NodeFilters, result: FilterResult, with_room: NodeNames) -> str:
    """Name the rule that rejects the most nodes with room."""
    rejected = {reason: nodes & with_room for reason, nodes in sorted(result.rejected.items())}
    reason = max(rejected, key=lambda reason: len(rejected[reason]))
    nodes = rejected[reason]
    rule = _describe_rule(filters, reason, min(nodes))
    return f"there is room on {count_text(len(nodes), 'node')} ({join_names(nodes)}), but {rule}"


def _describe_rule(filters: NodeFilters, reason: str, node: str) -> str:
    # If no rule rejects the node by itself, a nominated pod is the cause, and the pod's first rule is named.
    if reason == reasons.PORTS:
        port = filters.conflicting_ports(node)[0]
        return f"host port {port.number}/{port.protocol} is taken"
    if reason == reasons.SPREAD:
        spreads = filters.spreads
        skewed = (spread for spread in spreads if spread.exceeds_max_skew(spread.domain_by_node[node]))
        spread = next(skewed, spreads[0])
        constraint = spread.constraint
        text = f"its spread over {constraint.topology_key} allows a skew of only {constraint.max_skew}"
        if not spread.has_enough_domains:
            return f"{text}, and there are fewer domains than its minDomains of {constraint.min_domains}"
        fewest, domain = min((count, domain) for domain, count in spread.counts.items())
        return f"{text}, and {domain} has {count_text(fewest, 'matching pod')}"
    if reason == reasons.POD_AFFINITY:
        return f"it must share {' and '.join(map(_describe_affinity_term, filters.shape.affinity))}"
    if reason == reasons.POD_ANTI_AFFINITY:
        excluded = filters.pod_affinity.excluded_by_own_terms
        term = next((term for term in excluded if node in excluded[term]), filters.shape.anti_affinity[0])
        return f"it may not share a {term.topology_key} with pods that have {format_selector(term.selector)}"
    excluded = filters.pod_affinity.excluded_by_existing_terms
    selectors = (format_selector(term.selector) for term in excluded if node in excluded[term])
    return f"the anti-affinity of other pods keeps off those that have {next(selectors, 'its labels')}"


def _describe_affinity_term(term: AffinityTerm) -> str:
    # The namespace is named because the usual mistake is that the matching pods run in another one.
    where = f" in namespace {join_names(term.namespaces)}" if term.namespace_selector is None else ""
    return f"a {term.topology_key} with pods{where} that have {format_selector(term.selector)}"
