{# The one definition of cost, as common table expressions. The cost views and the reports both run it.
   They are MATERIALIZED so that each is evaluated once, however many others read it. #}
{% from "teams.sql" import TEAM, join_team_rules %}

{# This follows a CTE `days` (id, cluster_id, starts_at, ends_at). `usage` and `nodes` are queries for those days'
   rows, as in census_daily_usage and census_daily_nodes. #}
{% macro cost_ctes(usage, nodes) %}
owner_seconds AS MATERIALIZED ({{ billed_seconds(usage, keys="day_id, owner_id, class_id") }}),
node_seconds AS MATERIALIZED ({{ nodes }}),
-- What one node of each class costs an hour. It takes the price of its instance type and capacity type, else that of
-- its instance type alone. Without either, it costs its size at the fallback rates. A cost is NULL where unknown.
node_prices AS (
    SELECT day_id, class_id, seconds, seconds_estimated, cores, gib, gpus, cpu_weight, memory_weight, gpu_weight,
        COALESCE(exact.hourly, general.hourly) AS hourly,
        cpu_weight * COALESCE(cores, 0) + memory_weight * COALESCE(gib, 0) + gpu_weight * COALESCE(gpus, 0) AS weight,
        fallback.core_hour, fallback.gib_hour, fallback.gpu_hour,
        cores * fallback.core_hour + gib * fallback.gib_hour
            + CASE WHEN gpus > 0 THEN gpus * fallback.gpu_hour ELSE 0 END AS fallback_hourly
    FROM node_seconds
    JOIN days AS day ON day.id = node_seconds.day_id
    JOIN (
        SELECT *, CAST(cpu_allocatable_millis AS FLOAT8) / 1000 AS cores,
            CAST(memory_allocatable_bytes AS FLOAT8) / 1073741824 AS gib, CAST(gpu_allocatable AS FLOAT8) AS gpus
        FROM census_node_classes
    ) AS class ON class.id = node_seconds.class_id
    LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
    LEFT JOIN {{ price("exact", "node", "LOWER(class.instance_type)", "class.capacity_type") }}
    LEFT JOIN {{ price("general", "node", "LOWER(class.instance_type)") }}
    LEFT JOIN {{ price("fallback", "rates") }}
    WHERE NOT class.is_virtual
),
-- A node's price is split over its resources by the weights. A rate is for one second of a millicore, a MiB or a GPU.
node_costs AS MATERIALIZED (
    SELECT day_id, class_id, seconds, seconds_estimated,
        CASE WHEN hourly IS NOT NULL THEN COALESCE(hourly * cpu_weight / NULLIF(weight, 0), 0)
            WHEN fallback_hourly IS NOT NULL THEN COALESCE(core_hour, 0) END / (3600 * 1000) AS cpu_rate,
        CASE WHEN hourly IS NOT NULL THEN COALESCE(hourly * memory_weight / NULLIF(weight, 0), 0)
            WHEN fallback_hourly IS NOT NULL THEN COALESCE(gib_hour, 0) END / (3600 * 1024) AS memory_rate,
        CASE WHEN hourly IS NOT NULL THEN COALESCE(hourly * gpu_weight / NULLIF(weight, 0), 0)
            WHEN fallback_hourly IS NOT NULL THEN COALESCE(gpu_hour, 0) END / 3600 AS gpu_rate,
        CAST(seconds AS FLOAT8) * COALESCE(cores, 0) * 1000 AS cpu_offered,
        CAST(seconds AS FLOAT8) * COALESCE(gib, 0) * 1024 AS memory_offered,
        CAST(seconds AS FLOAT8) * COALESCE(gpus, 0) AS gpu_offered,
        COALESCE(hourly, fallback_hourly) * CAST(seconds AS FLOAT8) / 3600 AS cost
    FROM node_prices
),
-- What each day's priced nodes cost and offered, in all.
node_days AS MATERIALIZED (
    SELECT day_id,
        SUM(cpu_rate * cpu_offered) AS cpu_cost,
        SUM(CASE WHEN cost IS NOT NULL THEN cpu_offered END) AS cpu_offered,
        SUM(memory_rate * memory_offered) AS memory_cost,
        SUM(CASE WHEN cost IS NOT NULL THEN memory_offered END) AS memory_offered,
        SUM(gpu_rate * gpu_offered) AS gpu_cost,
        SUM(CASE WHEN cost IS NOT NULL THEN gpu_offered END) AS gpu_offered,
        SUM(cost) AS cost, MIN(CASE WHEN cost IS NULL THEN 0 ELSE 1 END) AS priced
    FROM node_costs GROUP BY day_id
),
-- What pods paid towards nodes each day, and the seconds of those with no known node.
pod_days AS (
    SELECT usage.day_id,
        COALESCE(SUM(cpu_billed * cpu_rate), 0) AS cpu_paid,
        SUM(CASE WHEN usage.class_id = {{ NO_NODE }} THEN cpu_billed ELSE 0 END) AS cpu_unplaced,
        COALESCE(SUM(memory_billed * memory_rate), 0) AS memory_paid,
        SUM(CASE WHEN usage.class_id = {{ NO_NODE }} THEN memory_billed ELSE 0 END) AS memory_unplaced,
        COALESCE(SUM(gpu_billed * gpu_rate), 0) AS gpu_paid,
        SUM(CASE WHEN usage.class_id = {{ NO_NODE }} THEN gpu_billed ELSE 0 END) AS gpu_unplaced
    FROM owner_seconds AS usage
    LEFT JOIN node_costs ON node_costs.day_id = usage.day_id AND node_costs.class_id = usage.class_id
    GROUP BY usage.day_id
),
rates AS MATERIALIZED (
    SELECT day_id, class_id, cpu_rate, memory_rate, gpu_rate FROM node_costs
    UNION ALL
    -- Pods with no known node pay the day's mean rate, or less if that would exceed what was idle.
    SELECT node_days.day_id, {{ NO_NODE }} AS class_id,
        CASE WHEN cpu_offered > 0 THEN
            CASE WHEN cpu_unplaced * cpu_cost / cpu_offered > GREATEST(cpu_cost - cpu_paid, 0)
            THEN GREATEST(cpu_cost - cpu_paid, 0) / cpu_unplaced ELSE cpu_cost / cpu_offered END
        END AS cpu_rate,
        CASE WHEN memory_offered > 0 THEN
            CASE WHEN memory_unplaced * memory_cost / memory_offered > GREATEST(memory_cost - memory_paid, 0)
            THEN GREATEST(memory_cost - memory_paid, 0) / memory_unplaced ELSE memory_cost / memory_offered END
        END AS memory_rate,
        CASE WHEN gpu_offered > 0 THEN
            CASE WHEN gpu_unplaced * gpu_cost / gpu_offered > GREATEST(gpu_cost - gpu_paid, 0)
            THEN GREATEST(gpu_cost - gpu_paid, 0) / gpu_unplaced ELSE gpu_cost / gpu_offered END
        END AS gpu_rate
    FROM node_days JOIN pod_days ON pod_days.day_id = node_days.day_id
    UNION ALL
    SELECT day.id AS day_id, {{ FARGATE }} AS class_id, core_hour / (3600 * 1000) AS cpu_rate,
        gib_hour / (3600 * 1024) AS memory_rate, gpu_hour / 3600 AS gpu_rate
    FROM days AS day
    JOIN {{ price("fargate", "fargate") }}
),
-- The direct cost of each owner, by day and node class.
charges AS MATERIALIZED ({{ charges("owner_seconds", keys="day_id, class_id", needs_no_gpu_rate="gpu_billed = 0") }}),
-- The fixed cost runs for as long as hours do: from the first whole snapshot to the last.
fixed_costs AS MATERIALIZED (
    SELECT day.id AS day_id,
        fixed.hourly * (LEAST(day.ends_at, last_whole_at) - GREATEST(day.starts_at, first_whole_at)) / 3600 AS cost
    FROM days AS day
    JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
    JOIN {{ price("fixed", "fixed") }}
    WHERE first_whole_at IS NOT NULL AND LEAST(day.ends_at, last_whole_at) - GREATEST(day.starts_at, first_whole_at) > 0
),
-- The costs by resource are those paid towards nodes, by which idle cost is spread.
team_days AS MATERIALIZED (
    SELECT day_id, team,
        {{ each_figure("SUM({seconds}) AS {seconds}") }},
        COALESCE(SUM(CASE WHEN class_id <> {{ FARGATE }} THEN cpu_cost END), 0) AS cpu_cost,
        COALESCE(SUM(CASE WHEN class_id <> {{ FARGATE }} THEN memory_cost END), 0) AS memory_cost,
        COALESCE(SUM(CASE WHEN class_id <> {{ FARGATE }} THEN gpu_cost END), 0) AS gpu_cost,
        SUM(cost) AS cost, MIN(priced) AS priced
    FROM charges GROUP BY day_id, team
),
all_teams AS (
    SELECT day_id, SUM(CASE WHEN team <> '{{ SHARED }}' THEN cost END) AS unshared_cost,
        SUM(cpu_cost) AS cpu_paid,
        SUM(CASE WHEN team <> '{{ SHARED }}' THEN cpu_cost END) AS cpu_unshared,
        SUM(memory_cost) AS memory_paid,
        SUM(CASE WHEN team <> '{{ SHARED }}' THEN memory_cost END) AS memory_unshared,
        SUM(gpu_cost) AS gpu_paid,
        SUM(CASE WHEN team <> '{{ SHARED }}' THEN gpu_cost END) AS gpu_unshared,
        SUM(CASE WHEN team = '{{ SHARED }}' THEN cost END) AS shared_cost,
        MIN(CASE WHEN team = '{{ SHARED }}' THEN priced END) AS shared_priced
    FROM team_days GROUP BY day_id
),
-- Each day's shared and idle cost, and the denominators that spread them. A NULL basis means no spreading.
cost_pools AS MATERIALIZED (
    SELECT day.id AS day_id, pricing.currency, nodes.cost AS node_cost, nodes.priced AS nodes_priced,
        fixed.cost AS fixed_cost, COALESCE(shared_cost + fixed.cost, shared_cost, fixed.cost) AS shared,
        CASE WHEN spread_shared AND unshared_cost > 0 THEN unshared_cost END AS shared_basis,
        GREATEST(COALESCE(nodes.cost, 0) - COALESCE(cpu_paid + memory_paid + gpu_paid, 0), 0) AS idle,
        GREATEST(COALESCE(cpu_cost, 0) - COALESCE(cpu_paid, 0), 0) AS cpu_idle,
        CASE WHEN spread_idle AND cpu_unshared > 0 THEN cpu_unshared END AS cpu_basis,
        GREATEST(COALESCE(memory_cost, 0) - COALESCE(memory_paid, 0), 0) AS memory_idle,
        CASE WHEN spread_idle AND memory_unshared > 0 THEN memory_unshared END AS memory_basis,
        GREATEST(COALESCE(gpu_cost, 0) - COALESCE(gpu_paid, 0), 0) AS gpu_idle,
        CASE WHEN spread_idle AND gpu_unshared > 0 THEN gpu_unshared END AS gpu_basis,
        CASE WHEN spread_idle AND nodes.priced = 0 OR spread_shared AND shared_priced = 0 THEN 0 ELSE 1 END
            AS spread_priced
    FROM days AS day
    LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
    LEFT JOIN node_days AS nodes ON nodes.day_id = day.id
    LEFT JOIN fixed_costs AS fixed ON fixed.day_id = day.id
    LEFT JOIN all_teams ON all_teams.day_id = day.id
),
-- Each day's statement. What is not spread, or has no team to go to, stays in a line of its own.
-- A cost times 0 is 0 where the cost is known, and NULL where it is not.
statement_lines AS MATERIALIZED (
    SELECT team_day.day_id, team, cost AS direct_cost, cost * COALESCE(shared / shared_basis, 0) AS shared_cost,
        CASE WHEN cost IS NOT NULL THEN COALESCE(cpu_idle * cpu_cost / cpu_basis, 0)
            + COALESCE(memory_idle * memory_cost / memory_basis, 0)
            + COALESCE(gpu_idle * gpu_cost / gpu_basis, 0) END AS idle_cost,
        priced * spread_priced AS priced,
        {{ each_figure("{seconds}") }}
    FROM team_days AS team_day JOIN cost_pools AS pool ON pool.day_id = team_day.day_id
    WHERE team <> '{{ SHARED }}'
    UNION ALL
    SELECT pool.day_id, '{{ SHARED }}' AS team, shared * 0 AS direct_cost,
        shared * CASE WHEN shared_basis > 0 THEN 0 ELSE 1 END AS shared_cost,
        shared * 0 AS idle_cost, COALESCE(priced, 1) AS priced,
        {{ each_original_figure("COALESCE({seconds}, 0) AS {seconds}") }}
        {{ append_added_figures("CASE WHEN team_day.team IS NULL THEN 0 ELSE {seconds} END AS {seconds}") }}
    FROM cost_pools AS pool LEFT JOIN team_days AS team_day ON team_day.day_id = pool.day_id AND team = '{{ SHARED }}'
    WHERE team IS NOT NULL OR fixed_cost IS NOT NULL
    UNION ALL
    SELECT day_id, '{{ IDLE }}' AS team, node_cost * 0 AS direct_cost, node_cost * 0 AS shared_cost,
        node_cost * 0 + GREATEST(idle - (CASE WHEN cpu_basis > 0 THEN cpu_idle ELSE 0 END
            + CASE WHEN memory_basis > 0 THEN memory_idle ELSE 0 END
            + CASE WHEN gpu_basis > 0 THEN gpu_idle ELSE 0 END), 0) AS idle_cost,
        nodes_priced AS priced,
        {{ each_figure("0 AS {seconds}") }}
    FROM cost_pools WHERE currency IS NOT NULL AND nodes_priced IS NOT NULL
)
{%- endmacro %}

{# This may follow `cost_ctes`. `runs` is a query for the same days' rows, as in census_daily_runs. #}
{% macro run_cost_ctes(runs) %}
run_seconds AS ({{ billed_seconds(runs, keys="day_id, run_id, owner_id, class_id") }}),
-- A run is a part of its owner's row in `charges`, so it has a price only where that row has one.
run_charges AS MATERIALIZED ({{ charges("run_seconds", keys="run_id", needs_no_gpu_rate=owner_needs_no_gpu_rate()) }})
{%- endmacro %}

{% macro owner_needs_no_gpu_rate() %}
usage.class_id <> {{ NO_NODE }} OR (usage.day_id, usage.owner_id) NOT IN (
                SELECT day_id, owner_id FROM owner_seconds WHERE class_id = {{ NO_NODE }} AND gpu_billed > 0)
{%- endmacro %}

{# The daily tables leave a billed figure NULL where it equals the requested one. #}
{% macro billed_seconds(rows, keys) %}
SELECT {{ keys }},
    {{ each_figure("{seconds}") }},
    COALESCE(cpu_billed, cpu_milli_seconds, 0) AS cpu_billed,
    COALESCE(memory_billed, memory_mib_seconds, 0) AS memory_billed,
    COALESCE(gpu_billed, gpu_seconds, 0) AS gpu_billed
FROM ({{ rows }}) AS daily
{%- endmacro %}

{# Each row of `usage` with its team and its cost, in all and by resource. #}
{% macro charges(usage, keys, needs_no_gpu_rate) %}
SELECT {{ keys }}, cluster_id, namespace, team, workload_kind, workload, priced,
    {{ each_figure("{seconds}") }},
    CASE WHEN priced = 1 THEN cpu_cost END AS cpu_cost, CASE WHEN priced = 1 THEN memory_cost END AS memory_cost,
    CASE WHEN priced = 1 THEN gpu_cost END AS gpu_cost,
    CASE WHEN priced = 1 THEN cpu_cost + memory_cost + gpu_cost END AS cost
FROM (
    SELECT usage.*, day.cluster_id, owner.namespace, owner.workload_kind, owner.workload,
        {{ TEAM }} AS team,
        cpu_billed * COALESCE(cpu_rate, 0) AS cpu_cost, memory_billed * COALESCE(memory_rate, 0) AS memory_cost,
        gpu_billed * COALESCE(gpu_rate, 0) AS gpu_cost,
        CASE WHEN cpu_rate IS NOT NULL
            AND (gpu_rate IS NOT NULL OR {{ needs_no_gpu_rate }}) THEN 1 ELSE 0 END AS priced
    FROM {{ usage }} AS usage
    JOIN days AS day ON day.id = usage.day_id
    JOIN census_owners AS owner ON owner.id = usage.owner_id
    {{ join_team_rules(at="day.starts_at") }}
    LEFT JOIN rates ON rates.day_id = usage.day_id AND rates.class_id = usage.class_id
) AS charge
{%- endmacro %}

{# The stored price of one kind that is in force when `day` starts, to be joined as `name`. #}
{% macro price(name, kind, instance_type="''", capacity_type="''") %}
census_prices AS {{ name }} ON {{ name }}.cluster_id = day.cluster_id AND {{ name }}.kind = '{{ kind }}'
        AND {{ name }}.instance_type = {{ instance_type }} AND {{ name }}.capacity_type = {{ capacity_type }}
        AND {{ name }}.starts_at <= day.starts_at AND day.starts_at < {{ name }}.ends_at
{%- endmacro %}
