"""The lifetimes of pods, nodes, volumes and Spark runs, from which all hours come."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    Text,
    event,
)

from report.history.schema.columns import (
    cluster_table,
    keyed_table,
    lifetime_columns,
    optional,
    required,
    seconds_columns,
)

# The time for which each pod and node existed. `report.accounting.lifetimes` explains the columns.
pod_lifetimes = cluster_table(
    "census_pod_lifetimes",
    *optional(Text, "uid", "pod"),  # An estimated Spark pod has no UID, and maybe no name.
    *required(BigInteger, "owner_id", "size_id", "node_id"),
    *optional(BigInteger, "run_id", "provisioned_size_id"),
    *optional(Text, "role"),
    *lifetime_columns(),
    *optional(BigInteger, "pending_seconds"),  # Only a pod's first lifetime has it.
    *optional(Text, "end_reason"),  # Only its last has it. It is an `outcomes.EndReason`.
    Index("census_pod_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_pod_lifetimes_uid", "uid"),
)
# This is text because an Index with a condition would import both databases' dialects in every run.
_RUN_INDEX = "CREATE INDEX census_pod_lifetimes_run ON census_pod_lifetimes (run_id) WHERE run_id IS NOT NULL"
event.listen(
    pod_lifetimes, "after_create", lambda _table, connection, **_: connection.exec_driver_sql(_RUN_INDEX)
)
node_lifetimes = cluster_table(
    "census_node_lifetimes",
    *required(Text, "uid"),
    *required(BigInteger, "node_id"),
    *lifetime_columns(),
    *optional(Text, "instance_id"),  # Only a node on EC2 has one.
    Index("census_node_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_node_lifetimes_uid", "uid"),
)
# A volume has a row for each owner that shares it. `handle` is the provider's id of the disk.
volume_lifetimes = cluster_table(
    "census_volume_lifetimes",
    *required(Text, "uid", "storage_class"),
    *required(BigInteger, "owner_id", "size_bytes"),
    *optional(Text, "handle"),
    *lifetime_columns(),
    Index("census_volume_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_volume_lifetimes_uid", "uid"),
)
# Each run of a Spark application. `run_id` is Spark's id here, but refers to `id` in the other tables.
runs = cluster_table(
    "census_runs",
    *required(Text, "run_id", "namespace", "name", "state"),
    *required(BigInteger, "owner_id", "started_at", "ended_at"),
    *required(Boolean, "end_recorded", "estimated"),
    *optional(Integer, "executor_delay"),  # Seconds from the driver's binding to its first executor's.
    *seconds_columns(),  # The usage of those of its pod lifetimes that were pruned.
    *optional(Text, "cr_uid"),  # The attempts of one application share it.
    *optional(Integer, "attempt"),
    *optional(Boolean, "retried"),  # It failed, and the operator submitted the application again.
    # The longest that a pod was seen waiting for a node. One that never gets a node has no lifetime.
    *optional(BigInteger, "driver_unbound_seconds", "executor_unbound_seconds"),
    # The names of the executors that were seen Pending, separated by spaces, until the run has its estimates.
    *optional(Text, "pending_executors"),
    Index("census_runs_end", "cluster_id", "ended_at"),
    Index("census_runs_id", "run_id"),
)
# How far the failures of one pod's container have been added to `daily_failures`, so that none counts twice.
container_marks = keyed_table(
    "census_container_marks",
    ("cluster_id",),
    *(Column(key, Text, primary_key=True) for key in ("uid", "container")),
    *required(BigInteger, "restart_count", "last_exit_at", "marked_at"),
)
