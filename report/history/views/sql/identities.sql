{# What matching the bill needs to know of each day. `days` is a query for id, cluster_id, starts_at and ends_at. #}
{% from "seconds.sql" import node_seconds %}
{% from "volumes.sql" import volume_seconds %}

{# Rows for census_daily_identities: each EC2 instance that ran as a node, and each EBS volume that was claimed. #}
{% macro identities(days) %}
SELECT day_id, resource, class_id, storage_class, MIN(name) AS name, MIN(since) AS started_at, MAX(until) AS ended_at,
    SUM((until - since) * size) AS amount,
    SUM(GREATEST(LEAST(until, sure_until) - GREATEST(since, sure_from), 0)) AS observed_seconds
FROM (
    SELECT day.id AS day_id, instance_id AS resource, node.class_id, '' AS storage_class, node.node AS name,
        GREATEST(counted_from, day.starts_at) AS since, LEAST(counted_until, day.ends_at) AS until,
        sure_from, sure_until, CAST(1 AS FLOAT8) AS size
    FROM ({{ days }}) AS day
    JOIN census_node_spans AS span ON span.cluster_id = day.cluster_id AND span.ended_at > day.starts_at
    JOIN census_nodes AS node ON node.id = span.node_id
    WHERE instance_id IS NOT NULL AND node.class_id IN ({{ running_classes() }})
    UNION ALL
    SELECT day.id, LOWER(handle), 0, storage_class, '',
        GREATEST(started_at, day.starts_at, COALESCE(first_whole_at, 0)),
        LEAST(ended_at, day.ends_at, COALESCE(last_whole_at, 0)),
        sure_from, CASE ended_at WHEN {{ OPEN }} THEN ended_at ELSE seen_at END, CAST(size_bytes AS FLOAT8) / 1073741824
    FROM ({{ days }}) AS day
    JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
    JOIN census_volume_lifetimes AS lifetime ON lifetime.cluster_id = day.cluster_id AND ended_at > day.starts_at
    WHERE SUBSTR(handle, 1, 4) = 'vol-'
) AS stay
WHERE since < until AND size > 0
GROUP BY day_id, resource, class_id, storage_class
{%- endmacro %}

{# These two give the totals of the days from :first_id on, whether or not their resources are identified. #}
{% macro node_totals() %}
SELECT day_id, class_id, seconds FROM (
    SELECT day_id, class_id, seconds FROM census_daily_nodes
    UNION ALL
    SELECT day_id, class_id, seconds FROM ({{ node_seconds(unsealed_days()) }}) AS unsealed
) AS total
WHERE day_id >= :first_id AND class_id IN ({{ running_classes() }})
{%- endmacro %}

{% macro volume_totals() %}
SELECT day_id, storage_class, SUM(gib_seconds) FROM (
    SELECT day_id, storage_class, gib_seconds FROM census_daily_volumes
    UNION ALL
    SELECT day_id, storage_class, gib_seconds FROM ({{ volume_seconds(unsealed_days()) }}) AS unsealed
) AS total
WHERE day_id >= :first_id
GROUP BY day_id, storage_class
{%- endmacro %}

{% macro running_classes() %}
SELECT id FROM census_node_classes WHERE NOT is_virtual AND is_stopped IS NULL
{%- endmacro %}

{% macro unsealed_days() %}
SELECT * FROM census_days WHERE NOT sealed
{%- endmacro %}
