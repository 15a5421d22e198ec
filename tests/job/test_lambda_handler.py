"""`handler.handler`, as Lambda calls it."""

import json
import tempfile
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import handler
from report.errors import CensusError, ConfigError
from report.lambda_handler import Event, parse_event, time_limit
from tests.support.builders import minutes, stamp
from tests.support.hooks import before_sql, on_log
from tests.support.mail import CLUSTER, LEAD, SENDER, configure

SLOT = datetime(2026, 3, 2, 12, 5, tzinfo=UTC)
RULE = {"source": "aws.events", "id": "1", "time": stamp(SLOT), "detail": {}}
SCHEDULER = {"source": "aws.scheduler", "id": "2", "time": stamp(SLOT), "detail": "{}"}


def context(seconds=280):
    return SimpleNamespace(get_remaining_time_in_millis=lambda: seconds * 1000)


def metrics_in(capsys):
    """Return the metrics that CloudWatch would take from the last line."""
    line = json.loads(capsys.readouterr().out.splitlines()[-1])
    [directive] = line["_aws"]["CloudWatchMetrics"]
    assert [line[name] for name in directive["Dimensions"][0]] == ["census"]
    return {metric["Name"]: line[metric["Name"]] for metric in directive["Metrics"]}


@pytest.fixture
def on_lambda(command, s3, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "census")
    configure(monkeypatch, from_file=command.dump(CLUSTER), complete=True, at=stamp(minutes(6)))
    configure(monkeypatch, database=f"s3://{s3.bucket}/census.db", output=f"s3://{s3.bucket}/reports")
    return s3


@pytest.mark.parametrize(
    ("event", "asked"),
    [
        (RULE, Event(slot=SLOT)),
        (SCHEDULER, Event(slot=SLOT)),
        *((empty, Event()) for empty in ({}, None, "", [], {"key1": "value1"})),
        ({"time": "<aws.scheduler.scheduled-time>"}, Event()),
        ({"step": "check"}, Event(step="check")),
        ({"step": "mail", "to": LEAD, "period": "day"}, Event(step="mail", to=(LEAD,), period="day")),
    ],
)
def test_what_an_event_asks_for(event, asked):
    assert parse_event(event) == asked


@pytest.mark.parametrize(
    "event",
    [{"step": "chek"}, {"step": ["run"]}, {"step": "mail"}, {"step": "mail", "to": LEAD, "period": "year"}],
)
def test_an_invalid_event_is_rejected(event):
    with pytest.raises(ConfigError, match="event"):
        parse_event(event)


def test_a_run_returns_a_summary_and_a_repeated_event_changes_nothing(on_lambda, monkeypatch, capsys):
    def stored():
        return {
            item["Key"]: item["ETag"]
            for item in on_lambda.client.list_objects(Bucket=on_lambda.bucket)["Contents"]
        }

    summary = handler.handler(RULE, context())
    assert (summary["stored"], summary["pod_count"], summary["taken_at"]) == (True, 1, stamp(minutes(6)))
    assert len(json.dumps(summary)) < 1000
    metrics = metrics_in(capsys)
    assert metrics.pop("Duration") > 0
    assert metrics == {"Failed": 0, "Pods": 1, "Partial": 0, "Stored": 1, "RefusedRecipients": 0}

    before = stored()
    configure(monkeypatch, at=stamp(minutes(7)))
    assert not handler.handler(RULE | {"id": "again"}, context())["stored"]
    assert (stored(), metrics_in(capsys)["Stored"]) == (before, 0)
    assert handler.handler({}, None)["stored"]


def test_a_partial_run_is_counted_and_is_not_retried(on_lambda, apiserver, monkeypatch, capsys):
    rules = [{"apiGroups": [""], "resources": ["nodes", "namespaces"], "verbs": ["list"]}]
    configure(monkeypatch, from_file=None, complete=None, at=None)
    configure(monkeypatch, kubeconfig=apiserver.service_account_kubeconfig(rules))
    assert handler.handler(SCHEDULER, context())["partial"]
    metrics = metrics_in(capsys)
    assert (metrics["Partial"], "Pods" in metrics) == (1, False)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"database": None}, "local SQLite file is lost"),
        ({"database": "sqlite:////tmp/census.db"}, "local SQLite file is lost"),
        ({"output": "reports"}, "local folder is lost"),
    ],
)
def test_storage_that_is_lost_with_the_instance_is_rejected(on_lambda, monkeypatch, capsys, setting, words):
    configure(monkeypatch, **setting)
    with pytest.raises(ConfigError, match=words):
        handler.handler({}, context())
    assert metrics_in(capsys).keys() == {"Duration", "Failed"}


def test_a_run_that_hangs_stops_before_lambda_does_and_leaves_nothing(on_lambda, monkeypatch, tmp_path):
    handler.handler({}, None)
    configure(monkeypatch, at=stamp(minutes(11)))
    (scratch := tmp_path / "scratch").mkdir()
    in_the_transaction = before_sql("INSERT INTO census_latest", lambda *_: time.sleep(120))
    with monkeypatch.context() as hanging, in_the_transaction:
        hanging.setattr(tempfile, "tempdir", str(scratch))
        for seconds in (6, 0.5):
            with pytest.raises(CensusError, match="time ran out"):
                handler.handler({}, context(seconds))
    assert list(scratch.iterdir()) == []
    assert handler.handler({}, context())["stored"]


def test_new_work_may_start_in_the_first_two_thirds_of_the_time():
    started = time.monotonic()
    with time_limit(context(3000)) as deadline:
        assert deadline - started == pytest.approx(2000, abs=100)


def test_reports_that_would_start_in_the_last_third_are_left_to_the_next_run(on_lambda, monkeypatch):
    handler.handler({}, None)
    configure(monkeypatch, at=stamp(minutes(24 * 60)))
    clock = time.monotonic

    def let_time_pass():
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 2100)

    with on_log("Stored a snapshot", let_time_pass):
        assert len(handler.handler({}, context(3000))["reports"]) == 1
    assert len(handler.handler({}, context(3000))["reports"]) == 2


def test_the_postgresql_url_comes_from_a_secret(on_lambda, aws, postgres_url, monkeypatch, command, capsys):
    monkeypatch.setenv("DATABASE_SECRET", aws.secret("database", postgres_url))
    handler.handler({}, context())
    capsys.readouterr()
    counted = command(
        "query", "SELECT pod_count FROM snapshots", "--database", postgres_url, "--format", "json"
    )
    assert counted.json == [{"pod_count": 1}]

    aws.replace_secret("database", '{"password": "hunter2"}')
    with pytest.raises(CensusError, match="must hold just a URL") as refused:
        handler.handler({}, context())
    assert "hunter2" not in str(refused.value)


def test_events_can_check_the_setup_and_send_a_test_email(on_lambda, relay, monkeypatch):
    configure(monkeypatch, mail_from=SENDER, **relay.settings)
    assert handler.handler({"step": "check"}, context())["ok"]
    handler.handler({}, context())
    assert handler.handler({"step": "mail", "to": LEAD}, context()) == {"refused": []}
    assert relay.recipients == [[LEAD]]
    configure(monkeypatch, database="census.db")
    assert not handler.handler({"step": "check"}, context())["ok"]
