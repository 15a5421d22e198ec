"""Advise every measured container of a cluster, and put a price on each change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import fsum
from operator import attrgetter
from typing import NamedTuple

from report.accounting.periods import DAY, HOURS_PER_MONTH
from report.accounting.statement import round_money
from report.advice.containers import Advice, advise_container
from report.advice.evidence import Amounts, ContainerHistory, WorkloadRole
from report.advice.patches import build_patch
from report.advice.requests import WINDOW_DAYS, Observations, observe
from report.advice.spark import NodeRoom, advise_spark
from report.tables.advice import Patch, RecommendationRow

# A saving assumes that a service goes on as in its last week, and a job as in its last month.
SERVICE_SECONDS, BATCH_SECONDS = 7 * DAY, 31 * DAY


class Rates(NamedTuple):
    """What a request costs on some nodes."""

    core_hour: float
    gib_hour: float

    def hourly(self, cpu_millis: float, memory_bytes: float) -> float:
        return cpu_millis / 1000 * self.core_hour + memory_bytes / 2**30 * self.gib_hour


class Holding(NamedTuple):
    """For how long a workload's pods of one size ran on one class of node, according to their lifetimes."""

    requests: Amounts
    pool: str | None
    rates: Rates | None
    room: NodeRoom | None
    first_at: int
    last_at: int
    service_seconds: int  # Within the last `SERVICE_SECONDS`.
    batch_seconds: int


@dataclass(frozen=True, kw_only=True)
class ClusterFacts:
    """What advice needs to know beside a container's own history."""

    cluster: str
    since: int  # The lifetimes are complete from this time to the next.
    until: int
    measured_until: int
    holdings: Mapping[WorkloadRole, Sequence[Holding]]


@dataclass
class Resizes:
    """What the worthwhile advice would do to the pools."""

    # From old requests to new.
    pods: dict[tuple[WorkloadRole, Amounts], Amounts] = field(default_factory=dict)
    monthly_saving_by_pool: dict[str | None, float] = field(default_factory=dict)


@dataclass
class Recommendations:
    rows: list[RecommendationRow] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    resizes: Resizes = field(default_factory=Resizes)


class _Advised(NamedTuple):
    history: ContainerHistory
    observations: Observations
    advice: Advice

    def freed(self, resource: str) -> int:
        """Return by how much `cpu_millis` or `memory_bytes` goes down."""
        advised = getattr(self.advice, resource)
        return 0 if advised is None else int(getattr(self.history.latest.spec.requests, resource) - advised)


def recommend(histories: Iterable[ContainerHistory], facts: ClusterFacts) -> Recommendations:
    """Advise the containers, of which those of one workload and role must be adjacent."""
    result = Recommendations()
    for workload, containers in groupby(histories, key=attrgetter("workload")):
        holdings = facts.holdings.get(workload, ())
        measured = (history for history in containers if any(day.sample_count for day in history.days))
        advised = (_advise(history, holdings, facts) for history in measured)
        if pod := [item for item in advised if not _is_forgotten(item, facts)]:
            _add_workload(result, pod, holdings, facts)
    return result


def _advise(history: ContainerHistory, holdings: Sequence[Holding], facts: ClusterFacts) -> _Advised:
    # Without metrics for a day, nothing shows that the size is still the same.
    observations = observe(history, max(facts.measured_until, facts.until - DAY))
    if not history.latest.spec.is_spark:
        return _Advised(history, observations, advise_container(history, observations))
    rooms: Counter[NodeRoom | None] = Counter()
    for holding in holdings:
        rooms[holding.room] += holding.batch_seconds
    room = max(filter(None, rooms), key=rooms.__getitem__, default=None)
    return _Advised(history, observations, advise_spark(history, observations, room))


def _is_forgotten(item: _Advised, facts: ClusterFacts) -> bool:
    """What has stopped stays listed for the length of the window, unless it was a pod or Job that ran only once."""
    history = item.history
    ran_once = history.is_batch and not history.workload.role and len(history.days) == 1
    is_old = history.latest.seen_at < facts.until - WINDOW_DAYS * DAY
    return item.observations.has_stopped and (is_old or (ran_once and history.workload.kind != "CronJob"))


