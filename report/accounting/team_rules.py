"""Aliases and overrides. History keeps what the labels said, and these are applied when it is read.

A workload's override beats its namespace's, which beats the labels. Then aliases rename the result.
`report.history.team_sql` says the same in SQL, from the same `DatedTeamRule`s.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from report.accounting.periods import seconds_at, start_of

UNOWNED = "unowned"
SHARED = "(shared)"
IDLE = "(idle)"


class Subject(NamedTuple):
    """A team's other name, a namespace, or a namespace and one of its workloads. The rest is empty."""

    alias: str = ""
    namespace: str = ""
    workload: str = ""


class TeamRule(NamedTuple):
    subject: Subject
    team: str
    valid_from: date | None = None
    valid_until: date | None = None  # The first day on which it no longer holds.


class DatedTeamRule(NamedTuple):
    """Those of one subject never overlap, and an alias leads straight to its last name."""

    subject: Subject
    team: str
    starts_at: int
    ends_at: int


def date_team_rules(rules: Sequence[TeamRule], zone: ZoneInfo) -> list[DatedTeamRule]:
    """Where rules for one subject overlap, the one that starts last wins. A ValueError names a circle."""
    days = {day for rule in rules for day in (rule.valid_from, rule.valid_until) if day}
    ordered = sorted(rules, key=start_of)
    found: dict[Subject, list[DatedTeamRule]] = defaultdict(list)
    for first, after in pairwise(sorted({date.min, *days, date.max})):
        start, end = seconds_at(first, zone), seconds_at(after, zone)
        in_force = {
            rule.subject: rule.team
            for rule in ordered
            if start_of(rule) <= first < (rule.valid_until or date.max)
        }
        for subject, team in _followed(in_force):
            earlier = found[subject]
            goes_on = earlier and (earlier[-1].team, earlier[-1].ends_at) == (team, start)
            earlier.append(DatedTeamRule(subject, team, earlier.pop().starts_at if goes_on else start, end))
    return sorted(correction for corrections in found.values() for correction in corrections)


def team_rules_at(corrections: Iterable[DatedTeamRule], moment: int) -> dict[Subject, str]:
    return {found.subject: found.team for found in corrections if found.starts_at <= moment < found.ends_at}


def apply_team_rules(in_force: Mapping[Subject, str], team: str, namespace: str, workload: str) -> str:
    if not in_force:
        return team
    team = in_force.get(Subject("", namespace, workload)) or in_force.get(Subject("", namespace)) or team
    return in_force.get(Subject(team), team)


def _followed(in_force: Mapping[Subject, str]) -> Iterator[tuple[Subject, str]]:
    for subject, team in in_force.items():
        names = [subject.alias, team]
        # An alias to itself ends an earlier one.
        while subject.alias and (name := in_force.get(Subject(names[-1]), names[-1])) != names[-1]:
            if name in names:
                raise ValueError(
                    f"the aliases go round in a circle ({' > '.join([*names, name])}); remove one"
                )
            names.append(name)
        yield subject, names[-1]
