"""What an email says and carries, in each mode of links."""

import re
from datetime import UTC, datetime
from email import message_from_bytes, policy
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

import pytest
import urllib3
from msgspec.structs import replace

from report.accounting.periods import as_seconds, period_containing
from report.delivery.message import MAX_ATTACHED_BYTES
from report.delivery.storage import Bucket, open_storage
from report.errors import ConfigError, DeliveryError
from report.history.db import open_database
from report.notices import Finding, Notice
from report.pipeline.mail import build_email
from report.pipeline.plan import link_options, mail_options
from report.pipeline.publish import load_period_report
from report.pipeline.revisions import publish_period
from report.render.files import render_period_files
from report.settings.load import load_settings
from tests.support.builders import T0
from tests.support.mail import (
    CLUSTER,
    LEAD,
    SENDER,
    WEEK,
    WEEK_END,
    attachments_of,
    configure,
    html_of,
    last_hour_of_the_week,
    links_of,
    text_of,
)

pytestmark = pytest.mark.slow

PERIOD = period_containing("week", as_seconds(T0), ZoneInfo("UTC"))
HOSTILE = [
    "x\r\nBcc: thief@example.com",
    "x\u2028Bcc: thief@example.com",
    "=?utf-8?q?x=0D=0ABcc:_thief@example.com?=",
    '<img src="x"> & é',
]


@pytest.fixture
def report(command, monkeypatch):
    configure(monkeypatch, cluster="prod", interval="1h", periods="week")
    last_hour_of_the_week(command)
    command.run_at(WEEK_END, CLUSTER)
    with open_database("census.db", create=False) as history:
        return load_period_report(history, PERIOD)


def mailed(report, **options):
    settings = load_settings({"mail_from": f"Zählung Ops <{SENDER}>"} | options)
    files = render_period_files(report, by_schedule=True)
    email = build_email(
        PERIOD,
        report,
        files,
        open_storage(settings.output),
        mail_options(settings),
        attach=False,
        identity="test",
    )
    raw = email.to_mime([LEAD])
    assert raw.isascii()
    assert max(map(len, raw.split(b"\r\n"))) <= 998
    return message_from_bytes(raw, policy=policy.default)


def test_both_bodies_give_the_figures_the_change_the_coverage_and_the_top_findings(report):
    findings = [Finding("code", f"Title {n}", f"Evidence {n}.", f"Action {n}.") for n in range(1, 8)]
    notices = [Notice("missing", "gap", "Nodes were unread."), Notice("note", "aside", "An aside.")]
    message = mailed(
        replace(
            report,
            findings=findings,
            notices=notices,
            change=replace(report.change, cpu_change_fraction=0.125),
        )
    )
    for body in (text_of(message), re.sub(r"<[^>]+>", "", html_of(message))):
        assert re.search(r"Core-hours\W+2\W+0 estimated\W+\+12.5% against the period before", body)
        for words in ("1 of 168 hours observed", "Provisional", "Nodes were unread.", "shop", "Action 5."):
            assert words in body
        assert "2 more findings" in body
        assert "Title 6" not in body
        assert "An aside" not in body
    assert not re.search(r"<(style|script|svg|img|link)", html_of(message))
    assert message["From"].addresses[0].display_name == "Zählung Ops"


@pytest.mark.parametrize(
    ("observed", "before", "ending"),
    [
        (168, 168, ", 2 core-hours (+100.0%)"),
        (168, 84, ", 2 core-hours"),
        (160, 168, " (partly observed)"),
    ],
)
def test_the_subject_gives_only_figures_that_need_no_caveat(report, observed, before, ending):
    cluster = replace(report.coverage.clusters[0], observed_hours=observed, previous_observed_hours=before)
    coverage = replace(report.coverage, observed_hours=observed, fraction=observed / 168, clusters=[cluster])
    report = replace(report, coverage=coverage, change=replace(report.change, cpu_change_fraction=1))
    assert mailed(report)["Subject"] == f"prod: usage in the week of 2026-03-02{ending}"


def test_names_from_the_cluster_stay_text(report):
    headers = mailed(report).keys()
    for name in HOSTILE:
        message = mailed(
            replace(
                report,
                coverage=replace(
                    report.coverage, clusters=[replace(report.coverage.clusters[0], cluster=name)]
                ),
                namespaces=[replace(report.namespaces[0], namespace=name)],
                findings=[Finding("code", name, name, name)],
                notices=[Notice("warning", "code", name)],
            )
        )
        assert message.keys() == headers
        assert message["Subject"].isprintable()
        assert not any(line.startswith("Bcc") for line in text_of(message).splitlines())
        assert "<img" not in html_of(message)
    assert f"- {HOSTILE[-1]}: " in text_of(message)


