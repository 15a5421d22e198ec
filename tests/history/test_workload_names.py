"""Overrides with patterns and former names, EMR's late names, and the warning about a workload for each run."""

from report.findings import period_findings
from report.history import schema
from tests.support.builders import pod
from tests.workloads.objects import labelled, owner

TEAMS = "SELECT namespace, workload, team FROM daily_usage"
CORE = {"cpu": "1"}


def override(namespace, workload, team, **dates):
    return {"namespace": namespace, "team": team, **({"workload": workload} if workload else {}), **dates}


def runner(suffix):
    name = f"linux-4xq9v-runner-{suffix}"
    labels = {"actions.github.com/scale-set-name": "linux"}
    return labelled(name, labels, owners=[owner("EphemeralRunner", name)], requests=CORE)


def test_the_most_specific_override_wins_in_the_past_and_for_new_names(history):
    old = [
        pod(name, namespace=space, requests=CORE)
        for space, name in (("ml-a", "web"), ("ml-b", "web"), ("ml-a", "etl_1"), ("shop", "web"))
    ]
    new = [pod(name, namespace="ml-c", requests=CORE) for name in ("web", "etl_2", "etlx3", "etl_big")]
    history.snapshot_series(0, 5, *old)
    history.settings["team_aliases"] = [{"alias": "data", "team": "insight"}]
    history.settings["team_overrides"] = [
        override("m*", "", "other"),
        override("ml-?", "", "ml"),
        override("ml-b", "", "b"),
        override("*", "etl_*", "data"),
        override("ml-*", "etl_big", "big"),
    ]
    history.snapshot(10, *old)
    history.snapshot(15, *new)
    report = history.snapshot(20, *old, *new).report

    expected = {
        ("ml-a", "web", "ml"),
        ("ml-b", "web", "b"),
        ("ml-a", "etl_1", "insight"),
        ("shop", "web", "unowned"),
        ("ml-c", "web", "ml"),
        ("ml-c", "etl_2", "insight"),
        ("ml-c", "etlx3", "ml"),
        ("ml-c", "etl_big", "big"),
    }
    assert set(history.rows(TEAMS)) == expected
    assert {(row.namespace, row.workload, row.team) for row in report.workloads} == expected
    assert set(history.rows("SELECT namespace, team FROM namespace_history WHERE namespace LIKE 'ml%'")) == {
        ("ml-a", "ml"),
        ("ml-b", "b"),
        ("ml-c", "ml"),
    }
    assert "unmatched_override" not in {notice.code for notice in history.usage(0, 20).notices}

    history.settings["team_overrides"] = [override("none-*", "", "ml")]
    history.snapshot(25, *old)
    assert {team for *_, team in history.rows(TEAMS)} == {"unowned"}
    assert "unmatched_override" in {notice.code for notice in history.usage(0, 25).notices}


def test_a_dated_pattern_gives_way_to_the_namespace_when_it_ends(history):
    history.settings["team_overrides"] = [
        override("default", "", "shop"),
        override("default", "w*", "web", valid_until="2026-03-03"),
    ]
    history.snapshot_series(715, 725, pod("web", requests=CORE))
    assert history.rows("SELECT day, team FROM daily_usage ORDER BY day") == [
        ("2026-03-02", "web"),
        ("2026-03-03", "shop"),
    ]


def test_an_override_for_the_name_of_a_whole_vcluster_applies_to_each_of_its_workloads(history):
    def hosted(name):
        labels = {"vcluster.loft.sh/managed-by": "dev"}
        return labelled(f"{name}-0-x-shop-x-dev", labels, owners=[owner("Service", "dev")], requests=CORE)

    history.snapshot_series(0, 5, hosted("db"))
    history.settings["team_overrides"] = [
        override("default", "dev", "qa"),
        override("default", "dev/shop/mq", "ops"),
    ]
    history.snapshot(10, hosted("web"), hosted("mq"))
    report = history.snapshot(15, hosted("web"), hosted("mq")).report

    assert {row[1:] for row in history.rows(TEAMS)} == {
        ("dev/shop/db", "qa"),
        ("dev/shop/web", "qa"),
        ("dev/shop/mq", "ops"),
    }
    assert [row.team for row in report.pods] == ["ops", "qa"]
    assert "unmatched_override" not in {notice.code for notice in history.usage(0, 15).notices}


def test_the_former_name_of_one_run_is_stored_only_if_an_override_has_it(history):
    history.settings["team_overrides"] = [override("default", "linux-4xq9v-runner-x7k2p", "qa")]
    history.snapshot(0)
    history.snapshot_series(5, 10, *map(runner, ("x7k2p", "b9q4z", "m2w8d")))

    assert history.rows("SELECT workload, team, COUNT(*) FROM pod_lifetimes GROUP BY 1, 2 ORDER BY 2") == [
        ("linux", "qa", 1),
        ("linux", "unowned", 2),
    ]
    with history.database.read_transaction() as connection:
        assert len(connection.execute(schema.owners.select()).all()) == 2


def test_all_pods_of_an_emr_job_take_its_executors_name_and_keep_their_overrides(history):
    history.settings["team_overrides"] = [
        override("default", "spark-0000abc", "ml"),
        override("default", "0000abc", "ops"),
    ]
    job = {"emr-containers.amazonaws.com/job.id": "0000abc"}
    spark = job | {"spark-app-selector": "spark-0000abc"}
    component = {"emr-containers.amazonaws.com/component": "job.submitter"}
    submitter = labelled("0000abc-x7k2p", job | component, requests=CORE)
    driver = labelled("spark-0000abc-driver", spark | {"spark-role": "driver"}, requests=CORE)
    executor = labelled("sales-bba38cfa96905632-exec-1", spark | {"spark-role": "executor"}, requests=CORE)
    stages = [
        [submitter],
        [submitter, driver],
        [submitter, driver, executor],
        [submitter, driver],
        [submitter],
    ]
    reports = [history.snapshot(5 * step, *pods).report for step, pods in enumerate([[], *stages])]

    assert history.rows("SELECT DISTINCT workload, run_id FROM pod_lifetimes") == [("sales", "spark-0000abc")]
    assert history.rows("SELECT workload FROM spark_runs") == [("sales",)]
    teams = [("driver", "ml"), ("executor", "ml"), ("submitter", "ops")]
    assert history.rows("SELECT role, team FROM pod_lifetimes ORDER BY role") == teams
    assert sorted((row.role, row.team) for row in reports[3].pods) == teams


def test_a_namespace_that_keeps_making_workloads_gets_a_warning_but_one_that_grows_does_not(history):
    reports = []

    def warnings(step):
        runs = [pod(f"build{step}x{number}", namespace="ci") for number in range(12)]
        services = [pod(f"service{number}", namespace="shop") for number in range(20 * step)]
        tasks = [
            labelled(f"{dag}{step}", {"dag_id": dag, "task_id": "x" * (step + 1)}) for dag in "abcdefghijkl"
        ]
        reports.append(history.snapshot(5 * step, *runs, *services, *tasks).report)
        return [notice.message for notice in reports[-1].notices if notice.code == "workload_per_run"]

    assert [warnings(step) for step in range(3)] == [[], [], []]
    [message] = warnings(3)
    assert message.startswith("The namespace ci keeps making new workloads: 36 names")
    assert "`workload_labels`" in message
    assert "The same goes for" not in message
    findings = period_findings(history.usage(0, 15), "test", reports[-1])
    [finding] = [finding for finding in findings if finding.code == "workload_per_run"]
    assert f"{finding.evidence} {finding.action}".endswith(message)
    assert finding.action.startswith("If they are runs")
