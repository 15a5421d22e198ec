{# The team of `owner` at a moment, with overrides and aliases applied. A query that joins the rules can select
   TEAM. The rules for one subject never overlap in time, so no join adds a row. `by_match` has a row only
   where a pattern or a former name wins over the other two overrides. #}
{% set TEAM = "COALESCE(by_alias.team, by_match.team, by_workload.team, by_namespace.team, owner.team)" %}

{% macro join_team_rules(at) %}
LEFT JOIN census_override_matches AS by_match ON by_match.cluster_id = owner.cluster_id
    AND by_match.namespace = owner.namespace AND by_match.workload = owner.workload
    AND by_match.former_name = COALESCE(owner.former_name, '')
    AND by_match.starts_at <= {{ at }} AND {{ at }} < by_match.ends_at
LEFT JOIN census_corrections AS by_workload ON by_workload.cluster_id = owner.cluster_id
    AND by_workload.alias = '' AND by_workload.namespace = owner.namespace AND by_workload.workload = owner.workload
    AND by_workload.starts_at <= {{ at }} AND {{ at }} < by_workload.ends_at
LEFT JOIN census_corrections AS by_namespace ON by_namespace.cluster_id = owner.cluster_id
    AND by_namespace.alias = '' AND by_namespace.namespace = owner.namespace AND by_namespace.workload = ''
    AND by_namespace.starts_at <= {{ at }} AND {{ at }} < by_namespace.ends_at
LEFT JOIN census_corrections AS by_alias ON by_alias.cluster_id = owner.cluster_id
    AND by_alias.alias = COALESCE(by_match.team, by_workload.team, by_namespace.team, owner.team)
    AND by_alias.namespace = '' AND by_alias.workload = ''
    AND by_alias.starts_at <= {{ at }} AND {{ at }} < by_alias.ends_at
{%- endmacro %}
