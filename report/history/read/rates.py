"""The rates at which a period's requests were charged, for putting a price on a change to them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from report.accounting.statement import NodeGroup, as_exact_money
from report.advice.evidence import WorkloadRole
from report.advice.recommendations import Rates
from report.iterables import group_by
from report.tables.period.cost_allocation import ClusterUsage, DirectCost, NodeCost


class NodeRates:
    """Finds the rates for a class of node."""

    def __init__(self, usage: ClusterUsage) -> None:
        self._by_group = {group: _node_rates([node]) for group, node in usage.nodes.items()}
        pools = group_by(usage.nodes, lambda group: group.pool)
        self._by_pool = {
            pool: _node_rates(map(usage.nodes.__getitem__, groups)) for pool, groups in pools.items()
        }
        self._mean = _node_rates(usage.nodes.values())
        self._accounts = usage.accounts

    @cached_property
    def _by_workload(self) -> dict[tuple[str, ...], DirectCost]:
        return {
            (account.namespace, account.workload_kind, account.workload): cost
            for account, cost in self._accounts.items()
        }

    def find(self, workload: WorkloadRole, node_class: Any) -> Rates | None:
        """Return None for what has no price. A class that the period lacks gets the mean of its pool, or of all."""
        if node_class.is_virtual:  # Such pods are charged for directly.
            cost = self._by_workload.get(workload[:3])
            return _workload_rates(cost) if cost else None
        group = NodeGroup(node_class.pool, node_class.instance_type, node_class.capacity_type)
        return self._by_group.get(group, self._by_pool.get(group.pool, self._mean))


def _node_rates(nodes: Iterable[NodeCost]) -> Rates | None:
    priced = [node for node in nodes if node.fully_priced and node.cost is not None]
    return _divide(
        sum(node.cpu_cost or 0 for node in priced),
        sum(node.hours.cpu_allocatable_core_hours or 0 for node in priced),
        sum(node.memory_cost or 0 for node in priced),
        sum(node.hours.memory_allocatable_gib_hours or 0 for node in priced),
    )


def _workload_rates(cost: DirectCost) -> Rates | None:
    if not cost.fully_priced:
        return None
    return _divide(
        cost.cpu_cost or 0, cost.hours.cpu_core_hours, cost.memory_cost or 0, cost.hours.memory_gib_hours
    )


def _divide(cpu_cost: int, core_hours: float, memory_cost: int, gib_hours: float) -> Rates | None:
    if not core_hours or not gib_hours:
        return None
    return Rates(as_exact_money(cpu_cost) / core_hours, as_exact_money(memory_cost) / gib_hours)
