"""Bring the settings' prices, team rules and retention into the history. What they do not give stays as stored."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from report.accounting.periods import as_seconds
from report.accounting.prices import Invoice, PricingConfig
from report.accounting.team_rules import RulesInForce, resolve_team_rules
from report.census import Census
from report.errors import ConfigError
from report.formatting import join_names
from report.history.billing_config import (
    changed_pricing,
    price_list_checksum,
    read_namespace_teams,
    read_prices_checksum,
    read_retention,
    read_team_rules,
    store_prices,
    store_pricing,
    store_retention,
    store_team_rules,
)
from report.history.changes import Source, last_source
from report.history.clusters import Cluster, chosen_clusters, lock_cluster
from report.history.db.database import Database
from report.history.invoices import has_invoices, store_invoices, unstored_invoice_notices
from report.history.metadata import read_metadata
from report.history.read.unmatched import read_team_names
from report.history.setting_versions import PRICES, TEAM_RULES, keeping_versions
from report.logs import log, log_notices
from report.notices import Notice
from report.pipeline.plan import BillingConfig, StoreOptions

Update = tuple[Cluster, BillingConfig]


def store_billing_config(
    connection: Connection, cluster: Cluster, billing: BillingConfig, source: Source = "snapshot"
) -> list[Notice]:
    """Replace a cluster's stored settings with those that are given, and return a notice for each that changed."""
    zone = read_metadata(connection).zone
    with keeping_versions(connection, cluster, source) as notices:
        if billing.read_prices:
            store_prices(connection, cluster.id, billing.read_prices(), zone)
        if pricing := _changed_pricing(connection, cluster, billing, source):
            store_pricing(connection, cluster.id, pricing)
        if billing.invoices is not None:
            store_invoices(connection, cluster, billing.invoices, zone)
        if billing.team_rules is not None:
            store_team_rules(connection, cluster.id, resolve_team_rules(billing.team_rules, zone))
        store_retention(connection, cluster.id, billing.retention)
    return notices


def apply_stored_teams(
    connection: Connection,
    census: Census,
    known: Cluster | None,
    billing: BillingConfig,
    *,
    time_zone: str | None,
) -> Census:
    """Return the census with its teams named as the history will name them."""
    zone = read_metadata(connection, time_zone=time_zone).zone
    if known and billing.team_rules is None:
        rules = read_team_rules(connection, known.id)
    else:
        rules = resolve_team_rules(billing.team_rules or (), zone)
    teams = census.teams.fill_unread_namespaces(read_namespace_teams(connection, known.id) if known else {})
    in_force = RulesInForce(rules, as_seconds(census.taken_at))
    return replace(census, teams=replace(teams.knowing_overrides(rules), rules_in_force=in_force))


def sync_billing_config(
    history: Database, options: StoreOptions, source: Source = "render", *, only: str | None = None
) -> None:
    """Update every cluster, or `only` one, without a snapshot.

    It writes only where something differs, so that `render` normally needs no right to write.
    """
    with history.read_transaction() as connection:
        updates = find_updates(connection, options, source, only=only)
    if updates:
        log_notices(history.write_transaction(lambda connection: store_updates(connection, updates, source)))


def warn_of_unknown_names(
    connection: Connection, options: StoreOptions, teams: Collection[str] = ()
) -> list[Notice]:
    """Log and return warnings about the settings that the history does not keep, and so cannot check itself."""
    notices = list(unstored_invoice_notices(connection, options.billing.invoices or ()))
    if teams and (unknown := set(teams) - read_team_names(connection)):
        message = (
            f"No workload in the history belongs to {join_names(unknown, 10)}, so that entry of `teams` has no "
            "usage to report or alert on. Write each name as chargeback.csv does."
        )
        notices.append(Notice("warning", "team_not_found", message))
    log_notices(notices)
    return notices


def find_updates(
    connection: Connection, options: StoreOptions, source: Source, *, only: str | None = None
) -> list[Update]:
    """Return each cluster whose stored settings are outdated, with the settings to store for it."""
    clusters = chosen_clusters(connection, only)
    groups = [(clusters, options.billing)]
    if options.billing_by_cluster:
        # A cluster that has left `clusters` may have had its own price file, so it keeps its prices unless named.
        unlisted = (
            options.billing
            if only
            else replace(options.billing, read_prices=None, invoices=None, pricing=None)
        )
        groups = [([cluster], options.billing_by_cluster.get(cluster.name, unlisted)) for cluster in clusters]
    return [update for group, billing in groups for update in _outdated(connection, group, billing, source)]


