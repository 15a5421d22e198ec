"""Turn the settings into the values that each stage needs, and reject settings with which a run cannot succeed.

This module imports no slow library, so that an error comes at once and collection can start early.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

from report.accounting.periods import PeriodKind
from report.accounting.prices import Invoice, PriceList
from report.accounting.team_rules import TeamRule
from report.aws import lambda_function_name
from report.census import CensusOptions
from report.cluster.auth import ClusterAccess
from report.delivery.links import LinkOptions
from report.delivery.message import Mailer
from report.delivery.ses import SesMailer
from report.delivery.smtp import SmtpMailer
from report.delivery.storage import Storage, open_storage
from report.errors import ConfigError
from report.history.db import parse_location
from report.scheduling.pod_shape import NamedShape
from report.settings import Settings
from report.settings.mail import MailingList

Step = Literal["run", "snapshot", "report"]
WEBHOOK_PREFIX = "webhook:"  # A recipient that starts with this names the secret of a webhook.


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where one cluster is read from: dump files if there are any, and otherwise its API server."""

    name: str | None  # None leaves the name to the history or to the kubeconfig's context.
    access: ClusterAccess
    timeout: float
    dumps: Sequence[str]
    dump_time: datetime | None
    dump_is_whole: bool
    census_options: CensusOptions
    interval_seconds: int
    # The history whose change log it replays, if it is to be stored.
    database: str | None = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class FleetOptions:
    """What only a fleet needs."""

    listed: Sequence[str]  # Every name in `clusters`, also those that this run does not collect.
    at_once: int
    stale_after_seconds: int
    only_dumps: bool
    as_of: datetime | None


@dataclass(frozen=True, kw_only=True)
class BillingConfig:
    """The prices, team rules and retention that the settings give. None leaves what the history has stored."""

    read_prices: Callable[[], PriceList | None] | None  # A price file is read only if it is needed.
    team_rules: Sequence[TeamRule] | None
    retention: Mapping[str, int | None] = field(default_factory=dict)  # The given `keep_*` settings.
    invoices: Sequence[Invoice] | None = None
    # The given fields of a `PricingConfig`, if the settings have costs from elsewhere but no prices of their own.
    pricing: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class StoreOptions:
    """How snapshots are stored."""

    name_is_chosen: bool  # A name from the settings renames a known cluster, and a context's name does not.
    interval_seconds: int
    time_zone: str | None
    shapes: Mapping[str, NamedShape]
    billing: BillingConfig
    billing_by_cluster: Mapping[str, BillingConfig] = field(default_factory=dict)  # For those in `clusters`.


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """Which reports are published, and where."""

    storage: Storage
    periods: Sequence[PeriodKind]
    interval_seconds: int
    time_zone: str | None
    grace_seconds: int  # How long a period's report waits for a cluster whose snapshot is late.


@dataclass(frozen=True, kw_only=True)
class MailOptions:
    """Who gets which email, and how it is sent."""

    lists: Mapping[str, MailingList]  # The channel of `webhook_secret` is a list too.
    sender: str | None
    mailer: Mailer
    links: LinkOptions
    webhook_timeout: float
    grace_seconds: int  # As in `ReportOptions`.


class Team(NamedTuple):
    """A listed team. Its recipients are email addresses, and perhaps a webhook."""

    to: Sequence[str]
    periods: Sequence[PeriodKind]  # Those whose statements it is sent.
    budget: float | None


@dataclass(frozen=True, kw_only=True)
class TeamOptions:
    """The teams that get statements of their own, and how they are reached."""

    teams: Mapping[str, Team]
    mail: MailOptions
    attach: bool

    @property
    def budgets(self) -> dict[str, float | None]:
        return {name: team.budget for name, team in self.teams.items()}


