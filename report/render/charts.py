"""Compute the geometry of the line charts, the sparklines and the timeline of Spark runs.

The templates draw the shapes, so that text is escaped in one place. Positions are percentages of the plot, which
lets a chart stretch while its text keeps its size.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from report.formatting import number_text
from report.iterables import group_by, max_of_known
from report.tables.period import RunUsageRow
from report.tables.trends import RunSpan, Trend

MAX_LANES = 25
_MAX_TICKS = 8
_MAX_SEPARATE_RUNS = 200  # In a lane with more runs, those that touch are drawn as one bar.
_TOUCHING_PERCENT = 0.2  # This is about two pixels.
_FAILED_STATES = ("FAILED", "FAILING", "SUBMISSION_FAILED")
# Each chart's title, and its columns of `TrendRow` for requested, allocatable and used.
_CHART_COLUMNS = {
    "CPU": ("cpu_request_cores", "cpu_allocatable_cores", "cpu_used_cores"),
    "Memory": ("memory_request_bytes", "memory_allocatable_bytes", "memory_used_bytes"),
    "GPU": ("gpu_request", "gpu_allocatable", None),
}

Segment = list[tuple[float, float]]  # The points of an unbroken part of a line.
Tick = tuple[float, str]  # A position and its label.
TimelineRun = RunSpan | RunUsageRow


@dataclass(frozen=True)
class Axis:
    """A horizontal time axis."""

    start: datetime
    end: datetime
    time_zone: str

    def position(self, at: datetime) -> float:
        """Return where a time is on the axis, from 0 to 100."""
        share = (at - self.start) / (self.end - self.start)
        return round(min(max(share, 0), 1) * 100, 2)

    def span(self, start: datetime, end: datetime) -> tuple[float, float]:
        """Return the left edge and the width of a bar, which is never too narrow to see."""
        return self.position(start), round(max(self.position(end) - self.position(start), 0.05), 2)

    @property
    def ticks(self) -> list[Tick]:
        """The labels, at round hours or days of the local clock."""
        zone, hours = ZoneInfo(self.time_zone), (self.end - self.start) / timedelta(hours=1)
        whole_days = 24 * math.ceil(hours / 24 / _MAX_TICKS)
        step_hours = next((step for step in (1, 2, 4, 6, 12) if hours / step <= _MAX_TICKS), whole_days)
        ticks = []
        at = datetime.combine(self.start.astimezone(zone).date(), time(), zone)
        while at < self.end:
            if at >= self.start:
                day = f"{at:%a} {at.day}" if step_hours <= 24 else f"{at.day} {at:%b}"
                ticks.append((self.position(at), f"{at:%H:%M}" if at.hour else day))
            at += timedelta(hours=step_hours)
        return ticks


@dataclass(frozen=True, kw_only=True)
class LineChart:
    """One resource over time. The last four fields are SVG paths."""

    title: str
    unit: str
    peak_request: str
    levels: list[Tick]
    area: str
    requested: str
    allocatable: str
    used: str


@dataclass(kw_only=True)
class RunBar:
    """One run on the timeline, or several that touch, of which `run` is the first."""

    x: float
    width: float
    run: TimelineRun
    run_count: int = 1


@dataclass(frozen=True, kw_only=True)
class Lane:
    """The runs of one Spark application."""

    namespace: str
    workload: str
    run_count: int
    bars: list[RunBar]
    failures: list[float]  # The positions at which failed runs ended.

    @property
    def is_merged(self) -> bool:
        return len(self.bars) < self.run_count


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """The lanes that are shown, and how many applications there are in all."""

    lanes: list[Lane]
    application_count: int


def build_line_charts(trend: Trend) -> list[LineChart]:
    """Return a chart for each resource that the cluster has or that its pods requested."""
    axis = Axis(trend.start, trend.end, trend.time_zone)
    times = [row.at for row in trend.rows]
    xs = [axis.position(at) for at in times]
    breaks = {bisect_left(times, start + (end - start) / 2) for start, end in trend.gaps}
    charts = []
    for title, columns in _CHART_COLUMNS.items():
        series = [[getattr(row, column) if column else None for row in trend.rows] for column in columns]
        highest = max_of_known(value for values in series for value in values)
        if not highest:
            continue
        unit, divisor = _choose_unit(title, highest)
        top, levels = value_axis(highest / divisor)
        requested, allocatable, used = (
            _split_segments(xs, values, top * divisor, breaks) for values in series
        )
        peak = max_of_known(series[0])
        charts.append(
            LineChart(
                title=title,
                unit=unit,
                peak_request=number_text(None if peak is None else peak / divisor, 1),
                levels=levels,
                area=_area_path(requested),
                requested=_line_path(requested),
                allocatable=_line_path(allocatable),
                used=_line_path(used),
            )
        )
    return charts


def sparkline_paths(values: Sequence[float | None]) -> tuple[str, str]:
    """Return the SVG paths of a line and the area under it, scaled to its peak and broken at unknown values."""
    xs = [round(100 * index / max(len(values) - 1, 1)) for index in range(len(values))]
    exact = _split_segments(xs, values, max_of_known(values) or 1)
    rounded: list[Segment] = [[(x, round(y)) for x, y in segment] for segment in exact]
    return _line_path(rounded), _area_path(rounded)


def build_timeline(runs: Iterable[TimelineRun], axis: Axis) -> Timeline:
    """Give a lane to the applications with the most core-hours, or the most running time if runs have no hours."""
    by_application = group_by(runs, lambda run: (run.namespace, run.workload))
    weights = {key: sum(_run_weight(run, axis) for run in runs) for key, runs in by_application.items()}
    largest = sorted(weights, key=lambda key: (-weights[key], key))[:MAX_LANES]
    lanes = [_build_lane(by_application[key], axis) for key in largest]
    return Timeline(lanes=lanes, application_count=len(by_application))


def value_axis(highest: float) -> tuple[float, list[Tick]]:
    """Return the value at the top of a chart that reaches `highest`, and its labelled levels at round steps."""
    step = _round_up_step(highest / 4)
    count = math.ceil(highest / step)
    return count * step, [
        (round(100 - 100 * n / count, 2), _format_level(n * step)) for n in range(count + 1)
    ]


def svg_percent(fraction: float | None) -> str:
    """Format a fraction as an SVG length between 0% and 100%."""
    return f"{min(max(fraction or 0, 0), 1) * 100:.3g}%"


def _choose_unit(title: str, highest: float) -> tuple[str, int]:
    if title == "Memory":
        return ("TiB", 2**40) if highest >= 4 * 2**40 else ("GiB", 2**30)
    return "cores" if title == "CPU" else "GPUs", 1


def _round_up_step(minimum: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(minimum))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= minimum)


def _format_level(value: float) -> str:
    return f"{number_text(value / 1000)}k" if value >= 10_000 else number_text(value)


def _split_segments(
    xs: Sequence[float], values: Sequence[float | None], top: float, breaks: Collection[int] = ()
) -> list[Segment]:
    """Scale the values to points, starting a new segment at an unknown value and at each index in `breaks`."""
    segments: list[Segment] = [[]]
    for index, (x, value) in enumerate(zip(xs, values, strict=True)):
        if value is None or index in breaks:
            segments.append([])
        if value is not None:
            segments[-1].append((x, round(100 - 100 * value / top, 1)))
    return [segment for segment in segments if segment]


def _format_points(segment: Segment) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in segment)


def _line_path(segments: Sequence[Segment]) -> str:
    # A lone point gets a line of no length, which its round cap shows as a dot.
    return "".join(f"M{_format_points(segment)}{'h0' if len(segment) == 1 else ''}" for segment in segments)


def _area_path(segments: Sequence[Segment]) -> str:
    return "".join(f"M{_format_points(segment)}V100H{segment[0][0]:g}Z" for segment in segments)


def _run_weight(run: TimelineRun, axis: Axis) -> float:
    if isinstance(run, RunUsageRow):
        return run.hours.cpu_core_hours
    return axis.span(run.started_at, run.ended_at or axis.end)[1]


def _build_lane(runs: Sequence[TimelineRun], axis: Axis) -> Lane:
    is_crowded = len(runs) > _MAX_SEPARATE_RUNS
    bars: list[RunBar] = []
    for run in sorted(runs, key=lambda run: run.started_at):
        x, width = axis.span(run.started_at, run.ended_at or axis.end)
        if is_crowded and bars and x <= bars[-1].x + bars[-1].width + _TOUCHING_PERCENT:
            bars[-1].width = round(max(bars[-1].width, x + width - bars[-1].x), 2)
            bars[-1].run_count += 1
        else:
            bars.append(RunBar(x=x, width=width, run=run))
    failed = (run for run in runs if run.state in _FAILED_STATES)
    failures = sorted({round(axis.position(run.ended_at or axis.end), 1) for run in failed})
    return Lane(
        namespace=runs[0].namespace,
        workload=runs[0].workload,
        run_count=len(runs),
        bars=bars,
        failures=failures,
    )
