"""The user's prices and invoices, as the history stores them.

A new field of `Price` or `PricingConfig` must also go into `price_list_checksum`.
"""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from report.accounting.lifetimes import OPEN
from report.accounting.periods import day_start_seconds, effective_date
from report.iterables import group_by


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

    currency: str = "USD"
    # These are the weights of AWS's split cost allocation.
    cpu_weight: float = 0.9
    memory_weight: float = 0.1
    gpu_weight: float = 9
    spread_shared: bool = False
    spread_idle: bool = False
    idle_by_pool: bool = False


class PriceList(NamedTuple):
    """All of one cluster's price settings."""

    pricing: PricingConfig
    prices: tuple[Price, ...]


class InvoiceItem(NamedTuple):
    """A named charge, or a credit if it is negative. It is a team's, or `(shared)`."""

    name: str
    team: str
    amount: float


class Invoice(NamedTuple):
    """What a cluster really cost in one month."""

    month: date  # Its first day.
    cluster: str | None  # None is the only cluster that the settings are for.
    nodes: float | None  # The month's node costs are scaled to this.
    items: tuple[InvoiceItem, ...]


def price_validity_ranges(prices: Iterable[Price], zone: ZoneInfo) -> Iterator[tuple[Price, int, int]]:
    """Yield each price with its start and end. A price holds until the next one for the same thing starts."""
    by_subject = group_by(prices, lambda price: price.subject)
    for successive in by_subject.values():
        successive.sort(key=effective_date)
        starts = [day_start_seconds(effective_date(price), zone) for price in successive]
        yield from zip(successive, starts, [*starts[1:], OPEN], strict=True)
