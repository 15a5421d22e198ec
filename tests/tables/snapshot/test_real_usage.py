"""The columns of real usage and efficiency."""

import pytest

from report.tables.snapshot import build_snapshot_report
from tests.support.billing import node_metrics, pod_metrics, team_pod
from tests.support.builders import minutes, node, pod, stamp
from tests.support.inventories import census_of


def build_report(*objects):
    return build_snapshot_report(census_of([node(), *objects]), shapes={})


def test_small_amounts_are_added_before_any_rounding():
    report = build_report(team_pod("p"), pod_metrics("p", ("608u", "1Ki"), ("1500n", "1Ki")))

    assert (report.totals.cpu_usage_cores, report.totals.memory_usage_bytes) == (0.0006095, 2048)


def test_efficiency_compares_only_pods_with_both_metrics_and_a_request():
    pods = [team_pod("both", cpu=2), team_pod("unmeasured", cpu=50), pod("no-request")]
    report = build_report(
        *pods, pod_metrics("both", ("500m", "1Gi")), pod_metrics("no-request", ("3", "1Gi"))
    )

    for row in (report.totals, report.namespaces[0]):
        assert (row.cpu_usage_cores, row.cpu_efficiency, row.cpu_unused_cores) == (3.5, 0.25, 1.5)
        assert row.measured_pod_count == 2
    assert [(row.cpu_usage_cores, row.cpu_efficiency, row.cpu_unused_cores) for row in report.workloads] == [
        (0.5, 0.25, 1.5),
        (3, None, None),
        (None, None, None),
    ]


def test_a_nodes_real_usage_is_from_its_own_metrics_and_its_efficiency_from_its_pods():
    [row] = build_report(
        team_pod("p"), pod_metrics("p", ("2", "1Gi")), node_metrics("node-a", "3", "4Gi")
    ).nodes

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
    "of a pod of the same name in another namespace": [
        team_pod("p"),
        pod_metrics("p", ("1", "1Gi"), namespace="other"),
    ],
    "of a finished pod": [team_pod("p", finished=minutes(0)), pod_metrics("p", ("1", "1Gi"))],
    "without containers": [team_pod("p"), pod_metrics("p")],
    "from before the pod was made": [
        team_pod("p", metadata={"creationTimestamp": stamp(minutes(0))}),
        pod_metrics("p", ("1", "1Gi"), at=minutes(-1)),
    ],
}


@pytest.mark.parametrize("objects", UNKNOWN.values(), ids=UNKNOWN)
def test_real_usage_without_valid_metrics_is_unknown_and_not_zero(objects):
    report = build_report(*objects)

    assert report.complete
    assert (
        report.totals.cpu_usage_cores
        is report.totals.cpu_efficiency
        is report.nodes[0].cpu_usage_cores
        is None
    )


def test_an_unreadable_amount_loses_only_its_own_pods_usage():
    report = build_report(
        team_pod("p"), team_pod("q"), pod_metrics("p", ("lots", "1Gi")), pod_metrics("q", ("1", "1Gi"))
    )

    assert (report.totals.cpu_usage_cores, report.totals.pod_count, report.complete) == (1, 2, False)
    assert "PodMetrics default/p" in report.notices[0].message
