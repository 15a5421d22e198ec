"""The scheduled email, through the job and a real SMTP server."""

import threading
import time
from pathlib import Path

import pytest

import report
from report.history.outbox import CLAIM_SECONDS
from report.job import run_job
from report.settings.load import load_settings
from tests.support.billing import machine, team_pod
from tests.support.builders import minutes
from tests.support.command import csv_file, json_file
from tests.support.hooks import before_sql, on_log
from tests.support.mail import (
    CLUSTER,
    DAY_MINUTES,
    FINANCE,
    LEAD,
    SENDER,
    WEEK,
    WEEK_END,
    attachments_of,
    configure,
    html_of,
    last_hour_of_the_week,
    text_of,
)

TYPO = "laed@example.com"


@pytest.fixture(autouse=True)
def mail_is_on(monkeypatch, relay):
    configure(monkeypatch, mail_from=SENDER, mail_to=LEAD, cluster="prod", interval="1h", periods="week")
    configure(monkeypatch, **relay.settings)


@pytest.fixture
def in_s3(monkeypatch, s3):
    configure(monkeypatch, database=f"s3://{s3.bucket}/census.db")
    s3.keep_versions()
    return s3


def wait_out_claims(monkeypatch):
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + CLAIM_SECONDS)


def subjects(relay):
    return [message["Subject"] for message in relay.messages]


def test_a_week_is_mailed_once_when_it_ends(command, relay, database_url, monkeypatch):
    configure(monkeypatch, database=database_url)
    last_hour_of_the_week(command)
    assert relay.messages == []

    assert command.run_at(WEEK_END, CLUSTER).status == 0
    assert subjects(relay) == ["prod: usage in the week of 2026-03-02 (partly observed)"]
    assert "Core-hours: 2 (0 estimated)" in text_of(relay.messages[0])
    assert "prod: 1 of 168 hours observed." in text_of(relay.messages[0])

    for later in (0, 60, 3 * DAY_MINUTES):  # A repeat, the next run, and the rewrite as final.
        assert command.run_at(WEEK_END + later, CLUSTER).status == 0
    assert json_file(f"reports/{WEEK}/report.json")["final"]
    assert relay.recipients == [[LEAD]]


@pytest.mark.parametrize("later", [0, -30, 60], ids=["repeated", "overtaken", "next"])
def test_a_failed_email_is_sent_by_the_following_run(command, relay, later):
    last_hour_of_the_week(command)
    relay.data_reply = "451 Try later"
    failed = command.run_at(WEEK_END, CLUSTER)
    assert failed.status == 1
    assert "451 Try later" in failed.error
    assert csv_file(f"reports/{WEEK}/usage.csv")[0]["cpu_core_hours"] == "2"

    relay.data_reply = None
    assert command.run_at(WEEK_END + later, CLUSTER).status == 0
    assert relay.recipients == [[LEAD]]


def test_a_run_that_dies_before_recording_sends_again_with_the_same_message_id(command, relay, monkeypatch):
    last_hour_of_the_week(command)

    def die_once_sent(*_):
        if relay.messages:
            raise SystemExit

    with before_sql("INSERT INTO census_mails", die_once_sent), pytest.raises(SystemExit):
        command.run_at(WEEK_END, CLUSTER)
    wait_out_claims(monkeypatch)
    command.run_at(WEEK_END + 60, CLUSTER)
    command.run_at(WEEK_END + 7 * DAY_MINUTES, CLUSTER)

    first, again, next_week = (message["Message-ID"] for message in relay.messages)
    assert first == again != next_week


def test_nothing_is_mailed_while_the_report_cannot_be_published(command, relay):
    last_hour_of_the_week(command)
    Path("reports/week").write_text("a file in the folder's way")
    assert command.run_at(WEEK_END, CLUSTER).status == 1
    assert relay.messages == []


def test_after_an_outage_only_the_newest_period_of_each_kind_is_mailed(command, relay, monkeypatch):
    configure(monkeypatch, periods="day,week", mail_periods="day,week")
    last_hour_of_the_week(command)
    command.run_at(WEEK_END + 8 * DAY_MINUTES, CLUSTER)
    assert subjects(relay) == [
        "prod: usage on 2026-03-16 (not observed)",
        "prod: usage in the week of 2026-03-09 (not observed)",
    ]


def test_turning_mail_on_for_an_old_history_mails_the_newest_week(command, relay, monkeypatch):
    configure(monkeypatch, mail_to=None)
    for weeks in range(3):
        command.run_at(WEEK_END + weeks * 7 * DAY_MINUTES - 60, CLUSTER)
    configure(monkeypatch, mail_to=LEAD)
    command.run_at(WEEK_END + 14 * DAY_MINUTES - 30, CLUSTER)
    assert subjects(relay) == ["prod: usage in the week of 2026-03-09 (not observed)"]


def test_each_list_has_its_own_periods_and_attachments(command, relay, monkeypatch):
    lists = f'{{"finance": {{"to": ["{FINANCE}"], "periods": ["day"], "attach": true}}}}'
    configure(monkeypatch, periods="day,week", mail_lists=lists, link_url="https://reports.example/census/")
    last_hour_of_the_week(command)
    command.run_at(WEEK_END, CLUSTER)

    assert relay.recipients == [[LEAD], [FINANCE]]
    weekly, daily = relay.messages
    assert f"https://reports.example/census/{WEEK}/index.html" in text_of(weekly)
    assert attachments_of(weekly) == {}
    assert attachments_of(daily)["usage.csv"] == Path("reports/day/2026-03-08/usage.csv").read_bytes()
    assert "index.html" not in attachments_of(daily)


