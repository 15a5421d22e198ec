"""How many more copies of a pod fit on the nodes and within quota, and how far the count can be trusted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from report.cluster.inventory import NODES, PODS, QUOTAS
from report.formatting import count_text, join_names
from report.scheduling import reasons
from report.scheduling.filters import FilterResult, NodeFilters
from report.scheduling.pending import explain_nearest_miss, nodes_with_room
from report.scheduling.placement import Placement, place_copies
from report.scheduling.pod_shape import PodShape
from report.scheduling.quota import PodGroup, QuotaFit, fit_in_quotas
from report.scheduling.state import NamespaceLabelsUnreadError, NodeNames, SchedulerState

_QUOTAS_UNREAD = "quotas were not read"
_ORDER_MATTERS = "its rules tie nodes together, so the scheduler's order of placing may change the count"


@dataclass(frozen=True, kw_only=True)
class NodeFit:
    """The copies that the nodes can take. If that is unknown, `copies` is None and `stopped_by` says why."""

    copies: int | None
    stopped_by: str
    per_node: Mapping[str, int] = field(default_factory=dict)
    eligible_nodes: NodeNames = frozenset()  # These are the real nodes that the pod selects and tolerates.
    next_rejected: Mapping[str, NodeNames] = field(default_factory=dict)  # These reject one more copy.
    unevaluated: tuple[str, ...] = ()
    undercount_caveat: str | None = None  # This says why a node that got no copy may take some after all.
    order_caveat: str | None = None  # This says why the scheduler's choices may change the count.
    guaranteed: int | None = None  # If this is set, more copies fit only if the scheduler chooses well.


@dataclass(frozen=True)
class Fit:
    """The copies that fit both on the nodes and within quota."""

    nodes: NodeFit
    quota: QuotaFit

    @property
    def checked_copies(self) -> int | None:
        """Return the count by the rules that we check, whatever the caveats."""
        if self.nodes.copies is None or self.quota.copies is None:
            return self.nodes.copies
        return min(self.nodes.copies, self.quota.copies)

    @property
    def copies(self) -> int | None:
        """Return the count, or None if an unchecked rule may reject the copies, or if 0 may be too low."""
        if self.quota.copies == 0:
            return 0
        if self.checked_copies:
            return None if self.nodes.unevaluated or self.quota.caveats else self.checked_copies
        return None if self.nodes.undercount_caveat else self.checked_copies

    def has_room_for(self, wanted: int) -> bool | None:
        """Return whether this many copies fit, or None if that is not certain."""
        if wanted <= (self.copies or 0):
            return True if self.nodes.guaranteed is None or wanted <= self.nodes.guaranteed else None
        if self.quota.copies is not None and self.quota.copies < wanted:
            return False
        checked = self.checked_copies
        return None if checked is None or checked >= wanted or self.nodes.undercount_caveat else False

    @property
    def exact(self) -> bool:
        return self.copies is not None and not (self.nodes.undercount_caveat or self.nodes.order_caveat)

    @property
    def stopped_by(self) -> str:
        """Explain what stops the next copy. If both the nodes and a quota do, name the quota."""
        by_quota = self.quota.copies is not None and self.quota.copies in (0, self.checked_copies)
        return self.quota.explanation if by_quota else self.nodes.stopped_by

    @property
    def caveats(self) -> list[str]:
        features = " and ".join(self.nodes.unevaluated)
        unevaluated = f"its {features} are not evaluated, and may allow fewer" if features else None
        caveats = (unevaluated, self.nodes.undercount_caveat, self.nodes.order_caveat, *self.quota.caveats)
        return [caveat for caveat in caveats if caveat]


def fit_pod(state: SchedulerState, shape: PodShape) -> Fit:
    """Count the copies of a pod that fit on the nodes and within its namespace's quotas."""
    return Fit(fit_on_nodes(state, shape), fit_in_namespace(state, [(shape, 1)]))


