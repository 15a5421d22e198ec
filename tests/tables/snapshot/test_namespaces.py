"""`namespaces.csv` and `quotas.csv`."""

import pytest

from report.tables.snapshot.namespaces import namespace_rows, quota_rows
from tests.support.builders import namespace, node, pod, quota
from tests.support.inventories import census_of

GIB = 1024**3
PODS = [
    node(),
    pod("held", requests={"cpu": "1500m", "memory": "1Gi", "nvidia.com/gpu": "1"}, limits={"cpu": "3"}),
    pod("waiting", node=None, requests={"cpu": "2", "memory": "4Gi"}),
    pod("done", phase="Succeeded", requests={"cpu": "50"}),
]


def test_held_and_pending_are_separate_and_add_up_to_committed():
    [row] = namespace_rows(census_of(PODS))

    assert (row.pod_count, row.size.cpu_request_cores, row.size.memory_request_bytes) == (1, 1.5, GIB)
    assert (row.pending_pod_count, row.pending_cpu_cores, row.pending_memory_bytes) == (1, 2, 4 * GIB)
    assert (row.unlaunched_cpu_cores, row.committed_cpu_cores, row.committed_memory_bytes) == (
        0,
        3.5,
        5 * GIB,
    )


def test_committed_is_unknown_when_the_spark_crs_were_not_read():
    [row] = namespace_rows(census_of(PODS, unread=["sparkapplications"]))

    assert (row.size.cpu_request_cores, row.unlaunched_cpu_cores, row.committed_cpu_cores) == (
        1.5,
        None,
        None,
    )


def test_a_namespace_without_pods_holds_nothing():
    [row] = namespace_rows(census_of([namespace("idle")]))

    assert (row.namespace, row.pod_count, row.size.cpu_request_cores) == ("idle", 0, 0)


@pytest.mark.parametrize(
    ("key", "hard", "expected"),
    [
        ("cpu", "4500m", ("cores", 4.5, 1.5, 2)),
        ("requests.cpu", "4", ("cores", 4, 1.5, 2)),
        ("limits.cpu", "8", ("cores", 8, 3, 0)),
        ("memory", "8Gi", ("bytes", 8 * GIB, GIB, 4 * GIB)),
        ("requests.nvidia.com/gpu", "2", ("count", 2, 1, 0)),
        ("pods", "1k", ("count", 1000, 1, 1)),
        ("requests.storage", "1Gi", ("bytes", GIB, None, None)),
        ("count/secrets", "5", ("count", 5, None, None)),
    ],
)
def test_a_quota_row_shows_what_is_held_and_pending(key, hard, expected):
    [row] = quota_rows(census_of([*PODS, quota("team", hard={key: hard})]))

    assert (row.unit, row.hard, row.held, row.pending) == expected
    assert (row.used, row.used_fraction) == (None, None)


def test_a_scoped_quota_shows_its_scope_and_only_the_controllers_figure():
    selector = {
        "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high", "top"]}]
    }
    scoped = quota(
        "vip",
        hard={"cpu": "2"},
        used={"cpu": "500m"},
        spec={"scopes": ["NotBestEffort"], "scopeSelector": selector},
    )
    [row] = quota_rows(census_of([*PODS, scoped]))

    assert row.scope == "NotBestEffort and PriorityClass In (high, top)"
    assert (row.used, row.used_fraction, row.held) == (0.5, 0.25, None)
