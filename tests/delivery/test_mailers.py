"""SMTP against a real server, and SES against moto."""

import json

import pytest

from report.delivery.message import Email, send_batched
from report.errors import DeliveryError
from report.pipeline.plan import mail_options
from report.settings.load import load_settings
from tests.servers.processes import free_ports
from tests.servers.serving import serving
from tests.servers.smtp import PASSWORD, running_relay
from tests.support.builders import T0
from tests.support.mail import FINANCE, LEAD, SENDER, attachments_of, text_of

EMAIL = Email(
    sender=SENDER,
    subject="Usage",
    text="One\n.\nTwo é",
    html="<p>One</p>",
    attachments=[("usage.csv", "a,é\r\n".encode())],
    identity="test",
    date=T0,
)
MANY = [f"user{number}@example.com" for number in range(51)]


def mailer(**settings):
    return mail_options(load_settings({"mail_from": SENDER, **settings})).mailer


def send(recipients=(LEAD,), **settings):
    return dict(send_batched(mailer(**settings), EMAIL, recipients))


@pytest.mark.parametrize("tls", ["starttls", "tls", "none"])
def test_an_email_arrives_intact(tmp_path, tls):
    with running_relay(tmp_path, tls=tls) as relay:
        assert send(**relay.settings) == {LEAD: None}
    [message] = relay.messages
    assert text_of(message) == "One\n.\nTwo é\n"
    assert attachments_of(message) == dict(EMAIL.attachments)


@pytest.mark.parametrize("tls", ["starttls", "tls"])
@pytest.mark.parametrize(("name", "trust"), [("127.0.0.1", {"smtp_ca_file": None}), ("other.example", {})])
def test_a_certificate_from_another_authority_or_for_another_name_is_rejected(tmp_path, tls, name, trust):
    with (
        running_relay(tmp_path, tls=tls, certified_for=name) as relay,
        pytest.raises(DeliveryError, match="certificate is not trusted"),
    ):
        send(**relay.settings | trust)


def test_an_smtp_server_without_starttls_gets_nothing_in_the_clear(tmp_path):
    with running_relay(tmp_path, tls="none") as relay, pytest.raises(DeliveryError, match="STARTTLS"):
        send(**relay.settings | {"smtp_tls": "starttls"})
    assert relay.messages == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"smtp_password": "wrong-password"}, "Check smtp_user and its password"),
        ({"smtp_password": "wröng-password"}, "Check smtp_user and its password"),
        ({"smtp_password": None, "smtp_user": None}, "530 .*Check mail_from and smtp_user"),
        ({"smtp_tls": "tls"}, "Check smtp_host, smtp_port and smtp_tls"),
        ({"smtp_ca_file": "missing.pem"}, "Give smtp_ca_file a PEM file"),
    ],
)
def test_an_invalid_setting_is_named_and_the_password_is_not(relay, change, words):
    with pytest.raises(DeliveryError, match=words) as failed:
        send(**relay.settings | change)
    assert "ng-password" not in str(failed.value)
    assert PASSWORD not in str(failed.value)


def test_an_smtp_server_that_is_down_is_one_clear_line():
    with pytest.raises(DeliveryError, match=r"the SMTP server 127\.0\.0\.1:\d+: .*refused"):
        send(smtp_host="127.0.0.1", smtp_port=free_ports(1)[0])


def test_the_password_may_be_a_secret_and_need_not_be_ascii(relay, aws):
    relay.password = "pässword"
    secret = aws.secret("smtp", "pässword\n", region="eu-west-1")
    assert send(**relay.settings | {"smtp_password": None, "smtp_password_secret": secret}) == {LEAD: None}


def test_when_the_smtp_server_hangs_up_half_way_nobody_counts_as_reached(relay):
    relay.replies[FINANCE] = "421 Closing"
    rejections = send([LEAD, FINANCE, MANY[0]], **relay.settings)
    assert [refusal.permanent for refusal in rejections.values()] == [False] * 3


def test_ses_gets_a_list_of_more_than_50_in_parts(aws):
    aws.verify_sender(SENDER, region="eu-west-1")
    assert send(MANY, ses_region="eu-west-1") == dict.fromkeys(MANY)
    sent = aws.sent("eu-west-1")
    assert sorted(address for recipients, _ in sent for address in set(recipients)) == sorted(MANY)
    assert attachments_of(sent[0][1]) == dict(EMAIL.attachments)


def test_ses_refusing_an_unverified_sender_names_the_fix(aws):
    with pytest.raises(DeliveryError, match="Verify mail_from in SES"):
        send()


@pytest.mark.parametrize("is_out", [True, False])
def test_the_ses_probe_mails_only_the_simulator_and_warns_of_the_sandbox(monkeypatch, is_out):
    destinations = []

    def answer(request, body):  # moto has no GetAccount.
        if request.command == "POST":
            destinations.extend(json.loads(body)["Destination"]["ToAddresses"])
        return 200, {}, json.dumps({"ProductionAccessEnabled": is_out}).encode()

    with serving(answer) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL_SESV2", url)
        warnings = mailer().probe([LEAD])
    assert destinations == ["success@simulator.amazonses.com"]
    assert ["sandbox" in warning for warning in warnings] == ([] if is_out else [True])
