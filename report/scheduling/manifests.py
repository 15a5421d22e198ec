"""The manifests that `fit` accepts, and what the API server does to their pods: defaults and validation."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import field
from msgspec.structs import replace

from report.accounting.pod_size import pod_size
from report.accounting.quantity import parse_amount
from report.cluster.objects import (
    ApiObject,
    ApiStruct,
    ClaimSource,
    Metadata,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    Requirement,
    Toleration,
    Volume,
)
from report.scheduling.pod_shape import PodShape, TopologySpread, is_resource_name
from report.scheduling.selectors import AffinityTerm
from report.workloads.spark.apache import APACHE_GROUP, ApacheApplication, ApacheCluster
from report.workloads.spark.declared import SparkDeclaration, read_cluster_declaration, read_declaration
from report.workloads.spark.objects import SPARK_OPERATOR_GROUP, ScheduledSparkApplication, SparkApplication

_DEFAULT_TOLERATED_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_SELECTOR_OPERATORS = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}


class ManifestPodSpec(PodSpec):
    """A pod spec before admission, which has yet to apply its RuntimeClass."""

    runtime_class_name: str = ""


class PodTemplateSpec(ApiStruct):
    metadata: Metadata = field(default_factory=Metadata)
    spec: ManifestPodSpec = field(default_factory=ManifestPodSpec)


class WorkloadManifest(ApiObject):
    """An object that creates pods from a template. Each kind says where its template is."""

    @property
    def template(self) -> PodTemplateSpec:
        raise NotImplementedError

    @property
    def wanted(self) -> int:
        """Return the number of pods that it runs at once."""
        return 1

    @property
    def is_stored_pod(self) -> bool:
        """Return whether this is a pod that was exported from a cluster, and so has passed admission."""
        return False

    def shape(self, *, namespace: str, priorities: Mapping[str, int]) -> PodShape:
        """Build the shape of the pods that this manifest would create."""
        spec, labels = self.template.spec, self.template.metadata.labels
        # A RuntimeClass can add overhead, a node selector and tolerations. A stored pod has them already.
        unread = ("RuntimeClass settings",) if spec.runtime_class_name and not self.is_stored_pod else ()
        if self.is_stored_pod:  # Its copies need not run on the node that it was bound to.
            spec = replace(spec, node_name="")
        return admit_pod(spec, namespace, labels=labels, priorities=priorities, unread_settings=unread)


class PodManifest(WorkloadManifest):
    spec: ManifestPodSpec = field(default_factory=ManifestPodSpec)

    @property
    def template(self) -> PodTemplateSpec:
        return PodTemplateSpec(metadata=self.metadata, spec=self.spec)

    @property
    def is_stored_pod(self) -> bool:
        return bool(self.metadata.uid)


class ReplicasSpec(ApiStruct):
    template: PodTemplateSpec = field(default_factory=PodTemplateSpec)
    replicas: int = 1
    volume_claim_templates: tuple[ClaimSource, ...] = ()


class ReplicasManifest(WorkloadManifest):
    """A Deployment, ReplicaSet or StatefulSet."""

    spec: ReplicasSpec = field(default_factory=ReplicasSpec)

    @property
    def template(self) -> PodTemplateSpec:
        template = self.spec.template
        claims = tuple(Volume(persistent_volume_claim=claim) for claim in self.spec.volume_claim_templates)
        return replace(template, spec=replace(template.spec, volumes=template.spec.volumes + claims))

    @property
    def wanted(self) -> int:
        return self.spec.replicas


class JobSpec(ApiStruct):
    template: PodTemplateSpec = field(default_factory=PodTemplateSpec)
    parallelism: int = 1
    completions: int | None = None


class JobManifest(WorkloadManifest):
    spec: JobSpec = field(default_factory=JobSpec)

    @property
    def template(self) -> PodTemplateSpec:
        template = self.spec.template
        job_labels = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), self.metadata.name)
        return replace(template, metadata=Metadata(labels=job_labels | template.metadata.labels))

    @property
    def wanted(self) -> int:
        spec = self.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


class CronJobSpec(ApiStruct):
    job_template: JobManifest = field(default_factory=JobManifest)


class CronJobManifest(WorkloadManifest):
    spec: CronJobSpec = field(default_factory=CronJobSpec)

    @property
    def template(self) -> PodTemplateSpec:
        return self.spec.job_template.template

    @property
    def wanted(self) -> int:
        return self.spec.job_template.wanted


SparkManifest = SparkApplication | ScheduledSparkApplication | ApacheApplication | ApacheCluster

# The type to decode each kind into, by API group. A manifest without an apiVersion is of the first group.
MANIFEST_TYPES: Mapping[str, Mapping[str, type[Any]]] = {
    "Pod": {"": PodManifest},
    "Deployment": {"apps": ReplicasManifest},
    "ReplicaSet": {"apps": ReplicasManifest},
    "StatefulSet": {"apps": ReplicasManifest},
    "Job": {"batch": JobManifest},
    "CronJob": {"batch": CronJobManifest},
    "SparkApplication": {SPARK_OPERATOR_GROUP: SparkApplication, APACHE_GROUP: ApacheApplication},
    "ScheduledSparkApplication": {SPARK_OPERATOR_GROUP: ScheduledSparkApplication},
    "SparkCluster": {APACHE_GROUP: ApacheCluster},
}


def read_spark_manifest(manifest: SparkManifest) -> SparkDeclaration:
    """Return what a manifest of either Spark operator declares."""
    if isinstance(manifest, ApacheCluster):
        return read_cluster_declaration(manifest)
    return read_declaration(manifest.translate() if isinstance(manifest, ApacheApplication) else manifest)


def admit_pod(
    spec: PodSpec,
    namespace: str,
    *,
    labels: Mapping[str, str],
    priorities: Mapping[str, int],
    unread_settings: tuple[str, ...] = (),
) -> PodShape:
    """Apply the API server's defaults to a pod spec, and return its shape. Raise QuantityError if invalid.

    Two defaults are applied elsewhere: `pod_size` copies limits to requests, and `host_ports` knows hostNetwork.
    """
    affinity = spec.affinity and replace(
        spec.affinity,
        pod_affinity=_merge_label_keys(spec.affinity.pod_affinity, labels),
        pod_anti_affinity=_merge_label_keys(spec.affinity.pod_anti_affinity, labels),
    )
    priority = spec.priority or priorities.get(spec.priority_class_name, 0)
    tolerations = (*spec.tolerations, *_implied_tolerations(spec))
    spec = replace(spec, tolerations=tolerations, affinity=affinity, priority=priority)
    size = pod_size(spec)
    return PodShape(namespace=namespace, labels=labels, spec=spec, size=size, unread_settings=unread_settings)


def validate_pod_spec(spec: PodSpec) -> Iterator[str]:
    """Yield the errors that the API server would reject and we would misread. This can raise QuantityError."""
    shape = PodShape(namespace="", labels={}, spec=spec, size=pod_size(spec))
    if not spec.containers:
        yield "it has no containers"
    yield from _validate_resources(spec)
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
    yield from _validate_selectors(shape)


def _implied_tolerations(spec: PodSpec) -> Iterator[Toleration]:
    tolerated = {toleration.key for toleration in spec.tolerations if toleration.effect in ("", "NoExecute")}
    for key in _DEFAULT_TOLERATED_TAINTS:
        if tolerated.isdisjoint(("", key)):
            yield Toleration(key=key, operator="Exists", effect="NoExecute")
    if spec.node_name:  # The pod bypasses the scheduler, and the kubelet ignores NoSchedule taints.
        yield Toleration(operator="Exists", effect="NoSchedule")


def _merge_label_keys(affinity: PodAffinity | None, labels: Mapping[str, str]) -> PodAffinity | None:
    """Turn each term's `matchLabelKeys` and `mismatchLabelKeys` into requirements of its selector."""

    def merge(term: PodAffinityTerm) -> PodAffinityTerm:
        if term.label_selector is None:
            return term
        expressions = term.label_selector.match_expressions + tuple(
            Requirement(key=key, operator=operator, values=(labels[key],))
            for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
            for key in keys
            if key in labels
        )
        return replace(term, label_selector=replace(term.label_selector, match_expressions=expressions))

    return affinity and PodAffinity(required=tuple(map(merge, affinity.required)))


def _validate_selectors(shape: PodShape) -> Iterator[str]:
    pod_terms: list[AffinityTerm | TopologySpread] = [*shape.affinity, *shape.anti_affinity, *shape.spreads]
    if not all(term.topology_key for term in pod_terms):
        yield "an affinity term or spread constraint has no topologyKey"
    operators = {rule.operator for term in pod_terms for rule in term.selector or ()}
    for node_term in shape.node_affinity.node_selector_terms if shape.node_affinity else ():
        operators.update(rule.operator for rule in (*node_term.match_expressions, *node_term.match_fields))
    for operator in sorted(operators - _SELECTOR_OPERATORS):
        yield f"a selector's operator is {operator!r}, not In, NotIn, Exists, DoesNotExist, Gt or Lt"


def _validate_resources(spec: PodSpec) -> Iterator[str]:
    for container in (*spec.init_containers, *spec.containers):
        requests, limits = container.resources.requests, container.resources.limits
        for name in (*requests, *limits):
            request = requests.get(name, 0)
            if not is_resource_name(name):
                yield f"{name!r} is not a resource that a container can request"
            elif name in limits and parse_amount(name, request) > parse_amount(name, limits[name]):
                yield f"container {container.name} requests more {name} than its limit"
