"""The whole cluster in one row."""

from collections.abc import Callable, Iterable

from report.accounting.nodes import NodeAllocation
from report.accounting.size import fraction, total
from report.census import Census
from report.cluster.inventory import NODES, PODS
from report.tables.columns import Row, SizeColumns, cores, size_columns, unused_cells, usage_cells


class Totals(Row, frozen=True, kw_only=True):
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
    # Of the pods, like `size`.
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    measured_pod_count: int | None = None
    cpu_unused_cores: float | None = None
    memory_unused_bytes: int | None = None


def totals_of(census: Census) -> Totals:
    nodes_read, pods_read = census.inventory.was_read(NODES), census.inventory.was_read(PODS)
    namespaces = census.namespaces.values()
    machines = [node for node in census.nodes if not node.virtual]
    pending = size_columns(total(usage.pending for usage in namespaces) if pods_read else None)
    measured = census.real_usage.of(census.pods)

    def over_machines(amount_of: Callable[[NodeAllocation], int | None], *, known: bool = True) -> int | None:
        return _sum_of_known(map(amount_of, machines)) if nodes_read and known else None

    def held_fraction(capacity_of: Callable[[NodeAllocation], int | None], held: str) -> float | None:
        on_capacity = sum(getattr(node.held, held) for node in machines if capacity_of(node))
        return fraction(on_capacity, over_machines(capacity_of, known=pods_read))

    return Totals(
        node_count=len(census.nodes) if nodes_read else None,
        virtual_node_count=len(census.nodes) - len(machines) if nodes_read else None,
        pod_count=sum(usage.held_count for usage in namespaces) if pods_read else None,
        pending_pod_count=sum(usage.pending_count for usage in namespaces) if pods_read else None,
        size=size_columns(total(usage.held for usage in namespaces) if pods_read else None),
        pending_cpu_cores=pending.cpu_request_cores,
        pending_memory_bytes=pending.memory_request_bytes,
        cpu_allocatable_cores=cores(over_machines(_cpu)),
        memory_allocatable_bytes=over_machines(_memory),
        gpu_allocatable=over_machines(_gpu),
        cpu_free_cores=cores(over_machines(lambda node: node.free("cpu"), known=pods_read)),
        memory_free_bytes=over_machines(lambda node: node.free("memory"), known=pods_read),
        cpu_request_fraction=held_fraction(_cpu, "cpu_request_millis"),
        memory_request_fraction=held_fraction(_memory, "memory_request_bytes"),
        gpu_request_fraction=held_fraction(_gpu, "gpu_request"),
        **usage_cells(measured),
        **unused_cells(measured),
    )


def _sum_of_known(amounts: Iterable[int | None]) -> int | None:
    """No nodes have no capacity, but nodes that are all silent have an unknown one."""
    listed = list(amounts)
    known = [amount for amount in listed if amount is not None]
    return sum(known) if known or not listed else None


def _cpu(node: NodeAllocation) -> int | None:
    return node.capacity_of("cpu")


def _memory(node: NodeAllocation) -> int | None:
    return node.capacity_of("memory")


def _gpu(node: NodeAllocation) -> int | None:
    return node.gpu_capacity
