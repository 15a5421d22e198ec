"""For a pod that no node takes: which kind of trouble it is, and the closest that it came.

Why each pending pod waits. The filters run once for each shape.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from report.accounting.pods import SizedPod
from report.formatting import count_text, join_names
from report.scheduling import reasons
from report.scheduling.filters import CORDON, Filters, Verdict, pinned_nodes
from report.scheduling.placement import place_copies
from report.scheduling.pod_shape import PodShape, amount_text, number_of, place_text
from report.scheduling.selectors import (
    SelectorRequirement,
    Term,
    equalities,
    selector_text,
    taint_text,
    untolerated,
)
from report.scheduling.state import Names, NamespaceLabelsUnreadError, SchedulerState

Miss = Literal["no_room", "never_fits", "placement_rules"]
Room = Callable[[str], Mapping[str, int]]


def nearest_miss(filters: Filters, verdict: Verdict, *, who: str, among: Names) -> tuple[Miss, str]:
    """`who` is a subject such as `each executor`. No node in `among` may be feasible."""
    snapshot, shape = filters.snapshot, filters.shape
    pinned = frozenset([shape.spec.node_name]) if shape.spec.node_name else filters.pinned
    if pinned is not None:
        if filters.pinned == frozenset():
            return "never_fits", "pod affinity terms conflict: they name no node in common"
        among &= pinned
        if not among:
            return "never_fits", f"it is pinned to {join_names(pinned)}, and there is no such node"
    if not among:
        return "never_fits", "there are no nodes to run it on"

    admitted = filters.admitted & among
    closed = snapshot.nodes.selected_by(shape, among - admitted)
    if not admitted:
        return "never_fits", _closed_door(filters, closed) if closed else _unmatched(filters, among)
    for key in [rule.topology_key for rule in shape.spreads] + [term.topology_key for term in shape.affinity]:
        admitted = admitted.intersection(snapshot.nodes.values(key))
        if not admitted:
            return "never_fits", f"no node open to it has the label {key}, which its rules need"

    if roomy := large_enough(filters, admitted, filters.room):
        return "placement_rules", _broken_rule(filters, verdict, roomy)
    large = large_enough(filters, admitted, snapshot.free_when_empty)
    room = filters.room if large else snapshot.free_when_empty
    text = _shortfall(filters, large or admitted, room, who=who, empty=not large, selected=admitted | closed)
    if elsewhere := large_enough(filters, closed - snapshot.nodes.virtual, room):
        text += (
            f"; it would fit elsewhere{'' if large else ' by size'}, but {_closed_door(filters, elsewhere)}"
        )
    return "no_room" if large else "never_fits", text


def large_enough(filters: Filters, nodes: Names, room: Room) -> Names:
    for resource, amount in filters.shape.needs.items():
        free = room(resource)
        nodes = frozenset([node for node in nodes if free[node] >= amount])
    return nodes


def _shortfall(filters: Filters, nodes: Names, room: Room, *, who: str, empty: bool, selected: Names) -> str:
    """The best node is the one that lacks the smallest shares of what the pod asks for."""
    needs = filters.shape.needs
    free = {resource: room(resource) for resource in needs}
    lack = dict.fromkeys(nodes, 0.0)
    for resource, amount in needs.items():
        column = free[resource]
        for name in [name for name in nodes if column[name] < amount]:
            lack[name] += 1 - column[name] / amount
    _, name = min(zip(lack.values(), lack, strict=True))

    short = {
        resource: max(free[resource][name], 0) for resource in needs if free[resource][name] < needs[resource]
    }
    has = " and ".join(amount_text(resource, amount) for resource, amount in short.items())
    wants = " and ".join(_needed(resource, needs[resource], has=amount) for resource, amount in short.items())
    node = filters.snapshot.nodes.usage[name]
    place, where = place_text(node), " on its best node" if node.pool else ""
    # The pool may well have more on a node that the pod does not select.
    if node.pool and not selected.issuperset(filters.snapshot.nodes.pools.get(node.pool, ())):
        place, where = (
            (f"node {name}", "") if len(selected) == 1 else (place, " on the best node that it selects")
        )
    if empty:
        lasting = any(free[resource][name] < node.allocatable.get(resource, 0) for resource in short)
        where += " even with only its DaemonSet and static pods" if lasting else " even when empty"
    elif name in filters.rivals:
        where += f", after {count_text(len(filters.rivals[name]), 'pod')} nominated for it"
    return f"{place} has {has} free{where}; {who} needs {wants}"


def _needed(resource: str, amount: int, *, has: int) -> str:
    text = number_of(resource, amount)
    # Rounding must not make a near miss read as enough.
    return f"{number_of(resource, amount - has)} more" if text == number_of(resource, has) else text


def _closed_door(filters: Filters, nodes: Names) -> str:
    """Of nodes that it selects. A taint that someone chose says more than a cordon does."""
    index, spec = filters.snapshot.nodes, filters.shape.spec
    nodes = large_enough(filters, nodes, filters.snapshot.free_when_empty) or nodes
    for name in sorted(
        nodes, key=lambda name: (name in index.cordoned, index.usage[name].ready is False, name)
    ):
        node = index.usage[name]
        if name in index.cordoned and untolerated([CORDON], spec.tolerations):
            continue
        if taint := untolerated(node.node.spec.taints, spec.tolerations):
            peers = (index.usage[peer].node.spec.taints for peer in index.pools.get(node.pool, ()))
            pool_wide = not taint.key.startswith("node.kubernetes.io/") and all(taint in of for of in peers)
            place = place_text(node) if pool_wide else f"node {name}"
            return f"{place} has the taint {taint_text(taint)}, which it does not tolerate"
    return f"node {min(nodes)} is cordoned" if len(nodes) == 1 else f"nodes {join_names(nodes)} are cordoned"


def _unmatched(filters: Filters, among: Names) -> str:
    shape, index = filters.shape, filters.snapshot.nodes
    wanted = equalities(shape.spec.node_selector)
    for rule in wanted:
        if among.isdisjoint(index.domains(rule.key).get(rule.values[0], ())):
            return f"no node {'that it is pinned to ' if filters.pinned else ''}has the label {rule}"
    parts = [f"its node selector ({selector_text(wanted)})"] if wanted else []
    if shape.node_affinity:
        terms = (
            " and ".join(
                str(SelectorRequirement.of(rule)) for rule in (*term.match_expressions, *term.match_fields)
            )
            for term in shape.node_affinity.node_selector_terms
        )
        parts.append(f"its node affinity ({'; or '.join(filter(None, terms)) or 'empty'})")
    return f"no node matches {' together with '.join(parts)}"


def _partners(term: Term) -> str:
    """With the namespace, since a partner that runs in another one is the usual mistake."""
    where = f" in namespace {join_names(term.namespaces)}" if term.namespace_selector is None else ""
    return f"a {term.topology_key} with pods{where} that have {selector_text(term.selector)}"


def _broken_rule(filters: Filters, verdict: Verdict, roomy: Names) -> str:
    """The rule that shuts the most nodes with room."""
    reason, shut = max(
        ((reason, nodes & roomy) for reason, nodes in sorted(verdict.rejected.items())),
        key=lambda it: len(it[1]),
    )
    node, affinities = min(shut), filters.affinities
    if reason == reasons.PORTS:
        port = filters.taken_ports(node)[0]
        rule = f"host port {port.number}/{port.protocol} is taken"
    elif reason == reasons.SPREAD:
        skew = next((skew for skew in filters.skews if skew.too_full(skew.domain_of[node])), filters.skews[0])
        rule = f"its spread over {skew.rule.topology_key} allows a skew of only {skew.rule.max_skew}, and "
        if skew.has_enough_domains:
            fewest, domain = min((count, domain) for domain, count in skew.counts.items())
            rule += f"{domain} has {count_text(fewest, 'matching pod')}"
        else:
            rule += f"there are fewer domains than its minDomains of {skew.rule.min_domains}"
    elif reason == reasons.POD_AFFINITY:
        rule = f"it must share {' and '.join(map(_partners, filters.shape.affinity))}"
    elif reason == reasons.POD_ANTI_AFFINITY:
        term = next(
            (term for term, area in affinities.avoided.items() if node in area),
            filters.shape.anti_affinity[0],
        )
        rule = f"it may not share a {term.topology_key} with pods that have {selector_text(term.selector)}"
    else:
        barring = (selector_text(term.selector) for term, area in affinities.barred.items() if node in area)
        rule = f"the anti-affinity of other pods keeps off those that have {next(barring, 'its labels')}"
    return f"there is room on {count_text(len(shut), 'node')} ({join_names(shut)}), but {rule}"


MAX_SHAPES = 500

Cause = (
    Miss | Literal["fits_now", "not_evaluated", "gated", "queue_held", "being_deleted", "unknown", "left_out"]
)


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    explanation: str
    reasons: Mapping[str, int] = field(default_factory=dict)  # Nodes rejected; empty if any node passes.
    unevaluated: tuple[str, ...] = ()


def diagnose(snapshot: SchedulerState, *, max_shapes: int = MAX_SHAPES) -> dict[SizedPod, Diagnosis]:
    """For every pending pod. The shapes with the most pods come first, and the rest are `left_out`."""
    found: dict[SizedPod, Diagnosis] = {}
    replicas: dict[Hashable, list[SizedPod]] = defaultdict(list)
    claims = snapshot.census.attribution.by_pod
    for pod in snapshot.census.pods:
        if pod.state != "pending":
            continue
        if untried := _untried(pod):
            found[pod] = untried
        else:
            replicas[snapshot.key_of(PodShape.of(pod)), claims[pod].role].append(pod)

    budget = max_shapes
    for pods in sorted(replicas.values(), key=len, reverse=True):
        shape = PodShape.of(pods[0])
        # A DaemonSet's pods each have a shape of their own, but only one node to look at.
        cost = int(
            pinned_nodes(shape) is None or bool(shape.spreads or shape.affinity or shape.anti_affinity)
        )
        if cost > budget:
            shared = Diagnosis(
                "left_out", f"only the {max_shapes:,} commonest shapes of pending pod are analysed"
            )
        else:
            budget -= cost
            shared = _filtered(snapshot, shape, who=subject(claims[pods[0]].role), waiting=len(pods))
        for pod in pods:
            found[pod] = _with_own_status(shared, pod, queue=claims[pod].queue)
    return found


def subject(role: str | None) -> str:
    return {"driver": "the driver", "executor": "each executor"}.get(role or "", "each pod")


def _untried(pod: SizedPod) -> Diagnosis | None:
    if pod.pod.metadata.deletion_timestamp:
        return Diagnosis("being_deleted", "it is being deleted, so no scheduler will place it")
    if gates := pod.pod.spec.scheduling_gates:
        names = join_names(gate.name for gate in gates)
        return Diagnosis("gated", f"it is not tried until its scheduling gates are removed: {names}")
    return None


def _filtered(snapshot: SchedulerState, shape: PodShape, *, who: str, waiting: int) -> Diagnosis:
    if snapshot.unusable:
        return Diagnosis("unknown", snapshot.unusable)
    try:
        filters = Filters(snapshot, shape)
        verdict = filters.verdict()
    except NamespaceLabelsUnreadError as error:
        return Diagnosis("unknown", str(error))

    if sure := verdict.feasible - snapshot.doubtful:
        real = sure - snapshot.nodes.virtual
        nodes = f"{count_text(len(real or sure), 'node' if real else 'virtual node')} ({join_names(real or sure)})"
        if shape.unevaluated:
            text = (
                f"nothing that we check keeps it off {nodes}, but its {' and '.join(shape.unevaluated)} may"
            )
            return Diagnosis("not_evaluated", text, unevaluated=shape.unevaluated)
        text = f"it fits on {nodes} and is not yet placed"
        if waiting > 1 and real == verdict.feasible:
            text += _competition(filters, waiting)
        return Diagnosis("fits_now", text)
    if verdict.feasible:
        return Diagnosis(
            "unknown", f"it may fit on {join_names(verdict.feasible)}, where a pod could not be read"
        )
    cause, text = nearest_miss(filters, verdict, who=who, among=snapshot.nodes.names)
    diagnosis = Diagnosis(cause, text, verdict.counts, shape.unevaluated)
    if snapshot.unreadable_nodes:
        unseen = count_text(len(snapshot.unreadable_nodes), "node")
        return replace(
            diagnosis, cause="unknown", explanation=f"{unseen} could not be read; of the rest, {text}"
        )
    return diagnosis


def _competition(filters: Filters, waiting: int) -> str:
    """Each pod is judged alone, so a hundred can all fit in the room for one."""
    try:
        room = place_copies(filters).total
    except NamespaceLabelsUnreadError:
        return ""
    return (
        f", but there is room for only {room:,} of the {waiting:,} pods like it" if 0 < room < waiting else ""
    )


def _with_own_status(shared: Diagnosis, pod: SizedPod, *, queue: str | None) -> Diagnosis:
    """What only the pod itself can tell."""
    spec, status = pod.pod.spec, pod.pod.status
    condition = status.condition("PodScheduled")
    if condition and condition.reason == "SchedulingSkipped":
        text = f"its YuniKorn queue{f' {queue}' if queue else ''} holds it back"
        also = f"; besides, {shared.explanation}" if shared.reasons else ""
        return replace(shared, cause="queue_held", explanation=text + also)
    if status.nominated_node_name and shared.reasons:
        text = f"it is nominated for {status.nominated_node_name} and waits for pods to leave"
        return replace(shared, explanation=f"{text}; {shared.explanation}")
    if shared.cause == "fits_now" and spec.scheduler_name not in ("", "default-scheduler"):
        doubt = "may have rules of its own" if condition else "has not tried it: check that it is running"
        return replace(
            shared, explanation=f"{shared.explanation}; its scheduler, {spec.scheduler_name}, {doubt}"
        )
    if shared.cause == "fits_now" and condition and condition.reason == "Unschedulable":
        return replace(shared, explanation=f"{shared.explanation}; the scheduler's last try found no node")
    return shared
