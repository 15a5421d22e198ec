"""How many more copies of a pod, or of an entire application, would fit if Karpenter added all that it may."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from report.scheduling.fit import Fit, fit_on_nodes
from report.scheduling.node_pools import PoolOffer, explain_refusal, find_offers, offer_for, total_copies
from report.scheduling.quota import PodGroup
from report.scheduling.state import SchedulerState


class Scaling(NamedTuple):
    """The most copies that new nodes could add within quota, which is None if nothing bounds it, and why."""

    copies: int | None = None
    explanation: str | None = None


def fit_with_scaling(state: SchedulerState, fit: Fit, pods: PodGroup) -> Scaling:
    """Return what NodePools could add to the copies in `fit`. It says nothing if the cluster has no NodePools."""
    pools = state.census.node_pools
    parts = [(state.mark_uncounted(shape), count) for shape, count in pods if count]
    if not pools or not parts:
        return Scaling()
    offers = [find_offers(pools, shape) for shape, _ in parts]
    if not any(offers):
        return Scaling(0, explain_refusal(pools, parts[-1][0]) or "no NodePool admits it")
    if len({tuple(offer.pool for offer in own) for own in offers}) == 1:
        needs: Counter[str] = Counter()
        for shape, count in parts:
            needs.update({resource: amount * count for resource, amount in shape.needs.items()})
        together = [offer_for(offer.pool, needs) for offer in offers[0]]
        copies, explanation = total_copies(together), _describe(together)
    else:
        copies = _copies_across_pools(state, fit, parts, offers)
        explanation = "; ".join(
            f"for {role}, {_describe(own)}"
            for role, own in zip(("drivers", "executors"), offers, strict=True)
            if own
        )
    if fit.quota.copies is not None:
        in_quota = fit.quota.copies - (fit.checked_copies or 0)
        if copies is None or in_quota < copies:
            return Scaling(in_quota, f"{explanation}; the quota leaves room for {in_quota:,}")
    return Scaling(copies, explanation)


def _copies_across_pools(
    state: SchedulerState, fit: Fit, parts: PodGroup, offers: Sequence[Sequence[PoolOffer]]
) -> int | None:
    """Count applications whose driver and executors go to different pools, by the part that runs out first."""
    totals = [
        ((fit_on_nodes(state, shape).copies or 0) + added) // count
        for (shape, count), own in zip(parts, offers, strict=True)
        if (added := total_copies(own)) is not None
    ]
    return max(min(totals) - (fit.nodes.copies or 0), 0) if totals else None


def _describe(offers: Sequence[PoolOffer]) -> str:
    def describe(offer: PoolOffer) -> str:
        if offer.copies is None:
            return f"NodePool {offer.pool.name} has no limit that bounds them"
        return f"{offer.describe_limit()}, which allows {'at most ' if offer.copies else ''}{offer.copies:,} more"

    return "; ".join(map(describe, offers))
