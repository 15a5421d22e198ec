"""What snapshots measured: samples, their roll-ups, and the evidence for advice."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    Text,
)

from report.history.schema.columns import (
    MEASURED,
    SAMPLED_USAGE,
    SIZE,
    keyed_table,
    optional,
    required,
    roll_up_columns,
)

# The figures of each node and namespace at each snapshot, and their means and peaks for each hour.
node_samples = keyed_table(
    "census_node_samples",
    ("snapshot_id", "node_id"),
    *optional(Boolean, "ready", "cordoned"),
    *optional(Text, "conditions", "extended_requests"),
    *optional(Integer, "pod_count", "unreadable_pod_count"),
    *optional(BigInteger, *SIZE, *SAMPLED_USAGE),
)
namespace_samples = keyed_table(
    "census_namespace_samples",
    ("snapshot_id", "namespace_id"),
    *optional(Text, "extended_requests"),
    *optional(Integer, "pod_count", "unreadable_pod_count", "pending_pod_count"),
    *optional(BigInteger, *SIZE, "pending_cpu_millis", "pending_memory_bytes", "pending_gpu"),
    *optional(BigInteger, "unlaunched_cpu_millis", "unlaunched_memory_bytes", "unlaunched_gpu"),
    *required(Text, "team"),
    *optional(BigInteger, "measured_pod_count", *SAMPLED_USAGE),
)
node_hours = keyed_table("census_node_hours", ("cluster_id", "hour", "node_id"), *roll_up_columns())
namespace_hours = keyed_table(
    "census_namespace_hours", ("cluster_id", "hour", "namespace_id"), *roll_up_columns()
)
# Running sums and peaks of real usage, in millicores and MiB, for each day and owner and for each run.
daily_measurements = keyed_table(
    "census_daily_measurements",
    ("day_id", "owner_id"),
    *required(Integer, "sample_count"),
    *required(Double, *MEASURED),
    # The samples of Spark executors. With 0, only a driver was measured. It is NULL for other workloads.
    *optional(BigInteger, "executor_count"),
)
run_measurements = keyed_table(
    "census_run_measurements",
    ("run_id",),
    *required(Integer, "sample_count"),
    *required(Double, *MEASURED),
    *optional(BigInteger, "executor_count"),
)
# What single pods used of each container on each day. `advice.evidence.DailyEvidence` explains the columns.
daily_evidence = keyed_table(
    "census_daily_evidence",
    ("day_id", "container_id"),
    *required(BigInteger, "seen_at", "newest_pod_at", "pod_count", "fewest_pods", "autoscaling"),
    *required(BigInteger, "snapshot_count", "sample_count", "idle_count", "run_count"),
    *required(BigInteger, "cpu_p90_millis", "cpu_peak_millis", "memory_peak_mib"),
)
# What is needed to add samples to `daily_evidence`. Only the last two days are kept.
cpu_histograms = keyed_table(
    "census_cpu_histograms",
    ("day_id", "container_id"),
    *required(LargeBinary, "counts"),
    *required(BigInteger, "newest_run_at"),
)
# The latest `advice.placement.PlacementRules` of each workload and Spark role that has had any.
placement_rules = keyed_table(
    "census_placement_rules",
    ("cluster_id",),
    *(Column(key, Text, primary_key=True) for key in ("namespace", "kind", "name", "role")),
    *required(Text, "rules"),
)
