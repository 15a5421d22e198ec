"""Many clusters in the settings, and one report."""

import re
from pathlib import Path

import pytest

import report
from report.history.db import open_database
from report.pipeline.collect import start_collection
from report.pipeline.latest import publish_latest
from report.pipeline.plan import build_plan
from report.pipeline.store import store_snapshots
from report.render.fleet import cluster_folder
from report.settings.load import load_settings
from tests.servers.faulty_proxy import faulty_proxy, silent
from tests.support.builders import minutes, node, pod
from tests.support.command import csv_file, files_under, json_file
from tests.support.fleets import cluster, first_screen, query, run_fleet, statuses, write_fleet
from tests.support.hooks import on_log
from tests.support.mail import DAY_MINUTES, LEAD, SENDER, WEEK, WEEK_END, html_of, text_of
from tests.support.published import out_of_step, published

pytestmark = pytest.mark.slow

ARN = "arn:aws:eks:eu-west-1:123456789012:cluster/prod"
EAST, WEST = cluster("east"), cluster("west", node("big", allocatable={"cpu": "12"}), cores=3)
BOTH, WEST_DOWN = {"east": EAST, "west": WEST}, {"east": EAST, "west": None}


def test_the_report_has_every_clusters_rows_and_their_sum(command):
    assert run_fleet(command, 0, BOTH).status == 0
    for name, objects in BOTH.items():
        command.run_at(0, objects, "--cluster", name, "--database", f"{name}.db", "--output", name)

    alone = files_under("east/latest")
    for file in (name for name in alone if name.endswith(".csv")):
        assert csv_file(f"reports/latest/{file}") == [
            row for name in BOTH for row in csv_file(f"{name}/latest/{file}")
        ]
        assert Path("reports/latest/clusters/east", file).read_bytes() == alone[file]
    nodes = [row for name in BOTH for row in json_file(f"{name}/latest/nodes.json")]
    assert json_file("reports/latest/nodes.json") == nodes
    manifest, east = json_file("reports/latest/report.json"), json_file("east/latest/report.json")
    assert (manifest.keys(), manifest["files"].keys()) == (east.keys(), east["files"].keys())
    totals = manifest["totals"]
    assert totals.keys() == east["totals"].keys()
    assert (totals["node_count"], totals["cpu_request_cores"], totals["cpu_request_fraction"]) == (
        3,
        4,
        4 / 20,
    )
    assert (totals["cpu_usage_cores"], manifest["coverage"]["complete"]) == (None, True)
    assert out_of_step(published("reports")) == []


def test_a_plain_name_is_its_folder_and_no_two_names_share_one():
    names = ["prod", "Prod", "prod.", "nul", ARN, ARN.replace("west", "east"), "x" * 300, "数据", "数"]
    folders = [cluster_folder(name) for name in (*names, cluster_folder("Prod").removeprefix("clusters/"))]
    assert (folders[0], len(set(folders))) == ("clusters/prod", len(folders))
    assert all(re.fullmatch(r"clusters/[a-z0-9-]{1,40}_[0-9a-f]{16}", folder) for folder in folders[1:])


def test_every_link_leads_to_a_file_whatever_the_clusters_are_called(command):
    names = [ARN, "../../up", "<b>数据</b>"]
    for minute in (715, 720, 725):
        assert run_fleet(command, minute, {name: cluster(name) for name in names}).status == 0
    folders = {cluster_folder(name).lower() for name in names}
    assert {f"clusters/{path.name}" for path in Path("reports/latest/clusters").iterdir()} == folders
    for page in Path("reports").rglob("index.html"):
        links = re.findall(r'<a [^>]*href="([^"#]+)"', page.read_text())
        assert [link for link in links if not (page.parent / link).is_file()] == []
        assert "<b>数据" not in page.read_text()


