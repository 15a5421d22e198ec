"""Ids for the things that history stores once and refers to: sizes, owners, nodes."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, select

from report.accounting.nodes import NodeAllocation
from report.accounting.quantity import INT64_MAX
from report.accounting.size import Size
from report.formatting import shorten_key
from report.history import schema
from report.history.sql import batches, insert_all
from report.tables.columns import size_columns
from report.workloads.model import Workload

Entry = tuple[Any, ...]
Owner = tuple[str, Workload, str]  # With its namespace, and its team as labelled.

_UNKNOWN_CLASS = (False, None, None, None, None, None, None)


class DimensionTables:
    """Each method stores what is new and gives the ids. Its cost follows the request, not the history."""

    def __init__(self, connection: Connection, cluster_id: int) -> None:
        self._connection = connection
        self._cluster_id = cluster_id

    def sizes(self, sizes: Iterable[Size]) -> dict[Size, int]:
        return self.ids(schema.sizes, {size: tuple(size_values(size).values()) for size in set(sizes)})

    def owners(self, owners: Iterable[Owner]) -> dict[Owner, int]:
        entries = {owner: (owner[1].name, owner[1].kind, owner[0], owner[2]) for owner in set(owners)}
        return self.ids(schema.owners, entries)

    def nodes(self, nodes: Iterable[NodeAllocation]) -> dict[str, int]:
        listed = {node.name: node for node in nodes}
        classes = self.ids(schema.node_classes, {name: _class_of(node) for name, node in listed.items()})
        entries = {
            name: (name, classes[name], node.zone, *map(node.capacity_of, ("ephemeral-storage", "pods")))
            for name, node in listed.items()
        }
        return self.ids(schema.nodes, entries)

    def unlisted_nodes(self, names: Iterable[str]) -> dict[str, int]:
        """A node as it was last known, else one of unknown class. The empty name stands for no node."""
        keys = {name: shorten_key(name) for name in names}
        wanted = set(keys.values())
        found = {entry[0]: row_id for entry, row_id in self._find(schema.nodes, wanted).items()}
        if missing := wanted - found.keys():
            unknown = self.ids(schema.node_classes, {None: _UNKNOWN_CLASS})[None]
            found |= self.ids(schema.nodes, {name: (name, unknown, None, None, None) for name in missing})
        return {name: found[key] for name, key in keys.items()}

    def ids(self, table: Table, entries: dict[Any, Entry]) -> dict[Any, int]:
        """An entry has the table's values, in the order of its columns after the two keys."""
        found = self._find(table, {entry[0] for entry in entries.values()})
        if new := [entry for entry in dict.fromkeys(entries.values()) if entry not in found]:
            names = table.c.keys()[1:]
            rows = (dict(zip(names, (self._cluster_id, *entry), strict=True)) for entry in new)
            insert_all(self._connection, table, rows)
            found |= self._find(table, {entry[0] for entry in new})
        return {key: found[entry] for key, entry in entries.items()}

    def _find(self, table: Table, first_values: Iterable[object]) -> dict[Entry, int]:
        query = select(table).where(table.c.cluster_id == self._cluster_id)
        return {
            row[2:]: row[0]
            for batch in batches(first_values)
            # Sorted here: for an ORDER BY id, SQLite would rather scan the table than sort.
            for row in sorted(
                self._connection.execute(query.where(table.c[2].in_(batch))).all(), key=itemgetter(0)
            )
        }


def size_values(size: Size | None) -> dict[str, Any]:
    amounts = {name: storable(getattr(size, name, None)) for name in schema.SIZE}
    return amounts | {"extended_requests": size_columns(size).extended_requests}


def storable(amount: int | None) -> int | None:
    """Amounts that each fit a column can add up to one that does not. That sum is stored as unknown."""
    return amount if amount is not None and amount <= INT64_MAX else None


def _class_of(node: NodeAllocation) -> Entry:
    capacity = node.capacity_of("cpu"), node.capacity_of("memory"), storable(node.gpu_capacity)
    return node.virtual is not None, node.pool, node.instance_type, node.capacity_type, *capacity
