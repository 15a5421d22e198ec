"""The history's tables. They are internal: users query the views, and a change here needs a migration.

Hours come from lifetimes, and are copied into the daily tables when a day is sealed. Samples serve only peaks
and charts. A new table that grows with time also needs a step in `retention`.

Keys and times (seconds since the epoch) are integers, and repeated text is stored once, which keeps a year of
history small. Only `cluster_id` is a foreign key, since any other would need an index on the largest tables
for pruning to stay fast. Stored names never change, so a few differ from the code's: the column `sure_from` is
`Lifetime.observed_from`, for example. `Cluster.mutable_from` is derived, and has no column.
"""

from typing import Any

from sqlalchemy import (
    JSON,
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

from report.history.figures import ADDED_FIGURES, FIGURES

metadata = MetaData()

MIB = 2**20
VANISHED = "VANISHED"  # The state of a run that was gone before any snapshot saw it finish.

# These groups of columns are shared by several tables.
SIZE = (
    "cpu_request_millis",
    "cpu_limit_millis",
    "memory_request_bytes",
    "memory_limit_bytes",
    "ephemeral_request_bytes",
    "ephemeral_limit_bytes",
    "gpu_request",
)
SECONDS = tuple(figure.seconds for figure in FIGURES)
# What is charged for, in the units of SECONDS. It is NULL where it equals the request.
BILLED = ("cpu_billed", "memory_billed", "gpu_billed")
ROLLED_UP = (
    "pod_count",
    "cpu_request_millis",
    "memory_request_bytes",
    "gpu_request",
    "cpu_usage_millis",
    "memory_usage_mib",
)
# Efficiency is `compared` / `requested`. Both count only the pods that have metrics and a request.
SAMPLED_USAGE = (
    "cpu_usage_millis",
    "cpu_compared_millis",
    "cpu_requested_millis",
    "memory_usage_mib",
    "memory_compared_mib",
    "memory_requested_mib",
)
MEASURED = tuple(
    f"{name}_{figure}" for name in ("cpu", "memory") for figure in ("used", "compared", "requested", "peak")
)


def _cluster_table(name: str, *items: Any) -> Table:
    """Define a table whose rows have an id and belong to one cluster, so that clusters share no locks."""
    key = Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    cluster = Column("cluster_id", Integer, ForeignKey("census_clusters.id"), nullable=False)
    return Table(name, metadata, key, cluster, *items)


def _keyed_table(name: str, keys: tuple[str, ...], *columns: Column[Any]) -> Table:
    """Define a table whose primary key is made of integer columns."""
    key_columns = (Column(key, BigInteger, primary_key=True, autoincrement=False) for key in keys)
    return Table(name, metadata, *key_columns, *columns, sqlite_with_rowid=False)


def _rule_table(name: str, subject: tuple[str, ...], *columns: Column[Any]) -> Table:
    """Define a table of dated rules. One subject's rules never overlap, and unused subject text is empty."""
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


def _seconds_columns() -> list[Column[Any]]:
    """Define requests over time. They are integers in doubles: exact for any real cluster, and no sum overflows."""
    return [Column(figure.seconds, Double, nullable=figure in ADDED_FIGURES) for figure in FIGURES]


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


# Values that apply to the entire database, such as its time zone.
database_metadata = Table(
    "census_facts", metadata, Column("name", Text, primary_key=True), *_required(Text, "value")
)
# Each cluster's identity, and how far its history has got. `Cluster` explains the columns.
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
    *_optional(JSON(none_as_null=True), "absences"),
    *_optional(BigInteger, "default_retention_from"),
)
# When each snapshot was taken, and how much of the cluster it could read.
snapshots = _cluster_table(
    "census_snapshots",
    *_required(BigInteger, "taken_at"),
    *_required(Boolean, "complete", "whole"),
    *_optional(Integer, "node_count", "pod_count"),
    Index("census_snapshots_time", "cluster_id", "taken_at", unique=True),
)
# The ranges of time in which whole snapshots followed each other without a gap.
coverage = _keyed_table("census_coverage", ("cluster_id", "started_at"), *_required(BigInteger, "ended_at"))
# The ranges of time in which no change of a kind was missed.
watched = _cluster_table(
    "census_watched",
    *_required(Text, "resource"),
    *_required(BigInteger, "started_at", "ended_at"),
    Index("census_watched_end", "cluster_id", "ended_at"),
)
# The change log, which the next snapshot empties. It can begin before its cluster has a row.
change_batches = Table(
    "census_change_batches",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    *_required(LargeBinary, "payload"),
)
# Each cluster's latest snapshot report, in the format that `latest_cache` describes.
latest = Table(
    "census_latest",
    metadata,
    Column("cluster_id", Integer, primary_key=True, autoincrement=False),
    *_required(LargeBinary, "payload"),
)
# The outbox: the period reports that were published, and the state of each recipient's email.
publications = Table(
    "census_publications",
    metadata,
    Column("folder", Text, primary_key=True),
    *_required(Boolean, "final"),
    *_optional(Integer, "revision"),  # It is NULL until the job has read the number from the output.
    *_optional(BigInteger, "checked_change_id"),  # The last change that the statement was compared with.
)
# Which teams have their statement of a period, and from which version of its report.
team_publications = Table(
    "census_team_publications",
    metadata,
    Column("folder", Text, primary_key=True),
    *_required(Boolean, "final", "complete"),  # It is complete if no team was left out.
    *_required(Integer, "revision"),
    *_required(Text, "checksum"),
    *_required(JSON, "teams"),
)
emails = Table(
    "census_mails",
    metadata,
    *(Column(key, Text, primary_key=True) for key in ("folder", "list_name", "recipient")),
    *_required(Text, "state"),  # It is an `outbox.EmailState`.
    *_required(BigInteger, "changed_at"),
)

