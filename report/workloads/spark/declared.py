"""Build the pods that a Spark CR declares: their full specs, their sizes and their number.

Spark builds each pod from a template, and the operator's webhook then adds to it. The webhook's part follows
internal/webhook/sparkpod_defaulter.go in kubeflow/spark-operator.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from report.accounting.pod_size import pod_size
from report.accounting.quantity import QuantityError, parse_amount
from report.accounting.size import Size
from report.cluster.objects import (
    ClaimSource,
    Container,
    ContainerPort,
    PodSpec,
    ResourceList,
    Resources,
    Volume,
)
from report.workloads.spark.apache import CLUSTER_NAME_LABEL, ApacheCluster, ApacheSpec, ClusterRole
from report.workloads.spark.conf import (
    ExecutorCounts,
    InvalidSpecError,
    SparkConf,
    SparkMemory,
    SparkRole,
    build_conf,
    container_memory,
    cpu_request,
    device_requests,
    executor_counts,
    find_fatal_setting,
    invalid_setting,
    runs_driver_pod,
)
from report.workloads.spark.objects import (
    APP_NAME_LABEL,
    CONNECT_NAME_LABEL,
    CONNECT_SERVER_ROLE,
    LAUNCHED_BY_OPERATOR_LABEL,
    ROLE_LABEL,
    SCHEDULE_NAME_LABEL,
    ApplicationSpec,
    RoleSpec,
    ScheduledSparkApplication,
    SparkApplication,
    SparkConnect,
    format_scalar,
    format_scalars,
)

SparkObject = SparkApplication | ScheduledSparkApplication | SparkConnect
T = TypeVar("T")

_MAX_CACHED_DECLARATIONS = 2000
_JVM_AMOUNT = re.compile(r"([0-9]+)([kmgtp])b?", re.IGNORECASE)
_NAME_LABELS = {
    SparkApplication: APP_NAME_LABEL,
    ScheduledSparkApplication: SCHEDULE_NAME_LABEL,
    SparkConnect: CONNECT_NAME_LABEL,
}


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class DeclaredPod:
    """A driver or an executor, as it will be created."""

    spec: PodSpec
    labels: Mapping[str, str]  # Without those that differ from run to run.
    size: Size
    # None for a SparkConnect server, a master or a worker, which Spark does not size.
    memory: SparkMemory | None
    has_template_file: bool = False  # `sparkConf` names a template file that we cannot read.
    offloaded: bool = False  # Admiralty will place it, possibly in another cluster.


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class SparkDeclaration:
    """What a CR declares. A part is None if it is invalid, or if the application has no such pod."""

    driver: DeclaredPod | None
    executor: DeclaredPod | None
    counts: ExecutorCounts | None
    has_driver_pod: bool
    spec_error: str | None  # Why Spark or Kubernetes will not create the pods.
    fatal_setting: str | None  # Why the driver will stop at once, although its pod is valid.


# Airflow and schedules create many CRs with the same spec. Their declarations differ only in the labels.
_cache: dict[object, SparkDeclaration] = {}


def read_declaration(cr: SparkObject, *, spark_version: str = "") -> SparkDeclaration:
    """Return what a CR, or a schedule's next run, declares. `spark_version` overrides the CR's version."""
    key = (type(cr), _is_v1beta1(cr), spark_version, json.encode(cr.spec))
    if (cached := _cache.get(key)) is None:
        if len(_cache) >= _MAX_CACHED_DECLARATIONS:
            _cache.clear()
        declaration = _cache[key] = _build_declaration(cr, spark_version)
        return declaration
    driver, executor = cached.driver, cached.executor
    driver = driver and dataclasses.replace(driver, labels=declared_labels(cr, "driver"))
    executor = executor and dataclasses.replace(executor, labels=declared_labels(cr, "executor"))
    return dataclasses.replace(cached, driver=driver, executor=executor)


def read_cluster_declaration(cluster: ApacheCluster) -> SparkDeclaration:
    """Return what a standalone cluster declares, with its master as the driver and its workers as the executors."""

    def build_pod(role: str, fields: ClusterRole) -> DeclaredPod:
        template = fields.stateful_set_spec.template
        spec = template.spec or PodSpec()
        spec = replace(spec, containers=_add_containers(spec.containers, (Container(name=role),)))
        labels = format_scalars(template.metadata.labels if template.metadata else None)
        labels |= {ROLE_LABEL: role, CLUSTER_NAME_LABEL: cluster.metadata.name}
        return DeclaredPod(spec=spec, labels=labels, size=pod_size(spec), memory=None)

    workers = cluster.spec.cluster_tolerations.instance_config
    initial, scales = max(workers.init_workers, 0), workers.min_workers < workers.max_workers
    minimum, maximum = (workers.min_workers, workers.max_workers) if scales else (initial, initial)
    master = worker = spec_error = None
    try:
        master, worker = (
            build_pod("master", cluster.spec.master_spec),
            build_pod("worker", cluster.spec.worker_spec),
        )
    except QuantityError as error:
        spec_error = str(error)
    return SparkDeclaration(
        driver=master,
        executor=worker,
        counts=ExecutorCounts(initial=initial, minimum=minimum, maximum=maximum, dynamic=scales),
        has_driver_pod=True,
        spec_error=spec_error,
        fatal_setting=None,
    )


def declared_labels(cr: SparkObject, role: SparkRole) -> dict[str, str]:
    """Return the labels that the CR's pods get. They are known even if the sizes are invalid."""
    spec = _effective_spec(cr)
    fields = _role_spec(spec, role)
    template = fields.template.metadata if fields.template else None
    prefix, conf = f"spark.kubernetes.{role}.label.", spec.spark_conf or {}
    return {
        **format_scalars(template.labels if template else None),
        **{key.removeprefix(prefix): value for key, value in conf.items() if key.startswith(prefix)},
        **{key: value for key, value in cr.metadata.labels.items() if not key.startswith("kueue.x-k8s.io/")},
        **format_scalars(fields.labels),
        _NAME_LABELS[type(cr)]: cr.metadata.name,
        LAUNCHED_BY_OPERATOR_LABEL: "true",
        ROLE_LABEL: CONNECT_SERVER_ROLE if isinstance(cr, SparkConnect) and role == "driver" else role,
    }


