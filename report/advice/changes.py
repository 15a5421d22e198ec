"""Look back at the requests that were changed: what each change saved, and whether OOM kills followed."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from math import fsum
from operator import attrgetter
from typing import NamedTuple

from report.accounting.periods import DAY, HOUR, as_datetime
from report.accounting.statement import round_money
from report.advice.evidence import Amounts, MemoryFailures, WorkloadRole
from report.advice.recommendations import Rates
from report.tables.advice import RequestChangeRow

_FOLLOW_SECONDS = 14 * DAY  # A change stays in reports for this long, since its OOM kills may come late.
_MAX_CHANGES = 4  # A workload with more takes a size for each pod or run, which is nobody's decision.


class SizedLifetime(NamedTuple):
    started_at: int
    ended_at: int
    team: str
    requests: Amounts
    memory_limit_bytes: int
    rates: Rates | None


def find_changes(
    cluster: str,
    workload: WorkloadRole,
    lifetimes: Sequence[SizedLifetime],
    failures: Sequence[MemoryFailures],
    *,
    start: int,
    end: int,
    known_from: int,
) -> Iterator[RequestChangeRow]:
    """Yield a workload's changes in the period or shortly before it. `lifetimes` are in the order of their start."""
    eras = [list(pods) for _, pods in groupby(lifetimes, key=attrgetter("requests"))]
    if len(eras) > _MAX_CHANGES + 1:
        return
    for position, (before, after) in enumerate(pairwise(eras)):
        changed_at, old, new = after[0].started_at, before[0].requests, after[0].requests
        if changed_at <= known_from or changed_at < min(start, end - _FOLLOW_SECONDS):
            continue
        # If all the old pods live on, the new ones are of another sort and replaced nothing.
        if all(pod.ended_at > end for pod in before):
            continue
        hours = [
            (pod.rates, max(min(pod.ended_at, end) - max(pod.started_at, start), 0) / HOUR) for pod in after
        ]
        if not any(held for _, held in hours):
            continue
        freed = (old.cpu_millis - new.cpu_millis, old.memory_bytes - new.memory_bytes)
        savings = [rates.hourly(*freed) * held for rates, held in hours if rates]
        is_priced = all(rates for rates, held in hours if held)
        until = eras[position + 2][0].started_at if position + 2 < len(eras) else end
        yield RequestChangeRow(
            cluster=cluster,
            namespace=workload.namespace,
            team=after[-1].team,
            workload_kind=workload.kind,
            workload=workload.name,
            role=workload.role or None,
            changed_at=as_datetime(changed_at),
            previous_cpu_request_cores=old.cpu_millis / 1000,
            cpu_request_cores=new.cpu_millis / 1000,
            previous_memory_request_bytes=old.memory_bytes,
            memory_request_bytes=new.memory_bytes,
            saving=round_money(fsum(savings)) if is_priced else None,
            oom_kills_since=_count_kills(failures, after[0], until),
        )


def _count_kills(failures: Sequence[MemoryFailures], first: SizedLifetime, until: int) -> int:
    """Kills are dated by their day. On the day of a raise, those below the new limit came before it."""
    count = 0
    for day in failures:
        is_first_day = day.day <= first.started_at < day.day + DAY
        preceded = is_first_day and 0 < (day.limit_bytes or 0) < first.memory_limit_bytes
        if first.started_at - DAY < day.day < until and not preceded:
            count += day.oom_kills + day.heap_exhaustions
    return count
