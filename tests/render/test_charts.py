from datetime import UTC, datetime

from report.render.charts import MAX_LANES, Axis, build_line_charts, build_timeline, sparkline_paths
from tests.support.pages import END, START, run, trend

WEEK = Axis(START, END, "UTC")


def test_a_line_breaks_at_a_gap_and_nowhere_else():
    [unbroken] = build_line_charts(trend(hours=range(0, 168, 4)))
    [broken] = build_line_charts(trend(hours=[0, 1, 84, 166, 167], gaps=[(2, 84), (85, 166)]))
    assert unbroken.requested.count("M") == 1
    assert broken.allocatable == "M0.3,0 0.89,0M50.3,0h0M99.11,0 99.7,0"
    assert broken.area.count("Z") == 3


def test_a_chart_starts_at_zero_and_draws_nothing_unknown():
    [chart] = build_line_charts(trend(hours=[0]))
    assert chart.levels == [(100, "0"), (75, "2"), (50, "4"), (25, "6"), (0, "8")]
    assert (chart.requested, chart.used) == ("M0.3,75h0", "")


def test_a_sparkline_distinguishes_unknown_from_zero():
    assert sparkline_paths([4, 0, None, 2, 2])[0] == "M0,0 25,100M75,50 100,50"


def test_ticks_follow_the_local_clock_across_its_change():
    day = Axis(datetime(2026, 3, 28, 23, tzinfo=UTC), datetime(2026, 3, 29, 22, tzinfo=UTC), "Europe/Berlin")
    assert day.ticks[:2] == [(0, "Sun 29"), (round(300 / 23, 2), "04:00")]


def test_runs_are_clipped_to_the_axis_and_an_open_one_reaches_its_end():
    [lane] = build_timeline([run("etl", -42, 42), run("etl", 84, None)], WEEK).lanes
    assert [(bar.x, bar.width) for bar in lane.bars] == [(0, 25), (50, 50)]


def test_crowded_runs_are_merged_but_a_failure_keeps_its_place():
    runs = [run("etl", n / 4, n / 4 + 0.2, state="FAILED" if n == 167 else "COMPLETED") for n in range(672)]
    [lane] = build_timeline(runs, WEEK).lanes
    assert ([bar.run_count for bar in lane.bars], lane.failures) == ([672], [25])


def test_the_lanes_are_those_with_the_most_core_hours():
    timeline = build_timeline([run(f"app-{n}", 0, 1, core_hours=n) for n in range(40)], WEEK)
    assert (timeline.application_count, len(timeline.lanes), timeline.lanes[0].workload) == (
        40,
        MAX_LANES,
        "app-39",
    )