def test_a_cluster_that_fails_is_named_with_its_age_and_is_in_no_total(command):
    run_fleet(command, 0, BOTH)
    result = run_fleet(command, 5, WEST_DOWN | {"new": None})

    assert result.status == 3
    assert statuses() == {"east": ("complete", 0), "new": ("failed", None), "west": ("failed", 300)}
    assert "The cluster west failed. Its last good snapshot is 5 min old" in first_screen()
    assert "The cluster new failed. It has never had a snapshot. dump-2.json" in first_screen()
    assert "The cluster west failed" in first_screen("reports/latest/clusters/west/index.html")
    assert json_file("reports/latest/report.json")["totals"]["cpu_request_cores"] == 1
    assert {row["cluster"] for row in csv_file("reports/latest/pods.csv")} == {"east"}
    assert query(command, "SELECT COUNT(*) FROM pod_lifetimes WHERE ended_at IS NULL") == [(2,)]
    assert run_fleet(command, 10, BOTH).status == 0


@pytest.mark.parametrize("step", ["run", "snapshot"])
def test_when_all_fail_the_job_fails_and_nothing_is_zero(command, step):
    run_fleet(command, 0, BOTH)
    assert run_fleet(command, 5, WEST_DOWN, step=step).status == 3
    result = run_fleet(command, 10, dict.fromkeys(BOTH), step=step)
    assert (result.status, "cut off" in result.error) == (1, True)
    if step == "run":
        assert set(json_file("reports/latest/report.json")["totals"].values()) == {None}


def test_a_partial_cluster_counts_and_says_what_it_lacks(command):
    broken = pod("broken", requests={"cpu": "lots"})
    assert run_fleet(command, 0, {"east": EAST, "west": [*WEST, broken]}).status == 3
    assert statuses()["west"] == ("partial", 0)
    assert re.search("west: .*broken", first_screen())


def test_a_cluster_left_out_of_the_settings_goes_stale_until_it_is_retired(command):
    run_fleet(command, 0, BOTH)
    assert run_fleet(command, 15, {"east": EAST}).status == 0
    assert run_fleet(command, 20, {"east": EAST}).status == 3
    assert "kube-census retire --cluster west" in first_screen()
    command("retire", "--cluster", "west")
    assert (run_fleet(command, 25, {"east": EAST}).status, list(statuses())) == (0, ["east"])


def test_two_entries_for_one_cluster_do_not_count_it_twice(command):
    run_fleet(command, 0, {"east": EAST})
    assert run_fleet(command, 5, {"copy": EAST, "east": EAST}).status == 3
    assert "It is the same cluster as east" in first_screen()
    assert query(command, "SELECT DISTINCT cluster FROM snapshots") == [("east",)]


def test_a_cluster_that_the_history_refuses_costs_the_others_nothing(command):
    run_fleet(command, 0, BOTH)
    assert run_fleet(command, 5, {"east": EAST, "west": cluster("rebuilt")}).status == 3
    assert statuses() == {"east": ("complete", 0), "west": ("failed", 300)}


def test_the_email_names_every_missing_cluster(command, relay):
    mail = {"mail_from": SENDER, "mail_to": LEAD, "periods": "week", "interval": "10m"}
    mail |= {name: str(value) for name, value in relay.settings.items()}
    never = {f"new-{number}": None for number in range(6)}
    run_fleet(command, WEEK_END - 60, BOTH, **mail)
    assert run_fleet(command, WEEK_END, WEST_DOWN | never, **mail).status == 3

    [message] = relay.messages
    assert message["Subject"].endswith("(7 clusters missing)")
    for words in (text_of(message), html_of(message), first_screen(f"reports/{WEEK}/index.html")):
        assert "The cluster west failed. Its last good snapshot is 1 h 0 min old" in words
        assert "no hours or cost since then are counted" in words
        assert all(f"{name} failed. It has never had a snapshot" in words for name in never)


@pytest.mark.parametrize("race", [False, True])
def test_a_database_in_s3_is_uploaded_once_and_a_lost_race_loses_nothing(command, s3, race):
    database = ("--database", f"s3://{s3.bucket}/census.db")
    s3.keep_versions()

    def write_first():
        if race:
            report.run(from_file=command.dump(cluster("third")), at=minutes(0), database=database[1])

    with on_log("Stored a snapshot", write_first):
        run_fleet(command, 0, BOTH, *database)
    assert s3.uploads_of("census.db") == 1 + race
    assert query(command, "SELECT COUNT(*) FROM snapshots", *database) == [(2 + race,)]


