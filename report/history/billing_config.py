"""Store each cluster's prices, team rules, retention and namespace teams, so that every run uses the same."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Select, exists, select

from report.accounting.prices import PriceList, PricingConfig, price_validity_ranges
from report.accounting.team_rules import DatedTeamRule, RuleSubject
from report.errors import ConfigError
from report.history.clusters import Cluster
from report.history.overrides import match_all_names
from report.history.schema import namespace_teams, prices, pricing_configs, retention, team_rules
from report.history.sql import batches, insert_all, upsert


def read_pricing_config(connection: Connection, cluster_id: int) -> PricingConfig | None:
    """Return the cluster's currency, weights and spreading, or None if it has no prices."""
    query = select(*pricing_configs.c[PricingConfig._fields]).filter_by(cluster_id=cluster_id)
    row = connection.execute(query).mappings().first()
    return PricingConfig(**row)._replace(idle_by_pool=bool(row["idle_by_pool"])) if row else None


def read_prices_checksum(connection: Connection, cluster_id: int) -> str | None:
    """Return the `price_list_checksum` of the cluster's stored prices."""
    query: Select[str] = select(pricing_configs.c.checksum).filter_by(cluster_id=cluster_id)
    return connection.scalar(query)


def price_list_checksum(price_list: PriceList | None) -> str | None:
    """Return a hash of everything in the price list, whatever the order of its prices.

    The hashed text is a stored format. If it changed, `render` would take the same prices for new ones, and
    fail for a user who may not write. Add a new field to the text only where it differs from its default.
    """
    if price_list is None:
        return None
    config = price_list.pricing
    config_text = (
        f"Terms(currency={config.currency!r}, cpu_weight={config.cpu_weight!r}, "
        f"memory_weight={config.memory_weight!r}, gpu_weight={config.gpu_weight!r}, "
        f"spread_shared={config.spread_shared!r}, spread_idle={config.spread_idle!r}"
        f"{', idle_by_pool=True' if config.idle_by_pool else ''})"
    )
    price_texts = sorted(
        f"Price(kind={price.kind!r}, instance_type={price.instance_type!r}, "
        f"capacity_type={price.capacity_type!r}, valid_from={price.valid_from!r}, hourly={price.hourly!r}, "
        f"core_hour={price.core_hour!r}, gib_hour={price.gib_hour!r}, gpu_hour={price.gpu_hour!r})"
        + (
            f" on {price.pool!r}, {price.zone!r}, {price.os!r}"
            if price.pool or price.zone or price.os
            else ""
        )
        for price in price_list.prices
    )
    return hashlib.sha256(f"({config_text}, {price_texts!r})".encode()).hexdigest()


def store_prices(
    connection: Connection, cluster_id: int, price_list: PriceList | None, zone: ZoneInfo
) -> None:
    """Replace all of the cluster's prices. Nothing is written if they are unchanged."""
    checksum = price_list_checksum(price_list)
    if checksum == read_prices_checksum(connection, cluster_id):
        return
    for table in (pricing_configs, prices):
        connection.execute(table.delete().filter_by(cluster_id=cluster_id))
    if price_list is None:
        return
    insert_all(connection, pricing_configs, [_pricing_row(cluster_id, price_list.pricing, checksum)])
    rows = []
    for price, start, end in price_validity_ranges(price_list.prices, zone):
        values = {name: value for name, value in price._asdict().items() if name in prices.c}
        rows.append({"cluster_id": cluster_id, "starts_at": start, "ends_at": end, **values})
    insert_all(connection, prices, rows)


def changed_pricing(
    connection: Connection, cluster: Cluster, given: Mapping[str, Any], *, keep_others: bool
) -> PricingConfig | None:
    """Return the cluster's pricing with the given fields, or None if that is what is stored.

    The other fields take their defaults, unless the cluster has prices that they were stored with.
    """
    stored, has_prices = read_pricing_config(connection, cluster.id), _has_prices(connection, cluster.id)
    wanted = (stored if stored and (has_prices or keep_others) else PricingConfig())._replace(**given)
    if stored and has_prices and wanted.currency != stored.currency:
        raise ConfigError(
            f"The stored prices of {cluster.name} are in {stored.currency}, but `currency` is {wanted.currency}. "
            "Give the prices anew, or remove them with `prices: []`."
        )
    return None if wanted == stored else wanted


