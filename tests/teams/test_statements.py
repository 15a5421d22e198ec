"""The teams' statements, through the job and `render`."""

import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest
from msgspec.structs import replace

from report.accounting.periods import period_of_folder
from report.job import run_job
from report.render.mail import ReportLinks
from report.render.team_messages import render_team_email
from report.settings.load import load_settings
from report.tables.advice import RecommendationRow
from report.tables.teams import TeamSummary, team_folder
from tests.support import spark
from tests.support.advice import deployment_pod, usage
from tests.support.billing import labelled, priced
from tests.support.builders import minutes, stamp
from tests.support.command import csv_file, files_under, json_file
from tests.support.fleets import run_fleet
from tests.support.mail import WEEK, attachments_of, text_of
from tests.support.published import out_of_step
from tests.support.teams import ML, WEB, cluster, held, march, subjects_to, write_settings

pytestmark = pytest.mark.slow

CLUSTER = cluster(held("train", "ml", 2), held("shop", "web"))
TEAMS = {"ml": {"to": ML, "budget": 2000}, "web": {"to": WEB}}
LAST_WEEK = ("--period", "week", "--at", stamp(minutes(march(9))))


def run(command, *days, objects=CLUSTER):
    return [command.run_at(march(day), objects) for day in days][-1]


def summary(team, folder=WEEK):
    return json_file(f"reports/teams/{team}/{folder}/report.json")


def test_any_two_names_have_different_folders_that_stay_inside_teams():
    names = [
        "ml",
        "ML",
        "m.l",
        "m-l",
        "m l",
        "m/l",
        "..",
        "../ml",
        "con",
        "report.json",
        "ml.",
        "机器",
        "机械",
        "é",
        "e",
        "X" * 100,
    ]
    folders = [team_folder(name, period_of_folder(WEEK, ZoneInfo("UTC"))).split("/") for name in names]
    assert folders[0] == ["teams", "ml", "week", "2026-03-02"]
    assert len({folder[1].lower().rstrip(". ") for folder in folders} - {"", "con", "report.json"}) == len(
        names
    )
    assert all(len(folder) == 4 and folder[1].isascii() for folder in folders)


def test_each_team_gets_its_own_statement_once(command, relay, monkeypatch):
    write_settings(monkeypatch, relay, teams=TEAMS, spread=["idle"])
    assert run(command, 2, 9).status == 0
    ml = summary("ml")
    assert [ml["cost"][f"{part}_cost"] for part in ("direct", "idle", "total")] == [336, 560, 896]
    assert [ml["budget"][name] for name in ("spent", "projected", "remaining")] == [896, 3840, 1104]
    assert [month["cost"] for month in ml["months"]] == [*[None] * 11, 896]
    assert out_of_step(files_under("reports/teams")) == []
    assert (
        attachments_of(relay.messages[-1])["chargeback.csv"]
        == Path(f"reports/teams/web/{WEEK}/chargeback.csv").read_bytes()
    )

    run(command, 12)
    assert summary("ml")["final"]
    assert subjects_to(relay, WEB) == ["web: statement for the week of 2026-03-02, 448.00 USD"]


def test_without_prices_a_statement_is_in_hours_and_has_no_budget(command, relay, monkeypatch):
    write_settings(monkeypatch, relay, teams=TEAMS | {"idle": {"to": "idle@example.com"}}, prices=None)
    result = run(command, 8, 9)
    assert (result.status, summary("ml")["cost"], summary("ml")["budget"]) == (0, None, None)
    assert subjects_to(relay, ML) == [
        "ml: statement for the week of 2026-03-02, 48 core-hours (partly observed)"
    ]
    assert any("No budget can be checked" in message for message in result.messages("warning"))


def test_a_month_is_compared_by_the_day_and_charted_from_the_earlier_statements(command, monkeypatch):
    write_settings(monkeypatch, teams=["ml"], periods=["month"], interval="999h")
    run(command, 1, 32, 62)
    april = summary("ml", "month/2026-04-01")
    assert [month["cost"] for month in april["months"][-3:]] == [None, 31 * 48, 30 * 48]
    assert april["cost"]["daily_cost_change_fraction"] == 0


def test_a_change_never_silently_contradicts_the_published_month_before(command, relay, monkeypatch):
    settings = {
        "teams": {"ml": {"to": ML}},
        "periods": ["month"],
        "mail_periods": ["month"],
        "interval": "999h",
    }
    write_settings(monkeypatch, relay, **settings)
    run(command, 1, 32, 35, 62, 65)
    assert subjects_to(relay, ML)[-1] == "ml: statement for April 2026, 1,440.00 USD (+0.0% a day)"
    assert "was stated as" not in text_of(relay.messages[-1])
    assert "+0.0% vs the month before" in Path("reports/index.html").read_text()

    write_settings(monkeypatch, relay, **settings, prices=priced(16)["prices"])
    command("render", "--period", "month", "--at", stamp(minutes(march(65))))
    run(command, 66)
    assert subjects_to(relay, ML)[-1] == "ml: statement for April 2026, revision 1, 2,880.00 USD"
    for text in (
        text_of(relay.messages[-1]),
        Path("reports/teams/ml/month/2026-04-01/index.html").read_text(),
    ):
        assert "The month before was stated as 1,488.00, but is compared as 2,976.00" in text
    assert "vs the month before" not in Path("reports/index.html").read_text()