# Team rules, prices, and the currency and weights come from the settings, and are applied on reading.
team_rules = _rule_table("census_corrections", ("alias", "namespace", "workload"), *_required(Text, "team"))
# The overrides that apply to a stored name through a pattern or a former name. They follow from `team_rules`.
override_matches = _rule_table(
    "census_override_matches", ("namespace", "workload", "former_name"), *_required(Text, "team")
)
prices = _rule_table(
    "census_prices",
    ("kind", "instance_type", "capacity_type", "pool", "zone", "os"),
    *_optional(Double, "hourly", "core_hour", "gib_hour", "gpu_hour"),
)
pricing_configs = _keyed_table(
    "census_terms",
    ("cluster_id",),
    *_required(Text, "currency", "checksum"),
    *_required(Double, "cpu_weight", "memory_weight", "gpu_weight"),
    *_required(Boolean, "spread_shared", "spread_idle"),
    *_optional(Boolean, "idle_by_pool"),
)
# An invoice covers a month. `nodes` is what the cluster's nodes cost in it, if the invoice says so.
invoices = _rule_table("census_invoices", (), *_optional(Double, "nodes"))
invoice_items = _rule_table("census_invoice_items", ("name", "team"), *_required(Double, "amount"))
# The retention settings that were given. `days` is NULL for forever.
retention = _keyed_table(
    "census_retention",
    ("cluster_id",),
    Column("setting", Text, primary_key=True),
    *_optional(Integer, "days"),
)
# What may have changed the figures of sealed days. `changes.Change` explains the columns.
changes = _cluster_table(
    "census_changes",
    *_required(BigInteger, "changed_at", "starts_at", "ends_at"),
    *_required(Text, "reason"),
    *_required(Boolean, "revises"),
    *_optional(Text, "setting", "source"),
)
# Every value that a stored setting has had, with the ids of the changes that added and removed it.
setting_entries = _cluster_table(
    "census_setting_entries",
    *_required(Text, "setting", "subject", "field", "value"),
    *_required(BigInteger, "starts_at", "ends_at"),
    *_optional(Double, "amount"),
    *_optional(BigInteger, "added_by", "removed_by"),
)
# Each namespace's last known team, for snapshots that cannot read the namespace.
namespace_teams = _keyed_table(
    "census_namespace_teams",
    ("cluster_id",),
    Column("namespace", Text, primary_key=True),
    *_required(Text, "team"),
)