def store_pricing(connection: Connection, cluster_id: int, pricing: PricingConfig) -> None:
    """Replace the cluster's currency, weights and spreading, and leave its prices as they are."""
    # The checksum covers the prices too. One that matches no list makes the next list replace them all.
    checksum = "" if _has_prices(connection, cluster_id) else price_list_checksum(PriceList(pricing, ()))
    upsert(connection, pricing_configs, [_pricing_row(cluster_id, pricing, checksum)])


def _has_prices(connection: Connection, cluster_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(prices.c.cluster_id == cluster_id))))


def _pricing_row(cluster_id: int, pricing: PricingConfig, checksum: str | None) -> dict[str, Any]:
    # `idle_by_pool` is NULL unless it is true, as in the rows of earlier releases.
    by_pool = pricing.idle_by_pool or None
    return {"cluster_id": cluster_id, "checksum": checksum, **pricing._asdict(), "idle_by_pool": by_pool}


def read_team_rules(connection: Connection, cluster_id: int) -> list[DatedTeamRule]:
    """Return the cluster's team overrides and aliases, sorted."""
    return sorted(
        DatedTeamRule(
            RuleSubject(row.alias, row.namespace, row.workload), row.team, row.starts_at, row.ends_at
        )
        for row in connection.execute(select(team_rules).filter_by(cluster_id=cluster_id))
    )


def store_team_rules(connection: Connection, cluster_id: int, rules: Sequence[DatedTeamRule]) -> None:
    """Replace all of the cluster's team rules. Nothing is written if they are unchanged."""
    if rules != read_team_rules(connection, cluster_id):
        connection.execute(team_rules.delete().filter_by(cluster_id=cluster_id))
        rows = (
            {"cluster_id": cluster_id, **subject._asdict(), "team": team, "starts_at": start, "ends_at": end}
            for subject, team, start, end in rules
        )
        insert_all(connection, team_rules, rows)
        match_all_names(connection, cluster_id, rules)


def read_retention(connection: Connection, cluster_id: int) -> dict[str, int | None]:
    """Return the retention settings that were ever given for the cluster, by name."""
    return dict(
        connection.execute(select(*retention.c["setting", "days"]).filter_by(cluster_id=cluster_id)).all()
    )


def store_retention(connection: Connection, cluster_id: int, given: Mapping[str, int | None]) -> None:
    """Store the given retention settings, and leave the others as they are."""
    changed = given.items() - read_retention(connection, cluster_id).items()
    rows = [{"cluster_id": cluster_id, "setting": setting, "days": days} for setting, days in changed]
    upsert(connection, retention, rows)


def read_namespace_teams(connection: Connection, cluster_id: int) -> dict[str, str]:
    """Return the team that each namespace was last labelled with."""
    query = select(*namespace_teams.c["namespace", "team"]).filter_by(cluster_id=cluster_id)
    return dict(connection.execute(query).all())


def store_namespace_teams(
    connection: Connection, cluster_id: int, listed: Mapping[str, str | None], *, whole: bool
) -> dict[str, str]:
    """Store the teams of the listed namespaces, and return the teams that were stored before.

    A namespace is forgotten when it is listed without a team, or is missing from a whole list.
    """
    previous = read_namespace_teams(connection, cluster_id)
    changed = {name: team for name, team in listed.items() if team and team != previous.get(name)}
    rows = [{"cluster_id": cluster_id, "namespace": name, "team": team} for name, team in changed.items()]
    upsert(connection, namespace_teams, rows)
    delete = namespace_teams.delete().filter_by(cluster_id=cluster_id)
    for names in batches(name for name in previous if not listed.get(name) and (whole or name in listed)):
        connection.execute(delete.where(namespace_teams.c.namespace.in_(names)))
    return previous
