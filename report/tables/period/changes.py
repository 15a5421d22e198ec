"""Explain the difference from the period before, by workload and by pool.

The part that is due to hours is the change in hours at the earlier price. The rest is due to the price. A month is
compared with the month before at that month's mean day, so that 30 days against 31 is no change.
"""

import heapq
from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from report.accounting.statement import MICROCENTS_PER_CENT, Account
from report.iterables import group_by
from report.tables.period import Change, ChangeRow, Changes, Hours, PeriodReport, Statement
from report.tables.period.cost_allocation import ClusterUsage, DirectCost, NodeCost

MAX_WORKLOADS = 200


class _Part(NamedTuple):
    """What one resource cost, in microcents, and for how many of its hours."""

    cost: float
    hours: float


_NO_PART = _Part(0, 0)
_NOTHING = DirectCost(Hours(), 0, True)
_NOISE = MICROCENTS_PER_CENT / 100  # A part that costs less is only what rounding left over.
_Parts = Sequence[_Part]  # CPU, memory, whatever else is paid by the hour, and then any volumes.


def length_ratio(kind: str, first_day: date) -> float:
    """Return a month's days divided by those of the month before, or 1 for any other period."""
    if kind != "month":
        return 1
    return monthrange(first_day.year, first_day.month)[1] / (first_day - timedelta(days=1)).day


def per_day_change(fraction: float | None, kind: str, first_day: date) -> float | None:
    """Turn the change of a period's total into that of its mean day."""
    return None if fraction is None else (1 + fraction) / length_ratio(kind, first_day) - 1


def compare_per_day(report: PeriodReport) -> PeriodReport:
    """Return the report as a page or an email shows it. Its files keep the change of the totals."""
    if report.kind != "month":
        return report

    def per_day(fraction: float | None) -> float | None:
        return per_day_change(fraction, report.kind, report.first_day)

    def of_hours(change: Change) -> Change:
        return replace(
            change,
            cpu_change_fraction=per_day(change.cpu_change_fraction),
            memory_change_fraction=per_day(change.memory_change_fraction),
            gpu_change_fraction=per_day(change.gpu_change_fraction),
        )

    cost = report.cost
    return replace(
        report,
        change=of_hours(report.change),
        cost=cost and replace(cost, cost_change_fraction=per_day(cost.cost_change_fraction)),
        teams=[replace(row, cost_change_fraction=per_day(row.cost_change_fraction)) for row in report.teams],
        namespaces=[replace(row, change=of_hours(row.change)) for row in report.namespaces],
    )


def explain_changes(
    usages: Sequence[ClusterUsage], previous: Mapping[str, ClusterUsage], cost: Statement | None, ratio: float
) -> Changes | None:
    """Return None without a period before. If the costs cannot be compared, only core-hours are."""
    if not previous:
        return None
    total = None
    if cost and cost.previous_total_cost is not None:
        total = round(cost.total_cost - cost.previous_total_cost * ratio, 2)
    current = {usage.cluster: usage for usage in usages}
    pairs = [(name, previous.get(name), current.get(name)) for name in sorted({*previous, *current})]

    def largest(rows: Iterable[ChangeRow]) -> list[ChangeRow]:
        def size(row: ChangeRow) -> float:
            if total is None:
                return round(abs(row.core_hours - row.previous_core_hours), 2)
            return abs(row.from_hours or 0) + abs(row.from_price or 0)

        return heapq.nlargest(MAX_WORKLOADS, filter(size, rows), key=size)

    return Changes(
        cost=total,
        workloads=largest(row for pair in pairs for row in _workload_rows(*pair, ratio)),
        pools=largest(row for pair in pairs for row in _pool_rows(*pair, ratio)),
    )


