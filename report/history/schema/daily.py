"""The calendar, and the figures that are kept for each day."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    Index,
    Integer,
    Text,
)

from report.history.schema.columns import (
    BILLED,
    cluster_table,
    keyed_table,
    optional,
    required,
    seconds_columns,
)

# Each cluster's calendar, in the database's time zone.
days = cluster_table(
    "census_days",
    *required(Date, "day"),
    *required(BigInteger, "starts_at", "ends_at"),
    *required(Boolean, "sealed"),
    *required(Integer, "measured_count"),  # The number of whole snapshots with pod metrics.
    *optional(Boolean, "restarts_counted"),  # It is NULL for the days of a release that did not count them.
    Index("census_days_start", "cluster_id", "starts_at", unique=True),
)
# The final usage of each sealed day. For other days, the views work it out from lifetimes.
daily_usage = keyed_table(
    "census_daily_usage", ("day_id", "owner_id", "class_id"), *seconds_columns(), *optional(Double, *BILLED)
)
Index("census_daily_usage_class", daily_usage.c.day_id, daily_usage.c.class_id)
# The part of `daily_usage` that belongs to Spark runs. It is pruned together with the runs.
daily_runs = keyed_table(
    "census_daily_runs",
    ("day_id", "run_id", "owner_id", "class_id"),
    *seconds_columns(),
    *optional(Double, *BILLED),
)
# The final node time of each sealed day.
daily_nodes = keyed_table(
    "census_daily_nodes", ("day_id", "class_id"), *required(BigInteger, "seconds", "seconds_estimated")
)
# The final size over time of each owner's volumes on each sealed day.
daily_volumes = keyed_table(
    "census_daily_volumes",
    ("day_id", "owner_id"),
    Column("storage_class", Text, primary_key=True),
    *required(Double, "gib_seconds"),
)
# How many workloads first appeared in a namespace on a day, and in how many of its snapshots.
daily_new_workloads = keyed_table(
    "census_daily_new_workloads",
    ("day_id",),
    Column("namespace", Text, primary_key=True),
    *required(BigInteger, "workload_count", "snapshot_count"),
)
# Each NodePool's last limit and highest provisioned capacity of the day, in the scheduler's units.
daily_node_pools = keyed_table(
    "census_daily_node_pools",
    ("day_id",),
    *(Column(key, Text, primary_key=True) for key in ("node_pool", "resource")),
    *optional(BigInteger, "hard"),
    *required(BigInteger, "peak"),
)
# Each quota's last limit and highest use on each day.
daily_quotas = keyed_table(
    "census_daily_quotas",
    ("day_id", "quota_id"),
    *required(BigInteger, "hard"),
    *optional(BigInteger, "peak_used"),
)
# How often each container of a workload restarted or ran out of memory on each day. `role` is empty outside Spark.
daily_failures = keyed_table(
    "census_daily_failures",
    ("day_id", "owner_id"),
    *(Column(key, Text, primary_key=True) for key in ("container", "role")),
    *required(BigInteger, "restart_count", "oom_kill_count", "heap_exhaustion_count"),
    *required(BigInteger, "crash_loop_restart_count"),  # The restarts that were part of a crash loop.
    *optional(BigInteger, "memory_limit_bytes"),  # The highest limit at which it ran out of memory.
)
