"""The typed subset of the Kubeflow Spark operator's objects, and the labels that it puts on pods.

Hand-written manifests have bare numbers and booleans where the CRD wants strings, and CRDs without a schema
keep nulls, so both are accepted. Anything that can hold a secret is dropped while decoding.
"""

import re
from datetime import datetime
from typing import Any

from msgspec import field

from report.cluster.inventory import Kind
from report.cluster.objects import (
    Affinity,
    ApiObject,
    ApiStruct,
    Container,
    ContainerPort,
    NamedReference,
    PodSpec,
    Toleration,
    Volume,
)

SPARK_OPERATOR_GROUP = "sparkoperator.k8s.io"

APP_NAME_LABEL = "sparkoperator.k8s.io/app-name"
SCHEDULE_NAME_LABEL = "sparkoperator.k8s.io/scheduled-app-name"
CONNECT_NAME_LABEL = "sparkoperator.k8s.io/connect-name"
LAUNCHED_BY_OPERATOR_LABEL = "sparkoperator.k8s.io/launched-by-spark-operator"
ROLE_LABEL = "spark-role"
CONNECT_SERVER_ROLE = "connect-server"

Scalar = str | bool | int | float | None
ScalarMap = dict[str, Scalar] | None

# The `sparkConf` keys that shape a pod.
_POD_CONF_KEY = re.compile(
    r"""spark\.(
        (driver|executor)\.(cores|memory|memoryOverhead|memoryOverheadFactor|minMemoryOverhead)
      | (driver|executor)\.resource\.[^.]+\.(amount|vendor)
      | executor\.(instances|pyspark\.memory)
      | testing\.reservedMemory
      | memory\.offHeap\.(enabled|size)
      | dynamicAllocation\.(enabled|(min|initial|max)Executors)
      | (driver|ui|blockManager|driver\.blockManager)\.port
      | kubernetes\.memoryOverheadFactor
      | kubernetes\.(driver|executor)\.((request|limit)\.cores|label\..+|podTemplateContainerName)
      | kubernetes\.((driver|executor)\.)?(node\.selector\..+|scheduler\.name)
    )""",
    re.VERBOSE,
)
# Only the presence of these keys matters, so their values are dropped.
_PRESENCE_CONF_KEY = re.compile(
    r"spark\.testing|spark\.kubernetes\.(driver|executor)\."
    r"(podTemplateFile|volumes\.persistentVolumeClaim\..+|annotation\.multicluster\.admiralty\.io/elect)"
)


class AdmiraltyAnnotations(ApiStruct):
    elect: Scalar = field(default=None, name="multicluster.admiralty.io/elect")


class SparkTemplateMetadata(ApiStruct):
    labels: ScalarMap = None
    annotations: AdmiraltyAnnotations | None = None


class SparkPodTemplate(ApiStruct):
    metadata: SparkTemplateMetadata | None = None
    spec: PodSpec | None = None


class GpuSpec(ApiStruct):
    name: str = ""
    quantity: Scalar = None


class RoleSpec(ApiStruct):
    """The fields of `spec.driver`, `spec.executor` or SparkConnect's `spec.server`."""

    cores: Scalar = None
    core_request: Scalar = None
    core_limit: Scalar = None
    memory: Scalar = None
    memory_overhead: Scalar = None
    memory_limit: Scalar = None
    instances: Scalar = None
    gpu: GpuSpec | None = None
    labels: ScalarMap = None
    annotations: AdmiraltyAnnotations | None = None
    template: SparkPodTemplate | None = None
    sidecars: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] | None = None
    node_selector: ScalarMap = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    scheduler_name: str | None = None
    priority_class_name: str | None = None
    host_network: bool | None = None
    ports: tuple[ContainerPort, ...] | None = None
    volume_mounts: tuple[NamedReference, ...] | None = None


class DynamicAllocation(ApiStruct):
    enabled: bool | str | None = None
    initial_executors: Scalar = None
    min_executors: Scalar = None
    max_executors: Scalar = None


