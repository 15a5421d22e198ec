"""The pods that a Spark CR declares: whole specs, their sizes, and how many.

The pod that Spark builds from a template, with what the operator's webhook then adds to it.

The webhook's side is internal/webhook/sparkpod_defaulter.go in kubeflow/spark-operator.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from dataclasses import replace as changed
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from report.accounting.pod_size import pod_size
from report.accounting.quantity import QuantityError, parse_amount
from report.accounting.size import Size
from report.cluster.objects import Container, ContainerPort, Marker, PodSpec, ResourceList, Resources, Volume
from report.workloads.spark import objects as labels
from report.workloads.spark.conf import (
    ExecutorCounts,
    Memory,
    RefusedError,
    Role,
    SparkConf,
    cpu_request_of,
    devices_of,
    executor_counts,
    fatal_flaw,
    memory_of,
    runs_driver_pod,
    submitted_conf,
)
from report.workloads.spark.objects import (
    ApplicationSpec,
    RoleSpec,
    ScheduledSparkApplication,
    SparkApplication,
    SparkConnect,
    text_of,
    texts_of,
)

SparkObject = SparkApplication | ScheduledSparkApplication | SparkConnect
T = TypeVar("T")

_MAX_KEPT = 2000


@dataclass(frozen=True, kw_only=True, slots=True)
class DeclaredPod:
    spec: PodSpec
    labels: Mapping[str, str]  # All but those that differ from run to run.
    size: Size
    memory: Memory | None  # None for a SparkConnect server, which Spark does not size.
    unseen_template: bool = False  # `sparkConf` names a template file, which may add to all this.
    offloaded: bool = False  # It asks Admiralty for a place, which may be in another cluster.


@dataclass(frozen=True, kw_only=True, slots=True)
class Declaration:
    """A part that is None is unknown, and `refusal` says why; but in client mode there is no driver pod."""

    driver: DeclaredPod | None
    executor: DeclaredPod | None
    counts: ExecutorCounts | None
    has_driver_pod: bool
    refusal: str | None  # Why Spark or Kubernetes will not make the pods.
    flaw: str | None  # Why the driver will stop at once, though the sizes are clear.


# Airflow and schedules make many CRs with one spec. Of the rest of a CR, only the labels enter a declaration.
_declarations: dict[object, Declaration] = {}


def declare(resource: SparkObject, *, spark_version: str = "") -> Declaration:
    """For a schedule, its next run. `spark_version`, if a pod has told it, beats the CR's word."""
    key = (type(resource), _is_v1beta1(resource), spark_version, json.encode(resource.spec))
    if (alike := _declarations.get(key)) is None:
        if len(_declarations) >= _MAX_KEPT:
            _declarations.clear()
        alike = _declarations[key] = _declare(resource, spark_version)
        return alike
    spec = _effective_spec(resource)
    return changed(
        alike,
        driver=alike.driver and changed(alike.driver, labels=_labels(resource, spec, "driver")),
        executor=alike.executor and changed(alike.executor, labels=_labels(resource, spec, "executor")),
    )


