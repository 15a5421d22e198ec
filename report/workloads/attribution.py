"""Run the workload managers in order, and combine their results."""

import traceback
from collections.abc import Sequence
from pathlib import PurePath

from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod
from report.accounting.size import Size, sum_sizes
from report.cluster.inventory import Inventory
from report.notices import Notice
from report.workloads.admiralty import ADMIRALTY
from report.workloads.general import GENERAL
from report.workloads.model import (
    Attribution,
    Manager,
    ManagerInput,
    PodAttribution,
    Workload,
    WorkloadOptions,
)
from report.workloads.queues import KUEUE, VOLCANO
from report.workloads.spark.manager import SPARK
from report.workloads.yunikorn import YUNIKORN

# Each manager refines the result of those before it. docs/managers/general.md explains how to add one.
MANAGERS = (GENERAL, ADMIRALTY, SPARK, YUNIKORN, VOLCANO, KUEUE)
MANAGER_NAMES = tuple(manager.name for manager in MANAGERS)


def attribute_pods(
    inventory: Inventory,
    pods: Sequence[SizedPod],
    nodes: Sequence[NodeAllocation],
    managers: Sequence[Manager],
    options: WorkloadOptions,
) -> Attribution:
    """Run the managers, and return exactly one attribution for every pod."""
    by_pod: dict[SizedPod, PodAttribution] = {}
    inputs = ManagerInput(inventory=inventory, pods=pods, nodes=nodes, options=options, by_pod=by_pod)
    results, intents_known = [], []
    for manager in managers:
        result = _run_manager(manager, inputs)
        results.append(result)
        if manager.declares_intent:
            intents_known.append(result.intent_known)
        by_pod.update(result.by_pod)
        if len(by_pod) < len(pods):  # The first manager failed, and the next ones need every pod.
            for pod in pods:
                by_pod.setdefault(pod, PodAttribution(workload=Workload("Pod", pod.name)))
    return Attribution(
        by_pod=by_pod,
        unlaunched=_sum_unlaunched(results),
        # A sum with an unknown term is unknown. So is intent that no manager has looked for.
        intent_known=bool(intents_known) and all(intents_known),
        degraded=any(result.degraded for result in results),
        notices=[notice for result in results for notice in result.notices],
        runs=[run for result in results for run in result.runs],
        spark_entries=[entry for result in results for entry in result.spark_entries],
        spark_crs_read=any(result.spark_crs_read for result in results),
    )


def _run_manager(manager: Manager, inputs: ManagerInput) -> Attribution:
    """Turn a manager's failure into a notice, so that it does not cost the snapshot."""
    try:
        result = manager.attribute(inputs)
        if (result.unlaunched or result.intent_known) and not manager.declares_intent:
            raise TypeError("a manager that reports intent must set declares_intent")
    except Exception as error:
        # The error's text is left out because it can quote an annotation or a setting.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = (
            f"The {manager.name} manager failed ({type(error).__name__} at {PurePath(frame.filename).name}:"
            f"{frame.lineno}), so its pods are counted under their plain owners. "
            "Report this as a bug. Until it is fixed, you can leave it out of the setting `managers`."
        )
        return Attribution(by_pod={}, degraded=True, notices=[Notice("missing", "manager_failed", message)])
    return result


def _sum_unlaunched(results: Sequence[Attribution]) -> dict[str, Size | None]:
    sums: dict[str, Size | None] = {}
    for result in results:
        for namespace, size in result.unlaunched.items():
            so_far = sums.get(namespace, Size())
            sums[namespace] = None if so_far is None or size is None else sum_sizes((so_far, size))
    return sums
