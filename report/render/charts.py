"""The geometry of line charts and axes. The templates draw it, so that text is escaped in one place.

Positions are percentages of the plot, which lets a chart stretch while its text keeps its size.

Spark runs on a time axis, a lane for each application.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from report.formatting import number_text
from report.tables.period import RunUsageRow
from report.tables.trends import RunSpan, Trend

Point = tuple[float, float]
Tick = tuple[float, str]
_MOST_TICKS = 8
_RESOURCES = (
    ("CPU", "cpu_request_cores", "cpu_allocatable_cores", "cpu_used_cores"),
    ("Memory", "memory_request_bytes", "memory_allocatable_bytes", "memory_used_bytes"),
    ("GPU", "gpu_request", "gpu_allocatable", None),
)


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime
    time_zone: str

    def at(self, moment: datetime) -> float:
        share = (moment - self.start) / (self.end - self.start)
        return round(min(max(share, 0), 1) * 100, 2)

    def span(self, start: datetime, end: datetime) -> Point:
        """Its left edge and width."""
        return self.at(start), round(max(self.at(end) - self.at(start), 0.05), 2)

    @property
    def ticks(self) -> list[Tick]:
        """At round hours or days on the local clock."""
        zone, hours = ZoneInfo(self.time_zone), (self.end - self.start) / timedelta(hours=1)
        step = next((step for step in (1, 2, 4, 6, 12) if hours / step <= _MOST_TICKS), None)
        step = step or 24 * math.ceil(hours / 24 / _MOST_TICKS)
        midnight = datetime.combine(self.start.astimezone(zone).date(), time(), zone)
        found = []
        for index in count():
            moment = midnight + timedelta(hours=index * step)
            if moment >= self.end:
                break
            if moment >= self.start:
                day = f"{moment:%a} {moment.day}" if step <= 24 else f"{moment.day} {moment:%b}"
                found.append((self.at(moment), f"{moment:%H:%M}" if moment.hour else day))
        return found


@dataclass(frozen=True, kw_only=True)
class LineChart:
    title: str
    unit: str
    peak: str  # Of the requests.
    levels: list[Tick]
    area: str
    requested: str
    allocatable: str
    used: str


def trend_charts(trend: Trend) -> list[LineChart]:
    """One for each resource that the cluster has or was asked for."""
    axis = Axis(trend.start, trend.end, trend.time_zone)
    xs = [axis.at(row.at) for row in trend.rows]
    times = [row.at for row in trend.rows]
    breaks = {bisect_left(times, start + (end - start) / 2) for start, end in trend.gaps}
    charts = []
    for title, *columns in _RESOURCES:
        series = [[getattr(row, name) if name else None for row in trend.rows] for name in columns]
        if not (highest := _highest(value for values in series for value in values)):
            continue
        unit, divisor = _unit(title, highest)
        step = _round_step(highest / divisor / 4)
        steps = math.ceil(highest / divisor / step)
        requested, allocatable, used = (
            list(_stretches(xs, values, steps * step * divisor, breaks)) for values in series
        )
        peak = _highest(series[0])
        charts.append(
            LineChart(
                title=title,
                unit=unit,
                peak=number_text(None if peak is None else peak / divisor, 1),
                levels=[(round(100 - 100 * n / steps, 2), _short(n * step)) for n in range(steps + 1)],
                area=_area(requested),
                requested=_line(requested),
                allocatable=_line(allocatable),
                used=_line(used),
            )
        )
    return charts


def sparkline(values: Sequence[float | None]) -> tuple[str, str]:
    """The line and the area under it, from zero to its own peak, broken where a value is unknown."""
    xs = [round(100 * index / max(len(values) - 1, 1)) for index in range(len(values))]
    exact = _stretches(xs, values, _highest(values) or 1, set())
    stretches = [[(x, round(y)) for x, y in points] for points in exact]
    return _line(stretches), _area(stretches)


def width(fraction: float | None) -> str:
    return f"{min(max(fraction or 0, 0), 1) * 100:.3g}%"


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _unit(title: str, highest: float) -> tuple[str, int]:
    if title == "Memory":
        return ("TiB", 2**40) if highest >= 4 * 2**40 else ("GiB", 2**30)
    return "cores" if title == "CPU" else "GPUs", 1


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _short(value: float) -> str:
    return f"{number_text(value / 1000)}k" if value >= 10_000 else number_text(value)


def _stretches(
    xs: Sequence[float], values: Sequence[float | None], top: float, breaks: set[int]
) -> Iterator[list[Point]]:
    points: list[Point] = []
    for index, (x, value) in enumerate(zip(xs, values, strict=True)):
        if points and (value is None or index in breaks):
            yield points
            points = []
        if value is not None:
            points.append((x, round(100 - 100 * value / top, 1)))
    if points:
        yield points


def _joined(points: Sequence[Point]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)


def _line(stretches: Sequence[Sequence[Point]]) -> str:
    """A lone point gets a line of no length, which its round cap shows as a dot."""
    return "".join(f"M{_joined(points)}{'h0' * (len(points) == 1)}" for points in stretches)


def _area(stretches: Sequence[Sequence[Point]]) -> str:
    return "".join(f"M{_joined(points)}V100H{points[0][0]:g}Z" for points in stretches)


MAX_LANES = 25
_MOST_SEPARATE_RUNS = 200  # In a lane. With more, runs that touch are drawn as one.
_TOUCHING = 0.2  # Percent of the axis: about two pixels.
_FAILED = ("FAILED", "FAILING", "SUBMISSION_FAILED")

Run = RunSpan | RunUsageRow


@dataclass(kw_only=True)
class Mark:
    x: float
    width: float
    run: Run  # The first.
    run_count: int = 1


@dataclass(frozen=True, kw_only=True)
class Lane:
    namespace: str
    workload: str
    run_count: int
    marks: list[Mark]
    failures: list[float]  # Where failed runs ended.

    @property
    def is_merged(self) -> bool:
        return len(self.marks) < self.run_count


@dataclass(frozen=True, kw_only=True)
class Timeline:
    lanes: list[Lane]
    application_count: int


def timeline_of(runs: Iterable[Run], axis: Axis) -> Timeline:
    """The applications with the most core-hours or, where runs have none, the most running time."""
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.namespace, run.workload].append(run)
    largest = sorted(grouped, key=lambda key: (-sum(_weight(run, axis) for run in grouped[key]), key))
    lanes = [
        Lane(
            namespace=key[0],
            workload=key[1],
            run_count=len(grouped[key]),
            marks=_marks(grouped[key], axis),
            failures=sorted(
                {round(axis.at(_end(run, axis)), 1) for run in grouped[key] if run.state in _FAILED}
            ),
        )
        for key in largest[:MAX_LANES]
    ]
    return Timeline(lanes=lanes, application_count=len(grouped))


def _end(run: Run, axis: Axis) -> datetime:
    return run.ended_at or axis.end


def _weight(run: Run, axis: Axis) -> float:
    if isinstance(run, RunUsageRow):
        return run.hours.cpu_core_hours
    return axis.span(run.started_at, _end(run, axis))[1]


def _marks(runs: Sequence[Run], axis: Axis) -> list[Mark]:
    marks: list[Mark] = []
    for run in sorted(runs, key=lambda run: run.started_at):
        x, width = axis.span(run.started_at, _end(run, axis))
        last = marks[-1] if marks and len(runs) > _MOST_SEPARATE_RUNS else None
        if last and x <= last.x + last.width + _TOUCHING:
            last.width = round(max(last.width, x + width - last.x), 2)
            last.run_count += 1
        else:
            marks.append(Mark(x=x, width=width, run=run))
    return marks
