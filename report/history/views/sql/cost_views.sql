{% from "cost_parts.sql" import basis_of %}
{% from "costs.sql" import BILLED, billed_by_class, join_rates, pod_charges, run_charges, with_rates %}
{% from "costs.sql" import rates_by_class, volume_charges, volume_costs %}
{% from "node_costs.sql" import invoice_scales, node_costs, node_prices %}
{% from "outcomes.sql" import wasted %}
{% from "per_day.sql" import THIS_DAY, per_day %}
{% from "seconds.sql" import daily_rows, unsealed_rows, whole_days %}
{% from "statement.sql" import other_costs, statement_lines %}

{% set SECONDS = FIGURES | map(attribute="seconds") | list %}
{% set OWNER = ["namespace", "team", "workload_kind", "workload"] %}
{% set WITH_SCALES = "WITH invoice_scales AS MATERIALIZED (SELECT * FROM census_invoice_scales)" %}
{% set FULLY_PRICED = "CASE WHEN currency IS NOT NULL THEN priced = 1 END AS fully_priced" %}

{% set NODE_CTES %}
node_seconds AS ({{ whole_days("nodes", THIS_DAY) }}),
node_prices AS ({{ node_prices("SELECT * FROM node_seconds") }}),
node_costs AS ({{ node_costs("SELECT * FROM node_prices") }})
{%- endset %}

{% set VOLUME_CTES %}
volume_seconds AS ({{ whole_days("volumes", THIS_DAY) }}),
volume_costs AS ({{ volume_costs("SELECT * FROM volume_seconds") }})
{%- endset %}

{% set CHARGE_CTES %}
{{ NODE_CTES }},
{{ VOLUME_CTES }},
-- A sealed day's usage is stored, so it can be read twice. That of another day is worked out only once, and so carries
-- all of its columns along.
sealed_seconds AS (SELECT * FROM census_daily_usage WHERE day_id = this_day.id),
sealed_rates AS ({{ with_rates(billed_by_class("sealed_seconds"), "node_costs") }}),
unsealed_seconds AS ({{ unsealed_rows("usage", THIS_DAY, correlated=true) }}),
unsealed_billed AS (
    SELECT day_id, class_id, owner_id, {{ SECONDS | join(", ") }},
        {% for resource in RESOURCES %}
        {{ BILLED[resource] }} AS {{ resource }}_billed{{ "," if not loop.last }}
        {% endfor %}
    FROM unsealed_seconds
),
unsealed_usage AS ({{ with_rates("SELECT * FROM unsealed_billed", "node_costs", ["owner_id"] + SECONDS) }}),
charges AS (
    {{ pod_charges(join_rates("census_daily_usage", "sealed_rates")) }}
    UNION ALL
    {{ pod_charges("SELECT * FROM unsealed_usage") }}
    UNION ALL
    {{ volume_charges("volume_costs") }}
)
{%- endset %}

CREATE OR REPLACE VIEW census_invoice_scales AS
{{ invoice_scales() }};

{% set BY_WORKLOAD %}
{{ CHARGE_CTES }},
result AS (
    SELECT {{ OWNER | join(", ") }},
        {{ each_figure("SUM({seconds}) AS {seconds}") }},
        SUM(cost) AS cost, MIN(priced) AS priced, {{ basis_of() }} AS cost_basis
    FROM charges GROUP BY {{ OWNER | join(", ") }}
)
{%- endset %}
CREATE OR REPLACE VIEW census_workload_days AS
{{ WITH_SCALES }}
{{ per_day(BY_WORKLOAD, OWNER + SECONDS + ["cost", "priced", "cost_basis"]) }};

{% set BY_TEAM %}
{{ CHARGE_CTES }},
other_costs AS ({{ other_costs(THIS_DAY) }}),
result AS ({{ statement_lines("charges", "node_costs", "other_costs") }})
{%- endset %}
CREATE OR REPLACE VIEW census_team_days AS
{{ WITH_SCALES }}
{{ per_day(BY_TEAM, ["team", "direct_cost", "shared_cost", "idle_cost", "priced", "cost_basis"] + SECONDS) }};

{% set BY_NODE_SIZE %}
{{ NODE_CTES }},
result AS (
    -- A row is the nodes of one size in all zones, so its rates are means.
    SELECT pool, instance_type, capacity_type, SUM(seconds) AS seconds, SUM(cost) AS cost,
        {% for resource, rate, per_hour in RATES %}
        SUM({{ resource }}_rate * seconds) * {{ per_hour }}
            / SUM(CASE WHEN cost IS NOT NULL{{ " AND gpu_offered > 0" if resource == "gpu" }}
                THEN CAST(seconds AS FLOAT8) END) AS {{ rate }},
        {% endfor %}
        {{ basis_of() }} AS cost_basis
    FROM node_costs
    JOIN census_node_classes AS class ON class.id = class_id
    GROUP BY pool, instance_type, capacity_type, cpu_allocatable_millis, memory_allocatable_bytes, gpu_allocatable
)
{%- endset %}
{% set NODE_COLUMNS = ["pool", "instance_type", "capacity_type", "seconds", "cost", "cost_basis"] %}
CREATE OR REPLACE VIEW census_node_days AS
{{ WITH_SCALES }}
{{ per_day(BY_NODE_SIZE, NODE_COLUMNS + ["core_hour", "gib_hour", "gpu_hour"]) }};

