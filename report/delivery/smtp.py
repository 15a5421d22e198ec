"""Mail through an SMTP relay."""

import base64
import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from email.utils import parseaddr

from report.aws import read_secret
from report.delivery.message import Rejection, batches
from report.errors import DeliveryError, first_line
from report.settings import Settings

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_CHECK_ADDRESS = "Check smtp_host, smtp_port and smtp_tls (tls is usual on port 465, starttls on 587)"


class SmtpMailer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sender = parseaddr(settings.mail_from or "")[1]
        self._address = (settings.smtp_host or "", settings.smtp_port or _PORTS[settings.smtp_tls])
        self.label = "the relay {}:{}".format(*self._address)

    def send(self, message: bytes, recipients: Sequence[str]) -> dict[str, Rejection]:
        with self._session() as smtp:
            try:
                refused = smtp.sendmail(self._sender, list(recipients), message)
            except smtplib.SMTPRecipientsRefused as error:
                # Nothing was sent. A relay that hangs up half-way has not even heard the later ones.
                refused = dict.fromkeys(recipients, (421, b"the relay hung up")) | error.recipients
        return {
            recipient: Rejection(reason=_reply(code, words), permanent=code >= 500)
            for recipient, (code, words) in refused.items()
        }

    def probe(self, recipients: Sequence[str]) -> list[str]:
        replies: dict[str, tuple[int, bytes]] = {}
        with self._session() as smtp:
            for batch in batches(recipients):
                code, words = smtp.mail(self._sender)
                if code != 250:
                    raise smtplib.SMTPSenderRefused(code, words, self._sender)
                replies |= {recipient: smtp.rcpt(recipient) for recipient in batch}
                smtp.rset()
        refused = {recipient: f"{recipient} ({_reply(*reply)})" for recipient, reply in replies.items()}
        if permanent := [refused[recipient] for recipient, (code, _) in replies.items() if code >= 500]:
            raise DeliveryError(
                f"Mail to {', '.join(permanent)} is refused by {self.label}. Correct the list."
            )
        return [f"The relay puts off {refused[name]}." for name, (code, _) in replies.items() if code >= 400]

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        try:
            with closing(self._connect()) as smtp:
                if self._settings.smtp_tls == "starttls":
                    smtp.starttls(context=self._tls_context())
                smtp.ehlo_or_helo_if_needed()
                if self._settings.smtp_user:
                    self._sign_in(smtp, self._settings.smtp_user)
                yield smtp
                with suppress(OSError):  # The mail is accepted; a rude goodbye must not have it sent again.
                    smtp.quit()
        except OSError as error:  # smtplib's and ssl's errors are of this kind too.
            raise DeliveryError(f"Cannot send mail through {self.label}: {_explain(error)}.") from None

    def _connect(self) -> smtplib.SMTP:
        timeout = self._settings.timeout.total_seconds()
        if self._settings.smtp_tls == "tls":
            return smtplib.SMTP_SSL(*self._address, timeout=timeout, context=self._tls_context())
        return smtplib.SMTP(*self._address, timeout=timeout)

    def _tls_context(self) -> ssl.SSLContext:
        """Without one, smtplib would accept any certificate."""
        try:
            context = ssl.create_default_context(cafile=self._settings.smtp_ca_file)
        except OSError:
            raise DeliveryError(
                f"No certificate can be read from {self._settings.smtp_ca_file}. Give smtp_ca_file a PEM file."
            ) from None
        # Python 3.13 turns this on, and then refuses a private CA as `openssl req -x509` makes it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def _sign_in(self, smtp: smtplib.SMTP, user: str) -> None:
        given, secret = self._settings.smtp_password, self._settings.smtp_password_secret or ""
        password = given.get_secret_value() if given else read_secret(secret, DeliveryError)
        if (user + password).isascii():
            smtp.login(user, password)
            return
        # smtplib can encode only ASCII, though PLAIN is defined for UTF-8.
        code, words = smtp.docmd(
            "AUTH", "PLAIN " + base64.b64encode(f"\0{user}\0{password}".encode()).decode()
        )
        if code != 235:
            raise smtplib.SMTPAuthenticationError(code, words)


def _explain(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({first_line(error.verify_message)}). Check smtp_host and smtp_ca_file"
    if isinstance(error, smtplib.SMTPAuthenticationError):  # Its words may repeat the password.
        return f"it refused to sign us in ({error.smtp_code}). Check smtp_user and its password"
    if isinstance(error, smtplib.SMTPSenderRefused):
        return f"it refused the sender ({_reply(error.smtp_code, error.smtp_error)}). Check mail_from and smtp_user"
    if isinstance(error, smtplib.SMTPResponseException):
        return f"it answered {_reply(error.smtp_code, error.smtp_error)}. Ask whoever runs it"
    return f"{first_line(error)}. {_CHECK_ADDRESS}"


def _reply(code: int, words: bytes | str) -> str:
    return f"{code} {first_line(words.decode(errors='replace') if isinstance(words, bytes) else words)}"
