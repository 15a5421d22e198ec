"""The managers, in the order in which they are asked. Each builds on the claims of those before it.

Ask the managers whose each pod is.
"""

import traceback
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod
from report.accounting.quotas import QuotaLine
from report.accounting.size import Size, total
from report.cluster.inventory import Inventory, Kind
from report.notices import Notice
from report.workloads import admiralty, general, yunikorn
from report.workloads.model import (
    Attribution,
    Manager,
    ManagerInput,
    PodAttribution,
    Workload,
    WorkloadOptions,
)
from report.workloads.spark import manager as spark

MANAGERS: tuple[Manager, ...] = (
    general,
    admiralty,
    spark,
    yunikorn,
)
MANAGER_NAMES: tuple[str, ...] = tuple(manager.NAME for manager in MANAGERS)
ALWAYS_ON = general.NAME


def kinds_needed(options: WorkloadOptions) -> tuple[Kind[Any], ...]:
    return tuple(dict.fromkeys(kind for manager in _enabled(options) for kind in manager.KINDS))


def attribute_pods(
    inventory: Inventory,
    pods: Sequence[SizedPod],
    *,
    nodes: Sequence[NodeAllocation],
    quotas: Sequence[QuotaLine],
    options: WorkloadOptions,
) -> Attribution:
    claims: dict[SizedPod, PodAttribution] = {}
    scene = ManagerInput(
        inventory=inventory, pods=pods, nodes=nodes, quotas=quotas, options=options, by_pod=claims
    )
    parts = []
    for manager in _enabled(options):
        try:
            part = manager.examine(scene)
        except Exception as error:  # One manager's fault must not cost the snapshot.
            part = Attribution(by_pod={}, degraded=True, notices=[_failure(manager, error)])
        parts.append(part)
        claims.update(part.by_pod)
        if len(claims) < len(pods):
            claims.update(
                {pod: PodAttribution(workload=Workload("Pod", pod.name)) for pod in pods if pod not in claims}
            )
    return Attribution(
        by_pod=claims,
        runs=[run for part in parts for run in part.runs],
        unlaunched=_added_intent(parts),
        intent_known=any(part.intent_known for part in parts),
        degraded=any(part.degraded for part in parts),
        notices=[notice for part in parts for notice in part.notices],
        spark=[entry for part in parts for entry in part.spark],
    )


def _enabled(options: WorkloadOptions) -> list[Manager]:
    return [
        manager
        for manager in MANAGERS
        if options.managers is None or manager.NAME in (ALWAYS_ON, *options.managers)
    ]


def _added_intent(parts: Sequence[Attribution]) -> dict[str, Size | None]:
    added: dict[str, Size | None] = {}
    for part in parts:
        for namespace, size in part.unlaunched.items():
            before = added.get(namespace, Size())
            added[namespace] = None if before is None or size is None else total((before, size))
    return added


def _failure(manager: Manager, error: Exception) -> Notice:
    # The error's own text is left out: it can quote an annotation or a setting.
    where = traceback.extract_tb(error.__traceback__)[-1]
    return Notice(
        "missing",
        "manager_failed",
        f"The {manager.NAME} manager failed ({type(error).__name__} at {PurePath(where.filename).name}:"
        f"{where.lineno}), so its pods are counted under their plain owners. "
        "Report this as a bug; the `managers` setting can leave it out meanwhile.",
    )
