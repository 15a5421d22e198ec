"""The rows of recommendations.csv, pool_advice.csv and request_changes.csv, and the patches behind the first."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct

from report.tables.columns import Row


class RecommendationRow(Row, frozen=True, kw_only=True):
    """One measured container of a workload or Spark role. The amounts are those of one pod."""

    cluster: str
    namespace: str
    team: str
    workload_kind: str
    workload: str
    container: str
    role: str | None
    cpu_request_cores: float
    memory_request_bytes: int
    recommended_cpu_cores: float | None  # This and the next are None if advice is withheld.
    recommended_memory_bytes: int | None
    worthwhile: bool
    reason: str
    days_observed: int
    monthly_saving: float | None  # The requests that are freed, at their rate. A raise is negative.


class PoolAdviceRow(Row, frozen=True, kw_only=True):
    """One pool. Its three savings are views of the same money, and must not be added up."""

    cluster: str
    pool: str | None
    currency: str | None
    cost: float | None
    idle_cost: float | None
    peak_at: datetime
    peak_node_count: int
    needed_node_count: int
    monthly_node_saving: float | None
    monthly_request_saving: float | None
    needed_node_count_after_advice: int
    monthly_node_saving_after_advice: float | None
    cheaper_instance_type: str | None
    cheaper_node_count: int | None
    reason: str


class RequestChangeRow(Row, frozen=True, kw_only=True):
    """A change in the requests of a workload's pods. The saving is that within the period."""

    cluster: str
    namespace: str
    team: str
    workload_kind: str
    workload: str
    role: str | None
    changed_at: datetime
    previous_cpu_request_cores: float
    cpu_request_cores: float
    previous_memory_request_bytes: int
    memory_request_bytes: int
    saving: float | None
    oom_kills_since: int


class RequestCosts(Struct, frozen=True, gc=False):
    """What a workload's CPU and memory requests cost in a period while it had one team. Findings price waste by it."""

    cluster: str
    team: str
    namespace: str
    workload_kind: str
    workload: str
    cpu: float
    memory: float


class Patch(Struct, frozen=True, kw_only=True):
    """The worthwhile changes to a workload or Spark role. It has no manifest if no object can take them."""

    cluster: str
    namespace: str
    team: str
    workload_kind: str
    workload: str
    monthly_saving: float | None
    notes: list[str]
    manifest: dict[str, Any] | None


Saving = TypeVar("Saving", RecommendationRow, Patch)


def rank_by_saving(items: Iterable[Saving]) -> list[Saving]:
    """Put the largest saving first, and unknown ones last. Without prices, the most CPU freed comes first."""

    def rank(item: Saving) -> tuple[float, bool, float]:
        saving = math.inf if item.monthly_saving is None else -item.monthly_saving
        if isinstance(item, Patch) or item.recommended_cpu_cores is None:
            return saving, True, 0
        return saving, not item.worthwhile, item.recommended_cpu_cores - item.cpu_request_cores

    return sorted(items, key=rank)
