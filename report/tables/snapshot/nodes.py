"""`nodes.csv`, and `node_resources.csv` for the resources that have no columns of their own."""

from collections import Counter
from collections.abc import Iterator

from report.accounting.nodes import NodeAllocation
from report.accounting.quantity import NANO
from report.accounting.size import STANDARD_RESOURCES, fraction_or_none
from report.census import Census
from report.cluster.inventory import PODS
from report.tables.columns import Row, SizeColumns, cores, size_columns, usage_cells


class NodeRow(Row, frozen=True, kw_only=True):
    cluster: str
    node: str
    pool: str | None
    zone: str | None
    instance_type: str | None
    capacity_type: str | None
    ready: bool | None
    cordoned: bool
    virtual: bool
    conditions: str | None
    pod_count: int | None
    unreadable_pod_count: int
    size: SizeColumns
    cpu_allocatable_cores: float | None
    memory_allocatable_bytes: int | None
    ephemeral_allocatable_bytes: int | None
    gpu_allocatable: int | None
    pod_allocatable: int | None
    cpu_free_cores: float | None
    memory_free_bytes: int | None
    cpu_request_fraction: float | None
    cpu_limit_fraction: float | None
    memory_request_fraction: float | None
    memory_limit_fraction: float | None
    ephemeral_request_fraction: float | None
    ephemeral_limit_fraction: float | None
    gpu_request_fraction: float | None
    pod_fraction: float | None
    # Real usage includes the node's system daemons, and its fraction is of allocatable. Efficiency is its pods'.
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    cpu_usage_fraction: float | None = None
    memory_usage_fraction: float | None = None
    # A new column goes here and needs a default. docs/architecture.md lists the other steps.


class NodeResourceRow(Row, frozen=True, kw_only=True):
    cluster: str
    node: str
    resource: str
    request: int | None
    allocatable: int | None
    request_fraction: float | None


def node_rows(census: Census) -> list[NodeRow]:
    """Build a row for each node, in order of name."""
    unreadable = Counter(item.node for item in census.unreadable if item.kind == PODS)
    return [_node_row(census, node, unreadable[node.name]) for node in census.nodes]


def node_resource_rows(census: Census) -> list[NodeResourceRow]:
    """Build a row for each extended resource that a node offers or its pods request."""
    return [row for node in census.nodes for row in _extended_resource_rows(census, node)]


def _node_row(census: Census, node: NodeAllocation, unreadable_pod_count: int) -> NodeRow:
    pods_read = census.inventory.was_read(PODS)
    size = size_columns(node.held if pods_read else None)
    pod_count = len(node.pods) if pods_read else None
    cpu, memory, ephemeral = map(node.capacity, STANDARD_RESOURCES)
    metrics = census.real_usage.nodes.get(node.name)
    cpu_used, memory_used = (metrics.cpu_nanos / NANO, metrics.memory_bytes) if metrics else (None, None)
    pod_usage = usage_cells(census.real_usage.measure(node.pods))
    return NodeRow(
        cluster=census.cluster,
        node=node.name,
        pool=node.pool,
        zone=node.zone,
        instance_type=node.instance_type,
        capacity_type=node.capacity_type,
        ready=node.ready,
        cordoned=node.node.spec.unschedulable,
        virtual=node.virtual is not None,
        conditions=" ".join(node.active_conditions) or None,
        pod_count=pod_count,
        unreadable_pod_count=unreadable_pod_count,
        size=size,
        cpu_allocatable_cores=cores(cpu),
        memory_allocatable_bytes=memory,
        ephemeral_allocatable_bytes=ephemeral,
        gpu_allocatable=node.gpu_capacity,
        pod_allocatable=node.capacity("pods"),
        cpu_free_cores=cores(node.free("cpu")) if pods_read else None,
        memory_free_bytes=node.free("memory") if pods_read else None,
        cpu_request_fraction=fraction_or_none(node.held.cpu_request_millis, cpu) if pods_read else None,
        cpu_limit_fraction=fraction_or_none(node.held.cpu_limit_millis, cpu) if pods_read else None,
        memory_request_fraction=fraction_or_none(size.memory_request_bytes, memory),
        memory_limit_fraction=fraction_or_none(size.memory_limit_bytes, memory),
        ephemeral_request_fraction=fraction_or_none(size.ephemeral_request_bytes, ephemeral),
        ephemeral_limit_fraction=fraction_or_none(size.ephemeral_limit_bytes, ephemeral),
        gpu_request_fraction=fraction_or_none(size.gpu_request, node.gpu_capacity),
        pod_fraction=fraction_or_none(pod_count, node.capacity("pods")),
        cpu_usage_cores=cpu_used,
        memory_usage_bytes=memory_used,
        cpu_efficiency=pod_usage["cpu_efficiency"],
        memory_efficiency=pod_usage["memory_efficiency"],
        cpu_usage_fraction=fraction_or_none(cpu_used, cores(cpu)),
        memory_usage_fraction=fraction_or_none(memory_used, memory),
    )


def _extended_resource_rows(census: Census, node: NodeAllocation) -> Iterator[NodeResourceRow]:
    held = dict(node.held.extended_requests)
    # Every kubelet lists huge pages, nearly always with 0.
    offered = {resource for resource, amount in node.allocatable.items() if amount}
    for resource in sorted((offered | held.keys()) - {*STANDARD_RESOURCES, "pods"}):
        request = held.get(resource, 0) if census.inventory.was_read(PODS) else None
        yield NodeResourceRow(
            cluster=census.cluster,
            node=node.name,
            resource=resource,
            request=request,
            allocatable=node.capacity(resource),
            request_fraction=fraction_or_none(request, node.capacity(resource)),
        )
