"""A final statement changes only by a numbered revision. Times are minutes after noon on Monday 2 March."""

import hashlib
import json
from pathlib import Path

import pytest

from report.accounting.lifetimes import OPEN
from report.history.changes import request_revision
from report.history.db import open_database
from report.navigation import replace_bar
from tests.support.advice import deployment_pod, record, usage
from tests.support.billing import machine, priced, team_pod
from tests.support.builders import minutes, namespace, stamp
from tests.support.command import config, csv_file, files_under, json_file
from tests.support.fleets import first_screen, query
from tests.support.mail import FINANCE, LEAD, SENDER, WEEK_END, attachments_of, configure, text_of
from tests.support.published import out_of_step
from tests.support.spark import application, driver

pytestmark = pytest.mark.slow

DAY = 24 * 60
START, SEALED = WEEK_END - 7 * DAY, WEEK_END + 2 * DAY
WEEK = Path("reports/week/2026-03-02")
CLUSTER = [namespace("kube-system"), machine(), team_pod("p", "data")]
RENDER = ("render", "--period", "week", "--at", stamp(minutes(WEEK_END)))


@pytest.fixture(autouse=True)
def _weekly(monkeypatch):
    configure(monkeypatch, periods="week")


def final_week(command, *options):
    """At 1 an hour, the week costs 168, of which the team data pays 42."""
    for minute in (START, SEALED):
        assert command.run_at(minute, CLUSTER, *config(**priced(1)), *options).status == 0


def totals(folder=WEEK):
    return {team: row["total_cost"] for team, row in csv_file(folder / "chargeback.csv", "team").items()}


def logged(result, code):
    return [line["message"] for line in result.logs if line.get("code") == code]


def test_a_revision_says_what_changed_and_why_and_keeps_what_it_replaces(command):
    final_week(command)
    before = files_under(WEEK)
    assert json_file(WEEK / "report.json")["revision"] == 0
    assert command(*RENDER).status == 0
    assert files_under(WEEK) == before

    assert command(*RENDER, *config(**priced(2))).status == 0
    manifest = json_file(WEEK / "report.json")
    [revision] = manifest["revisions"]
    assert (manifest["revision"], totals()) == (1, {"data": "84", "(idle)": "252"})
    assert [(row["team"], row["before"], row["after"]) for row in revision["changes"]] == [
        (None, 168, 336),
        ("(idle)", 126, 252),
        ("data", 42, 84),
    ]
    kept = files_under(WEEK / revision["replaced"])
    assert kept == before | {
        "index.html": replace_bar(before["index.html"]),
        "report.json": kept["report.json"],
    }
    assert out_of_step({f"kept/{name}": content for name, content in kept.items()}) == []
    for words in ("Revision 1", "from 168.00 USD to 336.00 USD", "m5.xlarge is 2 (was 1)"):
        assert words in first_screen(WEEK / "index.html")

    command(*RENDER, *config(team_aliases=[{"alias": "data", "team": "ml"}]))
    first, second = json_file(WEEK / "report.json")["revisions"]
    assert (first, second["number"]) == (revision, 2)
    assert second["reasons"] == [
        "The stored team rules of default changed: the team of the alias data is ml."
    ]
    assert "For data, the cost changed from 84.00 USD to nothing." in [
        row["message"] for row in second["changes"]
    ]


def test_the_job_names_the_statements_that_new_prices_would_change_and_mails_them_as_published(
    command, relay, monkeypatch, database_url
):
    configure(monkeypatch, mail_from=SENDER, mail_to=LEAD, database=database_url, **relay.settings)
    final_week(command)
    before = files_under(WEEK)

    configure(monkeypatch, mail_to=f"{LEAD},{FINANCE}")
    result = command.run_at(SEALED + 5, CLUSTER, *config(**priced(2)))
    [warning] = logged(result, "statements_differ")
    assert "week/2026-03-02" in warning
    assert files_under(WEEK) == before
    assert text_of(relay.messages[1]) == text_of(relay.messages[0])
    assert attachments_of(relay.messages[1])["chargeback.csv"] == before["chargeback.csv"]

    assert command(*warning.partition("kube-census ")[2].split()).status == 0
    configure(monkeypatch, mail_to=f"{LEAD},{FINANCE},new@example.com")
    for later in (10, 15):
        assert not logged(command.run_at(SEALED + later, CLUSTER), "statements_differ")
    assert relay.recipients[:2] == [[LEAD], [FINANCE]]
    assert sorted(map(sorted, relay.recipients[2:])) == [[FINANCE, LEAD], ["new@example.com"]]
    for message in relay.messages[2:]:
        assert "revision 1" in message["Subject"]
        assert "For data, the cost changed from 42.00 USD to 84.00 USD." in text_of(message)
        assert "m5.xlarge is 2 (was 1)" in text_of(message)
    assert relay.messages[-1]["Message-ID"] != relay.messages[0]["Message-ID"]