def _build_declaration(cr: SparkObject, spark_version: str) -> SparkDeclaration:
    spec = _effective_spec(cr)
    conf = build_conf(spec, v1beta1=_is_v1beta1(cr), spark_version=spark_version)
    errors: list[str] = []

    def unless_invalid(build: Callable[[], T]) -> T | None:
        try:
            return build()
        except (InvalidSpecError, QuantityError) as error:
            errors.append(str(error))
            return None

    driver, submits_driver = None, runs_driver_pod(spec)
    if isinstance(cr, SparkConnect):
        driver = unless_invalid(lambda: _build_connect_server(cr))
    elif submits_driver:
        driver = unless_invalid(lambda: _build_pod("driver", cr, spec, conf))
    executor: DeclaredPod | None = None
    counts: ExecutorCounts | None = ExecutorCounts(initial=0, minimum=0, maximum=0, dynamic=False)
    if not isinstance(spec, ApacheSpec) or spec.has_executor_pods:
        executor = unless_invalid(lambda: _build_pod("executor", cr, spec, conf))
        counts = unless_invalid(lambda: executor_counts(conf))
    memory = executor.memory if executor else None
    fatal = None if errors else find_fatal_setting(conf, memory, counts, has_driver_pod=submits_driver)
    return SparkDeclaration(
        driver=driver,
        executor=executor,
        counts=counts,
        has_driver_pod=isinstance(cr, SparkConnect) or submits_driver,
        spec_error="; ".join(dict.fromkeys(errors)) or None,
        fatal_setting=fatal,
    )


