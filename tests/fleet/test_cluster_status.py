"""No cluster passes for current, complete or distinct when it is not."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import report
from tests.support.builders import minutes, node, pod, stamp
from tests.support.command import json_file
from tests.support.fleets import cluster, first_screen, query, run_fleet, statuses
from tests.support.hooks import before_sql
from tests.support.mail import LEAD, SENDER, WEEK_END

pytestmark = pytest.mark.slow

EAST, WEST = cluster("east"), cluster("west", cores=3)
BOTH = {"east": EAST, "west": WEST}


def dated_dump(command, name, moment):
    path = command.dump(cluster(name), f"{name}.json")
    os.utime(path, (moment.timestamp(), moment.timestamp()))
    return {"name": name, "from_file": path, "complete": True}


def test_an_old_dump_does_not_turn_the_clock_back_when_the_live_clusters_fail(command):
    now = datetime.now(UTC)
    old = dated_dump(command, "old", now - timedelta(days=9))
    report.run(clusters=[dated_dump(command, "live", now - timedelta(hours=2)), old])
    with pytest.raises(report.CensusError, match="No cluster has a current snapshot"):
        report.run(clusters=[{"name": "live", "kubeconfig": "lost"}, old])
    ages = {name: (status, age // 3600) for name, (status, age) in statuses().items()}
    assert ages == {"live": ("failed", 2), "old": ("stale", 9 * 24)}


def test_an_old_dump_does_not_turn_the_clock_back_when_the_newest_dump_fails(command):
    entries = [dated_dump(command, "new", minutes(60)), dated_dump(command, "old", minutes(0))]
    report.run(clusters=entries)
    Path("new.json").unlink()
    with pytest.raises(report.CensusError):
        report.run(clusters=entries)
    assert statuses()["old"] == ("stale", 3600)


def test_a_dump_from_the_future_fails_only_its_own_cluster(command):
    now = datetime.now(UTC)
    entries = [dated_dump(command, "east", now), dated_dump(command, "typo", now + timedelta(days=30))]
    assert report.run(clusters=entries)["failed"] == ["typo"]
    assert statuses()["typo"] == ("failed", None)
    assert "at most an hour ahead" in first_screen()


@pytest.mark.parametrize(("lacking", "kind"), [("Pod", "pods"), ("Node", "nodes")])
def test_a_dump_without_a_kind_does_not_add_zero_to_a_complete_total(command, lacking, kind):
    without = {name: [one for one in objects if one["kind"] != lacking] for name, objects in BOTH.items()}
    assert run_fleet(command, 0, without, filtered=BOTH).status == 0  # The total is unknown, as for one.
    assert run_fleet(command, 5, without | {"east": EAST}, filtered=BOTH).status == 3
    assert statuses()["west"] == ("partial", 0)
    assert f"The totals lack the {kind} of west" in first_screen()


def test_the_page_of_a_missing_cluster_does_not_call_it_complete(command):
    run_fleet(command, 0, BOTH)
    run_fleet(command, 5, BOTH | {"west": None})
    screens = [first_screen(f"reports/latest/clusters/{name}/index.html") for name in BOTH]
    assert ["Complete snapshot" in screen for screen in screens] == [True, False]


@pytest.mark.parametrize("blind", [["copy"], ["east"], ["copy", "east"]])
def test_its_nodes_reveal_a_duplicate_whose_namespaces_are_not_read(command, blind):
    twins = {name: EAST[name in blind :] for name in ("east", "copy")}
    other = [node("other"), pod("job", node="other", requests={"cpu": "2"})]
    for minute in (0, 5):
        assert run_fleet(command, minute, twins | {"other": other}, clusters_at_once=1).status == 3
        assert "It is the same cluster as east" in first_screen()
        assert json_file("reports/latest/report.json")["totals"]["cpu_request_cores"] == 3


def test_a_name_passes_to_a_new_cluster_once_the_old_one_is_retired(command):
    run_fleet(command, 0, {"prod": EAST})
    handed_over = {"old": EAST, "prod": WEST}
    run_fleet(command, 5, handed_over, clusters_at_once=1)
    command("retire", "--cluster", "prod")
    assert run_fleet(command, 10, handed_over, clusters_at_once=1).status == 0
    hours = "SELECT cluster, ROUND(SUM(cpu_core_hours) * 60) FROM pod_lifetimes GROUP BY 1 ORDER BY 1"
    assert query(command, hours) == [("old", 10), ("prod", 0)]


def test_a_new_name_for_an_old_dump_is_explained(command):
    run_fleet(command, 0, BOTH)
    assert run_fleet(command, 0, {"east": EAST, "renamed": WEST}).status == 3
    assert "The history knows it as west" in first_screen()
    assert run_fleet(command, 5, {"east": EAST, "renamed": WEST}).status == 0
    assert list(statuses()) == ["east", "renamed"]


def test_a_writer_may_rename_its_cluster_while_the_reporter_runs(command):
    run_fleet(command, 0, BOTH, step="snapshot")

    def rename_west(cursor, _parameters):
        cursor.execute("UPDATE census_clusters SET name = 'sunset' WHERE name = 'west'")

    with before_sql("DELETE FROM census_node_samples", rename_west):  # East is pruned first.
        assert command("report", "--at", stamp(minutes(1))).status == 0
    assert list(statuses()) == ["east", "sunset"]


def test_a_bug_that_one_cluster_meets_costs_the_others_nothing(command):
    def fail_for_west(_cursor, parameters):
        if "west" in parameters:
            raise KeyError("a secret")

    with before_sql("INSERT INTO census_clusters", fail_for_west):
        assert run_fleet(command, 0, BOTH).status == 3
    assert "unexpected KeyError" in first_screen()
    assert "a secret" not in first_screen()


def test_clusters_that_were_missing_are_collected_last(command):
    run_fleet(command, 0, {"down": cluster("down"), "new": None, "up": EAST})
    run_fleet(command, 20, {"down": None, "new": None, "up": EAST})
    result = run_fleet(command, 25, {"down": cluster("down"), "new": WEST, "up": EAST}, clusters_at_once=1)
    stored = [message.split()[4] for message in result.messages() if message.startswith("Stored a snapshot")]
    assert (stored[0], sorted(stored[1:])) == ("up", ["down", "new"])


def test_one_unobserved_cluster_does_not_make_the_whole_week_unobserved(command, relay):
    mail = {"mail_from": SENDER, "mail_to": LEAD, "periods": "week"}
    mail |= {name: str(value) for name, value in relay.settings.items()}
    for minute in (WEEK_END - 5, WEEK_END):
        run_fleet(command, minute, BOTH, filtered=["west"], **mail)
    [message] = relay.messages
    assert message["Subject"].endswith("(partly observed)")
