"""Label selectors and affinity terms in a hashable form that can key a cache, and taint matching."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from report.cluster.objects import LabelSelector, PodAffinity, Requirement, Taint, Toleration

_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


class SelectorRequirement(NamedTuple):
    """A requirement on one label, such as `zone In (a, b)`."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def from_api(cls, requirement: Requirement) -> Self:
        return cls(requirement.key, requirement.operator, requirement.values)

    def allows(self, value: str | None) -> bool:
        """Test a label's value, which is None if the label is absent. An invalid requirement allows none."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                number, limit = _parse_int64(value), _parse_int64(self.values[0])
                if number is None or limit is None:
                    return False
                return number > limit if self.operator == "Gt" else number < limit
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator}" + (f" ({', '.join(self.values)})" if self.values else "")


Selector = tuple[SelectorRequirement, ...] | None  # None matches nothing; the empty tuple matches everything.


class AffinityTerm(NamedTuple):
    """A required pod affinity or anti-affinity term, with its pod's namespace filled in as the default."""

    selector: Selector
    topology_key: str
    namespaces: frozenset[str]
    namespace_selector: Selector


def parse_selector(selector: LabelSelector | None) -> Selector:
    """Flatten `matchLabels` and `matchExpressions` into one tuple of requirements."""
    if selector is None:
        return None
    expressions = map(SelectorRequirement.from_api, selector.match_expressions)
    return (*require_labels(selector.match_labels), *expressions)


def require_labels(labels: Mapping[str, str]) -> tuple[SelectorRequirement, ...]:
    """Return a selector that requires each of these labels to have its value."""
    return tuple(SelectorRequirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    """Return whether the labels meet every requirement of the selector."""
    return selector is not None and all(rule.allows(labels.get(rule.key)) for rule in selector)


def parse_affinity_terms(affinity: PodAffinity | None, namespace: str) -> tuple[AffinityTerm, ...]:
    """Return the required terms of a pod in `namespace`."""
    return tuple(
        AffinityTerm(
            parse_selector(term.label_selector),
            term.topology_key,
            frozenset(term.namespaces or ([namespace] if term.namespace_selector is None else [])),
            parse_selector(term.namespace_selector),
        )
        for term in (affinity.required if affinity else ())
    )


def find_untolerated_taint(taints: Iterable[Taint], tolerations: Iterable[Toleration]) -> Taint | None:
    """Return the first taint that keeps the pod off the node. A PreferNoSchedule taint never does."""
    for taint in taints:
        is_hard = taint.effect in ("NoSchedule", "NoExecute")
        if is_hard and not any(_tolerates(toleration, taint) for toleration in tolerations):
            return taint
    return None


def format_selector(selector: Selector) -> str:
    """Format a selector so that it can follow "pods that have"."""
    return "no labels" if selector is None else ", ".join(map(str, selector)) or "any labels"


def format_taint(taint: Taint) -> str:
    """Format a taint as kubectl does: `key=value:effect`."""
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("", "Equal"):
        return toleration.value == taint.value
    return toleration.operator == "Exists"


def _parse_int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