def test_with_nothing_to_link_to_the_page_and_the_tables_are_attached(report):
    message = mailed(report)
    assert links_of(message) == {}
    assert {"index.html", "usage.csv"} <= set(attachments_of(message))
    assert b",shop,2," in attachments_of(message)["usage.csv"]


def test_a_file_too_large_to_attach_is_named(report):
    notices = [
        *report.notices,
        Notice("note", "long", "x" * MAX_ATTACHED_BYTES),
    ]  # Only the page shows a note.
    message = mailed(replace(report, notices=notices))
    assert "usage.csv" in attachments_of(message)
    assert sum(map(len, attachments_of(message).values())) <= MAX_ATTACHED_BYTES
    assert "Too large to attach: index.html" in text_of(message)
    assert re.search(f"kept at .*/reports/{WEEK}/index.html", text_of(message))


def test_presigned_links_reach_the_page_and_each_table_and_say_that_they_are_short_lived(report, s3):
    output = f"s3://{s3.bucket}/reports"
    publish_period(open_storage(output), PERIOD, report, by_schedule=True)
    message = mailed(report, output=output)
    links = links_of(message)
    assert {urllib3.request("GET", url).status for url in links.values()} == {200}
    assert b",shop,2," in urllib3.request("GET", links["usage.csv"]).data
    assert all(url in text_of(message) for url in links.values())
    assert all("short-lived" in body for body in (text_of(message), html_of(message)))


def test_a_link_is_presigned_with_v4_for_the_buckets_own_region(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")  # Signing makes no request.
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    url = urlsplit(Bucket("census", "").presign("index.html", 60))
    assert url.hostname == "census.s3.eu-west-1.amazonaws.com"
    assert parse_qs(url.query)["X-Amz-Algorithm"] == ["AWS4-HMAC-SHA256"]


def test_a_signed_link_lasts_30_days_and_needs_a_strong_secret(report, aws):
    options = {"output": "s3://census/reports", "link_url": "https://links.example/"}
    url = links_of(mailed(report, link_secret=aws.secret("strong", "k" * 64), **options))["Open the report"]
    expiry = re.fullmatch(rf"https://links.example/(\d+)\.\w{{64}}/{WEEK}/index.html", url)[1]
    assert round((int(expiry) - as_seconds(datetime.now(UTC))) / 86400) == 30
    with pytest.raises(DeliveryError, match="could be guessed"):
        mailed(report, link_secret=aws.secret("weak", "hunter2"), **options)


def test_presigned_links_are_never_the_default_on_lambda(monkeypatch):
    settings = load_settings({"output": "s3://census/reports"})
    assert link_options(settings).mode == "presigned"
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "census")
    assert link_options(settings).mode == "attachments"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"links": "presigned"}, "need the output in S3"),
        ({"links": "base_url"}, "needs link_url"),
        ({"links": "function", "link_url": "https://links.example"}, "needs link_secret"),
        ({"link_url": "javascript:alert(1)"}, "write it like https://"),
        ({"link_url": "https://user:hunter2@links.example"}, "no password"),
        ({"mail_to": LEAD}, "set mail_from"),
        ({"mail_to": "lead", "mail_from": SENDER}, "not a mail address"),
        ({"mail_from": f"{SENDER}\nBcc: {LEAD}"}, "not a sender"),
        ({"mail_lists": {"finance": {"to": [LEAD], "period": "month"}}}, "mail_lists.finance.period"),
        ({"smtp_host": "smtp://relay:25"}, "write it like smtp.example.com"),
        ({"smtp_host": "relay", "smtp_user": "census"}, "together"),
        (
            {"smtp_host": "relay", "smtp_user": "u", "smtp_password": "hunter2", "smtp_tls": "none"},
            "in the clear",
        ),
        ({"eks_cluster": "arn:aws:eks:eu-west-1:1:cluster/prod"}, "not the ARN"),
        ({"eks_region": "eu-west-1"}, "need eks_cluster"),
        ({"eks_cluster": "prod", "kubeconfig_secret": "prod"}, "not both"),
    ],
)
def test_settings_that_cannot_work_are_rejected(settings, words):
    with pytest.raises(ConfigError, match=words) as refused:
        link_options(load_settings(settings))
    assert "hunter2" not in str(refused.value)