def test_a_request_revises_only_the_statements_whose_figures_differ(command):
    def request(reason):
        with open_database("census.db", create=False) as history:
            history.write_transaction(lambda connection: request_revision(connection, 1, 0, OPEN, reason))

    final_week(command)
    before = files_under(WEEK)
    request("The bill was delivered again.")
    command.run_at(SEALED + 5, CLUSTER)
    command.run_at(SEALED + 10, CLUSTER, *config(**priced(2)))
    assert files_under(WEEK) == before

    request("The bill was restated.")
    assert str(WEEK) in command.run_at(SEALED + 15, CLUSTER).out
    assert json_file(WEEK / "report.json")["revisions"][0]["reasons"][-1] == "The bill was restated."
    assert str(WEEK) not in command.run_at(SEALED + 20, CLUSTER).out


def test_a_revision_that_was_interrupted_is_finished_from_the_kept_copy(command):
    final_week(command)
    command(*RENDER, *config(**priced(2)))
    [kept] = (WEEK / "replaced").iterdir()
    interrupted = json_file(kept / "report.json")
    # All new files but report.json have been written.
    (WEEK / "report.json").write_text(json.dumps(interrupted | {"kept_in": f"replaced/{kept.name}"}))

    assert command.run_at(SEALED + 5, CLUSTER).status == 0
    [revision] = json_file(WEEK / "report.json")["revisions"]
    assert (revision["changes"][0]["before"], revision["replaced"]) == (168, f"replaced/{kept.name}")
    assert out_of_step(files_under("reports")) == []


def test_a_missing_file_is_restored_without_a_revision(command):
    final_week(command)
    before = files_under(WEEK)
    (WEEK / "chargeback.csv").unlink()

    command(*RENDER)
    assert files_under(WEEK) == before


def test_a_statement_of_the_first_release_counts_although_it_has_fewer_columns(command):
    final_week(command)
    manifest = json_file(WEEK / "report.json")
    for key in ("revision", "revisions", "change_id"):
        del manifest[key]
    for name in ("chargeback.csv", "workload_usage.csv"):
        lines = (WEEK / name).read_bytes().splitlines()
        width = lines[0].split(b",").index(b"memory_efficiency") + 1
        content = b"".join(b",".join(line.split(b",")[:width]) + b"\r\n" for line in lines)
        (WEEK / name).write_bytes(content)
        manifest["files"][name]["sha256"] = hashlib.sha256(content).hexdigest()
    (WEEK / "report.json").write_text(json.dumps(manifest))
    before = files_under(WEEK)

    command(*RENDER)
    assert files_under(WEEK) == before
    command(*RENDER, *config(**priced(2)))
    assert json_file(WEEK / "report.json")["revision"] == 1


