"""Used, requested and allocatable, side by side: at one moment, or in hours over a period."""

from collections.abc import Iterable, Sequence
from math import fsum
from typing import Literal

from report.tables.columns import Row
from report.tables.period import NodeUsageRow, PeriodReport, UsageRow
from report.tables.snapshot.totals import Totals

# With less of the requests measured, what they used says too little of the whole.
_MOSTLY_MEASURED = 0.9


class Resource(Row, frozen=True, kw_only=True):
    name: Literal["cpu", "memory", "gpu"]
    requested: float | None
    allocatable: float | None
    request_fraction: float | None
    used: float | None = None
    efficiency: float | None = None


def snapshot_resources(totals: Totals) -> list[Resource]:
    return [
        Resource(
            name="cpu",
            requested=totals.size.cpu_request_cores,
            allocatable=totals.cpu_allocatable_cores,
            request_fraction=totals.cpu_request_fraction,
            used=totals.cpu_usage_cores,
            efficiency=totals.cpu_efficiency,
        ),
        Resource(
            name="memory",
            requested=totals.size.memory_request_bytes,
            allocatable=totals.memory_allocatable_bytes,
            request_fraction=totals.memory_request_fraction,
            used=totals.memory_usage_bytes,
            efficiency=totals.memory_efficiency,
        ),
        Resource(
            name="gpu",
            requested=totals.size.gpu_request,
            allocatable=totals.gpu_allocatable,
            request_fraction=totals.gpu_request_fraction,
        ),
    ]


def period_resources(usage: PeriodReport) -> list[Resource]:
    """Use is sampled, so its hours are each namespace's requested hours times its efficiency."""
    if usage.totals is None:
        return []
    # Pods on virtual nodes are in the requests, but what they run on is in no allocatable.
    comparable = not any(trend.has_virtual_nodes for trend in usage.trends)
    found = []
    for name, hours, offered in (
        ("cpu", "cpu_core_hours", "cpu_allocatable_core_hours"),
        ("memory", "memory_gib_hours", "memory_allocatable_gib_hours"),
        ("gpu", "gpu_hours", "gpu_allocatable_hours"),
    ):
        requested, allocatable = getattr(usage.totals, hours), _offered(usage.nodes, offered)
        efficiency = _efficiency(usage.namespaces, hours, f"{name}_efficiency", requested)
        found.append(
            Resource(
                name=name,  # type: ignore[arg-type]
                requested=requested,
                allocatable=allocatable,
                request_fraction=requested / allocatable if allocatable and comparable else None,
                used=None if efficiency is None else requested * efficiency,
                efficiency=efficiency,
            )
        )
    return found


def sum_of_known(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return fsum(known) if known else None


def _offered(nodes: Sequence[NodeUsageRow], column: str) -> float | None:
    return sum_of_known(getattr(row, column) for row in nodes)


def _efficiency(rows: Sequence[UsageRow], hours: str, column: str, requested: float) -> float | None:
    pairs = ((getattr(row.hours, hours), getattr(row, column, None)) for row in rows)
    measured = [(amount, efficiency) for amount, efficiency in pairs if efficiency is not None]
    weight = fsum(amount for amount, _ in measured)
    if not weight or weight < requested * _MOSTLY_MEASURED:
        return None
    return fsum(amount * efficiency for amount, efficiency in measured) / weight
