"""Why each pending pod waits. The filters run once for each shape."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from report.accounting.pods import SizedPod
from report.scheduling.copies import place_copies
from report.scheduling.filters import Filters, pinned_nodes
from report.scheduling.nearest_miss import Miss, nearest_miss
from report.scheduling.shape import PodShape
from report.scheduling.snapshot import NamespaceLabelsUnreadError, SchedulerState
from report.units import count_text, join_names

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
