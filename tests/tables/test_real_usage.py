import pytest

from report.tables.snapshot import build_snapshot_report
from tests.support.billing import node_metrics, pod_metrics, team_pod
from tests.support.builders import minutes, node, pod, stamp
from tests.support.readings import census_of


def present(*objects):
    return build_snapshot_report(census_of([node(), *objects]), shapes={})


def test_small_amounts_are_added_before_any_rounding():
    found = present(team_pod("p"), pod_metrics("p", ("608u", "1Ki"), ("1500n", "1Ki")))

    assert (found.totals.cpu_usage_cores, found.totals.memory_usage_bytes) == (0.0006095, 2048)


def test_efficiency_compares_only_pods_with_both_metrics_and_a_request():
    pods = [team_pod("both", cpu=2), team_pod("unmeasured", cpu=50), pod("no-request")]
    found = present(*pods, pod_metrics("both", ("500m", "1Gi")), pod_metrics("no-request", ("3", "1Gi")))

    for row in (found.totals, found.namespaces[0]):
        assert (row.cpu_usage_cores, row.cpu_efficiency, row.cpu_unused_cores) == (3.5, 0.25, 1.5)
        assert row.measured_pod_count == 2
    assert [(row.cpu_usage_cores, row.cpu_efficiency, row.cpu_unused_cores) for row in found.workloads] == [
        (0.5, 0.25, 1.5),
        (3, None, None),
        (None, None, None),
    ]


def test_a_nodes_usage_is_its_own_and_its_efficiency_its_pods():
    [row] = present(team_pod("p"), pod_metrics("p", ("2", "1Gi")), node_metrics("node-a", "3", "4Gi")).nodes

    assert (row.cpu_usage_cores, row.cpu_usage_fraction, row.cpu_efficiency, row.memory_efficiency) == (
        3,
        0.75,
        2,
        0.25,
    )


UNKNOWN = {
    "no metrics": [team_pod("p")],
    "of a pod that is not listed": [
        team_pod("p"),
        pod_metrics("gone", ("1", "1Gi")),
        node_metrics("gone", "1", "1"),
    ],
    "of a namesake in another namespace": [team_pod("p"), pod_metrics("p", ("1", "1Gi"), namespace="other")],
    "of a finished pod": [team_pod("p", finished=minutes(0)), pod_metrics("p", ("1", "1Gi"))],
    "without containers": [team_pod("p"), pod_metrics("p")],
    "from before the pod was made": [
        team_pod("p", metadata={"creationTimestamp": stamp(minutes(0))}),
        pod_metrics("p", ("1", "1Gi"), at=minutes(-1)),
    ],
}


@pytest.mark.parametrize("objects", UNKNOWN.values(), ids=UNKNOWN)
def test_usage_is_unknown_not_zero(objects):
    found = present(*objects)

    assert found.complete
    assert (
        found.totals.cpu_usage_cores is found.totals.cpu_efficiency is found.nodes[0].cpu_usage_cores is None
    )


def test_an_unreadable_amount_loses_only_its_own_pods_usage():
    found = present(
        team_pod("p"), team_pod("q"), pod_metrics("p", ("lots", "1Gi")), pod_metrics("q", ("1", "1Gi"))
    )

    assert (found.totals.cpu_usage_cores, found.totals.pod_count, found.complete) == (1, 2, False)
    assert "PodMetrics default/p" in found.notices[0].message
