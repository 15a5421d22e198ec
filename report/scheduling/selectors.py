"""Label selectors, tolerations and affinity terms, in a form that can key a cache."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from report.cluster.objects import LabelSelector, PodAffinity, Requirement, Taint, Toleration

Labels = Mapping[str, str]
_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


class SelectorRequirement(NamedTuple):
    """One requirement on one label."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def of(cls, requirement: Requirement) -> "SelectorRequirement":
        return cls(requirement.key, requirement.operator, requirement.values)

    def allows(self, value: str | None) -> bool:
        """`value` is None where the label is absent. A malformed rule allows nothing."""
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
                found, bound = _int64(value), _int64(self.values[0])
                if found is None or bound is None:
                    return False
                return found > bound if self.operator == "Gt" else found < bound
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator}" + (f" ({', '.join(self.values)})" if self.values else "")


Selector = tuple[SelectorRequirement, ...] | None  # None matches nothing; the empty tuple matches everything.


def selector_of(selector: LabelSelector | None) -> Selector:
    if selector is None:
        return None
    return (*equalities(selector.match_labels), *map(SelectorRequirement.of, selector.match_expressions))


def equalities(labels: Labels) -> tuple[SelectorRequirement, ...]:
    return tuple(SelectorRequirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def matches(selector: Selector, labels: Labels) -> bool:
    return selector is not None and all(rule.allows(labels.get(rule.key)) for rule in selector)


def selector_text(selector: Selector) -> str:
    return "no labels" if selector is None else ", ".join(map(str, selector)) or "any labels"


class Term(NamedTuple):
    """A required pod affinity or anti-affinity term, with its owner's namespace filled in."""

    selector: Selector
    topology_key: str
    namespaces: frozenset[str]
    namespace_selector: Selector


def terms_of(affinity: PodAffinity | None, namespace: str) -> tuple[Term, ...]:
    return tuple(
        Term(
            selector_of(term.label_selector),
            term.topology_key,
            frozenset(term.namespaces or ([namespace] if term.namespace_selector is None else [])),
            selector_of(term.namespace_selector),
        )
        for term in (affinity.required if affinity else ())
    )


def untolerated(taints: Iterable[Taint], tolerations: Iterable[Toleration]) -> Taint | None:
    """The first taint that keeps the pod off. PreferNoSchedule never does."""
    for taint in taints:
        if taint.effect in ("NoSchedule", "NoExecute") and not any(
            _tolerates(toleration, taint) for toleration in tolerations
        ):
            return taint
    return None


def taint_text(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (
            toleration.operator == "Exists"
            or (toleration.operator in ("", "Equal") and toleration.value == taint.value)
        )
    )


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
