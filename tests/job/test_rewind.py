"""Snapshots from the future are refused, and `rewind` mends a history that has one. Times are minutes after noon."""

import io
import shlex
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from report.history import schema
from report.history.rewind.tables import RULES, UNCHANGED
from tests.support.builders import minutes, namespace, node, pod, quota, stamp
from tests.support.command import csv_file, json_file
from tests.support.fleets import query
from tests.support.history import DAY
from tests.support.mail import LEAD, SENDER, configure
from tests.support.spark import application, driver, executor

MIDNIGHT = 12 * 60
FUTURE = 63 * DAY
LABELS = {"node.kubernetes.io/instance-type": "m"}
SERVICE = pod("api", namespace="shop", requests={"cpu": "2", "memory": "1Gi"})
FIGURES = [
    "SELECT day, workload, cpu_core_hours, memory_gib_hours, gpu_hours FROM daily_usage ORDER BY 1, 2",
    "SELECT day, team, total_cost FROM daily_chargeback ORDER BY 1, 2",
    "SELECT day, SUM(node_hours) FROM daily_nodes GROUP BY 1 ORDER BY 1",
]


@pytest.fixture(autouse=True)
def _settings(monkeypatch):
    prices = '[{"instance_type": "m", "hourly": 1}]'
    configure(monkeypatch, cluster="east", currency="USD", prices=prices, periods="month", interval="12h")


@pytest.fixture
def clock(monkeypatch):
    """Set this machine's clock."""

    @contextmanager
    def at(minute):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: minutes(minute).timestamp())
            yield

    return at


@pytest.fixture
def run(command, clock):
    """Run on a dump of this time, on a machine whose clock says the same."""

    def run_at(minute, *objects, cluster="east", options=(), step="run"):
        base = [namespace("kube-system", uid=f"uid-of-{cluster}"), node(labels=LABELS), SERVICE]
        dump = ("--from-file", command.dump([*base, *objects]), "--complete")
        with clock(minute):
            return command(step, *dump, "--at", stamp(minutes(minute)), "--cluster", cluster, *options)

    return run_at


def rewind(command, minute, *options):
    return command("rewind", "--to", stamp(minutes(minute)), *options)


def figures(command, *options):
    rows = (row for sql in FIGURES for row in query(command, sql, *options))
    return [[round(cell, 6) if isinstance(cell, float) else cell for cell in row] for row in rows]


def test_rewind_handles_every_table():
    assert sorted(table.name for table in [*RULES, *UNCHANGED]) == sorted(schema.metadata.tables), (
        "Say in report/history/rewind/tables.py what `rewind` does to each table."
    )


@pytest.mark.parametrize(("ahead", "status"), [(60, 0), (61, 2), (300 * DAY, 2)])
def test_a_snapshot_may_be_at_most_an_hour_ahead(command, run, clock, ahead, status):
    run(0)
    with clock(5):
        result = command.run_at(5 + ahead, [node(), SERVICE])

    assert result.status == status
    assert query(command, "SELECT COUNT(*) FROM snapshots") == [(1 if status else 2,)]
    assert not Path("reports/month").exists()


@pytest.mark.slow
def test_the_remedy_that_a_run_names_leaves_the_history_as_if_nothing_had_happened(
    command, run, clock, database_url, monkeypatch
):
    """The wrong snapshot prunes the lifetimes that ended on the last real day, which must keep their hours."""
    gpus = {"cpu": "3", "memory": "9Gi", "nvidia.com/gpu": "2"}
    short_lived = [
        node("spot", labels=LABELS, allocatable=gpus),
        pod("train", node="spot", requests=gpus),
        pod("batch", requests={"cpu": "777m", "memory": "333Mi"}),
        quota("all", hard={"cpu": "9"}, used={"cpu": "1"}),
    ]
    spark = [application(submitted=DAY, executors=1), driver(started=DAY), executor(1, started=DAY)]
    job = pod("job", requests={"cpu": "1"}, started=minutes(DAY + 7), finished=minutes(DAY + 20))
    steps = [(0, short_lived), (DAY - 60, short_lived), (DAY + 60, [job]), (DAY + 120, [job, *spark])]
    configure(monkeypatch, database=database_url)
    twin = ("--database", "twin.db", "--output", "twin")
    for minute, objects in steps:
        run(minute, *objects, step="snapshot")
        run(minute, *objects, options=twin, step="snapshot")
    assert not run(FUTURE, pod("later", requests={"cpu": "1"})).messages("error")
    run(FUTURE + 60)
    assert json_file("reports/month/2026-04-01/report.json")["final"]
    assert query(command, "SELECT pod FROM pod_lifetimes WHERE pod IN ('train', 'job')") == []

    failed = run(DAY + 180)
    assert (failed.status, "a snapshot from the future" in failed.error) == (1, True)
    with clock(DAY + 180):
        result = command(*shlex.split(failed.error.partition("kube-census ")[2]))

    assert result.status == 0
    assert "back to 2026-03-03T14:00:00Z" in result.out
    assert "2 months: month/2026-03-01 to month/2026-04-01" in result.out
    assert list(Path("reports/month").iterdir()) == []
    assert len(list(Path("reports/withdrawn").glob("*/month/*/chargeback.csv"))) == 2
    assert figures(command) == figures(command, *twin)

    for minute in (DAY + 240, 33 * DAY):
        assert run(minute, *spark).status == run(minute, *spark, options=twin).status == 0
    assert figures(command) == figures(command, *twin)
    ours, twins = (json_file(f"{output}/month/2026-03-01/report.json") for output in ("reports", "twin"))
    assert (ours["final"], ours["revision"], ours["cost"]) == (True, 1, twins["cost"])


