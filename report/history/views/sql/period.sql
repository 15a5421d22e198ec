{# The queries behind one cluster's period report. `sources` is a PeriodSources from history/read/costs.py. #}
{% from "cost_parts.sql" import basis_of, covered_seconds %}
{% from "costs.sql" import run_charges %}
{% from "seconds.sql" import daily_rows, node_seconds, pod_seconds, sum_pod_seconds %}
{% from "statement.sql" import cost_ctes %}
{% from "volumes.sql" import volume_seconds %}
{% from "teams.sql" import TEAM, join_team_rules %}

{% macro touches_period(sources, table="census_days") %}
{{ table }}.cluster_id = {{ sources.cluster.id }}
    AND {{ table }}.starts_at < {{ sources.end }} AND {{ table }}.ends_at > {{ sources.start }}
{%- endmacro %}

{# The days that the period touches, cut at its bounds. #}
{% macro days(sources) %}
SELECT id, cluster_id, measured_count,
    GREATEST(starts_at, {{ sources.start }}) AS starts_at, LEAST(ends_at, {{ sources.end }}) AS ends_at
FROM census_days
WHERE {{ touches_period(sources) }}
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

{# The rows of "nodes" or "volumes" in the period, each with the `amount` of its entire day. #}
{% macro cut_days(subject, keys, amount, sources, computed) %}
{% set whole_days = "SELECT * FROM census_days WHERE " ~ touches_period(sources) %}
SELECT whole.day_id, {% for key in keys %}whole.{{ key }}, {% endfor %}
    COALESCE(cut.{{ amount }}, 0) AS {{ amount }}, whole.{{ amount }} AS day_{{ amount }}
    {{- ", cut.seconds_estimated" if subject == "nodes" }}
FROM ({{ daily_rows(subject, whole_days) }}) AS whole
LEFT JOIN ({{ stored_and_computed("census_daily_" ~ subject, sources, computed) }}) AS cut
    ON cut.day_id = whole.day_id{% for key in keys %} AND cut.{{ key }} = whole.{{ key }}{% endfor %}
{%- endmacro %}

{% macro covered_days(sources) %}
SELECT day.id, cluster_id, starts_at, {{ covered_seconds("day") }} AS covered_seconds
FROM ({{ days(sources) }}) AS day
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
{%- endmacro %}

{# A WITH clause that ends in the period's results. `cached` has the queries of SQLite's daily cache, or is none. #}
{% macro with_results(sources, cached) %}
{% set usage = cached.usage if cached else sum_pod_seconds("SELECT * FROM pod_seconds", by_run=false) %}
{% set runs = cached.runs if cached else sum_pod_seconds("SELECT * FROM pod_seconds", by_run=true) %}
{% set HOURS = each_original_figure("SUM({seconds}) / {per_hour} AS {hours}") ~ append_added_figures(
    "CASE WHEN COUNT({seconds}) = COUNT(*) THEN SUM({seconds}) / {per_hour} END AS {hours}") %}
{% set COST = "SUM(cost) AS cost, MIN(priced) AS priced, %s AS cost_basis" % basis_of() %}
{% set computed = computed_days(sources) %}
WITH
{% if not cached %}
pod_seconds AS MATERIALIZED ({{ pod_seconds(computed) }}),
{% endif %}
{{ cost_ctes(
    usage=stored_and_computed("census_daily_usage", sources, usage),
    nodes=cut_days("nodes", ["class_id"], "seconds", sources, node_seconds(computed)),
    volumes=cut_days("volumes", ["owner_id", "storage_class"], "gib_seconds", sources, volume_seconds(computed)),
    days=covered_days(sources),
    invoices=touches_period(sources, "invoice"),
) }},
run_seconds AS MATERIALIZED ({{ stored_and_computed("census_daily_runs", sources, runs) }}),
by_account AS (
    SELECT team, namespace, workload_kind, workload, {{ HOURS }}, {{ COST }},
        SUM(cpu_cost) AS cpu_cost, SUM(memory_cost) AS memory_cost
    FROM charges GROUP BY team, namespace, workload_kind, workload
),
by_run AS (
    SELECT team, namespace, workload_kind, workload, run_id, {{ HOURS }}, {{ COST }},
        SUM(cpu_cost) AS cpu_cost, SUM(memory_cost) AS memory_cost
    FROM ({{ run_charges("run_seconds", "owner_seconds", "rates") }}) AS charge
    GROUP BY team, namespace, workload_kind, workload, run_id
),
by_volume AS (
    SELECT team, namespace, workload_kind, workload, storage_class, SUM(gib_seconds) / 3600 AS gib_hours, {{ COST }}
    FROM volume_costs GROUP BY team, namespace, workload_kind, workload, storage_class
),
by_item AS (
    SELECT team, name, SUM(cost) AS cost, {{ basis_of() }} AS cost_basis FROM other_costs GROUP BY team, name
),
by_team AS (
    SELECT team, SUM(shared_cost) AS shared_cost, SUM(idle_cost) AS idle_cost, MIN(priced) AS priced,
        {{ basis_of() }} AS cost_basis
    FROM statement_lines GROUP BY team
),
by_team_day AS (
    SELECT starts_at, team, direct_cost + shared_cost + idle_cost AS cost, priced,
        cpu_milli_seconds / (3600 * 1000) AS cpu_core_hours
    FROM statement_lines JOIN census_days AS day ON day.id = day_id
),
by_class AS MATERIALIZED (
    SELECT class_id, SUM(cost) AS cost, SUM(cpu_cost) AS cpu_cost, SUM(memory_cost) AS memory_cost,
        SUM(gpu_cost) AS gpu_cost, priced, cost IS NOT NULL AS has_cost, SUM(cpu_milli_seconds) AS cpu_milli_seconds,
        SUM(memory_mib_seconds) AS memory_mib_seconds, SUM(gpu_seconds) AS gpu_seconds
    FROM charges GROUP BY class_id, priced, cost IS NOT NULL
),
paid_by_group AS (
    SELECT pool, instance_type, capacity_type, SUM(cost) AS cost
    FROM by_class JOIN census_node_classes AS class ON class.id = class_id GROUP BY pool, instance_type, capacity_type
),
by_node_class AS (
    SELECT pool, instance_type, capacity_type, SUM(CAST(seconds AS FLOAT8)) / 3600 AS node_hours,
        SUM(CAST(seconds_estimated AS FLOAT8)) / 3600 AS node_hours_estimated,
        SUM(CAST(seconds AS FLOAT8) * cpu_allocatable_millis) / 3600 / 1000 AS cpu_allocatable_core_hours,
        SUM(CAST(seconds AS FLOAT8) * memory_allocatable_bytes) / 3600 / 1073741824 AS memory_allocatable_gib_hours,
        SUM(CAST(seconds AS FLOAT8) * COALESCE(devices, gpu_allocatable)) / 3600 AS gpu_allocatable_hours,
        {{ COST }}, SUM(cpu_rate * cpu_offered) AS cpu_cost, SUM(memory_rate * memory_offered) AS memory_cost,
        SUM(cost) - COALESCE((
            SELECT SUM(paid.cost) FROM paid_by_group AS paid
            WHERE (COALESCE(paid.pool, ''), COALESCE(paid.instance_type, ''), COALESCE(paid.capacity_type, ''))
                = (COALESCE(class.pool, ''), COALESCE(class.instance_type, ''), COALESCE(class.capacity_type, ''))
        ), 0) AS idle
    FROM node_costs JOIN census_node_classes AS class ON class.id = node_costs.class_id
    GROUP BY class.pool, class.instance_type, class.capacity_type
),
totals AS (
    SELECT (SELECT SUM(cost) FROM by_class WHERE class_id IN ({{ FARGATE }}, {{ AUTOPILOT }})) AS fargate_cost,
        (SELECT SUM(seconds) FROM node_costs WHERE is_by_weight) / 3600.0 AS hours_by_weight
),
unpriced_parts AS (
    SELECT CASE WHEN priced = 0 THEN 'node' ELSE 'devices' END AS kind, instance_type, capacity_type,
        CAST(CASE WHEN priced = 0 THEN unpriced_seconds ELSE seconds END AS FLOAT8) / 3600 AS node_hours,
        0 AS cpu_core_hours
    FROM node_costs JOIN census_node_classes AS class ON class.id = node_costs.class_id WHERE priced = 0 OR sized = 0
    UNION ALL
    SELECT CASE WHEN class_id = {{ FARGATE }} THEN 'fargate' WHEN class_id = {{ AUTOPILOT }} THEN 'autopilot'
            WHEN class_id = {{ VOLUME }} THEN 'volume' WHEN class_id = {{ UNSIZED }} THEN 'claims'
            WHEN class_id = {{ NO_NODE }} OR stands_for_pool THEN 'no_node'
            WHEN is_virtual THEN 'virtual' WHEN has_cost AND unsized_devices THEN 'devices' ELSE 'node' END,
        instance_type, CASE WHEN stands_for_pool IS NULL THEN capacity_type END, NULL, cpu_milli_seconds / (3600 * 1000)
    FROM by_class LEFT JOIN census_node_classes AS class ON class.id = class_id WHERE priced = 0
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
    FROM by_class LEFT JOIN census_node_classes AS class ON class.id = class_id
    WHERE (class_id = {{ NO_NODE }} OR stands_for_pool) AND has_cost
)
{%- endmacro %}

{# Real usage is stored by day, so this covers all of each day that the period touches. #}
{% macro real_usage_by_account(sources) %}
{% set compared = ("cpu_compared", "cpu_requested", "memory_compared", "memory_requested") %}
SELECT team, namespace, workload_kind, workload, CAST(SUM(sample_count) AS BIGINT) AS sample_count,
    SUM(cpu_used) AS cpu_used, SUM(memory_used) AS memory_used,
    {# A Spark job whose executors were not measured has nothing to compare. #}
    {% for name in compared %}
    CASE WHEN SUM(executor_count) = 0 THEN 0 ELSE SUM({{ name }}) END AS {{ name }},
    {% endfor %}
    MAX(cpu_peak) AS cpu_peak, MAX(memory_peak) AS memory_peak
FROM (
    {# Where teams share a workload, only one of their rows holds its count and peaks, which apply to all of them. #}
    SELECT {{ TEAM }} AS team, owner.namespace, owner.workload_kind, owner.workload,
        {% for name in ("cpu_used", "memory_used", "executor_count") + compared %}
        SUM({{ name }}) AS {{ name }},
        {% endfor %}
        SUM(SUM(sample_count)) OVER same_workload AS sample_count,
        MAX(MAX(cpu_peak)) OVER same_workload AS cpu_peak, MAX(MAX(memory_peak)) OVER same_workload AS memory_peak
    FROM ({{ days(sources) }}) AS day
    JOIN census_daily_measurements AS measurement ON measurement.day_id = day.id
    JOIN census_owners AS owner ON owner.id = measurement.owner_id
    {{ join_team_rules(at="day.starts_at") }}
    GROUP BY day.id, owner.namespace, owner.workload_kind, owner.workload, {{ TEAM }}
    WINDOW same_workload AS (PARTITION BY day.id, owner.namespace, owner.workload_kind, owner.workload)
) AS team_day
GROUP BY team, namespace, workload_kind, workload
{%- endmacro %}
