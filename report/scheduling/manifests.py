"""The manifests that `fit` takes, and the pod that each would make.

Mistakes in a pod that was written by hand.

A pod shape that the settings name, for the report to count.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import field
from msgspec.structs import replace

from report.accounting.pod_size import pod_size
from report.accounting.quantity import parse_amount
from report.accounting.size import Size
from report.cluster.objects import (
    ApiObject,
    ApiStruct,
    Marker,
    Metadata,
    PodSpec,
    Volume,
)
from report.scheduling.pod_shape import PodShape, Spread, is_resource, template_shape
from report.scheduling.selectors import Term
from report.workloads.spark.objects import GROUP, ScheduledSparkApplication, SparkApplication


class WrittenPodSpec(PodSpec):
    runtime_class_name: str = ""


class Template(ApiStruct):
    metadata: Metadata = field(default_factory=Metadata)
    spec: WrittenPodSpec = field(default_factory=WrittenPodSpec)


class Manifest(ApiObject):
    @property
    def template(self) -> Template:
        """Each kind of manifest says where its pod is."""
        raise NotImplementedError

    @property
    def wanted(self) -> int:
        """How many pods it runs at once."""
        return 1

    @property
    def is_stored_pod(self) -> bool:
        return False

    def shape(self, *, namespace: str, priorities: Mapping[str, int]) -> PodShape:
        template = self.template
        # A saved pod names the node that it was given, which is no wish of its copies.
        spec = replace(template.spec, node_name="") if self.is_stored_pod else template.spec
        # A RuntimeClass can add overhead, a node selector and tolerations. A saved pod has them already.
        unseen = ("RuntimeClass settings",) if spec.runtime_class_name and not self.is_stored_pod else ()
        labels = template.metadata.labels
        return template_shape(spec, namespace=namespace, labels=labels, priorities=priorities, unseen=unseen)


class PodManifest(Manifest):
    spec: WrittenPodSpec = field(default_factory=WrittenPodSpec)

    @property
    def template(self) -> Template:
        return Template(metadata=self.metadata, spec=self.spec)

    @property
    def is_stored_pod(self) -> bool:
        return bool(self.metadata.uid)


class ReplicasSpec(ApiStruct):
    template: Template = field(default_factory=Template)
    replicas: int = 1
    volume_claim_templates: tuple[Marker, ...] = ()


class ReplicasManifest(Manifest):
    """A Deployment, ReplicaSet or StatefulSet."""

    spec: ReplicasSpec = field(default_factory=ReplicasSpec)

    @property
    def template(self) -> Template:
        written = self.spec.template
        claims = tuple(Volume(persistent_volume_claim=claim) for claim in self.spec.volume_claim_templates)
        return replace(written, spec=replace(written.spec, volumes=written.spec.volumes + claims))

    @property
    def wanted(self) -> int:
        return self.spec.replicas


class JobSpec(ApiStruct):
    template: Template = field(default_factory=Template)
    parallelism: int = 1
    completions: int | None = None

    @property
    def at_once(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class JobManifest(Manifest):
    spec: JobSpec = field(default_factory=JobSpec)

    @property
    def template(self) -> Template:
        added = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), self.metadata.name)
        written = self.spec.template
        return Template(metadata=Metadata(labels=added | written.metadata.labels), spec=written.spec)

    @property
    def wanted(self) -> int:
        return self.spec.at_once


class CronJobSpec(ApiStruct):
    job_template: JobManifest = field(default_factory=JobManifest)


class CronJobManifest(Manifest):
    spec: CronJobSpec = field(default_factory=CronJobSpec)

    @property
    def template(self) -> Template:
        return self.spec.job_template.template

    @property
    def wanted(self) -> int:
        return self.spec.job_template.wanted


SparkManifest = SparkApplication | ScheduledSparkApplication

# By kind: the API group, and the type to decode.
MANIFEST_TYPES: Mapping[str, tuple[str, type[Any]]] = {
    "Pod": ("", PodManifest),
    "Deployment": ("apps", ReplicasManifest),
    "ReplicaSet": ("apps", ReplicasManifest),
    "StatefulSet": ("apps", ReplicasManifest),
    "Job": ("batch", JobManifest),
    "CronJob": ("batch", CronJobManifest),
    "SparkApplication": (GROUP, SparkApplication),
    "ScheduledSparkApplication": (GROUP, ScheduledSparkApplication),
}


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
