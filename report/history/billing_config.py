"""A cluster's prices and team corrections, kept so that SQL and every report apply the same ones."""

import hashlib
from collections.abc import Mapping, Sequence
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select

from report.accounting.prices import PriceList, PricingConfig, dated_prices
from report.accounting.team_rules import DatedTeamRule, Subject
from report.history.schema import corrections, namespace_teams, prices, terms
from report.history.sql import batches, insert_all, upsert


def read_pricing_config(connection: Connection, cluster_id: int) -> PricingConfig | None:
    row = connection.execute(
        select(*terms.c[PricingConfig._fields]).where(terms.c.cluster_id == cluster_id)
    ).first()
    return PricingConfig(*row) if row else None


def read_prices_checksum(connection: Connection, cluster_id: int) -> str | None:
    checksum: str | None = connection.scalar(select(terms.c.checksum).where(terms.c.cluster_id == cluster_id))
    return checksum


def price_list_checksum(price_list: PriceList | None) -> str | None:
    if price_list is None:
        return None
    text = repr((price_list.terms, sorted(map(repr, price_list.prices))))
    # Stored checksums were made when this type was called Terms.
    return hashlib.sha256(text.replace("PricingConfig(", "Terms(", 1).encode()).hexdigest()


def store_prices(
    connection: Connection, cluster_id: int, price_list: PriceList | None, zone: ZoneInfo
) -> None:
    """They replace all that are stored. Nothing is written if they are the same."""
    checksum = price_list_checksum(price_list)
    if checksum == read_prices_checksum(connection, cluster_id):
        return
    for table in (terms, prices):
        connection.execute(table.delete().where(table.c.cluster_id == cluster_id))
    if price_list is not None:
        key = {"cluster_id": cluster_id}
        insert_all(connection, terms, [key | price_list.terms._asdict() | {"checksum": checksum}])
        rows = (
            key
            | {"starts_at": start, "ends_at": end}
            | {k: v for k, v in price._asdict().items() if k in prices.c}
            for price, start, end in dated_prices(price_list.prices, zone)
        )
        insert_all(connection, prices, rows)


def read_team_rules(connection: Connection, cluster_id: int) -> list[DatedTeamRule]:
    return sorted(
        DatedTeamRule(Subject(row.alias, row.namespace, row.workload), row.team, row.starts_at, row.ends_at)
        for row in connection.execute(select(corrections).where(corrections.c.cluster_id == cluster_id))
    )


def store_team_rules(connection: Connection, cluster_id: int, given: Sequence[DatedTeamRule]) -> None:
    if given != read_team_rules(connection, cluster_id):
        connection.execute(corrections.delete().where(corrections.c.cluster_id == cluster_id))
        rows = (
            {"cluster_id": cluster_id, **subject._asdict(), "team": team, "starts_at": start, "ends_at": end}
            for subject, team, start, end in given
        )
        insert_all(connection, corrections, rows)


def read_namespace_teams(connection: Connection, cluster_id: int) -> dict[str, str]:
    query = select(*namespace_teams.c["namespace", "team"]).where(namespace_teams.c.cluster_id == cluster_id)
    return dict(connection.execute(query).all())


def remember_namespace_teams(
    connection: Connection, cluster_id: int, listed: Mapping[str, str | None], *, whole: bool
) -> dict[str, str]:
    """Gives those that were stored before. They stand in for namespaces that a snapshot could not read."""
    before = read_namespace_teams(connection, cluster_id)
    changed = {name: team for name, team in listed.items() if team and team != before.get(name)}
    rows = [{"cluster_id": cluster_id, "namespace": name, "team": team} for name, team in changed.items()]
    upsert(connection, namespace_teams, rows)
    ours = namespace_teams.delete().where(namespace_teams.c.cluster_id == cluster_id)
    for gone in batches(name for name in before if not listed.get(name) and (whole or name in listed)):
        connection.execute(ours.where(namespace_teams.c.namespace.in_(gone)))
    return before
