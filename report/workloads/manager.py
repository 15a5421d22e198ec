"""What a manager is given and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

from msgspec import structs

from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod
from report.accounting.quotas import QuotaLine
from report.cluster.reading import Inventory, Kind
from report.workloads.model import Attribution, PodAttribution, WorkloadOptions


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
