"""Mistakes in a pod that was written by hand."""

from collections.abc import Iterator

from report.accounting.pod_size import pod_size
from report.accounting.quantity import parse_amount
from report.accounting.size import STANDARD_RESOURCES, Size
from report.cluster.objects import PodSpec
from report.scheduling.selectors import Term
from report.scheduling.shape import PodShape, Spread


def is_resource(name: str) -> bool:
    return name in STANDARD_RESOURCES or "/" in name or name.startswith("hugepages-")


def validate_pod_spec(spec: PodSpec) -> Iterator[str]:
    """What the API server would refuse, and we would otherwise misread. Raises QuantityError."""
    pod_size(spec)
    if not spec.containers:
        yield "it has no containers"
    yield from _resource_faults(spec)
    for toleration in spec.tolerations:
        if toleration.operator not in ("", "Equal", "Exists"):
            yield f"a toleration's operator is {toleration.operator!r}, not Equal or Exists"
        elif not toleration.key and toleration.operator != "Exists":
            yield "a toleration without a key needs operator: Exists"
        if toleration.effect not in ("", "NoSchedule", "PreferNoSchedule", "NoExecute"):
            yield f"a toleration's effect is {toleration.effect!r}, not NoSchedule, PreferNoSchedule or NoExecute"
    for spread in spec.topology_spread_constraints:
        if spread.when_unsatisfiable not in ("DoNotSchedule", "ScheduleAnyway"):
            yield "a topology spread constraint needs whenUnsatisfiable: DoNotSchedule or ScheduleAnyway"
        if spread.max_skew < 1:
            yield "a topology spread constraint needs a maxSkew of at least 1"
    yield from _selector_faults(PodShape(namespace="", labels={}, spec=spec, size=Size()))


def _selector_faults(shape: PodShape) -> Iterator[str]:
    pod_rules: list[Term | Spread] = [*shape.affinity, *shape.anti_affinity, *shape.spreads]
    if not all(rule.topology_key for rule in pod_rules):
        yield "an affinity term or spread constraint has no topologyKey"
    terms = shape.node_affinity.node_selector_terms if shape.node_affinity else ()
    operators = {rule.operator for term in terms for rule in (*term.match_expressions, *term.match_fields)}
    operators |= {rule.operator for found in pod_rules for rule in found.selector or ()}
    for operator in sorted(operators - {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}):
        yield f"{operator!r} is no selector operator, as In and NotIn are"


def _resource_faults(spec: PodSpec) -> Iterator[str]:
    for container in (*spec.init_containers, *spec.containers):
        requests, limits = container.resources.requests, container.resources.limits
        for name in (*requests, *limits):
            if not is_resource(name):
                yield f"{name!r} is no resource that a container can ask for"
            elif name in limits and parse_amount(name, requests.get(name, 0)) > parse_amount(
                name, limits[name]
            ):
                yield f"container {container.name} requests more {name} than its limit"
