"""Work that Admiralty moved between the clusters of a fleet counts once."""

import pytest

from tests.support.builders import minutes, namespace, node, pod, stamp
from tests.support.command import csv_file, json_file
from tests.support.fleets import query, run_fleet
from tests.workloads.objects import ADMIRALTY, application, delegate, driver, executor, proxy, virtual_node

pytestmark = pytest.mark.slow

JOB = pod("job", requests={"cpu": "1500m", "memory": "1Gi"})
WAITING = delegate(JOB, node=None)


def fleet(**objects):
    common = [node(), virtual_node()]
    return {name: [namespace("kube-system", uid=name), *common, *extra] for name, extra in objects.items()}


def summed(file, column):
    return sum(float(row[column] or 0) for row in csv_file(f"reports/latest/{file}.csv"))


@pytest.mark.parametrize(
    ("source", "east", "held", "pending"),
    [
        pytest.param([proxy(JOB, None)], [WAITING], 0, 1.5, id="candidates in two targets wait as one pod"),
        pytest.param([], [WAITING], 0, 1.5, id="also when the source is not in the fleet"),
        pytest.param([proxy(JOB)], [delegate(JOB)], 1.5, 0, id="a candidate left behind is no demand"),
        pytest.param([proxy(JOB)], [], 0, 0, id="nor when the pod runs outside the fleet"),
        pytest.param([], [delegate(pod("other", requests={"cpu": "1"}), node=None)], 0, 2.5, id="two pods"),
    ],
)
def test_a_pod_is_pending_or_held_once(command, source, east, held, pending):
    crs = [application("done", "COMPLETED")]
    run_fleet(command, 0, fleet(source=source, east=[*east, *crs], west=[WAITING, *crs]))

    totals = json_file("reports/latest/report.json")["totals"]
    assert (totals["cpu_request_cores"], totals["pending_cpu_cores"]) == (held, pending)
    assert totals["cpu_allocatable_cores"] == 12
    for file in ("namespaces", "teams", "workloads"):
        assert summed(file, "pending_cpu_cores") == pending
        assert summed(file, "pending_pod_count") == totals["pending_pod_count"]
    assert summed("namespaces", "committed_cpu_cores") == held + pending
    demand = {
        (row["cluster"], row["pod"])
        for row in csv_file("reports/latest/pending.csv")
        if row["is_demand"] == "true"
    }
    assert len(demand) == totals["pending_pod_count"]
    assert json_file("reports/latest/clusters/west/report.json")["totals"]["pending_cpu_cores"] == 1.5


def test_a_candidate_counts_when_the_other_target_has_failed(command):
    run_fleet(command, 0, fleet(east=[WAITING], west=[WAITING]))
    run_fleet(command, 5, {"east": None} | fleet(west=[WAITING]))
    assert summed("namespaces", "pending_cpu_cores") == 1.5


@pytest.mark.parametrize(
    ("source", "east", "unlaunched"),
    [
        pytest.param([driver(), proxy(executor(1))], [delegate(executor(1))], 2, id="executors are sent"),
        pytest.param(
            [proxy(driver())], [delegate(driver()), executor(1), executor(2)], 1, id="the driver is"
        ),
        pytest.param([proxy(driver())], [delegate(driver()), executor(1, run="0")], 3, id="another run's"),
        pytest.param(
            [proxy(driver())], [delegate(driver()), *map(executor, range(5))], 0, id="more than all"
        ),
    ],
)
def test_an_executor_that_runs_elsewhere_is_not_unlaunched(command, source, east, unlaunched):
    run_fleet(command, 0, fleet(source=[application(instances=3), *source], east=east))
    assert (
        summed("namespaces", "unlaunched_cpu_cores") == summed("spark", "unlaunched_cpu_cores") == unlaunched
    )
    assert summed("namespaces", "unlaunched_memory_bytes") == unlaunched * 1408 * 2**20


