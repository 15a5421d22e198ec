"""Period reports, by `run` and by `render`. Times are minutes after noon on Monday 2 March."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.builders import minutes, namespace, node, pod
from tests.support.command import csv_file, files_under, json_file
from tests.support.history import DAY, minute_of

pytestmark = pytest.mark.slow

MIDNIGHT = 12 * 60
CLUSTER = [namespace("kube-system"), node(), pod("web", requests={"cpu": "1", "memory": "2Gi"})]


def published(result):
    return [path.split("/reports/")[1].removesuffix("/index.html") for path in result.out.splitlines()[1:]]


def test_a_day_is_published_when_over_and_once_more_when_sealed(command, database_url):
    def run_at(minute, *more):
        return published(command.run_at(minute, [*CLUSTER, *more], "--database", database_url))

    summary = Path("reports/day/2026-03-02/report.json")
    assert run_at(MIDNIGHT - 10) == run_at(MIDNIGHT - 5) == []
    assert run_at(MIDNIGHT) == ["day/2026-03-02"]
    assert not json_file(summary)["final"]
    assert "Provisional" in summary.with_name("index.html").read_text()

    late = pod("late", requests={"cpu": "10"}, started=minutes(MIDNIGHT - 4), finished=minutes(MIDNIGHT - 1))
    assert run_at(MIDNIGHT + 5, late) == run_at(MIDNIGHT + 10) == []
    assert run_at(MIDNIGHT + 2 * DAY) == ["day/2026-03-02", "day/2026-03-03", "day/2026-03-04"]
    assert json_file(summary)["final"]
    assert json_file(summary)["totals"]["cpu_core_hours"] == pytest.approx(40 / 60)
    assert run_at(MIDNIGHT + 2 * DAY + 5) == []


def test_missed_periods_are_caught_up(command, monkeypatch):
    monkeypatch.setenv("CENSUS_PERIODS", "week,month")
    command.run_at(0, CLUSTER)

    weeks = [f"week/2026-03-{day:02d}" for day in (2, 9, 16, 23)]
    assert published(command.run_at(31 * DAY, CLUSTER)) == [*weeks, "month/2026-03-01"]


def test_a_report_that_could_not_be_published_is_finished_by_a_repeated_run(command):
    command.run_at(0, CLUSTER)
    Path("reports/day").write_text("in the way")
    assert command.run_at(DAY, CLUSTER).status == 1

    Path("reports/day").unlink()
    assert published(command.run_at(DAY, CLUSTER)) == ["day/2026-03-02"]


def test_a_report_that_expired_from_the_output_is_not_published_again(command):
    for minute in (0, DAY, DAY + 5):
        command.run_at(minute, CLUSTER)
    shutil.rmtree("reports/day")

    assert published(command.run_at(DAY + 10, CLUSTER)) == []


def test_the_reports_of_an_earlier_database_are_replaced(command):
    for minute in (0, DAY):
        command.run_at(minute, CLUSTER)
    Path("census.db").unlink()
    for minute in ("2026-03-02T23:00Z", "2026-03-03T01:00Z"):
        command("snapshot", "--from-file", "dump.json", "--complete", "--at", minute)
    command.run_at(DAY, CLUSTER)

    assert csv_file("reports/day/2026-03-02/usage.csv")[0]["cpu_core_hours"] == "1"


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
def test_a_day_and_its_week_are_cut_in_the_named_zone(command, database_url, monkeypatch, day, hours):
    monkeypatch.setenv("CENSUS_PERIODS", "none")
    monkeypatch.setenv("CENSUS_DATABASE", database_url)
    noon = minute_of(datetime.fromisoformat(f"{day}T12:00Z"))
    for minute in (noon - 20 * DAY, noon + DAY):
        command.run_at(minute, CLUSTER, "--time-zone", "Europe/Berlin")

    for kind, expected, before in (("day", hours, 24), ("week", hours + 144, 168)):
        folder = Path(command("render", "--period", kind, "--at", minutes(noon + DAY)).out.strip()).parent
        [row] = csv_file(folder / "usage.csv")
        assert (float(row["cpu_core_hours"]), float(row["memory_gib_hours"])) == (expected, 2 * expected)
        assert float(row["cpu_change_fraction"]) == pytest.approx(expected / before - 1)
        assert json_file(folder / "report.json")["coverage"]["period_hours"] == expected
        assert "Europe/Berlin" in (folder / "index.html").read_text()


def test_a_range_of_dates_is_read_in_the_databases_zone(command, monkeypatch):
    monkeypatch.setenv("CENSUS_PERIODS", "none")
    for minute in (0, 12 * DAY):
        command.run_at(minute, CLUSTER, "--time-zone", "Europe/Berlin")
    command("render", "--since", "2026-03-08", "--until", "2026-03-12")

    [row] = csv_file("reports/range/20260307T230000Z_20260311T230000Z/usage.csv")
    assert (row["period_start"], row["period_end"], row["cpu_core_hours"]) == (
        "2026-03-07T23:00:00Z",
        "2026-03-11T23:00:00Z",
        "96",
    )


def test_coverage_leaves_out_gaps(command):
    for minute in (0, 15, 30, 90, 105, 120):
        command.run_at(minute, CLUSTER)
    before = files_under(".")["census.db"]
    folder = Path(command("render", "--since", minutes(0), "--until", minutes(120)).out.strip()).parent

    assert "1 of 2 hours observed" in (folder / "index.html").read_text()
    assert json_file(folder / "report.json")["totals"]["cpu_core_hours"] == 2
    assert json_file(folder / "report.json")["totals"]["cpu_change_fraction"] is None
    assert files_under(".")["census.db"] == before


def test_a_period_without_history_is_unknown_not_zero(command):
    for minute in (0, 5):
        command.run_at(minute, CLUSTER)
    command("render", "--since", "2026-01-01", "--until", "2026-01-02")

    summary = json_file("reports/range/20260101T000000Z_20260102T000000Z/report.json")
    assert (summary["totals"]["cpu_core_hours"], summary["final"]) == (None, False)
    assert [warning["code"] for warning in summary["warnings"]] == ["no_history"]


def test_a_day_inside_an_outage_with_no_trace_of_work_is_unknown_not_zero(command, monkeypatch):
    monkeypatch.setenv("CENSUS_CURRENCY", "EUR")
    monkeypatch.setenv("CENSUS_RATES", '{"core_hour": 1, "gib_hour": 0}')
    command.run_at(0, CLUSTER)
    command.run_at(2 * DAY, CLUSTER[:2])

    summary = json_file("reports/day/2026-03-03/report.json")
    assert (summary["totals"]["cpu_core_hours"], summary["coverage"]["observed_hours"]) == (None, 0)


@pytest.mark.parametrize(("last", "folder"), [(5, "day/2026-03-02"), (2 * DAY, "day/2026-03-03")])
def test_a_history_that_stopped_long_ago_renders_its_own_last_period(command, last, folder):
    for minute in (0, last):
        command.run_at(minute, CLUSTER)

    assert command("render", "--period", "day").out.endswith(f"{folder}/index.html\n")


def test_a_current_history_renders_yesterday(command):
    today = minute_of(datetime.now(UTC).replace(hour=0, minute=0))
    for minute in (today - 2 * DAY, today - 5):
        command.run_at(minute, CLUSTER)

    assert command("render", "--period", "day").out.endswith(f"day/{minutes(today - 5).date()}/index.html\n")


def test_a_history_that_began_today_renders_today(command):
    today = minute_of(datetime.now(UTC).replace(hour=0, minute=0))
    for minute in (today, today + 5):
        command.run_at(minute, CLUSTER)

    assert command("render", "--period", "day").out.endswith(f"day/{minutes(today).date()}/index.html\n")


def test_a_schedule_slower_than_the_interval_is_pointed_out(command):
    results = [command.run_at(minute, CLUSTER) for minute in (0, 60, 120, 180)]

    assert any(
        "Set `interval` to the real schedule" in message for message in results[-1].messages("warning")
    )


@pytest.mark.parametrize(
    ("arguments", "status", "mention"),
    [
        ([], 2, "--period"),
        (["--since", "2026-03-02"], 2, "--until"),
        (["--period", "day", "--since", "2026-03-02", "--until", "2026-03-03"], 2, "either"),
        (["--period", "year"], 2, "month"),
        (["--since", "2026-03-03", "--until", "2026-03-02"], 2, "after"),
        (["--since", "03/02/2026", "--until", "2026-03-05"], 2, "--since"),
        (["--period", "day", "--time-zone", "Asia/Tokyo"], 2, "UTC"),
        (["--period", "day", "--cluster", "nope"], 1, "default"),
        (["--period", "day", "--database", "other.db"], 1, "no history"),
    ],
)
def test_an_invalid_render_is_rejected(command, arguments, status, mention):
    command.run_at(0, CLUSTER)
    before = files_under(".")
    result = command("render", *arguments)

    assert result.status == status
    assert mention in result.error
    assert files_under(".") == before


def test_retire_needs_a_name_and_frees_it(command):
    command.run_at(0, CLUSTER)
    successor = [namespace("kube-system", uid="another")]
    assert command.run_at(5, successor).status == 1
    assert command("retire").status == 2

    assert command("retire", "--cluster", "default").status == 0
    assert command.run_at(5, successor).status == 0