def test_an_email_advises_only_what_is_to_change(command, monkeypatch):
    write_settings(monkeypatch, teams=["ml"])
    run(command, 2, 9)
    cells = dict.fromkeys(RecommendationRow.__struct_fields__) | {
        "cpu_request_cores": 1,
        "memory_request_bytes": 2 * 2**30,
    }
    rows = [
        RecommendationRow(**cells | {"recommended_cpu_cores": cores, "recommended_memory_bytes": gib * 2**30})
        for cores, gib in ((0.5, 1), (0.5, 2), (None, 1))
    ]
    email = render_team_email(
        replace(msgspec.convert(summary("ml"), TeamSummary), advice=rows),
        ReportLinks(urls={}, expires_at=None, short_lived=False, attached=[], too_large=[], stored_at=""),
    )
    for text in (email.text, email.html):
        assert re.findall(r": request (.*?)\.(?:\n|<)", text) == [
            "0.5 cores instead of 1 core, and 1 GiB instead of 2 GiB",
            "0.5 cores instead of 1 core",
            "1 GiB instead of 2 GiB",
        ]


def test_unused_requests_are_given_in_money_at_the_published_prices(command, monkeypatch):
    pods = [deployment_pod(team, cpu="2", memory="8Gi", team=team) for team in TEAMS]
    objects = cluster(*pods, usage(pods[0], app=(200, 8000)), usage(pods[1], app=(500, 8000)))
    write_settings(monkeypatch, teams=["ml"])
    run(command, 2, 5, 9, 12, objects=objects)
    write_settings(monkeypatch, teams=["ml", "web"], **priced(80))
    run(command, 13, objects=objects)

    # A core costs 0.9 of the 1.3 that it weighs with its 4 GiB, and each pod held 336 core-hours.
    for folder, cost in (("teams/ml/", "209.35"), ("teams/web/", "174.46"), ("", "383.82")):
        findings = json_file(f"reports/{folder}{WEEK}/report.json")["findings"]
        [evidence] = (each["evidence"] for each in findings if each["code"] == "cpu_requests_above_usage")
        assert evidence.endswith(f"The unused part cost {cost} USD.")


def test_the_finding_about_failed_runs_leads_to_a_run_that_failed(command, monkeypatch):
    objects = cluster()
    for day, hours, state in (
        (3, 1, "COMPLETED"),
        (4, 1, "FAILED"),
        (5, 1, "COMPLETED"),
        (6, 1, "COMPLETED"),
        (7, 9, "COMPLETED"),
    ):
        run_of = {"name": f"etl-2026030{day}", "run": f"run-{day}"}
        start, end = march(day), march(day, hours)
        objects += [
            spark.application(**run_of, submitted=start, ended=end, state=state, executors=0),
            labelled(spark.driver(**run_of, started=start, finished=end), "ml"),
        ]
    write_settings(monkeypatch, teams=["ml"])
    run(command, 2, objects=cluster())
    run(command, 9, objects=objects)

    for folder in ("", "teams/ml/"):
        findings = json_file(f"reports/{folder}{WEEK}/report.json")["findings"]
        explained = {each["code"]: each["action"].split()[-1] for each in findings}
        assert (explained["failing_runs"], explained["unusual_runs"]) == ("run-4", "run-7")


def test_a_revision_reaches_only_the_teams_whose_line_changed(command, relay, monkeypatch):
    write_settings(monkeypatch, relay, teams={"ml": {"to": ML}, "web": {"to": WEB}})
    run(command, 2, 9, 12, 13)
    untouched = csv_file(f"reports/teams/web/{WEEK}/chargeback.csv")
    invoice = {"month": "2026-03", "items": [{"name": "Licence", "amount": 120, "team": "ml"}]}
    write_settings(monkeypatch, relay, teams={"ml": {"to": ML}, "web": {"to": WEB}}, invoices=[invoice])
    for minute in (march(14), march(14) + 5):
        assert command.run_at(minute, CLUSTER).status == 0

    [revision] = summary("ml")["revisions"]
    assert (summary("web")["revision"], summary("web")["revisions"]) == (1, [])
    assert csv_file(f"reports/teams/web/{WEEK}/chargeback.csv") == untouched
    assert (
        csv_file(f"reports/teams/ml/{WEEK}/{revision['replaced']}/chargeback.csv")[0]["total_cost"] == "336"
    )
    assert (len(subjects_to(relay, WEB)), len(subjects_to(relay, ML))) == (1, 2)
    assert (
        "The stored invoices changed.\n- For ml, the cost changed from 336.00 USD to 406.00 USD."
        in text_of(relay.messages[-1])
    )