@dataclass(frozen=True, kw_only=True)
class BillOptions:
    """Where the bill is, and for how long one run reads it."""

    location: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The values for every stage of one run."""

    sources: Sequence[Source]
    fleet: FleetOptions | None  # None for a single cluster.
    database: str = field(repr=False)
    query_timeout: float
    store: StoreOptions
    asks_for_prices: bool
    bill: BillOptions | None
    reports: ReportOptions | None  # None for the step `snapshot`.
    mail: MailOptions | None  # None without a mailing list.
    teams: TeamOptions | None  # None without `teams`.


def build_plan(settings: Settings, step: Step) -> Plan:
    """Check the settings for this step, and split them up by stage."""
    require_durable_database(settings.database)
    is_fleet = settings.clusters is not None or step == "report"
    grace_seconds = settings.stale_after_seconds if is_fleet else 0
    reports = mail = teams = None
    if step != "snapshot":
        require_durable_output(settings.output)
        mail = scheduled_mail_options(settings, grace_seconds=grace_seconds)
        reports = report_options(settings, grace_seconds=grace_seconds)
        teams = team_options(settings)
    # An empty list of clusters is a fleet whose snapshots are all taken elsewhere.
    collects = step == "snapshot" or (step == "run" and settings.clusters != ())
    return Plan(
        sources=sources(settings, replay=True) if collects else [],
        fleet=_fleet_options(settings) if is_fleet else None,
        database=settings.database,
        query_timeout=settings.query_timeout_seconds,
        store=store_options(settings),
        asks_for_prices=settings.price_source is not None,
        bill=_bill_options(settings),
        reports=reports,
        mail=mail,
        teams=teams,
    )


def sources(settings: Settings, *, replay: bool = False) -> list[Source]:
    """Return the clusters to collect: the single one, the whole fleet, or the one that `--cluster` picks."""
    # Only here is this an error: a command that reads no cluster may share the job's config file.
    if settings.complete and not settings.from_file:
        raise ConfigError("--complete vouches for a dump; add --from-file or leave it out.")
    return [
        Source(
            name=cluster.cluster,
            access=ClusterAccess(
                kubeconfig=cluster.kubeconfig,
                kubeconfig_secret=cluster.kubeconfig_secret,
                context=cluster.context,
                eks_cluster=cluster.eks_cluster,
                eks_region=cluster.eks_region,
                eks_role=cluster.eks_role,
            ),
            timeout=cluster.timeout.total_seconds(),
            dumps=cluster.from_file,
            dump_time=cluster.at,
            dump_is_whole=cluster.complete,
            census_options=cluster.census_options,
            interval_seconds=settings.interval_seconds,
            database=settings.database if replay else None,
        )
        for cluster in ([settings] if settings.clusters is None else settings.require_fleet_clusters())
    ]


def _fleet_options(settings: Settings) -> FleetOptions:
    entries = settings.clusters or ()
    return FleetOptions(
        listed=[entry.name for entry in entries],
        at_once=settings.clusters_at_once,
        stale_after_seconds=settings.stale_after_seconds,
        only_dumps=all(entry.from_file for entry in entries),
        as_of=settings.at,
    )


def _bill_options(settings: Settings) -> BillOptions | None:
    if not settings.bill:
        return None
    # The run must have ended when the next snapshot is due.
    return BillOptions(location=settings.bill, seconds=settings.interval_seconds / 2)


def store_options(settings: Settings) -> StoreOptions:
    return StoreOptions(
        name_is_chosen=settings.cluster is not None or settings.clusters is not None,
        interval_seconds=settings.interval_seconds,
        time_zone=settings.time_zone,
        shapes=settings.shapes,
        billing=_billing_config(settings),
        billing_by_cluster={
            entry.name: _billing_config(settings.for_cluster(entry)) for entry in settings.clusters or ()
        },
    )


def _billing_config(settings: Settings) -> BillingConfig:
    read_prices = settings.load_price_list if settings.has_price_settings else None
    return BillingConfig(
        read_prices=read_prices,
        team_rules=settings.team_rules,
        retention=settings.given_retention,
        invoices=None if settings.invoices is None else [entry.invoice for entry in settings.invoices],
        pricing=settings.given_pricing if settings.has_other_cost_source and not read_prices else None,
    )


def report_options(settings: Settings, *, grace_seconds: int = 0) -> ReportOptions:
    return ReportOptions(
        storage=open_storage(settings.output),
        periods=settings.periods,
        interval_seconds=settings.interval_seconds,
        time_zone=settings.time_zone,
        grace_seconds=grace_seconds,
    )


def scheduled_mail_options(settings: Settings, *, grace_seconds: int = 0) -> MailOptions | None:
    """Check the mailing lists now, so that a mistake shows on the first run and not a week later."""
    if not (settings.mailing_lists or settings.webhook_secret):
        return None
    options = mail_options(settings, grace_seconds=grace_seconds)
    for name, mailing_list in options.lists.items():
        if missing := [kind for kind in mailing_list.periods if kind not in settings.periods]:
            raise ConfigError(
                f"The list {name} is mailed each {missing[0]}, which the setting periods leaves out. Add it there."
            )
    return options


def team_options(settings: Settings) -> TeamOptions | None:
    """Return the listed teams, and reject a period that they are to be sent but that is not published."""
    teams = {
        name: Team(
            to=[
                *{address.lower(): address for address in entry.to}.values(),
                *_channel(entry.webhook_secret),
            ],
            periods=settings.mail_periods,
            budget=entry.budget,
        )
        for name, entry in settings.teams.items()
    }
    missing = [kind for kind in settings.mail_periods if kind not in settings.periods]
    if missing and any(team.to for team in teams.values()):
        raise ConfigError(
            f"The teams get their statements each {missing[0]}, which the setting periods leaves out. "
            "Add it there, or change mail_periods."
        )
    if not teams:
        return None
    return TeamOptions(teams=teams, mail=mail_options(settings), attach=settings.mail_attach)


def _channel(webhook_secret: str | None) -> list[str]:
    """Return the recipient that stands for a webhook, if there is one."""
    return [WEBHOOK_PREFIX + webhook_secret] if webhook_secret else []


def mail_options(settings: Settings, *, grace_seconds: int = 0) -> MailOptions:
    channels = {
        channel: MailingList.model_construct(to=(channel,), periods=settings.mail_periods)
        for channel in _channel(settings.webhook_secret)
    }
    return MailOptions(
        lists=settings.mailing_lists | channels,
        sender=settings.mail_from,
        mailer=_mailer(settings),
        links=link_options(settings),
        webhook_timeout=settings.timeout.total_seconds(),
        grace_seconds=grace_seconds,
    )


def _mailer(settings: Settings) -> Mailer:
    if not settings.smtp_host:
        return SesMailer(sender=settings.mail_from or "", region=settings.ses_region)
    return SmtpMailer(
        sender=settings.mail_from or "",
        host=settings.smtp_host,
        port=settings.smtp_port,
        tls=settings.smtp_tls,
        ca_file=settings.smtp_ca_file,
        user=settings.smtp_user,
        password=settings.smtp_password.get_secret_value() if settings.smtp_password else None,
        password_secret=settings.smtp_password_secret,
        timeout=settings.timeout.total_seconds(),
    )


def link_options(settings: Settings) -> LinkOptions:
    """Choose how an email links to its report, unless the setting `links` does."""
    in_s3 = settings.output.startswith("s3://")
    mode = settings.links
    if mode is None and settings.link_url:
        mode = "function" if settings.link_secret else "base_url"
    elif mode is None:
        # A link that Lambda presigns expires with the role's credentials, often before anyone has read it.
        mode = "presigned" if in_s3 and not lambda_function_name() else "attachments"
    if mode in ("function", "presigned") and not in_s3:
        raise ConfigError(
            f"{mode.capitalize()} links need the output in S3. Set output to s3://bucket/prefix, "
            "or links to base_url or attachments."
        )
    valid_for = timedelta(days=settings.link_days)
    return LinkOptions(mode=mode, url=settings.link_url, secret=settings.link_secret, valid_for=valid_for)


def require_durable_database(database: str) -> None:
    """Reject a local file on Lambda, where the history would silently start again with each new instance."""
    if isinstance(parse_location(database), Path) and lambda_function_name():
        raise ConfigError(
            "A local SQLite file is lost with the Lambda instance, and the history with it. "
            "Set CENSUS_DATABASE to s3://bucket/census.db or to a PostgreSQL URL."
        )


def require_durable_output(output: str) -> None:
    """Reject a local folder on Lambda."""
    if not output.startswith("s3://") and lambda_function_name():
        raise ConfigError(
            "A local folder is lost with the Lambda instance. Set CENSUS_OUTPUT to s3://bucket/prefix."
        )
