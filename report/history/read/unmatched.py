"""Warn about settings that name nothing in the history, as after a typo. In a fleet, a match in any cluster counts."""

from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import Column, Connection, Table, func, literal, select, union, union_all

from report.accounting.team_rules import SHARED, RuleSubject
from report.formatting import join_names
from report.history.billing_config import read_team_rules
from report.history.clusters import Cluster, all_clusters
from report.history.schema import invoice_items, namespaces, node_classes, owners, prices, team_rules
from report.notices import Notice


def unmatched_setting_notices(
    connection: Connection, clusters: Sequence[Cluster], since: int, until: int
) -> Iterator[Notice]:
    """Check the stored team rules, prices and invoices that apply to this time."""

    def in_force(column: Column[str]) -> set[str]:
        row = column.table.c
        applies = (
            row.cluster_id.in_([cluster.id for cluster in clusters]),
            row.starts_at < until,
            row.ends_at > since,
        )
        return set(connection.scalars(select(column).where(column != "", *applies).distinct()))

    def unknown(names: set[str], column: Column[str]) -> set[str]:
        return names and names - set(connection.scalars(select(column).distinct()))

    subjects = {
        rule.subject
        for cluster in clusters
        for rule in read_team_rules(connection, cluster.id)
        if rule.subject.namespace and rule.starts_at < until and since < rule.ends_at
    }
    yield from _override_notices(connection, subjects)

    aliases, charged = in_force(team_rules.c.alias), in_force(invoice_items.c.team)
    teams = read_team_names(connection) if aliases or charged else set()
    if names := unknown(aliases - teams, invoice_items.c.team):
        yield Notice(
            "warning",
            "unmatched_alias",
            f"No team in the history is called {join_names(names, 10)}, so that entry of `team_aliases` renames "
            "nobody. Write the alias as chargeback.csv does.",
        )
    if names := charged - teams - aliases:
        yield Notice(
            "warning",
            "team_not_found",
            f"An invoice has an item for {join_names(names, 10)}, which no workload belongs to, so it gets a line "
            "of its own. If another team is meant, write it as chargeback.csv does.",
        )

    # A list of spot prices has all the zones of a region, so one match is enough.
    zones = in_force(prices.c.zone)
    names = unknown(in_force(prices.c.pool), node_classes.c.pool)
    if names := names | (zones if unknown(zones, node_classes.c.zone) == zones else set()):
        yield Notice(
            "warning",
            "unmatched_price",
            f"No node in the history has the pool or zone {join_names(names, 10)}, so that price has no effect. "
            "Write it as nodes.csv does.",
        )


def read_team_names(connection: Connection) -> set[str]:
    """Return every team that a label or a team rule has named."""
    return {SHARED, *connection.scalars(union(select(owners.c.team), select(team_rules.c.team)))}


def _override_notices(connection: Connection, subjects: Collection[RuleSubject]) -> Iterator[Notice]:
    ids = [cluster.id for cluster in all_clusters(connection)] if subjects else []

    def is_known(table: Table, **names: str) -> bool:
        query = select(table.c.id).filter_by(**names).where(table.c.cluster_id.in_(ids))
        return connection.scalar(query.limit(1)) is not None

    def has_match(subject: RuleSubject) -> bool:
        if not subject.is_pattern:
            _, namespace, workload = subject
            if workload:
                names = ({"workload": workload}, {"former_name": workload})
                return any(is_known(owners, namespace=namespace, **name) for name in names)
            return is_known(namespaces, namespace=namespace) or is_known(owners, namespace=namespace)
        stored = union_all(
            select(namespaces.c.namespace, literal(""), literal("")).where(namespaces.c.cluster_id.in_(ids)),
            select(owners.c.namespace, owners.c.workload, func.coalesce(owners.c.former_name, "")).where(
                owners.c.cluster_id.in_(ids)
            ),
        )
        with connection.execute(stored) as rows:
            return any(subject.matches(*row) for row in rows)

    unmatched = ["/".join(filter(None, subject)) for subject in subjects if not has_match(subject)]
    if unmatched:
        yield Notice(
            "warning",
            "unmatched_override",
            f"No workload in the history matches {join_names(unmatched, 10)}, so that entry of `team_overrides` or "
            "`shared_namespaces` has no effect. Write the namespace and the workload as workloads.csv does.",
        )