class RestartPolicy(ApiStruct):
    type: str = ""
    on_submission_failure_retries: int | None = None


class ApplicationSpec(ApiStruct):
    """The spec of an application. `type` is left out because the operator never passes it to Spark."""

    mode: str | None = None
    spark_version: Scalar = None
    main_application_file: str | None = None  # Reduced to its extension, because a URL can hold a token.
    spark_conf: dict[str, Any] | None = None  # Reduced to the keys above, with string values.
    memory_overhead_factor: Scalar = None
    dynamic_allocation: DynamicAllocation | None = None
    driver: RoleSpec | None = None
    executor: RoleSpec | None = None
    node_selector: ScalarMap = None
    volumes: tuple[Volume, ...] | None = None
    batch_scheduler: str | None = None
    restart_policy: RestartPolicy | None = None
    suspend: bool | None = None

    def __post_init__(self) -> None:
        main_file = self.main_application_file or ""
        self.main_application_file = next((end for end in (".py", ".R", ".r") if main_file.endswith(end)), "")
        conf = {key: value for key, value in (self.spark_conf or {}).items() if value is not None}
        self.spark_conf = {key: format_scalar(conf[key]) for key in conf if _POD_CONF_KEY.fullmatch(key)}
        self.spark_conf |= {key: "" for key in conf if _PRESENCE_CONF_KEY.fullmatch(key)}


class ApplicationState(ApiStruct):
    state: str = ""


class DriverInfo(ApiStruct):
    pod_name: str = ""


class ApplicationStatus(ApiStruct):
    application_state: ApplicationState = field(default_factory=ApplicationState)
    spark_application_id: str = ""
    submission_id: str = field(default="", name="submissionID")
    last_submission_attempt_time: datetime | None = None
    termination_time: datetime | None = None
    submission_attempts: int = 0
    execution_attempts: int = 0
    executor_state: dict[str, str] | None = None
    driver_info: DriverInfo = field(default_factory=DriverInfo)


class SparkApplication(ApiObject):
    api_version: str = ""
    spec: ApplicationSpec = field(default_factory=ApplicationSpec)
    status: ApplicationStatus | None = None


class ScheduleSpec(ApiStruct):
    schedule: str = ""
    time_zone: str | None = None
    suspend: bool | None = None
    template: ApplicationSpec = field(default_factory=ApplicationSpec)


class ScheduleStatus(ApiStruct):
    schedule_state: str = ""
    last_run: datetime | None = None
    next_run: datetime | None = None


class ScheduledSparkApplication(ApiObject):
    api_version: str = ""
    spec: ScheduleSpec = field(default_factory=ScheduleSpec)
    status: ScheduleStatus | None = None


class ConnectSpec(ApplicationSpec):
    server: RoleSpec | None = None


class ConnectStatus(ApiStruct):
    state: str = ""


class SparkConnect(ApiObject):
    spec: ConnectSpec = field(default_factory=ConnectSpec)
    status: ConnectStatus | None = None


_VERSIONS = ("v1beta2", "v1beta1")
APPLICATIONS = Kind(
    name="SparkApplication",
    plural="sparkapplications",
    type=SparkApplication,
    group=SPARK_OPERATOR_GROUP,
    versions=_VERSIONS,
)
SCHEDULES = Kind(
    name="ScheduledSparkApplication",
    plural="scheduledsparkapplications",
    type=ScheduledSparkApplication,
    group=SPARK_OPERATOR_GROUP,
    versions=_VERSIONS,
)
CONNECTS = Kind(
    name="SparkConnect",
    plural="sparkconnects",
    type=SparkConnect,
    group=SPARK_OPERATOR_GROUP,
    versions=("v1alpha1",),
)


def format_scalar(value: Scalar) -> str:
    """Return the string that the value would be if the manifest had quoted it."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def format_scalars(values: ScalarMap) -> dict[str, str]:
    """Format every value as a string, and leave out the nulls."""
    return {key: format_scalar(value) for key, value in (values or {}).items() if value is not None}
