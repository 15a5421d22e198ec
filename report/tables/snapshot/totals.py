"""The totals of a cluster, as one row."""

from collections.abc import Sequence

from report.accounting.size import fraction_or_none, sum_sizes
from report.census import Census
from report.cluster.inventory import NODES, PODS
from report.tables.columns import Row, SizeColumns, cores, size_columns, unused_cells, usage_cells


class SnapshotTotals(Row, frozen=True, kw_only=True):
    """`size` is all that is held. The fractions count only what is held on nodes of known capacity."""

    node_count: int | None
    virtual_node_count: int | None
    pod_count: int | None
    pending_pod_count: int | None
    size: SizeColumns
    pending_cpu_cores: float | None
    pending_memory_bytes: int | None
    cpu_allocatable_cores: float | None
    memory_allocatable_bytes: int | None
    gpu_allocatable: int | None
    cpu_free_cores: float | None
    memory_free_bytes: int | None
    cpu_request_fraction: float | None
    memory_request_fraction: float | None
    gpu_request_fraction: float | None
    # Real usage is that of the pods, like `size`, and not that of the nodes.
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    measured_pod_count: int | None = None
    cpu_unused_cores: float | None = None
    memory_unused_bytes: int | None = None


def build_totals(census: Census) -> SnapshotTotals:
    """Sum up a census. Virtual nodes are not capacity, but the pods on them are held."""
    nodes_read, pods_read = census.inventory.was_read(NODES), census.inventory.was_read(PODS)
    namespaces = census.namespaces.values()
    nodes = [node for node in census.nodes if not node.virtual]
    pending = size_columns(sum_sizes(namespace.pending for namespace in namespaces) if pods_read else None)
    measured = census.real_usage.measure(census.pods)

    cpu = memory = gpus = cpu_free = memory_free = None
    if nodes_read:
        cpu = _sum_known([node.capacity("cpu") for node in nodes])
        memory = _sum_known([node.capacity("memory") for node in nodes])
        gpus = _sum_known([node.gpu_capacity for node in nodes])
    if nodes_read and pods_read:
        cpu_free = _sum_known([node.free("cpu") for node in nodes])
        memory_free = _sum_known([node.free("memory") for node in nodes])
    cpu_held = sum(node.held.cpu_request_millis for node in nodes if node.capacity("cpu"))
    memory_held = sum(node.held.memory_request_bytes for node in nodes if node.capacity("memory"))
    gpus_held = sum(node.held.gpu_request for node in nodes if node.gpu_capacity)
    return SnapshotTotals(
        node_count=len(census.nodes) if nodes_read else None,
        virtual_node_count=len(census.nodes) - len(nodes) if nodes_read else None,
        pod_count=sum(namespace.held_count for namespace in namespaces) if pods_read else None,
        pending_pod_count=sum(namespace.pending_count for namespace in namespaces) if pods_read else None,
        size=size_columns(sum_sizes(namespace.held for namespace in namespaces) if pods_read else None),
        pending_cpu_cores=pending.cpu_request_cores,
        pending_memory_bytes=pending.memory_request_bytes,
        cpu_allocatable_cores=cores(cpu),
        memory_allocatable_bytes=memory,
        gpu_allocatable=gpus,
        cpu_free_cores=cores(cpu_free),
        memory_free_bytes=memory_free,
        cpu_request_fraction=fraction_or_none(cpu_held, cpu) if pods_read else None,
        memory_request_fraction=fraction_or_none(memory_held, memory) if pods_read else None,
        gpu_request_fraction=fraction_or_none(gpus_held, gpus) if pods_read else None,
        **usage_cells(measured),
        **unused_cells(measured),
    )


def _sum_known(amounts: Sequence[int | None]) -> int | None:
    """Sum the amounts that are known. The sum of no nodes is 0, but that of only unknown ones is unknown."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known or not amounts else None
