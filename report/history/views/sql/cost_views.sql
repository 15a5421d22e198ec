{% from "cost_parts.sql" import basis_of %}
{% from "costs.sql" import BILLED, billed_by_class, join_rates, pod_charges, run_charges, volume_charges, volume_costs, with_rates %}
{% from "node_costs.sql" import invoice_scales, node_costs, node_prices %}
{% from "outcomes.sql" import wasted %}
{% from "seconds.sql" import all_days, whole_days %}
{% from "statement.sql" import other_costs, statement_lines %}

{% macro uncut(subject, amount, condition="TRUE") %}
SELECT *, {{ amount }} AS day_{{ amount }}
FROM ({{ whole_days(subject, condition) }}) AS daily
{%- endmacro %}

{% set IS_INVOICED = "EXISTS (SELECT 1 FROM census_invoices AS invoice WHERE invoice.cluster_id = day.cluster_id
    AND invoice.starts_at <= day.starts_at AND day.starts_at < invoice.ends_at)" %}

{% macro unsealed_usage() %}
SELECT {{ DAY }}, class_id, owner_id,
    {{ each_figure("{seconds}") }},
    {% for resource in RESOURCES %}
    {{ BILLED[resource] }} AS {{ resource }}_billed{{ "," if not loop.last }}
    {% endfor %}
FROM census_unsealed_usage
{%- endmacro %}

