"""A report or an email that a user asks for, from stored history alone. The schedule is not affected."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from report.accounting.periods import Period, PeriodKind, as_seconds, period_containing
from report.delivery.message import Email, send_batched
from report.delivery.storage import open_storage
from report.errors import ConfigError
from report.formatting import count_text
from report.history.clusters import Cluster, all_clusters
from report.history.db import open_database
from report.history.metadata import read_metadata
from report.logs import log, log_notices
from report.pipeline.billing_config import sync_billing_config
from report.pipeline.mail import all_rejected_error, build_email, log_rejections
from report.pipeline.plan import mail_options, store_options
from report.pipeline.publish import load_period_report, publish_period
from report.settings import Settings
from report.settings.mail import validate_address
from report.settings.types import parse_time


def render_report(settings: Settings, kind: PeriodKind | None, since: str | None, until: str | None) -> str:
    """Publish the last finished period of a kind, or a range, and return the address of its page."""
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
        sync_billing_config(history, store_options(settings), only=settings.cluster)
        report = load_period_report(history, period, cluster=settings.cluster)
    log_notices(report.notices)
    return publish_period(storage, period, report, by_schedule=False)


def build_test_email(settings: Settings, kind: PeriodKind | None, *, publish: bool) -> Email:
    """Build the real email of the last finished period. With `publish`, its links have a report to lead to."""
    options, storage = mail_options(settings), open_storage(settings.output)
    kind = kind or next(iter(settings.mail_periods), "week")
    with open_database(settings.database, create=False) as history:
        with history.read_transaction() as connection:
            zone, clusters = read_metadata(connection).zone, all_clusters(connection)
        period = _last_finished_period(kind, clusters, zone, settings.at)
        report = load_period_report(history, period)
    if publish:
        has_ended = any(period.end <= (cluster.last_whole_at or 0) for cluster in clusters)
        publish_period(storage, period, report, by_schedule=has_ended)
    # Without its own identity, a mail client would hide the scheduled email as a copy of this one.
    return build_email(
        period, report, storage, options, attach=settings.mail_attach, identity=uuid.uuid4().hex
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
