"""A mail as MIME: text and HTML, and the attachments that fit.

What SES and an SMTP relay have in common.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import parseaddr
from typing import Protocol

from report.formatting import escape_unprintable
from report.settings import Settings

File = tuple[str, bytes]
MAX_ATTACHED_BYTES = 7 * 10**6  # Once encoded, under the 10 MB at which many relays stop.
_LONGEST_SUBJECT = 200
_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")  # Not every relay takes more.


@dataclass(frozen=True, kw_only=True)
class Email:
    sender: str
    subject: str
    text: str
    html: str
    attachments: Sequence[File]
    identity: str  # Letters with the same one get the same Message-ID, so that mail clients show one.
    date: datetime

    def addressed_to(self, recipients: Sequence[str]) -> bytes:
        name, address = parseaddr(self.sender)
        user, _, domain = address.rpartition("@")
        message = EmailMessage(_SEVEN_BIT)
        message["From"] = Address(name, user, domain)
        if recipients:
            message["To"] = ", ".join(recipients)
        # The library decodes "=?...?=" in a header's value, which could bring a line break back.
        message["Subject"] = escape_unprintable(self.subject).replace("=?", "= ?")[:_LONGEST_SUBJECT]
        message["Date"] = self.date
        message["Message-ID"] = f"<{hashlib.sha256(self.identity.encode()).hexdigest()[:32]}@{domain}>"
        message["Auto-Submitted"] = "auto-generated"  # No out-of-office replies.
        message.set_content(self.text)
        message.add_alternative(self.html, subtype="html")
        for filename, content in self.attachments:
            subtype = filename.rpartition(".")[2]
            message.add_attachment(content, "text", subtype, filename=filename, params={"charset": "utf-8"})
        return message.as_bytes()


def select_attachments(files: Iterable[File]) -> list[File]:
    """In the order given, leaving out each that there is no room for."""
    kept, room = [], MAX_ATTACHED_BYTES
    for name, content in files:
        if len(content) <= room:
            kept.append((name, content))
            room -= len(content)
    return kept


MAX_RECIPIENTS = 25  # For one message. SES takes 50, and a relay must take 100.


@dataclass(frozen=True, kw_only=True)
class Rejection:
    reason: str
    permanent: bool  # Otherwise the server asks us to try again later.


class Mailer(Protocol):
    label: str

    def send(self, message: bytes, recipients: Sequence[str]) -> dict[str, Rejection]:
        """Gives those who were refused; the others have the mail. Raises DeliveryError if nobody has."""

    def probe(self, recipients: Sequence[str]) -> list[str]:
        """Go as far as can be done without mailing them. Gives warnings, and raises DeliveryError."""


def mailer_for(settings: Settings) -> Mailer:
    if settings.smtp_host:
        from report.delivery.smtp import SmtpMailer

        return SmtpMailer(settings)

    from report.delivery.ses import SesMailer

    return SesMailer(settings)


def send_batched(
    mailer: Mailer, letter: Email, recipients: Sequence[str]
) -> Iterator[tuple[str, Rejection | None]]:
    """Gives each recipient as soon as the server has answered for them, so a later failure forgets nobody."""
    for batch in batches(recipients):
        refused = mailer.send(letter.addressed_to(batch), batch)
        yield from ((recipient, refused.get(recipient)) for recipient in batch)


def batches(recipients: Sequence[str]) -> list[Sequence[str]]:
    return [recipients[first : first + MAX_RECIPIENTS] for first in range(0, len(recipients), MAX_RECIPIENTS)]
