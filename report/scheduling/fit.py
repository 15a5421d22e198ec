"""How many more of a pod fit: on the nodes, within quota, and how far that can be trusted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from report.cluster.inventory import NODES, PODS, QUOTAS
from report.formatting import count_text, join_names
from report.scheduling import reasons
from report.scheduling.filters import Filters, Verdict
from report.scheduling.pending import large_enough, nearest_miss
from report.scheduling.placement import Placement, place_copies
from report.scheduling.pod_shape import PodShape
from report.scheduling.quota import QuotaRoom, quota_room
from report.scheduling.state import Names, NamespaceLabelsUnreadError, SchedulerState

QUOTAS_UNREAD = "quotas were not read"
ORDER_MATTERS = "its rules tie nodes together, so the scheduler's order of placing may change the count"


@dataclass(frozen=True, kw_only=True)
class NodeRoom:
    """What the nodes can take. `copies` is None where they cannot be judged, and `stopped_by` says why."""

    copies: int | None
    stopped_by: str
    per_node: Mapping[str, int] = field(default_factory=dict)
    open_to_it: Names = frozenset()  # Real nodes that its selector and tolerations allow.
    next_rejected: Mapping[str, Names] = field(default_factory=dict)  # For the copy after the last.
    unevaluated: tuple[str, ...] = ()
    maybe_more: str | None = None  # Why a node that got no copy may take some after all.
    imprecision: str | None = None
    assured: int | None = None  # Set where more than so many fit only if the scheduler chooses well.


@dataclass(frozen=True)
class Fit:
    nodes: NodeRoom
    quota: QuotaRoom

    @property
    def bound(self) -> int | None:
        """The count by all that we check."""
        if self.nodes.copies is None or self.quota.copies is None:
            return self.nodes.copies
        return min(self.nodes.copies, self.quota.copies)

    @property
    def copies(self) -> int | None:
        """None where something that we cannot check may refuse them, or may give room where we see none."""
        if self.quota.copies == 0:
            return 0
        if self.bound:
            return None if self.nodes.unevaluated or self.quota.doubts else self.bound
        return None if self.nodes.maybe_more else self.bound

    def has_room_for(self, wanted: int) -> bool | None:
        if wanted <= (self.copies or 0):
            return True if self.nodes.assured is None or wanted <= self.nodes.assured else None
        if self.quota.copies is not None and self.quota.copies < wanted:
            return False
        return None if self.bound is None or self.bound >= wanted or self.nodes.maybe_more else False

    @property
    def exact(self) -> bool:
        return self.copies is not None and not (self.nodes.maybe_more or self.nodes.imprecision)

    @property
    def quota_stops_it(self) -> bool:
        return self.quota.copies == 0 or (self.quota.copies is not None and self.quota.copies == self.bound)

    @property
    def stopped_by(self) -> str:
        return self.quota.explanation if self.quota_stops_it else self.nodes.stopped_by

    @property
    def caveats(self) -> list[str]:
        nodes = self.nodes
        found = (
            nodes.unevaluated
            and f"its {' and '.join(nodes.unevaluated)} are not evaluated, and may allow fewer",
            nodes.maybe_more,
            nodes.imprecision,
        )
        return [*(text for text in found if isinstance(text, str)), *self.quota.doubts]


def fit_of(snapshot: SchedulerState, shape: PodShape, *, who: str = "each pod") -> Fit:
    return Fit(node_room(snapshot, shape, who=who), quota_in(snapshot, [(shape, 1)]))


def node_room(snapshot: SchedulerState, shape: PodShape, *, who: str) -> NodeRoom:
    if snapshot.unusable:
        return NodeRoom(copies=None, stopped_by=snapshot.unusable)
    try:
        placement = place_copies(Filters(snapshot, shape))
        after = Filters(snapshot.with_placed(shape, placement.per_node), shape)
        return _room(placement, after, who=who)
    except NamespaceLabelsUnreadError as error:
        return NodeRoom(copies=None, stopped_by=str(error))


def quota_in(
    snapshot: SchedulerState, group: Sequence[tuple[PodShape, int]], *, after: PodShape | None = None
) -> QuotaRoom:
    namespace = group[0][0].namespace
    room = quota_room(snapshot.quotas.get(namespace, ()), group, after=after)
    unreadable = (found for found in snapshot.census.unreadable if found.kind == QUOTAS)
    doubts = [f"quota {found.name} could not be read" for found in unreadable if found.namespace == namespace]
    # A dump is taken as it comes, but a cluster that kept its quotas back may well have some.
    inventory = snapshot.census.inventory
    if not inventory.was_read(QUOTAS) and any(
        notice.code in ("forbidden", "unread_kind") for notice in inventory.notices
    ):
        doubts.append(QUOTAS_UNREAD)
    return replace(room, doubts=(*room.doubts, *doubts))


def blind_spots(snapshot: SchedulerState) -> Iterator[str]:
    """What qualifies every count from this snapshot."""
    inventory = snapshot.census.inventory
    if snapshot.unusable:
        return
    if not (inventory.is_whole(NODES) and inventory.is_whole(PODS)):
        yield "only the nodes and pods that are listed count, and nothing vouches that they are all"
    if unplaced := sum(found.kind == PODS and not found.node for found in snapshot.census.unreadable):
        yield f"{count_text(unplaced, 'unreadable pod')} on no known node may hold some of the room"
    if not inventory.was_read(QUOTAS):
        yield QUOTAS_UNREAD


def _room(placement: Placement, after: Filters, *, who: str) -> NodeRoom:
    snapshot, verdict = after.snapshot, after.verdict()
    real = snapshot.nodes.names - snapshot.nodes.virtual
    unjudged = verdict.feasible & real & snapshot.doubtful
    if unjudged:
        stopped_by = f"the free room of {join_names(unjudged)} is unknown"
    elif verdict.feasible & real:
        stopped_by = f"a pod that is nominated for {join_names(verdict.feasible & real)} may stand in its way"
    elif verdict.feasible and not after.admitted & real:
        stopped_by = (
            f"only virtual nodes ({join_names(verdict.feasible)}) are open to it, and they are no headroom"
        )
    else:
        _, stopped_by = nearest_miss(after, verdict, who=who, among=real)
    return NodeRoom(
        copies=placement.total,
        stopped_by=stopped_by,
        per_node=placement.per_node,
        open_to_it=after.admitted & real,
        next_rejected=verdict.rejected,
        unevaluated=after.shape.unevaluated,
        maybe_more=_maybe_more(after, verdict, unjudged=unjudged),
        imprecision=None if placement.exact else ORDER_MATTERS,
        assured=placement.assured,
    )


def _maybe_more(after: Filters, verdict: Verdict, *, unjudged: Names) -> str | None:
    snapshot, shape = after.snapshot, after.shape
    if unjudged or snapshot.unreadable_nodes:
        return "nodes that are unreadable, or hold an unreadable pod, may take more"
    if not shape.unseen:
        return None
    tainted = verdict.rejected.get(reasons.TAINT, Names()) - snapshot.nodes.virtual
    if roomy := large_enough(after, snapshot.nodes.selected_by(shape, tainted), after.room):
        return f"its {' and '.join(shape.unseen)} may tolerate the taints of {join_names(roomy)}"
    return None
