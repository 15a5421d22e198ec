"""Advise one container, minding its limits, its autoscalers and its OOM kills."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from report.accounting.quantity import MIB
from report.advice.evidence import Autoscaling, ContainerHistory, MemoryFailures
from report.advice.requests import Observations, cpu_request_millis, memory_request_mib
from report.formatting import bytes_text, count_text

OOM_RAISE = 1.25
_MIN_CHANGE = 0.1
# A change is worthwhile only if it moves this much over all of a workload's pods.
_MIN_CPU_MILLIS, _MIN_MEMORY_BYTES = 50, 128 * MIB
_NEAR = 0.95  # Use above this share of a request or limit is at it.
_FEW_SAMPLES = 100


@dataclass(kw_only=True)
class Advice:
    """What one container should request. An amount is None where advice is withheld."""

    cpu_millis: int | None = None
    memory_bytes: int | None = None
    worthwhile: bool = False
    sentences: list[str] = field(default_factory=list)
    spark_fields: dict[str, str] = field(default_factory=dict)  # The changes, as the CR spells them.


def advise_container(history: ContainerHistory, observations: Observations) -> Advice:
    """Advise a container that is not Spark's own."""
    advice = begin_advice(history, observations)
    if may_advise(history, observations, advice, "CPU"):
        advise_cpu(history, observations, advice)
    if may_advise(history, observations, advice, "memory"):
        _advise_memory(history, observations, advice)
    is_advised = advice.cpu_millis is not None or advice.memory_bytes is not None
    if is_advised:
        advice.sentences += _describe_limits(history, advice)
        if history.latest.autoscaling & Autoscaling.HPAS_UNREAD:
            advice.sentences.append("HPAs could not be read, so check that none scales on these requests.")
    return advice


def begin_advice(history: ContainerHistory, observations: Observations) -> Advice:
    """Return advice that has only its evidence, or the reason for which it is withheld."""
    if observations.withheld:
        subject = "Other advice" if _must_raise_memory(history, observations) else "Advice"
        sentences = [f"{subject} is withheld because {observations.withheld}."]
    else:
        span = count_text(observations.day_count, "day")
        if history.is_batch:
            span = f"{count_text(observations.run_count, 'run')} on {span}"
        sentences = [
            f"Over {span} ({count_text(observations.sample_count, 'sample')}), a pod used up to "
            f"{observations.busy_cpu_millis():,}m of CPU for 90% of a busy day, and peaked at "
            f"{observations.cpu_peak_millis:,}m and {bytes_text(observations.memory_peak_mib * MIB)}."
        ]
        if history.latest.spec.has_pod_level_resources:
            sentences.append(
                "Advice is withheld because the pod sets resources for all its containers together."
            )
    if kills := sum(failures.oom_kills for failures in history.failures):
        sentences.append(f"It had {count_text(kills, 'OOM kill')}, so its memory must not go down.")
    if exits := sum(failures.heap_exhaustions for failures in history.failures):
        sentences.append(
            f"Its heap ran out {count_text(exits, 'time')} (exit 52), so its memory must not go down."
        )
    if history.has_run_out and not history.failures:
        sentences.append("Its status shows an earlier OOM kill, so its memory must not go down.")
    return Advice(sentences=sentences)


def may_advise(history: ContainerHistory, observations: Observations, advice: Advice, resource: str) -> bool:
    """Return whether `CPU` or `memory` may be advised. If an autoscaler is in the way, the advice says so."""
    if history.latest.spec.has_pod_level_resources:
        return False
    autoscaling = history.latest.autoscaling
    if autoscaling & Autoscaling[f"VPA_{resource.upper()}"]:
        advice.sentences.append(f"A VPA manages its {resource} request, so that is left to the VPA.")
        return False
    if autoscaling & Autoscaling[f"HPA_{resource.upper()}"]:
        advice.sentences.append(
            f"An HPA scales on its {resource} request, so another request would only change the number of pods. "
            "Change the HPA's target or minReplicas instead."
        )
        return False
    return observations.withheld is None or (
        resource == "memory" and _must_raise_memory(history, observations)
    )


