"""Match the lines of a bill to the days on which their instances were nodes and their volumes were claimed.

Times are seconds since the epoch. Every cost on a day that the bill has reached ends up in exactly one part of that
day's `BilledDay`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from report.accounting.periods import DAY, HOUR
from report.iterables import group_by

LineKind = Literal["compute", "other", "volume"]

# The names of the shared items.
OTHER_CHARGES = "Other charges on instances"
START_AND_STOP = "Start-up and shutdown"
# A day at the edge of the bill counts once the bill has this share of the hours that its nodes were seen to run.
_COMPLETE_SHARE = 0.99
# A node can outlive its instance by minutes. If the bill lacks more of a day than this, rows may be lost.
_MAX_LACKING_SECONDS = HOUR / 2


class BillLine(NamedTuple):
    """What the bill charges for one resource, over a day or less unless its own rows are longer."""

    resource: str
    kind: LineKind
    start: int
    end: int
    cost: float
    seconds: float  # The running time that it charges for, if it is for compute.
    is_whole: bool = False  # Whether its delivery shows that none of its rows is lost.


class BilledMonth(NamedTuple):
    start: int
    reach: int  # The end of the last hour that it has.
    lines: list[BillLine]


class Day(NamedTuple):
    """A day of one cluster. The cluster's hours count only from its first whole snapshot to its last."""

    id: int
    cluster_id: int
    start: int
    end: int
    counted_from: int
    counted_until: int


class Stay(NamedTuple):
    """The part of a day in which an instance was a node of one class, or a volume was claimed."""

    resource: str
    day: Day
    group: int | str  # The id of the node class, or the name of the storage class.
    start: int
    end: int
    seconds: float  # For a volume, these are GiB-seconds.
    observed_seconds: float


@dataclass
class BilledDay:
    """What the bill charges on one day."""

    instances: dict[Stay, float] = field(default_factory=lambda: defaultdict(float))
    volumes: dict[Stay, float] = field(default_factory=lambda: defaultdict(float))
    items: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    unallocated: float = 0  # This is for time in which the resources were not known to be the cluster's.
    covered_seconds: dict[Stay, float] = field(default_factory=lambda: defaultdict(float))
    # The stays whose covered seconds are only an estimate, and so cannot show that rows are lost.
    estimated: set[Stay] = field(default_factory=set)
    # The part of a stay's `seconds` whose rows the bill lacks, though it has others of that day.
    lacking: dict[Stay, float] = field(default_factory=dict)


def match_bill(
    months: Sequence[BilledMonth],
    days: Sequence[Day],
    stays: Iterable[Stay],
    *,
    unidentified: Collection[int] = (),
) -> dict[Day, BilledDay]:
    """Return the cost of each day that the bill has reached.

    `unidentified` has the ids of the days that had nodes, but none with an instance ID.
    """
    by_resource = defaultdict(list)
    for stay in stays:
        by_resource[stay.resource].append(stay)
    lines = [line for month in months for line in month.lines if line.resource in by_resource]
    billed = {day: BilledDay() for day in days}
    for line in lines:
        own = by_resource[line.resource]
        if weights := _weigh(line, own):
            _add_to_stays(line, weights, billed)
        else:
            nearest = max(own, key=lambda stay: _overlap(line, stay.start, stay.end))
            _add_outside_stays(line, nearest, billed, unidentified)
    _cover_last_minutes(lines, by_resource, billed)
    ranges = [(start, _settled_until(reach, lines), reach) for start, reach in _join(months)]
    reached = {
        day: cost for day, cost in billed.items() if any(_is_reached(day, cost, *bounds) for bounds in ranges)
    }
    doubtful = {(line.start, line.end) for line in lines if not line.is_whole}
    doubtful |= {(settled_until, reach) for _, settled_until, reach in ranges}
    for day, cost in reached.items():
        if any(start < day.end and day.start < end for start, end in doubtful):
            cost.lacking = _find_lacking(cost)
    return reached


def pool_costs(costs: Iterable[tuple[Stay, float]]) -> dict[Stay, float]:
    """Give like nodes one hourly cost, since it is chance which of them a reservation or a Savings Plan covers."""
    pairs = list(costs)
    hourly = sum(cost for _, cost in pairs) / sum(stay.seconds for stay, _ in pairs)
    return {stay: hourly * stay.seconds for stay, _ in pairs}


def _weigh(line: BillLine, stays: Sequence[Stay]) -> dict[Stay, float]:
    """Return the seconds of each stay within the line or, if there are none, of the stays on its days."""
    on_its_days = [stay for stay in stays if stay.day.start < line.end and line.start < stay.day.end]
    within = {
        stay: stay.seconds * overlap / (stay.end - stay.start)
        for stay in on_its_days
        if (overlap := _overlap(line, stay.start, stay.end)) > 0
    }
    return within or {stay: stay.seconds for stay in on_its_days}


