"""The user's prices, as the history stores them.

A new field of `Price` or `PricingConfig` must also go into `price_list_checksum`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from report.accounting.lifetimes import OPEN
from report.accounting.periods import day_start_seconds, effective_date


class Price(NamedTuple):
    """One price. The kinds `node` and `fixed` set `hourly`; `rates` and `fargate` set a rate for each resource."""

    kind: Literal["node", "rates", "fargate", "fixed", "storage"]
    instance_type: str = ""
    capacity_type: str = ""  # Empty matches any capacity type.
    valid_from: date | None = None
    hourly: float | None = None
    core_hour: float | None = None
    gib_hour: float | None = None
    gpu_hour: float | None = None  # In a node's price, it is added for each GPU that is attached.
    pool: str = ""
    zone: str = ""
    os: str = ""

    @property
    def subject(self) -> tuple[str, ...]:
        """What the price is for. A part that is empty matches any node."""
        return self.kind, self.instance_type, self.capacity_type, self.pool, self.zone, self.os


class PricingConfig(NamedTuple):
    """How a node's price is split over its resources, and which costs are spread over teams."""

    currency: str
    cpu_weight: float
    memory_weight: float
    gpu_weight: float
    spread_shared: bool
    spread_idle: bool
    idle_by_pool: bool = False


class PriceList(NamedTuple):
    """All of one cluster's price settings."""

    pricing: PricingConfig
    prices: tuple[Price, ...]


def price_validity_ranges(prices: Iterable[Price], zone: ZoneInfo) -> Iterator[tuple[Price, int, int]]:
    """Yield each price with its start and end. A price holds until the next one for the same thing starts."""
    by_subject = defaultdict(list)
    for price in prices:
        by_subject[price.subject].append(price)
    for successive in by_subject.values():
        successive.sort(key=effective_date)
        starts = [day_start_seconds(effective_date(price), zone) for price in successive]
        yield from zip(successive, starts, [*starts[1:], OPEN], strict=True)
