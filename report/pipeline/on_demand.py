"""A report or an email that a user asks for, from stored history alone. The schedule is not affected."""

import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from report.accounting.periods import Period, PeriodKind, as_seconds, period_containing
from report.delivery.message import Email, send_batched
from report.delivery.storage import Storage, open_storage
from report.errors import ConfigError
from report.formatting import count_text
from report.history.clusters import Cluster, all_clusters
from report.history.db import open_database
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.history.outbox import forget_revision, recorded_revision
from report.logs import log, log_notices
from report.notices import Notice
from report.pipeline.bill import read_bill, update_bill
from report.pipeline.billing_config import (
    find_updates,
    store_updates,
    sync_billing_config,
    warn_of_unknown_names,
)
from report.pipeline.kept_detail import keep_detail
from report.pipeline.mail import all_rejected_error, build_email, log_rejections
from report.pipeline.plan import mail_options, store_options
from report.pipeline.prices import update_prices
from report.pipeline.publish import load_period_report, read_full_report
from report.pipeline.published import read_binding, read_published
from report.pipeline.revisions import find_differences, publish_period
from report.pipeline.site import update_site
from report.pipeline.teams.on_demand import publish_listed, require_statement, split_unpublished
from report.pipeline.teams.publish import publish_statement
from report.pipeline.teams.split import split_report
from report.render.files import PAGE_FILE, ReportFile, render_period_files
from report.render.team_files import render_team_files
from report.settings import Settings
from report.settings.mail import validate_address
from report.settings.types import parse_time
from report.tables.teams import team_folder

_DRY_RUN_FOLDER = "dry-run"
_DRY_RUN_NOTICE = Notice(
    "warning", "dry_run", "This is a dry run, and no statement. Its prices and team rules were not stored."
)
_MAX_DIFFERENCES = 10


def render_report(
    settings: Settings,
    kind: PeriodKind | None,
    since: str | None,
    until: str | None,
    *,
    dry_run: bool = False,
    team: str | None = None,
) -> str:
    """Publish the last finished period of a kind, or a range, and return the address of its page.

    The listed teams get their statements with it. With `team`, nothing but that team's statement is published.
    """
    if bool(kind) == bool(since or until) or bool(since) != bool(until):
        raise ConfigError("Give either --period day|week|month, or both --since and --until.")
    storage = open_storage(settings.output)
    with open_database(settings.database, create=False) as history:
        with history.read_transaction() as connection:
            zone = read_metadata(connection, time_zone=settings.time_zone).zone
            clusters = all_clusters(connection)
        if kind:
            period = _last_finished_period(kind, clusters, zone, settings.at)
        else:
            period = _parse_range(since or "", until or "", zone)
        if dry_run:
            return _render_dry_run(history, storage, period, settings, team)
        sync_billing_config(history, store_options(settings), only=settings.cluster)
        with history.read_transaction() as connection:
            warn_of_unknown_names(connection, store_options(settings))
        if settings.price_source:
            update_prices(history)
        if settings.bill:
            update_bill(history, settings.bill)
        if team is not None:
            return _render_team(history, storage, period, settings, team)
        report = load_period_report(
            history, period, cluster=_cluster_to_render(history, storage, period, settings.cluster)
        )
        log_notices(report.notices)
        publication = publish_period(storage, period, report, by_schedule=False)
        del report  # Free its rows for the teams' statements.
        with history.read_transaction() as connection:
            recorded = recorded_revision(connection, period)
        if publication.revision and recorded not in (None, publication.revision):
            # The job has the mailing lists, so it is the one that tells those who were mailed.
            history.write_transaction(partial(forget_revision, period=period))
        if settings.teams and kind and (published := read_published(storage, period)):
            with history.read_transaction() as connection:
                publish_listed(connection, published, _budgets(settings))
    update_site(storage, settings.teams)
    return publication.page


def _render_team(history: Database, storage: Storage, period: Period, settings: Settings, team: str) -> str:
    """A final report is not revised for one team, so that team's statement shows it as it was published."""
    published = read_binding(history, storage, period)
    with history.read_transaction() as connection:
        if published:
            log.info(
                "%s is final, so the team's statement is made from it as it was published.", period.folder
            )
            report = split_report(connection, published, storage)
        else:
            report = split_unpublished(
                connection, storage, period, read_full_report(connection, period, cluster=settings.cluster)
            )
    statement = require_statement(report, team, _budgets(settings))
    log_notices(statement.summary.notices)
    return publish_statement(storage, period, statement)


def _budgets(settings: Settings) -> dict[str, float | None]:
    return {name: entry.budget for name, entry in settings.teams.items()}


def _cluster_to_render(
    history: Database, storage: Storage, period: Period, cluster: str | None
) -> str | None:
    """Return the cluster that was asked for, unless its report would replace a fleet's final statement."""
    published = read_binding(history, storage, period) if cluster else None
    if published is None or len(published.manifest.coverage.clusters) < 2:
        return cluster
    log.info(
        "%s has the final statement of several clusters, so it keeps them all. For %s alone, give another --output.",
        storage.address(period.folder),
        cluster,
    )
    return None