def store_updates(connection: Connection, updates: Sequence[Update], source: Source) -> list[Notice]:
    """Store what `find_updates` returned, and return a notice for each setting that changed."""
    locked = [(lock_cluster(connection, cluster), billing) for cluster, billing in updates]
    return [notice for update in locked for notice in store_billing_config(connection, *update, source)]


def _outdated(
    connection: Connection, clusters: Sequence[Cluster], billing: BillingConfig, source: Source
) -> Iterator[Update]:
    """Yield the clusters whose stored settings differ from those that are given, with the parts that do."""

    def differing(setting: str, read: Callable[[Connection, int], object], wanted: object) -> set[int]:
        stored = {cluster.id: read(connection, cluster.id) for cluster in clusters}
        ids = {cluster_id for cluster_id, value in stored.items() if value != wanted}
        values = list(filter(None, stored.values()))
        if all(value == values[0] for value in values):
            return ids
        return ids - _keeping_their_own(
            connection, [row for row in clusters if row.id in ids], setting, source
        )

    new_prices, new_rules = set(), set()
    if billing.read_prices:
        new_prices = differing(PRICES, read_prices_checksum, price_list_checksum(billing.read_prices()))
    if billing.team_rules is not None:
        wanted = resolve_team_rules(billing.team_rules, read_metadata(connection).zone)
        new_rules = differing(TEAM_RULES, read_team_rules, wanted)
    retention = {} if source == "render" else billing.retention  # `render` prunes nothing.
    invoices, zone = _invoices_for(clusters, billing, source), read_metadata(connection).zone
    for cluster in clusters:
        has_new_invoices = invoices is not None and not has_invoices(connection, cluster, invoices, zone)
        update = replace(
            billing,
            read_prices=billing.read_prices if cluster.id in new_prices else None,
            team_rules=billing.team_rules if cluster.id in new_rules else None,
            invoices=invoices if has_new_invoices else None,
            pricing=billing.pricing if _changed_pricing(connection, cluster, billing, source) else None,
            retention=dict(retention.items() - read_retention(connection, cluster.id).items()),
        )
        if update != BillingConfig(read_prices=None, team_rules=None):
            yield cluster, update


def _changed_pricing(
    connection: Connection, cluster: Cluster, billing: BillingConfig, source: Source
) -> PricingConfig | None:
    if billing.pricing is None:
        return None
    # A job that only reports must not undo what each cluster's own job stores.
    return changed_pricing(connection, cluster, billing.pricing, keep_others=source == "report")


def _invoices_for(
    clusters: Sequence[Cluster], billing: BillingConfig, source: Source
) -> Sequence[Invoice] | None:
    """Return the given invoices, unless one names no cluster and would count for each of several."""
    if len(clusters) < 2 or all(invoice.cluster for invoice in billing.invoices or ()):
        return billing.invoices
    message = "The history has several clusters, so each invoice needs a `cluster`."
    if source == "render":
        raise ConfigError(f"{message} Add that, or name one with --cluster.")
    log.warning(
        "%s This job leaves the stored invoices as they are.", message, extra={"code": "settings_differ"}
    )
    return None


def _keeping_their_own(
    connection: Connection, clusters: Sequence[Cluster], setting: str, source: Source
) -> set[int]:
    """Among clusters that disagree on a setting, return the ids of those whose own job stores it.

    A user can be asked which cluster is meant, but the scheduled job must go on.
    """
    if source == "render":
        raise ConfigError(
            "The clusters have different prices or team rules, and these settings would replace them all. "
            "Name one with --cluster, or render without those settings."
        )
    own = [cluster for cluster in clusters if last_source(connection, cluster.id, setting) == "snapshot"]
    if own:
        log.warning(
            "The %s of %s stay as their own jobs stored them, which differs from this job's settings. "
            "Give them in only one of the two places.",
            setting,
            join_names(cluster.name for cluster in own),
            extra={"code": "settings_differ"},
        )
    return {cluster.id for cluster in own}
