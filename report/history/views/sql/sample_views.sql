{% from "columns.sql" import ALLOCATABLE, CLASS, SIZE %}
{# A sum that does not fit 64 bits is unknown. On PostgreSQL it would otherwise fail every query of the view. #}
{% macro sum_or_null(first, second, third) %}
CASE WHEN {{ first }} <= {{ 2 ** 63 - 1 }} - {{ second }} - {{ third }}
    THEN {{ first }} + {{ second }} + {{ third }} END
{%- endmacro %}
{% set USED %}
CAST(cpu_usage_millis AS FLOAT8) / 1000 AS cpu_usage_cores,
CAST(memory_usage_mib AS FLOAT8) * 1048576 AS memory_usage_bytes,
CAST(cpu_compared_millis AS FLOAT8) / NULLIF(cpu_requested_millis, 0) AS cpu_efficiency,
CAST(memory_compared_mib AS FLOAT8) / NULLIF(memory_requested_mib, 0) AS memory_efficiency
{%- endset %}
{% set ROLLED_UP %}
sample_count, pod_count_mean AS mean_pod_count, pod_count_peak AS peak_pod_count,
CAST(cpu_request_millis_mean AS FLOAT8) / 1000 AS mean_cpu_request_cores,
CAST(cpu_request_millis_peak AS FLOAT8) / 1000 AS peak_cpu_request_cores,
memory_request_bytes_mean AS mean_memory_request_bytes, memory_request_bytes_peak AS peak_memory_request_bytes,
gpu_request_mean AS mean_gpu_request, gpu_request_peak AS peak_gpu_request,
CAST(cpu_usage_millis_mean AS FLOAT8) / 1000 AS mean_cpu_usage_cores,
CAST(cpu_usage_millis_peak AS FLOAT8) / 1000 AS peak_cpu_usage_cores,
CAST(memory_usage_mib_mean AS FLOAT8) * 1048576 AS mean_memory_usage_bytes,
CAST(memory_usage_mib_peak AS FLOAT8) * 1048576 AS peak_memory_usage_bytes
{%- endset %}
{% set MEASURED %}
SUM(sample_count) AS sample_count,
SUM(cpu_used) / SUM(sample_count) / 1000 AS mean_cpu_usage_cores,
ROUND(SUM(memory_used) / SUM(sample_count) * 1048576) AS mean_memory_usage_bytes,
MAX(cpu_peak) / 1000 AS peak_cpu_usage_cores, MAX(memory_peak) * 1048576 AS peak_memory_usage_bytes,
CASE WHEN SUM(executor_count) = 0 THEN NULL ELSE SUM(cpu_compared) / NULLIF(SUM(cpu_requested), 0) END
    AS cpu_efficiency,
CASE WHEN SUM(executor_count) = 0 THEN NULL ELSE SUM(memory_compared) / NULLIF(SUM(memory_requested), 0) END
    AS memory_efficiency
{%- endset %}

-- These views show what snapshots sampled. Hours and cost never come from them.
CREATE OR REPLACE VIEW snapshots AS
SELECT cluster.name AS cluster, to_timestamp(taken_at) AS taken_at, complete, whole, node_count, pod_count
FROM census_snapshots AS snapshot
JOIN census_clusters AS cluster ON cluster.id = snapshot.cluster_id;

CREATE OR REPLACE VIEW node_history AS
SELECT cluster.name AS cluster, to_timestamp(snapshot.taken_at) AS taken_at, node.node, node.zone,
    {{ CLASS }},
    sample.ready, sample.cordoned, sample.conditions, sample.pod_count, sample.unreadable_pod_count,
    {{ SIZE }},
    {{ ALLOCATABLE }}, node.ephemeral_allocatable_bytes, node.pod_allocatable,
    CAST(CASE WHEN cpu_allocatable_millis - cpu_request_millis IS NULL THEN NULL
        WHEN cordoned OR cpu_request_millis > cpu_allocatable_millis THEN 0
        ELSE cpu_allocatable_millis - cpu_request_millis END AS FLOAT8) / 1000 AS cpu_free_cores,
    CASE WHEN memory_allocatable_bytes - memory_request_bytes IS NULL THEN NULL
        WHEN cordoned OR memory_request_bytes > memory_allocatable_bytes THEN 0
        ELSE memory_allocatable_bytes - memory_request_bytes END AS memory_free_bytes,
    CAST(cpu_request_millis AS FLOAT8) / NULLIF(cpu_allocatable_millis, 0) AS cpu_request_fraction,
    CAST(cpu_limit_millis AS FLOAT8) / NULLIF(cpu_allocatable_millis, 0) AS cpu_limit_fraction,
    CAST(memory_request_bytes AS FLOAT8) / NULLIF(memory_allocatable_bytes, 0) AS memory_request_fraction,
    CAST(memory_limit_bytes AS FLOAT8) / NULLIF(memory_allocatable_bytes, 0) AS memory_limit_fraction,
    CAST(ephemeral_request_bytes AS FLOAT8) / NULLIF(ephemeral_allocatable_bytes, 0) AS ephemeral_request_fraction,
    CAST(ephemeral_limit_bytes AS FLOAT8) / NULLIF(ephemeral_allocatable_bytes, 0) AS ephemeral_limit_fraction,
    CAST(gpu_request AS FLOAT8) / NULLIF(gpu_allocatable, 0) AS gpu_request_fraction,
    CAST(sample.pod_count AS FLOAT8) / NULLIF(pod_allocatable, 0) AS pod_fraction,
    {{ USED }},
    CAST(cpu_usage_millis AS FLOAT8) / NULLIF(cpu_allocatable_millis, 0) AS cpu_usage_fraction,
    CAST(memory_usage_mib AS FLOAT8) * 1048576 / NULLIF(memory_allocatable_bytes, 0) AS memory_usage_fraction
FROM census_node_samples AS sample
JOIN census_snapshots AS snapshot ON snapshot.id = sample.snapshot_id
JOIN census_clusters AS cluster ON cluster.id = snapshot.cluster_id
JOIN census_nodes AS node ON node.id = sample.node_id
JOIN census_node_classes AS class ON class.id = node.class_id;

CREATE OR REPLACE VIEW namespace_history AS
SELECT cluster.name AS cluster, to_timestamp(snapshot.taken_at) AS taken_at, namespace.namespace,
    sample.pod_count, sample.unreadable_pod_count,
    {{ SIZE }},
    pending_pod_count,
    CAST(pending_cpu_millis AS FLOAT8) / 1000 AS pending_cpu_cores, pending_memory_bytes, pending_gpu,
    CAST(unlaunched_cpu_millis AS FLOAT8) / 1000 AS unlaunched_cpu_cores, unlaunched_memory_bytes, unlaunched_gpu,
    (CAST(cpu_request_millis AS FLOAT8) + pending_cpu_millis + unlaunched_cpu_millis) / 1000 AS committed_cpu_cores,
    {{ sum_or_null("memory_request_bytes", "pending_memory_bytes", "unlaunched_memory_bytes") }} AS committed_memory_bytes,
    {{ sum_or_null("gpu_request", "pending_gpu", "unlaunched_gpu") }} AS committed_gpu,
    COALESCE(by_alias.team, by_match.team, by_namespace.team, sample.team) AS team,
    {{ USED }}, measured_pod_count,
    CAST(CASE WHEN cpu_requested_millis > 0 THEN GREATEST(cpu_requested_millis - cpu_compared_millis, 0) END
        AS FLOAT8) / 1000 AS cpu_unused_cores,
    CAST(CASE WHEN memory_requested_mib > 0 THEN GREATEST(memory_requested_mib - memory_compared_mib, 0) END
        AS FLOAT8) * 1048576 AS memory_unused_bytes
FROM census_namespace_samples AS sample
JOIN census_snapshots AS snapshot ON snapshot.id = sample.snapshot_id
JOIN census_clusters AS cluster ON cluster.id = snapshot.cluster_id
JOIN census_namespaces AS namespace ON namespace.id = sample.namespace_id
LEFT JOIN census_override_matches AS by_match ON by_match.cluster_id = namespace.cluster_id
    AND by_match.namespace = namespace.namespace AND by_match.workload = '' AND by_match.former_name = ''
    AND by_match.starts_at <= snapshot.taken_at AND snapshot.taken_at < by_match.ends_at
LEFT JOIN census_corrections AS by_namespace ON by_namespace.cluster_id = namespace.cluster_id
    AND by_namespace.alias = '' AND by_namespace.namespace = namespace.namespace AND by_namespace.workload = ''
    AND by_namespace.starts_at <= snapshot.taken_at AND snapshot.taken_at < by_namespace.ends_at
LEFT JOIN census_corrections AS by_alias ON by_alias.cluster_id = namespace.cluster_id
    AND by_alias.alias = COALESCE(by_match.team, by_namespace.team, sample.team)
    AND by_alias.namespace = '' AND by_alias.workload = ''
    AND by_alias.starts_at <= snapshot.taken_at AND snapshot.taken_at < by_alias.ends_at;

CREATE OR REPLACE VIEW hourly_nodes AS
SELECT cluster.name AS cluster, to_timestamp(hourly.hour) AS hour, node.node,
    {{ CLASS }},
    {{ ALLOCATABLE }},
    {{ ROLLED_UP }}
FROM census_node_hours AS hourly
JOIN census_clusters AS cluster ON cluster.id = hourly.cluster_id
JOIN census_nodes AS node ON node.id = hourly.node_id
JOIN census_node_classes AS class ON class.id = node.class_id;

CREATE OR REPLACE VIEW hourly_namespaces AS
SELECT cluster.name AS cluster, to_timestamp(hourly.hour) AS hour, namespace.namespace,
    {{ ROLLED_UP }}
FROM census_namespace_hours AS hourly
JOIN census_clusters AS cluster ON cluster.id = hourly.cluster_id
JOIN census_namespaces AS namespace ON namespace.id = hourly.namespace_id;

CREATE OR REPLACE VIEW daily_quotas AS
SELECT cluster.name AS cluster, day.day, quota.namespace, quota.quota, quota.scope, quota.resource, quota.unit,
    CAST(daily.hard AS FLOAT8) / CASE quota.unit WHEN 'cores' THEN 1000 ELSE 1 END AS hard,
    CAST(daily.peak_used AS FLOAT8) / CASE quota.unit WHEN 'cores' THEN 1000 ELSE 1 END AS peak_used
FROM census_daily_quotas AS daily
JOIN census_quotas AS quota ON quota.id = daily.quota_id
JOIN census_days AS day ON day.id = daily.day_id
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id;

CREATE OR REPLACE VIEW daily_node_pools AS
SELECT cluster.name AS cluster, day.day, daily.node_pool, daily.resource,
    CAST(daily.hard AS FLOAT8) / CASE daily.resource WHEN 'cpu' THEN 1000 ELSE 1 END AS hard,
    CAST(daily.peak AS FLOAT8) / CASE daily.resource WHEN 'cpu' THEN 1000 ELSE 1 END AS peak
FROM census_daily_node_pools AS daily
JOIN census_days AS day ON day.id = daily.day_id
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id;

CREATE OR REPLACE VIEW daily_real_usage AS
SELECT cluster.name AS cluster, day.day, owner.namespace, owner.workload_kind, owner.workload,
    {{ MEASURED }}
FROM census_daily_measurements AS measurement
JOIN census_days AS day ON day.id = measurement.day_id
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
JOIN census_owners AS owner ON owner.id = measurement.owner_id
GROUP BY cluster.name, day.day, owner.namespace, owner.workload_kind, owner.workload;

CREATE OR REPLACE VIEW spark_run_real_usage AS
SELECT cluster.name AS cluster, run.namespace, run.name, run.run_id,
    {{ MEASURED }}
FROM census_run_measurements AS measurement
JOIN census_runs AS run ON run.id = measurement.run_id
JOIN census_clusters AS cluster ON cluster.id = run.cluster_id
GROUP BY run.id, cluster.id;
