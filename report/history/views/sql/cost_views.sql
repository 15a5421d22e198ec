{% from "costs.sql" import cost_ctes, run_cost_ctes %}
{% from "seconds.sql" import all_days %}
{# A run can span days that were sealed with and without an added figure. Its total is then unknown. #}
{% set ADDED_RUN_HOURS =
    "CASE WHEN COUNT(charge.{seconds}) = COUNT(*) THEN SUM(charge.{seconds}) / {per_hour} END AS {hours}" %}
{% set WITH_COSTS %}
WITH days AS MATERIALIZED (
    SELECT day.id, day.cluster_id, day.starts_at, day.ends_at
    FROM census_days AS day JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
    WHERE day.starts_at >= cluster.daily_kept_from
),
{{ cost_ctes(all_days("usage"), all_days("nodes")) }}
{%- endset %}

-- The four cost views begin with the same WITH clause, which the reports run too. They round to ten decimals, which
-- drops floating-point noise and still adds up. Only a statement rounds to cents, once for its period.
CREATE OR REPLACE VIEW daily_costs AS
{{ WITH_COSTS }}
SELECT cluster.name AS cluster, day.day, day.sealed AS final, namespace, team, workload_kind, workload,
    {{ each_original_figure("SUM({seconds}) / {per_hour} AS {hours}") }},
    pricing.currency, ROUND(SUM(cost) * 1e10) / 1e10 AS cost,
    CASE WHEN pricing.currency IS NOT NULL THEN MIN(priced) = 1 END AS fully_priced
    {{ append_added_figures("SUM({seconds}) / {per_hour} AS {hours}") }}
FROM charges
JOIN census_days AS day ON day.id = charges.day_id
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = cluster.id
GROUP BY cluster.name, day.day, day.sealed, pricing.currency, namespace, team, workload_kind, workload;

CREATE OR REPLACE VIEW daily_chargeback AS
{{ WITH_COSTS }}
SELECT cluster.name AS cluster, day.day, day.sealed AS final, team,
    {{ each_original_figure("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }},
    pricing.currency, ROUND(direct_cost * 1e10) / 1e10 AS direct_cost,
    ROUND(shared_cost * 1e10) / 1e10 AS shared_cost, ROUND(idle_cost * 1e10) / 1e10 AS idle_cost,
    ROUND((direct_cost + shared_cost + idle_cost) * 1e10) / 1e10 AS total_cost,
    CASE WHEN pricing.currency IS NOT NULL THEN priced = 1 END AS fully_priced
    {{ append_added_figures("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }}
FROM statement_lines
JOIN census_days AS day ON day.id = statement_lines.day_id
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = cluster.id;

CREATE OR REPLACE VIEW daily_node_costs AS
{{ WITH_COSTS }}
SELECT cluster.name AS cluster, day.day, day.sealed AS final, class.pool, class.instance_type, class.capacity_type,
    CAST(seconds AS FLOAT8) / 3600 AS node_hours, pricing.currency, ROUND(cost * 1e10) / 1e10 AS cost,
    ROUND(cpu_rate * 1000 * 3600 * 1e10) / 1e10 AS core_hour,
    ROUND(memory_rate * 1024 * 3600 * 1e10) / 1e10 AS gib_hour,
    CASE WHEN class.gpu_allocatable > 0 THEN ROUND(gpu_rate * 3600 * 1e10) / 1e10 END AS gpu_hour
FROM node_costs
JOIN census_days AS day ON day.id = node_costs.day_id
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = cluster.id
JOIN census_node_classes AS class ON class.id = node_costs.class_id;

CREATE OR REPLACE VIEW spark_run_costs AS
{{ WITH_COSTS }},
{{ run_cost_ctes(all_days("runs")) }}
SELECT cluster.name AS cluster, charge.namespace, team, workload_kind, workload, run.name, run.run_id,
    {{ each_original_figure("SUM(charge.{seconds}) / {per_hour} AS {hours}") }},
    pricing.currency, ROUND(SUM(cost) * 1e10) / 1e10 AS cost,
    CASE WHEN pricing.currency IS NOT NULL THEN MIN(priced) = 1 END AS fully_priced
    {{ append_added_figures(ADDED_RUN_HOURS) }}
FROM run_charges AS charge
JOIN census_runs AS run ON run.id = charge.run_id
JOIN census_clusters AS cluster ON cluster.id = charge.cluster_id
LEFT JOIN census_terms AS pricing ON pricing.cluster_id = cluster.id
GROUP BY cluster.name, pricing.currency, run.id, charge.namespace, team, workload_kind, workload;