def _must_raise_memory(history: ContainerHistory, observations: Observations) -> bool:
    """Running out of memory at the present size is evidence enough, however thin the samples are."""
    return not observations.has_stopped and bool(failures_at_present_size(history))


def advise_cpu(
    history: ContainerHistory, observations: Observations, advice: Advice, *, floor: int = 0
) -> None:
    """Set the CPU request. It stays within the limit, because use above a limit cannot be observed."""
    spec, busy = history.latest.spec, observations.busy_cpu_millis()
    present, limit = spec.requests.cpu_millis, spec.limits.cpu_millis
    wanted = max(cpu_request_millis(observations), floor)
    advice.cpu_millis = min(wanted, limit or wanted)
    if limit and busy >= limit * _NEAR:
        advice.sentences.append(
            f"It runs at its CPU limit of {limit:,}m, so it may need more: raise the limit."
        )
    advice.worthwhile |= _is_worthwhile(history, present, advice.cpu_millis, busy, _MIN_CPU_MILLIS)


def failures_at_present_size(history: ContainerHistory) -> Sequence[MemoryFailures]:
    """Return the failures that no raise has answered yet."""
    spec = history.latest.spec
    smaller = (day.day for day in history.days if day.spec.requests.memory_bytes < spec.requests.memory_bytes)
    raised_on = max(smaller, default=0)

    def is_unanswered(failures: MemoryFailures) -> bool:
        if failures.limit_bytes:
            return 0 < spec.limits.memory_bytes <= failures.limit_bytes
        return failures.day > raised_on

    return [
        failures
        for failures in history.failures
        if failures.day >= history.days[0].day and is_unanswered(failures)
    ]


def _advise_memory(history: ContainerHistory, observations: Observations, advice: Advice) -> None:
    spec = history.latest.spec
    present, peak = spec.requests.memory_bytes, observations.memory_peak_mib * MIB
    memory = memory_request_mib(observations, math.ceil(present / MIB)) * MIB
    if failures_at_present_size(history):
        # The samples never show what it would have needed, since it was killed on the way there.
        reached = max(present, spec.limits.memory_bytes, peak)
        memory = max(memory, math.ceil(reached * OOM_RAISE / MIB) * MIB)
        advice.sentences.append(
            f"It ran out at this size, so it gets a quarter more than {bytes_text(reached)}."
        )
        advice.worthwhile = True
    elif history.has_run_out:
        memory = max(memory, present)
    elif observations.run_count > 1 and observations.sample_count < _FEW_SAMPLES and memory < present / 2:
        memory = math.ceil(present / 2 / MIB) * MIB
        advice.sentences.append(
            "So few samples can miss a job's peak, so its memory goes down by half at most."
        )
    advice.memory_bytes = memory
    advice.worthwhile |= _is_worthwhile(history, present, memory, peak, _MIN_MEMORY_BYTES)


def _is_worthwhile(history: ContainerHistory, present: int, advised: int, used: int, minimum: int) -> bool:
    """A reduction must be large enough, and so must a raise, which must also be for more than a margin."""
    change = abs(advised - present)
    is_large = change >= present * _MIN_CHANGE and change * history.latest.pod_count >= minimum
    return not present or (is_large and (advised < present or used >= present * _NEAR))


def _describe_limits(history: ContainerHistory, advice: Advice) -> list[str]:
    spec = history.latest.spec
    limit, cpu, memory = spec.limits.memory_bytes, advice.cpu_millis, advice.memory_bytes
    sentences = []
    if limit and memory and memory > limit:
        sentences.append(f"Its memory limit of {bytes_text(limit)} must rise to the new request.")
    is_guaranteed = spec.requests == spec.limits and spec.limits.cpu_millis and limit
    if is_guaranteed and ((cpu and cpu < spec.limits.cpu_millis) or (memory and memory < limit)):
        sentences.append("Its limits are not lowered, so a Guaranteed pod becomes Burstable.")
    return sentences
