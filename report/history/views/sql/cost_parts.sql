{# Small pieces that the cost templates share. #}

{# What a group of costs rests on, or `mixed`. With a window's name, it is that of the window. #}
{% macro basis_of(value="cost_basis", window=none) %}
{% set over = " OVER " ~ window if window else "" %}
CASE WHEN MIN({{ value }}){{ over }} <> MAX({{ value }}){{ over }} THEN 'mixed' ELSE MIN({{ value }}){{ over }} END
{%- endmacro %}

{# The stored price of one kind that is in force when `day` starts, to be joined as `name`. #}
{% macro join_price(name, kind, subject="''") %}
census_prices AS {{ name }} ON {{ name }}.cluster_id = day.cluster_id AND {{ name }}.kind = {{ kind }}
        AND {{ name }}.instance_type = {{ subject }}
        AND {{ name }}.starts_at <= day.starts_at AND day.starts_at < {{ name }}.ends_at
{%- endmacro %}

{# Amounts from the cloud count only while the cluster's `pricing` is in their currency. #}
{% macro in_currency(name) %}
COALESCE({{ name }}.currency, pricing.currency) = pricing.currency
{%- endmacro %}

{# An invoice does not count if some of its month is pruned, since the other days would bear all of it. #}
{% macro is_kept(invoice) %}
{{ invoice }}.starts_at >= (SELECT daily_kept_from FROM census_clusters WHERE id = {{ invoice }}.cluster_id)
{%- endmacro %}

{# The time in `day` for which hours count: from the cluster's first whole snapshot to its last. #}
{% macro covered_seconds(day) %}
GREATEST(LEAST({{ day }}.ends_at, COALESCE(last_whole_at, 0))
    - GREATEST({{ day }}.starts_at, COALESCE(first_whole_at, 0)), 0)
{%- endmacro %}

{# A sum that includes a row from before a figure was added is unknown. #}
{% set SUM_FIGURES = each_original_figure("SUM({seconds}) AS {seconds}") ~ append_added_figures(
    "CASE WHEN COUNT({seconds}) = COUNT(*) THEN SUM({seconds}) END AS {seconds}") %}

{# Continue a query that has this many columns. SQLite indexes a join of two queries only if it expects many rows from
   both, and otherwise compares every row of one with every row of the other. #}
{% macro expect_many_rows(column_count) %}
{% if sqlite %}
-- This adds no row. It makes SQLite expect many, and so index the join that follows.
UNION ALL SELECT {{ (["NULL"] * column_count) | join(", ") }} FROM census_pod_lifetimes WHERE 0
{%- endif %}
{% endmacro %}
