"""What SES and an SMTP relay have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from report.delivery.message import Email
from report.settings import Settings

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
