"""The names and sizes that other tables refer to by id."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Double,
    Index,
    Text,
)

from report.history.schema.columns import (
    SIZE,
    cluster_table,
    optional,
    required,
)

# Dimension tables hold each distinct row once. `DimensionTables` looks rows up by the first column given.
namespaces = cluster_table(
    "census_namespaces",
    *required(Text, "namespace"),
    Index("census_namespaces_name", "cluster_id", "namespace"),
)
# An owner is a workload together with its namespace and the team that its labels named.
owners = cluster_table(
    "census_owners",
    *required(Text, "workload", "workload_kind", "namespace", "team"),
    *optional(Text, "former_name"),  # Another name by which an override can refer to the workload.
    Index("census_owners_name", "cluster_id", "workload"),
)
sizes = cluster_table(
    "census_sizes",
    *optional(BigInteger, *SIZE),
    *optional(Text, "extended_requests"),
    *optional(Double, "devices"),  # Its physical accelerators. It is NULL where that is `gpu_request`.
    Index("census_sizes_cpu", "cluster_id", "cpu_request_millis"),
)
# Nodes of one class cost the same, so daily figures are kept by class and not by node.
node_classes = cluster_table(
    "census_node_classes",
    *required(Boolean, "is_virtual"),
    *optional(Text, "pool", "instance_type", "capacity_type"),
    *optional(BigInteger, "cpu_allocatable_millis", "memory_allocatable_bytes", "gpu_allocatable"),
    *optional(Text, "zone", "os"),  # `os` is NULL for Linux.
    *optional(Double, "devices"),  # Its physical accelerators. It is NULL where that is `gpu_allocatable`.
    # Each is true or NULL. A class that stands for a pool has no nodes: it places estimated pods in that pool.
    *optional(Boolean, "unsized_devices", "is_autopilot", "stands_for_pool", "is_stopped"),
)
nodes = cluster_table(
    "census_nodes",
    *required(Text, "node"),
    *required(BigInteger, "class_id"),
    *optional(Text, "zone"),
    *optional(BigInteger, "ephemeral_allocatable_bytes", "pod_allocatable"),
    Index("census_nodes_name", "cluster_id", "node"),
)
quotas = cluster_table(
    "census_quotas",
    *required(Text, "namespace", "quota", "resource", "unit"),
    *optional(Text, "scope"),
    Index("census_quotas_name", "cluster_id", "namespace"),
)

# Each distinct way in which a workload has declared a container. `spec` is an `advice.evidence.ContainerSpec`.
containers = cluster_table(
    "census_containers",
    *required(BigInteger, "owner_id"),
    *required(Text, "container", "role", "spec"),
    Index("census_containers_owner", "cluster_id", "owner_id"),
)
