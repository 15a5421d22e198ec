"""A real SMTP server, with a certificate from an authority of its own."""

import asyncio
import ssl
from contextlib import contextmanager
from email import message_from_bytes, policy

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.servers.processes import free_ports

USER, PASSWORD = "census", "s3cret/+pass"


class Relay:
    """Set `replies[address]` to refuse a sender or a recipient, and `data_reply` to refuse every mail."""

    def __init__(self):
        self.password, self.replies, self.data_reply = PASSWORD, {}, None
        self.envelopes, self.settings = [], {}
        self.on_data = lambda: None  # The sender waits while this runs.

    @property
    def messages(self):
        return [message_from_bytes(found.content, policy=policy.default) for found in self.envelopes]

    @property
    def recipients(self):
        return [found.rcpt_tos for found in self.envelopes]

    def authenticate(self, _server, _session, _envelope, _mechanism, given):
        is_right = (given.login, given.password) == (USER.encode(), self.password.encode())
        return AuthResult(success=is_right, handled=False)

    async def handle_MAIL(self, _server, _session, envelope, address, _options):
        envelope.mail_from = address
        return self.replies.get(address, "250 OK")

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address not in self.replies:
            envelope.rcpt_tos.append(address)
        return self.replies.get(address, "250 OK")

    async def handle_DATA(self, _server, _session, envelope):
        await asyncio.to_thread(self.on_data)
        if not self.data_reply:
            self.envelopes.append(envelope)
        return self.data_reply or "250 OK"


@contextmanager
def running_relay(folder, *, tls="starttls", certified_for="127.0.0.1"):
    """Yield a `Relay`, whose `settings` make the job send through it."""
    relay, authority, [port] = Relay(), trustme.CA(), free_ports(1)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(certified_for).configure_cert(context)
    ca_file = folder / f"relay-{port}.pem"
    authority.cert_pem.write_to_path(ca_file)
    options = {
        "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
        "tls": {"ssl_context": context, "auth_require_tls": False},
        "none": {},
    }[tls]
    relay.settings = {"smtp_host": "127.0.0.1", "smtp_port": port, "smtp_tls": tls}
    if tls != "none":
        relay.settings |= {"smtp_ca_file": ca_file, "smtp_user": USER, "smtp_password": PASSWORD}
    controller = Controller(
        relay,
        hostname="127.0.0.1",
        port=port,
        server_hostname="relay.example",
        authenticator=relay.authenticate,
        ready_timeout=60,
        **options,
    )
    controller.start()
    try:
        yield relay
    finally:
        controller.stop()
