"""Send email through an SMTP server."""

import base64
import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parseaddr
from functools import cached_property
from pathlib import Path

from report.aws import read_secret
from report.delivery.message import Rejection, recipient_batches
from report.errors import DeliveryError, first_line

_DEFAULT_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_ADDRESS_HINT = "Check smtp_host, smtp_port and smtp_tls (tls is usual on port 465, starttls on 587)"


@dataclass(frozen=True, kw_only=True)
class SmtpMailer:
    """A `Mailer` whose fields are the `smtp_*` settings."""

    sender: str
    host: str
    port: int | None
    tls: str
    ca_file: Path | None
    user: str | None
    password: str | None = field(repr=False)
    password_secret: str | None
    timeout: float

    @property
    def label(self) -> str:
        return f"the SMTP server {self.host}:{self._port}"

    # Each team's email has its own connection, and these two and the TLS context are too slow to repeat for each.
    @cached_property
    def _local_name(self) -> str:
        return smtplib.SMTP().local_hostname  # It connects to nothing, but may wait for DNS.

    @cached_property
    def _password(self) -> str:
        return self.password or read_secret(self.password_secret or "", DeliveryError)

    @property
    def _port(self) -> int:
        return self.port or _DEFAULT_PORTS[self.tls]

    def send(self, message: bytes, recipients: Sequence[str]) -> dict[str, Rejection]:
        with self._session() as smtp:
            try:
                rejected = smtp.sendmail(parseaddr(self.sender)[1], list(recipients), message)
            except smtplib.SMTPRecipientsRefused as error:
                # Nothing was sent. A server that hangs up half-way has not even heard the later addresses.
                rejected = dict.fromkeys(recipients, (421, b"the server hung up")) | error.recipients
        return {
            recipient: Rejection(reason=_format_reply(code, text), permanent=code >= 500)
            for recipient, (code, text) in rejected.items()
        }

    def probe(self, recipients: Sequence[str]) -> list[str]:
        sender = parseaddr(self.sender)[1]
        rejected: list[str] = []
        deferred: list[str] = []
        with self._session() as smtp:
            for batch in recipient_batches(recipients):
                code, text = smtp.mail(sender)
                if code != 250:
                    raise smtplib.SMTPSenderRefused(code, text, sender)
                for recipient in batch:
                    code, text = smtp.rcpt(recipient)
                    if code >= 400:
                        failures = rejected if code >= 500 else deferred
                        failures.append(f"{recipient} ({_format_reply(code, text)})")
                smtp.rset()
        if rejected:
            raise DeliveryError(
                f"Mail to {', '.join(rejected)} is refused by {self.label}. Correct the list."
            )
        return [f"The SMTP server defers mail to {recipient}." for recipient in deferred]

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        try:
            with closing(self._connect()) as smtp:
                if self.tls == "starttls":
                    smtp.starttls(context=self._tls_context)
                smtp.ehlo_or_helo_if_needed()
                if self.user:
                    self._authenticate(smtp, self.user)
                yield smtp
                with suppress(OSError):  # The email is accepted, so a failed QUIT must not cause a retry.
                    smtp.quit()
        except OSError as error:  # The errors of smtplib and ssl are subclasses of it.
            raise DeliveryError(f"Cannot send mail through {self.label}: {_explain(error)}.") from None

    def _connect(self) -> smtplib.SMTP:
        if self.tls == "tls":
            return smtplib.SMTP_SSL(
                self.host, self._port, self._local_name, timeout=self.timeout, context=self._tls_context
            )
        return smtplib.SMTP(self.host, self._port, self._local_name, timeout=self.timeout)

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        """Return a context that checks certificates. Without one, smtplib would accept any."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise DeliveryError(
                f"No certificate can be read from {self.ca_file}. Give smtp_ca_file a PEM file."
            ) from None
        # Python 3.13 turns this on, and then rejects a private CA as `openssl req -x509` makes it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def _authenticate(self, smtp: smtplib.SMTP, user: str) -> None:
        password = self._password
        if (user + password).isascii():
            smtp.login(user, password)
            return
        # smtplib can encode only ASCII, although PLAIN is defined for UTF-8.
        credentials = base64.b64encode(f"\0{user}\0{password}".encode()).decode()
        code, text = smtp.docmd("AUTH", f"PLAIN {credentials}")
        if code != 235:
            raise smtplib.SMTPAuthenticationError(code, text)


def _explain(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({first_line(error.verify_message)}). Check smtp_host and smtp_ca_file"
    if isinstance(error, smtplib.SMTPAuthenticationError):  # Its text may repeat the password.
        return f"authentication failed ({error.smtp_code}). Check smtp_user and its password"
    if isinstance(error, smtplib.SMTPResponseException):
        reply = _format_reply(error.smtp_code, error.smtp_error)
        if isinstance(error, smtplib.SMTPSenderRefused):
            return f"it refused the sender ({reply}). Check mail_from and smtp_user"
        return f"it answered {reply}. Ask its administrator"
    return f"{first_line(error)}. {_ADDRESS_HINT}"


def _format_reply(code: int, text: bytes | str) -> str:
    return f"{code} {first_line(text.decode(errors='replace') if isinstance(text, bytes) else text)}"