def _workload_rows(
    cluster: str, before: ClusterUsage | None, now: ClusterUsage | None, ratio: float
) -> Iterator[ChangeRow]:
    old_volumes, new_volumes = _volume_parts(before), _volume_parts(now)

    def tagged(usage: ClusterUsage | None, side: str) -> Iterator[tuple[Account, str, DirectCost]]:
        return ((account, side, direct) for account, direct in (usage.accounts.items() if usage else ()))

    # Both periods' accounts are sorted, and may be too many to unpack.
    merged = heapq.merge(tagged(before, "old"), tagged(now, "new"))
    for account, entries in groupby(merged, key=itemgetter(0)):
        sides = {side: direct for _, side, direct in entries}
        old, new = sides.get("old", _NOTHING), sides.get("new", _NOTHING)
        row = ChangeRow(
            cluster=cluster,
            name=account.workload,
            namespace=account.namespace,
            team=account.team,
            previous_core_hours=old.hours.cpu_core_hours * ratio,
            core_hours=new.hours.cpu_core_hours,
        )
        old_parts = _direct_parts(old, old_volumes.get(account, _NO_PART))
        yield _with_costs(row, old_parts, _direct_parts(new, new_volumes.get(account, _NO_PART)), ratio)


def _direct_parts(direct: DirectCost, volumes: _Part) -> _Parts | None:
    if direct.cost is None:
        return None
    hours, cpu, memory = direct.hours, direct.cpu_cost or 0, direct.memory_cost or 0
    rest = _Part(direct.cost - cpu - memory - volumes.cost, hours.gpu_hours or hours.cpu_core_hours)
    return [_Part(cpu, hours.cpu_core_hours), _Part(memory, hours.memory_gib_hours), rest, volumes]


def _volume_parts(usage: ClusterUsage | None) -> dict[Account, _Part]:
    parts: dict[Account, _Part] = defaultdict(lambda: _NO_PART)
    for (account, _), volume in usage.volumes.items() if usage else ():
        parts[account] = _Part(
            parts[account].cost + (volume.cost or 0), parts[account].hours + volume.gib_hours
        )
    return parts


def _pool_rows(
    cluster: str, before: ClusterUsage | None, now: ClusterUsage | None, ratio: float
) -> Iterator[ChangeRow]:
    """A pool's hours are those of its cores and memory, so a move to spot or to another type shows as price."""
    old, new = (
        group_by(usage.nodes.items() if usage else (), lambda pair: pair[0].pool) for usage in (before, now)
    )
    for pool in sorted({*old, *new}, key=lambda pool: pool or ""):
        old_nodes, new_nodes = ([node for _, node in side.get(pool, ())] for side in (old, new))
        row = ChangeRow(
            cluster=cluster,
            name=pool or "(no pool)",
            previous_core_hours=ratio * sum(node.hours.cpu_allocatable_core_hours or 0 for node in old_nodes),
            core_hours=sum(node.hours.cpu_allocatable_core_hours or 0 for node in new_nodes),
        )
        yield _with_costs(row, _node_parts(old_nodes), _node_parts(new_nodes), ratio)


def _node_parts(nodes: Sequence[NodeCost]) -> _Parts | None:
    priced = [node for node in nodes if node.cost is not None]
    if nodes and not priced:
        return None
    cpu, memory = sum(node.cpu_cost or 0 for node in priced), sum(node.memory_cost or 0 for node in priced)
    gpu_hours = sum(node.hours.gpu_allocatable_hours or 0 for node in priced)
    return [
        _Part(cpu, sum(node.hours.cpu_allocatable_core_hours or 0 for node in priced)),
        _Part(memory, sum(node.hours.memory_allocatable_gib_hours or 0 for node in priced)),
        _Part(
            sum(node.cost or 0 for node in priced) - cpu - memory,
            gpu_hours or sum(node.hours.node_hours for node in priced),
        ),
    ]


def _with_costs(row: ChangeRow, before: _Parts | None, now: _Parts | None, ratio: float) -> ChangeRow:
    """Split the change in cost. What only one period has is all due to hours. None stands for no price."""
    if before is None or now is None:
        return row
    change = from_hours = 0.0
    for old, new in zip(before, now, strict=True):
        difference = new.cost - old.cost * ratio
        change += difference
        has_both = old.hours and new.hours and min(abs(old.cost), abs(new.cost)) >= _NOISE
        from_hours += (new.hours - old.hours * ratio) * old.cost / old.hours if has_both else difference
    cents, hours_cents = round(change / MICROCENTS_PER_CENT), round(from_hours / MICROCENTS_PER_CENT)
    return replace(
        row, cost=cents / 100, from_hours=hours_cents / 100, from_price=(cents - hours_cents) / 100
    )
