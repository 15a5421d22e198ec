"""Teams over time. Times are minutes after noon on 2 March."""

from tests.support.billing import labelled, team_pod
from tests.support.builders import namespace
from tests.support.history import DAY
from tests.support.spark import application, driver, executor

OWNED = namespace("default", labels={"team": "data"})
BY_DAY = "SELECT day, team, SUM(cpu_core_hours) FROM daily_usage GROUP BY day, team ORDER BY day, team"


def team_hours(usage):
    return {row.team: row.hours.cpu_core_hours for row in usage.teams}


def test_a_new_label_counts_from_when_it_was_seen(history):
    history.snapshot(0, team_pod("p"), OWNED)
    history.snapshot_series(60, 120, team_pod("p", "web"), OWNED, step=60)

    assert team_hours(history.usage(0, 120)) == {"data": 0.5, "web": 1.5}


def test_unread_namespaces_split_no_lifetime_and_new_pods_keep_their_team(history):
    history.snapshot(0, team_pod("old"), OWNED)
    stored = history.snapshot(5, team_pod("old"), team_pod("new"), unread=["namespaces"])
    history.snapshot(10, team_pod("old"), team_pod("new"), OWNED)

    assert history.rows("SELECT pod, team FROM pod_lifetimes ORDER BY pod") == [
        ("new", "data"),
        ("old", "data"),
    ]
    assert [row.team for row in stored.report.teams] == ["data"]


def test_a_namespace_that_loses_its_label_is_unowned(history):
    history.snapshot(0, team_pod("p"), OWNED)
    history.snapshot(5, team_pod("p"), namespace("default"))
    history.snapshot(10, team_pod("p"), unread=["namespaces"])

    assert history.rows("SELECT team FROM pod_lifetimes ORDER BY started_at") == [("data",), ("unowned",)]


def test_dated_aliases_apply_to_sealed_days_and_can_be_removed(history):
    history.snapshot_series(0, 4 * DAY, team_pod("p", "dta"), step=4 * DAY)
    aliases = [
        {"alias": "dta", "team": "data"},
        {"alias": "data", "team": "insight", "valid_from": "2026-03-04"},
    ]
    history.settings = {"team_aliases": aliases}
    history.snapshot(4 * DAY + 60, team_pod("p", "dta"))
    history.settings = {}
    stored = history.snapshot(4 * DAY + 120, team_pod("p", "dta"))

    assert history.rows(BY_DAY)[1:3] == [("2026-03-03", "data", 24), ("2026-03-04", "insight", 24)]
    assert team_hours(history.usage(0, 5 * DAY)) == {"data": 36, "insight": 62}
    assert history.rows("SELECT team FROM pod_lifetimes") == [("insight",)] == [(stored.report.pods[0].team,)]

    history.settings = {"team_aliases": []}
    history.snapshot(4 * DAY + 180, team_pod("p", "dta"))
    assert team_hours(history.usage(0, 5 * DAY)) == {"dta": 99}


def test_sql_and_the_latest_snapshot_agree_that_a_workloads_override_beats_its_namespaces(history):
    history.settings = {
        "team_overrides": [
            {"namespace": "default", "team": "old"},
            {"namespace": "default", "workload": "special", "team": "web", "valid_until": "2026-03-03"},
        ],
        "team_aliases": [{"alias": "old", "team": "new"}],
    }
    pods = [team_pod("plain", "x"), team_pod("special", "x"), team_pod("other", "x", namespace="elsewhere")]
    first, second = (history.snapshot(minute, *pods).report for minute in (0, DAY))

    assert [row.team for row in first.pods] == ["new", "web", "x"]
    assert [row.team for row in second.pods] == ["new", "new", "x"]
    assert [row[1:] for row in history.rows(BY_DAY)] == [
        ("new", 12),
        ("web", 12),
        ("x", 12),
        ("new", 24),
        ("x", 12),
    ]
    assert history.rows("SELECT DISTINCT team FROM namespace_history WHERE namespace = 'default'") == [
        ("new",)
    ]


def test_estimated_executors_belong_to_the_team_that_their_cr_names(history):
    history.settings = {"team_aliases": [{"alias": "ml", "team": "science"}]}
    history.snapshot(0)
    resource = application(submitted=1, ended=4, states={1: "COMPLETED"}, executors=1)
    history.snapshot(5, labelled(resource, "ml"), labelled(driver(started=1, finished=4), "ml"))

    assert history.rows("SELECT role, team FROM pod_lifetimes ORDER BY role") == [
        ("driver", "science"),
        ("executor", "science"),
    ]
    assert history.rows("SELECT team FROM spark_runs") == [("science",)]


def test_a_run_keeps_its_team_when_its_labelled_driver_goes_first(history):
    history.snapshot(0, labelled(driver(started=0), "ml"), executor(1, started=0))
    history.snapshot(5, executor(1, started=0))

    assert history.rows("SELECT team FROM spark_runs") == [("ml",)]
