"""The tables. They are internal: users query the views, and a change here needs a migration.

Keys and times are integers (seconds since the epoch) and repeated text is stored once, which keeps a
year of history small. Only `cluster_id` is a foreign key: the others would each need an index on
the largest tables for pruning to stay fast.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
)

metadata = MetaData()

SIZE = (
    "cpu_request_millis",
    "cpu_limit_millis",
    "memory_request_bytes",
    "memory_limit_bytes",
    "ephemeral_request_bytes",
    "ephemeral_limit_bytes",
    "gpu_request",
)
# Whole numbers in doubles: exact for any real cluster, and no sum can overflow.
SECONDS = (
    "cpu_milli_seconds",
    "memory_mib_seconds",
    "gpu_seconds",
    "cpu_milli_seconds_estimated",
    "memory_mib_seconds_estimated",
    "gpu_seconds_estimated",
)
BILLED = (
    "cpu_billed",
    "memory_billed",
    "gpu_billed",
)  # In the units of SECONDS; NULL where they are the same.
ROLLED_UP = (
    "pod_count",
    "cpu_request_millis",
    "memory_request_bytes",
    "gpu_request",
    "cpu_usage_millis",
    "memory_usage_mib",
)
# Efficiency is `compared` / `requested`: both are of the pods that have metrics and a request.
SAMPLED_USAGE = (
    "cpu_usage_millis",
    "cpu_compared_millis",
    "cpu_requested_millis",
    "memory_usage_mib",
    "memory_compared_mib",
    "memory_requested_mib",
)
MEASURED = tuple(
    f"{of}_{figure}" for of in ("cpu", "memory") for figure in ("used", "compared", "requested", "peak")
)


def _owned(name: str, *items: Any) -> Table:
    """A table whose rows each belong to one cluster, so that clusters never wait for each other."""
    key = Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    cluster = Column("cluster_id", Integer, ForeignKey("census_clusters.id"), nullable=False)
    return Table(name, metadata, key, cluster, *items)


def _keyed(name: str, keys: tuple[str, ...], *columns: Column[Any]) -> Table:
    key_columns = (Column(key, BigInteger, primary_key=True, autoincrement=False) for key in keys)
    return Table(name, metadata, *key_columns, *columns, sqlite_with_rowid=False)


def _rules(name: str, subject: tuple[str, ...], *columns: Column[Any]) -> Table:
    """Those of one subject never overlap in time. Text that does not apply is empty."""
    return Table(
        name,
        metadata,
        Column("cluster_id", Integer, primary_key=True, autoincrement=False),
        *(Column(key, Text, primary_key=True) for key in subject),
        Column("starts_at", BigInteger, primary_key=True, autoincrement=False),
        *_required(BigInteger, "ends_at"),
        *columns,
    )


def _required(column_type: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, column_type, nullable=False) for name in names]


def _optional(column_type: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, column_type) for name in names]


def _lifetime_columns() -> list[Column[Any]]:
    return [
        *_required(BigInteger, "started_at", "sure_from", "seen_at", "ended_at"),
        *_required(Boolean, "end_estimated"),
    ]


def _roll_up_columns() -> list[Column[Any]]:
    return [
        *_required(Integer, "sample_count"),
        *_optional(BigInteger, *(f"{name}_{figure}" for name in ROLLED_UP for figure in ("mean", "peak"))),
    ]


facts = Table("census_facts", metadata, Column("name", Text, primary_key=True), *_required(Text, "value"))

clusters = Table(
    "census_clusters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("uid", Text, unique=True),
    *_required(Boolean, "retired"),
    *_required(BigInteger, "first_at", "last_at", "sealed_until", "rolled_until", "pruned_at"),
    *_required(BigInteger, "lifetimes_kept_from", "daily_kept_from"),
    *_optional(BigInteger, "last_slot", "first_whole_at", "last_whole_at", "nodes_whole_at"),
)

snapshots = _owned(
    "census_snapshots",
    *_required(BigInteger, "taken_at"),
    *_required(Boolean, "complete", "whole"),
    *_optional(Integer, "node_count", "pod_count"),
    Index("census_snapshots_time", "cluster_id", "taken_at", unique=True),
)
coverage = _keyed("census_coverage", ("cluster_id", "started_at"), *_required(BigInteger, "ended_at"))
latest = Table(
    "census_latest",
    metadata,
    Column("cluster_id", Integer, primary_key=True, autoincrement=False),
    *_required(LargeBinary, "payload"),
)
publications = Table(
    "census_publications", metadata, Column("folder", Text, primary_key=True), *_required(Boolean, "final")
)
mails = Table(
    "census_mails",
    metadata,
    *(Column(key, Text, primary_key=True) for key in ("folder", "list_name", "recipient")),
    *_required(Text, "state"),  # claimed, released, sent or refused
    *_required(BigInteger, "changed_at"),
)

# From the settings, and applied when history is read.
corrections = _rules("census_corrections", ("alias", "namespace", "workload"), *_required(Text, "team"))
prices = _rules(
    "census_prices",
    ("kind", "instance_type", "capacity_type"),
    *_optional(Double, "hourly", "core_hour", "gib_hour", "gpu_hour"),
)
terms = _keyed(
    "census_terms",
    ("cluster_id",),
    *_required(Text, "currency", "checksum"),
    *_required(Double, "cpu_weight", "memory_weight", "gpu_weight"),
    *_required(Boolean, "spread_shared", "spread_idle"),
)
namespace_teams = _keyed(
    "census_namespace_teams",
    ("cluster_id",),
    Column("namespace", Text, primary_key=True),
    *_required(Text, "team"),
)

# Dictionaries: each distinct row once. The first column after the keys is what they are looked up by.
namespaces = _owned(
    "census_namespaces",
    *_required(Text, "namespace"),
    Index("census_namespaces_name", "cluster_id", "namespace"),
)
owners = _owned(
    "census_owners",
    *_required(Text, "workload", "workload_kind", "namespace", "team"),
    Index("census_owners_name", "cluster_id", "workload"),
)
sizes = _owned(
    "census_sizes",
    *_optional(BigInteger, *SIZE),
    *_optional(Text, "extended_requests"),
    Index("census_sizes_cpu", "cluster_id", "cpu_request_millis"),
)
node_classes = _owned(
    "census_node_classes",
    *_required(Boolean, "is_virtual"),
    *_optional(Text, "pool", "instance_type", "capacity_type"),
    *_optional(BigInteger, "cpu_allocatable_millis", "memory_allocatable_bytes", "gpu_allocatable"),
)
nodes = _owned(
    "census_nodes",
    *_required(Text, "node"),
    *_required(BigInteger, "class_id"),
    *_optional(Text, "zone"),
    *_optional(BigInteger, "ephemeral_allocatable_bytes", "pod_allocatable"),
    Index("census_nodes_name", "cluster_id", "node"),
)
quotas = _owned(
    "census_quotas",
    *_required(Text, "namespace", "quota", "resource", "unit"),
    *_optional(Text, "scope"),
    Index("census_quotas_name", "cluster_id", "namespace"),
)

node_samples = _keyed(
    "census_node_samples",
    ("snapshot_id", "node_id"),
    *_optional(Boolean, "ready", "cordoned"),
    *_optional(Text, "conditions", "extended_requests"),
    *_optional(Integer, "pod_count", "unreadable_pod_count"),
    *_optional(BigInteger, *SIZE, *SAMPLED_USAGE),
)
namespace_samples = _keyed(
    "census_namespace_samples",
    ("snapshot_id", "namespace_id"),
    *_optional(Text, "extended_requests"),
    *_optional(Integer, "pod_count", "unreadable_pod_count", "pending_pod_count"),
    *_optional(BigInteger, *SIZE, "pending_cpu_millis", "pending_memory_bytes", "pending_gpu"),
    *_optional(BigInteger, "unlaunched_cpu_millis", "unlaunched_memory_bytes", "unlaunched_gpu"),
    *_required(Text, "team"),
    *_optional(BigInteger, "measured_pod_count", *SAMPLED_USAGE),
)
node_hours = _keyed("census_node_hours", ("cluster_id", "hour", "node_id"), *_roll_up_columns())
namespace_hours = _keyed(
    "census_namespace_hours", ("cluster_id", "hour", "namespace_id"), *_roll_up_columns()
)

pod_lifetimes = _owned(
    "census_pod_lifetimes",
    *_optional(Text, "uid", "pod"),  # An estimated Spark pod has no UID, and maybe no name.
    *_required(BigInteger, "owner_id", "size_id", "node_id"),
    *_optional(BigInteger, "run_id", "provisioned_size_id"),
    *_optional(Text, "role"),
    *_lifetime_columns(),
    Index("census_pod_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_pod_lifetimes_uid", "uid"),
)
# As text, since an Index with a condition would import both databases' dialects in every run.
_RUN_INDEX = "CREATE INDEX census_pod_lifetimes_run ON census_pod_lifetimes (run_id) WHERE run_id IS NOT NULL"
event.listen(
    pod_lifetimes, "after_create", lambda _table, connection, **_: connection.exec_driver_sql(_RUN_INDEX)
)
node_lifetimes = _owned(
    "census_node_lifetimes",
    *_required(Text, "uid"),
    *_required(BigInteger, "node_id"),
    *_lifetime_columns(),
    Index("census_node_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_node_lifetimes_uid", "uid"),
)
runs = _owned(
    "census_runs",
    *_required(Text, "run_id", "namespace", "name", "state"),
    *_required(BigInteger, "owner_id", "started_at", "ended_at"),
    *_required(Boolean, "end_recorded", "estimated"),
    *_optional(Integer, "executor_delay"),  # Seconds from the driver's binding to its first executor's.
    *_required(Double, *SECONDS),  # Of its lifetimes that were pruned.
    Index("census_runs_end", "cluster_id", "ended_at"),
    Index("census_runs_id", "run_id"),
)

days = _owned(
    "census_days",
    *_required(Date, "day"),
    *_required(BigInteger, "starts_at", "ends_at"),
    *_required(Boolean, "sealed"),
    *_required(Integer, "measured_count"),  # Whole snapshots with pod metrics.
    Index("census_days_start", "cluster_id", "starts_at", unique=True),
)
daily_usage = _keyed(
    "census_daily_usage",
    ("day_id", "owner_id", "class_id"),
    *_required(Double, *SECONDS),
    *_optional(Double, *BILLED),
)
# The part of `daily_usage` that is of Spark runs, kept as long as they are.
daily_runs = _keyed(
    "census_daily_runs",
    ("day_id", "run_id", "owner_id", "class_id"),
    *_required(Double, *SECONDS),
    *_optional(Double, *BILLED),
)
daily_measurements = _keyed(
    "census_daily_measurements",
    ("day_id", "owner_id"),
    *_required(Integer, "sample_count"),
    *_required(Double, *MEASURED),
)
run_measurements = _keyed(
    "census_run_measurements", ("run_id",), *_required(Integer, "sample_count"), *_required(Double, *MEASURED)
)
daily_nodes = _keyed(
    "census_daily_nodes", ("day_id", "class_id"), *_required(BigInteger, "seconds", "seconds_estimated")
)
daily_quotas = _keyed(
    "census_daily_quotas",
    ("day_id", "quota_id"),
    *_required(BigInteger, "hard"),
    *_optional(BigInteger, "peak_used"),
)


MIB = 2**20


VANISHED = "VANISHED"  # The state of a run that was gone before any snapshot saw it finish.
