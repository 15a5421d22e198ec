{% from "columns.sql" import ALLOCATABLE, CLASS, SIZE %}
{% from "outcomes.sql" import FAILURE_SUMS, run_outcomes, wasted %}
{% from "per_day.sql" import THIS_DAY, per_day %}
{% from "seconds.sql" import daily_rows, uncut_pod_spans %}
{% from "teams.sql" import TEAM, join_team_rules %}

-- A lifetime or a run has one row, so it shows the team that it had at its last moment.
CREATE OR REPLACE VIEW pod_lifetimes AS
SELECT cluster.name AS cluster, owner.namespace, {{ TEAM }} AS team,
    owner.workload_kind, owner.workload, span.pod, span.uid AS pod_uid, NULLIF(node.node, '') AS node,
    run.run_id, span.role, span.uid IS NOT NULL AS seen, to_timestamp(span.started_at) AS started_at,
    to_timestamp(NULLIF(span.ended_at, {{ OPEN }})) AS ended_at, span.end_estimated,
    {{ SIZE }},
    {{ each_original_figure("span.{amount} * {duration} / {per_hour} AS {hours}") }},
    span.provisioned_cpu_millis / 1000 AS provisioned_cpu_cores,
    span.provisioned_memory_mib * 1048576 AS provisioned_memory_bytes, span.pending_seconds,
    CASE WHEN span.ended_at = {{ OPEN }} THEN NULL WHEN span.end_reason = 'out_of_heap' THEN 'failed'
        ELSE span.end_reason END AS end_reason
    {{ append_added_figures("span.{amount} * {duration} / {per_hour} AS {hours}") }}
FROM ({{ uncut_pod_spans() }}) AS span
JOIN census_clusters AS cluster ON cluster.id = span.cluster_id
JOIN census_owners AS owner ON owner.id = span.owner_id
JOIN census_sizes AS size ON size.id = span.size_id
JOIN census_nodes AS node ON node.id = span.node_id
LEFT JOIN census_runs AS run ON run.id = span.run_id
{{ join_team_rules(at="LEAST(span.ended_at - 1, cluster.last_at)") }};

CREATE OR REPLACE VIEW node_lifetimes AS
SELECT cluster.name AS cluster, node.node, span.uid AS node_uid, node.zone,
    {{ CLASS }},
    to_timestamp(span.started_at) AS started_at,
    to_timestamp(NULLIF(span.ended_at, {{ OPEN }})) AS ended_at, span.end_estimated,
    {{ ALLOCATABLE }}, node.ephemeral_allocatable_bytes
FROM census_node_spans AS span
JOIN census_clusters AS cluster ON cluster.id = span.cluster_id
JOIN census_nodes AS node ON node.id = span.node_id
JOIN census_node_classes AS class ON class.id = node.class_id;

-- A public view has no UNION of its own, since DuckDB's SQLite reader fails on one.
CREATE OR REPLACE VIEW census_run_outcomes AS
{{ run_outcomes("IS NOT NULL") }};

{% set RUN_HOURS = "(run.{seconds} + COALESCE(SUM(span.{amount} * {duration}), 0)) / {per_hour}" %}
-- A run's own row holds the seconds of its pods that were pruned. Their outcomes are not kept, so those are unknown.
CREATE OR REPLACE VIEW spark_runs AS
SELECT cluster.name AS cluster, owner.namespace, {{ TEAM }} AS team,
    owner.workload_kind, owner.workload, run.name, run.run_id, run.state,
    to_timestamp(run.started_at) AS started_at,
    to_timestamp(NULLIF(run.ended_at, {{ OPEN }})) AS ended_at, run.end_recorded,
    {{ each_original_figure(RUN_HOURS ~ " AS {hours}") }},
    run.attempt, COALESCE(run.retried, FALSE) AS retried,
    {% for column in OUTCOME_COLUMNS %}
    MAX(outcome.{{ column }}) AS {{ column }},
    {% endfor %}
    {% for name in ("core", "gib", "gpu") %}
    {{ wasted(RUN_HOURS.format(**FIGURES[loop.index0]._asdict())) }} AS wasted_{{ name }}_hours{{ "," if not loop.last }}
    {% endfor %}
    {{ append_added_figures(RUN_HOURS ~ " AS {hours}") }}
