"""The views. Those without the `census_` prefix are public: they keep their names and columns.

They are made anew after every migration. PostgreSQL replaces them in place, which keeps users' grants
and views, and allows new columns only at the end.
"""

from sqlalchemy import Connection

from report.accounting.lifetimes import OPEN
from report.history.schema import MIB, ROLLED_UP, SECONDS
from report.history.views.cost import cost_views, measured_columns
from report.history.views.daily_usage import daily_figures
from report.history.views.dialect import Dialect, in_hours, real
from report.history.views.teams import NAMESPACE_TEAM, OWNER, OWNER_GROUP, namespace_team_joins, team_joins

BOOLEAN_COLUMNS = frozenset(
    (
        "complete",
        "whole",
        "ready",
        "cordoned",
        "virtual",
        "final",
        "end_estimated",
        "end_recorded",
        "seen",
        "fully_priced",
    )
)
_CLASS = "k.pool, k.instance_type, k.capacity_type, k.is_virtual AS virtual"


def create_views(connection: Connection) -> None:
    sql = Dialect.of(connection)
    verbatim = connection.execution_options(no_parameters=True)
    for name, query in (
        _internal_views(sql) | _sample_views(sql) | _usage_views(sql) | cost_views(sql)
    ).items():
        if sql.is_sqlite:
            verbatim.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        verbatim.exec_driver_sql(f"CREATE {'' if sql.is_sqlite else 'OR REPLACE '}VIEW {name} AS {query}")
    connection.execution_options(no_parameters=False)


def _internal_views(sql: Dialect) -> dict[str, str]:
    """A span is a lifetime with the bounds of what counts: nothing beyond the whole snapshots' reach."""

    def bounds(last_whole: str) -> str:
        return f"""
            l.cluster_id, l.node_id, l.started_at, l.ended_at, l.end_estimated, l.sure_from,
            {sql.greatest("l.started_at", "COALESCE(c.first_whole_at, c.first_at)")} AS counted_from,
            CASE l.ended_at WHEN {OPEN} THEN COALESCE({last_whole}, 0) ELSE l.ended_at END AS counted_until,
            CASE l.ended_at WHEN {OPEN} THEN COALESCE({last_whole}, 0) ELSE l.seen_at END AS sure_until"""

    unsealed = daily_figures(sql, "SELECT * FROM census_days WHERE NOT sealed")
    return {
        "census_pod_spans": f"""
            SELECT {bounds("c.last_whole_at")}, l.uid, l.pod, l.owner_id, l.size_id, l.run_id, l.role,
                {real("z.cpu_request_millis")} AS cpu_millis,
                {real("z.memory_request_bytes")} / 1048576 AS memory_mib, {real("z.gpu_request")} AS gpus,
                {real("f.cpu_request_millis")} AS provisioned_cpu_millis,
                {real("f.memory_request_bytes")} / 1048576 AS provisioned_memory_mib
            FROM census_pod_lifetimes l
            JOIN census_clusters c ON c.id = l.cluster_id JOIN census_sizes z ON z.id = l.size_id
            LEFT JOIN census_sizes f ON f.id = l.provisioned_size_id""",
        "census_node_spans": f"""
            SELECT {bounds("c.nodes_whole_at")}, l.uid
            FROM census_node_lifetimes l JOIN census_clusters c ON c.id = l.cluster_id""",
        **{f"census_unsealed_{subject}": query for subject, query in unsealed.items()},
    }


