"""Stopped machines and shared GPUs over time."""

import pytest

from tests.support.billing import machine, priced, team_pod
from tests.support.builders import minutes, node

# These rules are in Python, so one database is enough.
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
SLICED = node(labels={"nvidia.com/gpu.replicas": "10"}, allocatable={"cpu": "8", "nvidia.com/gpu": "10"})
SHUT_DOWN = {"taints": [{"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}]}


def test_a_machine_and_its_pods_cost_nothing_while_it_is_stopped(history):
    history.settings = priced(60)  # That is 1 a minute, of which the pod's part is a quarter.
    agent = team_pod("agent", "platform")
    history.snapshot_series(0, 10, agent, nodes=[machine()], step=10)
    history.snapshot_series(20, 30, agent, nodes=[machine(spec=SHUT_DOWN)], step=10)
    history.snapshot_series(40, 50, agent, nodes=[machine()], step=10)

    costs = history.rows("SELECT team, total_cost, fully_priced FROM daily_chargeback")

    assert sorted(costs) == [("(idle)", pytest.approx(22.5), True), ("platform", pytest.approx(7.5), True)]


@on_sqlite
def test_a_pod_whose_node_has_gone_has_the_share_that_it_would_have_on_the_others(history):
    history.snapshot(0, nodes=[SLICED])
    history.snapshot(
        10, team_pod("job", gpus=1, node="gone", started=minutes(2), finished=minutes(8)), nodes=[SLICED]
    )

    assert history.rows("SELECT gpu_request, gpu_hours FROM pod_lifetimes") == [(1, pytest.approx(0.01))]


@on_sqlite
def test_a_pod_keeps_its_share_while_nodes_cannot_be_listed(history):
    job = team_pod("job", gpus=1)
    for minute, unread in ((0, []), (15, ["nodes"]), (30, [])):
        history.snapshot(minute, job, nodes=[SLICED], unread=unread)

    assert history.rows("SELECT gpu_hours FROM pod_lifetimes") == [(pytest.approx(0.05),)]


def test_a_pod_whose_claims_no_snapshot_saw_is_unpriced(history):
    history.settings = priced(60)
    nodes = [machine(labels={"nvidia.com/gpu.count": "1"})]
    times = {"started": minutes(2), "finished": minutes(8)}
    pods = [
        team_pod("train", "ml", spec={"resourceClaims": [{"name": "gpu"}]}, **times),
        team_pod("web", "shop"),
    ]
    history.snapshot(0, nodes=nodes)
    history.snapshot(10, *pods, nodes=nodes)

    lines = history.rows("SELECT team, total_cost, fully_priced FROM daily_chargeback ORDER BY team")

    assert ("ml", None, False) in lines
    assert sum(cost or 0 for _, cost, _ in lines) == pytest.approx(10)
    assert [row.kind for row in history.usage(0, 10).unpriced] == ["claims"]