FROM census_runs AS run
JOIN census_clusters AS cluster ON cluster.id = run.cluster_id
JOIN census_owners AS owner ON owner.id = run.owner_id
LEFT JOIN ({{ uncut_pod_spans() }}) AS span ON span.run_id = run.id
LEFT JOIN census_run_outcomes AS outcome ON outcome.run_id = run.id AND run.started_at >= cluster.lifetimes_kept_from
{{ join_team_rules(at="LEAST(run.ended_at - 1, cluster.last_at)") }}
GROUP BY run.id, cluster.id, owner.namespace, {{ TEAM }}, owner.workload_kind, owner.workload;

{% set BY_WORKLOAD %}
usage AS ({{ daily_rows("usage", THIS_DAY, correlated=true) }}),
result AS (
    SELECT owner.namespace, {{ TEAM }} AS team, owner.workload_kind, owner.workload,
        {{ each_figure("SUM({seconds}) AS {seconds}") }}
    FROM usage
    JOIN census_owners AS owner ON owner.id = usage.owner_id
    {{ join_team_rules(at="this_day.starts_at") }}
    GROUP BY owner.namespace, {{ TEAM }}, owner.workload_kind, owner.workload
)
{%- endset %}
CREATE OR REPLACE VIEW census_usage_days AS
{{ per_day(BY_WORKLOAD, ["namespace", "team", "workload_kind", "workload"] + FIGURES | map(attribute="seconds") | list) }};

CREATE OR REPLACE VIEW daily_usage AS
SELECT cluster, day, final, namespace, team, workload_kind, workload,
    {{ each_figure("CAST({seconds} AS FLOAT8) / {per_hour} AS {hours}") }}
FROM census_usage_days;

CREATE OR REPLACE VIEW daily_container_failures AS
SELECT cluster.name AS cluster, day.day, day.sealed AS final, owner.namespace,
    {{ TEAM }} AS team,
    owner.workload_kind, owner.workload, container, NULLIF(role, '') AS role,
    {{ FAILURE_SUMS }}
FROM census_daily_failures AS failure
JOIN census_days AS day ON day.id = failure.day_id
JOIN census_clusters AS cluster ON cluster.id = day.cluster_id
JOIN census_owners AS owner ON owner.id = failure.owner_id
{{ join_team_rules(at="day.starts_at") }}
GROUP BY cluster.name, day.day, day.sealed, owner.namespace,
    {{ TEAM }}, owner.workload_kind, owner.workload, container, role;

CREATE OR REPLACE VIEW census_node_seconds AS
{{ daily_rows("nodes", "SELECT * FROM census_days") }};

-- A row is the nodes of one size in all zones.
CREATE OR REPLACE VIEW daily_nodes AS
SELECT day.cluster, day.day, day.sealed AS final,
    {{ CLASS }},
    {{ ALLOCATABLE }},
    CAST(SUM(seconds) AS FLOAT8) / 3600 AS node_hours,
    CAST(SUM(seconds_estimated) AS FLOAT8) / 3600 AS node_hours_estimated
FROM census_node_seconds AS node_day
JOIN census_kept_days AS day ON day.id = node_day.day_id
JOIN census_node_classes AS class ON class.id = node_day.class_id
WHERE is_stopped IS NULL
GROUP BY day.cluster, day.day, day.sealed, pool, instance_type, capacity_type, is_virtual, is_autopilot,
    cpu_allocatable_millis, memory_allocatable_bytes, gpu_allocatable;
