"""The tables of one cluster's snapshot. Each module names the CSV files whose rows it builds.

The history stores the latest `SnapshotReport` as JSON, and the next release must be able to decode it. So a new
field of any struct inside it needs a default, and a renamed field keeps its stored name with `field(name=...)`.
"""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct, field

from report.census import Census
from report.cluster.objects import NodeCondition
from report.notices import Notice
from report.scheduling.pod_shape import NamedShape
from report.tables.snapshot.admiralty import (
    AdmiraltyTransfers,
    OffloadedRow,
    build_admiralty_transfers,
    offloaded_rows,
)
from report.tables.snapshot.failures import ListedFailureRow, failure_rows
from report.tables.snapshot.headroom import SchedulingTables, build_scheduling_tables
from report.tables.snapshot.namespaces import NamespaceRow, QuotaRow, namespace_rows, quota_rows
from report.tables.snapshot.node_pools import NodePoolRow, node_pool_rows
from report.tables.snapshot.nodes import NodeResourceRow, NodeRow, node_resource_rows, node_rows
from report.tables.snapshot.pods import (
    PodRow,
    QueueRow,
    TeamRow,
    WorkloadRow,
    pod_rows,
    queue_rows,
    team_rows,
    workload_rows,
)
from report.tables.snapshot.spark import SparkRow, spark_rows
from report.tables.snapshot.totals import SnapshotTotals, build_totals
from report.tables.snapshot.volumes import VolumeRow, volume_rows


class NodeAccelerators(Struct, frozen=True):
    """The physical accelerators of a running node, and how many of them its pods hold."""

    pool: str | None
    count: int
    held: float


class SnapshotReport(Struct, frozen=True, kw_only=True):
    """Everything that the report of one snapshot shows."""

    cluster: str
    taken_at: datetime
    complete: bool
    read: list[str]  # These are the kinds that were read, as kubectl names them.
    notices: list[Notice]
    totals: SnapshotTotals
    nodes: list[NodeRow]
    node_conditions: dict[str, tuple[NodeCondition, ...]]
    node_resources: list[NodeResourceRow]
    namespaces: list[NamespaceRow]
    quotas: list[QuotaRow]
    pods: list[PodRow]
    workloads: list[WorkloadRow]
    spark: list[SparkRow]
    queues: list[QueueRow]
    offloaded: list[OffloadedRow]
    scheduling: SchedulingTables
    teams: list[TeamRow] = []
    admiralty_transfers: AdmiraltyTransfers = field(default_factory=AdmiraltyTransfers, name="crossings")
    volumes: list[VolumeRow] = []
    accelerators: list[NodeAccelerators] = []
    failures: list[ListedFailureRow] = []
    node_pools: list[NodePoolRow] = []


def build_snapshot_report(census: Census, *, shapes: Mapping[str, NamedShape]) -> SnapshotReport:
    """Build all the tables of a census. `shapes` are the named pods whose copies `fits.csv` counts."""
    scheduling = build_scheduling_tables(census, shapes=shapes)
    return SnapshotReport(
        cluster=census.cluster,
        taken_at=census.taken_at,
        complete=census.complete,
        read=sorted(kind.resource for kind in census.inventory.listings),
        notices=[*census.notices, *scheduling.notices],
        totals=build_totals(census),
        nodes=node_rows(census),
        node_conditions={node.name: node.node.status.conditions for node in census.nodes},
        node_resources=node_resource_rows(census),
        namespaces=namespace_rows(census),
        quotas=quota_rows(census),
        pods=pod_rows(census),
        workloads=workload_rows(census),
        spark=spark_rows(census),
        queues=queue_rows(census),
        offloaded=offloaded_rows(census),
        scheduling=scheduling,
        teams=team_rows(census),
        volumes=volume_rows(census),
        accelerators=[
            NodeAccelerators(node.pool, node.accelerators.count, node.held.devices)
            for node in census.nodes
            if node.accelerators.count
            and node.accelerators.is_sized
            and not (node.virtual or node.is_stopped)
        ],
        admiralty_transfers=build_admiralty_transfers(census),
        failures=failure_rows(census),
        node_pools=node_pool_rows(census),
    )