# Dimension tables hold each distinct row once. `DimensionTables` looks rows up by the first column given.
namespaces = _cluster_table(
    "census_namespaces",
    *_required(Text, "namespace"),
    Index("census_namespaces_name", "cluster_id", "namespace"),
)
# An owner is a workload together with its namespace and the team that its labels named.
owners = _cluster_table(
    "census_owners",
    *_required(Text, "workload", "workload_kind", "namespace", "team"),
    *_optional(Text, "former_name"),  # Another name by which an override can refer to the workload.
    Index("census_owners_name", "cluster_id", "workload"),
)
sizes = _cluster_table(
    "census_sizes",
    *_optional(BigInteger, *SIZE),
    *_optional(Text, "extended_requests"),
    *_optional(Double, "devices"),  # Its physical accelerators. It is NULL where that is `gpu_request`.
    Index("census_sizes_cpu", "cluster_id", "cpu_request_millis"),
)
# Nodes of one class cost the same, so daily figures are kept by class and not by node.
node_classes = _cluster_table(
    "census_node_classes",
    *_required(Boolean, "is_virtual"),
    *_optional(Text, "pool", "instance_type", "capacity_type"),
    *_optional(BigInteger, "cpu_allocatable_millis", "memory_allocatable_bytes", "gpu_allocatable"),
    *_optional(Text, "zone", "os"),  # `os` is NULL for Linux.
    *_optional(Double, "devices"),  # Its physical accelerators. It is NULL where that is `gpu_allocatable`.
    # Each is true or NULL. A class that stands for a pool has no nodes: it places estimated pods in that pool.
    *_optional(Boolean, "unsized_devices", "is_autopilot", "stands_for_pool", "is_stopped"),
)
nodes = _cluster_table(
    "census_nodes",
    *_required(Text, "node"),
    *_required(BigInteger, "class_id"),
    *_optional(Text, "zone"),
    *_optional(BigInteger, "ephemeral_allocatable_bytes", "pod_allocatable"),
    Index("census_nodes_name", "cluster_id", "node"),
)
quotas = _cluster_table(
    "census_quotas",
    *_required(Text, "namespace", "quota", "resource", "unit"),
    *_optional(Text, "scope"),
    Index("census_quotas_name", "cluster_id", "namespace"),
)

# The figures of each node and namespace at each snapshot, and their means and peaks for each hour.
node_samples = _keyed_table(
    "census_node_samples",
    ("snapshot_id", "node_id"),
    *_optional(Boolean, "ready", "cordoned"),
    *_optional(Text, "conditions", "extended_requests"),
    *_optional(Integer, "pod_count", "unreadable_pod_count"),
    *_optional(BigInteger, *SIZE, *SAMPLED_USAGE),
)
namespace_samples = _keyed_table(
    "census_namespace_samples",
    ("snapshot_id", "namespace_id"),
    *_optional(Text, "extended_requests"),
    *_optional(Integer, "pod_count", "unreadable_pod_count", "pending_pod_count"),
    *_optional(BigInteger, *SIZE, "pending_cpu_millis", "pending_memory_bytes", "pending_gpu"),
    *_optional(BigInteger, "unlaunched_cpu_millis", "unlaunched_memory_bytes", "unlaunched_gpu"),
    *_required(Text, "team"),
    *_optional(BigInteger, "measured_pod_count", *SAMPLED_USAGE),
)
node_hours = _keyed_table("census_node_hours", ("cluster_id", "hour", "node_id"), *_roll_up_columns())
namespace_hours = _keyed_table(
    "census_namespace_hours", ("cluster_id", "hour", "namespace_id"), *_roll_up_columns()
)

