"""Look up ids in the dimension tables, which store each size, owner and node once for others to refer to."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Table, select

from report.accounting.nodes import NodeAllocation
from report.accounting.quantity import INT64_MAX
from report.accounting.size import Size
from report.formatting import shorten_key
from report.history import schema
from report.history.sql import batches, insert_tuples
from report.tables.columns import size_columns
from report.workloads.model import Workload

K = TypeVar("K")

_UNKNOWN_CLASS: dict[str, Any] = dict.fromkeys(schema.node_classes.c.keys()) | {"is_virtual": False}
_UNKNOWN_NODE: dict[str, Any] = dict.fromkeys(schema.nodes.c.keys())


class Owner(NamedTuple):
    """Whom usage belongs to. The team is the one in the labels, before any team rule."""

    namespace: str
    workload: Workload
    team: str
    former_name: str = ""


class Pool(NamedTuple):
    """The nodes whose mean rate an estimated pod pays. A pool can have both spot and on-demand nodes."""

    pool: str | None
    capacity_type: str | None


class DimensionTables:
    """One cluster's dimension tables. Each method inserts the rows that are new, and returns all ids."""

    def __init__(self, connection: Connection, cluster_id: int) -> None:
        self._connection = connection
        self._cluster_id = cluster_id

    def size_ids(self, sizes: Iterable[Size]) -> dict[Size, int]:
        """Return the id of each size."""
        return self.ids(schema.sizes, {size: size_values(size) | _device_values(size) for size in set(sizes)})

    def owner_ids(self, owners: Iterable[Owner]) -> dict[Owner, int]:
        """Return the id of each owner."""
        return self.ids(schema.owners, {owner: _owner_values(owner) for owner in set(owners)})

    def node_ids(self, nodes: Iterable[NodeAllocation]) -> dict[str, int]:
        """Return the ids by node name. A node whose class, zone or capacity has changed gets a new id."""
        by_name = {node.name: node for node in nodes}
        classes = {name: _class_values(node) for name, node in by_name.items()}
        class_ids = self.ids(schema.node_classes, classes)
        rows = {name: _node_values(node) | {"class_id": class_ids[name]} for name, node in by_name.items()}
        return self.ids(schema.nodes, rows)

    def unlisted_node_ids(self, names: Iterable[str]) -> dict[str, int]:
        """Return the last known id of each node, or add it with an unknown class. "" stands for no node."""
        stored_names = {name: shorten_key(name) for name in names}
        wanted = set(stored_names.values())
        # The nodes that stand for pools have no name either.
        ids = {name: row_id for (name, *_), row_id in self._find(schema.nodes, wanted - {""}).items()}
        if missing := wanted - ids.keys():
            [class_id] = self.ids(schema.node_classes, {None: _UNKNOWN_CLASS}).values()
            unknown_node = _UNKNOWN_NODE | {"class_id": class_id}
            ids |= self.ids(schema.nodes, {name: unknown_node | {"node": name} for name in missing})
        return {name: ids[stored_name] for name, stored_name in stored_names.items()}

    def pool_node_ids(self, pools: Iterable[Pool | None]) -> dict[Pool | None, int]:
        """Return the id of a node without a name that stands for each pool. That of None is in no pool."""
        classes = {
            pool: _UNKNOWN_CLASS | (pool._asdict() | {"stands_for_pool": True} if pool else {})
            for pool in pools
        }
        class_ids = self.ids(schema.node_classes, classes)
        rows = {
            pool: _UNKNOWN_NODE | {"node": "", "class_id": class_id} for pool, class_id in class_ids.items()
        }
        return self.ids(schema.nodes, rows)

    def ids(self, table: Table, rows: Mapping[K, Mapping[str, Any]]) -> dict[K, int]:
        """Return the id of each row under the same key. A row needs every column but `id` and `cluster_id`."""
        columns = table.c.keys()[2:]
        wanted = {key: tuple(row[column] for column in columns) for key, row in rows.items()}
        ids = self._find(table, {values[0] for values in wanted.values()})
        if new := [values for values in dict.fromkeys(wanted.values()) if values not in ids]:
            new_rows = ((self._cluster_id, *values) for values in new)
            insert_tuples(self._connection, table, ["cluster_id", *columns], new_rows)
            ids |= self._find(table, {values[0] for values in new})
        return {key: ids[values] for key, values in wanted.items()}

    def _find(self, table: Table, first_values: Iterable[object]) -> dict[tuple[Any, ...], int]:
        """Map rows' values to their ids, oldest first. The search by first column never reads all history."""
        query = select(table).filter_by(cluster_id=self._cluster_id)
        ids: dict[tuple[Any, ...], int] = {}
        for batch in batches(first_values):
            rows = self._connection.execute(query.where(table.c[2].in_(batch))).all()
            # With an ORDER BY id, SQLite would scan the table to save itself the sorting.
            ids |= {row[2:]: row[0] for row in sorted(rows, key=itemgetter(0))}
        return ids


def size_values(size: Size | None) -> dict[str, Any]:
    """Return the columns that store a size. They are all NULL if it is unknown."""
    amounts = {name: _null_if_too_large(getattr(size, name, None)) for name in schema.SIZE}
    return amounts | {"extended_requests": size_columns(size).extended_requests}


def _device_values(size: Size) -> dict[str, Any]:
    if size.has_unknown_devices:
        return {"gpu_request": None, "devices": None}
    return {"devices": _other_than(size.gpu_request, size.devices)}


def _owner_values(owner: Owner) -> dict[str, Any]:
    namespace, workload, team, former_name = owner
    return {
        "workload": workload.name,
        "workload_kind": workload.kind,
        "namespace": namespace,
        "team": team,
        "former_name": former_name or None,
    }


def _node_values(node: NodeAllocation) -> dict[str, Any]:
    return {
        "node": node.name,
        "zone": node.zone,
        "ephemeral_allocatable_bytes": node.capacity("ephemeral-storage"),
        "pod_allocatable": node.capacity("pods"),
    }


def _class_values(node: NodeAllocation) -> dict[str, Any]:
    os = node.node.metadata.labels.get("kubernetes.io/os", "linux").lower()
    return {
        "is_virtual": node.virtual is not None or node.is_billed_by_pod,
        "pool": node.pool,
        "instance_type": node.instance_type,
        "capacity_type": node.capacity_type,
        "cpu_allocatable_millis": node.capacity("cpu"),
        "memory_allocatable_bytes": node.capacity("memory"),
        "gpu_allocatable": _null_if_too_large(node.gpu_capacity),
        "zone": node.zone,
        "os": None if os == "linux" else os,
        "devices": _other_than(node.gpu_capacity or 0, 0 if node.virtual else node.accelerators.count),
        "unsized_devices": not (node.virtual or node.accelerators.is_sized) or None,
        "is_autopilot": node.is_billed_by_pod or None,
        "is_stopped": node.is_stopped or None,
        "stands_for_pool": None,
    }


def _other_than(gpus: int, devices: float) -> float | None:
    # NULL stands for the number of GPUs, so that the rows of earlier releases still match.
    return None if devices == gpus else float(devices)


def _null_if_too_large(amount: int | None) -> int | None:
    # Amounts that each fit a column can add up to one that does not.
    return amount if amount is not None and amount <= INT64_MAX else None
