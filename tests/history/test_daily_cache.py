"""A day's figures are cached from one period's report to the next, but never past a change."""

from report.history.write import retire_cluster
from tests.support.builders import pod

SERVICE = pod("service", requests={"cpu": "1"})


def core_minutes(history, first, last):
    return round(history.usage(first, last).totals.cpu_core_hours * 60, 6)


def test_other_bounds_and_a_newer_snapshot_are_not_served_from_the_cache(history):
    history.snapshot_series(0, 10, SERVICE)
    with history.database.one_connection():
        ranges = ((0, 60), (0, 5), (8, 60), (0, 60))
        assert [core_minutes(history, *bounds) for bounds in ranges] == [10, 5, 2, 10]
        history.snapshot(15, SERVICE)
        assert core_minutes(history, 0, 60) == 15


def test_retiring_the_cluster_invalidates_the_cache(history):
    history.snapshot_series(0, 10, SERVICE)
    history.snapshot(15, SERVICE, whole=False)
    with history.database.one_connection():
        assert core_minutes(history, 0, 60) == 10
        history.database.write_transaction(lambda connection: retire_cluster(connection, "test"))
        assert core_minutes(history, 0, 60) == 15