def _sample_views(sql: Dialect) -> dict[str, str]:
    def free(allocatable: str, request: str) -> str:
        return f"""CASE WHEN {allocatable} - {request} IS NULL THEN NULL
            WHEN x.cordoned OR {request} > {allocatable} THEN 0 ELSE {allocatable} - {request} END"""

    def fraction(part: str, whole: str) -> str:
        return f"{real(f'x.{part}')} / NULLIF({whole}, 0)"

    def committed(held: str, other: str) -> str:
        return f"{real(f'x.{held}')} + x.pending_{other} + x.unlaunched_{other}"

    cpu, memory = "k.cpu_allocatable_millis", "k.memory_allocatable_bytes"
    ephemeral = "n.ephemeral_allocatable_bytes"
    sampled = "JOIN census_snapshots t ON t.id = x.snapshot_id JOIN census_clusters c ON c.id = t.cluster_id"
    node = "JOIN census_nodes n ON n.id = x.node_id JOIN census_node_classes k ON k.id = n.class_id"
    namespace = "JOIN census_namespaces m ON m.id = x.namespace_id"
    rolled_up = ", ".join(_rolled_up(name, figure) for name in ROLLED_UP for figure in ("mean", "peak"))
    memory_used = f"{real('x.memory_usage_mib')} * {MIB}"
    usage = f"""{_cores("x.cpu_usage_millis")} AS cpu_usage_cores, {memory_used} AS memory_usage_bytes,
        {fraction("cpu_compared_millis", "x.cpu_requested_millis")} AS cpu_efficiency,
        {fraction("memory_compared_mib", "x.memory_requested_mib")} AS memory_efficiency"""

    def unused(resource: str, unit: str) -> str:
        requested = f"x.{resource}_requested_{unit}"
        return f"CASE WHEN {requested} > 0 THEN {sql.greatest(f'{requested} - x.{resource}_compared_{unit}', '0')} END"

    return {
        "snapshots": f"""
            SELECT c.name AS cluster, {sql.time("t.taken_at")} AS taken_at, t.complete, t.whole,
                t.node_count, t.pod_count
            FROM census_snapshots t JOIN census_clusters c ON c.id = t.cluster_id""",
        "node_history": f"""
            SELECT c.name AS cluster, {sql.time("t.taken_at")} AS taken_at, n.node, n.zone, {_CLASS},
                x.ready, x.cordoned, x.conditions, x.pod_count, x.unreadable_pod_count, {_size("x")},
                {_allocatable()}, {ephemeral}, n.pod_allocatable,
                {_cores(free(cpu, "x.cpu_request_millis"))} AS cpu_free_cores,
                {free(memory, "x.memory_request_bytes")} AS memory_free_bytes,
                {fraction("cpu_request_millis", cpu)} AS cpu_request_fraction,
                {fraction("cpu_limit_millis", cpu)} AS cpu_limit_fraction,
                {fraction("memory_request_bytes", memory)} AS memory_request_fraction,
                {fraction("memory_limit_bytes", memory)} AS memory_limit_fraction,
                {fraction("ephemeral_request_bytes", ephemeral)} AS ephemeral_request_fraction,
                {fraction("ephemeral_limit_bytes", ephemeral)} AS ephemeral_limit_fraction,
                {fraction("gpu_request", "k.gpu_allocatable")} AS gpu_request_fraction,
                {fraction("pod_count", "n.pod_allocatable")} AS pod_fraction, {usage},
                {fraction("cpu_usage_millis", cpu)} AS cpu_usage_fraction,
                {memory_used} / NULLIF({memory}, 0) AS memory_usage_fraction
            FROM census_node_samples x {sampled} {node}""",
        "namespace_history": f"""
            SELECT c.name AS cluster, {sql.time("t.taken_at")} AS taken_at, m.namespace,
                x.pod_count, x.unreadable_pod_count, {_size("x")}, x.pending_pod_count,
                {_cores("x.pending_cpu_millis")} AS pending_cpu_cores, x.pending_memory_bytes, x.pending_gpu,
                {_cores("x.unlaunched_cpu_millis")} AS unlaunched_cpu_cores,
                x.unlaunched_memory_bytes, x.unlaunched_gpu,
                {_cores(committed("cpu_request_millis", "cpu_millis"))} AS committed_cpu_cores,
                x.memory_request_bytes + x.pending_memory_bytes + x.unlaunched_memory_bytes
                    AS committed_memory_bytes,
                x.gpu_request + x.pending_gpu + x.unlaunched_gpu AS committed_gpu,
                {NAMESPACE_TEAM} AS team, {usage}, x.measured_pod_count,
                {_cores(unused("cpu", "millis"))} AS cpu_unused_cores,
                {real(unused("memory", "mib"))} * {MIB} AS memory_unused_bytes
            FROM census_namespace_samples x {sampled} {namespace} {namespace_team_joins("t.taken_at")}""",
        "hourly_nodes": f"""
            SELECT c.name AS cluster, {sql.time("x.hour")} AS hour, n.node, {_CLASS}, {_allocatable()},
                x.sample_count, {rolled_up}
            FROM census_node_hours x JOIN census_clusters c ON c.id = x.cluster_id {node}""",
        "hourly_namespaces": f"""
            SELECT c.name AS cluster, {sql.time("x.hour")} AS hour, m.namespace, x.sample_count, {rolled_up}
            FROM census_namespace_hours x JOIN census_clusters c ON c.id = x.cluster_id {namespace}""",
    }


