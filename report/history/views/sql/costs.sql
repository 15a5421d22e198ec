{# What each workload's pods and volumes cost. With node_costs.sql and statement.sql, this is the one definition of
   cost, which the views, the period reports and the latest page all run.

   per_day.sql explains why results that must meet are mostly not joined here. They are stacked with UNION ALL, and a
   window hands values from the rows of one to those of the other. #}
{% from "cost_parts.sql" import basis_of, expect_many_rows, in_currency, join_price %}
{% from "teams.sql" import TEAM, join_team_rules %}

{# The daily tables leave a billed figure NULL where it equals the requested one. #}
{% set BILLED = {
    "cpu": "COALESCE(cpu_billed, cpu_milli_seconds, 0)",
    "memory": "COALESCE(memory_billed, memory_mib_seconds, 0)",
    "gpu": "COALESCE(gpu_billed, gpu_seconds, 0)",
} %}

{# What pods were billed for on each day and class. `usage` is a table or CTE like census_daily_usage. #}
{% macro billed_by_class(usage) %}
SELECT day_id, class_id,
    {% for resource in RESOURCES %}
    SUM({{ BILLED[resource] }}) AS {{ resource }}_billed{{ "," if not loop.last }}
    {% endfor %}
FROM {{ usage }} AS usage GROUP BY day_id, class_id
{%- endmacro %}

{# Each row of the query `usage` with the rates that it pays. The rows have day_id, class_id, the billed figures and the
   columns `carried`. `nodes` is a view or CTE like `node_costs`. #}
{% macro with_rates(usage, nodes, carried=()) %}
{% set kept = (["day_id, class_id"] + carried | list + ["cpu_billed, memory_billed, gpu_billed"]) | join(", ") %}
WITH pods_and_nodes AS (
    SELECT {{ kept }}, FALSE AS is_node, NULL AS cost_basis, NULL AS priced,
        NULL AS cpu_rate, NULL AS memory_rate, NULL AS gpu_rate, NULL AS cpu_offered, NULL AS memory_offered,
        NULL AS gpu_offered
    FROM ({{ usage }}) AS usage
    UNION ALL
    SELECT day_id, class_id, {{ "NULL, " * carried | length }}0, 0, 0, TRUE, cost_basis, priced * sized,
        cpu_rate, memory_rate, gpu_rate, cpu_offered, memory_offered, gpu_offered
    FROM {{ nodes }} WHERE cost IS NOT NULL
),
-- Pods pay the rates of their node's class.
class_rates AS (
    SELECT {{ kept }}, is_node, pool, capacity_type, stands_for_pool, cpu_offered, memory_offered, gpu_offered,
        {% for column in ("cpu_rate", "memory_rate", "gpu_rate", "cost_basis", "priced") %}
        MAX({{ column }}) OVER same_class AS {{ column }}{{ "," if not loop.last }}
        {% endfor %}
    FROM pods_and_nodes LEFT JOIN census_node_classes AS class ON class.id = class_id
    WINDOW same_class AS (PARTITION BY day_id, class_id)
),
-- An estimated pod gets the mean rate of its workload's pool, if that is known and had priced nodes that day.
pool_means AS (
    SELECT *, (stands_for_pool IS NOT NULL OR class_id = {{ NO_NODE }}) AS has_no_node,
        {% for resource in RESOURCES %}
        CASE WHEN stands_for_pool THEN {{ mean_rate(resource, "same_pool") }} END AS {{ resource }}_pool_mean,
        {% endfor %}
        CASE WHEN stands_for_pool THEN {{ basis_of(window="same_pool") }} END AS pool_basis
    FROM class_rates
    WINDOW same_pool AS (PARTITION BY day_id, pool, capacity_type)
),
-- Other pods with no known node get the cluster's mean. `asked` is what all of them would pay at those rates.
cluster_means AS (
    SELECT *,
        {% for resource in RESOURCES %}
        COALESCE({{ resource }}_pool_mean, {{ mean_rate(resource, "same_day") }}) AS {{ resource }}_mean,
        COALESCE(SUM({{ resource }}_billed * {{ resource }}_pool_mean) OVER same_day, 0)
            + SUM(CASE WHEN has_no_node AND {{ resource }}_pool_mean IS NULL THEN {{ resource }}_billed ELSE 0 END)
                OVER same_day * {{ mean_rate(resource, "same_day") }}
            AS {{ resource }}_asked,
        SUM({{ resource }}_rate * (COALESCE({{ resource }}_offered, 0) - {{ resource }}_billed)) OVER same_day
            AS {{ resource }}_idle,
        {% endfor %}
        COALESCE(pool_basis, {{ basis_of(window="same_day") }}) AS mean_basis
    FROM pool_means
    WINDOW same_day AS (PARTITION BY day_id)
)
-- Pods with no known node pay out of idle cost, so their rates are lowered if there was too little of it.
-- Fargate and Autopilot have rates of their own, and pods on a stopped machine pay nothing.
SELECT {{ kept }}, day.cluster_id, day.starts_at,
    CASE WHEN idle_by_pool THEN COALESCE(rated.pool, '') ELSE '' END AS idle_pool,
    {% for resource, rate, per_hour in RATES %}
    CASE WHEN class_id = {{ STOPPED }} AND currency IS NOT NULL THEN 0
        WHEN has_no_node AND {{ resource }}_asked > GREATEST({{ resource }}_idle, 0)
        THEN {{ resource }}_mean * GREATEST({{ resource }}_idle, 0) / {{ resource }}_asked
        WHEN has_no_node THEN {{ resource }}_mean
        ELSE COALESCE({{ resource }}_rate, flat.{{ rate }} / {{ per_hour }}) END AS {{ resource }}_rate,
    {% endfor %}
    CASE WHEN has_no_node THEN mean_basis WHEN flat.kind IS NULL THEN cost_basis ELSE 'prices' END AS cost_basis,
    COALESCE(priced, 1) AS priced
FROM cluster_means AS rated
JOIN census_days AS day ON day.id = day_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
LEFT JOIN {{ join_price("flat", "CASE class_id WHEN %d THEN 'fargate' WHEN %d THEN 'rates' END" % (FARGATE, AUTOPILOT)) }}
WHERE NOT is_node
{%- endmacro %}

{# The rates of each day and class in `usage`, to be joined to a CTE by `join_rates`. #}
{% macro rates_by_class(usage, nodes) %}
{{ with_rates(billed_by_class(usage), nodes) }}
{{ expect_many_rows(column_count=13) }}
{%- endmacro %}

{# The mean rate of a window's priced nodes, weighted by what each offered. #}
{% macro mean_rate(resource, window) %}
SUM({{ resource }}_rate * {{ resource }}_offered) OVER {{ window }}
                / NULLIF(SUM({{ resource }}_offered) OVER {{ window }}, 0)
{%- endmacro %}

{# The rows of `usage`, a table or CTE like census_daily_usage, with their rates. `rates` is a query or CTE like
   `with_rates`, with one row for each day and class. #}
{% macro join_rates(usage, rates, keys="owner_id") %}
SELECT rate.day_id, rate.class_id, {{ keys }},
    {{ each_figure("{seconds}") }},
    {% for resource in RESOURCES %}
    {{ BILLED[resource] | replace(resource ~ "_billed", "usage." ~ resource ~ "_billed") }} AS {{ resource }}_billed,
    {% endfor %}
    cluster_id, starts_at, idle_pool, cpu_rate, memory_rate, gpu_rate, cost_basis, priced
FROM {{ rates }} AS rate
JOIN {{ usage }} AS usage{{ " INDEXED BY census_daily_usage_class" if sqlite and usage == "census_daily_usage" }}
    ON usage.day_id = rate.day_id AND usage.class_id = rate.class_id
{%- endmacro %}

{# Each row of the query `rated` with its team and its cost. The parts by resource are what it paid towards nodes. A
   row has no cost if it needs a rate that is unknown, and `priced` is also 0 if its cost is incomplete. #}
{% macro pod_charges(rated, keys="owner_id", needs_gpu_rate="gpu_billed > 0") %}
SELECT day_id, class_id, {{ keys }}, idle_pool, namespace, team, workload_kind, workload,
    {{ each_figure("{seconds}") }},
    {% for resource in RESOURCES %}
    CASE WHEN has_rates AND class_id >= 0 THEN {{ resource }}_billed * COALESCE({{ resource }}_rate, 0) END
        AS {{ resource }}_cost,
    {% endfor %}
    CASE WHEN has_rates THEN cpu_billed * cpu_rate + memory_billed * COALESCE(memory_rate, 0)
        + gpu_billed * COALESCE(gpu_rate, 0) END AS cost,
    CASE WHEN has_rates THEN cost_basis END AS cost_basis, CASE WHEN has_rates THEN priced ELSE 0 END AS priced
FROM (
    SELECT usage.*, owner.namespace, {{ TEAM }} AS team, owner.workload_kind, owner.workload,
        cpu_rate IS NOT NULL AND (gpu_rate IS NOT NULL OR NOT ({{ needs_gpu_rate }})) AS has_rates
    FROM ({{ rated }}) AS usage
    JOIN census_owners AS owner ON owner.id = usage.owner_id
    {{ join_team_rules(at="usage.starts_at") }}
) AS charge
{%- endmacro %}

{# The same for the rows of Spark runs. `runs` and `usage` are CTEs or views like census_daily_runs and
   census_daily_usage. A run is a part of its owner's row, so it has a price only where that row has one. #}
{% macro run_charges(runs, usage, rates) %}
{% set owner_needs_gpu_rate %}
(usage.day_id, usage.owner_id, usage.class_id) IN (
            SELECT day_id, owner_id, class_id FROM {{ usage }} WHERE {{ BILLED.gpu }} > 0)
{%- endset %}
{{ pod_charges(join_rates(runs, rates, keys="owner_id, run_id"), "run_id", owner_needs_gpu_rate) }}
{%- endmacro %}

{# `volumes` is a query for day_id, owner_id, storage_class, gib_seconds and day_gib_seconds, which is to the former as
   day_seconds is to a node's seconds. The bill's cost is pooled by storage class. A cluster that has no storage price
   and no billed volume has not asked to be charged for volumes, so its volumes are not `charged`. #}
{% macro volume_costs(volumes, on_prices=false) %}
WITH quotes AS (
    SELECT volume.*, day.starts_at, COALESCE(exact.gib_hour, general.gib_hour) / 3600 AS quoted_rate,
        billed.cost AS billed_cost, billed.unbilled_gib_seconds,
        SUM(day_gib_seconds) OVER (PARTITION BY volume.day_id, volume.storage_class) AS class_gib_seconds,
        billed.cost IS NOT NULL
            OR day.cluster_id IN (SELECT cluster_id FROM census_prices WHERE kind = 'storage') AS charged
    FROM ({{ volumes }}) AS volume
    JOIN census_days AS day ON day.id = volume.day_id
    LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
    LEFT JOIN {{ join_price("exact", "'storage'", "volume.storage_class") }}
    LEFT JOIN {{ join_price("general", "'storage'") }}
    LEFT JOIN census_billed_volumes AS billed ON billed.day_id = day.id AND billed.storage_class = volume.storage_class
        AND {{ "FALSE" if on_prices else in_currency("billed") }}
)
SELECT day_id, owner_id, owner.namespace, {{ TEAM }} AS team, owner.workload_kind, owner.workload,
    storage_class, gib_seconds, charged,
    gib_seconds * COALESCE(
        (billed_cost + COALESCE(quoted_rate * unbilled_gib_seconds, 0)) / class_gib_seconds, quoted_rate) AS cost,
    CASE WHEN billed_cost <> 0 AND quoted_rate * unbilled_gib_seconds > 0 THEN 'mixed'
        WHEN billed_cost <> 0 OR unbilled_gib_seconds = 0 THEN 'bill'
        WHEN quoted_rate IS NOT NULL THEN 'prices' END AS cost_basis,
    CASE WHEN quoted_rate IS NOT NULL OR unbilled_gib_seconds = 0 THEN 1 ELSE 0 END AS priced
FROM quotes
JOIN census_owners AS owner ON owner.id = quotes.owner_id
{{ join_team_rules(at="quotes.starts_at") }}
WHERE gib_seconds > 0
{%- endmacro %}

{# Rows like those of `pod_charges`. `volumes` is a view or CTE like `volume_costs`. #}
{% macro volume_charges(volumes) %}
SELECT day_id, {{ VOLUME }} AS class_id, owner_id, '' AS idle_pool, namespace, team, workload_kind, workload,
    {{ each_figure("CAST(0 AS FLOAT8) AS {seconds}") }},
    NULL AS cpu_cost, NULL AS memory_cost, NULL AS gpu_cost, cost, cost_basis, priced
FROM {{ volumes }} WHERE charged
{%- endmacro %}
