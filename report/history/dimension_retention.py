"""Delete the owners, nodes, sizes and other dimension rows that nothing refers to any more.

Autoscalers keep making new node names, and pods without an owner keep making new workloads.
"""

from typing import Any

from sqlalchemy import Column, Connection, Select, select, union

from report.history import schema

# A column refers to a dimension table if its name ends like this. Each comes before those that it refers to.
_DIMENSIONS = (
    (schema.nodes, "node_id"),
    (schema.node_classes, "class_id"),
    (schema.containers, "container_id"),
    (schema.owners, "owner_id"),
    (schema.sizes, "size_id"),
    (schema.namespaces, "namespace_id"),
    (schema.quotas, "quota_id"),
)


def prune_dimensions(connection: Connection, cluster_id: int) -> None:
    """Delete the cluster's unused dimension rows. This reads all its history, so do it rarely."""
    columns = [column for table in schema.metadata.sorted_tables for column in table.c]
    for dimension, suffix in _DIMENSIONS:
        used = (_values_in_cluster(column, cluster_id) for column in columns if column.name.endswith(suffix))
        unused = select(dimension.c.id).where(dimension.c.cluster_id == cluster_id).except_(*used)
        connection.execute(dimension.delete().where(dimension.c.id.in_(unused)))
    rules = schema.placement_rules
    names = (
        select(name).filter_by(cluster_id=cluster_id)
        for name in (schema.owners.c.workload, schema.nodes.c.node)
    )
    connection.execute(
        rules.delete().filter_by(cluster_id=cluster_id).where(rules.c.name.not_in(union(*names)))
    )


def _values_in_cluster(column: Column[Any], cluster_id: int) -> Select[Any]:
    siblings = column.table.c
    if "cluster_id" in siblings:
        return select(column).where(siblings.cluster_id == cluster_id)
    for key, parent in (("day_id", schema.days), ("snapshot_id", schema.snapshots)):
        if key in siblings:
            return select(column).where(
                siblings[key].in_(select(parent.c.id).filter_by(cluster_id=cluster_id))
            )
    return select(column)
