"""`bill`, through the command: from a history and a delivery to the statement."""

import json
import shutil
import time
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest

from report.job import run_job
from report.settings.load import load_settings
from tests.support.billing import priced, team_pod
from tests.support.bills import (
    FORMATS,
    HOUR,
    MARCH,
    Charge,
    as_csv,
    delivery,
    ec2_node,
    hourly,
    rows_in,
    write_files,
)
from tests.support.builders import namespace, stamp
from tests.support.command import csv_file, json_file
from tests.support.volumes import claim, disk, mounting

pytestmark = pytest.mark.slow

DAY = timedelta(days=1)
MONTH = Path("reports/month/2026-03-01")
PAIR = [
    namespace("kube-system"),
    ec2_node("a"),
    ec2_node("b", zone="eu-west-1b"),
    team_pod("web", "shop", cpu=4, gib=16, node="a"),
    team_pod("etl", "data", cpu=4, gib=16, node="b"),
]
FIRST_DAY = [*hourly("i-a", MARCH, 24, 0.1, "savings-plan"), *hourly("i-b", MARCH, 24, 0.3)]


@pytest.fixture
def job(command):
    """Run a step some days into March. Without objects, it takes no snapshot."""

    def run(step, day=None, objects=None, *options, **settings):
        Path("census.yaml").write_text(json.dumps({"interval": "24h", "periods": ["month"], **settings}))
        dump = [f"--from-file={command.dump(objects)}", "--complete"] if objects else []
        at = [] if day is None else [f"--at={stamp(MARCH + day * DAY)}"]
        return command(step, "--config=census.yaml", *dump, *at, *options)

    return run


def daily_costs(command, team):
    query = f"SELECT day, total_cost, cost_basis FROM daily_chargeback WHERE team = '{team}' ORDER BY day"
    return [
        (round(row["total_cost"], 6), row["cost_basis"])
        for row in command("query", query, "--format=json").json
    ]


def codes(result):
    assert result.status == 0, result.error
    return [line["code"] for line in result.logs if line.get("code", "").startswith("bill_")]


def save_bill(charges):
    Path("bill.csv").write_bytes(as_csv(rows_in("cur2", charges)))


def simulated_march():
    """Return a function for the objects on each day, and what AWS charges for them."""
    random, spot = Random(1), {f"spot{day}": (day, day + 4) for day in range(0, 27, 3)}
    charges = [Charge("vol-data", MARCH + day * DAY, 0.2581, "volume", DAY) for day in range(31)]
    for day in range(31):
        start, kinds = (
            MARCH + day * DAY,
            random.sample([("savings-plan", 3.1), ("reserved", 2.9), ("on-demand", 4.6)], 3),
        )
        charges += [
            Charge(f"i-{name}", start, cost, kind, DAY)
            for name, (kind, cost) in zip("abc", kinds, strict=True)
        ]
        charges.append(Charge("i-a", start, random.random(), "traffic", DAY))
    for name, (first, last) in spot.items():  # Each starts an hour before its node, and ends at no snapshot.
        hours = range(max(first * 24 - 1, 0), last * 24 + 7)
        charges += [
            Charge(f"i-{name}", MARCH + hour * HOUR, random.uniform(0.05, 0.09), "spot") for hour in hours
        ]

    def objects(day):
        found = [*PAIR, ec2_node("c"), mounting("db", "shop", "data", node="c"), claim("data"), disk("data")]
        for name, (first, last) in spot.items():
            if first <= day <= last:
                created = {"creationTimestamp": stamp(MARCH + first * DAY)}
                found += [ec2_node(name, capacity="spot", metadata=created), team_pod(name, "ml", node=name)]
        return found

    return objects, charges