def _is_v1beta1(cr: SparkObject) -> bool:
    return not isinstance(cr, SparkConnect) and cr.api_version.endswith("/v1beta1")


def _effective_spec(cr: SparkObject) -> ApplicationSpec:
    """Return the spec of any kind and version of CR as the v1beta2 application that it amounts to."""
    if isinstance(cr, SparkConnect):
        return replace(cr.spec, mode="client", driver=cr.spec.server)
    spec = cr.spec if isinstance(cr, SparkApplication) else cr.spec.template
    if not _is_v1beta1(cr):
        return spec
    # The v1beta1 CRD stores the fields of later versions, but its operator does not read them.
    ignored = dict.fromkeys(("init_containers", "template", "memory_limit"))
    driver = replace(_role_spec(spec, "driver"), core_request=None, **ignored)
    executor = replace(_role_spec(spec, "executor"), **ignored)
    return replace(spec, dynamic_allocation=None, driver=driver, executor=executor)


def _role_spec(spec: ApplicationSpec, role: SparkRole) -> RoleSpec:
    return (spec.driver if role == "driver" else spec.executor) or RoleSpec()


def _template_spec(fields: RoleSpec) -> PodSpec:
    return (fields.template and fields.template.spec) or PodSpec()


def _build_connect_server(connect: SparkConnect) -> DeclaredPod:
    """Only the server's template requests resources. `server.cores` and `server.memory` do not."""
    pod = _template_spec(connect.spec.server or RoleSpec())
    return DeclaredPod(spec=pod, labels=declared_labels(connect, "driver"), size=pod_size(pod), memory=None)


def _build_pod(role: SparkRole, cr: SparkObject, spec: ApplicationSpec, conf: SparkConf) -> DeclaredPod:
    fields, memory = _role_spec(spec, role), container_memory(role, conf)
    pod = _build_pod_spec(role, spec, conf, memory)
    return DeclaredPod(
        spec=pod,
        labels=declared_labels(cr, role),
        size=pod_size(pod),
        memory=memory,
        has_template_file=not fields.template and f"spark.kubernetes.{role}.podTemplateFile" in conf.values,
        offloaded=_elects_admiralty(role, fields, conf),
    )


def _elects_admiralty(role: SparkRole, fields: RoleSpec, conf: SparkConf) -> bool:
    template = fields.template.metadata if fields.template else None
    sources = (fields.annotations, template.annotations if template else None)
    in_conf = bool(conf.with_prefix(f"spark.kubernetes.{role}.annotation."))  # Decoding keeps only `elect`.
    return in_conf or any(annotations and annotations.elect is not None for annotations in sources)


def _build_pod_spec(role: SparkRole, spec: ApplicationSpec, conf: SparkConf, memory: SparkMemory) -> PodSpec:
    """Spark takes over the template's container that has its name, or else the first, and moves it last."""
    fields = _role_spec(spec, role)
    template = _template_spec(fields)
    name = conf.text(f"spark.kubernetes.{role}.podTemplateContainerName") or f"spark-kubernetes-{role}"
    others = list(template.containers)
    position = next((index for index, container in enumerate(others) if container.name == name), 0)
    base = others.pop(position) if others else Container()
    host_network = template.host_network or bool(fields.host_network)
    spark_container = replace(
        base,
        name=base.name or name,
        resources=_build_resources(role, fields, base.resources, conf, memory),
        ports=(*base.ports, *(_host_ports(role, fields, conf) if host_network else ())),
    )
    return replace(
        template,
        containers=_add_containers((*others, spark_container), fields.sidecars or ()),
        init_containers=_add_containers(template.init_containers, fields.init_containers or ()),
        node_selector=template.node_selector
        | conf.with_prefix("spark.kubernetes.node.selector.")
        | conf.with_prefix(f"spark.kubernetes.{role}.node.selector.")
        | format_scalars(fields.node_selector),
        affinity=fields.affinity or template.affinity,
        tolerations=(*template.tolerations, *(fields.tolerations or ())),
        priority_class_name=fields.priority_class_name or template.priority_class_name,
        scheduler_name=spec.batch_scheduler
        or fields.scheduler_name
        or conf.text(f"spark.kubernetes.{role}.scheduler.name")
        or conf.text("spark.kubernetes.scheduler.name")
        or template.scheduler_name,
        host_network=host_network,
        volumes=(*template.volumes, *_volumes(role, spec, conf)),
    )


