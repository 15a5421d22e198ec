{# From lifetimes to each day's resource-seconds, which is what sealing stores. No price enters here.
   `days` is always a query for id, cluster_id, starts_at and ends_at. Its bounds may cut a day short. #}
{% from "cost_parts.sql" import expect_many_rows %}
{% from "volumes.sql" import volume_seconds %}

{# Pod or node spans, with the bounds of each day that they touch. #}
{% macro spans_by_day(spans, days) %}
SELECT day.id AS day_id, day.starts_at AS day_start, day.ends_at AS day_end,
    node.node, node.class_id, span.*
FROM ({{ days }}) AS day
JOIN {{ spans }} AS span ON span.cluster_id = day.cluster_id AND span.ended_at > day.starts_at
JOIN census_nodes AS node ON node.id = span.node_id
WHERE span.counted_from < day.ends_at AND span.counted_until > day.starts_at AND span.counted_from < span.counted_until
{%- endmacro %}

{# How much of a span lies between two times, and how much of that was observed. #}
{% macro seconds_between(start, end) %}
LEAST(counted_until, {{ end }}) - GREATEST(counted_from, {{ start }}) AS counted_seconds,
GREATEST(LEAST(counted_until, sure_until, {{ end }}) - GREATEST(counted_from, sure_from, {{ start }}), 0)
    AS observed_seconds
{%- endmacro %}

{# Pod spans from start to end. #}
{% macro uncut_pod_spans() %}
SELECT *, GREATEST(counted_until - counted_from, 0) AS counted_seconds,
    GREATEST(LEAST(counted_until, sure_until) - GREATEST(counted_from, sure_from), 0) AS observed_seconds
FROM census_pod_spans
{%- endmacro %}

{# With the default `keys`, these are rows for census_daily_nodes. #}
{% macro node_seconds(days, keys="day_id, class_id", spans="census_node_spans") %}
SELECT {{ keys }}, SUM(counted_seconds) AS seconds, SUM(counted_seconds - observed_seconds) AS seconds_estimated
FROM (
    SELECT *,
        {{ seconds_between("day_start", "day_end") }}
    FROM ({{ spans_by_day(spans, days) }}) AS span
) AS span
GROUP BY {{ keys }}
{%- endmacro %}

{# Requested and billed seconds by day, owner, run and node. Nodes are worked out for `node_days`, if it is given. #}
{% macro pod_seconds(days, node_days=none, pod_spans="census_pod_spans", node_spans="census_node_spans") %}
{% set pod_days %}
SELECT id, cluster_id, starts_at, ends_at FROM ({{ days }}) AS day
{{ expect_many_rows(column_count=4) }}
{%- endset %}
WITH node_runs AS (
    SELECT day_id, node, class_id, day_start, day_end,
        GREATEST(counted_from, day_start) AS runs_from, LEAST(counted_until, day_end) AS runs_until
    FROM ({{ spans_by_day(node_spans, node_days or days) }}) AS span
),
-- Pods meet nodes by name and time. A name can belong to several machines or classes in turn, so each of them hosts
-- the name's pods from its own start until the next one's.
hosts AS (
    SELECT day_id AS host_day_id, node AS host, class_id AS host_class_id, runs_from, runs_until,
        CASE WHEN ROW_NUMBER() OVER in_turn = 1 THEN day_start ELSE runs_from END AS hosts_from,
        LEAD(runs_from, 1, day_end) OVER in_turn AS hosts_until,
        CAST(SUM(runs_until - runs_from) OVER (PARTITION BY day_id, node, class_id) AS FLOAT8) AS host_seconds
    FROM node_runs
    WINDOW in_turn AS (PARTITION BY day_id, node ORDER BY runs_from, runs_until)
    {{ expect_many_rows(column_count=8) }}
),
-- A pod is paid for only while its node runs.
hosted_pods AS (
    SELECT span.*, host_class_id, host_seconds,
        {{ seconds_between("COALESCE(hosts_from, day_start)", "COALESCE(hosts_until, day_end)") }},
        GREATEST(LEAST(counted_until, COALESCE(runs_until, day_end), COALESCE(hosts_until, day_end))
            - GREATEST(counted_from, COALESCE(runs_from, day_start)), 0) AS paid_seconds
    FROM ({{ spans_by_day(pod_spans, days if node_days else pod_days) }}) AS span
    LEFT JOIN hosts ON host_day_id = day_id AND host = node AND provisioned_cpu_millis IS NULL
        AND hosts_from < counted_until AND counted_from < hosts_until AND hosts_from < hosts_until
),
-- Fargate and Autopilot charge for the provisioned size.
requests AS (
    SELECT day_id, node, COALESCE(host_class_id, class_id) AS class_id, owner_id, run_id, is_unsized,
        MAX(host_seconds) AS host_seconds, provisioned_cpu_millis IS NOT NULL AS is_provisioned,
        {{ each_figure("SUM({amount} * {duration}) AS {seconds}") }},
        COALESCE(SUM(COALESCE(provisioned_cpu_millis, cpu_millis) * paid_seconds), 0) AS cpu_held,
        COALESCE(SUM(COALESCE(provisioned_memory_mib, memory_mib) * paid_seconds), 0) AS memory_held,
        COALESCE(SUM(CASE WHEN provisioned_cpu_millis IS NULL THEN gpus * paid_seconds END), 0) AS gpu_held
    FROM hosted_pods
    GROUP BY day_id, node, COALESCE(host_class_id, class_id), owner_id, run_id, is_unsized,
        provisioned_cpu_millis IS NOT NULL
),
node_requests AS (
    SELECT *,
        {% for resource in RESOURCES %}
        SUM({{ resource }}_held) OVER same_node AS node_{{ resource }}_held{{ "," if not loop.last }}
        {% endfor %}
    FROM requests
    WINDOW same_node AS (PARTITION BY day_id, node, class_id)
)
SELECT day_id, owner_id, run_id,
    CASE WHEN is_provisioned AND is_autopilot THEN {{ AUTOPILOT }} WHEN is_provisioned THEN {{ FARGATE }}
        WHEN host_seconds IS NOT NULL AND is_stopped THEN {{ STOPPED }} WHEN is_unsized THEN {{ UNSIZED }}
        WHEN host_seconds IS NOT NULL OR stands_for_pool THEN class_id ELSE {{ NO_NODE }} END AS class_id,
    {{ each_figure("{seconds}") }},
    -- Pods that requested more than their node offered are scaled down to that.
    {% for resource in RESOURCES %}
    CASE WHEN node_{{ resource }}_held > {{ resource }}_size * host_seconds
        THEN {{ resource }}_held * ({{ resource }}_size * host_seconds / node_{{ resource }}_held)
        ELSE {{ resource }}_held END AS {{ resource }}_billed{{ "," if not loop.last }}
    {% endfor %}
FROM node_requests JOIN census_class_sizes AS class ON class.id = node_requests.class_id
{%- endmacro %}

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

{# What census_daily_usage, _runs, _nodes or _volumes will hold for those of `days` that are not sealed yet. Here
   `days` also has `sealed`, and is `correlated` if it refers to an outer query. #}
{% macro unsealed_rows(subject, days, correlated=false) %}
{% set unsealed = "SELECT * FROM (%s) AS day WHERE NOT sealed" % days %}
{% if subject == "nodes" %}
{{ node_seconds(unsealed) }}
{%- elif subject == "volumes" %}
{{ volume_seconds(unsealed) }}
{%- else %}
{# SQLite would work out a correlated query's nodes again for each pod. #}
{% set node_days = "SELECT * FROM census_days WHERE NOT sealed" if correlated and sqlite else none %}
{{ sum_pod_seconds(pod_seconds(unsealed, node_days), by_run=subject == "runs") }}
{%- endif %}
{%- endmacro %}

{# The rows of those tables for all of `days`, whether sealed or not. #}
{% macro daily_rows(subject, days, correlated=false) %}
{% set table = "census_daily_" ~ subject %}
SELECT {{ columns(table) }}
FROM {{ table }} WHERE day_id IN (SELECT id FROM ({{ days }}) AS day)
UNION ALL
SELECT {{ columns(table) }}
FROM ({{ unsealed_rows(subject, days, correlated) }}) AS unsealed
{%- endmacro %}

{# The rows of "nodes" or "volumes" as `node_prices` and `volume_costs` take them, where no day is cut short. #}
{% macro whole_days(subject, days) %}
{% set amount = "seconds" if subject == "nodes" else "gib_seconds" %}
SELECT *, {{ amount }} AS day_{{ amount }}
FROM ({{ daily_rows(subject, days) }}) AS daily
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
