"""Read from the pods' lifetimes how long each workload ran at each size, and where."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from report.accounting.periods import DAY
from report.advice.changes import SizedLifetime
from report.advice.evidence import SPARK_ROLES, Amounts, WorkloadRole
from report.advice.placement import PER_NODE_KINDS
from report.advice.recommendations import BATCH_SECONDS, SERVICE_SECONDS, Holding
from report.advice.spark import NodeRoom
from report.history.read.evidence import FinalTeam
from report.history.read.rates import NodeRates
from report.history.schema import node_classes, nodes, owners, pod_lifetimes, sizes
from report.history.sql import BATCH_SIZE, batches
from report.tables.packed import pack_mapping

_pods = pod_lifetimes.c
_ROLE = case((_pods.role.in_(SPARK_ROLES), _pods.role), else_="").label("spark_role")
WORKLOAD = (*owners.c["namespace", "workload_kind", "workload"], _ROLE)
_REQUESTS = sizes.c["cpu_request_millis", "memory_request_bytes"]


def select_pods(cluster_id: int, *columns: Any) -> Select[Any]:
    """Select from a cluster's pod lifetimes, joined with their owners, sizes and nodes."""
    return (
        select(*columns)
        .join_from(pod_lifetimes, owners, owners.c.id == _pods.owner_id)
        .join(sizes, sizes.c.id == _pods.size_id)
        .join(nodes, nodes.c.id == _pods.node_id)
        .where(_pods.cluster_id == cluster_id, *(amount.is_not(None) for amount in _REQUESTS))
    )


def workload_of(row: Any) -> WorkloadRole:
    """Return the workload of a row that has the columns `WORKLOAD`."""
    return WorkloadRole(row.namespace, row.workload_kind, row.workload, row.spark_role)


def at_least(column: ColumnElement[int], bound: int) -> ColumnElement[int]:
    return case((column > bound, column), else_=bound)


class Lifetimes:
    """The pods that ran between two times, as far back as savings and changes look."""

    def __init__(
        self,
        connection: Connection,
        cluster_id: int,
        rates: NodeRates,
        *,
        since: int,
        until: int,
        period_start: int,
    ) -> None:
        self._connection, self._cluster_id, self._rates = connection, cluster_id, rates
        self._since, self._until = since, until
        self._start = max(since, min(period_start, until - BATCH_SECONDS))
        self._classes = {
            row.id: row for row in connection.execute(select(node_classes).filter_by(cluster_id=cluster_id))
        }
        self._resized: dict[WorkloadRole, set[int]] = {}  # The ids of each such workload's owners.
        self.holdings = pack_mapping(self._read_holdings())

    def of_resized_workloads(
        self, final_team: FinalTeam
    ) -> Iterator[tuple[WorkloadRole, list[SizedLifetime]]]:
        """Yield each workload that had more than one size, with its lifetimes in the order of their start."""
        columns = (
            _pods.started_at,
            _pods.ended_at,
            owners.c.team,
            owners.c.former_name,
            *_REQUESTS,
            sizes.c.memory_limit_bytes,
            nodes.c.class_id,
        )
        for batch in batches(list(self._resized)):
            owner_ids, wanted = set().union(*(self._resized[key] for key in batch)), set(batch)
            query = self._select(*WORKLOAD, *columns).where(_pods.owner_id.in_(owner_ids))
            rows = self._connection.execute(query.order_by(*WORKLOAD, _pods.started_at, _pods.id))
            for workload, group in groupby(rows, key=workload_of):
                if workload in wanted:
                    yield workload, [self._sized_lifetime(workload, row, final_team) for row in group]

    def _sized_lifetime(self, workload: WorkloadRole, row: Any, final_team: FinalTeam) -> SizedLifetime:
        return SizedLifetime(
            started_at=row.started_at,
            ended_at=row.ended_at,
            team=final_team(row.team, workload.namespace, workload.name, row.former_name or ""),
            requests=Amounts(row.cpu_request_millis, row.memory_request_bytes),
            memory_limit_bytes=row.memory_limit_bytes or 0,
            rates=self._rates.find(workload, self._classes[row.class_id]),
        )

    def _select(self, *columns: Any) -> Select[Any]:
        return select_pods(self._cluster_id, *columns).where(
            _pods.ended_at > self._start,
            _pods.started_at < self._until,
            _pods.role.is_distinct_from("placeholder"),
        )

    def _seconds_in_last(self, seconds: int) -> ColumnElement[int]:
        start = max(self._until - seconds, self._since)
        end = case((_pods.ended_at < self._until, _pods.ended_at), else_=self._until)
        return func.sum(case((_pods.ended_at > start, end - at_least(_pods.started_at, start)), else_=0))

    def _read_holdings(self) -> Iterator[tuple[WorkloadRole, list[Holding]]]:
        if self._since >= self._until:
            return
        key = (*WORKLOAD, _pods.owner_id, *_REQUESTS, nodes.c.class_id)
        figures = (
            func.min(_pods.started_at).label("first_at"),
            func.max(_pods.ended_at).label("last_at"),
            self._seconds_in_last(SERVICE_SECONDS).label("service_seconds"),
            self._seconds_in_last(BATCH_SECONDS).label("batch_seconds"),
        )
        query = self._select(*key, *figures).group_by(*key)
        rooms = self._read_rooms(query)
        rows = self._connection.execute(query.order_by(*key).execution_options(yield_per=BATCH_SIZE))
        for workload, group in groupby(rows, key=workload_of):
            parts = list(group)
            held = [self._holding(workload, row, rooms.get(row.class_id)) for row in parts]
            lasted = max(part.last_at for part in held) - min(part.first_at for part in held)
            if len({part.requests for part in held}) > 1:
                self._resized[workload] = {row.owner_id for row in parts}
            # A month can have half a million workloads that are one brief pod each, and get no advice.
            if workload.role or lasted >= DAY or workload in self._resized:
                yield workload, held

    def _holding(self, workload: WorkloadRole, row: Any, room: NodeRoom | None) -> Holding:
        node_class = self._classes[row.class_id]
        return Holding(
            requests=Amounts(row.cpu_request_millis, row.memory_request_bytes),
            pool=node_class.pool,
            rates=self._rates.find(workload, node_class),
            room=room,
            first_at=row.first_at,
            last_at=min(row.last_at, self._until),
            service_seconds=int(row.service_seconds),
            batch_seconds=int(row.batch_seconds),
        )

    def _read_rooms(self, holdings: Select[Any]) -> dict[int, NodeRoom]:
        """Return what each class of node has left beside the DaemonSets that ran on it in the last week."""
        recent = _pods.ended_at > self._until - SERVICE_SECONDS
        query = holdings.where(owners.c.workload_kind.in_(PER_NODE_KINDS), recent).order_by("first_at")
        daemons: dict[int, dict[WorkloadRole, Any]] = defaultdict(dict)
        for row in self._connection.execute(query):
            daemons[row.class_id][workload_of(row)] = row  # Its latest size replaces its earlier ones.
        rooms = {}
        for key, node in self._classes.items():
            if node.cpu_allocatable_millis and node.memory_allocatable_bytes and not node.is_virtual:
                cpu = sum(row.cpu_request_millis for row in daemons[key].values())
                memory = sum(row.memory_request_bytes for row in daemons[key].values())
                free = Amounts(node.cpu_allocatable_millis - cpu, node.memory_allocatable_bytes - memory)
                rooms[key] = NodeRoom(node.instance_type, free)
        return rooms
