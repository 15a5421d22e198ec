"""The types that workload managers take and return, and that the rest of the job reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod
from report.accounting.size import Size
from report.cluster.inventory import Inventory, Kind
from report.formatting import MAX_KEY_LENGTH, shorten_key
from report.notices import Notice
from report.workloads.spark.declared import SparkDeclaration


@dataclass(frozen=True, kw_only=True)
class WorkloadOptions:
    """The settings that choose the managers and tell them how to name workloads."""

    managers: tuple[str, ...] | None = None  # The names of the enabled managers. None enables all.
    # In each of these two, the first group whose labels are all present names the workload.
    workload_labels: tuple[tuple[str, ...], ...] = ()
    spark_workload_labels: tuple[tuple[str, ...], ...] = (("dag_id", "task_id"),)
    spark_run_suffix: str | None = None  # A regular expression. None selects the built-in rule.


class Workload(Struct, frozen=True, order=True, gc=False):
    """The long-lived thing that a pod belongs to, such as a Deployment. It is never a single run."""

    kind: str
    name: str

    def __post_init__(self) -> None:
        if len(self.name) > MAX_KEY_LENGTH:
            structs.force_setattr(self, "name", shorten_key(self.name))


class FormerName(Struct, frozen=True, gc=False):
    """The name that a workload has without the tools' rules and `workload_labels`. Overrides for it still apply."""

    name: str
    lasts: bool = False  # It is the same in many runs, so storing it does not swell the history.


class RunKey(Struct, frozen=True, order=True, gc=False):
    """Identifies one run of a Spark application. It is the same in every snapshot, with or without the CR."""

    namespace: str
    run_id: str

    def __post_init__(self) -> None:
        if len(self.run_id) > MAX_KEY_LENGTH:
            structs.force_setattr(self, "run_id", shorten_key(self.run_id))


class Offload(Struct, frozen=True, gc=False):
    """The target cluster and the size of the pod that an Admiralty proxy stands for."""

    target: str | None  # None while the proxy waits for a target.
    size: Size


class PodAttribution(Struct, frozen=True, kw_only=True, gc=False):
    """What the managers have found out about one pod."""

    workload: Workload
    former: FormerName | None = None
    run: RunKey | None = None
    role: str | None = None  # Its Spark role: `driver`, `executor`, `placeholder`, `proxy` and so on.
    is_demand: bool = True  # False for a pending pod that only duplicates another pod.
    provisioned: Size | None = None  # The size that Fargate provisions and bills for.
    offload: Offload | None = None
    # The manager of a batch scheduler sets the rest. `queue_application` is set even if `queue` is not.
    queue: str | None = None
    queue_application: str | None = None
    queue_user: str | None = None
    queue_scheduler: str | None = None  # The name of the manager that set them.
    placeholder: bool = False


@dataclass(frozen=True, kw_only=True)
class SparkRun:
    """A submitted run of a Spark application, known from its CR, its pods or both."""

    key: RunKey
    name: str
    workload: Workload
    state: str
    has_cr: bool  # The CR is listed and describes this run, not a later one.
    finished: bool  # The driver has ended, although a rerun may follow.
    started_at: datetime | None
    ended_at: datetime | None  # Only a recorded end: the CR's, or that of the driver's Spark container.
    application_id: str | None = None
    former: FormerName | None = None
    # The declared size of one pod. It is None if it is unknown, or if no such pod runs in this cluster.
    driver_size: Size | None = None
    executor_size: Size | None = None
    node_selectors: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # As declared, by role.
    initial_executors: int | None = None
    max_executors: int | None = None
    dynamic: bool = False
    has_proxies: bool = False  # Admiralty has sent some of its pods away, or is about to.
    executor_states: Mapping[str, str] = field(default_factory=dict)  # From the CR, by pod name.
    pending_executors: Sequence[str] = ()  # The names of those that wait for a node.
    driver_name: str = ""  # The name of the driver's pod, even if that is gone.
    cr_uid: str | None = None  # The attempts of one application share it.
    attempt: int | None = None  # It is above 1 if the operator retried a failure. Only the CR has it.


class SparkPodTally(Struct, frozen=True, kw_only=True, gc=False):
    """A tally of the unfinished pods of one run."""

    held_count: int = 0
    held: Size
    executors_running: int = 0  # Bound to a node.
    executors_pending: int = 0
    executors_offloaded: int = 0
    placeholder_count: int = 0  # Included in `held_count`.


class SparkProblem(Struct, frozen=True, gc=False):
    """A problem of a Spark application. Both fields are published in spark.csv."""

    code: str
    detail: str


@dataclass(frozen=True, kw_only=True, slots=True)
class SparkEntry:
    """A run, a CR without a current run, or a schedule. None means unknown or not applicable."""

    namespace: str
    kind: str
    name: str
    workload: Workload
    state: str
    has_cr: bool
    created_at: datetime | None
    declaration: SparkDeclaration | None
    executors_declared: int | None
    former: FormerName | None = None
    run: SparkRun | None = None
    application_id: str | None = None
    pods: SparkPodTally | None = None
    unlaunched: Size | None = None
    schedule: str | None = None
    next_run: datetime | None = None
    problems: Sequence[SparkProblem] = ()


@dataclass(frozen=True, kw_only=True)
class Attribution:
    """The result of one manager, or the combined result of all of them."""

    # A manager returns only the pods that it changes. The combined result has every pod, finished or not.
    by_pod: Mapping[SizedPod, PodAttribution]
    # Intent is what CRs declare but have no pod for yet. A namespace that is absent has none; None is unknown.
    unlaunched: Mapping[str, Size | None] = field(default_factory=dict)
    intent_known: bool = False  # If False, `unlaunched` is unknown in every namespace.
    degraded: bool = False  # A manager failed or lacked its objects, so some workloads are fallbacks.
    notices: Sequence[Notice] = ()
    runs: Sequence[SparkRun] = ()
    spark_entries: Sequence[SparkEntry] = ()
    spark_crs_read: bool = False  # If True, a Spark run that is not in `runs` has neither a CR nor pods.


@dataclass(frozen=True, kw_only=True)
class ManagerInput:
    """Everything that a manager may look at."""

    inventory: Inventory
    pods: Sequence[SizedPod]
    nodes: Sequence[NodeAllocation]
    options: WorkloadOptions
    by_pod: Mapping[SizedPod, PodAttribution]  # The result of the earlier managers.


@dataclass(frozen=True, kw_only=True)
class Manager:
    """Recognises the pods of one tool. No field has a default, so that none can be forgotten."""

    name: str  # As the setting `managers` spells it.
    attribute: Callable[[ManagerInput], Attribution]  # A pure function.
    kinds: tuple[Kind[Any], ...]  # What must be listed for it, besides the core kinds.
    declares_intent: bool  # Whether it reports `unlaunched` and `intent_known`.


@lru_cache(maxsize=4096)
def replace_cached(attribution: PodAttribution, **changes: Any) -> PodAttribution:
    """Return a changed copy. The cache saves memory, because similar pods then share one object."""
    return structs.replace(attribution, **changes)
