"""What the managers find out about pods, and what the rest of the job reads of it.

What a manager is given and what it gives back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, Protocol

from msgspec import Struct, structs
from msgspec.structs import force_setattr

from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod
from report.accounting.quotas import QuotaLine
from report.accounting.size import Size
from report.cluster.inventory import Inventory, Kind
from report.formatting import MAX_KEY_LENGTH, shorten_key
from report.notices import Notice
from report.workloads.spark.declared import Declaration


@dataclass(frozen=True, kw_only=True)
class WorkloadOptions:
    managers: tuple[str, ...] | None = None  # None enables all.
    # The first group whose labels are all present names the workload.
    spark_workload_labels: tuple[tuple[str, ...], ...] = (("dag_id", "task_id"),)
    spark_run_suffix: str | None = None  # A regular expression; None uses the built-in one.


class Workload(Struct, frozen=True, order=True, gc=False):
    """The lasting thing that a pod belongs to, never one run of it."""

    kind: str
    name: str

    def __post_init__(self) -> None:
        if len(self.name) > MAX_KEY_LENGTH:
            force_setattr(self, "name", shorten_key(self.name))


class RunKey(Struct, frozen=True, order=True, gc=False):
    """One run of a Spark application. It stays the same in every snapshot, with or without the CR."""

    namespace: str
    run_id: str

    def __post_init__(self) -> None:
        if len(self.run_id) > MAX_KEY_LENGTH:
            force_setattr(self, "run_id", shorten_key(self.run_id))


class Offload(Struct, frozen=True, gc=False):
    """What an Admiralty proxy stands for."""

    target: str | None  # None while it waits for one.
    size: Size


class PodAttribution(Struct, frozen=True, kw_only=True, gc=False):
    """Whose a pod is."""

    workload: Workload
    run: RunKey | None = None
    role: str | None = None  # In its run: `driver`, `executor`, or another word for neither.
    queue: str | None = None
    placeholder: bool = False
    is_demand: bool = True  # False for a pending pod that only repeats another one.
    provisioned: Size | None = None  # What Fargate gives the pod and bills for.
    queue_application: str | None = (
        None  # Set for every pod that YuniKorn schedules, with or without a queue.
    )
    queue_user: str | None = None
    offload: Offload | None = None


@dataclass(frozen=True, kw_only=True)
class SparkRun:
    """A run that has been submitted, known from its CR, its pods or both."""

    key: RunKey
    name: str
    workload: Workload
    state: str
    has_cr: bool  # The CR is listed and describes this run, not a later one.
    finished: bool  # Its driver has ended, even if a rerun may follow.
    started_at: datetime | None
    ended_at: datetime | None  # A recorded end only: the CR's, or that of the driver's Spark container.
    application_id: str | None = None
    driver_size: Size | None = None  # Declared, for one pod. None if unknown, offloaded or no such pod.
    executor_size: Size | None = None
    initial_executors: int | None = None
    max_executors: int | None = None
    dynamic: bool = False
    has_proxies: bool = False  # Admiralty has sent some of its pods, or is about to.
    executor_states: Mapping[str, str] = field(default_factory=dict)  # The CR's, by pod name.


class SparkPods(Struct, frozen=True, kw_only=True, gc=False):
    """The unfinished pods of one run."""

    held_count: int = 0
    held: Size
    executors_running: int = 0  # On a node.
    executors_pending: int = 0
    executors_offloaded: int = 0
    placeholder_count: int = 0  # Part of `held_count`.


class Problem(Struct, frozen=True, gc=False):
    code: str
    detail: str


@dataclass(frozen=True, kw_only=True, slots=True)
class SparkEntry:
    """A run, a CR that has none at present, or a schedule. None is unknown, or does not apply."""

    namespace: str
    kind: str
    name: str
    workload: Workload
    state: str
    has_cr: bool
    created_at: datetime | None
    declaration: Declaration | None
    executors_declared: int | None
    run: SparkRun | None = None
    application_id: str | None = None
    pods: SparkPods | None = None
    unlaunched: Size | None = None
    schedule: str | None = None
    next_run: datetime | None = None
    problems: Sequence[Problem] = ()


@dataclass(frozen=True, kw_only=True)
class Attribution:
    by_pod: Mapping[SizedPod, PodAttribution]  # Exactly one for every pod, finished ones too.
    runs: Sequence[SparkRun] = ()
    # By namespace; absent means nothing. None stands for an amount that is unknown.
    unlaunched: Mapping[str, Size | None] = field(default_factory=dict)
    intent_known: bool = False  # False when the CRs were not read, so that no namespace's is known.
    degraded: bool = False  # A manager failed or lacked its objects, so some claims are fallbacks.
    notices: Sequence[Notice] = ()
    spark: Sequence[SparkEntry] = ()


@dataclass(frozen=True, kw_only=True)
class ManagerInput:
    inventory: Inventory
    pods: Sequence[SizedPod]
    nodes: Sequence[NodeAllocation]
    quotas: Sequence[QuotaLine]
    options: WorkloadOptions
    by_pod: Mapping[SizedPod, PodAttribution]  # What the earlier managers made of each pod.


class Manager(Protocol):
    """A module with these three names is a manager."""

    @property
    def NAME(self) -> str: ...

    @property
    def KINDS(self) -> tuple[Kind[Any], ...]:
        """What must be listed for it, beyond the core kinds."""

    def examine(self, scene: ManagerInput) -> Attribution:
        """Its own findings, with only the claims that it changes. They are dropped if it raises."""


@lru_cache(maxsize=4096)
def replace_cached(claim: PodAttribution, **changes: Any) -> PodAttribution:
    """Pods that are alike share one claim."""
    return structs.replace(claim, **changes)
