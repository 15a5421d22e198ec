{# From lifetimes to each day's resource-seconds, which is what sealing stores. No price enters here.
   `days` is always a query for id, cluster_id, starts_at and ends_at. Its bounds may cut a day short. #}

{# Pod or node spans, cut at the bounds of each day. #}
{% macro spans_by_day(spans, days) %}
SELECT day.id AS day_id, node.node, node.class_id, span.*,
    GREATEST(LEAST(span.counted_until, day.ends_at) - GREATEST(span.counted_from, day.starts_at), 0) AS counted_seconds,
    GREATEST(LEAST(span.counted_until, day.ends_at, span.sure_until)
        - GREATEST(span.counted_from, day.starts_at, span.sure_from), 0) AS observed_seconds
FROM ({{ days }}) AS day
JOIN {{ spans }} AS span ON span.cluster_id = day.cluster_id AND span.ended_at > day.starts_at
JOIN census_nodes AS node ON node.id = span.node_id
WHERE span.counted_from < day.ends_at AND span.counted_until > day.starts_at AND span.counted_from < span.counted_until
{%- endmacro %}

{# Pod spans from start to end. #}
{% macro uncut_pod_spans() %}
SELECT *, GREATEST(counted_until - counted_from, 0) AS counted_seconds,
    GREATEST(LEAST(counted_until, sure_until) - GREATEST(counted_from, sure_from), 0) AS observed_seconds
FROM census_pod_spans
{%- endmacro %}

{# With the default `keys`, these are rows for census_daily_nodes. #}
{% macro node_seconds(days, keys="day_id, class_id") %}
SELECT {{ keys }}, SUM(counted_seconds) AS seconds, SUM(counted_seconds - observed_seconds) AS seconds_estimated
FROM ({{ spans_by_day("census_node_spans", days) }}) AS span
GROUP BY {{ keys }}
{%- endmacro %}

{# Requested and billed seconds by day, owner, run and node. #}
{% macro pod_seconds(days) %}
WITH node_offers AS (
    SELECT day_id, node, class_id, seconds,
        CAST(seconds AS FLOAT8) * COALESCE(class.cpu_allocatable_millis, 0) AS cpu,
        CAST(seconds AS FLOAT8) * COALESCE(CAST(class.memory_allocatable_bytes AS FLOAT8) / 1048576, 0) AS memory,
        CAST(seconds AS FLOAT8) * COALESCE(class.gpu_allocatable, 0) AS gpu
    FROM ({{ node_seconds(days, keys="day_id, node, class_id") }}) AS node_day
    JOIN census_node_classes AS class ON class.id = node_day.class_id
),
-- Pods meet nodes by name. A node that changed its class during a day shares its pods among the classes.
offers AS (
    SELECT day_id, node, class_id, cpu, memory, gpu,
        CAST(seconds AS FLOAT8) / CAST(SUM(seconds) OVER same_node AS FLOAT8) AS share,
        SUM(cpu) OVER same_node AS node_cpu, SUM(memory) OVER same_node AS node_memory,
        SUM(gpu) OVER same_node AS node_gpu
    FROM node_offers
    WINDOW same_node AS (PARTITION BY day_id, node)
    {{ planner_hint(column_count=10) }}
),
owner_requests AS (
    SELECT day_id, node, owner_id, run_id,
        {{ each_figure("SUM({amount} * {duration}) AS {seconds}") }},
        SUM(provisioned_cpu_millis * counted_seconds) AS provisioned_cpu,
        SUM(provisioned_memory_mib * counted_seconds) AS provisioned_memory
    FROM ({{ spans_by_day("census_pod_spans", days) }}) AS span
    GROUP BY day_id, node, owner_id, run_id, provisioned_cpu_millis IS NULL
),
requests AS (
    SELECT *, SUM(cpu_milli_seconds) OVER same_node AS node_cpu, SUM(memory_mib_seconds) OVER same_node AS node_memory,
        SUM(gpu_seconds) OVER same_node AS node_gpu
    FROM owner_requests
    WINDOW same_node AS (PARTITION BY day_id, node)
    {{ planner_hint(column_count=9 + FIGURES | length) }}
)
SELECT request.day_id, request.owner_id, request.run_id,
    CASE WHEN provisioned_cpu IS NOT NULL THEN {{ FARGATE }} ELSE COALESCE(class_id, {{ NO_NODE }}) END AS class_id,
    {{ each_figure("{seconds} * COALESCE(offer.share, 1) AS {seconds}") }},
    -- Fargate bills the provisioned size. Pods that requested more than their node offered are scaled down to that.
    CASE WHEN provisioned_cpu IS NOT NULL THEN provisioned_cpu
        WHEN class_id IS NULL OR COALESCE(cpu_milli_seconds, 0) = 0 THEN COALESCE(cpu_milli_seconds, 0)
        ELSE cpu_milli_seconds * (offer.cpu / GREATEST(offer.node_cpu, request.node_cpu)) END AS cpu_billed,
    CASE WHEN provisioned_cpu IS NOT NULL THEN provisioned_memory
        WHEN class_id IS NULL OR COALESCE(memory_mib_seconds, 0) = 0 THEN COALESCE(memory_mib_seconds, 0)
        ELSE memory_mib_seconds * (offer.memory / GREATEST(offer.node_memory, request.node_memory))
        END AS memory_billed,
    CASE WHEN provisioned_cpu IS NOT NULL THEN 0
        WHEN class_id IS NULL OR COALESCE(gpu_seconds, 0) = 0 THEN COALESCE(gpu_seconds, 0)
        ELSE gpu_seconds * (offer.gpu / GREATEST(offer.node_gpu, request.node_gpu)) END AS gpu_billed
FROM requests AS request
LEFT JOIN offers AS offer ON offer.day_id = request.day_id AND offer.node = request.node AND provisioned_cpu IS NULL
{%- endmacro %}

{% macro planner_hint(column_count) %}
{% if sqlite %}
-- This adds no row. Without it SQLite expects few rows from a window query, and joins every pod with every node.
UNION ALL SELECT {{ (["NULL"] * column_count) | join(", ") }} FROM census_pod_lifetimes WHERE 0
{%- endif %}
{% endmacro %}

{# Rows for census_daily_usage or, `by_run`, for census_daily_runs. `pods` is a query like `pod_seconds`. #}
{% macro sum_pod_seconds(pods, by_run) %}
{% set keys = "day_id, run_id, owner_id, class_id" if by_run else "day_id, owner_id, class_id" %}
SELECT {{ keys }},
    {{ each_original_figure("SUM({seconds}) AS {seconds}") }},
    -- A billed figure is NULL where it equals the requested one.
    NULLIF(SUM(cpu_billed), SUM(cpu_milli_seconds)) AS cpu_billed,
    NULLIF(SUM(memory_billed), SUM(memory_mib_seconds)) AS memory_billed,
    NULLIF(SUM(gpu_billed), SUM(gpu_seconds)) AS gpu_billed
    {{ append_added_figures("SUM({seconds}) AS {seconds}") }}
FROM ({{ pods }}) AS pod_seconds
{{ "WHERE run_id IS NOT NULL " if by_run }}GROUP BY {{ keys }}
{%- endmacro %}

{# The sealed and the unsealed days of "usage", "runs" or "nodes". #}
{% macro all_days(subject) %}
SELECT {{ columns("census_daily_" ~ subject) }} FROM census_daily_{{ subject }}
UNION ALL
SELECT {{ columns("census_daily_" ~ subject) }} FROM census_unsealed_{{ subject }}
{%- endmacro %}

{# What each run's own row must hold once its pods that ended before :until are pruned. #}
{% macro pruned_run_seconds() %}
SELECT run.id, {{ each_figure("run.{seconds} + pruned.{seconds} AS {seconds}") }}
FROM (
    SELECT run_id, {{ each_figure("SUM({amount} * {duration}) AS {seconds}") }}
    FROM ({{ uncut_pod_spans() }}) AS span
    WHERE cluster_id = :cluster_id AND ended_at < :until AND run_id IS NOT NULL
    GROUP BY run_id
) AS pruned
JOIN census_runs AS run ON run.id = pruned.run_id
{%- endmacro %}
