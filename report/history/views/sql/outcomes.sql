{# What went wrong: the outcomes of Spark runs, and the failures of containers. #}
{% from "teams.sql" import TEAM, join_team_rules %}

{# The waits and lost executors of each run whose row id meets `condition`, such as "IS NOT NULL". #}
{% macro run_outcomes(condition) %}
SELECT run_id,
    MAX(CASE WHEN role = 'driver' THEN pending_seconds END) AS driver_pending_seconds,
    MAX(CASE WHEN role = 'executor' THEN pending_seconds END) AS executor_pending_seconds,
    -- Only an executor whose end has a reason adds a 0 or a 1, so these are NULL if no such end was recorded.
    SUM(CASE WHEN reason IN ({{ quoted(LOSS_REASONS) }}) THEN 1 WHEN reason IS NOT NULL THEN 0 END) AS executors_lost,
    {% for reason in LOSS_REASONS %}
    SUM(CASE WHEN reason = '{{ reason }}' THEN 1 WHEN reason IS NOT NULL THEN 0 END) AS executors_{{ reason }},
    {% endfor %}
    SUM(CASE WHEN reason IN ({{ quoted(LOSS_REASONS) }}) THEN CAST(seconds AS FLOAT8)
            * (SELECT cpu_request_millis FROM census_sizes WHERE id = size_id)
        WHEN reason IS NOT NULL THEN 0.0 END) / 3600000 AS lost_executor_core_hours
FROM (
    SELECT run_id, role, pending_seconds, ended_at - started_at AS seconds, size_id,
        CASE WHEN role = 'executor' AND ended_at < {{ OPEN }} THEN end_reason END AS reason
    FROM census_pod_lifetimes WHERE run_id {{ condition }}
    {% for role in ("driver", "executor") %}
    UNION ALL
    SELECT id, '{{ role }}', {{ role }}_unbound_seconds, NULL, NULL, NULL
    FROM census_runs WHERE id {{ condition }} AND {{ role }}_unbound_seconds IS NOT NULL
    {% endfor %}
) AS pod
GROUP BY run_id
{%- endmacro %}

{# What a failed run held or cost was wasted. It is NULL if the state does not tell whether `run` failed. #}
{% macro wasted(amount) %}
CASE WHEN run.state IN ({{ quoted(FAILURES) }}) THEN {{ amount }} WHEN run.state IN ({{ quoted(SUCCESSES) }}) THEN 0 END
{%- endmacro %}

{% macro quoted(words) %}'{{ words | join("', '") }}'{% endmacro %}

{% set FAILURE_SUMS %}
CAST(SUM(restart_count) AS BIGINT) AS restart_count, CAST(SUM(oom_kill_count) AS BIGINT) AS oom_kill_count,
CAST(SUM(heap_exhaustion_count) AS BIGINT) AS heap_exhaustion_count, MAX(memory_limit_bytes) AS memory_limit_bytes,
CAST(SUM(crash_loop_restart_count) AS BIGINT) AS crash_loop_restart_count
{%- endset %}

{# Failures are stored by day, so this covers all of each day that touches the time from :start to :end. #}
{% macro failures_by_container() %}
SELECT owner.namespace, {{ TEAM }} AS team, owner.workload_kind, owner.workload, container, NULLIF(role, '') AS role,
    {{ FAILURE_SUMS }}
FROM census_days AS day
JOIN census_daily_failures AS failure ON failure.day_id = day.id
JOIN census_owners AS owner ON owner.id = failure.owner_id
{{ join_team_rules(at="day.starts_at") }}
WHERE day.cluster_id = :cluster_id AND day.starts_at < :end AND day.ends_at > :start
GROUP BY owner.namespace, {{ TEAM }}, owner.workload_kind, owner.workload, container, role
{%- endmacro %}