def test_pruned_runs_stay_listed_with_their_new_cost_and_team(command):
    def run(name, start, hours):
        times = {"run": name, "finished": start + 60 * hours}
        resource = application(run=name, submitted=start, ended=times["finished"], state="FAILED")
        return [*CLUSTER, resource, driver(started=start, **times)]

    rates = {"currency": "USD", "rates": {"core_hour": 1, "gib_hour": 0}, "keep_lifetimes_days": 10}
    for minute, objects in (
        (START, CLUSTER),
        (START + DAY, run("monday", START + 60, 2)),
        (START + 5 * DAY, run("thursday", START + 3 * DAY, 3)),
        (SEALED, CLUSTER),
    ):
        assert command.run_at(minute, objects, *config(**rates)).status == 0
    command.run_at(SEALED + 11 * DAY, CLUSTER, "--cluster", "renamed")
    assert query(command, "SELECT * FROM spark_runs") == []

    override = {"namespace": "spark", "team": "ml", "valid_until": "2026-03-04"}
    command(
        *RENDER, *config(currency="USD", rates={"core_hour": 2, "gib_hour": 0}, team_overrides=[override])
    )
    runs = csv_file(WEEK / "spark_runs.csv")
    assert [
        (row["run_id"], row["team"], row["cpu_core_hours"], row["cost"], row["wasted_cost"]) for row in runs
    ] == [
        ("monday", "ml", "2", "4", "4"),
        ("thursday", "unowned", "3", "6", "6"),
    ]
    items = [row for row in csv_file(WEEK / "chargeback_detail.csv") if row["namespace"] == "spark"]
    assert [(row["team"], row["run_id"], row["cost"]) for row in items] == [
        ("ml", "monday", "4"),
        ("unowned", "thursday", "6"),
    ]
    assert "This period has 2 runs." in (WEEK / "index.html").read_text()
    applications = json_file(WEEK / "page_data.json")["applications"]
    assert sum(row["cost"] for row in applications) == sum(row["wasted_cost"] for row in applications) == 10
    assert all(row["accounts"] for row in applications)


def test_a_late_revision_keeps_the_charts_and_the_advice(command, monkeypatch):
    def objects_at(minute):
        service = deployment_pod("api", started=-DAY)
        return [machine(), service, usage(service, app=(100, 256))] if minute < SEALED else [machine("next")]

    def published():
        [trend] = json_file(WEEK / "page_data.json")["trends"]
        return trend, csv_file(WEEK / "pool_advice.csv"), csv_file(WEEK / "recommendations.csv")

    record("census.db", objects_at, days=10, step=DAY, **priced(1))
    command(*RENDER)
    trend, pools, [advice] = published()
    assert trend["rows"]
    assert pools
    configure(monkeypatch, periods="none")
    command.run_at(100 * DAY, CLUSTER[:1])
    assert query(command, "SELECT * FROM pod_lifetimes") == []

    command(*RENDER, *config(**priced(2), team_aliases=[{"alias": "shop", "team": "ml"}]))
    assert json_file(WEEK / "report.json")["revision"] == 1
    assert published() == (trend, pools, [advice | {"team": "ml"}])
    assert "at the prices of that time" in (WEEK / "index.html").read_text()


def test_a_dry_run_stores_nothing_and_replaces_nothing(command, database_url, monkeypatch):
    configure(monkeypatch, database=database_url)
    final_week(command)
    before, versions = files_under(WEEK), query(command, "SELECT * FROM settings_history")

    result = command(*RENDER, "--dry-run", *config(**priced(2), shared_namespaces=["default"]))
    page = Path(result.out.strip())
    assert page == Path("reports/dry-run/week/2026-03-02/index.html").absolute()
    assert totals(page.parent) == {"(shared)": "84", "(idle)": "252"}
    assert "This is a dry run" in first_screen(page)
    assert any("from 168.00 USD to 336.00 USD" in message for message in result.messages())
    assert (files_under(WEEK), query(command, "SELECT * FROM settings_history")) == (before, versions)
    assert query(command, "SELECT SUM(cost) FROM daily_costs WHERE day = '2026-03-02'") == [(6,)]


def test_one_clusters_corrected_price_revises_the_fleets_statement_and_stops_no_report(command):
    for minute in (START, SEALED):
        for name in ("east", "west"):
            dump = command.dump([namespace("kube-system", uid=name), *CLUSTER[1:]])
            command("snapshot", "--from-file", dump, "--complete", "--at", minutes(minute), "--cluster", name)

    def report():
        return command("report", "--at", minutes(SEALED), *config(**priced(1)))

    assert report().status == 0
    command(*RENDER, "--cluster", "east", *config(**priced(2)))
    assert [row["total_cost"] for row in csv_file(WEEK / "chargeback.csv")] == ["84", "252", "42", "126"]

    result = report()
    assert result.status == 0
    assert [
        "east" in message and "is 1 (was 2)" in message for message in logged(result, "settings_changed")
    ] == [True]
    assert logged(result, "statements_differ")
    assert json_file(WEEK / "report.json")["cost"]["total_cost"] == 504


