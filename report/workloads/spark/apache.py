"""The typed subset of the objects of Apache's Spark operator, and their translation into Kubeflow's terms.

This follows spark-operator-api and SparkAppSubmissionWorker.java in apache/spark-kubernetes-operator. The operator
hands `sparkConf` and the pod templates to Spark, so an application is sized like any other.
"""

from datetime import datetime
from typing import Any

from msgspec import field
from msgspec.structs import replace

from report.cluster.inventory import Kind
from report.cluster.objects import ApiObject, ApiStruct
from report.workloads.spark import states
from report.workloads.spark.objects import (
    ApplicationSpec,
    ApplicationState,
    ApplicationStatus,
    RoleSpec,
    Scalar,
    SparkApplication,
    SparkPodTemplate,
)

APACHE_GROUP = "spark.apache.org"
CLUSTER_NAME_LABEL = "spark.operator/spark-cluster-name"

_STATES = {
    "": states.NEW,
    "Submitted": states.NEW,
    "ScheduledToRestart": "PENDING_RERUN",
    "DriverRequested": "SUBMITTED",
    **dict.fromkeys(("DriverStarted", "DriverReady", "InitializedBelowThresholdExecutors"), "RUNNING"),
    **dict.fromkeys(
        ("RunningHealthy", "RunningWithPartialCapacity", "RunningWithBelowThresholdExecutors"), "RUNNING"
    ),
    "Succeeded": "COMPLETED",
    **dict.fromkeys(("Failed", "SchedulingFailure", "DriverEvicted"), "FAILED"),
    **dict.fromkeys(("DriverStartTimedOut", "DriverReadyTimedOut", "ExecutorsStartTimedOut"), "FAILED"),
    # These follow a success or a failure, and do not say which.
    **dict.fromkeys(("ResourceReleased", "TerminatedWithoutReleaseResources"), states.ENDED),
}


class RuntimeVersions(ApiStruct):
    spark_version: Scalar = None


class TemplateHolder(ApiStruct):
    pod_template_spec: SparkPodTemplate | None = None


class ApacheSpec(ApplicationSpec):
    """Decoding fills in the inherited fields, and drops the files' URLs, which can hold a token."""

    main_class: str | None = None
    jars: str | None = None
    py_files: str | None = None
    r_files: str | None = field(default=None, name="sparkRFiles")
    runtime_versions: RuntimeVersions | None = None
    driver_spec: TemplateHolder | None = None
    executor_spec: TemplateHolder | None = None
    has_executor_pods: bool = True  # It is False for a history server, and with a local or standalone master.

    def __post_init__(self) -> None:
        conf = self.spark_conf or {}
        if master := conf.get("spark.kubernetes.driver.master") or conf.get("spark.master"):
            self.has_executor_pods = not str(master).startswith(("local", "spark://"))
        if self.main_class == "org.apache.spark.deploy.history.HistoryServer":
            self.has_executor_pods = False
        if not self.jars and (self.py_files or self.r_files):
            self.main_application_file = ".py" if self.py_files else ".R"
        self.jars = self.py_files = self.r_files = None
        self.spark_version = self.runtime_versions.spark_version if self.runtime_versions else None
        self.driver = RoleSpec(template=self.driver_spec.pod_template_spec if self.driver_spec else None)
        self.executor = RoleSpec(
            template=self.executor_spec.pod_template_spec if self.executor_spec else None
        )
        super().__post_init__()


class Transition(ApiStruct):
    current_state_summary: str = ""
    last_transition_time: datetime | None = None

    @property
    def state(self) -> str:
        """The state under Kubeflow's name for it, or under its own if we do not know it."""
        return _STATES.get(self.current_state_summary, self.current_state_summary)


class ApacheStatus(ApiStruct):
    current_state: Transition = field(default_factory=Transition)
    state_transition_history: dict[Any, Transition] | None = None  # The keys count up from 0.


class ApacheApplication(ApiObject):
    spec: ApacheSpec = field(default_factory=ApacheSpec)
    status: ApacheStatus | None = None

    def translate(self) -> SparkApplication:
        """Return the Kubeflow application that this amounts to. Its own labels do not reach its pods."""
        status = _translate_status(self.status) if self.status else None
        return SparkApplication(metadata=replace(self.metadata, labels={}), spec=self.spec, status=status)


class WorkerCounts(ApiStruct):
    init_workers: int = 0
    min_workers: int = 0
    max_workers: int = 0


class ClusterTolerations(ApiStruct):
    instance_config: WorkerCounts = field(default_factory=WorkerCounts)


class StatefulSetSpec(ApiStruct):
    template: SparkPodTemplate = field(default_factory=SparkPodTemplate)


class ClusterRole(ApiStruct):
    stateful_set_spec: StatefulSetSpec = field(default_factory=StatefulSetSpec)


class ClusterSpec(ApiStruct):
    cluster_tolerations: ClusterTolerations = field(default_factory=ClusterTolerations)
    master_spec: ClusterRole = field(default_factory=ClusterRole)
    worker_spec: ClusterRole = field(default_factory=ClusterRole)


class ApacheCluster(ApiObject):
    """A standalone cluster: one master, and workers whose pods request only what their template does."""

    spec: ClusterSpec = field(default_factory=ClusterSpec)
    status: ApacheStatus | None = None

    @property
    def state(self) -> str:
        return self.status.current_state.state if self.status else states.NEW


_API: dict[str, Any] = {
    "group": APACHE_GROUP,
    "versions": ("v1", "v1beta1", "v1alpha1"),
    "optional": True,
    "if_absent": "the sizes that Apache's Spark operator declares are unknown",
}
APACHE_APPLICATIONS = Kind(
    name="SparkApplication", plural="sparkapplications", type=ApacheApplication, **_API
)
APACHE_CLUSTERS = Kind(name="SparkCluster", plural="sparkclusters", type=ApacheCluster, **_API)


def _translate_status(status: ApacheStatus) -> ApplicationStatus:
    """Describe the current attempt, which began when the operator last requested a driver."""
    by_number = {
        str(key).zfill(20): transition for key, transition in (status.state_transition_history or {}).items()
    }
    history = [by_number[number] for number in sorted(by_number)]
    requested, ended = None, None
    for transition in (*history, status.current_state):
        if transition.state == "SUBMITTED":
            requested, ended = transition, None
        elif transition.state in states.OVER:
            ended = ended or transition
    current = ended if ended and status.current_state.state == states.ENDED else status.current_state
    return ApplicationStatus(
        application_state=ApplicationState(state=current.state),
        last_submission_attempt_time=requested.last_transition_time if requested else None,
        termination_time=ended.last_transition_time if ended else None,
        execution_attempts=int(current.current_state_summary != "SchedulingFailure"),
    )