def _usage_views(sql: Dialect) -> dict[str, str]:
    def times(of: str) -> str:
        ended_at = f"NULLIF({of}.ended_at, {OPEN})"
        return f"{sql.time(f'{of}.started_at')} AS started_at, {sql.time(ended_at)} AS ended_at"

    def last_team(of: str) -> str:
        """As of its last moment, since a row has only one."""
        return team_joins(sql.least(f"{of}.ended_at - 1", "c.last_at"))

    def by_day(sealed: str, unsealed: str) -> str:
        return f"""(SELECT * FROM {sealed} UNION ALL SELECT * FROM {unsealed}) u
            JOIN census_days d ON d.id = u.day_id JOIN census_clusters c ON c.id = d.cluster_id"""

    in_unit = "CASE q.unit WHEN 'cores' THEN 1000 ELSE 1 END"
    run_seconds = (
        f"r.{name} + COALESCE(SUM({value}), 0)"
        for name, value in zip(SECONDS, sql.resource_seconds(), strict=True)
    )
    return {
        "pod_lifetimes": f"""
            SELECT c.name AS cluster, {OWNER}, s.pod, s.uid AS pod_uid, NULLIF(n.node, '') AS node,
                r.run_id, s.role, s.uid IS NOT NULL AS seen, {times("s")}, s.end_estimated, {_size("z")},
                {in_hours(sql.resource_seconds())}, s.provisioned_cpu_millis / 1000 AS provisioned_cpu_cores,
                s.provisioned_memory_mib * {MIB} AS provisioned_memory_bytes
            FROM census_pod_spans s JOIN census_clusters c ON c.id = s.cluster_id
            JOIN census_owners o ON o.id = s.owner_id JOIN census_sizes z ON z.id = s.size_id
            JOIN census_nodes n ON n.id = s.node_id LEFT JOIN census_runs r ON r.id = s.run_id
            {last_team("s")}""",
        "node_lifetimes": f"""
            SELECT c.name AS cluster, n.node, s.uid AS node_uid, n.zone, {_CLASS}, {times("s")},
                s.end_estimated, {_allocatable()}, n.ephemeral_allocatable_bytes
            FROM census_node_spans s JOIN census_clusters c ON c.id = s.cluster_id
            JOIN census_nodes n ON n.id = s.node_id JOIN census_node_classes k ON k.id = n.class_id""",
        "spark_runs": f"""
            SELECT c.name AS cluster, {OWNER}, r.name, r.run_id, r.state, {times("r")}, r.end_recorded,
                {in_hours(run_seconds)}
            FROM census_runs r JOIN census_clusters c ON c.id = r.cluster_id
            JOIN census_owners o ON o.id = r.owner_id LEFT JOIN census_pod_spans s ON s.run_id = r.id
            {last_team("r")} GROUP BY r.id, c.id, {OWNER_GROUP}""",
        "spark_run_real_usage": f"""
            SELECT c.name AS cluster, r.namespace, r.name, r.run_id, {measured_columns()}
            FROM census_run_measurements x JOIN census_runs r ON r.id = x.run_id
            JOIN census_clusters c ON c.id = r.cluster_id GROUP BY r.id, c.id""",
        "daily_usage": f"""
            SELECT c.name AS cluster, d.day, d.sealed AS final, {OWNER},
                {in_hours(f"SUM(u.{name})" for name in SECONDS)}
            FROM {by_day("census_daily_usage", "census_unsealed_usage")}
            JOIN census_owners o ON o.id = u.owner_id {team_joins("d.starts_at")}
            GROUP BY c.name, d.day, d.sealed, {OWNER_GROUP}""",
        "daily_nodes": f"""
            SELECT c.name AS cluster, d.day, d.sealed AS final, {_CLASS}, {_allocatable()},
                {real("u.seconds")} / 3600 AS node_hours,
                {real("u.seconds_estimated")} / 3600 AS node_hours_estimated
            FROM {by_day("census_daily_nodes", "census_unsealed_nodes")}
            JOIN census_node_classes k ON k.id = u.class_id""",
        "daily_quotas": f"""
            SELECT c.name AS cluster, d.day, q.namespace, q.quota, q.scope, q.resource, q.unit,
                {real("u.hard")} / {in_unit} AS hard, {real("u.peak_used")} / {in_unit} AS peak_used
            FROM census_daily_quotas u JOIN census_quotas q ON q.id = u.quota_id
            JOIN census_days d ON d.id = u.day_id JOIN census_clusters c ON c.id = d.cluster_id""",
    }


def _rolled_up(name: str, figure: str) -> str:
    value = f"x.{name}_{figure}"
    if name.endswith("_millis"):
        return f"{_cores(value)} AS {figure}_{name.removesuffix('_millis')}_cores"
    if name.endswith("_mib"):
        return f"{real(value)} * {MIB} AS {figure}_{name.removesuffix('_mib')}_bytes"
    return f"{value} AS {figure}_{name}"


def _cores(millis: str) -> str:
    return f"{real(millis)} / 1000"


def _size(of: str) -> str:
    return f"""{_cores(f"{of}.cpu_request_millis")} AS cpu_request_cores,
        {_cores(f"{of}.cpu_limit_millis")} AS cpu_limit_cores, {of}.memory_request_bytes,
        {of}.memory_limit_bytes, {of}.ephemeral_request_bytes, {of}.ephemeral_limit_bytes, {of}.gpu_request,
        {of}.extended_requests"""


def _allocatable() -> str:
    cpu = _cores("k.cpu_allocatable_millis")
    return f"{cpu} AS cpu_allocatable_cores, k.memory_allocatable_bytes, k.gpu_allocatable"
