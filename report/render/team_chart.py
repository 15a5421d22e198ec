"""Compute the stacked bars that show each team's cost over time."""

import math
from calendar import monthrange
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from report.formatting import count_text
from report.iterables import group_by
from report.render.charts import Tick, value_axis
from report.render.overview import COST_POOL_STYLES
from report.tables.trends import TeamsByDay

_MAX_NAMED = 7
_MAX_TICKS = 8
_MAX_COLUMNS = 62


class Column(NamedTuple):
    """The amounts of a day, week or month, by team. They are None if they are not known."""

    first_day: date
    amounts: Mapping[str, float] | None
    is_partial: bool = False
    href: str | None = None


class Series(NamedTuple):
    """One colour of the chart."""

    name: str
    style: str
    teams: Sequence[str]


class Block(NamedTuple):
    """A part of a bar. Its position and height are percentages of the plot."""

    series: Series
    amount: float
    y: float
    height: float


@dataclass(frozen=True, kw_only=True)
class TeamChart:
    """`teams` has every team, the largest first, and `bars` has the blocks of each column."""

    step: str
    unit: str
    columns: Sequence[Column]
    labels: list[str]
    teams: list[str]
    series: list[Series]
    bars: list[list[Block]]
    levels: list[Tick]
    ticks: list[Tick]


def chart_of_days(costs: TeamsByDay) -> TeamChart | None:
    """Chart a period's days. Those of a long range are added up by week, or by month."""
    days = sorted(costs.amounts)
    step = "day" if len(days) <= _MAX_COLUMNS else "week" if len(days) <= 7 * _MAX_COLUMNS else "month"
    groups = group_by(days, lambda day: _first_day(step, day))
    columns = []
    for first_day, members in groups.items():
        amounts: dict[str, float] = defaultdict(float)
        for day in members:
            for team, amount in costs.amounts[day].items():
                amounts[team] += amount
        length = {"day": 1, "week": 7, "month": monthrange(first_day.year, first_day.month)[1]}[step]
        is_partial = len(members) < length or any(
            day in costs.partial or not costs.amounts[day] for day in members
        )
        columns.append(Column(first_day, amounts or None, is_partial))
    return build_team_chart(columns, step, costs.unit)


def build_team_chart(columns: Sequence[Column], step: str, unit: str) -> TeamChart | None:
    """Return None if there is nothing to draw. A credit has no height, but is in the table of figures."""
    totals: dict[str, float] = defaultdict(float)
    for column in columns:
        for team, amount in (column.amounts or {}).items():
            totals[team] += amount
    teams = sorted(
        filter(totals.get, totals), key=lambda team: (team in COST_POOL_STYLES, -totals[team], team)
    )
    series = _choose_series(teams)
    stacks = [
        [max(sum((column.amounts or {}).get(team, 0) for team in one.teams), 0) for one in series]
        for column in columns
    ]
    if not (highest := max(map(sum, stacks), default=0)):
        return None
    top, levels = value_axis(highest)
    labels = [_label(column.first_day, step) for column in columns]
    every = math.ceil(len(columns) / _MAX_TICKS)
    return TeamChart(
        step=step,
        unit=unit,
        columns=columns,
        labels=labels,
        teams=teams,
        series=series,
        bars=[_stack(series, amounts, top) for amounts in stacks],
        levels=levels,
        ticks=[(round(100 * (n + 0.5) / len(labels), 2), labels[n]) for n in range(0, len(labels), every)],
    )


def _choose_series(teams: Sequence[str]) -> list[Series]:
    named = [team for team in teams if team not in COST_POOL_STYLES]
    rest = named[_MAX_NAMED:]
    series = [Series(team, f"c{number}", [team]) for number, team in enumerate(named[:_MAX_NAMED])]
    if rest:
        series.append(Series(count_text(len(rest), "other team") if rest[1:] else rest[0], "others", rest))
    return series + [Series(team, style, [team]) for team, style in COST_POOL_STYLES.items() if team in teams]


def _stack(series: Sequence[Series], amounts: Sequence[float], top: float) -> list[Block]:
    blocks, y = [], 100.0
    for one, amount in zip(series, amounts, strict=True):
        if height := 100 * amount / top:
            y -= height
            blocks.append(Block(one, amount, round(y, 2), round(height, 2)))
    return blocks


def _first_day(step: str, day: date) -> date:
    return day - timedelta(days={"day": 0, "week": day.weekday(), "month": day.day - 1}[step])


def _label(first_day: date, step: str) -> str:
    return f"{first_day:%b %Y}" if step == "month" else f"{first_day.day} {first_day:%b}"
