"""The data behind the charts. Times are minutes after noon on 2 March."""

import json

from report.history.latest_cache import load_latest_without_pods
from report.pipeline.latest import publish_latest
from report.pipeline.plan import report_options
from report.pipeline.publish import publish_due
from report.settings import Settings
from tests.support import spark
from tests.support.billing import node_metrics
from tests.support.builders import minutes, node, pod, quota
from tests.support.history import minute_of
from tests.support.pages import busy_objects, first_screen, section, visible_text


def web(cpu, namespace="shop"):
    return pod("web", namespace=namespace, requests={"cpu": cpu, "memory": "1Gi"}, started=minutes(-5))


def test_a_trend_is_the_mean_of_each_hours_snapshots_with_its_gaps(history):
    history.settings = {"interval": "30m"}
    history.snapshot(0, web("1"), quota("q", namespace="shop", hard={"cpu": "4"}, used={"cpu": "3"}))
    second = node("node-b", metadata={"creationTimestamp": "2026-03-02T12:20:00Z"})
    history.snapshot(30, web("1"), web("2", "brief"), nodes=[node(), second])
    history.snapshot(45, web("9"), whole=False)
    history.snapshot_series(60, 90, web("1"), step=30)
    history.snapshot_series(240, 300, web("3"), step=30)
    [trend] = history.usage(0, 300).trends
    assert [(minute_of(row.at), row.cpu_request_cores, row.cpu_allocatable_cores) for row in trend.rows] == [
        (15, 2, 6),
        (75, 1, 4),
        (255, 3, 4),
    ]
    assert [tuple(map(minute_of, gap)) for gap in trend.gaps] == [(90, 240)]
    assert trend.namespace_cores["shop"] == [1, 1, None, None, 3]
    assert trend.namespace_cores["brief"] == [1, 0, None, None, 0]
    assert {name: peak.fraction for name, peak in trend.quota_peaks.items()} == {"shop": 0.75}
    assert not trend.has_virtual_nodes


def test_unread_and_virtual_nodes_are_no_capacity(history):
    history.settings = {"interval": "1h"}
    history.snapshot(0, web("1"), unread=["nodes"])
    history.snapshot_series(
        60, 120, web("1"), step=60, nodes=[node(), node("v", labels={"type": "virtual-kubelet"})]
    )
    [trend] = history.usage(0, 120).trends
    assert [row.cpu_allocatable_cores for row in trend.rows] == [None, 4]
    assert trend.has_virtual_nodes


def test_the_latest_snapshot_can_be_loaded_without_its_pods(history):
    stored = history.snapshot(0, web("1"))
    with history.database.read_transaction() as connection:
        latest = load_latest_without_pods(connection, stored.cluster.id)
        assert load_latest_without_pods(connection, stored.cluster.id + 1) is None
    assert (latest.pods, latest.workloads) == ([], stored.report.workloads)


def test_published_pages_share_findings_and_the_latest_page_links_the_last_day(history, tmp_path):
    history.settings = {"interval": "6h"}
    options = report_options(Settings(**history.settings, output=tmp_path / "out"))
    storage = options.storage
    objects = [*busy_objects()[1:], spark.application("done", run="s2", submitted=400, ended=500)]
    for minute in (0, 360, 721):
        stored = history.snapshot(minute, *objects)
    publish_due(history.database, options)
    publish_latest(history.database, stored.result, options)

    day = json.loads(storage.read("day/2026-03-02/report.json"))
    assert "sick_nodes" in [finding["code"] for finding in day["findings"]]
    shown = first_screen(storage.read("day/2026-03-02/index.html").decode())
    assert [finding["title"] for finding in day["findings"] if finding["title"] not in shown] == []

    latest = storage.read("latest/index.html").decode()
    assert 'href="../day/2026-03-02/index.html"' in latest
    assert f"12 of 24 hours observed {day['totals']['cpu_core_hours']:.2f} core-hours" in first_screen(latest)
    assert "2 runs in the last 24 hours" in visible_text(section(latest, "spark"))


def test_real_usage_is_that_of_the_nodes_and_unknown_without_metrics(history):
    history.settings = {"interval": "30m"}
    history.snapshot(0, node_metrics("node-a", "1", "1Gi"))
    metrics = [node_metrics("node-a", "2", "1Gi"), node_metrics("node-b", "1", "1Gi")]
    history.snapshot(30, *metrics, nodes=[node(), node("node-b")])
    history.snapshot_series(60, 120, step=30)
    [trend] = history.usage(0, 120).trends
    assert [(row.cpu_used_cores, row.memory_used_bytes) for row in trend.rows] == [
        (2, 1.5 * 2**30),
        (None, None),
    ]


def test_snapshots_further_apart_than_an_hour_leave_no_gap(history):
    history.settings = {"interval": "2h"}
    history.snapshot_series(0, 240, web("1"), step=120)
    [trend] = history.usage(0, 240).trends
    assert (trend.gaps, trend.namespace_cores["shop"]) == ([], [1, 1, 1, 1])