def test_the_fleets_report_keeps_no_pod_or_node_of_a_cluster_that_is_published(command):
    plan = build_plan(load_settings({"config": write_fleet(BOTH), "at": minutes(0)}), "run")
    collection = start_collection(plan.sources, plan.fleet, progress=None, deadline=None)
    with open_database(plan.database, create=True) as history:
        stored = store_snapshots(history, collection, plan.store, slot=None)
        fleet = publish_latest(history, stored, plan.reports, plan.fleet).fleet
    assert [(snapshot.pods, snapshot.nodes) for snapshot in fleet.snapshots] == [([], [])] * 2
    assert (stored.report, len(csv_file("reports/latest/pods.csv"))) == (None, 2)


def test_at_dates_the_dumps_of_a_fleet_and_its_live_clusters_are_read_now(command, apiserver):
    apiserver.create(node())
    entries = [{"name": "saved", "from_file": command.dump(cluster("saved"))}]
    entries.append({"name": "live", "kubeconfig": apiserver.kubeconfig})
    summary = report.run(clusters=entries, at=minutes(0), periods="none")

    assert (summary["clusters"], summary["failed"]) == (["live", "saved"], [])
    assert query(command, "SELECT cluster FROM snapshots WHERE taken_at = '2026-03-02T12:00:00Z'") == [
        ("saved",)
    ]


def test_a_silent_server_holds_up_no_other_cluster(command, apiserver):
    apiserver.create(node())
    with faulty_proxy(apiserver) as proxy:
        proxy.inject("/", silent)
        entries = [
            {"name": "mute", "kubeconfig": proxy.kubeconfig},
            {"name": "live", "context": "test"},
            "no-such-context",
        ]
        summary = report.run(clusters=entries, kubeconfig=apiserver.kubeconfig, timeout="1s")
    assert (summary["clusters"], summary["failed"]) == (["live"], ["mute", "no-such-context"])
    assert (summary["partial"], summary["node_count"]) == (True, 1)
    assert apiserver.token not in str(files_under("reports"))


def test_a_command_for_one_cluster_needs_to_be_told_which(command):
    config = write_fleet(BOTH)
    assert "Pick one with --cluster" in command("nodes", "--config", config).error
    assert "It names: east, west" in command("snapshot", "--config", config, "--cluster", "north").error
    assert not Path("census.db").exists()
    rows = command("nodes", "--config", config, "--cluster", "west", "--format", "json").json
    assert [(row["cluster"], row["node"]) for row in rows] == [("west", "big"), ("west", "node-a")]
    checks = command("check", "--config", config, "--format", "json").json
    assert [row["detail"][:5] for row in checks if row["part"] == "cluster"] == ["east:", "west:"]


@pytest.mark.parametrize(
    ("settings", "mention"),
    [
        ("clusters: [a, a]", "names a twice"),
        ("clusters: [{context: a}]", "clusters.name (entry 1)"),
        ("clusters: [a, {name: b, contxt: b}]", "clusters.contxt (entry 2)"),
        ("clusters: [{name: a, context: a, eks_cluster: a}]", "give one of"),
        ("clusters: [{name: a, eks_region: eu-west-1}]", "(entry 1) in fleet.yaml: eks_region and"),
        ("clusters:\n- name:\xa0a\n  context: b", "no-break spaces"),
        ("clusters: [{name: a, from_file: '-'}]", "standard input"),
        ("clusters: [a]\ncontext: b", "context is for one cluster"),
        ("clusters: [{name: a, price_file: p.csv}]", "need a `currency`"),
        ("clusters: [{name: a, price_file: p.csv}]\ncurrency: USD", "Cannot read the price file"),
    ],
)
def test_an_invalid_fleet_is_rejected_before_any_work(command, settings, mention):
    Path("fleet.yaml").write_text(settings)
    result = command("run", "--config", "fleet.yaml")
    assert (result.status, list(files_under("."))) == (2, ["fleet.yaml"])
    assert mention in result.error


def test_a_fleet_prunes_as_one_cluster_does(command):
    for minute in (0, 3 * DAY_MINUTES):
        run_fleet(command, minute, BOTH, keep_samples_days=1, periods="none")
    assert query(command, "SELECT COUNT(*) FROM census_node_samples") == [(3,)]
