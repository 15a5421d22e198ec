"""Say in words how a period's cost was split, and warn about what it leaves out."""

from collections.abc import Iterator, Sequence

from report.accounting.team_rules import SHARED
from report.formatting import join_names, number_text
from report.iterables import group_by
from report.notices import Notice
from report.tables.period import UnpricedRow
from report.tables.period.cost_allocation import ClusterUsage

# For each kind of unpriced pods: what to call them, and a hint.
_UNPRICED_PODS = {
    "fargate": ("Fargate pods", "Set `fargate_rates`."),
    "autopilot": ("Autopilot pods", "Set `rates`."),
    "virtual": ("pods on virtual nodes", "Only Fargate pods whose provisioned size is known can be priced."),
    "claims": (
        "pods whose claimed devices are unknown",
        "They ended before a snapshot saw their claims. A shorter `interval` sees more of them.",
    ),
    "no_node": ("pods with no known node", "They pay the day's mean node rate, but no node had a price."),
}
_BASES = {
    "bill": "The costs are those of the cloud's bill: amortized, net of discounts, and pooled over equal nodes.",
    "invoice": "The costs are scaled to the invoice.",
    "list": "The costs are at the cloud's list prices, without any discount, Savings Plan or reservation.",
    "mixed": "The costs rest on more than one of the bill, an invoice, your prices and list prices. "
    "The column cost_basis says on which.",
}


def describe_cost_rules(usages: Sequence[ClusterUsage]) -> list[str]:
    """Return sentences on how cost was split. One that is not true of every priced cluster names its cluster."""
    rules = {usage.cluster: list(_cost_rules(usage)) for usage in usages if usage.pricing}
    sentences = (
        rule if all(rule in others for others in rules.values()) else f"{cluster}: {rule}"
        for cluster, cluster_rules in rules.items()
        for rule in cluster_rules
    )
    return list(dict.fromkeys(sentences))


def cost_notices(usages: Sequence[ClusterUsage]) -> Iterator[Notice]:
    """Warn about mixed currencies, and about everything that has no price."""
    currencies = {usage.pricing.currency for usage in usages if usage.pricing}
    if len(currencies) > 1:
        message = f"The clusters are priced in {join_names(currencies)}, so there is no total."
        yield Notice("warning", "mixed_currencies", f"{message} Use one `currency`.")
    for usage in usages:
        if currencies and not usage.pricing:
            message = f"{usage.cluster} has no prices, so the costs leave it out."
            yield Notice("warning", "unpriced", f"{message} Add price settings to its job.")
        unpriced = group_by(usage.unpriced, lambda row: row.kind)
        if nodes := unpriced.get("node"):
            hours = number_text(sum(row.node_hours or 0 for row in nodes), 1)
            yield Notice(
                "warning",
                "unpriced",
                f"{usage.cluster}: {hours} node-hours have no price, so the costs leave them out "
                f"({join_names(map(_format_node_type, nodes))}). Add them to `prices`, or set `rates`.",
            )
        for kind, (pods, hint) in _UNPRICED_PODS.items():
            if kind in unpriced:
                hours = number_text(sum(row.cpu_core_hours for row in unpriced[kind]), 1)
                message = f"{usage.cluster}: the costs leave out {hours} core-hours of {pods}. {hint}"
                yield Notice("warning", "unpriced", message)
        yield from _partly_priced_notices(usage)


def doubtful_price_notice(cluster: str, instance_types: Sequence[str]) -> Notice:
    """Warn that one price is used for nodes that cannot cost the same."""
    return Notice(
        "warning",
        "price_too_general",
        f"{cluster}: the nodes of {join_names(instance_types)} differ in their operating system or attached GPUs, "
        "but take the same price. Add a price with `os` or `pool`, or give the price a `gpu_hour`.",
    )


def _partly_priced_notices(usage: ClusterUsage) -> Iterator[Notice]:
    if devices := [row for row in usage.unpriced if row.kind == "devices"]:
        yield Notice(
            "warning",
            "unpriced",
            f"{usage.cluster}: the accelerators of {join_names(map(_format_node_type, devices))} could not be "
            "sized, so no pod pays for them. The price of those nodes is split over their other resources.",
        )
    if any(row.kind == "volume" for row in usage.unpriced):
        classes = {
            name or "no class" for (_, name), volume in usage.volumes.items() if not volume.fully_priced
        }
        message = f"{usage.cluster}: the costs leave out volumes that have no price ({join_names(classes)})."
        yield Notice("warning", "unpriced", f"{message} Add them to `storage_prices`.")
    if usage.doubtful_types:
        yield doubtful_price_notice(usage.cluster, usage.doubtful_types)


def _format_node_type(row: UnpricedRow) -> str:
    return f"{row.instance_type or 'no instance type'} {row.capacity_type or 'of unknown capacity type'}"


def _cost_rules(usage: ClusterUsage) -> Iterator[str]:
    if (pricing := usage.pricing) is None:
        return
    yield (
        f"A node's price is split over its pods' requests, weighting a core {pricing.cpu_weight:g}, a GiB "
        f"{pricing.memory_weight:g} and a GPU {pricing.gpu_weight:g}. What nobody requested is idle."
    )
    if usage.basis in _BASES:
        yield _BASES[usage.basis]
    if usage.node_hours_by_weight:
        hours = number_text(usage.node_hours_by_weight, 1)
        yield f"{hours} node-hours have no price, so they take their part of the invoice by their weight."
    if pricing.spread_shared:
        has_items = any(item.name and item.team == SHARED for item in usage.items)
        shared = "Shared namespaces, shared items" if has_items else "Shared namespaces"
        yield f"{shared} and the fixed cost are spread over teams by each day's direct cost."
    if pricing.spread_idle:
        where = "in the same pool " if pricing.idle_by_pool else ""
        yield f"Idle cost is spread over teams by what they paid for the same resource {where}that day."
    rates = usage.no_node_rates
    by_unit = {"core": rates.core_hour, "GiB": rates.gib_hour, "GPU": rates.gpu_hour}
    paid = [f"{number_text(rate, 6)} a {unit}-hour" for unit, rate in by_unit.items() if rate is not None]
    if paid:
        yield (
            "Estimated Spark pods, and others with no known node, pay each day's mean node rate out of idle: that "
            "of their workload's pool if it is known, and else the cluster's. "
            f"In {pricing.currency}, that came to {', '.join(paid)}."
        )
