import gc
import json
import sys

from report.render.files import render_latest_files
from report.render.fleet import FleetFiles
from report.tables.fleet import FleetReport, sum_totals
from report.tables.trends import RecentHistory
from tests.support.command import rows_of
from tests.support.pages import END, busy_objects, snapshot_report, trend


def test_a_fleets_files_have_the_rows_of_every_cluster_in_order():
    snapshots = [snapshot_report(busy_objects(name), cluster=name) for name in ("east", "west")]
    east, west = (dict(render_latest_files(snapshot)) for snapshot in snapshots)
    builder = FleetFiles()
    fleet = FleetReport(
        as_of=END,
        time_zone="UTC",
        statuses=[],
        snapshots=[builder.add(snapshot) for snapshot in snapshots],
        totals=sum_totals([snapshot.totals for snapshot in snapshots]),
        findings=[],
        notices=[],
    )
    files = dict(builder.finish(fleet, []))

    assert list(files) == list(east)
    for name in files.keys() - {"index.html", "report.json"}:
        parse = json.loads if name == "nodes.json" else rows_of
        assert parse(files[name].decode()) == parse(east[name].decode()) + parse(west[name].decode())


def test_nothing_refers_to_a_clusters_pods_and_nodes_once_it_is_rendered_and_added():
    snapshot = snapshot_report(busy_objects())
    tables = (snapshot, snapshot.pods, snapshot.nodes, snapshot.node_resources, snapshot.node_conditions)
    builder = FleetFiles()
    gc.disable()  # The job seldom collects, so a reference cycle would keep every cluster in memory.
    try:
        before = list(map(sys.getrefcount, tables))
        render_latest_files(snapshot, recent=RecentHistory(trend=trend(), runs=[]), in_fleet=True)
        slim = builder.add(snapshot)
        assert list(map(sys.getrefcount, tables)) == before
    finally:
        gc.enable()
    assert snapshot.pods
    assert slim.pods == slim.nodes == []
