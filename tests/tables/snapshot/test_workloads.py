"""The workload, queue and offloaded tables, and the sections of the page that show them."""

from types import SimpleNamespace

import msgspec
import pytest

from report.render.html import render_template
from report.tables.snapshot.admiralty import offloaded_rows
from report.tables.snapshot.pods import queue_rows, workload_rows
from report.tables.snapshot.spark import spark_rows
from tests.support.builders import quota
from tests.support.inventories import census_of
from tests.workloads import objects as make

QUEUE = {"queue": "root.<b>", make.YUNIKORN + "username": "ana"}
OBJECTS = [
    make.virtual_node(),
    make.application("etl", instances=5),
    make.application("bad", None, driver={"memory": "1.5g"}),
    make.schedule(),
    quota("q", hard={"cpu": "2"}, used={"cpu": "1"}),
    make.under_yunikorn(make.driver(labels=QUEUE)),
    make.under_yunikorn(make.executor(1, node=None, labels=QUEUE)),
    make.under_yunikorn(make.executor(2, phase="Failed", labels=QUEUE)),
    make.placeholder(1),
    make.proxy(make.executor(3)),
    make.proxy(make.executor(4)),
    make.proxy(make.labelled("waiting", {}), None),
    make.under_yunikorn(make.labelled("unqueued", {})),
    make.labelled("done", {}, phase="Succeeded"),
]
TABLES = {"workloads": workload_rows, "spark": spark_rows, "queues": queue_rows, "offloaded": offloaded_rows}


def cells(rows, *names):
    return [(*(getattr(row, name) for name in names), row.size.cpu_request_cores) for row in rows]


def test_a_workload_holds_its_placeholders_but_not_its_proxies_or_finished_pods():
    names = ("workload", "pod_count", "placeholder_count", "pending_pod_count", "offloaded_pod_count")
    assert cells(workload_rows(census_of(OBJECTS)), *names) == [
        ("unqueued", 1, 0, 0, 0, 1),
        ("waiting", 0, 0, 0, 1, 0),
        ("etl", 2, 1, 1, 2, 2),
    ]


def test_a_queue_counts_placeholders_as_held_and_also_separately():
    names = ("queue", "users", "application_count", "pod_count", "placeholder_cpu_cores", "pending_cpu_cores")
    assert cells(queue_rows(census_of(OBJECTS)), *names) == [
        (None, "nobody", 1, 1, 0, 0, 1),
        ("root.<b>", "ana", 1, 2, 1, 1, 2),
    ]


def test_offloaded_work_is_shown_by_target_or_as_waiting():
    rows = offloaded_rows(census_of(OBJECTS))
    assert cells(rows, "target", "state", "pod_count") == [
        (None, "waiting", 1, 1),
        ("east", "scheduled", 2, 2),
    ]


@pytest.mark.parametrize("build_rows", TABLES.values(), ids=TABLES)
def test_rows_survive_json(build_rows):
    rows = build_rows(census_of(OBJECTS))
    assert msgspec.json.decode(msgspec.json.encode(rows), type=list[type(rows[0])]) == rows


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("workloads", ["<td>etl</td><td>SparkApplication</td>"]),
        ("spark", ["spark.driver.memory (1.5g)", "2026-03-03T02:00:00Z", "no: quota q has 1 core left"]),
        ("queues", ["root.&lt;b&gt;", "(none asked for)"]),
        ("offloaded", ["<td>east</td>", "(waiting for a target)"]),
    ],
)
def test_a_section_shows_its_rows_and_only_workloads_has_one_when_empty(name, texts):
    def section(objects):
        return render_template(
            f"sections/{name}.html", snapshot=SimpleNamespace(**{name: TABLES[name](census_of(objects))})
        )

    html = section(OBJECTS)
    assert [text for text in texts if text not in html] == []
    assert ("<section" in section([])) == (name == "workloads")
