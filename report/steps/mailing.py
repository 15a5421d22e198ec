"""Send the mail that is owed: at least once, and twice only if a run dies between sending and recording."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from report.accounting.periods import Period
from report.delivery.mailer import Rejection, mailer_for, send_batched
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.history import mails
from report.history.database import Database
from report.history.mails import EmailState, OutboxEntry
from report.logs import log
from report.notices import Notice
from report.settings import Settings
from report.steps.letters import write_letter
from report.steps.publishing import publish_period, read_usage
from report.tables.usage import PeriodReport
from report.units import count_text

_SECONDS_BETWEEN_LOOKS = 5


@dataclass
class Mailed:
    folders: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def claim_owed(connection: Connection, settings: Settings) -> set[OutboxEntry]:
    """Part of the snapshot's own transaction, so that keeping other runs off costs no further write."""
    return mails.claim_emails(
        connection, settings.lists, now=int(time.time()), grace_seconds=settings.late_cluster_grace_seconds
    )


def send_owed(
    history: Database,
    storage: Storage,
    settings: Settings,
    *,
    claimed: Collection[OutboxEntry],
    deadline: float | None,
    outages: Sequence[Notice] = (),
) -> Mailed:
    """One list's failure holds up no other. It is raised when what was sent has been recorded."""
    owed = _ours_to_send(history, settings, claimed, deadline)
    groups: dict[Period, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for mail in owed:
        groups[mail.period][mail.list_name].append(mail.recipient)

    sending = _Sending(history, storage, settings)
    try:
        for period, lists in groups.items():
            if deadline is not None and time.monotonic() > deadline:
                log.warning("Out of time; the next run sends the mail that is left.")
                break
            # Published again from the very figures that are mailed, since a late mail would differ from the page.
            usage = read_usage(history, period, outages=outages)
            publish_period(storage, period, usage, by_schedule=True)
            for name, recipients in lists.items():
                sending.send(period, usage, name, recipients)
    finally:
        sending.record(claimed)
    if sending.failures:
        raise DeliveryError(f"{sending.failures[0]} The report is published, and the next run mails it.")
    return sending.mailed


def _ours_to_send(
    history: Database, settings: Settings, claimed: Collection[OutboxEntry], deadline: float | None
) -> list[OutboxEntry]:
    """Waits out another run's claim: that run may be sending just now, or may have died."""
    has_said = False
    while True:
        with history.read_transaction() as connection:
            owed = mails.due_emails(
                connection,
                settings.lists,
                now=int(time.time()),
                grace_seconds=settings.late_cluster_grace_seconds,
            )
        ours = [mail for mail, is_claimed in owed.items() if mail in claimed or not is_claimed]
        no_time = deadline is not None and time.monotonic() + _SECONDS_BETWEEN_LOOKS > deadline
        if ours or not owed or no_time:
            return ours
        if not has_said:
            log.info("Another run has taken on the mail; waiting up to %d s for it.", mails.CLAIM_SECONDS)
            has_said = True
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        history.prepare(create=False)  # Fetches a database in S3 again.


class _Sending:
    def __init__(self, history: Database, storage: Storage, settings: Settings) -> None:
        self._history, self._storage, self._settings = history, storage, settings
        self._states: dict[OutboxEntry, EmailState] = {}
        self.mailed = Mailed()
        self.failures: list[DeliveryError] = []

    def send(self, period: Period, usage: PeriodReport, name: str, recipients: Sequence[str]) -> None:
        mailer, attach = mailer_for(self._settings), self._settings.lists[name].attach
        refusals: dict[str, Rejection] = {}
        try:
            letter = write_letter(period, usage, self._storage, self._settings, attach=attach, identity=name)
            for recipient, refusal in send_batched(mailer, letter, recipients):
                if refusal:
                    refusals[recipient] = refusal
                else:
                    self._states[OutboxEntry(period, name, recipient)] = "sent"
        except DeliveryError as error:
            self.failures.append(error)
            return
        if sent := len(recipients) - len(refusals):
            log.info("Mailed %s to %s of the list %s.", period.folder, count_text(sent, "recipient"), name)
            self.mailed.folders = list(dict.fromkeys([*self.mailed.folders, period.folder]))
        with self._history.read_transaction() as connection:
            reaches_anyone = sent or mails.was_sent_to_anyone(connection, period, name)
        if not reaches_anyone:  # More likely the relay's fault, or a setting's, than that of every address.
            self.failures.append(nobody_reached(mailer.label, refusals))
            return
        log_refusals(refusals)
        self.mailed.refused += refusals
        permanent = (recipient for recipient, refusal in refusals.items() if refusal.permanent)
        self._states |= {OutboxEntry(period, name, recipient): "refused" for recipient in permanent}

    def record(self, claimed: Collection[OutboxEntry]) -> None:
        states = dict.fromkeys(claimed, mails.RELEASED) | self._states
        # Giving up a claim is not worth moving a whole database to S3: it soon lapses.
        if self._states or (states and not self._settings.database.startswith("s3://")):
            self._history.write_transaction(
                lambda connection: mails.record_emails(connection, states, now=int(time.time()))
            )


def log_refusals(refusals: dict[str, Rejection]) -> None:
    for recipient, refusal in refusals.items():
        hint = (
            "Correct the address, or take it off the list" if refusal.permanent else "It can be tried again"
        )
        log.warning(
            "Mail to %s was refused (%s). %s.",
            recipient,
            refusal.reason,
            hint,
            extra={"code": "mail_refused"},
        )


def nobody_reached(label: str, refusals: dict[str, Rejection]) -> DeliveryError:
    recipient, refusal = next(iter(refusals.items()))
    return DeliveryError(
        f"Every recipient was refused by {label}, first {recipient} ({refusal.reason}). "
        "Check the addresses, and that the relay lets this sender reach them."
    )