{% set BY_STORAGE_CLASS %}
{{ VOLUME_CTES }},
result AS (
    SELECT {{ OWNER | join(", ") }}, storage_class, SUM(gib_seconds) AS gib_seconds,
        SUM(cost) AS cost, MIN(priced) AS priced, {{ basis_of() }} AS cost_basis
    FROM volume_costs
    GROUP BY {{ OWNER | join(", ") }}, storage_class
)
{%- endset %}
CREATE OR REPLACE VIEW census_volume_days AS
{{ per_day(BY_STORAGE_CLASS, OWNER + ["storage_class", "gib_seconds", "cost", "priced", "cost_basis"]) }};

{# A run can span days that were sealed with and without an added figure. Its total is then unknown. #}
{% set RUN_SECONDS = each_original_figure("SUM(charge.{seconds}) AS {seconds}") ~ append_added_figures(
    "CASE WHEN COUNT(charge.{seconds}) = COUNT(*) THEN SUM(charge.{seconds}) END AS {seconds}") %}
{% set RUN_DAYS = "SELECT * FROM run_days" %}
-- A run can span any days, so this works out all days that still have runs.
CREATE OR REPLACE VIEW census_run_costs AS
{{ WITH_SCALES }},
run_days AS MATERIALIZED (
    SELECT * FROM census_kept_days AS day
    WHERE NOT sealed OR EXISTS (SELECT 1 FROM census_daily_runs WHERE day_id = day.id)
),
run_seconds AS MATERIALIZED ({{ daily_rows("runs", RUN_DAYS) }}),
owner_seconds AS MATERIALIZED ({{ daily_rows("usage", RUN_DAYS) }}),
node_costs AS MATERIALIZED ({{ node_costs(node_prices(whole_days("nodes", RUN_DAYS))) }}),
rates AS MATERIALIZED ({{ rates_by_class("owner_seconds", "node_costs") }})
SELECT run_id, {{ OWNER | join(", ") }},
    {{ RUN_SECONDS }},
    SUM(cost) AS cost, MIN(priced) AS priced, {{ basis_of() }} AS cost_basis
FROM ({{ run_charges("run_seconds", "owner_seconds", "rates") }}) AS charge
GROUP BY run_id, {{ OWNER | join(", ") }};

-- The public views round to ten decimals, which drops floating-point noise and still adds up. Only a statement rounds
-- to cents, once for its period. They have no UNION of their own, since DuckDB's SQLite reader fails on one.
CREATE OR REPLACE VIEW daily_costs AS
SELECT cluster, day, final, namespace, team, workload_kind, workload,
    {{ each_original_figure("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }},
    currency, ROUND(cost * 1e10) / 1e10 AS cost, {{ FULLY_PRICED }}, cost_basis
    {{ append_added_figures("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }}
FROM census_workload_days;

CREATE OR REPLACE VIEW daily_chargeback AS
SELECT cluster, day, final, team,
    {{ each_original_figure("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }},
    currency, ROUND(direct_cost * 1e10) / 1e10 AS direct_cost,
    ROUND(shared_cost * 1e10) / 1e10 AS shared_cost, ROUND(idle_cost * 1e10) / 1e10 AS idle_cost,
    ROUND((direct_cost + shared_cost + idle_cost) * 1e10) / 1e10 AS total_cost,
    {{ FULLY_PRICED }}, cost_basis
    {{ append_added_figures("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }}
FROM census_team_days;

CREATE OR REPLACE VIEW daily_node_costs AS
SELECT cluster, day, final, pool, instance_type, capacity_type, CAST(seconds AS FLOAT8) / 3600 AS node_hours, currency,
    {% for amount in ("cost", "core_hour", "gib_hour", "gpu_hour") %}
    ROUND({{ amount }} * 1e10) / 1e10 AS {{ amount }},
    {% endfor %}
    cost_basis
FROM census_node_days;

CREATE OR REPLACE VIEW daily_volumes AS
SELECT cluster, day, final, namespace, team, workload_kind, workload, NULLIF(storage_class, '') AS storage_class,
    CAST(gib_seconds AS FLOAT8) / 3600 AS gib_hours,
    currency, ROUND(cost * 1e10) / 1e10 AS cost, {{ FULLY_PRICED }}, cost_basis
FROM census_volume_days;

CREATE OR REPLACE VIEW spark_run_costs AS
SELECT cluster.name AS cluster, charge.namespace, team, workload_kind, workload, run.name, run.run_id,
    {{ each_original_figure("charge.{seconds} / {per_hour} AS {hours}") }},
    currency, ROUND(cost * 1e10) / 1e10 AS cost, {{ FULLY_PRICED }}, cost_basis,
    {{ wasted("ROUND(cost * 1e10) / 1e10") }} AS wasted_cost
    {{ append_added_figures("charge.{seconds} / {per_hour} AS {hours}") }}
FROM census_run_costs AS charge
JOIN census_runs AS run ON run.id = charge.run_id
JOIN census_clusters AS cluster ON cluster.id = run.cluster_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = cluster.id;

-- The views of format 0001 read these, so they can go only after those have been replaced.
{% for subject in ("usage", "runs", "nodes") %}
DROP VIEW IF EXISTS census_unsealed_{{ subject }};
{% endfor %}