def _add_workload(
    result: Recommendations, pod: Sequence[_Advised], holdings: Sequence[Holding], facts: ClusterFacts
) -> None:
    newest = max((item.history for item in pod), key=lambda history: history.latest.seen_at)
    workload, present = newest.workload, newest.latest.spec.pod_requests
    hours = _monthly_pod_hours(newest, holdings, facts)
    is_priced = bool(hours) and all(holding.rates for holding, _ in hours)
    cpu_share, memory_share = (_share_freed(pod, newest, name) for name in Amounts.__struct_fields__)
    worthwhile = []
    for item in pod:
        history, observations, advice = item
        cpu, memory = item.freed("cpu_millis") * cpu_share, item.freed("memory_bytes") * memory_share
        by_pool: dict[str | None, float] = defaultdict(float)
        for holding, pod_hours in hours:
            by_pool[holding.pool] += holding.rates.hourly(cpu, memory) * pod_hours if holding.rates else 0
        is_advised = advice.cpu_millis is not None or advice.memory_bytes is not None
        saving = round_money(fsum(by_pool.values())) if is_advised and is_priced else None
        if (cpu, memory) != (item.freed("cpu_millis"), item.freed("memory_bytes")):
            advice.sentences.append("An init container requests more than that, which limits the saving.")
        result.rows.append(_build_row(facts.cluster, history, observations, advice, saving))
        if advice.worthwhile:
            worthwhile.append((history, advice, saving))
            key, savings = (workload, present), result.resizes.monthly_saving_by_pool
            size = result.resizes.pods.get(key, present)
            result.resizes.pods[key] = Amounts(size.cpu_millis - int(cpu), size.memory_bytes - int(memory))
            savings |= {pool: savings.get(pool, 0) + amount for pool, amount in by_pool.items()}
    if worthwhile:
        result.patches.append(build_patch(facts.cluster, worthwhile))


def _share_freed(pod: Sequence[_Advised], newest: ContainerHistory, resource: str) -> float:
    """Return how much of the containers' reduction the pod gets, since it holds at least its init step."""
    spec = newest.latest.spec
    held, floor = getattr(spec.pod_requests, resource), getattr(spec.init_requests, resource)
    freed = sum(item.freed(resource) for item in pod)
    return min(max(held - floor, 0) / freed, 1) if floor and freed > 0 else 1


def _monthly_pod_hours(
    history: ContainerHistory, holdings: Sequence[Holding], facts: ClusterFacts
) -> list[tuple[Holding, float]]:
    """Return the hours that the advised pods will run in a month, by where they run."""
    present = history.latest.spec.pod_requests
    resized_at = min((holding.first_at for holding in holdings if holding.requests == present), default=None)
    if resized_at is None:
        return []
    # Pods of an earlier size show how much the workload runs. Those that run beside the present size do not.
    others = {holding.requests for holding in holdings if holding.last_at > resized_at + DAY} - {present}
    holdings = [holding for holding in holdings if holding.requests not in others]
    age = facts.until - min(holding.first_at for holding in holdings)
    if history.is_batch:
        # Three daily runs are two days apart, but stand for three days.
        days = sorted({day.day for day in history.days})
        age = max(age, (days[-1] - days[0]) * len(days) // max(len(days) - 1, 1))
    window = BATCH_SECONDS if history.is_batch else SERVICE_SECONDS
    span = max(min(age, window, facts.until - facts.since), 1)
    seconds = ((part, part.batch_seconds if history.is_batch else part.service_seconds) for part in holdings)
    return [(holding, held / span * HOURS_PER_MONTH) for holding, held in seconds if held]


def _build_row(
    cluster: str, history: ContainerHistory, observations: Observations, advice: Advice, saving: float | None
) -> RecommendationRow:
    workload, latest = history.workload, history.latest
    return RecommendationRow(
        cluster=cluster,
        namespace=workload.namespace,
        team=latest.team,
        workload_kind=workload.kind,
        workload=workload.name,
        container=history.container,
        role=workload.role or None,
        cpu_request_cores=latest.spec.requests.cpu_millis / 1000,
        memory_request_bytes=latest.spec.requests.memory_bytes,
        recommended_cpu_cores=None if advice.cpu_millis is None else advice.cpu_millis / 1000,
        recommended_memory_bytes=advice.memory_bytes,
        worthwhile=advice.worthwhile,
        reason=" ".join(advice.sentences),
        days_observed=observations.day_count,
        monthly_saving=saving,
    )