# The time for which each pod and node existed. `report.accounting.lifetimes` explains the columns.
pod_lifetimes = _cluster_table(
    "census_pod_lifetimes",
    *_optional(Text, "uid", "pod"),  # An estimated Spark pod has no UID, and maybe no name.
    *_required(BigInteger, "owner_id", "size_id", "node_id"),
    *_optional(BigInteger, "run_id", "provisioned_size_id"),
    *_optional(Text, "role"),
    *_lifetime_columns(),
    *_optional(BigInteger, "pending_seconds"),  # Only a pod's first lifetime has it.
    *_optional(Text, "end_reason"),  # Only its last has it. It is an `outcomes.EndReason`.
    Index("census_pod_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_pod_lifetimes_uid", "uid"),
)
# This is text because an Index with a condition would import both databases' dialects in every run.
_RUN_INDEX = "CREATE INDEX census_pod_lifetimes_run ON census_pod_lifetimes (run_id) WHERE run_id IS NOT NULL"
event.listen(
    pod_lifetimes, "after_create", lambda _table, connection, **_: connection.exec_driver_sql(_RUN_INDEX)
)
node_lifetimes = _cluster_table(
    "census_node_lifetimes",
    *_required(Text, "uid"),
    *_required(BigInteger, "node_id"),
    *_lifetime_columns(),
    *_optional(Text, "instance_id"),  # Only a node on EC2 has one.
    Index("census_node_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_node_lifetimes_uid", "uid"),
)
# A volume has a row for each owner that shares it. `handle` is the provider's id of the disk.
volume_lifetimes = _cluster_table(
    "census_volume_lifetimes",
    *_required(Text, "uid", "storage_class"),
    *_required(BigInteger, "owner_id", "size_bytes"),
    *_optional(Text, "handle"),
    *_lifetime_columns(),
    Index("census_volume_lifetimes_end", "cluster_id", "ended_at"),
    Index("census_volume_lifetimes_uid", "uid"),
)
# Each run of a Spark application. `run_id` is Spark's id here, but refers to `id` in the other tables.
runs = _cluster_table(
    "census_runs",
    *_required(Text, "run_id", "namespace", "name", "state"),
    *_required(BigInteger, "owner_id", "started_at", "ended_at"),
    *_required(Boolean, "end_recorded", "estimated"),
    *_optional(Integer, "executor_delay"),  # Seconds from the driver's binding to its first executor's.
    *_seconds_columns(),  # The usage of those of its pod lifetimes that were pruned.
    *_optional(Text, "cr_uid"),  # The attempts of one application share it.
    *_optional(Integer, "attempt"),
    *_optional(Boolean, "retried"),  # It failed, and the operator submitted the application again.
    # The longest that a pod was seen waiting for a node. One that never gets a node has no lifetime.
    *_optional(BigInteger, "driver_unbound_seconds", "executor_unbound_seconds"),
    *_optional(
        Text, "pending_executors"
    ),  # Their names, separated by spaces, until the run has its estimates.
    Index("census_runs_end", "cluster_id", "ended_at"),
    Index("census_runs_id", "run_id"),
)