@pytest.mark.slow
@pytest.mark.parametrize("is_retired", [False, True])
def test_a_spoiled_cluster_stops_no_other_clusters_reports_or_mail(
    command, run, clock, relay, monkeypatch, is_retired
):
    configure(
        monkeypatch, periods="week", mail_to=LEAD, mail_from=SENDER, keep_daily_days=30, **relay.settings
    )
    week_end = 7 * DAY - MIDNIGHT
    for cluster in ("east", "west"):
        run(0, cluster=cluster)
    run(2 * week_end + DAY)
    if is_retired:
        command("retire")
    mailed = len(relay.messages)

    assert run(week_end, cluster="west").status == 0
    report = json_file("reports/week/2026-03-02/report.json")
    assert (len(relay.messages) - mailed, report["final"]) == (1, False)
    assert "rewind --cluster east" in str(report["warnings"])
    assert {row["cluster"] for row in csv_file("reports/week/2026-03-02/chargeback.csv")} == {"east", "west"}

    with clock(week_end):
        assert rewind(command, 0).status == 0
    for minute in (week_end + 5, week_end + 7 * DAY):
        assert run(minute, cluster="west").status == 0
    assert "future" not in str(json_file("reports/week/2026-03-02/report.json")["warnings"])
    assert len(relay.messages) - mailed == 2


@pytest.mark.slow
@pytest.mark.parametrize(("cores", "numbers"), [("1", [1]), ("3", [1, 2])], ids=["the same", "other figures"])
def test_a_withdrawn_statement_comes_back_with_its_revisions(
    command, run, relay, monkeypatch, cores, numbers
):
    configure(monkeypatch, periods="week", mail_to=LEAD, mail_from=SENDER, **relay.settings)
    week = Path("reports/week/2026-03-02")
    run(0)
    run(10 * DAY, pod("job", requests={"cpu": "1"}, started=minutes(DAY)))
    configure(monkeypatch, prices='[{"instance_type": "m", "hourly": 2}]')
    command("render", "--period", "week", "--at", stamp(minutes(10 * DAY)))
    run(10 * DAY + 5, pod("job", requests={"cpu": "1"}, started=minutes(DAY)))
    withdrawn = (week / "chargeback.csv").read_bytes()
    assert rewind(command, 0, "--yes").status == 0

    for late in (0, 5, 10):  # By now, another week is the last one.
        assert run(17 * DAY + late, pod("job", requests={"cpu": cores}, started=minutes(DAY))).status == 0
    revisions = json_file(week / "report.json")["revisions"]
    assert [revision["number"] for revision in revisions] == numbers
    copies = [(week / revision["replaced"] / "chargeback.csv").read_bytes() for revision in revisions]
    assert [copy == withdrawn for copy in copies] == [False, True][: len(numbers)]
    assert ["withdrawn" in revision["reasons"][0] for revision in revisions] == [False, True][: len(numbers)]
    subjects = [message["Subject"] for message in relay.messages if "2026-03-02" in message["Subject"]]
    assert [subject.partition("revision ")[2][:1] for subject in subjects] == ["", *map(str, numbers)]


def test_real_snapshots_are_dropped_only_after_a_yes(command, run, monkeypatch):
    for minute in (0, 60, 120, 180):
        run(minute, step="snapshot")

    for answer, options, status, left in [("", (), 2, 4), ("n\n", (), 2, 4), ("y\n", (), 0, 3)]:
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        result = rewind(command, 130, *options)
        assert "1 snapshot, the last at 2026-03-02T15:00:00Z" in result.out
        assert (result.status, query(command, "SELECT COUNT(*) FROM snapshots")) == (status, [(left,)])
    assert rewind(command, 60, "--yes").status == 0
    assert query(command, "SELECT SUM(cpu_core_hours) FROM daily_usage") == [(2,)]
    assert query(command, "SELECT COUNT(*) FROM hourly_nodes") == [(1,)]
    assert "nothing to drop" in rewind(command, 60).messages()[0]
    assert run(120).status == 0


def test_a_cluster_whose_first_snapshot_was_wrong_starts_again(command, run, clock):
    run(FUTURE)
    with clock(0):
        assert "drops the entire cluster" in rewind(command, 0).out

    assert [run(minute).status for minute in (0, 60)] == [0, 0]
    assert query(command, "SELECT SUM(cpu_core_hours) FROM daily_usage") == [(2,)]


@pytest.mark.slow
def test_a_history_and_reports_in_s3_are_rewound(command, run, s3, monkeypatch):
    configure(monkeypatch, database=f"s3://{s3.bucket}/census.db", output=f"s3://{s3.bucket}/out")
    for minute in (0, 60, 33 * DAY):
        assert command.run_at(minute, [node(), SERVICE]).status == 0

    assert command("render", "--period", "month", "--team", "unowned").status == 0

    assert rewind(command, 60, "--yes").status == 0
    keys = [item["Key"] for item in s3.client.list_objects_v2(Bucket=s3.bucket)["Contents"]]
    assert [key.split("/")[1] for key in keys if key.endswith("/chargeback.csv")] == ["withdrawn"] * 2
    assert query(command, "SELECT SUM(cpu_core_hours) FROM daily_usage") == [(2,)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--to", "yesterday"], "is not a time"), (["--to", "2999-01-01"], "in the future"), ([], "--to")],
)
def test_a_time_that_cannot_be_meant_is_refused(command, run, options, cause):
    run(0)
    result = command("rewind", *options)

    assert (result.status, cause in result.error) == (2, True)
