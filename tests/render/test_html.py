import gc
import json
import re
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from report.notices import Notice
from report.render.html import MAX_PAGE_BYTES, render_latest_page, render_period_page
from report.render.overview import period_title
from report.render.team_chart import chart_of_days
from report.tables.period import UnpricedRow
from report.tables.trends import TeamsByDay
from tests.support.builders import node, pod
from tests.support.command import rows_of
from tests.support.pages import (
    busy_objects,
    first_screen,
    huge_snapshot,
    huge_week,
    priced_week,
    render_files,
    render_page,
    run,
    section,
    snapshot_report,
    trend,
    visible_text,
    week,
    workload,
)

COSTS = {f"team-{number}": round(1000.01 * number, 2) for number in range(1, 10)}
UNPRICED = UnpricedRow(
    cluster="test", kind="node", instance_type="x9.huge", capacity_type=None, node_hours=5, cpu_core_hours=7
)


def test_a_periods_first_screen_has_its_dates_coverage_total_and_rankings():
    shown = first_screen(render_page(priced_week(COSTS, final=False, runs=[run("etl", 1, 2, cost=3.5)])))
    for text in (
        "2 to 8 March 2026",
        "From Mon 2026-03-02 00:00 up to Mon 2026-03-09 00:00, UTC",
        "168 of 168 hours observed",
        "Provisional",
        "45,025.95 EUR",
        "Cost +10.0% vs the week before",
        "45% of allocatable requested Used unknown Requested 450.00 Allocatable 1,000",
        "etl spark 3.50",
    ):
        assert text in shown


def test_the_top_teams_add_up_to_the_total_of_the_page_the_csv_and_the_json():
    files = render_files(priced_week(COSTS))
    table = re.search(r'(?s)<table class="ranking".*?</table>', files["index.html"].decode())[0]
    *parts, total = (Decimal(cell.replace(",", "")) for cell in re.findall(r'<td class="n">(.*?)<', table))
    assert "4 other teams" in table
    assert (
        sum(parts)
        == total
        == sum(Decimal(row["total_cost"]) for row in rows_of(files["chargeback.csv"].decode()))
    )
    assert json.loads(files["report.json"], parse_float=Decimal)["cost"]["total_cost"] == total


def test_without_prices_or_real_usage_the_page_is_in_hours_and_claims_nothing():
    markup = render_page(week([workload("web", 12.5)]))
    assert "12.50 core-hours" in first_screen(markup)
    assert "no saving is claimed" in visible_text(markup)
    assert not re.search("Cost|unpriced|CPU efficiency", visible_text(markup))


def test_what_is_unpriced_is_on_the_first_screen_and_is_never_free():
    markup = render_page(priced_week({"a": 5, "b": None}, unpriced=[UNPRICED]))
    assert "Cost of what is priced" in first_screen(markup)
    assert "b unpriced" in first_screen(markup)
    assert "Total at least 30.50" in visible_text(section(markup, "teams"))
    assert "x9.huge" in section(markup, "nodes")


@pytest.mark.parametrize(("other", "text"), [(5, "Used about 50.00"), (50, "Used unknown")])
def test_a_periods_real_usage_is_shown_only_if_most_requests_were_measured(other, text):
    rows = [workload("a", 100 - other, cpu_efficiency=0.5), workload("b", other, namespace="other")]
    assert text in first_screen(render_page(week(rows))).partition("Memory")[0]


def test_requests_on_virtual_nodes_are_not_divided_by_allocatable():
    report = week([workload("web", 2000)], trends=[trend(has_virtual_nodes=True)])
    assert "200%" not in first_screen(render_page(report))


def test_a_period_without_history_shows_no_figure():
    notice = Notice("warning", "no_history", "Its hours are unknown.")
    shown = visible_text(render_page(week([], totals=None, notices=[notice])))
    assert "Its hours are unknown." in shown
    assert "0.00" not in shown


@pytest.mark.parametrize("unread", [["pods"], ["nodes"], ["pods", "nodes"]])
def test_what_was_not_read_is_on_the_first_screen_and_is_not_zero(unread):
    notices = [Notice("missing", "forbidden", "Could not list them."), Notice("note", "aside", "By the way.")]
    markup = render_page(snapshot_report(busy_objects(), unread=unread, notices=notices))
    shown = first_screen(markup)
    assert "This snapshot is partial Missing: Could not list them." in shown
    assert ("Requested unknown" in shown) == ("pods" in unread)
    assert ("Allocatable unknown" in shown) == ("nodes" in unread)
    assert "of allocatable requested" not in shown
    assert "By the way." not in shown
    assert "By the way." in section(markup, "notes")


def test_many_missing_things_of_one_kind_hide_none_of_another():
    notices = [
        *(Notice("missing", "a", f"Object {n}.") for n in range(50)),
        Notice("missing", "b", "No quotas."),
    ]
    unfolded, _, folded = render_page(snapshot_report([], notices=notices)).partition("<details")
    assert "No quotas." in unfolded
    assert "49 more missing" in folded


def test_a_notice_that_a_finding_repeats_is_shown_once_and_kept_for_scripts():
    files = render_files(snapshot_report(busy_objects()))
    assert "Warning:" not in visible_text(files["index.html"].decode())
    summary = json.loads(files["report.json"])
    assert "long_pending" in {notice["code"] for notice in summary["warnings"]}
    assert "long_pending" in {finding["code"] for finding in summary["findings"]}


