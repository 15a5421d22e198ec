"""Teams with overrides and aliases applied. One subject's corrections never overlap, so no join adds a row."""

TEAM = "COALESCE(by_alias.team, by_workload.team, by_namespace.team, o.team)"
NAMESPACE_TEAM = "COALESCE(by_alias.team, by_namespace.team, x.team)"
OWNER = f"o.namespace, {TEAM} AS team, o.workload_kind, o.workload"
OWNER_GROUP = f"o.namespace, {TEAM}, o.workload_kind, o.workload"
_NONE = "''"


def team_joins(at: str) -> str:
    """For TEAM: that of the owner `o` at a moment."""
    return f"""{_join("by_workload", "o", at, namespace="o.namespace", workload="o.workload")}
        {_join("by_namespace", "o", at, namespace="o.namespace")}
        {_join("by_alias", "o", at, alias="COALESCE(by_workload.team, by_namespace.team, o.team)")}"""


def namespace_team_joins(at: str) -> str:
    """For NAMESPACE_TEAM: that of the sample `x` of the namespace `m`."""
    return f"""{_join("by_namespace", "m", at, namespace="m.namespace")}
        {_join("by_alias", "m", at, alias="COALESCE(by_namespace.team, x.team)")}"""


def _join(
    name: str, of: str, at: str, *, alias: str = _NONE, namespace: str = _NONE, workload: str = _NONE
) -> str:
    return f"""LEFT JOIN census_corrections {name} ON {name}.cluster_id = {of}.cluster_id AND {name}.alias = {alias}
        AND {name}.namespace = {namespace} AND {name}.workload = {workload}
        AND {name}.starts_at <= {at} AND {at} < {name}.ends_at"""
