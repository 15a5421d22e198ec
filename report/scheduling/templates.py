"""From a pod as people write it to the pod that the API server would store."""

from collections.abc import Mapping

from msgspec.structs import replace

from report.accounting.pod_size import pod_size
from report.cluster.objects import (
    LabelSelector,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    Requirement,
    Toleration,
)
from report.scheduling.selectors import Labels
from report.scheduling.shape import PodShape

_DEFAULT_TOLERATIONS = tuple(
    Toleration(key=f"node.kubernetes.io/{state}", operator="Exists", effect="NoExecute")
    for state in ("not-ready", "unreachable")
)
_SKIPS_SCHEDULER = Toleration(operator="Exists", effect="NoSchedule")


def template_shape(
    spec: PodSpec,
    *,
    namespace: str,
    labels: Labels,
    priorities: Mapping[str, int],
    unseen: tuple[str, ...] = (),
) -> PodShape:
    """Raises QuantityError. Requests from limits, and host ports from hostNetwork, need no help here."""
    tolerations = spec.tolerations + tuple(
        default
        for default in _DEFAULT_TOLERATIONS
        if not any(
            own.key in ("", default.key) and own.effect in ("", "NoExecute") for own in spec.tolerations
        )
    )
    affinity = spec.affinity and replace(
        spec.affinity,
        pod_affinity=_with_label_keys(spec.affinity.pod_affinity, labels),
        pod_anti_affinity=_with_label_keys(spec.affinity.pod_anti_affinity, labels),
    )
    stored = replace(
        spec,
        tolerations=(*tolerations, _SKIPS_SCHEDULER) if spec.node_name else tolerations,
        affinity=affinity,
        priority=spec.priority or priorities.get(spec.priority_class_name, 0),
    )
    return PodShape(namespace=namespace, labels=labels, spec=stored, size=pod_size(spec), unseen=unseen)


def _with_label_keys(affinity: PodAffinity | None, labels: Labels) -> PodAffinity | None:
    return affinity and PodAffinity(required=tuple(_merged(term, labels) for term in affinity.required))


def _merged(term: PodAffinityTerm, labels: Labels) -> PodAffinityTerm:
    selector = term.label_selector
    if selector is None:
        return term
    added = tuple(
        Requirement(key=key, operator=operator, values=(labels[key],))
        for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
        for key in keys
        if key in labels
    )
    merged = LabelSelector(
        match_labels=selector.match_labels, match_expressions=selector.match_expressions + added
    )
    return replace(term, label_selector=merged)
