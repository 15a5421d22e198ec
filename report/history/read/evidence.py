"""Read each container's daily evidence, and the days on which it ran out of memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from msgspec import json
from sqlalchemy import ColumnElement, Connection, and_, func, select

from report.accounting.periods import DAY
from report.advice.evidence import (
    SPARK_ROLES,
    ContainerHistory,
    ContainerSpec,
    DailyEvidence,
    MemoryFailures,
    WorkloadRole,
)
from report.advice.requests import LOOKBACK_DAYS, WINDOW_DAYS
from report.history.schema import containers, daily_evidence, daily_failures, days, owners
from report.history.sql import BATCH_SIZE

FinalTeam = Callable[[str, str, str, str], str]  # It has the arguments of `RulesInForce.apply`.
FailuresByContainer = Mapping[WorkloadRole, Mapping[str, list[MemoryFailures]]]

_WORKLOAD = owners.c["namespace", "workload_kind", "workload"]
_FIGURES = DailyEvidence._fields[DailyEvidence._fields.index("seen_at") :]


def read_container_histories(
    connection: Connection, cluster_id: int, end: int, failures: FailuresByContainer, final_team: FinalTeam
) -> Iterator[ContainerHistory]:
    """Yield the containers one at a time, in the order of their workloads.

    Only jobs that have run on several days look back beyond the window.
    """
    joined = days.join(daily_evidence, daily_evidence.c.day_id == days.c.id).join(
        containers, containers.c.id == daily_evidence.c.container_id
    )
    has_run = daily_evidence.c.run_count > 0
    recurring = (
        select(containers.c.owner_id)
        .select_from(joined)
        .where(_in_lookback(cluster_id, end), has_run)
        .group_by(containers.c.owner_id)
        .having(func.min(days.c.id) < func.max(days.c.id))
        .correlate(None)
    )
    key = (*_WORKLOAD, containers.c.role, containers.c.container)
    head = (days.c.starts_at, containers.c.spec, owners.c.team, owners.c.former_name, days.c.measured_count)
    query = (
        select(*key, *head, *daily_evidence.c[_FIGURES])
        .select_from(joined.join(owners, owners.c.id == containers.c.owner_id))
        .where(_in_lookback(cluster_id, end))
        .where((days.c.ends_at > end - WINDOW_DAYS * DAY) | (has_run & owners.c.id.in_(recurring)))
        .order_by(*key, days.c.starts_at, containers.c.id)
    )
    decode_spec = lru_cache(maxsize=1024)(json.Decoder(ContainerSpec).decode)
    rows = connection.execute(query, execution_options={"yield_per": BATCH_SIZE})
    for (namespace, kind, name, role, container), group in groupby(rows, key=itemgetter(slice(len(key)))):
        workload = WorkloadRole(namespace, kind, name, role)
        yield ContainerHistory(
            workload=workload,
            container=container,
            days=[
                DailyEvidence(
                    day, decode_spec(spec), final_team(team, namespace, name, former or ""), *figures
                )
                for day, spec, team, former, *figures in (row[len(key) :] for row in group)
            ],
            failures=failures.get(workload, {}).get(container, ()),
        )


def read_measured_until(connection: Connection, cluster_id: int, end: int) -> int:
    """Return the time of the last snapshot with metrics, on the days that start before `end`."""
    measured = select(days.c.id).where(
        days.c.cluster_id == cluster_id, days.c.starts_at < end, days.c.measured_count > 0
    )
    last_day = measured.order_by(days.c.starts_at.desc()).limit(1).scalar_subquery()
    query = select(func.max(daily_evidence.c.seen_at)).where(daily_evidence.c.day_id == last_day)
    return connection.scalar(query) or 0


def read_memory_failures(connection: Connection, cluster_id: int, end: int) -> FailuresByContainer:
    """Return the days with OOM kills or heap exhaustions, by workload and container."""
    counts = daily_failures.c["oom_kill_count", "heap_exhaustion_count", "memory_limit_bytes"]
    query = (
        select(*_WORKLOAD, *daily_failures.c["role", "container"], days.c.starts_at, *counts)
        .join_from(days, daily_failures, daily_failures.c.day_id == days.c.id)
        .join(owners, owners.c.id == daily_failures.c.owner_id)
        .where(_in_lookback(cluster_id, end))
        .where(counts.oom_kill_count + counts.heap_exhaustion_count > 0)
    )
    failures: dict[WorkloadRole, dict[str, list[MemoryFailures]]] = defaultdict(lambda: defaultdict(list))
    for namespace, kind, name, role, container, *figures in connection.execute(query):
        workload = WorkloadRole(namespace, kind, name, role if role in SPARK_ROLES else "")
        failures[workload][container].append(MemoryFailures(*figures))
    return failures


def _in_lookback(cluster_id: int, end: int) -> ColumnElement[bool]:
    return and_(
        days.c.cluster_id == cluster_id, days.c.starts_at < end, days.c.ends_at > end - LOOKBACK_DAYS * DAY
    )