def fit_on_nodes(state: SchedulerState, shape: PodShape, *, subject: str = "each pod") -> NodeFit:
    """Count the copies that the nodes can take. `subject` is what the explanation calls the pod."""
    if state.unusable_reason:
        return NodeFit(copies=None, stopped_by=state.unusable_reason)
    shape = state.mark_uncounted(shape)
    try:
        placement = place_copies(NodeFilters(state, shape))
        next_copy = NodeFilters(state.assume(shape, placement.per_node), shape)
        return _explain_placement(placement, next_copy, subject)
    except NamespaceLabelsUnreadError as error:
        return NodeFit(copies=None, stopped_by=str(error))


def fit_in_namespace(state: SchedulerState, group: PodGroup, *, after: PodShape | None = None) -> QuotaFit:
    """Count the copies that the quotas of the group's namespace admit, with a caveat for any unread quota."""
    namespace, inventory = group[0][0].namespace, state.census.inventory
    fit = fit_in_quotas(state.quotas.get(namespace, ()), group, after=after)
    unreadable = (item for item in state.census.unreadable if item.kind == QUOTAS)
    caveats = [f"quota {item.name} could not be read" for item in unreadable if item.namespace == namespace]
    # A dump without quotas is taken as it is, but a cluster that failed to list them may well have some.
    listing_failed = any(notice.code in ("forbidden", "unread_kind") for notice in inventory.notices)
    if listing_failed and not inventory.was_read(QUOTAS):
        caveats.append(_QUOTAS_UNREAD)
    return replace(fit, caveats=(*fit.caveats, *caveats))


def inventory_caveats(state: SchedulerState) -> Iterator[str]:
    """Yield the gaps in the inventory that qualify every count."""
    inventory = state.census.inventory
    if state.unusable_reason:
        return
    if not (inventory.is_whole(NODES) and inventory.is_whole(PODS)):
        yield "only the nodes and pods that are listed count, and nothing vouches that they are all"
    if count := sum(item.kind == PODS and not item.node for item in state.census.unreadable):
        yield f"{count_text(count, 'unreadable pod')} on no known node may hold some of the room"
    if not inventory.was_read(QUOTAS):
        yield _QUOTAS_UNREAD


def _explain_placement(placement: Placement, next_copy: NodeFilters, subject: str) -> NodeFit:
    state, result = next_copy.state, next_copy.run()
    real_nodes = state.nodes.names - state.nodes.virtual
    feasible, eligible = result.feasible & real_nodes, next_copy.eligible & real_nodes
    if unknown := feasible & state.nodes_with_unreadable_pods:
        stopped_by = f"the free room of {join_names(unknown)} is unknown"
    elif feasible:
        stopped_by = f"a pod that is nominated for {join_names(feasible)} may stand in its way"
    elif result.feasible and not eligible:
        names = join_names(result.feasible)
        stopped_by = f"only virtual nodes ({names}) are open to it, and they are no headroom"
    else:
        _, stopped_by = explain_nearest_miss(next_copy, result, subject=subject, among=real_nodes)
    return NodeFit(
        copies=placement.total,
        stopped_by=stopped_by,
        per_node=placement.per_node,
        eligible_nodes=eligible,
        next_rejected=result.rejected,
        unevaluated=next_copy.shape.unevaluated,
        undercount_caveat=_undercount_caveat(next_copy, result, unknown),
        order_caveat=None if placement.exact else _ORDER_MATTERS,
        guaranteed=placement.guaranteed,
    )


def _undercount_caveat(next_copy: NodeFilters, result: FilterResult, unknown: NodeNames) -> str | None:
    state, shape = next_copy.state, next_copy.shape
    if unknown or state.unreadable_nodes:
        return "nodes that are unreadable, or hold an unreadable pod, may take more"
    if shape.unread_settings:
        tainted = result.rejected.get(reasons.TAINT, NodeNames()) - state.nodes.virtual
        if nodes := nodes_with_room(shape, state.nodes.selected_by(shape, tainted), next_copy.free):
            return f"its {' and '.join(shape.unread_settings)} may tolerate the taints of {join_names(nodes)}"
    return None
