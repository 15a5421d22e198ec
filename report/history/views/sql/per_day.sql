{# A view of many years must work out only the days that its user asks for. Neither database can be relied on to move
   a WHERE clause down through joins, windows and GROUP BY. So such a view loops over the days, which the WHERE clause
   does filter, and runs its query once for each. #}

{% set THIS_DAY = "SELECT * FROM census_kept_days WHERE id = this_day.id" %}
{% set JOIN_KEYS = ("team", "workload") %}

{# `ctes` refer to THIS_DAY, and end in one called `result`. This is its `columns` for every day, after the columns
   cluster, day, final and currency. #}
{% macro per_day(ctes, columns) %}
{% if sqlite %}
-- SQLite has no LATERAL, so each day's rows pass through JSON. It evaluates a subquery that refers to the day anew
-- wherever it is used, so the query joins those only to stored tables. DISTINCT removes no row: it keeps a user's join
-- from running the query once for each of its rows. Inside it are only the columns that such a join may index, so that
-- the others are unpacked only if they are asked for.
SELECT cluster, day, final, currency,
    {% for column in columns %}
    {{ column if column in JOIN_KEYS else "cells ->> %d AS %s" % (loop.index0, column) }}{{ "," if not loop.last }}
    {% endfor %}
FROM (
    SELECT DISTINCT this_day.cluster, this_day.day, this_day.sealed AS final, this_day.currency, result.key,
        {% for column in columns %}
        {% if column in JOIN_KEYS %}
        result.value ->> {{ loop.index0 }} AS {{ column }},
        {% endif %}
        {% endfor %}
        result.value AS cells
    FROM census_kept_days AS this_day, json_each((
        {{ "WITH " ~ ctes }}
        SELECT json_group_array(json_array({{ columns | join(", ") }})) FROM result
    )) AS result
) AS day_rows
{%- else %}
SELECT this_day.cluster, this_day.day, this_day.sealed AS final, this_day.currency,
    result.{{ columns | join(", result.") }}
FROM census_kept_days AS this_day CROSS JOIN LATERAL (
    {{ "WITH " ~ ctes }}
    SELECT * FROM result
) AS result
{%- endif %}
{%- endmacro %}
