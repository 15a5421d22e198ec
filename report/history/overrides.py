"""Match team overrides against the stored names, for those that a join on equal names cannot find.

Those are the overrides with a pattern, and those for a workload's former name. Matching them when a name or a rule
is stored keeps the views to a lookup by key, whatever the database and however many patterns there are.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, Table, func, select

from report.accounting.team_rules import DatedTeamRule, OverrideTimeline
from report.history.schema import namespaces, override_matches, owners
from report.history.sql import upsert


class LastIds(NamedTuple):
    """The newest owner and namespace at some time. Ids rise, so any higher one was stored since."""

    owner: int = 0
    namespace: int = 0


def read_last_ids(connection: Connection) -> LastIds:
    """Return the ids after which the names that are stored from now on will come."""

    def last_id(table: Table) -> int:
        return connection.scalar(select(func.max(table.c.id))) or 0

    return LastIds(last_id(owners), last_id(namespaces))


def match_new_names(
    connection: Connection, cluster_id: int, rules: Iterable[DatedTeamRule], after: LastIds
) -> None:
    """Store the overrides of the owners and namespaces that are newer than `after`."""
    timeline = OverrideTimeline(rules)
    if not timeline.rules:
        return
    # The `+ 0` keeps SQLite on the ids. With the cluster's index, it would read all of its names.
    new_owners = select(owners.c.namespace, owners.c.workload, func.coalesce(owners.c.former_name, "")).where(
        owners.c.cluster_id + 0 == cluster_id, owners.c.id > after.owner
    )
    new_namespaces = select(namespaces.c.namespace).where(
        namespaces.c.cluster_id == cluster_id, namespaces.c.id > after.namespace
    )
    names = {tuple(row) for row in connection.execute(new_owners)}
    names |= {(namespace, "", "") for namespace in connection.scalars(new_namespaces)}
    rows = [
        {
            "cluster_id": cluster_id,
            "namespace": namespace,
            "workload": workload,
            "former_name": former_name,
            "starts_at": rule.starts_at,
            "ends_at": rule.ends_at,
            "team": rule.team,
        }
        for namespace, workload, former_name in names
        for rule in timeline.indirect_matches(namespace, workload, former_name)
    ]
    upsert(connection, override_matches, rows)


def match_all_names(connection: Connection, cluster_id: int, rules: Iterable[DatedTeamRule]) -> None:
    """Replace the cluster's matches, after its rules have changed or its names were pruned."""
    connection.execute(override_matches.delete().filter_by(cluster_id=cluster_id))
    match_new_names(connection, cluster_id, rules, LastIds())
