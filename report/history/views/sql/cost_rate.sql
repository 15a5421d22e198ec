{# What a cluster would cost for an hour if it stayed as its latest snapshot found it. This is a day's statement for a
   day of one hour, in which every open lifetime runs throughout. #}
{% from "seconds.sql" import node_seconds, pod_seconds, sum_pod_seconds %}
{% from "statement.sql" import cost_ctes %}

{% set FOREVER = "0 AS counted_from, %d AS counted_until, 0 AS sure_from, %d AS sure_until" % (OPEN, OPEN) %}

{# `day_id` is the day of the snapshot, whose prices and team rules apply. #}
{% macro hourly_costs(cluster_id, day_id) %}
{% set is_open = "cluster_id = %d AND ended_at = %d" % (cluster_id, OPEN) %}
{% set hour %}
SELECT id, cluster_id, starts_at, starts_at + 3600 AS ends_at, 3600 AS covered_seconds
FROM census_days WHERE id = {{ day_id }}
{%- endset %}
{% set volumes %}
SELECT {{ day_id }} AS day_id, owner_id, storage_class,
    SUM(CAST(size_bytes AS FLOAT8)) / 1073741824 * 3600 AS gib_seconds, 0 AS day_gib_seconds
FROM census_volume_lifetimes WHERE {{ is_open }} GROUP BY owner_id, storage_class
{%- endset %}
WITH open_nodes AS (SELECT cluster_id, node_id, ended_at, {{ FOREVER }} FROM census_node_spans WHERE {{ is_open }}),
open_pods AS (
    SELECT cluster_id, node_id, ended_at, {{ FOREVER }}, owner_id, run_id, is_unsized,
        provisioned_cpu_millis, provisioned_memory_mib, {{ FIGURES | map(attribute="amount") | unique | join(", ") }}
    FROM census_pod_spans WHERE {{ is_open }}
),
pod_seconds AS ({{ pod_seconds(hour, pod_spans="open_pods", node_spans="open_nodes") }}),
{{ cost_ctes(
    usage=sum_pod_seconds("SELECT * FROM pod_seconds", by_run=false),
    nodes="SELECT *, seconds AS day_seconds FROM (%s) AS node" % node_seconds(hour, spans="open_nodes"),
    volumes=volumes,
    days=hour,
    invoices="FALSE",
    on_prices=true,
) }}
SELECT team, direct_cost + shared_cost + idle_cost AS cost, priced, cost_basis, NULL AS doubtful_type
FROM statement_lines
UNION ALL
SELECT NULL, NULL, NULL, NULL, instance_type FROM doubtful_prices
{%- endmacro %}
