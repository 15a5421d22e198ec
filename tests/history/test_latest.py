import gc
import weakref

import pytest

from report.history import sql
from report.history.latest_cache import load_latest, load_latest_without_pods
from report.pipeline.plan import store_options
from report.pipeline.store import store_census
from report.settings import Settings
from tests.support.builders import pod
from tests.support.pages import busy_objects
from tests.support.readings import census_of


@pytest.mark.parametrize("pod_count", [0, 1, 2, 5])
def test_the_newest_tables_come_back_as_they_were_stored_in_pieces(history, monkeypatch, pod_count):
    monkeypatch.setattr(sql, "_BATCH", 2)
    stored = history.snapshot(0, *(pod(f"pod-{number}") for number in range(pod_count)))

    with history.database.read_transaction() as connection:
        assert load_latest(connection, stored.cluster.id) == stored.present
        outline = load_latest_without_pods(connection, stored.cluster.id)
    assert (outline.pods, outline.totals) == ([], stored.present.totals)
    assert len(stored.present.pods) == pod_count


def test_a_stored_census_is_freed_without_the_garbage_collector(history):
    """The job collects rarely, and one process may read many clusters."""
    gc.disable()
    try:
        census = census_of(busy_objects())
        reading = weakref.ref(census.inventory)
        store_census(history.database, census, store_options(Settings()))
        del census
        assert reading() is None
    finally:
        gc.enable()