def test_a_period_that_cannot_be_written_stops_no_other_report_or_email(command, relay, monkeypatch):
    configure(monkeypatch, mail_from=SENDER, mail_to=LEAD, periods="day,week", mail_periods="day,week")
    configure(monkeypatch, **relay.settings)
    command.run_at(WEEK_END - 2 * DAY, CLUSTER)
    Path("reports/day").write_text("in the way")

    result = command.run_at(WEEK_END, CLUSTER)
    assert (result.status, "day/2026-03-07" in result.error) == (1, True)
    assert ["week of" in message["Subject"] for message in relay.messages] == [True]

    Path("reports/day").unlink()
    assert command.run_at(WEEK_END + 5, CLUSTER).status == 0
    assert (len(list(Path("reports/day").iterdir())), len(relay.messages)) == (2, 2)


def test_a_short_retention_waits_for_the_months_statement_and_its_email(command, relay, monkeypatch):
    configure(monkeypatch, mail_from=SENDER, mail_to=LEAD, periods="month", mail_periods="month")
    configure(monkeypatch, **relay.settings)
    settings = config(**priced(1), keep_daily_days=30, keep_lifetimes_days=1)
    for day in (-1, 29, 30, 33, 34):  # These are days after 2 March.
        assert command.run_at(START + day * DAY, CLUSTER, *settings).status == 0
    assert query(command, "SELECT MIN(day) FROM daily_usage") == [("2026-03-06",)]

    configure(monkeypatch, mail_to=FINANCE)
    assert command.run_at(START + 35 * DAY, CLUSTER).status == 0
    manifest = json_file("reports/month/2026-03-01/report.json")
    assert (manifest["final"], manifest["cost"]["total_cost"]) == (True, 744)
    assert ["744.00 USD" in text_of(message) for message in relay.messages] == [True, True]


def test_a_workload_that_changed_its_team_has_a_row_for_each(command):
    for minute, team in ((START, "data"), (START + DAY, "data"), (START + DAY + 5, "web"), (SEALED, "web")):
        command.run_at(minute, [*CLUSTER[:2], team_pod("p", team)], *config(**priced(1)))

    by_team = {row["team"]: row["cost"] for row in csv_file(WEEK / "workload_usage.csv")}
    assert by_team == {"data": "6.01", "web": "35.99"} == {team: totals()[team] for team in by_team}


def test_a_cluster_that_a_rewind_drops_is_revised_out_of_the_others_statement(command):
    for minute in (START, SEALED):
        for name in ("east", "slip"):
            objects = [namespace("kube-system", uid=name), *CLUSTER[1:]]
            command.run_at(minute, objects, "--cluster", name, *config(**priced(1)))
    assert command("rewind", "--cluster", "slip", "--to", minutes(START - 5), "--yes").status == 0

    command.run_at(SEALED + 5, [namespace("kube-system", uid="east"), *CLUSTER[1:]])
    [revision] = json_file(WEEK / "report.json")["revisions"]
    assert (revision["changes"][0]["before"], revision["changes"][0]["after"]) == (336, 168)
    assert "slip was taken out" in revision["reasons"][0]


def test_an_email_whose_days_are_pruned_fails_no_run(command, relay, monkeypatch):
    configure(monkeypatch, periods="none", keep_daily_days=1, keep_lifetimes_days=1)
    for minute, objects in ((START, CLUSTER), (START + 5, CLUSTER[:2]), (SEALED + DAY, CLUSTER[:2])):
        command.run_at(minute, objects)
    configure(monkeypatch, periods="week", mail_from=SENDER, mail_to=LEAD, **relay.settings)

    results = [command.run_at(SEALED + DAY + later, CLUSTER) for later in (5, 10)]
    assert [(result.status, "is not mailed" in str(result.logs)) for result in results] == [
        (0, True),
        (0, False),
    ]
