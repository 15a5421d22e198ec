"""Alerts, through the job, a real SMTP server and the chat receivers."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.servers.chat import TOKEN, texts_of
from tests.support.builders import minutes, stamp
from tests.support.mail import text_of
from tests.support.teams import ML, WEB, cluster, held, march, subjects_to, write_settings

pytestmark = pytest.mark.slow

PODS = (held("train", "ml"), held("shop", "web"))  # Each costs 24.00 a day.
ON_COURSE, PASSED = (
    "ml is on course to pass its budget for March 2026",
    "ml has passed its budget for March 2026",
)


def test_a_team_is_told_once_that_it_will_pass_its_budget_and_once_that_it_has(
    command, relay, chat, monkeypatch, postgres_url
):
    teams = {
        "ml": {"to": ML, "budget": 130, "webhook_secret": "env:SLACK_URL"},
        "web": {"to": WEB, "budget": 745},
    }
    write_settings(monkeypatch, relay, teams=teams, mail_periods=[], periods=["month"], database=postgres_url)
    for minute in (march(1), march(3)):
        assert command.run_at(minute, cluster(*PODS)).status == 0
    assert relay.messages == []

    for minute in (march(4), march(5)):
        command.run_at(minute, cluster(*PODS))
    [message] = relay.messages
    assert "- Spent: 72.00 USD\n- Projected: 744.00 USD\n- Remaining: 58.00 USD" in text_of(message)
    assert "assumes that the rest of the month costs 24.00 USD a day" in text_of(message)

    for minute in (march(6, 12), march(7)):
        command.run_at(minute, cluster(*PODS))
    assert subjects_to(relay, ML) == chat.titles == [ON_COURSE, PASSED]
    assert subjects_to(relay, WEB) == []


def test_a_failed_post_is_retried_without_repeating_the_email(command, relay, chat, monkeypatch):
    teams = {
        "ml": {"to": ML, "budget": 1, "webhook_secret": "env:TEAMS_URL"},
        "web": {"budget": 1, "webhook_secret": "env:SLACK_URL"},
    }
    write_settings(monkeypatch, relay, teams=teams)
    command.run_at(march(2), cluster(*PODS))
    chat.replies = [(503, {}, b"")]
    failed = command.run_at(march(3), cluster(*PODS))
    assert (failed.status, chat.titles) == (1, [PASSED.replace("ml", "web")])
    assert "the webhook in env:TEAMS_URL: HTTP 503" in failed.error

    retried = command.run_at(march(3) + 5, cluster(*PODS))
    assert (retried.status, chat.titles[1:], subjects_to(relay, ML)) == (0, [PASSED], [PASSED])
    assert TOKEN not in str(failed.logs + retried.logs)
    assert TOKEN.lower().encode() not in Path("census.db").read_bytes().lower()


def test_what_a_webhook_refused_is_posted_once_its_url_is_corrected(command, relay, chat, monkeypatch):
    teams = {"ml": {"to": ML, "budget": 1, "webhook_secret": "env:TEAMS_URL"}}
    write_settings(monkeypatch, relay, teams=teams, webhook_secret="env:SLACK_URL")
    command.run_at(march(2), cluster(*PODS))
    chat.replies = [(404, {}, b"no_service")] * 3
    refused = command.run_at(march(9), cluster(*PODS))
    assert [line.get("code") for line in refused.logs].count("webhook_refused") == 3
    assert (refused.status, chat.titles) == (0, [])

    assert [command.run_at(march(9) + late, cluster(*PODS)).status for late in (5, 10)] == [0, 0]
    assert chat.titles[0].startswith("prod: usage in the week")
    assert chat.titles[1:] == [PASSED, "ml: statement for the week of 2026-03-02"]
    assert len(subjects_to(relay, ML)) == 2


def test_a_webhook_that_keeps_refusing_takes_only_so_much_of_a_run(command, relay, chat, monkeypatch):
    monkeypatch.setattr("report.pipeline.teams.notify._MAX_FAILING_SECONDS", 1e-6)
    alerted = {"budget": 1, "webhook_secret": "env:SLACK_URL"}
    write_settings(monkeypatch, relay, teams={"ml": alerted, "web": {"to": WEB, **alerted}})
    command.run_at(march(2), cluster(*PODS))
    chat.replies = [(404, {}, b"no_service")] * 2
    assert command.run_at(march(3), cluster(*PODS)).status == 0
    assert (len(chat.replies), subjects_to(relay, WEB)) == (1, [PASSED.replace("ml", "web")])


def test_a_jump_names_its_workloads_and_the_weekly_summary_is_posted(command, chat, monkeypatch):
    write_settings(
        monkeypatch, teams={"ml": {"webhook_secret": "env:SLACK_URL"}}, link_url="https://reports.example"
    )
    command.run_at(march(2), cluster(*PODS))
    backfill = held("backfill", "ml", 3, since=march(8))
    for minute in (march(9), march(10)):
        assert command.run_at(minute, cluster(*PODS, backfill)).status == 0
    jump, summary = map(texts_of, chat.posts)
    assert jump[0] == "ml: cost jumped to 96.00 USD on 2026-03-08"
    assert [line for line in jump if "default/" in line] == ["default/backfill: 72.00 USD, usually 0.00"]
    assert summary[1].startswith("The total is 240.00 USD.")
    assert summary[-1] == "<https://reports.example/teams/ml/week/2026-03-02/index.html|Open the statement>"


def test_the_summary_of_all_teams_is_retried_and_posted_once(command, chat, monkeypatch):
    write_settings(monkeypatch, webhook_secret="env:SLACK_URL", link_url="https://reports.example")
    command.run_at(march(2), cluster(*PODS))
    chat.replies = [(503, {}, b"")]
    assert [command.run_at(march(9) + late, cluster(*PODS)).status for late in (0, 5, 10)] == [1, 0, 0]
    [summary] = map(texts_of, chat.posts)
    assert summary[0] == "prod: usage in the week of 2026-03-02, 1,344.00 USD"
    assert summary[2:5] == ["ml: 168.00", "web: 168.00", "(idle): 1,008.00"]
    assert summary[-1].startswith("<https://reports.example/week/2026-03-02/index.html|")


def test_a_rewind_does_not_repeat_an_earlier_alert(command, relay, monkeypatch):
    write_settings(monkeypatch, relay, teams={"ml": {"to": ML, "budget": 1}})
    for day in (2, 3, 4, 5):
        command.run_at(march(day), cluster(*PODS))
    with closing(sqlite3.connect("census.db")) as database, database:  # The outbox has the real time.
        database.execute("UPDATE census_mails SET changed_at = ?", [int(minutes(march(3)).timestamp())])
    assert command("rewind", "--cluster", "prod", "--to", stamp(minutes(march(4))), "--yes").status == 0
    command.run_at(march(6), cluster(*PODS))
    assert subjects_to(relay, ML) == [PASSED]