def _render_dry_run(
    history: Database, storage: Storage, period: Period, settings: Settings, team: str | None
) -> str:
    """Write the report beside the real ones, from settings that are stored only in a transaction that is undone."""
    with history.read_transaction() as connection:
        updates = find_updates(connection, store_options(settings), "render", only=settings.cluster)
    if bill := read_bill(history, settings.bill) if settings.bill else None:
        bill.raise_errors()
    with history.trial_transaction() if updates or bill else history.read_transaction() as connection:
        changes = store_updates(connection, updates, "render")
        warn_of_unknown_names(connection, store_options(settings))
        if bill:
            bill.store(connection)
        report = read_full_report(connection, period, cluster=settings.cluster)
        report = replace(report, notices=[_DRY_RUN_NOTICE, *report.notices])
        by_team = None if team is None else split_unpublished(connection, storage, period, report)
    for change in changes:
        log.info("Without --dry-run, the log would say: %s", change.message)
    if published := read_published(storage, period):
        report = keep_detail(report, published)
        if published.manifest.coverage.cluster_names == report.coverage.cluster_names:
            differences = [difference.message for difference in find_differences(published, report)]
            summary = " ".join(differences[:_MAX_DIFFERENCES]) or "Nothing differs."
            log.info("Compared with the published %s: %s", period.folder, summary)
    log_notices(report.notices)
    if team is not None and by_team:
        folder = f"{_DRY_RUN_FOLDER}/{team_folder(team, period)}"
        storage.publish(folder, render_team_files(require_statement(by_team, team, _budgets(settings))))
    else:
        folder = f"{_DRY_RUN_FOLDER}/{period.folder}"
        storage.publish(folder, render_period_files(report, by_schedule=False))
    return storage.address(f"{folder}/{PAGE_FILE}")


def build_test_email(settings: Settings, kind: PeriodKind | None, *, publish: bool) -> Email:
    """Build the real email of the last finished period. With `publish`, its links have a report to lead to."""
    options, storage = mail_options(settings), open_storage(settings.output)
    kind = kind or next(iter(settings.mail_periods), "week")
    files: Iterable[ReportFile]
    with open_database(settings.database, create=False) as history:
        with history.read_transaction() as connection:
            zone, clusters = read_metadata(connection).zone, all_clusters(connection)
        period = _last_finished_period(kind, clusters, zone, settings.at)
        if published := read_binding(history, storage, period):
            report, files = published.summary(), published.files()
        else:
            report = load_period_report(history, period)
            files = render_period_files(report, by_schedule=True)
    if publish and not published:
        has_ended = any(period.end <= (cluster.last_whole_at or 0) for cluster in clusters)
        publish_period(storage, period, report, by_schedule=has_ended)
    if publish:
        update_site(storage)
    # Without its own identity, a mail client would hide the scheduled email as a copy of this one.
    return build_email(
        period, report, files, storage, options, attach=settings.mail_attach, identity=uuid.uuid4().hex
    )


def send_test_email(settings: Settings, kind: PeriodKind | None, to: Sequence[str]) -> list[str]:
    """Send a period's email to the given addresses, and return those that the server rejected."""
    if not settings.mail_from:
        raise ConfigError("An email needs a sender. Set mail_from.")
    recipients = _parse_addresses(to)
    mailer, email = mail_options(settings).mailer, build_test_email(settings, kind, publish=True)
    rejections = {
        recipient: rejection for recipient, rejection in send_batched(mailer, email, recipients) if rejection
    }
    if len(rejections) == len(recipients):
        raise all_rejected_error(mailer.label, rejections)
    sent = len(recipients) - len(rejections)
    log.info("Mailed %s through %s.", count_text(sent, "recipient"), mailer.label)
    log_rejections(rejections)
    return list(rejections)


def _last_finished_period(
    kind: PeriodKind, clusters: Sequence[Cluster], zone: ZoneInfo, at: datetime | None
) -> Period:
    """Return the last period that has ended at `at`, or now.

    Without `at`, if the history does not reach into that period, return its last one or the one under way.
    """
    period = period_containing(kind, as_seconds(at or datetime.now(UTC)), zone).previous
    newest = max((cluster.last_at for cluster in clusters), default=period.start)
    first = min((cluster.first_at for cluster in clusters), default=period.start)
    if at is not None or (period.start <= newest and first < period.end):
        return period
    unfinished = period_containing(kind, newest, zone)
    return unfinished if first >= unfinished.start else unfinished.previous


def _parse_range(since: str, until: str, zone: ZoneInfo) -> Period:
    start, end = _parse_bound("--since", since, zone), _parse_bound("--until", until, zone)
    if start >= end:
        raise ConfigError("--until must be after --since, because the range leaves out --until itself.")
    return Period("range", start, end, zone)


def _parse_bound(option: str, text: str, zone: ZoneInfo) -> int:
    """Read a date, or a time without an offset, in the database's time zone."""
    try:
        moment = parse_time(text)
    except ValueError as error:
        raise ConfigError(f"Invalid {option}: {error}.") from None
    return as_seconds(moment if moment.tzinfo else moment.replace(tzinfo=zone))


def _parse_addresses(texts: Sequence[str]) -> list[str]:
    addresses = (part.strip() for text in texts for part in text.split(","))
    try:
        return list(dict.fromkeys(map(validate_address, addresses)))
    except ValueError as error:
        raise ConfigError(f"Invalid recipient: {error}.") from None
