"""Compare what AWS billed for one cluster's period with what its statement has, and say what stays on prices."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from report.accounting.statement import MICROCENTS_PER_CENT, Item, as_money, to_microcents
from report.accounting.team_rules import SHARED
from report.formatting import count_text, join_first, number_text
from report.notices import Notice
from report.tables.period import ReconciliationRow
from report.tables.period.cost_allocation import CostAllocation


class UnbilledNode(NamedTuple):
    """A node that the bill lacks. One without an instance ID stands for all such nodes."""

    name: str
    instance_id: str
    hours: float


class BilledPeriod(NamedTuple):
    """What the bill has for a period. A cost is None if the bill has none of its kind."""

    nodes: float | None
    volumes: float | None
    items: Mapping[str, float]
    unallocated: float | None
    unbilled_nodes: Sequence[UnbilledNode]
    days_not_reached: Sequence[date]


def build_reconciliation_rows(allocation: CostAllocation, billed: BilledPeriod) -> list[ReconciliationRow]:
    """Return a row for each kind of cost that either side has, and one for each node that the bill lacks."""
    usage, cents = allocation.usage, allocation.cents
    head = {**allocation.head, "currency": usage.pricing.currency if usage.pricing else None}

    def compare(
        item: str, amount: float | None, exact: int, allocated: int, name: str | None = None
    ) -> ReconciliationRow:
        row = {**head, "item": item, "name": name, "allocated_cost": as_money(allocated)}
        if amount is None:
            return ReconciliationRow(**row)
        # The statement moves single cents between its parts so that they add up, and that is no gap.
        gap = round((to_microcents(amount) - exact) / MICROCENTS_PER_CENT)
        return ReconciliationRow(**row, billed_cost=as_money(allocated + gap), gap=as_money(gap))

    nodes, volumes = (
        sum(part.cost or 0 for part in parts.values()) for parts in (usage.nodes, usage.volumes)
    )
    rows = [compare("nodes", billed.nodes, nodes, sum(cents.nodes.values()))]
    if volumes or billed.volumes is not None:
        rows.append(compare("volumes", billed.volumes, volumes, sum(cents.volumes.values())))
    for name, amount in sorted(billed.items.items()):
        item = Item(SHARED, name)
        exact = usage.items[item].cost if item in usage.items else 0
        rows.append(compare("shared", amount, exact, cents.items.get(item, 0), name))
    if round(billed.unallocated or 0, 2):
        rows.append(compare("unallocated", billed.unallocated, 0, 0))
    return rows + [
        ReconciliationRow(
            **head,
            item="missing_node" if node.instance_id else "unidentified_nodes",
            name=node.name or None,
            instance_id=node.instance_id or None,
            node_hours=node.hours,
        )
        for node in billed.unbilled_nodes
    ]


def bill_notices(cluster: str, billed: BilledPeriod) -> Iterator[Notice]:
    """Say which costs of the period do not come from the bill, and why."""
    if days := billed.days_not_reached:
        named = join_first([str(day) for day in days])
        yield Notice(
            "note",
            "bill_not_reached",
            f"{cluster}: these days stay on prices, as the bill lacks them: {named}.",
        )
    if missing := [node for node in billed.unbilled_nodes if node.instance_id]:
        yield Notice(
            "warning",
            "bill_lacks_nodes",
            f"{cluster}: the bill lacks hours of {count_text(len(missing), 'node')} "
            f"({join_first([node.name for node in missing])}), which stay on prices. Check that the export covers "
            "their account, and that none of its files is missing or cut short. reconciliation.csv lists them.",
        )
    if hours := sum(node.hours for node in billed.unbilled_nodes if not node.instance_id):
        yield Notice(
            "warning",
            "nodes_unidentified",
            f"{cluster}: {number_text(hours, 1)} node-hours stay on prices, because no instance IDs are stored for "
            "them. Either an earlier release recorded those days, or the nodes have no providerID from EC2. "
            "For another cloud, use `invoices`.",
        )