def test_a_month_gives_one_statement_from_every_format_which_is_the_bills_total_after_a_restatement_too(job):
    objects, charges = simulated_march()
    for day in (*range(0, 31, 3), 31, 33):
        assert job("snapshot", day, objects(day)).status == 0
    shutil.copy("census.db", "before.db")
    theirs = hourly("i-theirs", MARCH, 48, 5)
    restated = [replace(each, cost=each.cost * 0.9) if each.kind == "reserved" else each for each in charges]
    statements = set()
    for form in FORMATS:
        shutil.copy("before.db", "census.db")
        shutil.rmtree("reports", ignore_errors=True)
        for revision, billed in enumerate((charges, restated)):
            write_files(delivery(form, [*billed, *theirs], run=f"run{revision}"), form)
            result = job("run", 33.1 + revision / 10, objects(33), bill=form, spread=["idle", "shared"])
            assert (result.status, codes(result)) == (0, ["bill_read"])
            lines = csv_file(MONTH / "chargeback.csv")
            total = round(sum(Decimal(each.cost) for each in billed), 2)
            assert sum(Decimal(line["total_cost"]) for line in lines) == total
            assert {(line["cost_basis"], line["final"]) for line in lines if line["team"][0] != "("} == {
                ("bill", "true")
            }
            assert {row["gap"] for row in csv_file(MONTH / "reconciliation.csv")} == {"0"}
        assert "restated" in json.dumps(json_file(MONTH / "report.json")["revisions"])
        statements.add(
            (MONTH / "chargeback_detail.csv").read_bytes() + (MONTH / "chargeback.csv").read_bytes()
        )
    assert len(statements) == 1


def test_like_nodes_share_a_savings_plan_and_later_days_stay_on_prices(
    command, job, postgres_url, monkeypatch
):
    save_bill([*FIRST_DAY, *hourly("i-a", MARCH + DAY, 5, 0.1), *hourly("i-b", MARCH + DAY, 5, 0.3)])
    monkeypatch.setenv("CENSUS_DATABASE", postgres_url)
    said = [codes(job("run", day, PAIR, **priced(1, bill="bill.csv"))) for day in (0, 1, 2)]
    assert said == [["bill_read"], ["bill_read"], []]  # At first, no node had any time in the history.
    assert daily_costs(command, "shop") == daily_costs(command, "data") == [(4.8, "bill"), (24, "prices")]


def test_the_hours_that_a_sorted_file_has_lost_stay_on_prices(command, job):
    save_bill([*hourly("i-a", MARCH, 72, 0.5), *hourly("i-b", MARCH, 24 + 6, 0.5)])
    for day in (0, 1, 2, 3):
        job("snapshot", day, PAIR, **priced(1))
    assert job("render", 31, None, "--period=month", **priced(1, bill="bill.csv")).status == 0

    # The two nodes are alike, so each team pays half of what they cost.
    second_day = (30 * 0.5 + 18 * 1) / 2
    assert daily_costs(command, "data") == [(12, "bill"), (second_day, "mixed"), (24, "prices")]
    rows = csv_file(MONTH / "reconciliation.csv", "item")
    assert (rows["nodes"]["billed_cost"], rows["nodes"]["gap"]) == ("51", "-42")
    assert (rows["missing_node"]["name"], rows["missing_node"]["node_hours"]) == ("b", "42")


def test_the_next_months_bill_settles_a_last_day_that_seemed_incomplete(command, job):
    for day in (30, 31, 33):
        job("snapshot", day, PAIR, **priced(1))
    bases = []
    for month, day in ((MARCH, 30), (MARCH + 31 * DAY, 31)):
        charges = [Charge(name, MARCH + day * DAY, 2, length=DAY, hours=20) for name in ("i-a", "i-b")]
        write_files(delivery("legacy", charges, month=month))
        job("report", 33, None, **priced(1, bill="exports", periods=[]))
        bases.append(daily_costs(command, "shop")[0])
    assert bases == [(24, "prices"), (2, "bill")]


def test_the_reconciliation_names_what_stays_on_prices(job):
    others = [ec2_node("c", "c5.large"), ec2_node("d", "c5.large", spec={})]
    for day in (0.5, 1, 2):
        job("snapshot", day, [*PAIR, *others])
    save_bill([*FIRST_DAY, Charge("i-a", MARCH + 20 * HOUR, 2, "traffic")])
    settings = priced(1, bill="bill.csv", rates={"core_hour": 0.25, "gib_hour": 0})
    assert job("render", 31, None, "--period=month", "--dry-run", **settings).status == 0
    assert codes(job("render", 31, None, "--period=month", **settings))[0] == "bill_read"
    assert csv_file("reports/dry-run/month/2026-03-01/reconciliation.csv") == csv_file(
        MONTH / "reconciliation.csv"
    )
    columns = ("item", "name", "instance_id", "node_hours", "billed_cost", "allocated_cost", "gap")
    assert [tuple(row[name] for name in columns) for row in csv_file(MONTH / "reconciliation.csv")] == [
        ("nodes", "", "", "", "4.8", "124.8", "-120"),
        ("shared", "Other charges on instances", "", "", "2", "2", "0"),
        ("unallocated", "", "", "", "4.8", "0", "4.8"),
        ("missing_node", "c", "i-c", "12", "", "", ""),
        ("unidentified_nodes", "", "", "12", "", "", ""),
    ]
    report = json_file(MONTH / "report.json")
    said = {notice["code"] for notice in (*report["warnings"], *report["notes"])}
    assert {"bill_not_reached", "bill_lacks_nodes", "nodes_unidentified"} <= said
    assert "i-c" in (MONTH / "index.html").read_text()


