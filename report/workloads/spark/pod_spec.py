"""The pod that Spark builds from a template, with what the operator's webhook then adds to it.

The webhook's side is internal/webhook/sparkpod_defaulter.go in kubeflow/spark-operator.
"""

import re

from msgspec.structs import replace

from report.accounting.quantity import QuantityError, parse_amount
from report.cluster.objects import Container, ContainerPort, Marker, PodSpec, ResourceList, Resources, Volume
from report.workloads.spark.conf import RefusedError, Role, SparkConf
from report.workloads.spark.objects import ApplicationSpec, RoleSpec, text_of, texts_of
from report.workloads.spark.sizing import Memory, cpu_request_of, devices_of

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
