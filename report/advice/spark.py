"""Advise Spark's own container, in the fields and units of the CR or of spark-submit.

A working set counts all the heap that was ever touched, garbage included. So use near the request proves
nothing, but a peak far below the heap does bound what is needed. Memory goes up only after a failure.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from report.accounting.quantity import MIB
from report.advice.containers import (
    OOM_RAISE,
    Advice,
    advise_cpu,
    begin_advice,
    failures_at_present_size,
    may_advise,
)
from report.advice.evidence import Amounts, ContainerHistory, ContainerSpec
from report.advice.requests import Observations
from report.formatting import percent_text
from report.workloads.spark.conf import SparkConf, SparkMemory, container_memory

_FAR_BELOW = 0.6  # The heap goes down only if the pod's whole peak is below this share of it.
_HEAP_STEP = 0.75  # It then keeps this share, and so stays a quarter above that peak.
_MIN_HEAP_MIB = 512
_MIN_CPU_MILLIS = 250  # Samples miss a JVM's start, and a starved driver misses its heartbeats.
_ROUND_MIB = 128
_IDLE_SHARE = 0.3
_MIN_STRANDED = 0.1
_MAX_TRIM = 0.15  # How much smaller an executor may be made, so that one more fits a node.
_CONF_KEYS = {
    "coreRequest": "spark.kubernetes.{role}.request.cores",
    "memory": "spark.{role}.memory",
    "memoryOverhead": "spark.{role}.memoryOverhead",
}


class NodeRoom(NamedTuple):
    """What the nodes that run most of a workload's executors have left beside their DaemonSets."""

    instance_type: str | None
    free: Amounts


def advise_spark(history: ContainerHistory, observations: Observations, room: NodeRoom | None) -> Advice:
    """Advise a driver or an executor."""
    spec, advice = history.latest.spec, begin_advice(history, observations)
    present = memory = spec.spark_memory or _assume_memory(spec)
    if may_advise(history, observations, advice, "CPU"):
        advise_cpu(history, observations, advice, floor=min(_MIN_CPU_MILLIS, spec.requests.cpu_millis))
    if may_advise(history, observations, advice, "memory"):
        memory = _advise_memory(history, observations, present, advice)
        advice.memory_bytes = spec.requests.memory_bytes + (memory.total_mib - present.total_mib) * MIB
        advice.worthwhile |= memory != present

    if advice.cpu_millis not in (None, spec.requests.cpu_millis):
        advice.spark_fields["coreRequest"] = f"{advice.cpu_millis}m"
    if memory != present:
        # The overhead is pinned, or it would follow the heap.
        advice.spark_fields["memory"] = jvm_size(memory.heap_mib)
        advice.spark_fields["memoryOverhead"] = jvm_size(memory.overhead_mib)
    advice.sentences += _describe_fields(history, advice, present)
    if history.workload.role == "executor":
        advice.sentences += _describe_idle_executors(spec, observations)
        advice.sentences += _describe_packing(history, observations, advice, memory, room) if room else ()
    return advice


def jvm_size(mib: int) -> str:
    """Format a size as Spark reads it, where `m` is MiB."""
    return f"{mib}m" if mib % 1024 or not mib else f"{mib // 1024}g"


def _assume_memory(spec: ContainerSpec) -> SparkMemory:
    """Split a request that no CR explains, by the default overhead that gives a round heap, or else by Python's."""
    total = spec.requests.memory_bytes // MIB
    for language in ("jvm", "python"):
        for heap in {round(estimate / 256) * 256 for estimate in (total - 384, total / 1.1, total / 1.4)}:
            conf = SparkConf(
                values={"spark.driver.memory": f"{max(heap, 0)}m"},
                version=(0, 0),
                language=language,
                fractional_driver_cores=False,
            )
            if (memory := container_memory("driver", conf)).total_mib == total:
                return memory
    return SparkMemory(heap_mib=int(total / 1.4), overhead_mib=total - int(total / 1.4))


def _advise_memory(
    history: ContainerHistory, observations: Observations, present: SparkMemory, advice: Advice
) -> SparkMemory:
    memory, failures = present, failures_at_present_size(history)
    if any(day.oom_kills for day in failures):
        extra = present.total_mib * (OOM_RAISE - 1)
        memory = replace(memory, overhead_mib=_round_up(present.overhead_mib + extra))
        advice.sentences.append("The kernel kills for memory outside the heap, so the overhead goes up.")
    if any(day.heap_exhaustions for day in failures):
        memory = replace(memory, heap_mib=_round_up(present.heap_mib * OOM_RAISE))
        advice.sentences.append(
            "The heap goes up by a quarter. Fewer cores would also leave more for each task."
        )
    if history.has_run_out:
        return memory
    heap = max(_round_up(present.heap_mib * _HEAP_STEP), _MIN_HEAP_MIB)
    if observations.memory_peak_mib < present.heap_mib * _FAR_BELOW and heap < present.heap_mib:
        advice.sentences.append("The peak is far below the heap, so the heap goes down by one step.")
        return replace(present, heap_mib=heap)
    return present