def test_a_day_without_instance_ids_is_not_also_charged_as_start_up(job):
    """The last day that an earlier release sealed is such a day, and the same instances are nodes on the next."""
    without_ids = [namespace("kube-system"), ec2_node("old", spec={})]
    job("snapshot", 0, without_ids)
    job("snapshot", 1, without_ids)
    identified = ec2_node("a", metadata={"creationTimestamp": stamp(MARCH + DAY)})
    job("snapshot", 2, [namespace("kube-system"), identified])
    save_bill(hourly("i-a", MARCH, 48, 0.1))
    assert job("render", 31, None, "--period=month", **priced(1, bill="bill.csv")).status == 0
    billed = {row["item"]: row["billed_cost"] for row in csv_file(MONTH / "reconciliation.csv")}
    assert billed == {"nodes": "2.4", "unallocated": "2.4", "unidentified_nodes": ""}


def test_a_refused_delivery_changes_nothing_and_holds_up_no_snapshot(command, job):
    job("snapshot", 0, PAIR)
    save_bill(FIRST_DAY)
    assert job("run", 1, PAIR, bill="bill.csv").status == 0
    save_bill(hourly("i-a", MARCH, 12, 9))
    for day in (1.1, 1.2):
        result = job("run", day, PAIR, bill="bill.csv")
        assert (result.status, "cut short or out of date" in result.error) == (1, True)
    latest = json_file("reports/latest/report.json")
    assert latest["snapshots"][0]["taken_at"] == stamp(MARCH + 1.2 * DAY)
    assert "bill_refused" in [warning["code"] for warning in latest["warnings"]]
    assert command("query", "SELECT SUM(cost) AS cost FROM daily_costs", "--format=json").json == [
        {"cost": pytest.approx(9.6)}
    ]


def test_a_month_is_restated_after_its_lifetimes_are_pruned_but_not_for_ever(command, job):
    settings = {"bill": "bill.csv", "periods": [], "keep_lifetimes_days": 1}
    save_bill(FIRST_DAY)
    for day, objects in ((0, PAIR), (1, PAIR), (1.01, PAIR[:1]), (60, PAIR[:1])):
        job("run", day, objects, **settings)
    assert command("query", "SELECT * FROM node_lifetimes", "--format=json").json == []
    for day, factor in ((61, 2), (125, 3)):
        save_bill([replace(charge, cost=charge.cost * factor) for charge in FIRST_DAY])
        assert job("run", day, PAIR[:1], **settings).status == 0
        query = "SELECT SUM(cost) AS cost FROM daily_costs WHERE day = '2026-03-01'"
        assert command("query", query, "--format=json").json == [{"cost": pytest.approx(19.2)}]


def test_a_run_that_is_out_of_time_leaves_the_rest_of_the_bill_to_the_next(command, job):
    for day in (0, 1):
        job("snapshot", day, PAIR, **priced(1))
    write_files(delivery("legacy", FIRST_DAY))
    settings = load_settings(priced(1, bill="exports", periods=[], at=MARCH + DAY))
    bases = []
    for _ in range(3):
        run_job(settings, "report", deadline=time.monotonic())
        bases += [basis for _, basis in daily_costs(command, "shop")]
    assert bases == ["prices", "prices", "bill"]


def test_check_reads_the_start_of_the_newest_delivery(job):
    save_bill(FIRST_DAY)
    for currency, status, detail in (("USD", "ok", "can be read"), ("EUR", "failed", "it is in USD")):
        checks = job(
            "check", None, None, "--format=json", bill="bill.csv", currency=currency, clusters=[]
        ).json
        assert [(row["status"], detail in row["detail"]) for row in checks if row["part"] == "bill"] == [
            (status, True)
        ]