def test_a_revision_that_changes_no_line_is_sent_to_no_team(command, relay, monkeypatch):
    write_settings(monkeypatch, relay, teams=TEAMS)
    run(command, 2, 9, 12)
    with closing(sqlite3.connect("census.db")) as database, database:
        database.execute("UPDATE census_owners SET workload = 'tune' WHERE workload = 'train'")
    command("render", *LAST_WEEK)
    assert run(command, 13).status == 0
    assert (summary("web")["revision"], summary("web")["revisions"], len(relay.messages)) == (1, [], 2)


def test_a_budget_says_that_pruned_days_are_not_counted(command, monkeypatch):
    write_settings(monkeypatch, teams={"ml": {"budget": 2000}}, keep_daily_days=7)
    run(command, 2, 9, 12, 13, 16)
    ml = summary("ml", "week/2026-03-09")
    assert "so the month's earlier cost is not counted" in ml["budget"]["assumption"]
    assert ml["months"][-1]["cost"] is None


def test_a_team_that_is_listed_later_gets_the_figures_that_were_published(command, monkeypatch):
    write_settings(monkeypatch)
    run(command, 2, 12, 13)
    write_settings(monkeypatch, **priced(80), teams=["ml", "Web"])
    result = run(command, 14)
    assert summary("ml")["cost"]["total_cost"] == 336
    assert any("has no line for Web" in message for message in result.messages("warning"))


def test_one_failing_team_holds_up_no_other(command, relay, monkeypatch):
    write_settings(
        monkeypatch, relay, teams={"ml": {"to": ML}, "gone": {"to": "gone@example.com"}, "web": {"to": WEB}}
    )
    relay.replies["gone@example.com"] = "550 No such user"
    Path("reports/teams").mkdir(parents=True)
    Path("reports/teams/ml").write_text("in the way")
    assert run(command, 2, 9).status == 1
    assert relay.recipients == [[WEB]]

    Path("reports/teams/ml").unlink()
    assert run(command, 10).status == 0
    assert relay.recipients == [[WEB], [ML]]


def test_a_run_that_is_short_of_time_leaves_the_teams_to_the_next(command, relay, monkeypatch):
    write_settings(monkeypatch, relay)
    run(command, 2, 9)
    write_settings(monkeypatch, relay, teams={"ml": {"to": ML}})
    run_job(load_settings({"from_file": "dump.json", "at": minutes(march(9))}), deadline=time.monotonic())
    assert not Path("reports/teams").exists()
    run(command, 17)
    assert summary("ml")["final"]
    assert subjects_to(relay, ML) == ["ml: statement for the week of 2026-03-09, 336.00 USD (+0.0%)"]


def test_render_writes_one_team_and_nothing_else(command, monkeypatch):
    write_settings(monkeypatch)
    run(command, 2, 9)
    result = command("render", "--team", "ml", *LAST_WEEK, "--output", "out")
    assert result.out.strip().endswith(f"out/teams/ml/{WEEK}/index.html")
    assert {str(Path(name).parent) for name in files_under("out")} == {f"teams/ml/{WEEK}"}
    assert csv_file(f"out/teams/ml/{WEEK}/chargeback.csv") == csv_file(f"reports/{WEEK}/chargeback.csv")[:1]

    write_settings(monkeypatch, **priced(16))
    command("render", "--team", "ml", *LAST_WEEK, "--dry-run")
    assert csv_file(f"reports/dry-run/teams/ml/{WEEK}/chargeback.csv")[0]["total_cost"] == "672"
    unknown = command("render", "--team", "ML", *LAST_WEEK)
    assert (unknown.status, "ml, web" in unknown.error) == (2, True)


def test_a_fleet_adds_a_team_up_over_its_clusters_and_names_no_other_cluster(command):
    def site(name, *pods):
        system, *rest = cluster(*pods)
        system["metadata"]["uid"], rest[0]["metadata"]["uid"] = f"uid-{name}", f"node-{name}"
        return [system, *rest]

    clusters = {"eu": site("eu", held("a", "ml")), "us": site("us", held("b", "ml", 2))}
    clusters["web-only"] = site("web-only", held("c", "web"))
    for day in (8, 9):
        run_fleet(command, march(day), clusters, **priced(8, teams=["ml"], periods=["week"]))
    assert summary("ml")["cost"]["total_cost"] == 72
    assert [name for name, content in files_under("reports/teams").items() if b"web-only" in content] == []


def test_rewind_withdraws_the_teams_statements(command, monkeypatch):
    write_settings(monkeypatch, teams=["ml"])
    run(command, 2, 3, 9)
    assert command("render", "--team", "web", "--period", "day", "--at", stamp(minutes(march(9)))).status == 0
    assert command("rewind", "--cluster", "prod", "--to", stamp(minutes(march(3))), "--yes").status == 0
    assert files_under("reports/teams") == {}
    run(command, 10)
    assert summary("ml")["cost"]["total_cost"] == 336