def _describe_fields(history: ContainerHistory, advice: Advice, present: SparkMemory) -> Iterator[str]:
    role, spec, fields = history.workload.role, history.latest.spec, advice.spark_fields
    if not fields:
        return
    if spec.spark_memory or spec.is_patchable:
        yield f"Set {', '.join(f'{role}.{name}: {value}' for name, value in fields.items())}."
    else:
        options = (f"--conf {_CONF_KEYS[name].format(role=role)}={value}" for name, value in fields.items())
        yield f"Submit it with {' '.join(options)}."
    if "memory" in fields and not spec.spark_memory:
        yield (
            f"No CR explains its memory, so check that it is now a heap of {jvm_size(present.heap_mib)} "
            f"and an overhead of {jvm_size(present.overhead_mib)}."
        )
    if "coreRequest" in fields and role == "executor":
        yield "Leave cores as it is, which keeps the task slots and the memory for each task."


def _describe_idle_executors(spec: ContainerSpec, observations: Observations) -> Iterator[str]:
    if observations.withheld:
        return
    share = sum(day.idle_count for day in observations.days) / observations.sample_count
    if share < _IDLE_SHARE:
        return
    counts = spec.executors
    if counts is None:
        remedy = "turn on spark.dynamicAllocation.enabled and spark.dynamicAllocation.shuffleTracking.enabled"
    elif not counts.dynamic:
        remedy = f"set dynamicAllocation to enabled: true, minExecutors: 1, maxExecutors: {counts.initial}"
    elif counts.minimum > 1:
        busy = max(int(counts.minimum * (1 - share)), 1)
        remedy = f"lower dynamicAllocation.minExecutors from {counts.minimum} to {busy}"
    else:
        remedy = (
            "set spark.dynamicAllocation.shuffleTracking.timeout, at the risk of recomputing shuffle data"
        )
    yield f"Executors were idle in {percent_text(share)} of the samples. To release them, {remedy}."


def _describe_packing(
    history: ContainerHistory, observations: Observations, advice: Advice, memory: SparkMemory, room: NodeRoom
) -> Iterator[str]:
    """Say if a slightly smaller executor than the advised one would fit a node once more."""
    spec, free = history.latest.spec, room.free
    pod, own = spec.pod_requests, spec.requests
    other_cpu, other_memory = pod.cpu_millis - own.cpu_millis, pod.memory_bytes - own.memory_bytes
    own_cpu = advice.cpu_millis or own.cpu_millis
    cpu, size = other_cpu + own_cpu, other_memory + memory.total_mib * MIB
    if not cpu or not size or not (count := min(free.cpu_millis // cpu, free.memory_bytes // size)):
        return
    # This is the most that each executor may have, if one more is to fit.
    cpu_room = (free.cpu_millis // (count + 1) - other_cpu) // 50 * 50
    heap_room = memory.heap_mib + (free.memory_bytes // (count + 1) - size) // MIB
    heap_room -= heap_room % (1024 if heap_room > 8192 else _ROUND_MIB)
    changes, stranded = [], []
    if cpu * (count + 1) > free.cpu_millis:
        changes.append(f"coreRequest {cpu_room}m")
        stranded.append((1 - count * cpu / free.cpu_millis, "CPU", cpu_room / own_cpu if own_cpu else 0))
    if needs_less_heap := size * (count + 1) > free.memory_bytes:
        changes.append(f"memory {jvm_size(heap_room)} and memoryOverhead {jvm_size(memory.overhead_mib)}")
        stranded.append((1 - count * size / free.memory_bytes, "memory", heap_room / max(memory.heap_mib, 1)))
    share, resource, _ = min(stranded)
    if share < _MIN_STRANDED or any(kept < 1 - _MAX_TRIM for *_, kept in stranded):
        return
    if needs_less_heap and (history.has_run_out or heap_room < _MIN_HEAP_MIB):
        return
    subject = "At the advised size, " if advice.spark_fields else "At this size, "
    yield (
        f"{subject}{count} fit a{f' {room.instance_type}' if room.instance_type else ''} node and strand "
        f"{share:.0%} of its {resource}; at {' and '.join(changes)}, {count + 1} fit."
    )
    if needs_less_heap and (observations.withheld or observations.memory_peak_mib > heap_room):
        yield "The samples do not show that this heap is enough, so try it on one run first."


def _round_up(mib: float) -> int:
    return math.ceil(mib / _ROUND_MIB) * _ROUND_MIB
