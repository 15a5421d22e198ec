"""Team overrides and aliases. History stores what the labels said, and these rules apply when it is read.

A workload's override wins over its namespace's, which wins over the labels. Aliases then rename the result.
`report.history.views` implements the same logic in SQL, from the same `DatedTeamRule`s and what
`report.history.overrides` has matched.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from report.accounting.periods import day_start_seconds, effective_date

UNOWNED = "unowned"
SHARED = "(shared)"
IDLE = "(idle)"
_WILDCARDS = frozenset("*?[")


class RuleSubject(NamedTuple):
    """What a rule applies to: an alias, a namespace, or a namespace and a workload. Other fields are empty."""

    alias: str = ""
    namespace: str = ""
    workload: str = ""

    @property
    def is_pattern(self) -> bool:
        return _is_pattern(self.namespace) or _is_pattern(self.workload)

    def matches(self, namespace: str, workload: str, former_name: str = "") -> bool:
        """Return whether this override applies. A former name is matched only by its exact spelling."""
        if not fnmatchcase(namespace, self.namespace):
            return False
        if not self.workload or self.workload in (workload, former_name):
            return True
        return bool(workload) and fnmatchcase(workload, self.workload)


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


class OverrideTimeline:
    """Overrides, indexed to find those that apply to a workload, or to a namespace if the workload is empty."""

    def __init__(self, rules: Iterable[DatedTeamRule]) -> None:
        self.rules = [rule for rule in rules if rule.subject.namespace]
        self._patterns = [rule for rule in self.rules if rule.subject.is_pattern]
        self._exact: dict[RuleSubject, list[DatedTeamRule]] = {}
        for rule in self.rules:
            self._exact.setdefault(rule.subject, []).append(rule)

    def matching(self, namespace: str, workload: str, former_name: str = "") -> list[DatedTeamRule]:
        """Return the overrides that apply at some time, the most specific first."""
        subjects = {RuleSubject("", namespace, name) for name in (workload, former_name, "")}
        rules = [rule for subject in subjects for rule in self._exact.get(subject, ())]
        rules += [rule for rule in self._patterns if rule.subject.matches(namespace, workload, former_name)]
        return sorted(rules, key=lambda rule: _rank(rule.subject, workload))

    def indirect_matches(self, namespace: str, workload: str, former_name: str) -> Iterator[DatedTeamRule]:
        """Yield the spans in which the override that wins is a pattern, or is for the former name."""
        rules = self.matching(namespace, workload, former_name)
        direct = (RuleSubject("", namespace, workload), RuleSubject("", namespace))
        for start, end in pairwise(
            sorted({time for rule in rules for time in (rule.starts_at, rule.ends_at)})
        ):
            winner = next((rule for rule in rules if rule.starts_at <= start < rule.ends_at), None)
            if winner and winner.subject not in direct:
                yield winner._replace(starts_at=start, ends_at=end)


class RulesInForce:
    """The team rules at one time."""

    def __init__(self, rules: Iterable[DatedTeamRule], time: int) -> None:
        self.rules = [rule for rule in rules if rule.starts_at <= time < rule.ends_at]
        self._aliases = {rule.subject.alias: rule.team for rule in self.rules if rule.subject.alias}
        self._matching = lru_cache(maxsize=1024)(OverrideTimeline(self.rules).matching)

    def apply(self, team: str, namespace: str, workload: str = "", former_name: str = "") -> str:
        """Apply the overrides and then the aliases to a labelled team."""
        if not self.rules:
            return team
        if overrides := self._matching(namespace, workload, former_name):
            team = overrides[0].team
        return self._aliases.get(team, team)


def _rank(subject: RuleSubject, workload: str) -> tuple[object, ...]:
    """Put a workload's overrides before its namespace's, names before patterns, and long patterns before short."""
    return (
        not subject.workload,
        _is_pattern(subject.workload),
        _is_pattern(subject.namespace),
        subject.workload != workload,
        -sum(character not in _WILDCARDS for character in subject.namespace + subject.workload),
        subject,
    )


def _is_pattern(name: str) -> bool:
    return not _WILDCARDS.isdisjoint(name)


def _follow_aliases(alias: str, team: str, in_force: Mapping[RuleSubject, str]) -> str:
    """Return the last name in a chain of aliases. An alias to itself, which cancels an earlier one, ends it."""
    chain = [alias, team]
    while (renamed := in_force.get(RuleSubject(team), team)) != team:
        if renamed in chain:
            raise ValueError(f"the aliases form a circle ({' > '.join([*chain, renamed])}); remove one")
        team = renamed
        chain.append(team)
    return team