def _build_resources(
    role: SparkRole, fields: RoleSpec, base: Resources, conf: SparkConf, memory: SparkMemory
) -> Resources:
    memory_request = f"{memory.total_mib}Mi"
    devices: ResourceList = {**device_requests(role, conf), **_gpu_request(fields)}
    requests = base.requests | devices | {"cpu": cpu_request(role, conf), "memory": memory_request}
    limits = base.limits | devices | {"memory": _memory_limit(fields) or memory_request}
    if (cpu_limit := conf.text(f"spark.kubernetes.{role}.limit.cores")) is not None:
        limits["cpu"] = cpu_limit

    for resource, subject in (("cpu", f"the {role}'s CPU"), ("memory", f"the {role}'s memory")):
        request, limit = requests[resource], limits.get(resource)
        requested = _parse_quantity(f"{subject} request", request)
        if limit is not None and _parse_quantity(f"{subject} limit", limit) < requested:
            expected = f"at least its request ({request})"
            raise invalid_setting(f"{subject} limit", str(limit), expected=expected)
    return Resources(requests=requests, limits=limits)


def _parse_quantity(setting: str, quantity: str | float) -> int:
    try:
        return parse_amount(setting, quantity)
    except QuantityError:
        raise invalid_setting(setting, str(quantity), expected="a Kubernetes quantity") from None


def _memory_limit(fields: RoleSpec) -> str:
    """Convert a JVM unit to a binary one. Any other value is taken as a Kubernetes quantity."""
    limit = format_scalar(fields.memory_limit).strip()
    match = _JVM_AMOUNT.fullmatch(limit)
    return f"{match[1]}{match[2].upper()}i" if match else limit


def _gpu_request(fields: RoleSpec) -> dict[str, str]:
    if fields.gpu is None or not fields.gpu.name:
        return {}
    quantity = format_scalar(fields.gpu.quantity)
    return {fields.gpu.name: quantity} if re.fullmatch(r"0*[1-9][0-9]*", quantity) else {}


def _add_containers(existing: tuple[Container, ...], added: tuple[Container, ...]) -> tuple[Container, ...]:
    names = {container.name for container in existing if container.name}
    return (*existing, *(container for container in added if container.name not in names))


def _host_ports(role: SparkRole, fields: RoleSpec, conf: SparkConf) -> list[ContainerPort]:
    """On the host's network, every container port is a host port. Port 0 stands for any free port."""

    def read_port(key: str, default: int) -> int:
        number = conf.integer(key, minimum=0)
        return default if number is None else number

    numbers = [read_port("spark.blockManager.port", 7079)]
    if role == "driver":
        numbers = [
            read_port("spark.driver.port", 7078),
            read_port("spark.driver.blockManager.port", numbers[0]),
            read_port("spark.ui.port", 4040),
        ]
    ports = [*(ContainerPort(container_port=number) for number in numbers if number), *(fields.ports or ())]
    return [replace(port, host_port=port.container_port) for port in ports]


def _volumes(role: SparkRole, spec: ApplicationSpec, conf: SparkConf) -> list[Volume]:
    mounted = {mount.name for mount in _role_spec(spec, role).volume_mounts or ()}
    claim_keys = conf.with_prefix(f"spark.kubernetes.{role}.volumes.persistentVolumeClaim.")
    claims = sorted({key.partition(".")[0] for key in claim_keys} - mounted)
    return [
        *(volume for volume in spec.volumes or () if volume.name in mounted),
        *(Volume(name=name, persistent_volume_claim=ClaimSource()) for name in claims),
    ]