# Each cluster's calendar, in the database's time zone.
days = _cluster_table(
    "census_days",
    *_required(Date, "day"),
    *_required(BigInteger, "starts_at", "ends_at"),
    *_required(Boolean, "sealed"),
    *_required(Integer, "measured_count"),  # The number of whole snapshots with pod metrics.
    *_optional(Boolean, "restarts_counted"),  # It is NULL for the days of a release that did not count them.
    Index("census_days_start", "cluster_id", "starts_at", unique=True),
)
# The final usage of each sealed day. For other days, the views work it out from lifetimes.
daily_usage = _keyed_table(
    "census_daily_usage", ("day_id", "owner_id", "class_id"), *_seconds_columns(), *_optional(Double, *BILLED)
)
Index("census_daily_usage_class", daily_usage.c.day_id, daily_usage.c.class_id)
# The part of `daily_usage` that belongs to Spark runs. It is pruned together with the runs.
daily_runs = _keyed_table(
    "census_daily_runs",
    ("day_id", "run_id", "owner_id", "class_id"),
    *_seconds_columns(),
    *_optional(Double, *BILLED),
)
# Running sums and peaks of real usage, in millicores and MiB, for each day and owner and for each run.
daily_measurements = _keyed_table(
    "census_daily_measurements",
    ("day_id", "owner_id"),
    *_required(Integer, "sample_count"),
    *_required(Double, *MEASURED),
    # The samples of Spark executors. With 0, only a driver was measured. It is NULL for other workloads.
    *_optional(BigInteger, "executor_count"),
)
run_measurements = _keyed_table(
    "census_run_measurements",
    ("run_id",),
    *_required(Integer, "sample_count"),
    *_required(Double, *MEASURED),
    *_optional(BigInteger, "executor_count"),
)
# The final node time of each sealed day.
daily_nodes = _keyed_table(
    "census_daily_nodes", ("day_id", "class_id"), *_required(BigInteger, "seconds", "seconds_estimated")
)
# The cloud's list price for an hour of one node, as the mean over the time that the class's nodes ran that day.
list_prices = _keyed_table(
    "census_list_prices", ("day_id", "class_id"), *_required(Double, "hourly"), *_optional(Text, "currency")
)
# What the cloud's bill charged each day. The unbilled seconds are those of the nodes or volumes that it lacks.
billed_nodes = _keyed_table(
    "census_billed_nodes",
    ("day_id", "class_id"),
    *_required(Double, "cost", "unbilled_seconds"),
    *_optional(Text, "currency"),
)
billed_volumes = _keyed_table(
    "census_billed_volumes",
    ("day_id",),
    Column("storage_class", Text, primary_key=True),
    *_required(Double, "cost", "unbilled_gib_seconds"),
    *_optional(Text, "currency"),
)
billed_items = _keyed_table(
    "census_billed_items",
    ("day_id",),
    Column("name", Text, primary_key=True),
    *_required(Double, "cost"),
    *_optional(Text, "currency"),
)
# The final size over time of each owner's volumes on each sealed day.
daily_volumes = _keyed_table(
    "census_daily_volumes",
    ("day_id", "owner_id"),
    Column("storage_class", Text, primary_key=True),
    *_required(Double, "gib_seconds"),
)
# The days that the bill has reached, with what it charges for time in which the resources were not the cluster's.
billed_days = _keyed_table(
    "census_billed_days", ("day_id",), *_required(Double, "unallocated"), *_required(Text, "currency")
)
# The nodes that the bill lacks on those days. A row without names stands for all nodes without an instance ID.
unbilled_nodes = _keyed_table(
    "census_unbilled_nodes",
    ("day_id",),
    *(Column(key, Text, primary_key=True) for key in ("instance_id", "node")),
    *_required(BigInteger, "seconds"),
)
# The instances and volumes of each sealed day that can still be restated. An instance's amount is in seconds, and
# it has no storage class. A volume's amount is in GiB-seconds, and its class_id is 0.
daily_identities = _keyed_table(
    "census_daily_identities",
    ("day_id", "class_id"),
    *(Column(key, Text, primary_key=True) for key in ("storage_class", "resource")),
    *_required(Text, "name"),
    *_required(BigInteger, "started_at", "ended_at"),
    *_required(Double, "amount", "observed_seconds"),
)
# These three hold what AWS has said, for all clusters. `Quote`, `DeliveryState` and `BilledMonth` explain them.
price_quotes = Table(
    "census_price_quotes",
    metadata,
    Column("spot", Boolean, primary_key=True),
    *(Column(key, Text, primary_key=True) for key in ("region", "location", "instance_type", "os")),
    *_required(BigInteger, "asked_at"),
    *_optional(BigInteger, "answered_at"),
    *_required(JSON, "prices"),
    *_optional(Text, "error"),
)
bill_deliveries = Table(
    "census_bill_deliveries",
    metadata,
    Column("name", Text, primary_key=True),
    *_required(Text, "version", "resources"),
    *_required(BigInteger, "resources_from", "resources_until"),
    *_optional(LargeBinary, "progress"),
    *_optional(Text, "error"),
)
bill_months = Table(
    "census_bill_months",
    metadata,
    Column("starts_at", BigInteger, primary_key=True, autoincrement=False),
    *_required(BigInteger, "reach"),
    *_required(BigInteger, "matched_until"),  # The days up to here were sealed when they were matched.
    *_required(Text, "currency"),
    *_required(LargeBinary, "lines"),
)
# Each quota's last limit and highest use on each day.
# How many workloads first appeared in a namespace on a day, and in how many of its snapshots.
daily_new_workloads = _keyed_table(
    "census_daily_new_workloads",
    ("day_id",),
    Column("namespace", Text, primary_key=True),
    *_required(BigInteger, "workload_count", "snapshot_count"),
)
# Each NodePool's last limit and highest provisioned capacity of the day, in the scheduler's units.
daily_node_pools = _keyed_table(
    "census_daily_node_pools",
    ("day_id",),
    *(Column(key, Text, primary_key=True) for key in ("node_pool", "resource")),
    *_optional(BigInteger, "hard"),
    *_required(BigInteger, "peak"),
)
daily_quotas = _keyed_table(
    "census_daily_quotas",
    ("day_id", "quota_id"),
    *_required(BigInteger, "hard"),
    *_optional(BigInteger, "peak_used"),
)
# How often each container of a workload restarted or ran out of memory on each day. `role` is empty outside Spark.
daily_failures = _keyed_table(
    "census_daily_failures",
    ("day_id", "owner_id"),
    *(Column(key, Text, primary_key=True) for key in ("container", "role")),
    *_required(BigInteger, "restart_count", "oom_kill_count", "heap_exhaustion_count"),
    *_required(BigInteger, "crash_loop_restart_count"),  # The restarts that were part of a crash loop.
    *_optional(BigInteger, "memory_limit_bytes"),  # The highest limit at which it ran out of memory.
)
# How far the failures of one pod's container have been added to `daily_failures`, so that none counts twice.
container_marks = _keyed_table(
    "census_container_marks",
    ("cluster_id",),
    *(Column(key, Text, primary_key=True) for key in ("uid", "container")),
    *_required(BigInteger, "restart_count", "last_exit_at", "marked_at"),
)

