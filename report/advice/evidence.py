"""What the history keeps about each container of a workload. Every amount is that of one pod, never a sum."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from report.workloads.spark.conf import ExecutorCounts, SparkMemory

SPARK_ROLES = ("driver", "executor")
_BUCKET_GROWTH = 1.02  # A percentile that is read from the histogram is then off by at most 1%.


class Autoscaling(IntFlag):
    """The autoscalers that act on a container's requests, and those that could not be read."""

    NONE = 0
    HPA_CPU = 1
    HPA_MEMORY = 2
    VPA_CPU = 4
    VPA_MEMORY = 8
    HPAS_UNREAD = 16


class WorkloadRole(NamedTuple):
    """The pods that are made from one template: those of a workload, or of one of its Spark roles."""

    namespace: str
    kind: str
    name: str
    role: str = ""


class Amounts(Struct, frozen=True, array_like=True, gc=False):
    """Requests or limits. An amount that is not set is 0."""

    cpu_millis: int = 0
    memory_bytes: int = 0


class ContainerSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """How a container is declared. It is stored as JSON, so a new field needs a default."""

    requests: Amounts = Amounts()
    limits: Amounts = Amounts()
    pod_requests: Amounts = Amounts()
    init_requests: Amounts = Amounts()  # The largest init step, below which the pod cannot shrink.
    has_pod_level_resources: bool = False
    is_native_sidecar: bool = False
    shows_oom_kill: bool = False  # A pod's status has one, which may be older than the history.
    injector: str = ""  # The webhook that adds the container, which is then not in the pod template.
    is_patchable: bool = False  # The workload's kind and name are those of an object that holds the template.
    is_spark: bool = False  # It is Spark's own container, and not a sidecar of a driver or executor.
    spark_memory: SparkMemory | None = None  # This and the next are known only from a CR.
    executors: ExecutorCounts | None = None

    def has_size_of(self, other: "ContainerSpec") -> bool:
        return (self.requests, self.limits) == (other.requests, other.limits)


class DailyEvidence(NamedTuple):
    """One day of a container with one spec. The counts of snapshots and samples cover only measured pods."""

    day: int  # When the day starts.
    spec: ContainerSpec
    team: str
    cluster_snapshot_count: int  # All of the day's snapshots that had metrics.
    seen_at: int  # The last of them that listed one of its pods.
    newest_pod_at: int
    pod_count: int  # At `seen_at`.
    fewest_pods: int
    autoscaling: int  # The flags of `Autoscaling`, at `seen_at`.
    snapshot_count: int
    sample_count: int
    idle_count: int  # The samples that used almost no CPU.
    run_count: int  # The runs that were first measured on this day. It is 0 for a service.
    cpu_p90_millis: int
    cpu_peak_millis: int
    memory_peak_mib: int


class MemoryFailures(NamedTuple):
    """How often a container ran out of memory on one day."""

    day: int
    oom_kills: int
    heap_exhaustions: int  # Spark's exit code 52.
    limit_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class ContainerHistory:
    """A container's days, oldest first. A day on which its spec or team changed is there more than once."""

    workload: WorkloadRole
    container: str
    days: Sequence[DailyEvidence]
    failures: Sequence[MemoryFailures] = ()

    @cached_property
    def latest(self) -> DailyEvidence:
        """The entry with the present spec. During a rollout, that is the spec of the newest pod."""
        return max(self.days, key=lambda day: (day.seen_at, day.newest_pod_at))

    @cached_property
    def is_batch(self) -> bool:
        return any(day.run_count for day in self.days)

    @cached_property
    def has_run_out(self) -> bool:
        """Whether it is known to have run out of memory, at any size."""
        return bool(self.failures) or any(day.spec.shows_oom_kill for day in self.days)


def cpu_bucket(millis: int) -> int:
    """Return the histogram bucket that counts a sample."""
    return round(math.log(millis + 1, _BUCKET_GROWTH))


def cpu_percentile(histogram: Counter[int], share: float) -> int:
    """Return the millicores that this share of the samples stay within, or 0 if there are none."""
    remaining = share * histogram.total()
    for bucket in sorted(histogram):
        remaining -= histogram[bucket]
        if remaining <= 0:
            return round(_BUCKET_GROWTH**bucket) - 1
    return 0
