{# What the nodes of each class cost on each day, and the rates that follow for a core, a GiB and a GPU. #}
{% from "cost_parts.sql" import in_currency, is_kept, join_price %}
{% from "seconds.sql" import whole_days %}

{# `nodes` is a query for day_id, class_id, seconds, seconds_estimated and day_seconds. The last is the class's time in
   the entire day, of which `seconds` is less if a period cuts the day. A cost is NULL where it is unknown. #}
{% macro node_prices(nodes, on_prices=false) %}
WITH offers AS (
    SELECT node.*, day.cluster_id, day.starts_at, class.pool, class.instance_type, class.capacity_type, class.os,
        unsized_devices, cpu_size, memory_size, gpu_size, cpu_weight, memory_weight, gpu_weight,
        CASE WHEN idle_by_pool THEN COALESCE(class.pool, '') ELSE '' END AS idle_pool,
        cpu_weight * cpu_size / 1000 + memory_weight * memory_size / 1024 + gpu_weight * gpu_size AS weight,
        -- The user's own price that fits best. A key that is empty fits any node, and sorts last.
        (
            SELECT price.hourly + COALESCE(price.gpu_hour, 0) * class.gpu_size FROM census_prices AS price
            WHERE price.cluster_id = day.cluster_id AND price.kind = 'node'
                AND price.instance_type IN ('', LOWER(class.instance_type))
                AND price.capacity_type IN ('', class.capacity_type) AND price.pool IN ('', class.pool)
                AND price.zone IN ('', class.zone) AND price.os IN ('', COALESCE(class.os, 'linux'))
                AND price.starts_at <= day.starts_at AND day.starts_at < price.ends_at
            ORDER BY price.pool DESC, price.instance_type DESC, price.os DESC, price.capacity_type DESC, price.zone DESC
            LIMIT 1
        ) AS own_hourly,
        list.hourly AS list_hourly, fallback.core_hour, fallback.gib_hour, fallback.gpu_hour,
        CASE WHEN unsized_devices IS NULL THEN
            CAST(cpu_allocatable_millis AS FLOAT8) / 1000 * fallback.core_hour
            + CAST(memory_allocatable_bytes AS FLOAT8) / 1073741824 * fallback.gib_hour
            + CASE WHEN gpu_size > 0 THEN gpu_size * fallback.gpu_hour ELSE 0 END END AS fallback_hourly,
        billed.cost AS billed_cost, billed.unbilled_seconds
    FROM ({{ nodes }}) AS node
    JOIN census_days AS day ON day.id = node.day_id
    JOIN census_class_sizes AS class ON class.id = node.class_id
    LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
    LEFT JOIN {{ join_price("fallback", "'rates'") }}
    LEFT JOIN census_list_prices AS list ON list.day_id = node.day_id AND list.class_id = node.class_id
        AND {{ in_currency("list") }}
    LEFT JOIN census_billed_nodes AS billed ON billed.day_id = node.day_id AND billed.class_id = node.class_id
        AND {{ "FALSE" if on_prices else in_currency("billed") }}
        AND (billed.cost <> 0 OR billed.unbilled_seconds < day_seconds)
    WHERE NOT is_virtual AND is_stopped IS NULL
),
quotes AS (
    SELECT *, COALESCE(own_hourly, list_hourly, fallback_hourly) AS quoted_hourly,
        CASE WHEN own_hourly IS NOT NULL THEN 'prices' WHEN list_hourly IS NOT NULL THEN 'list'
            WHEN fallback_hourly IS NOT NULL THEN 'prices' END AS quoted_basis
    FROM offers
)
-- The bill's cost is pooled over equal nodes in all zones, so that it does not matter on which of them a Savings Plan
-- or a reservation landed. Nodes that the bill lacks stay on their price.
SELECT day_id, class_id, seconds, seconds_estimated, cluster_id, starts_at, idle_pool, own_hourly, weight,
    cpu_size, memory_size, gpu_size, cpu_weight, memory_weight, gpu_weight, core_hour, gib_hour, gpu_hour,
    CASE WHEN billed_cost IS NULL THEN quoted_hourly
        ELSE SUM(billed_cost * 3600 + COALESCE(quoted_hourly * unbilled_seconds, 0)) OVER equal_nodes
            / CAST(SUM(day_seconds) OVER equal_nodes AS FLOAT8) END AS hourly,
    CASE WHEN billed_cost IS NULL THEN quoted_basis
        WHEN SUM(quoted_hourly * unbilled_seconds) OVER equal_nodes > 0 THEN 'mixed' ELSE 'bill' END AS cost_basis,
    COALESCE(billed_cost, own_hourly, list_hourly) IS NULL AS is_by_rates,
    CASE WHEN quoted_hourly IS NULL THEN COALESCE(unbilled_seconds * seconds / day_seconds, seconds) ELSE 0 END
        AS unpriced_seconds,
    CASE WHEN unsized_devices THEN 0 ELSE 1 END AS sized
FROM quotes
WINDOW equal_nodes AS (
    PARTITION BY day_id, pool, instance_type, capacity_type, os, cpu_size, gpu_size, billed_cost IS NULL
)
{%- endmacro %}

{# How the node total of each invoice that meets a condition is shared out. Nodes without a price take their part by
   their weight, and the other nodes' costs are scaled to the rest. #}
{% macro invoice_scales(condition="TRUE") %}
{% set days %}
SELECT day.* FROM census_invoices AS invoice JOIN census_kept_days AS day ON day.cluster_id = invoice.cluster_id
    AND invoice.starts_at <= day.starts_at AND day.starts_at < invoice.ends_at
WHERE {{ condition }} AND {{ is_kept("invoice") }}
{%- endset %}
SELECT invoice.cluster_id, invoice.starts_at, invoice.ends_at,
    invoice.nodes * 3600 / NULLIF(SUM(weight * seconds), 0) AS weight_hourly,
    invoice.nodes * 3600 / NULLIF(SUM(hourly * seconds), 0)
        * (1 - COALESCE(SUM(CASE WHEN hourly IS NULL THEN weight * seconds END) / NULLIF(SUM(weight * seconds), 0), 0))
        AS scale
FROM ({{ node_prices(whole_days("nodes", days)) }}) AS price
JOIN census_invoices AS invoice ON invoice.cluster_id = price.cluster_id AND invoice.nodes IS NOT NULL
    AND invoice.starts_at <= price.starts_at AND price.starts_at < invoice.ends_at
GROUP BY invoice.cluster_id, invoice.starts_at, invoice.ends_at, invoice.nodes
{%- endmacro %}

{# This follows a CTE `invoice_scales`, and `prices` is a query like `node_prices`. A node's price is split over its
   resources by the weights, unless it came from the fallback rates.
   A rate is for one second of a millicore, a MiB or a GPU. #}
{% macro node_costs(prices) %}
SELECT day_id, class_id, seconds, seconds_estimated, unpriced_seconds, idle_pool, own_hourly, cost_basis, sized,
    is_by_weight,
    {% for resource, rate, per_hour in RATES %}
    CASE WHEN hourly IS NULL THEN NULL WHEN rates_scale IS NOT NULL THEN COALESCE({{ rate }}, 0) * rates_scale
        ELSE COALESCE(hourly * {{ resource }}_weight / NULLIF(weight, 0), 0) END / {{ per_hour }} AS {{ resource }}_rate,
    {{ resource }}_size * seconds AS {{ resource }}_offered,
    {% endfor %}
    hourly * seconds / 3600 AS cost, CASE WHEN unpriced_seconds > 0 THEN 0 ELSE 1 END AS priced
FROM (
    SELECT day_id, class_id, seconds, seconds_estimated, idle_pool, own_hourly, sized, weight,
        cpu_size, memory_size, gpu_size, cpu_weight, memory_weight, gpu_weight, core_hour, gib_hour, gpu_hour,
        CASE WHEN invoice.cluster_id IS NULL THEN hourly ELSE COALESCE(hourly * scale, weight * weight_hourly) END
            AS hourly,
        CASE WHEN invoice.cluster_id IS NULL THEN cost_basis ELSE 'invoice' END AS cost_basis,
        CASE WHEN invoice.cluster_id IS NULL THEN unpriced_seconds ELSE 0 END AS unpriced_seconds,
        invoice.cluster_id IS NOT NULL AND hourly IS NULL AS is_by_weight,
        CASE WHEN is_by_rates AND invoice.cluster_id IS NULL THEN 1 WHEN is_by_rates AND hourly IS NOT NULL THEN scale
            END AS rates_scale
    FROM ({{ prices }}) AS price
    LEFT JOIN invoice_scales AS invoice ON invoice.cluster_id = price.cluster_id
        AND invoice.starts_at <= price.starts_at AND price.starts_at < invoice.ends_at
) AS price
{%- endmacro %}