# Each distinct way in which a workload has declared a container. `spec` is an `advice.evidence.ContainerSpec`.
containers = _cluster_table(
    "census_containers",
    *_required(BigInteger, "owner_id"),
    *_required(Text, "container", "role", "spec"),
    Index("census_containers_owner", "cluster_id", "owner_id"),
)
# What single pods used of each container on each day. `advice.evidence.DailyEvidence` explains the columns.
daily_evidence = _keyed_table(
    "census_daily_evidence",
    ("day_id", "container_id"),
    *_required(BigInteger, "seen_at", "newest_pod_at", "pod_count", "fewest_pods", "autoscaling"),
    *_required(BigInteger, "snapshot_count", "sample_count", "idle_count", "run_count"),
    *_required(BigInteger, "cpu_p90_millis", "cpu_peak_millis", "memory_peak_mib"),
)
# What is needed to add samples to `daily_evidence`. Only the last two days are kept.
cpu_histograms = _keyed_table(
    "census_cpu_histograms",
    ("day_id", "container_id"),
    *_required(LargeBinary, "counts"),
    *_required(BigInteger, "newest_run_at"),
)
# The latest `advice.placement.PlacementRules` of each workload and Spark role that has had any.
placement_rules = _keyed_table(
    "census_placement_rules",
    ("cluster_id",),
    *(Column(key, Text, primary_key=True) for key in ("namespace", "kind", "name", "role")),
    *_required(Text, "rules"),
)
