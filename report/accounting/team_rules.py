"""Team overrides and aliases. History stores what the labels said, and these rules apply when it is read.

A workload's override wins over its namespace's, which wins over the labels. Aliases then rename the result.
`report.history.views` implements the same logic in SQL, from the same `DatedTeamRule`s.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from report.accounting.periods import day_start_seconds, effective_date

UNOWNED = "unowned"
SHARED = "(shared)"
IDLE = "(idle)"


class RuleSubject(NamedTuple):
    """What a rule applies to: an alias, a namespace, or a namespace and a workload. Other fields are empty."""

    alias: str = ""
    namespace: str = ""
    workload: str = ""


class TeamRule(NamedTuple):
    """An override or an alias, as the settings give it."""

    subject: RuleSubject
    team: str
    valid_from: date | None = None
    valid_until: date | None = None  # The first day on which it no longer applies.


class DatedTeamRule(NamedTuple):
    """A rule with its span in epoch seconds. A subject's spans never overlap, and aliases are not chained."""

    subject: RuleSubject
    team: str
    starts_at: int
    ends_at: int


def resolve_team_rules(rules: Sequence[TeamRule], zone: ZoneInfo) -> list[DatedTeamRule]:
    """Resolve overlaps in favour of the rule that starts last. Raise ValueError if aliases form a circle."""
    boundaries = {day for rule in rules for day in (rule.valid_from, rule.valid_until) if day}
    ordered = sorted(rules, key=effective_date)
    by_subject: dict[RuleSubject, list[DatedTeamRule]] = defaultdict(list)
    for first_day, end_day in pairwise(sorted({date.min, *boundaries, date.max})):
        start, end = day_start_seconds(first_day, zone), day_start_seconds(end_day, zone)
        in_force = {
            rule.subject: rule.team
            for rule in ordered
            if effective_date(rule) <= first_day < (rule.valid_until or date.max)
        }
        for subject, team in in_force.items():
            final_team = _follow_aliases(subject.alias, team, in_force) if subject.alias else team
            spans = by_subject[subject]
            if spans and (spans[-1].team, spans[-1].ends_at) == (final_team, start):
                spans[-1] = spans[-1]._replace(ends_at=end)
            else:
                spans.append(DatedTeamRule(subject, final_team, start, end))
    return sorted(span for spans in by_subject.values() for span in spans)


def team_rules_in_force(rules: Iterable[DatedTeamRule], time: int) -> dict[RuleSubject, str]:
    """Return the team of each subject that has a rule in force at this time."""
    return {rule.subject: rule.team for rule in rules if rule.starts_at <= time < rule.ends_at}


def apply_team_rules(in_force: Mapping[RuleSubject, str], team: str, namespace: str, workload: str) -> str:
    """Apply the overrides and then the aliases to a labelled team."""
    if not in_force:
        return team
    team = in_force.get(RuleSubject("", namespace)) or team
    team = in_force.get(RuleSubject("", namespace, workload)) or team
    return in_force.get(RuleSubject(team), team)


def _follow_aliases(alias: str, team: str, in_force: Mapping[RuleSubject, str]) -> str:
    """Return the last name in a chain of aliases. An alias to itself, which cancels an earlier one, ends it."""
    chain = [alias, team]
    while (renamed := in_force.get(RuleSubject(team), team)) != team:
        if renamed in chain:
            raise ValueError(f"the aliases form a circle ({' > '.join([*chain, renamed])}); remove one")
        team = renamed
        chain.append(team)
    return team
