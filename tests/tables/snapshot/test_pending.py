"""`pending.csv`, its notices and its section of the page."""

from types import SimpleNamespace

from report.render.html import render_template
from report.tables.snapshot.headroom import build_scheduling_tables
from tests.scheduling.objects import NO_SCHEDULE, host, waiting
from tests.support.builders import minutes, stamp
from tests.support.inventories import census_of
from tests.workloads import objects as spark


def build_tables(objects, **fields):
    return build_scheduling_tables(census_of(objects, **fields), shapes={})


def section(tables):
    return render_template("sections/pending.html", snapshot=SimpleNamespace(scheduling=tables))


def created_minutes_ago(age):
    return {"creationTimestamp": stamp(minutes(-age))}


def executors(*ages):
    return [
        spark.executor(number, node=None, requests={"cpu": "5"}, metadata=created_minutes_ago(age))
        for number, age in enumerate(ages)
    ]


def test_a_pod_has_a_row_for_each_reason_and_one_if_it_has_none():
    rows = build_tables(
        [host("a"), host("b", spec=NO_SCHEDULE), waiting("big", "5"), waiting("small")]
    ).pending
    assert [(row.pod, row.cause, row.reason, row.node_count, row.waited_seconds) for row in rows] == [
        ("big", "never_fits", "Insufficient cpu", 1, None),
        ("big", "never_fits", "node(s) had untolerated taint(s)", 1, None),
        ("small", "fits_now", None, None, None),
    ]


def test_pods_are_grouped_by_workload_and_cause_with_the_longest_wait_first():
    groups = build_tables(
        [host("a"), waiting("alone", metadata=created_minutes_ago(3)), *executors(2, 20)]
    ).pending_groups
    assert [
        (row.workload, row.pod_count, row.longest_wait_seconds, row.pending_cpu_cores) for row in groups
    ] == [
        ("etl", 2, 1200, 10),
        ("alone", 1, 180, 1),
    ]


def test_only_pods_pending_for_15_minutes_give_a_warning():
    assert build_tables([host("a"), *executors(1, 14)]).notices == []
    [notice] = build_tables([host("a"), *executors(1, 15, 90)]).notices
    assert (notice.level, notice.code) == ("warning", "long_pending")
    assert notice.message.startswith(
        "2 pods pending for 15 min or more (2 never_fits). Longest, at 1 h 30 min"
    )


def test_a_candidate_that_repeats_another_pod_is_listed_but_is_no_demand():
    source = waiting("job")
    candidates = [spark.delegate(source, suffix, node=None) for suffix in ("aaaaa", "bbbbb")]
    tables = build_tables([host("a"), *candidates])
    assert sorted(row.is_demand for row in tables.pending) == [False, True]
    assert sum(row.pending_cpu_cores for row in tables.pending_groups) == 1


def test_pods_beyond_the_limit_on_shapes_give_a_note():
    census = census_of([host("a"), waiting("x", "1"), waiting("y", "2")])
    [notice] = build_scheduling_tables(census, shapes={}, max_pending_shapes=1).notices
    assert (notice.code, "1 pending pod " in notice.message) == ("pending_left_out", True)


def test_the_page_shows_the_schedulers_message_as_text():
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "<b>0/1 nodes"}]}
    html = section(build_tables([host("a"), waiting(cpu="5", status=status)]))
    assert "Can never fit an existing node" in html
    assert "&lt;b&gt;0/1 nodes" in html


def test_the_page_distinguishes_unread_pods_from_no_pending_pods():
    assert "No pod is pending." in section(build_tables([]))
    assert "Pods were not read." in section(build_tables([], unread=["pods"]))
