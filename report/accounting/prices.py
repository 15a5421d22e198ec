"""The user's prices, as history keeps them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from report.accounting.periods import in_succession


class Price(NamedTuple):
    """A node's or the cluster's is `hourly`; `rates` and `fargate` go by resource. Empty text is any."""

    kind: Literal["node", "rates", "fargate", "fixed"]
    instance_type: str = ""
    capacity_type: str = ""
    valid_from: date | None = None
    hourly: float | None = None
    core_hour: float | None = None
    gib_hour: float | None = None
    gpu_hour: float | None = None


class PricingConfig(NamedTuple):
    currency: str
    cpu_weight: float
    memory_weight: float
    gpu_weight: float
    spread_shared: bool
    spread_idle: bool


class PriceList(NamedTuple):
    terms: PricingConfig
    prices: tuple[Price, ...]


def dated_prices(prices: Iterable[Price], zone: ZoneInfo) -> Iterator[tuple[Price, int, int]]:
    """Each with its start and end: it holds until the next one for the same thing."""
    alike = defaultdict(list)
    for price in prices:
        alike[price.kind, price.instance_type, price.capacity_type].append(price)
    for successive in alike.values():
        yield from in_succession(successive, zone)