def test_one_list_failing_holds_up_no_other(command, relay, monkeypatch):
    configure(monkeypatch, mail_lists=f'{{"finance": {{"to": ["{FINANCE}"]}}}}')
    relay.replies[LEAD] = "554 Relay access denied"
    last_hour_of_the_week(command)
    failed = command.run_at(WEEK_END, CLUSTER)
    assert failed.status == 1
    assert f"{LEAD} (554 Relay access denied)" in failed.error

    relay.replies.clear()
    command.run_at(WEEK_END + 60, CLUSTER)
    assert relay.recipients == [[FINANCE], [LEAD]]


def test_a_refused_recipient_is_reported_and_a_deferred_one_is_retried(command, relay, monkeypatch):
    configure(monkeypatch, mail_to=f"{LEAD},{TYPO},{FINANCE}")
    relay.replies = {TYPO: "550 No such user", FINANCE: "450 Greylisted"}
    last_hour_of_the_week(command)
    result = command.run_at(WEEK_END, CLUSTER)
    assert result.status == 0
    assert [line["message"].split(". ")[0] for line in result.logs if line.get("code") == "mail_refused"] == [
        f"Mail to {TYPO} was refused (550 No such user)",
        f"Mail to {FINANCE} was refused (450 Greylisted)",
    ]

    relay.replies.clear()
    command.run_at(WEEK_END + 60, CLUSTER)
    assert relay.recipients == [[LEAD], [FINANCE]]


def test_whoever_joins_the_list_gets_the_newest_email_and_nobody_gets_it_twice(command, relay, monkeypatch):
    last_hour_of_the_week(command)
    command.run_at(WEEK_END, CLUSTER)
    configure(monkeypatch, mail_to=f"{FINANCE},{LEAD.upper()},{FINANCE}")
    command.run_at(WEEK_END + 60, CLUSTER)
    assert relay.recipients == [[LEAD], [FINANCE]]


def test_a_mailed_period_that_is_not_published_is_rejected_at_once(command, monkeypatch):
    configure(monkeypatch, periods="day")
    refused = command.run_at(0, CLUSTER)
    assert refused.status == 2
    assert "mailed each week, which the setting periods leaves out" in refused.error


def test_mail_that_the_deadline_leaves_over_goes_with_the_next_run(command, relay):
    last_hour_of_the_week(command)
    settings = load_settings({"from_file": "dump.json", "complete": True, "at": minutes(WEEK_END)})
    assert run_job(settings, deadline=time.monotonic() - 1)["mailed"] == []
    assert run_job(settings)["mailed"] == [WEEK]
    assert relay.recipients == [[LEAD]]


def test_a_database_in_s3_is_uploaded_twice_only_by_a_run_that_mailed(command, relay, in_s3, monkeypatch):
    def uploads_at(minute):
        before = in_s3.uploads_of("census.db")
        command.run_at(minute, CLUSTER)
        return in_s3.uploads_of("census.db") - before

    assert uploads_at(WEEK_END - 60) == 1
    relay.data_reply = "451 Try later"
    assert uploads_at(WEEK_END) == 1
    relay.data_reply = None
    wait_out_claims(monkeypatch)
    assert [uploads_at(WEEK_END + later) for later in (60, 60, 120)] == [2, 0, 1]
    assert relay.recipients == [[LEAD]]


@pytest.mark.parametrize("later", [0, 1], ids=["repeat", "own snapshot"])
@pytest.mark.parametrize("kind", ["in_s3", "postgres_url"])
def test_a_run_that_starts_while_another_is_sending_doubles_nothing(
    command, relay, request, monkeypatch, kind, later
):
    configure(monkeypatch, timeout="2m")  # The first run waits for the SMTP server while the second starts.
    if isinstance(url := request.getfixturevalue(kind), str):
        configure(monkeypatch, database=url)
    last_hour_of_the_week(command)
    summaries, second_is_waiting = [], threading.Event()

    def run(minute):
        summaries.append(report.run(from_file="dump.json", complete=True, at=minutes(minute)))

    def start_the_second():
        second.start()
        second_is_waiting.wait(60)

    second = threading.Thread(target=run, args=[WEEK_END + later])
    relay.on_data = start_the_second
    with on_log("Another run has claimed the emails", second_is_waiting.set):
        run(WEEK_END)
        second.join()
    assert sorted(summary["mailed"] for summary in summaries) == [[], [WEEK]]
    assert relay.recipients == [[LEAD]]


def test_the_email_has_the_cost_and_the_teams_of_the_page(command, relay, monkeypatch):
    configure(monkeypatch, currency="USD", rates='{"core_hour": 1000, "gib_hour": 0}')
    for minute in (WEEK_END - 60, WEEK_END):
        command.run_at(minute, [CLUSTER[0], machine(), team_pod("a", "R&D", cpu=3)])
    [message] = relay.messages
    assert "Total cost: 4,000.00 USD\n" in text_of(message)
    assert "Top teams, in USD\n- R&D: 3,000.00\n- (idle): 1,000.00\n" in text_of(message)
    for shown in (html_of(message), Path("reports", WEEK, "index.html").read_text()):
        assert all(words in shown for words in ("4,000.00", "R&amp;D", "3,000.00"))