def _declare(resource: SparkObject, spark_version: str) -> Declaration:
    spec = _effective_spec(resource)
    conf = submitted_conf(spec, v1beta1=_is_v1beta1(resource), spark_version=spark_version)
    refusals: list[str] = []

    def unless_refused(compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except (RefusedError, QuantityError) as error:
            refusals.append(str(error))
            return None

    driver = None
    if isinstance(resource, SparkConnect):
        driver = unless_refused(lambda: _connect_server(resource))
    elif runs_driver_pod(spec):
        driver = unless_refused(lambda: _pod("driver", resource, spec, conf))
    executor = unless_refused(lambda: _pod("executor", resource, spec, conf))
    counts = unless_refused(lambda: executor_counts(conf))
    memory = executor.memory if executor else None
    return Declaration(
        driver=driver,
        executor=executor,
        counts=counts,
        has_driver_pod=isinstance(resource, SparkConnect) or runs_driver_pod(spec),
        refusal="; ".join(dict.fromkeys(refusals)) or None,
        flaw=None
        if refusals
        else fatal_flaw(conf, executor=memory, counts=counts, driver_pod=runs_driver_pod(spec)),
    )


def declared_labels(resource: SparkObject, role: Role) -> dict[str, str]:
    """Known even where the sizes are not."""
    return _labels(resource, _effective_spec(resource), role)


def _labels(resource: SparkObject, spec: ApplicationSpec, role: Role) -> dict[str, str]:
    fields = (spec.driver if role == "driver" else spec.executor) or RoleSpec()
    template = fields.template.metadata if fields.template else None
    prefix = f"spark.kubernetes.{role}.label."
    own = resource.metadata.labels
    name_key = {
        SparkApplication: labels.APP_NAME,
        ScheduledSparkApplication: labels.SCHEDULE_NAME,
        SparkConnect: labels.CONNECT_NAME,
    }[type(resource)]
    return {
        **texts_of(template.labels if template else None),
        **{
            key[len(prefix) :]: text
            for key, text in (spec.spark_conf or {}).items()
            if key.startswith(prefix)
        },
        **{key: value for key, value in own.items() if not key.startswith("kueue.x-k8s.io/")},
        **texts_of(fields.labels),
        name_key: resource.metadata.name,
        labels.LAUNCHED_BY_OPERATOR: "true",
        labels.ROLE: labels.CONNECT_SERVER
        if isinstance(resource, SparkConnect) and role == "driver"
        else role,
    }


def _pod(role: Role, resource: SparkObject, spec: ApplicationSpec, conf: SparkConf) -> DeclaredPod:
    fields = (spec.driver if role == "driver" else spec.executor) or RoleSpec()
    memory = memory_of(role, conf)
    pod = pod_spec_of(role, fields, application=spec, conf=conf, memory=memory)
    return DeclaredPod(
        spec=pod,
        labels=declared_labels(resource, role),
        size=pod_size(pod),
        memory=memory,
        unseen_template=not fields.template and f"spark.kubernetes.{role}.podTemplateFile" in conf.values,
        offloaded=_asks_admiralty(role, fields, conf),
    )


def _asks_admiralty(role: Role, fields: RoleSpec, conf: SparkConf) -> bool:
    template = fields.template.metadata if fields.template else None
    annotations = (fields.annotations, template.annotations if template else None)
    in_conf = bool(conf.under(f"spark.kubernetes.{role}.annotation."))
    return in_conf or any(found and found.elect is not None for found in annotations)


def _connect_server(connect: SparkConnect) -> DeclaredPod:
    """`server.cores` and `server.memory` request nothing; only the template does."""
    pod = template_of(connect.spec.server or RoleSpec())
    return DeclaredPod(spec=pod, labels=declared_labels(connect, "driver"), size=pod_size(pod), memory=None)


def _is_v1beta1(resource: SparkObject) -> bool:
    return not isinstance(resource, SparkConnect) and resource.api_version.endswith("/v1beta1")


def _effective_spec(resource: SparkObject) -> ApplicationSpec:
    if isinstance(resource, SparkConnect):
        return replace(resource.spec, mode="client", driver=resource.spec.server)
    spec = resource.spec if isinstance(resource, SparkApplication) else resource.spec.template
    if not _is_v1beta1(resource):
        return spec
    # That CRD stores fields of later versions, but its operator does not read them.
    driver, executor = (
        replace(fields or RoleSpec(), init_containers=None, template=None, memory_limit=None)
        for fields in (spec.driver, spec.executor)
    )
    return replace(
        spec, dynamic_allocation=None, driver=replace(driver, core_request=None), executor=executor
    )


_JVM_AMOUNT = re.compile(r"([0-9]+)([kmgtp])b?", re.IGNORECASE)


def template_of(fields: RoleSpec) -> PodSpec:
    return (fields.template and fields.template.spec) or PodSpec()


def pod_spec_of(
    role: Role, fields: RoleSpec, *, application: ApplicationSpec, conf: SparkConf, memory: Memory
) -> PodSpec:
    """Raises RefusedError. Spark's own container follows the template's others."""
    template = template_of(fields)
    name = f"spark-kubernetes-{role}"
    others = list(template.containers)
    position = next((index for index, found in enumerate(others) if found.name == name), 0)
    base = others.pop(position) if others else Container()
    host_network = template.host_network or bool(fields.host_network)
    spark = replace(
        base,
        name=base.name or name,
        resources=_resources(role, fields, base.resources, conf=conf, memory=memory),
        ports=(*base.ports, *(_host_ports(role, fields, conf) if host_network else ())),
    )
    return replace(
        template,
        containers=_joined((*others, spark), fields.sidecars),
        init_containers=_joined(template.init_containers, fields.init_containers),
        node_selector=template.node_selector
        | conf.under("spark.kubernetes.node.selector.")
        | conf.under(f"spark.kubernetes.{role}.node.selector.")
        | texts_of(fields.node_selector),
        affinity=fields.affinity or template.affinity,
        tolerations=(*template.tolerations, *(fields.tolerations or ())),
        priority_class_name=fields.priority_class_name or template.priority_class_name,
        scheduler_name=application.batch_scheduler
        or fields.scheduler_name
        or conf.text(f"spark.kubernetes.{role}.scheduler.name")
        or conf.text("spark.kubernetes.scheduler.name")
        or template.scheduler_name,
        host_network=host_network,
        volumes=(*template.volumes, *_volumes(role, fields, application, conf)),
    )


def _resources(
    role: Role, fields: RoleSpec, base: Resources, *, conf: SparkConf, memory: Memory
) -> Resources:
    request = f"{memory.total_mib}Mi"
    devices: ResourceList = {**devices_of(role, conf), **_gpu_field(fields)}
    requests = base.requests | devices | {"cpu": cpu_request_of(role, conf), "memory": request}
    limits = base.limits | devices | {"memory": _memory_limit(fields) or request}
    if (cpu_limit := conf.text(f"spark.kubernetes.{role}.limit.cores")) is not None:
        limits["cpu"] = cpu_limit

    for resource, word in (("cpu", "CPU"), ("memory", "memory")):
        wanted = _amount(f"the {role}'s {word} request", requests[resource])
        if resource in limits and _amount(f"the {role}'s {word} limit", limits[resource]) < wanted:
            raise RefusedError.of(
                f"the {role}'s {word} limit",
                str(limits[resource]),
                wanted=f"at least its request ({requests[resource]})",
            )
    return Resources(requests=requests, limits=limits)


def _amount(setting: str, quantity: str | float) -> int:
    try:
        return parse_amount(setting, quantity)
    except QuantityError:
        raise RefusedError.of(setting, str(quantity), wanted="a Kubernetes quantity") from None


def _memory_limit(fields: RoleSpec) -> str:
    """JVM units become binary ones; anything else is a Kubernetes quantity already."""
    limit = text_of(fields.memory_limit).strip()
    parts = _JVM_AMOUNT.fullmatch(limit)
    return f"{parts[1]}{parts[2].upper()}i" if parts else limit


def _gpu_field(fields: RoleSpec) -> dict[str, str]:
    quantity = text_of(fields.gpu.quantity) if fields.gpu else ""
    if fields.gpu and fields.gpu.name and re.fullmatch(r"0*[1-9][0-9]*", quantity):
        return {fields.gpu.name: quantity}
    return {}


def _joined(present: tuple[Container, ...], added: tuple[Container, ...] | None) -> tuple[Container, ...]:
    names = {container.name for container in present if container.name}
    return (*present, *(container for container in added or () if container.name not in names))


def _host_ports(role: Role, fields: RoleSpec, conf: SparkConf) -> list[ContainerPort]:
    """On the host's network every port of a container is a host port. Port 0 asks for any free one."""

    def port(key: str, default: int) -> int:
        found = conf.integer(key, least=0)
        return default if found is None else found

    numbers = [port("spark.blockManager.port", 7079)]
    if role == "driver":
        numbers = [
            port("spark.driver.port", 7078),
            port("spark.driver.blockManager.port", numbers[0]),
            port("spark.ui.port", 4040),
        ]
    ports = [*(ContainerPort(container_port=number) for number in numbers if number), *(fields.ports or ())]
    return [replace(found, host_port=found.container_port) for found in ports]


def _volumes(role: Role, fields: RoleSpec, application: ApplicationSpec, conf: SparkConf) -> list[Volume]:
    mounted = {mount.name for mount in fields.volume_mounts or ()}
    claim_keys = conf.under(f"spark.kubernetes.{role}.volumes.persistentVolumeClaim.")
    claims = sorted({key.partition(".")[0] for key in claim_keys} - mounted)
    return [
        *(volume for volume in application.volumes or () if volume.name in mounted),
        *(Volume(name=name, persistent_volume_claim=Marker()) for name in claims),
    ]
