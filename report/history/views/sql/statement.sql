{# Each day's statement: a line for each team, and for the shared and the idle cost. #}
{% from "cost_parts.sql" import SUM_FIGURES, basis_of, in_currency, is_kept, join_price %}
{% from "costs.sql" import join_rates, pod_charges, rates_by_class, volume_charges, volume_costs %}
{% from "node_costs.sql" import invoice_scales, node_costs, node_prices %}

{# The costs that belong to no node, pod or volume. `days` is a query for id, cluster_id, starts_at and covered_seconds,
   which is the covered time in the part of the day that is asked for. Only the fixed cost has no name. #}
{% macro other_costs(days, on_prices=false) %}
SELECT day.id AS day_id, '{{ SHARED }}' AS team, CAST(NULL AS TEXT) AS name,
    fixed.hourly * covered_seconds / 3600 AS cost, 'prices' AS cost_basis
FROM ({{ days }}) AS day
JOIN {{ join_price("fixed", "'fixed'") }}
WHERE covered_seconds > 0
{% if not on_prices %}
UNION ALL
SELECT day.id, '{{ SHARED }}', item.name, item.cost * day.covered_seconds / whole_day.covered_seconds, 'bill'
FROM ({{ days }}) AS day
JOIN census_billed_items AS item ON item.day_id = day.id
JOIN census_kept_days AS whole_day ON whole_day.id = day.id
JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
WHERE day.covered_seconds > 0 AND {{ in_currency("item") }}
UNION ALL
-- An invoice's item is spread evenly over the time in its month that the history covers.
SELECT day.id, COALESCE(by_alias.team, item.team), item.name, item.amount * covered_seconds / (
        SELECT CAST(SUM(other.covered_seconds) AS FLOAT8) FROM census_kept_days AS other
        WHERE other.cluster_id = item.cluster_id AND other.starts_at >= item.starts_at AND other.starts_at < item.ends_at
    ), 'invoice'
FROM ({{ days }}) AS day
JOIN census_invoice_items AS item ON item.cluster_id = day.cluster_id
    AND item.starts_at <= day.starts_at AND day.starts_at < item.ends_at
LEFT JOIN census_corrections AS by_alias ON by_alias.cluster_id = day.cluster_id AND by_alias.alias = item.team
    AND by_alias.starts_at <= day.starts_at AND day.starts_at < by_alias.ends_at
WHERE covered_seconds > 0 AND {{ is_kept("item") }}
{%- endif %}
{%- endmacro %}

{# The arguments are views or CTEs like `pod_charges`, `node_costs` and `other_costs`. Idle cost is spread within each
   `idle_pool`, which is the same for the entire cluster unless it is spread by pool. #}
{% macro statement_lines(charges, nodes, others) %}
WITH parts AS (
    -- `paid` is what pods paid for a resource of the nodes, and `bought` is what that resource cost in all.
    SELECT day_id, idle_pool, team, SUM(cost) AS cost, SUM(cost) AS usage_cost,
        {% for resource in RESOURCES %}
        COALESCE(SUM({{ resource }}_cost), 0) AS {{ resource }}_paid, 0 AS {{ resource }}_bought,
        {% endfor %}
        {{ basis_of() }} AS cost_basis, MIN(priced) AS priced,
        {{ SUM_FIGURES }}
    FROM {{ charges }} GROUP BY day_id, idle_pool, team
    UNION ALL
    -- The nodes are on the idle line, which keeps what no team pays.
    SELECT day_id, idle_pool, '{{ IDLE }}', SUM(cost), NULL,
        {% for resource in RESOURCES %}
        0, COALESCE(SUM({{ resource }}_rate * {{ resource }}_offered), 0),
        {% endfor %}
        {{ basis_of() }}, MIN(priced), {{ (["0"] * FIGURES | length) | join(", ") }}
    FROM {{ nodes }} GROUP BY day_id, idle_pool
    UNION ALL
    SELECT day_id, '', team, cost, NULL, 0, 0, 0, 0, 0, 0, cost_basis, 1, {{ (["0"] * FIGURES | length) | join(", ") }}
    FROM {{ others }}
),
pool_totals AS (
    SELECT *,
        {% for resource in RESOURCES %}
        SUM({{ resource }}_bought - {{ resource }}_paid) OVER same_pool AS {{ resource }}_left,
        SUM(CASE WHEN team <> '{{ SHARED }}' THEN {{ resource }}_paid END) OVER same_pool AS {{ resource }}_paid_by_teams,
        {% endfor %}
        MAX(CASE WHEN team = '{{ IDLE }}' THEN cost_basis END) OVER same_pool AS idle_basis,
        MIN(CASE WHEN team = '{{ IDLE }}' THEN priced END) OVER same_pool AS idle_priced
    FROM parts
    WINDOW same_pool AS (PARTITION BY day_id, idle_pool)
),
-- Pods that are in no pool have paid out of the idle cost of all pools, so only a part of each pool's remains.
day_totals AS (
    SELECT *,
        {% for resource in RESOURCES %}
        CASE WHEN {{ resource }}_left > 0 AND SUM({{ resource }}_bought - {{ resource }}_paid) OVER same_day > 0
            THEN {{ resource }}_left * SUM({{ resource }}_bought - {{ resource }}_paid) OVER same_day
            / SUM(CASE WHEN team = '{{ IDLE }}' AND {{ resource }}_left > 0 THEN {{ resource }}_left END) OVER same_day
            ELSE 0 END AS {{ resource }}_idle,
        {% endfor %}
        SUM(CASE WHEN team = '{{ SHARED }}' THEN cost END) OVER same_day AS shared,
        SUM(CASE WHEN team <> '{{ SHARED }}' THEN usage_cost END) OVER same_day AS paid_by_teams,
        {{ basis_of("CASE WHEN team = '%s' THEN cost_basis END" % SHARED, window="same_day") }} AS shared_basis,
        MIN(CASE WHEN team = '{{ SHARED }}' THEN priced END) OVER same_day AS shared_priced
    FROM pool_totals
    WINDOW same_day AS (PARTITION BY day_id)
),
-- What is not spread, or has no team to go to, stays in its own line.
shares AS (
    SELECT day_totals.*, currency, spread_shared, spread_idle,
        CASE WHEN team = '{{ SHARED }}' THEN CASE WHEN spread_shared AND paid_by_teams > 0 THEN 0 ELSE cost END
            WHEN spread_shared AND paid_by_teams > 0 THEN shared * usage_cost / paid_by_teams END AS shared_cost,
        CASE WHEN team = '{{ IDLE }}' THEN cost
            {% for resource in RESOURCES %}
            - {{ resource }}_bought
            + CASE WHEN spread_idle AND {{ resource }}_paid_by_teams > 0 THEN 0 ELSE {{ resource }}_idle END
            {% endfor %}
        WHEN spread_idle AND team <> '{{ SHARED }}' THEN 0
            {% for resource in RESOURCES %}
            + COALESCE({{ resource }}_idle * {{ resource }}_paid / NULLIF({{ resource }}_paid_by_teams, 0), 0)
            {% endfor %}
        END AS idle_cost
    FROM day_totals
    JOIN census_days AS day ON day.id = day_id
    LEFT JOIN census_terms AS pricing ON pricing.cluster_id = day.cluster_id
),
-- A team's line also rests on the costs that it gets a share of, and is incomplete if those are.
graded_shares AS (
    SELECT *,
        CASE WHEN team IN ('{{ SHARED }}', '{{ IDLE }}') THEN cost_basis
            WHEN shared_cost <> 0 AND shared_basis <> cost_basis OR idle_cost > 0 AND idle_basis <> cost_basis
            THEN 'mixed' ELSE cost_basis END AS line_basis,
        CASE WHEN team IN ('{{ SHARED }}', '{{ IDLE }}') THEN priced
            WHEN spread_shared AND shared_priced = 0 OR spread_idle AND idle_priced = 0 THEN 0 ELSE priced END
            AS line_priced
    FROM shares WHERE currency IS NOT NULL OR team <> '{{ IDLE }}'
)
-- A cost times 0 is 0 where the cost is known, and NULL where it is not.
SELECT day_id, team,
    CASE WHEN team IN ('{{ SHARED }}', '{{ IDLE }}') THEN SUM(cost) * 0 ELSE SUM(cost) END AS direct_cost,
    SUM(cost) * 0 + COALESCE(SUM(shared_cost), 0) AS shared_cost,
    SUM(cost) * 0 + CASE WHEN SUM(idle_cost) > 0 THEN SUM(idle_cost) ELSE 0 END AS idle_cost,
    {{ basis_of("line_basis") }} AS cost_basis, MIN(line_priced) AS priced,
    {{ SUM_FIGURES }}
FROM graded_shares
GROUP BY day_id, team
{%- endmacro %}

{# The costs of the days that the arguments have, which are queries as `node_prices`, `volume_costs` and `other_costs`
   take them, and one like census_daily_usage. `invoices` is a condition on the invoices that count.
   With `on_prices`, no bill and no item counts. Each CTE is evaluated once, however many others read it. #}
{% macro cost_ctes(usage, nodes, volumes, days, invoices, on_prices=false) %}
invoice_scales AS MATERIALIZED ({{ invoice_scales(invoices) }}),
owner_seconds AS MATERIALIZED ({{ usage }}),
node_costs AS MATERIALIZED (
    SELECT * FROM ({{ node_costs(node_prices(nodes, on_prices)) }}) AS node WHERE seconds > 0
),
volume_costs AS MATERIALIZED ({{ volume_costs(volumes, on_prices) }}),
other_costs AS MATERIALIZED ({{ other_costs(days, on_prices) }}),
rates AS MATERIALIZED ({{ rates_by_class("owner_seconds", "node_costs") }}),
charges AS MATERIALIZED (
    {{ pod_charges(join_rates("owner_seconds", "rates")) }}
    UNION ALL
    {{ volume_charges("volume_costs") }}
),
statement_lines AS ({{ statement_lines("charges", "node_costs", "other_costs") }}),
-- Nodes of one type that differ in their system or their GPUs hardly cost the same.
doubtful_prices AS (
    SELECT DISTINCT instance_type FROM node_costs JOIN census_class_sizes AS class ON class.id = class_id
    WHERE own_hourly IS NOT NULL AND instance_type IS NOT NULL AND cost_basis <> 'bill'
    GROUP BY day_id, instance_type, own_hourly
    HAVING COUNT(DISTINCT COALESCE(os, '')) > 1 OR COUNT(DISTINCT gpu_size) > 1
)
{%- endmacro %}
