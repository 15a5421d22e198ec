"""One cluster's period in cents, as items from which every table is added up, with its real usage."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any, NamedTuple, TypeVar

from report.accounting.size import fraction
from report.accounting.statement import (
    Account,
    CostEntry,
    ExactCosts,
    RoundedCosts,
    apportion,
    as_money,
    round_to_cents,
)
from report.tables.period import Hours

K = TypeVar("K")
V = TypeVar("V")


class Samples(NamedTuple):
    """Sums over snapshots, and peaks, in millicores and MiB."""

    sample_count: int
    cpu_used: float
    cpu_compared: float
    cpu_requested: float
    cpu_peak: float
    memory_used: float
    memory_compared: float
    memory_requested: float
    memory_peak: float


class RunFacts(NamedTuple):
    namespace: str
    workload: str
    name: str
    run_id: str
    state: str
    started_at: int
    ended_at: int
    samples: Samples | None


@dataclass(frozen=True, kw_only=True)
class Details:
    measured_snapshots: int
    samples: Mapping[Account, Samples]
    runs: Mapping[int, RunFacts]  # Only those that are listed.


class LineItem(NamedTuple):
    """An account's part that belongs to one listed run, or to none."""

    account: Account
    run: int | None
    hours: tuple[float, ...]
    cents: int | None
    fully_priced: bool


class CostAllocation:
    """`head` has each row's first cells."""

    def __init__(self, ledger: ExactCosts, details: Details, head: Mapping[str, Any]) -> None:
        self.ledger, self.details, self.head = ledger, details, head
        self.cents: RoundedCosts = round_to_cents(ledger)
        self.items = [item for account in ledger.accounts for item in self._items_of(account)]

    def cost_cells(self, cents: Sequence[int | None], fully_priced: Iterable[bool]) -> dict[str, Any]:
        if self.ledger.terms is None:
            return {}
        known = [amount for amount in cents if amount is not None]
        cost = as_money(sum(known)) if known else None
        return {"currency": self.ledger.terms.currency, "cost": cost, "fully_priced": all(fully_priced)}

    def cells_of(self, items: Sequence[LineItem]) -> dict[str, Any]:
        if len(items) == 1:  # Nearly every run, and a month can have a hundred thousand.
            item, cells = items[0], dict(self.head)
            cells["hours"] = Hours(*item.hours)
            if terms := self.ledger.terms:
                cells["currency"], cells["cost"] = terms.currency, as_money(item.cents)
                cells["fully_priced"] = item.fully_priced
            return cells
        costs = self.cost_cells([item.cents for item in items], (item.fully_priced for item in items))
        return {**self.head, "hours": hours_of(item.hours for item in items), **costs}

    def samples_by(self, key: Callable[[Account], K]) -> dict[K, Samples]:
        groups = grouped(self.details.samples, key)
        return {
            name: _together([self.details.samples[account] for account in found])
            for name, found in groups.items()
        }

    def _items_of(self, account: Account) -> list[LineItem]:
        whole = self.ledger.accounts[account]
        runs = self.ledger.runs.get(account, {})
        listed = sorted(runs.keys() & self.details.runs.keys(), key=lambda run: self.details.runs[run][2:4])
        parts: dict[int | None, CostEntry] = {run: runs[run] for run in listed}
        taken = [fsum(column) for column in zip(*(part.hours for part in parts.values()), strict=True)]
        # What is left beside the runs is often nothing but the doubles' own noise.
        left = [all_of - part for all_of, part in zip(whole.hours, taken, strict=False)]
        hours = tuple(rest if rest > 1e-7 else 0 for rest in left) or whole.hours
        cost = (
            None
            if whole.cost is None
            else max(whole.cost - sum(part.cost or 0 for part in parts.values()), 0)
        )
        if not parts or any(hours) or (cost or 0) > len(parts):
            parts[None] = CostEntry(hours, cost if cost or whole.fully_priced else None, whole.fully_priced)
        costs = {run: part.cost for run, part in parts.items() if part.cost is not None}
        cents = apportion(self.cents.accounts.get(account, 0), costs)
        return [
            LineItem(account, run, part.hours, cents.get(run), part.fully_priced)
            for run, part in parts.items()
        ]


def grouped(values: Iterable[V], key: Callable[[V], K]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return dict(groups)


def hours_of(parts: Iterable[Sequence[float]]) -> Hours:
    return Hours(*map(fsum, zip(*parts, strict=True)))


def efficiencies(samples: Samples | None) -> dict[str, Any]:
    if samples is None:
        return {}
    return {
        "cpu_efficiency": fraction(samples.cpu_compared, samples.cpu_requested),
        "memory_efficiency": fraction(samples.memory_compared, samples.memory_requested),
    }


def _together(parts: Sequence[Samples]) -> Samples:
    if len(parts) == 1:
        return parts[0]
    columns = zip(Samples._fields, zip(*parts, strict=True), strict=True)
    return Samples._make(max(values) if name.endswith("_peak") else sum(values) for name, values in columns)