@pytest.mark.parametrize("sent", ["driver", "executor"])
def test_executors_that_ran_elsewhere_are_not_estimated_at_the_source(command, sent):
    ran = {"started": minutes(1), "finished": minutes(4)}
    status = {
        "lastSubmissionAttemptTime": stamp(minutes(1)),
        "terminationTime": stamp(minutes(4)),
        "executorState": {"etl-1-exec-1": "COMPLETED"},
    }
    roles = {"executor": {"instances": 1}}
    roles[sent] = roles.get(sent, {}) | {"annotations": {ADMIRALTY + "elect": ""}}
    completed = application(state="COMPLETED", status=status, **roles)
    run_fleet(command, 0, fleet(source=[], east=[]))
    run_fleet(command, 5, fleet(source=[completed], east=[executor(1, **ran)]))
    executors = "SELECT cluster FROM pod_lifetimes WHERE pod LIKE '%-exec-%'"
    assert query(command, executors) == [("east",)]


@pytest.mark.parametrize("sent", ["driver", "executor"])
def test_executors_are_not_estimated_when_only_an_earlier_proxy_showed_the_offload(command, sent):
    """A webhook or a pod template file can ask Admiralty, and then the CR does not say so."""
    status = {"lastSubmissionAttemptTime": stamp(minutes(0)), "executorState": {"etl-1-exec-1": "COMPLETED"}}
    running = application(instances=1, status=status)
    completed = application(
        state="COMPLETED", instances=1, status=status | {"terminationTime": stamp(minutes(9))}
    )
    source, east = {
        "driver": ([proxy(driver())], [delegate(driver()), executor(1)]),
        "executor": ([driver(), proxy(executor(1))], [delegate(executor(1))]),
    }[sent]
    for minute in (0, 5):
        run_fleet(command, minute, fleet(source=[running, *source], east=east))
    run_fleet(command, 10, fleet(source=[completed, JOB], east=[JOB]))
    pods = "SELECT role, cluster FROM pod_lifetimes WHERE role IS NOT NULL ORDER BY role"
    assert query(command, pods) == [
        ("driver", "east" if sent == "driver" else "source"),
        ("executor", "east"),
    ]


@pytest.mark.parametrize("other", ["a-plain-one", "the-plain-one"])
@pytest.mark.parametrize("seen_before", [True, False])
def test_one_observation_of_a_proxy_is_enough_whatever_else_changes(command, other, seen_before):
    submitted = {"lastSubmissionAttemptTime": stamp(minutes(0))}
    status = submitted | {"executorState": {"etl-1-exec-1": "COMPLETED"}}
    early = [application(state="SUBMITTED", instances=1, status=submitted), driver()] if seen_before else []
    plain = [application(other, "SUBMITTED", status=submitted), driver(other)]
    run_fleet(command, 0, fleet(source=[*early, *plain], east=[JOB]))
    sent = [application(instances=1, status=status), driver(), proxy(executor(1))]
    plain = [application(other, status=submitted), driver(other)]
    assert run_fleet(command, 5, fleet(source=[*sent, *plain], east=[delegate(executor(1))])).status == 0
    completed = application(
        state="COMPLETED", instances=1, status=status | {"terminationTime": stamp(minutes(9))}
    )
    run_fleet(command, 10, fleet(source=[completed, JOB], east=[JOB]))
    assert query(command, "SELECT cluster FROM pod_lifetimes WHERE role = 'executor'") == [("east",)]


def test_hours_and_money_of_a_sent_pod_are_the_targets_alone(command):
    machine = {"node.kubernetes.io/instance-type": "m5.xlarge"}
    stand_in = virtual_node()
    stand_in["metadata"]["labels"] |= machine  # Admiralty copies the labels that the target's nodes share.
    clusters = {
        name: [namespace("kube-system", uid=name), node(labels=machine), *extra]
        for name, extra in {"source": [stand_in, proxy(JOB)], "east": [delegate(JOB)]}.items()
    }
    prices = {"currency": "USD", "prices": [{"instance_type": "m5.xlarge", "hourly": 1}]}
    for minute in (660, 720):
        run_fleet(command, minute, clusters, interval="1h", **prices)
    day = json_file("reports/day/2026-03-02/report.json")
    assert (day["totals"]["cpu_core_hours"], day["cost"]["total_cost"]) == (1.5, 2)
    for view in ("pod_lifetimes", "daily_usage"):
        assert query(command, f"SELECT cluster, cpu_core_hours FROM {view}") == [("east", 1.5)]
    assert query(command, "SELECT SUM(cpu_request_cores) FROM namespace_history") == [(2 * 1.5,)]
