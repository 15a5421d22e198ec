{% from "seconds.sql" import node_seconds, pod_seconds, sum_pod_seconds %}
{% from "volumes.sql" import volume_seconds %}
{% set unsealed_days = "SELECT * FROM census_days WHERE NOT sealed" %}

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
    COALESCE(size.devices, CAST(size.gpu_request AS FLOAT8)) AS gpus,
    CAST(provisioned.cpu_request_millis AS FLOAT8) AS provisioned_cpu_millis,
    CAST(provisioned.memory_request_bytes AS FLOAT8) / 1048576 AS provisioned_memory_mib,
    lifetime.pending_seconds, lifetime.end_reason
FROM census_pod_lifetimes AS lifetime
JOIN census_clusters AS cluster ON cluster.id = lifetime.cluster_id
JOIN census_sizes AS size ON size.id = lifetime.size_id
LEFT JOIN census_sizes AS provisioned ON provisioned.id = lifetime.provisioned_size_id;

CREATE OR REPLACE VIEW census_node_spans AS
SELECT
    {{ span_columns("cluster.nodes_whole_at") }}, lifetime.uid, lifetime.instance_id
FROM census_node_lifetimes AS lifetime
JOIN census_clusters AS cluster ON cluster.id = lifetime.cluster_id;

-- These three are what census_daily_usage, census_daily_runs and census_daily_nodes will hold once a day is sealed.
-- A class_id of {{ NO_NODE }} means that the pod's node is not known, and {{ FARGATE }} means Fargate.
CREATE OR REPLACE VIEW census_unsealed_usage AS
{{ sum_pod_seconds(pod_seconds(unsealed_days), by_run=false) }};

CREATE OR REPLACE VIEW census_unsealed_runs AS
{{ sum_pod_seconds(pod_seconds(unsealed_days), by_run=true) }};

CREATE OR REPLACE VIEW census_unsealed_nodes AS
{{ node_seconds(unsealed_days) }};

-- This is what census_daily_volumes will hold.
CREATE OR REPLACE VIEW census_unsealed_volumes AS
{{ volume_seconds(unsealed_days) }};