@pytest.mark.parametrize(
    "report",
    [
        snapshot_report(busy_objects()),
        snapshot_report([]),
        priced_week(COSTS, runs=[run("etl", 1, None)], unpriced=[UNPRICED]),
        week([]),
    ],
    ids=["snapshot", "empty snapshot", "period", "empty period"],
)
def test_every_table_links_a_file_beside_the_page_and_every_anchor_exists(report):
    files = render_files(report)
    markup = files["index.html"].decode()
    targets = {
        *files,
        "data:,",
        "../index.html",
        *(f"#{name}" for name in re.findall(r' id="(.*?)"', markup)),
    }
    assert set(re.findall(r'href="(.*?)"', markup)) <= targets
    boxes = markup.split('<div class="table">')[1:]
    assert all('.csv" download' in box.partition("<table")[0] for box in boxes)
    assert " style=" not in markup
    assert not re.search(r"\b(None|nan)\b", visible_text(markup))


def test_the_heat_map_shows_fractions_and_health_as_text():
    objects = [*busy_objects(), node("full"), pod("a", node="full", requests={"cpu": "5", "memory": "8Gi"})]
    nodes = section(render_page(snapshot_report(objects)), "nodes")
    assert '<b class="h5">125</b><b class="h2">50</b>' in nodes
    assert 'class="tile sick" title="shop: CPU 25%, memory 6.2%, GPU 0%, unhealthy"' in nodes


@pytest.mark.parametrize(
    ("kind", "start", "end", "title"),
    [
        ("day", (2026, 3, 2), (2026, 3, 3), "Monday 2 March 2026"),
        ("week", (2026, 3, 30), (2026, 4, 6), "30 March to 5 April 2026"),
        ("week", (2025, 12, 29), (2026, 1, 5), "29 December 2025 to 4 January 2026"),
        ("month", (2026, 3, 1), (2026, 4, 1), "March 2026"),
    ],
)
def test_a_title_ends_on_the_periods_last_day(kind, start, end, title):
    report = week([], kind=kind, start=datetime(*start, tzinfo=UTC), end=datetime(*end, tzinfo=UTC))
    assert period_title(report) == title


@pytest.mark.parametrize("name_length", [40, 253])
def test_the_largest_cluster_fits_the_limit_and_keeps_what_matters(name_length):
    snapshot, recent = huge_snapshot(name_length)
    markup = render_latest_page(snapshot, [], [], recent)
    assert len(markup.encode()) < MAX_PAGE_BYTES == 5_000_000
    nodes = section(markup, "nodes")
    assert re.search(r"Shortened to the \d+ least healthy or fullest of 5,000 rows", nodes)
    assert nodes.count("Not ready") == sum(not row.ready for row in snapshot.nodes) == 6


def test_the_largest_period_fits_the_limit_and_keeps_its_largest_rows():
    markup = render_period_page(huge_week(253))
    assert len(markup.encode()) < MAX_PAGE_BYTES
    workloads = section(markup, "workloads")
    assert "largest of 5,000 rows" in workloads
    assert ("name-4999-" in workloads, "name-0-" in workloads) == (True, False)


def test_several_clusters_are_distinguished_and_their_teams_merged():
    report = priced_week({"a": 5})
    other = replace(report.coverage.clusters[0], cluster="east", observed_hours=100)
    markup = render_page(
        replace(
            report,
            coverage=replace(report.coverage, clusters=[*report.coverage.clusters, other]),
            teams=[*report.teams, replace(report.teams[0], cluster="east")],
            trends=[trend(), trend("east")],
        )
    )
    assert "a 10.00" in first_screen(markup)
    assert "a east 5.00" in visible_text(section(markup, "teams"))
    assert "east: 100 of 168 hours observed" in visible_text(markup)


def test_other_warnings_do_not_fold_away_what_is_unpriced():
    notices = [Notice("warning", code, f"About {code}.") for code in ("a", "b", "c", "unpriced")]
    unfolded, _, folded = render_page(week([], notices=notices)).partition("<details")
    assert ("About unpriced." in unfolded, "About c." in folded) == (True, True)


def test_a_rendered_page_frees_its_report_without_the_garbage_collector():
    period, snapshot = priced_week(COSTS, runs=[run("etl", 1, 2, cost=3.5)]), snapshot_report(busy_objects())
    gc.disable()
    try:
        references = sys.getrefcount(period), sys.getrefcount(snapshot)
        render_period_page(period)
        render_latest_page(snapshot, [], [], None)
        assert (sys.getrefcount(period), sys.getrefcount(snapshot)) == references
    finally:
        gc.enable()


def test_a_node_that_takes_no_pods_has_no_usable_free_cores():
    cordoned = node("cordoned") | {"spec": {"unschedulable": True}}
    rows = section(render_page(snapshot_report([node("open"), cordoned])), "nodes").split("<tr>")
    assert ["cordoned" in row for row in rows if "none usable" in row] == [True]


def test_a_table_that_is_cut_keeps_the_failed_runs():
    runs = [*(run("large", 1, 2, cost=9) for _ in range(500)), run("small", 1, 2, cost=1, state="FAILED")]
    table = render_page(priced_week(COSTS, runs=runs)).partition('id="spark-runs-table"')[2]
    assert "500 failed or largest of 501 rows" in table
    assert "<td>small</td>" in table


def test_a_long_range_is_charted_by_week_and_says_which_weeks_are_incomplete():
    days = {date(2026, 3, 2) + timedelta(days=number): {"a": 2.0, "b": 1.0} for number in range(65)}
    chart = chart_of_days(TeamsByDay(unit="EUR", amounts=days, partial={date(2026, 3, 3)}))
    assert [column.amounts["a"] for column in chart.columns] == [14] * 9 + [4]
    assert [column.is_partial for column in chart.columns] == [True] + [False] * 8 + [True]
