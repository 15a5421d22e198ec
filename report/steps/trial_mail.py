"""The real mail on request: sent to whom you name, or only written. It is not recorded as a send."""

import uuid
from collections.abc import Sequence

from report.accounting.periods import PeriodKind
from report.delivery.links import link_mode
from report.delivery.mailer import mailer_for, send_batched
from report.delivery.message import Email
from report.delivery.storage import open_storage
from report.errors import ConfigError
from report.history.clusters import all_clusters
from report.history.facts import read_metadata
from report.history.location import open_database
from report.logs import log
from report.settings import Settings
from report.settings.delivery import plain_address
from report.steps.choosing import last_whole_period
from report.steps.letters import write_letter
from report.steps.mailing import log_refusals, nobody_reached
from report.steps.publishing import publish_period, read_usage
from report.units import count_text


def trial_letter(settings: Settings, kind: PeriodKind | None, *, publish: bool) -> Email:
    """For the last whole period, or the one under way in a history that began in it."""
    link_mode(settings)
    storage = open_storage(settings.output)
    with open_database(settings.database, create=False) as history:
        with history.read_transaction() as connection:
            zone, clusters = read_metadata(connection).zone, all_clusters(connection)
        period = last_whole_period(
            kind or next(iter(settings.mail_periods), "week"), clusters, zone, settings.at
        )
        usage = read_usage(history, period)
    if publish:
        is_over = any(period.end <= (found.last_whole_at or 0) for found in clusters)
        publish_period(storage, period, usage, by_schedule=is_over)
    # An identity of its own, or a mail client would hide the scheduled mail as a copy of this one.
    return write_letter(
        period, usage, storage, settings, attach=settings.mail_attach, identity=uuid.uuid4().hex
    )


def send_trial(settings: Settings, kind: PeriodKind | None, recipients: Sequence[str]) -> list[str]:
    """Gives those who were refused."""
    if not settings.mail_from:
        raise ConfigError("Mail needs a sender. Set mail_from.")
    recipients = addresses(recipients)
    mailer, letter = mailer_for(settings), trial_letter(settings, kind, publish=True)
    refusals = {
        recipient: refusal for recipient, refusal in send_batched(mailer, letter, recipients) if refusal
    }
    if len(refusals) == len(recipients):
        raise nobody_reached(mailer.label, refusals)
    log.info("Mailed %s through %s.", count_text(len(recipients) - len(refusals), "recipient"), mailer.label)
    log_refusals(refusals)
    return list(refusals)


def addresses(texts: Sequence[str]) -> list[str]:
    try:
        return list(dict.fromkeys(plain_address(part.strip()) for text in texts for part in text.split(",")))
    except ValueError as error:
        raise ConfigError(f"Wrong recipient: {error}.") from None
