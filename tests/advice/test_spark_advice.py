"""The rules for Spark's own container, on plain evidence. Each proposed size is checked by our sizing rules."""

from dataclasses import replace

import msgspec
import pytest

from report.accounting.periods import DAY
from report.advice.evidence import (
    Amounts,
    ContainerHistory,
    ContainerSpec,
    DailyEvidence,
    MemoryFailures,
    WorkloadRole,
)
from report.advice.patches import build_patch
from report.advice.requests import observe
from report.advice.spark import NodeRoom, advise_spark
from report.render.patches import patches_text
from report.workloads.spark.declared import read_declaration
from report.workloads.spark.objects import SparkApplication

MIB = 2**20
EXECUTOR = {"cores": 2, "memory": "16g", "instances": 8}
PYTHON = {"mainApplicationFile": "job.py", "sparkConf": {"spark.executor.pyspark.memory": "1g"}}


def declare(executor, **spec):
    return read_declaration(msgspec.convert({"spec": {"executor": executor, **spec}}, SparkApplication))


def history(*, cpu=1800, peak=16000, idle=0, failure=None, has_cr=True, runs=5, executor=EXECUTOR, **spec):
    declaration = declare(executor, **spec)
    size = declaration.executor.size
    requests = Amounts(size.cpu_request_millis, size.memory_request_bytes)
    container = ContainerSpec(
        requests=requests,
        limits=Amounts(size.cpu_limit_millis, size.memory_limit_bytes),
        pod_requests=requests,
        is_spark=True,
        is_patchable=has_cr,
        spark_memory=declaration.executor.memory if has_cr else None,
        executors=declaration.counts if has_cr else None,
    )
    counts = {"cluster_snapshot_count": 288, "snapshot_count": 10, "sample_count": 80, "idle_count": idle}
    pods = {"newest_pod_at": 0, "pod_count": 8, "fewest_pods": 8, "autoscaling": 0, "run_count": 1}
    used = {"cpu_p90_millis": cpu, "cpu_peak_millis": cpu, "memory_peak_mib": peak}
    days = [  # The runs are a month apart.
        DailyEvidence(
            day=run * 30 * DAY, seen_at=run * 30 * DAY, spec=container, team="data", **counts, **pods, **used
        )
        for run in range(runs)
    ]
    return ContainerHistory(
        workload=WorkloadRole("spark", "ScheduledSparkApplication", "etl", "executor"),
        container="spark-kubernetes-executor",
        days=days,
        failures=[MemoryFailures(DAY, *failure)] if failure else [],
    )


def advise(evidence, room=None):
    return advise_spark(evidence, observe(evidence, evidence.latest.seen_at + 20 * DAY), room)


@pytest.mark.parametrize(
    ("evidence", "spec", "memory", "overhead"),
    [
        pytest.param({}, {}, None, None, id="use near the limit proves nothing"),
        pytest.param(
            {"peak": 3000}, {}, "12g", "1638m", id="the heap goes down a step, and the overhead is pinned"
        ),
        pytest.param({"peak": 3000}, PYTHON, "12g", "6553m", id="Python's memory stays"),
        pytest.param(
            {"peak": 3000, "failure": (1, 0, 18022 * MIB)}, {}, "16g", "6g", id="a kill raises the overhead"
        ),
        pytest.param({"failure": (0, 1, 18022 * MIB)}, {}, "20g", "1638m", id="exit 52 raises the heap"),
        pytest.param(
            {"peak": 3000, "failure": (1, 0, 9011 * MIB)}, {}, None, None, id="an answered kill holds it"
        ),
        pytest.param(
            {"peak": 3000, "has_cr": False}, {}, "12g", "1638m", id="spark-submit's heap is inferred"
        ),
    ],
)
def test_memory(evidence, spec, memory, overhead):
    advice = advise(history(**evidence, **spec))
    assert (advice.spark_fields.get("memory"), advice.spark_fields.get("memoryOverhead")) == (
        memory,
        overhead,
    )
    size = declare(EXECUTOR | advice.spark_fields, **spec).executor.size
    assert (size.cpu_request_millis, size.memory_request_bytes) == (advice.cpu_millis, advice.memory_bytes)


def test_two_runs_are_too_few_but_three_monthly_ones_are_enough():
    assert advise(history(runs=2)).cpu_millis is None
    assert advise(history(runs=3, cpu=500)).spark_fields == {"coreRequest": "560m"}


def test_spark_submit_gets_its_own_options_and_no_patch():
    evidence = history(cpu=500, peak=3000, has_cr=False)
    text = " ".join(patches_text([build_patch("test", [(evidence, advise(evidence), None)])]).split())
    assert "---" not in text
    assert "spark.kubernetes.executor.request.cores=560m" in text
    assert "spark.executor.memory=12g" in text


def test_a_heap_that_the_cr_does_not_explain_is_not_patched():
    evidence = history(cpu=500, peak=3000)
    spec = msgspec.structs.replace(evidence.latest.spec, spark_memory=None)
    evidence = replace(evidence, days=[day._replace(spec=spec) for day in evidence.days])
    patch = build_patch("test", [(evidence, advise(evidence), None)])
    assert patch.manifest["spec"]["template"] == {"executor": {"coreRequest": "560m"}}
    assert "check that it is now a heap of 16g" in patch.notes[0]


def test_a_schedule_is_patched_in_its_template_and_keeps_its_limit_above_the_request():
    evidence = history(executor=EXECUTOR | {"memoryLimit": "20g"}, failure=(0, 1, 20480 * MIB))
    fields = build_patch("test", [(evidence, advise(evidence), None)]).manifest["spec"]["template"][
        "executor"
    ]
    assert (fields["memory"], fields["memoryLimit"]) == ("20g", "24g")


@pytest.mark.parametrize(
    ("dynamic", "words"),
    [
        (None, "enabled: true, minExecutors: 1, maxExecutors: 8"),
        ({"enabled": True, "minExecutors": 8}, "minExecutors from 8 to 4"),
        ({"enabled": True}, "shuffleTracking.timeout"),
    ],
)
def test_idle_executors(dynamic, words):
    assert words in advise(history(idle=40, dynamicAllocation=dynamic)).sentences[-1]
    assert "idle" not in " ".join(advise(history(idle=20, dynamicAllocation=dynamic)).sentences)


def test_a_slightly_smaller_executor_may_pack_its_node():
    room = NodeRoom("m5.4xlarge", Amounts(15_000, 66_000 * MIB))
    shape, caution = advise(history(), room).sentences[-2:]
    assert (
        "3 fit a m5.4xlarge node and strand 18% of its memory; at memory 14g and memoryOverhead 1638m, 4 fit"
        in shape
    )
    assert "try it on one run first" in caution
    size = declare(EXECUTOR | {"memory": "14g", "memoryOverhead": "1638m"}).executor.size
    assert room.free.memory_bytes // size.memory_request_bytes == 4

    for evidence, free_mib in ((history(), 56_000), (history(failure=(1, 0, 9011 * MIB)), 66_000)):
        assert "strand" not in " ".join(
            advise(evidence, NodeRoom(None, Amounts(15_000, free_mib * MIB))).sentences
        )
