"""Our results against those that were recorded from kube-scheduler 1.34.3."""

from collections import defaultdict

import pytest

from report.tables.snapshot.headroom import build_scheduling_tables
from tests.scheduling.objects import fit
from tests.support.inventories import case, census_of

CLUSTER = case("pending.json")["items"]
SHAPES = case("headroom.expected.json")["shapes"]


def reason_counts(objects):
    counts = defaultdict(dict)
    for row in build_scheduling_tables(census_of(objects), shapes={}).pending:
        counts[f"{row.namespace}/{row.pod}"] |= {row.reason: row.node_count} if row.reason else {}
    return counts


def test_each_pending_pod_has_the_schedulers_reason_counts():
    expected = {pod: recorded["nodes_rejected"] for pod, recorded in case("pending.expected.json").items()}
    assert reason_counts(CLUSTER) == expected


@pytest.mark.parametrize("recorded", case("random-clusters.json"))
def test_random_clusters_have_the_schedulers_reason_counts(recorded):
    assert reason_counts(recorded["cluster"]["items"]) == recorded["nodes_rejected"]


@pytest.mark.parametrize("name", SHAPES)
def test_as_many_copies_fit_as_the_scheduler_bound(name):
    expected = SHAPES[name]
    result = fit(expected["pod"], CLUSTER)
    assert (result.copies, result.exact) == (expected["fits"], True)
    if expected["per_node_is_unique"]:
        assert result.nodes.per_node == expected["per_node"]
