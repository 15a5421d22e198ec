{# The queries behind one cluster's period report. `sources` is a PeriodSources from history/read/costs.py. #}
{% from "costs.sql" import cost_ctes, run_cost_ctes %}
{% from "seconds.sql" import node_seconds, pod_seconds, sum_pod_seconds %}
{% from "teams.sql" import TEAM, join_team_rules %}

{# The days that the period touches, cut at its bounds. #}
{% macro days(sources) %}
SELECT id, cluster_id, measured_count,
    GREATEST(starts_at, {{ sources.start }}) AS starts_at, LEAST(ends_at, {{ sources.end }}) AS ends_at
FROM census_days
WHERE cluster_id = {{ sources.cluster.id }} AND starts_at < {{ sources.end }} AND ends_at > {{ sources.start }}
{%- endmacro %}

{% macro is_sealed(sources) %}
census_days.starts_at >= {{ sources.sealed_start }} AND census_days.ends_at <= {{ sources.sealed_end }}
{%- endmacro %}

{# The days that are computed from lifetimes: the unsealed ones, and those that the period cuts. #}
{% macro computed_days(sources) %}
{{ days(sources) }} AND NOT ({{ is_sealed(sources) }})
{%- endmacro %}

{% macro stored_and_computed(table, sources, computed) %}
SELECT {{ columns(table) }} FROM {{ table }}
WHERE day_id IN (SELECT id FROM census_days WHERE cluster_id = {{ sources.cluster.id }} AND {{ is_sealed(sources) }})
UNION ALL
SELECT {{ columns(table) }} FROM ({{ computed }}) AS computed
{%- endmacro %}

{# A WITH clause that ends in the period's results. `cached` has the queries of SQLite's daily cache, or is none. #}
{% macro with_results(sources, cached) %}
{% set usage = cached.usage if cached else sum_pod_seconds("SELECT * FROM pod_seconds", by_run=false) %}
{% set runs = cached.runs if cached else sum_pod_seconds("SELECT * FROM pod_seconds", by_run=true) %}
{% set HOURS = each_original_figure("SUM({seconds}) / {per_hour} AS {hours}") ~ append_added_figures(
    "CASE WHEN COUNT({seconds}) = COUNT(*) THEN SUM({seconds}) / {per_hour} END AS {hours}") %}
WITH days AS MATERIALIZED ({{ days(sources) }}),
{% if not cached %}
pod_seconds AS MATERIALIZED ({{ pod_seconds(computed_days(sources)) }}),
{% endif %}
{{ cost_ctes(
    usage=stored_and_computed("census_daily_usage", sources, usage),
    nodes=stored_and_computed("census_daily_nodes", sources, node_seconds(computed_days(sources))),
) }},
{{ run_cost_ctes(stored_and_computed("census_daily_runs", sources, runs)) }},
by_account AS (
    SELECT team, namespace, workload_kind, workload, {{ HOURS }}, SUM(cost) AS cost, MIN(priced) AS priced
    FROM charges GROUP BY team, namespace, workload_kind, workload
),
by_run AS (
    SELECT team, namespace, workload_kind, workload, run_id, {{ HOURS }}, SUM(cost) AS cost, MIN(priced) AS priced
    FROM run_charges GROUP BY team, namespace, workload_kind, workload, run_id
),
by_team AS (
    SELECT team, SUM(shared_cost) AS shared_cost, SUM(idle_cost) AS idle_cost, MIN(priced) AS priced
    FROM statement_lines GROUP BY team
),
by_node_class AS (
    SELECT pool, instance_type, capacity_type, SUM(CAST(seconds AS FLOAT8)) / 3600 AS node_hours,
        SUM(CAST(seconds_estimated AS FLOAT8)) / 3600 AS node_hours_estimated,
        SUM(CAST(seconds AS FLOAT8) * cpu_allocatable_millis) / 3600 / 1000 AS cpu_allocatable_core_hours,
        SUM(CAST(seconds AS FLOAT8) * memory_allocatable_bytes) / 3600 / 1073741824 AS memory_allocatable_gib_hours,
        SUM(CAST(seconds AS FLOAT8) * gpu_allocatable) / 3600 AS gpu_allocatable_hours,
        SUM(cost) AS cost, MIN(CASE WHEN cost IS NULL THEN 0 ELSE 1 END) AS priced
    FROM node_costs JOIN census_node_classes AS class ON class.id = node_costs.class_id
    GROUP BY pool, instance_type, capacity_type
),
fargate_total AS (SELECT SUM(cost) AS cost FROM charges WHERE class_id = {{ FARGATE }}),
fixed_total AS (SELECT SUM(cost) AS cost FROM fixed_costs),
unpriced_parts AS (
    SELECT 'node' AS kind, instance_type, capacity_type,
        SUM(CAST(seconds AS FLOAT8)) / 3600 AS node_hours, 0 AS cpu_core_hours
    FROM node_costs JOIN census_node_classes AS class ON class.id = node_costs.class_id
    WHERE cost IS NULL GROUP BY instance_type, capacity_type
    UNION ALL
    SELECT CASE WHEN class_id = {{ FARGATE }} THEN 'fargate' WHEN class_id = {{ NO_NODE }} THEN 'no_node'
            WHEN is_virtual THEN 'virtual' ELSE 'node' END AS kind,
        instance_type, capacity_type, NULL AS node_hours, SUM(cpu_milli_seconds) / (3600 * 1000) AS cpu_core_hours
    FROM charges LEFT JOIN census_node_classes AS class ON class.id = charges.class_id
    WHERE priced = 0 GROUP BY kind, instance_type, capacity_type
),
unpriced AS (
    SELECT kind, instance_type, capacity_type, SUM(node_hours) AS node_hours,
        COALESCE(SUM(cpu_core_hours), 0) AS cpu_core_hours
    FROM unpriced_parts GROUP BY kind, instance_type, capacity_type
),
no_node_rates AS (
    SELECT SUM(cpu_cost) / NULLIF(SUM(cpu_milli_seconds) / (3600 * 1000), 0) AS core_hour,
        SUM(memory_cost) / NULLIF(SUM(memory_mib_seconds) / (3600 * 1024), 0) AS gib_hour,
        SUM(gpu_cost) / NULLIF(SUM(gpu_seconds) / 3600, 0) AS gpu_hour
    FROM charges WHERE class_id = {{ NO_NODE }} AND priced = 1
)
{%- endmacro %}

{# Real usage is stored by day, so this covers all of each day that the period touches. #}
{% macro real_usage_by_account(sources) %}
SELECT {{ TEAM }} AS team, owner.namespace, owner.workload_kind, owner.workload, SUM(sample_count) AS sample_count,
    SUM(cpu_used) AS cpu_used, SUM(cpu_compared) AS cpu_compared, SUM(cpu_requested) AS cpu_requested,
    SUM(memory_used) AS memory_used, SUM(memory_compared) AS memory_compared, SUM(memory_requested) AS memory_requested,
    MAX(cpu_peak) AS cpu_peak, MAX(memory_peak) AS memory_peak
FROM ({{ days(sources) }}) AS day
JOIN census_daily_measurements AS measurement ON measurement.day_id = day.id
JOIN census_owners AS owner ON owner.id = measurement.owner_id
{{ join_team_rules(at="day.starts_at") }}
GROUP BY {{ TEAM }}, owner.namespace, owner.workload_kind, owner.workload
{%- endmacro %}