def _add_to_stays(line: BillLine, weights: dict[Stay, float], billed: dict[Day, BilledDay]) -> None:
    total, is_estimate = sum(weights.values()), any(_splits_at_unknown_share(line, stay) for stay in weights)
    for stay, weight in weights.items():
        counted = _counted_share(line, stay.day)
        if (
            line.seconds and counted
        ):  # A row for a whole day or month may be for only the hours that we counted.
            counted = max(counted, min(total / line.seconds, 1))
        cost, day = line.cost * weight / total, billed[stay.day]
        day.unallocated += cost * (1 - counted)
        if not counted:
            continue
        seconds = max(_overlap(line, stay.start, stay.end), 0)
        if line.kind == "other":
            day.items[OTHER_CHARGES] += cost * counted
        elif line.kind == "volume":
            day.volumes[stay] += cost * counted
            day.covered_seconds[stay] += seconds
        else:
            day.instances[stay] += cost * counted
            day.covered_seconds[stay] += min(seconds, line.seconds * counted * weight / total)
            if is_estimate:
                day.estimated.add(stay)


def _splits_at_unknown_share(line: BillLine, stay: Stay) -> bool:
    """Return whether a row that passes midnight has a part of a stay with a break, whose time is not stored."""
    length, passes_midnight = stay.end - stay.start, line.start < stay.day.start or stay.day.end < line.end
    return passes_midnight and stay.seconds < length and _overlap(line, stay.start, stay.end) < length


def _add_outside_stays(
    line: BillLine, nearest: Stay, billed: dict[Day, BilledDay], unidentified: Collection[int]
) -> None:
    """Share a cost that is within a day of a stay, as when an instance starts before midnight and joins after it."""
    name = OTHER_CHARGES if line.kind == "other" else START_AND_STOP
    is_near = _overlap(line, nearest.start - DAY, nearest.end + DAY) > 0
    for day, total in billed.items():
        if day.cluster_id == nearest.day.cluster_id and day.start <= line.start < day.end:
            # Without IDs, the instance may well be one of that day's nodes, which pay their prices already.
            shared = line.cost * _counted_share(line, day) if is_near and day.id not in unidentified else 0
            total.unallocated += line.cost - shared
            if shared:
                total.items[name] += shared


def _cover_last_minutes(
    lines: Sequence[BillLine], stays: Mapping[str, Sequence[Stay]], billed: dict[Day, BilledDay]
) -> None:
    """A node outlives its instance, or its end is estimated too late. Past midnight, that time is billed at nothing."""
    last_lines = {
        line.resource: line for line in sorted(lines, key=lambda line: line.end) if line.kind != "other"
    }
    for resource, line in last_lines.items():
        for stay in stays[resource]:
            if line.end <= stay.start < line.end + DAY and stay.observed_seconds < HOUR:
                day = billed[stay.day]
                (day.instances if line.kind == "compute" else day.volumes).setdefault(stay, 0.0)


def _find_lacking(cost: BilledDay) -> dict[Stay, float]:
    """Find the resources that were seen for longer than their rows say, as when a sorted file is cut."""
    lacking = {}
    for stays in group_by(cost.covered_seconds, lambda stay: stay.resource).values():
        # An instance that joins again under another name is two nodes at once, but is billed only once.
        elapsed = max(stay.end for stay in stays) - min(stay.start for stay in stays)
        share = elapsed / max(sum(stay.observed_seconds for stay in stays), elapsed)
        for stay in stays:
            seconds = stay.observed_seconds * share - cost.covered_seconds[stay]
            if seconds > _MAX_LACKING_SECONDS and stay not in cost.estimated:
                size = stay.seconds / (stay.end - stay.start) if stay in cost.volumes else 1
                lacking[stay] = seconds * size
    return lacking


def _counted_share(line: BillLine, day: Day) -> float:
    return max(_overlap(line, day.counted_from, day.counted_until), 0) / (line.end - line.start)


def _overlap(line: BillLine, start: int, end: int) -> int:
    """Return the seconds that the line has in a range. If they are apart, this is the distance, negated."""
    return min(line.end, end) - max(line.start, start)


def _join(months: Sequence[BilledMonth]) -> list[tuple[int, int]]:
    """Return the ranges of time that the months cover without a break."""
    ranges: list[tuple[int, int]] = []
    for start, reach, _ in sorted(months, key=lambda month: month.start):
        if ranges and start <= ranges[-1][1]:
            start = ranges.pop()[0]
        ranges.append((start, reach))
    return ranges


def _settled_until(reach: int, lines: Sequence[BillLine]) -> int:
    """Return the start of the bill's last rows. A row for a day or a month is delivered before that has ended."""
    starts = (line.start for line in lines if line.kind == "compute" and line.end == reach)
    return min(starts, default=reach - 1)  # Only other people's rows may have reached its last hour.


def _is_reached(day: Day, cost: BilledDay, start: int, settled_until: int, reach: int) -> bool:
    since, until = max(day.start, day.counted_from), min(day.end, day.counted_until)
    if since >= until or until <= start or since >= reach:
        return False
    if start <= since and until <= settled_until:
        return True
    observed = sum(stay.observed_seconds for stay in cost.instances)
    covered = sum(cost.covered_seconds.get(stay, 0) for stay in cost.instances)
    return covered >= _COMPLETE_SHARE * observed if observed else start <= since and until <= reach
