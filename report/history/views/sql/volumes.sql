{# From the lifetimes of volumes to each day's GiB-seconds. No price enters here. #}

{# With the default `keys`, these are rows for census_daily_volumes. `days` is a query for id, cluster_id, starts_at
   and ends_at. As for pods, nothing counts beyond the first and the last whole snapshot. #}
{% macro volume_seconds(days, keys="day_id, owner_id, storage_class") %}
SELECT {{ keys }}, SUM(CAST(size_bytes AS FLOAT8) / 1073741824 * counted_seconds) AS gib_seconds
FROM (
    SELECT day.id AS day_id, owner_id, storage_class, handle, size_bytes,
        LEAST(ended_at, day.ends_at, COALESCE(last_whole_at, 0))
            - GREATEST(started_at, day.starts_at, COALESCE(first_whole_at, 0)) AS counted_seconds
    FROM ({{ days }}) AS day
    JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
    JOIN census_volume_lifetimes AS lifetime ON lifetime.cluster_id = day.cluster_id AND ended_at > day.starts_at
) AS span
WHERE counted_seconds > 0
GROUP BY {{ keys }}
{%- endmacro %}
