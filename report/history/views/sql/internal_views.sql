{% from "cost_parts.sql" import covered_seconds %}

{% macro span_columns(last_whole_at) %}
lifetime.cluster_id, lifetime.node_id, started_at, ended_at, end_estimated, sure_from,
GREATEST(started_at, COALESCE(cluster.first_whole_at, cluster.first_at)) AS counted_from,
CASE ended_at WHEN {{ OPEN }} THEN COALESCE({{ last_whole_at }}, 0) ELSE ended_at END AS counted_until,
CASE ended_at WHEN {{ OPEN }} THEN COALESCE({{ last_whole_at }}, 0) ELSE seen_at END AS sure_until
{%- endmacro %}

-- A span is a lifetime with the bounds of what counts, which is nothing beyond the first and last whole snapshot.
-- From sure_from to sure_until it was observed, and the rest is estimated. An open lifetime ends at {{ OPEN }}.
CREATE OR REPLACE VIEW census_pod_spans AS
SELECT
    {{ span_columns("cluster.last_whole_at") }},
    lifetime.uid, lifetime.pod, lifetime.owner_id, lifetime.size_id, lifetime.run_id, lifetime.role,
    CAST(size.cpu_request_millis AS FLOAT8) AS cpu_millis,
    CAST(size.memory_request_bytes AS FLOAT8) / 1048576 AS memory_mib,
    COALESCE(size.devices, CAST(size.gpu_request AS FLOAT8), 0) AS gpus,
    CAST(provisioned.cpu_request_millis AS FLOAT8) AS provisioned_cpu_millis,
    CAST(provisioned.memory_request_bytes AS FLOAT8) / 1048576 AS provisioned_memory_mib,
    lifetime.pending_seconds, lifetime.end_reason, size.gpu_request IS NULL AS is_unsized
FROM census_pod_lifetimes AS lifetime
JOIN census_clusters AS cluster ON cluster.id = lifetime.cluster_id
JOIN census_sizes AS size ON size.id = lifetime.size_id
LEFT JOIN census_sizes AS provisioned ON provisioned.id = lifetime.provisioned_size_id;

-- While nodes cannot be listed, a node's seen_at is the last time that a pod was seen on it.
{% set NODE_SEEN_AT = "GREATEST(COALESCE(cluster.nodes_whole_at, 0), LEAST(seen_at, COALESCE(cluster.last_whole_at, 0)))" %}
CREATE OR REPLACE VIEW census_node_spans AS
SELECT
    {{ span_columns(NODE_SEEN_AT) }}, lifetime.uid, lifetime.instance_id
FROM census_node_lifetimes AS lifetime
JOIN census_clusters AS cluster ON cluster.id = lifetime.cluster_id;

-- The days whose figures are kept. Hours count for the `covered_seconds` of each.
CREATE OR REPLACE VIEW census_kept_days AS
SELECT day.id, day.cluster_id, cluster.name AS cluster, day.day, day.starts_at, day.ends_at, day.sealed, currency,
    {{ covered_seconds("day") }} AS covered_seconds
FROM census_days AS day JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
WHERE day.starts_at >= cluster.daily_kept_from;

-- The size of one node of each class, in millicores, MiB and physical accelerators.
CREATE OR REPLACE VIEW census_class_sizes AS
SELECT
    CAST(COALESCE(cpu_allocatable_millis, 0) AS FLOAT8) AS cpu_size,
    CAST(COALESCE(memory_allocatable_bytes, 0) AS FLOAT8) / 1048576 AS memory_size,
    COALESCE(devices, CAST(gpu_allocatable AS FLOAT8), 0) AS gpu_size,
    {{ columns("census_node_classes") }}
FROM census_node_classes;