{# A run can span days that were sealed with and without an added figure. Its total is then unknown. #}
{% set ADDED_RUN_HOURS =
    "CASE WHEN COUNT(charge.{seconds}) = COUNT(*) THEN SUM(charge.{seconds}) / {per_hour} END AS {hours}" %}

CREATE OR REPLACE VIEW census_invoice_scales AS
{{ invoice_scales(node_prices(uncut("nodes", "seconds", IS_INVOICED))) }};

CREATE OR REPLACE VIEW census_node_costs AS
{{ node_costs(node_prices(uncut("nodes", "seconds"))) }};

CREATE OR REPLACE VIEW census_volume_costs AS
{{ volume_costs(uncut("volumes", "gib_seconds")) }};

CREATE OR REPLACE VIEW census_other_costs AS
{{ other_costs("SELECT * FROM census_kept_days") }};

-- Sealed days have most of the rows, and look their rates up. The others are worked out from lifetimes only once.
CREATE OR REPLACE VIEW census_sealed_rates AS
{{ with_rates(billed_by_class("census_daily_usage"), "census_node_costs") }};

CREATE OR REPLACE VIEW census_unsealed_rated_usage AS
{{ with_rates(unsealed_usage(), "census_node_costs", carried=["owner_id"] + FIGURES | map(attribute="seconds") | list) }};

CREATE OR REPLACE VIEW census_charges AS
{{ pod_charges(join_rates("census_daily_usage", "census_sealed_rates")) }}
UNION ALL
{{ pod_charges("SELECT * FROM census_unsealed_rated_usage") }}
UNION ALL
{{ volume_charges("census_volume_costs") }};

-- The public views round to ten decimals, which drops floating-point noise and still adds up. Only a statement rounds
-- to cents, once for its period.
CREATE OR REPLACE VIEW daily_costs AS
SELECT cluster_name AS cluster, day_date AS day, day.sealed AS final, namespace, team, workload_kind, workload,
    {{ each_original_figure("{seconds} / {per_hour} AS {hours}") }},
    currency, ROUND(cost * 1e10) / 1e10 AS cost, CASE WHEN currency IS NOT NULL THEN priced = 1 END AS fully_priced,
    cost_basis
    {{ append_added_figures("{seconds} / {per_hour} AS {hours}") }}
FROM (
    SELECT {{ DAY }}, namespace, team, workload_kind, workload,
        {{ each_figure("SUM({seconds}) AS {seconds}") }},
        SUM(cost) AS cost, MIN(priced) AS priced, {{ basis_of() }} AS cost_basis
    FROM census_charges GROUP BY {{ DAY }}, namespace, team, workload_kind, workload
) AS charge
JOIN census_days AS day ON day.id = day_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id;

CREATE OR REPLACE VIEW daily_chargeback AS
SELECT cluster_name AS cluster, day_date AS day, day.sealed AS final, team,
    {{ each_original_figure("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }},
    currency, ROUND(direct_cost * 1e10) / 1e10 AS direct_cost,
    ROUND(shared_cost * 1e10) / 1e10 AS shared_cost, ROUND(idle_cost * 1e10) / 1e10 AS idle_cost,
    ROUND((direct_cost + shared_cost + idle_cost) * 1e10) / 1e10 AS total_cost,
    CASE WHEN currency IS NOT NULL THEN priced = 1 END AS fully_priced, cost_basis
    {{ append_added_figures("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }}
FROM ({{ statement_lines("census_charges", "census_node_costs", "census_other_costs") }}) AS line
JOIN census_days AS day ON day.id = day_id;

-- A row is the nodes of one size in all zones, so its rates are means.
CREATE OR REPLACE VIEW daily_node_costs AS
SELECT cluster_name AS cluster, day_date AS day, day.sealed AS final, pool, instance_type, capacity_type,
    CAST(SUM(seconds) AS FLOAT8) / 3600 AS node_hours, currency, ROUND(SUM(cost) * 1e10) / 1e10 AS cost,
    {% for resource, rate, per_hour in RATES %}
    ROUND(SUM({{ resource }}_rate * seconds) * {{ per_hour }} * 1e10
        / SUM(CASE WHEN cost IS NOT NULL{{ " AND gpu_offered > 0" if resource == "gpu" }} THEN CAST(seconds AS FLOAT8) END)) / 1e10 AS {{ rate }},
    {% endfor %}
    {{ basis_of() }} AS cost_basis
FROM census_node_costs
JOIN census_days AS day ON day.id = day_id
JOIN census_node_classes AS class ON class.id = class_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
GROUP BY cluster_name, day_date, day.sealed, currency, pool, instance_type, capacity_type,
    cpu_allocatable_millis, memory_allocatable_bytes, gpu_allocatable;

CREATE OR REPLACE VIEW daily_volumes AS
SELECT cluster_name AS cluster, day_date AS day, day.sealed AS final, namespace, team, workload_kind, workload,
    NULLIF(storage_class, '') AS storage_class, SUM(gib_seconds) / 3600 AS gib_hours,
    currency, ROUND(SUM(cost) * 1e10) / 1e10 AS cost,
    CASE WHEN currency IS NOT NULL THEN MIN(priced) = 1 END AS fully_priced, {{ basis_of() }} AS cost_basis
FROM census_volume_costs
JOIN census_days AS day ON day.id = day_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
GROUP BY cluster_name, day_date, day.sealed, currency, namespace, team, workload_kind, workload, storage_class;

-- A run can span any days, so this works out all days that still have runs.
CREATE OR REPLACE VIEW spark_run_costs AS
WITH run_seconds AS MATERIALIZED ({{ all_days("runs") }}),
owner_seconds AS MATERIALIZED (
    SELECT {{ columns("census_daily_usage") }}
    FROM census_daily_usage WHERE day_id IN (SELECT day_id FROM run_seconds)
    UNION ALL
    SELECT {{ columns("census_daily_usage") }}
    FROM census_unsealed_usage
),
rates AS MATERIALIZED ({{ with_rates(billed_by_class("owner_seconds"), "census_node_costs") }}),
run_charges AS ({{ run_charges("run_seconds", "owner_seconds", "rates") }})
SELECT cluster_name AS cluster, charge.namespace, team, workload_kind, workload, run.name, run.run_id,
    {{ each_original_figure("SUM(charge.{seconds}) / {per_hour} AS {hours}") }},
    currency, ROUND(SUM(cost) * 1e10) / 1e10 AS cost,
    CASE WHEN currency IS NOT NULL THEN MIN(priced) = 1 END AS fully_priced, {{ basis_of() }} AS cost_basis,
    {{ wasted("ROUND(SUM(cost) * 1e10) / 1e10") }} AS wasted_cost
    {{ append_added_figures(ADDED_RUN_HOURS) }}
FROM run_charges AS charge
JOIN census_runs AS run ON run.id = charge.run_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = run.cluster_id
GROUP BY cluster_name, currency, run.id, run.name, run.run_id, run.state, charge.namespace, team, workload_kind, workload;

-- The views of format 0001 read this one, so it can go only after they have been replaced.
DROP VIEW IF EXISTS census_unsealed_nodes;
