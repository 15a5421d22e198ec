"""The manifests that `fit` takes, and the pod that each would make."""

from collections.abc import Mapping
from typing import Any

from msgspec import field
from msgspec.structs import replace

from report.cluster.objects import ApiObject, ApiStruct, Marker, Metadata, PodSpec, Volume
from report.scheduling.shape import PodShape
from report.scheduling.templates import template_shape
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
