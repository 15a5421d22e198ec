"""Put used, requested and allocatable amounts side by side, for a snapshot or in hours for a period."""

from collections.abc import Iterable
from math import fsum
from typing import Literal

from report.iterables import sum_of_known
from report.tables.columns import Row
from report.tables.period import PeriodReport
from report.tables.snapshot.totals import SnapshotTotals

ResourceName = Literal["cpu", "memory", "gpu"]

# If less of the requests was measured, their efficiency says too little about the rest.
_MIN_MEASURED_SHARE = 0.9


class ResourceSummary(Row, frozen=True, kw_only=True):
    name: ResourceName
    requested: float | None
    allocatable: float | None
    request_fraction: float | None
    used: float | None = None
    efficiency: float | None = None


def snapshot_resources(totals: SnapshotTotals) -> list[ResourceSummary]:
    """Return a snapshot's CPU, memory and GPUs, in cores, bytes and devices."""
    return [
        ResourceSummary(
            name="cpu",
            requested=totals.size.cpu_request_cores,
            allocatable=totals.cpu_allocatable_cores,
            request_fraction=totals.cpu_request_fraction,
            used=totals.cpu_usage_cores,
            efficiency=totals.cpu_efficiency,
        ),
        ResourceSummary(
            name="memory",
            requested=totals.size.memory_request_bytes,
            allocatable=totals.memory_allocatable_bytes,
            request_fraction=totals.memory_request_fraction,
            used=totals.memory_usage_bytes,
            efficiency=totals.memory_efficiency,
        ),
        ResourceSummary(
            name="gpu",
            requested=totals.size.gpu_request,
            allocatable=totals.gpu_allocatable,
            request_fraction=totals.gpu_request_fraction,
        ),
    ]


def period_resources(report: PeriodReport) -> list[ResourceSummary]:
    """Return a period's resources in hours. Real usage is each namespace's requested hours times its efficiency."""
    if report.totals is None:
        return []
    # Pods on virtual nodes count as requested, but their nodes do not count as allocatable.
    comparable = not any(trend.has_virtual_nodes for trend in report.trends)

    def build(
        name: ResourceName,
        requested: float,
        by_node: Iterable[float | None],
        by_namespace: Iterable[tuple[float, float | None]] = (),
    ) -> ResourceSummary:
        allocatable, efficiency = sum_of_known(by_node), _mean_efficiency(by_namespace, requested)
        return ResourceSummary(
            name=name,
            requested=requested,
            allocatable=allocatable,
            request_fraction=requested / allocatable if allocatable and comparable else None,
            used=None if efficiency is None else requested * efficiency,
            efficiency=efficiency,
        )

    totals, nodes = report.totals, report.nodes
    cpu = ((row.hours.cpu_core_hours, row.cpu_efficiency) for row in report.namespaces)
    memory = ((row.hours.memory_gib_hours, row.memory_efficiency) for row in report.namespaces)
    return [
        build("cpu", totals.cpu_core_hours, (row.cpu_allocatable_core_hours for row in nodes), cpu),
        build("memory", totals.memory_gib_hours, (row.memory_allocatable_gib_hours for row in nodes), memory),
        build("gpu", totals.gpu_hours, (row.gpu_allocatable_hours for row in nodes)),
    ]


def _mean_efficiency(namespaces: Iterable[tuple[float, float | None]], requested: float) -> float | None:
    measured = [(hours, efficiency) for hours, efficiency in namespaces if efficiency is not None]
    measured_hours = fsum(hours for hours, _ in measured)
    if not measured_hours or measured_hours < requested * _MIN_MEASURED_SHARE:
        return None
    return fsum(hours * efficiency for hours, efficiency in measured) / measured_hours
