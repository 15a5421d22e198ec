"""`headroom.csv` and `fits.csv`."""

from types import SimpleNamespace

import msgspec
import pytest

from report.render.html import render_template
from report.scheduling.pod_shape import NamedShape, NamedToleration
from report.tables.snapshot.headroom import SchedulingTables, build_scheduling_tables
from tests.scheduling.objects import CLAIM, GIB, NO_SCHEDULE, VIRTUAL, bound, host, nominated
from tests.support.builders import quota
from tests.support.inventories import case, census_of
from tests.workloads import objects as spark

CORE = {"core": NamedShape(requests={"cpu": "1"})}


def build_tables(objects, shapes=None, **fields):
    return build_scheduling_tables(census_of(objects, **fields), shapes=shapes or {})


def test_the_largest_pod_is_what_one_node_has_free():
    [pool] = build_tables(
        [host("a"), host("b"), bound("x", "a", "1", "12Gi"), bound("y", "b", "2", "2Gi")]
    ).pools
    assert (pool.cpu_free_cores, pool.memory_free_bytes, pool.limiting_resource) == (5, 18 * GIB, "memory")
    assert (pool.largest_pod_cpu_cores, pool.largest_pod_memory_bytes) == (3, 4 * GIB)
    assert (pool.largest_memory_pod_cpu_cores, pool.largest_memory_pod_memory_bytes) == (2, 14 * GIB)


STRANDED = {
    "nothing is full": (host("a"), bound("x", "a", "1", "1Gi"), 0, 0),
    "no memory": (host("a"), bound("x", "a", "1", "16Gi"), 3, 0),
    "next to no memory": (host("a"), bound("x", "a", "1", "16300Mi"), 3, 0),
    "no cpu": (host("a"), bound("x", "a", "4", "1Gi"), 0, 15 * GIB),
    "overfull": (host("a"), bound("x", "a", "6", "1Gi"), 0, 15 * GIB),
    "no pod slot": (host("a", pods="1"), bound("x", "a", "1", "1Gi"), 3, 15 * GIB),
}


@pytest.mark.parametrize(("node", "pod", "cores", "memory"), STRANDED.values(), ids=STRANDED)
def test_a_resource_is_stranded_on_a_node_that_ran_out_of_another(node, pod, cores, memory):
    [pool] = build_tables([node, pod]).pools
    assert (pool.cpu_stranded_cores, pool.memory_stranded_bytes) == (cores, memory)


OTHER_NODES = {
    "cordoned": ([host("b", spec={"unschedulable": True})], 2, 4),
    "not ready": ([host("b", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})], 2, 4),
    "leaving": (
        [host("b", spec={"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]})],
        2,
        4,
    ),
    "virtual": ([host("b", labels=VIRTUAL)], 1, 4),
    "with an unreadable pod": ([host("b"), bound("x", "b", "1K")], 2, 4),
    "promised": ([host("b"), nominated("b", "3")], 2, 5),
    "dedicated": ([host("b", spec=NO_SCHEDULE)], 2, 8),
}


@pytest.mark.parametrize(("others", "node_count", "cores"), OTHER_NODES.values(), ids=OTHER_NODES)
def test_only_open_nodes_add_to_a_pools_free_room(others, node_count, cores):
    [pool] = build_tables([host("a"), *others]).pools
    assert (pool.node_count, pool.cpu_free_cores) == (node_count, cores)


@pytest.mark.parametrize(("objects", "unread"), [([], ["pods"]), ([bound("x", "a", "1K")], [])])
def test_unknown_room_is_not_zero_or_empty(objects, unread):
    tables = build_tables([host("a"), *objects], CORE, unread=unread)
    [pool], [fit] = tables.pools, tables.fits
    assert (pool.cpu_free_cores, pool.largest_pod_cpu_cores, fit.fits, fit.cluster_fits) == (None,) * 4


def test_a_named_shape_is_counted_in_each_pool_that_is_open_to_it():
    nodes = [
        host("a", labels={"pool": "general"}),
        host("b", "8", pods="3", labels={"pool": "ml"}, spec=NO_SCHEDULE),
    ]
    shapes = CORE | {
        "ml": NamedShape(
            requests={"cpu": "2"}, tolerations=(NamedToleration(key="team", value="ml"),), namespace="ml"
        ),
        "none": NamedShape(requests={"cpu": "1"}, node_selector={"pool": "arm"}),
    }
    quotas = [
        quota("q", namespace=name, hard={"pods": "1"}, used={"pods": "0"}) for name in ("ml", "default")
    ]
    rows = build_tables([*nodes, *quotas], shapes).fits
    assert [(row.name, row.pool, row.fits, row.limited_by, row.cluster_fits) for row in rows] == [
        ("core", "general", 4, "Insufficient cpu", 4),
        ("none", None, 0, "no node has the label pool=arm", 0),
        ("ml", "general", 2, "Insufficient cpu", 1),
        ("ml", "ml", 3, "Too many pods", 1),
    ]
    by_quota = "quota q has 0 left under pods; the next needs 1"
    assert [row.limiting_quota for row in rows] == [None, None, by_quota, by_quota]


def test_executors_are_counted_for_running_and_scheduled_applications_only():
    objects = [
        host("node-a", "8"),
        spark.application("etl"),
        spark.driver("etl"),
        spark.executor(1, "etl", requests={"cpu": "3"}),  # A webhook made it larger than declared.
        spark.application("new", state=None),
        spark.application("bad", state=None, executor={"memory": "junk"}),
        spark.application("done", "COMPLETED"),
        spark.schedule("nightly", template={"executor": {"cores": 2}}),
        spark.schedule("paused", suspend=True),
    ]
    assert [(row.kind, row.name, row.fits) for row in build_tables(objects).fits] == [
        ("spark", "bad", None),
        ("spark", "etl", 1),
        ("spark", "new", 4),
        ("spark_schedule", "nightly", 2),
    ]


def test_the_count_of_an_executor_with_a_volume_claim_is_an_upper_bound():
    tables = build_tables([host("node-a"), spark.executor(1, spec=CLAIM)])
    [row] = tables.fits
    assert (row.fits, row.fits_on_nodes, row.cluster_fits, row.exact) == (None, 3, None, False)
    assert "at most 3" in render_template(
        "sections/headroom.html", snapshot=SimpleNamespace(scheduling=tables)
    )


def test_equal_applications_count_as_one_shape_and_those_beyond_the_limit_are_named():
    alike = [spark.application(name, state=None, metadata={"namespace": name}) for name in "xy"]
    census = census_of([host("a"), spark.application("odd", state=None, executor={"cores": 2}), *alike])
    tables = build_scheduling_tables(census, shapes={}, max_fit_shapes=1)
    assert [row.name for row in tables.fits] == ["x", "y"]
    assert [(notice.code, "default/odd" in notice.message) for notice in tables.notices] == [
        ("headroom_left_out", True)
    ]


def test_a_dump_that_is_not_whole_gives_a_note():
    assert [notice.code for notice in build_tables([host("a")], whole=False).notices] == [
        "headroom_qualified"
    ]


def test_the_tables_survive_being_stored():
    tables = build_tables(case("pending.json")["items"], CORE)
    stored = msgspec.json.decode(msgspec.json.encode(tables), type=SchedulingTables)
    assert stored == tables
    assert "2.9 cores, 4.88 GiB" in render_template(
        "sections/headroom.html", snapshot=SimpleNamespace(scheduling=stored)
    )
