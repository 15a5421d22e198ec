"""The latest snapshot report. `formats/test_latest_payload.py` checks those of earlier releases."""

import gc
import weakref

import pytest
from msgspec.structs import replace

from report.history.latest_cache import load_latest, load_latest_without_pods, store_latest
from report.history.sql import BATCH_SIZE
from report.pipeline.plan import store_options
from report.pipeline.store import store_census
from report.settings import Settings
from tests.support.builders import pod
from tests.support.inventories import census_of
from tests.support.pages import busy_objects


@pytest.mark.parametrize("pod_count", [0, 1, BATCH_SIZE, 2 * BATCH_SIZE + 1])
def test_the_report_comes_back_as_it_was_stored_however_many_batches_its_pods_fill(history, pod_count):
    stored = history.snapshot(0, pod("service"))
    cluster_id, [row] = stored.cluster.id, stored.report.pods
    report = replace(stored.report, pods=[replace(row, pod=f"pod-{number}") for number in range(pod_count)])
    with history.database.read_transaction() as connection:
        assert load_latest(connection, cluster_id) == stored.report
    history.database.write_transaction(lambda connection: store_latest(connection, cluster_id, report))

    with history.database.read_transaction() as connection:
        assert load_latest(connection, cluster_id) == report
        assert load_latest_without_pods(connection, cluster_id) == replace(report, pods=[])


def test_a_stored_census_is_freed_without_the_garbage_collector(history):
    """The job collects garbage rarely, and one process may read many clusters."""
    gc.disable()
    try:
        census = census_of(busy_objects())
        inventory = weakref.ref(census.inventory)
        store_census(history.database, census, store_options(Settings()))
        del census
        assert inventory() is None
    finally:
        gc.enable()
