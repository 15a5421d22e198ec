from statistics import mean

import pytest

from report.simulator.presets import build_sized_scenario
from tests.simulator.manifests import of_kind, simulate, uid, unfinished, watch

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("nodes", "workloads", "pods", "new_pods", "hours"),
    [(50, 300, 1500, 2000, 24), (500, 3000, 15000, 20000, 4.5)],
)
def test_sized_scenario_has_the_requested_size_and_churn(nodes, workloads, pods, new_pods, hours):
    scenario = build_sized_scenario(nodes=nodes, workloads=workloads, pods=pods, new_pods_per_day=new_pods)
    simulation = simulate(scenario, hours=hours)
    node_counts, pod_counts, seen, first = [], [], set(), None
    # Only executors vanish when they end, and they live longer than this step.
    for _, objects in watch(simulation, seconds=240):
        node_counts.append(len(of_kind(objects, "Node")))
        pod_counts.append(len(unfinished(objects)))
        seen.update(map(uid, of_kind(objects, "Pod")))
        first = first or len(seen)
    days = (len(pod_counts) - 1) * 240 / 86400
    assert mean(node_counts) == pytest.approx(nodes, rel=0.03)
    assert mean(pod_counts) == pytest.approx(pods, rel=0.02)
    assert (len(seen) - first) / days == pytest.approx(new_pods, rel=0.08)
    assert len(simulation.true_workload_hours(simulation.start, simulation.end)) == workloads


@pytest.mark.parametrize(
    ("nodes", "workloads", "pods", "new_pods"),
    [(3, 300, 1500, 2000), (50, 300, 200, 2000), (50, 300, 1500, 0), (50, 10, 1500, 2000)],
    ids=["too few nodes", "too few pods", "no churn", "too few workloads"],
)
def test_impossible_size_is_rejected(nodes, workloads, pods, new_pods):
    with pytest.raises(ValueError, match="workloads"):
        build_sized_scenario(nodes=nodes, workloads=workloads, pods=pods, new_pods_per_day=new_pods)
