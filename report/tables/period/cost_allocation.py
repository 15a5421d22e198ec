"""Split one cluster's period into line items in cents, from which every table of the report is added up.

`ClusterUsage` and `UsageDetails` are what history/read/costs.py reads. Their costs are exact, in microcents.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, structs

from report.accounting.prices import PricingConfig
from report.accounting.size import fraction_or_none
from report.accounting.statement import (
    Account,
    CostBasis,
    ExactCosts,
    Item,
    NodeGroup,
    RoundedCosts,
    apportion,
    apportion_list,
    as_money,
    combine_bases,
    round_to_cents,
)
from report.iterables import group_by
from report.tables.packed import fold_by, pack
from report.tables.period import Hours, PeriodRow, UnpricedRow, total_hours
from report.tables.runs import RunOutcome

K = TypeVar("K")

_NOISE_HOURS = 1e-7  # A difference below this is floating-point noise.


class DirectCost(Struct, frozen=True, gc=False):
    """The hours of an account or a Spark run, and the cost of the part that has a price."""

    hours: Hours
    cost: int | None
    fully_priced: bool
    basis: CostBasis | None = None
    # These are the parts of `cost` that went towards nodes' cores and memory.
    cpu_cost: int | None = None
    memory_cost: int | None = None


class TeamShares(NamedTuple):
    """A team's shares of shared and idle cost. They are None if nothing of the team's has a price."""

    shared: int | None
    idle: int | None
    fully_priced: bool
    basis: CostBasis | None  # That of the team's entire line.


class DailyLine(NamedTuple):
    """A team's line on one day, for the chart. Its cost is in the currency's unit, and is not rounded."""

    starts_at: float
    team: str
    cost: float | None
    priced: bool
    cpu_core_hours: float


class NodeHours(NamedTuple):
    node_hours: float
    node_hours_estimated: float
    cpu_allocatable_core_hours: float | None
    memory_allocatable_gib_hours: float | None
    gpu_allocatable_hours: float | None


class NodeCost(NamedTuple):
    hours: NodeHours
    cost: int | None
    fully_priced: bool
    basis: CostBasis | None = None
    # These are the parts of `cost` that are for cores, that are for memory, and that no pod on these nodes paid.
    cpu_cost: int | None = None
    memory_cost: int | None = None
    idle: int | None = None


class VolumeCost(NamedTuple):
    gib_hours: float
    cost: int | None
    fully_priced: bool
    basis: CostBasis | None


class ItemCost(NamedTuple):
    cost: int
    basis: CostBasis


class HourlyRates(NamedTuple):
    core_hour: float | None
    gib_hour: float | None
    gpu_hour: float | None


class ClusterUsage(Struct, frozen=True, kw_only=True):
    """One cluster's hours and exact costs in a period. The mappings are sorted, so that rounding is repeatable."""

    cluster: str
    pricing: PricingConfig | None
    accounts: Mapping[Account, DirectCost]
    runs: Mapping[Account, Mapping[int, DirectCost]]  # Parts of their account, by the run's row id.
    teams: Mapping[str, TeamShares]
    nodes: Mapping[NodeGroup, NodeCost]
    volumes: Mapping[tuple[Account, str], VolumeCost]  # Parts of their account, by storage class.
    items: Mapping[Item, ItemCost]
    fargate: int  # This includes Autopilot.
    unpriced: Sequence[UnpricedRow]
    no_node_rates: HourlyRates  # What pods with no known node paid.
    doubtful_types: Sequence[str]  # The instance types whose nodes differ, and yet take the same price.
    # The time of the nodes that have no price, and so share an invoice by their size.
    node_hours_by_weight: float
    daily_lines: Sequence[DailyLine] = ()

    @property
    def has_cost(self) -> bool:
        """Whether there is a statement. A fixed cost makes none for a cluster whose nodes all lack a price."""
        costs = [node.cost for node in self.nodes.values()]
        is_empty = not costs and not self.accounts
        has_items = any(item.name or (is_empty and cost) for item, (cost, _) in self.items.items())
        direct_costs = (direct.cost for direct in self.accounts.values())
        return has_items or any(cost is not None for cost in chain(costs, direct_costs))

    @property
    def basis(self) -> CostBasis | None:
        """What all of the costs rest on."""
        return combine_bases(shares.basis for shares in self.teams.values())

    def in_cents(self) -> RoundedCosts:
        """Round the costs that are known. A team's accounts count as one, which `CostAllocation` splits."""
        by_team: dict[str, int] = defaultdict(int)
        for account, direct in self.accounts.items():
            if direct.cost is not None:
                by_team[account.team] += direct.cost
        exact = ExactCosts(
            fargate=self.fargate,
            items={item: cost for item, (cost, _) in self.items.items()},
            volumes={key: volume.cost for key, volume in self.volumes.items() if volume.cost is not None},
            nodes={group: node.cost for group, node in self.nodes.items() if node.cost is not None},
            accounts={_all_accounts(team): cost for team, cost in by_team.items()},
            shared={team: shares.shared for team, shares in self.teams.items() if shares.shared is not None},
            idle={team: shares.idle for team, shares in self.teams.items() if shares.idle is not None},
        )
        return round_to_cents(exact)


class UsageSamples(NamedTuple):
    """Real usage in millicores and MiB. The peaks are maxima over snapshots, and the rest are sums."""

    sample_count: int
    cpu_used: float
    cpu_compared: float
    cpu_requested: float
    cpu_peak: float
    memory_used: float
    memory_compared: float
    memory_requested: float
    memory_peak: float


class ListedRun(NamedTuple):
    namespace: str
    workload: str
    name: str
    run_id: str
    state: str
    started_at: int
    ended_at: int
    attempt: int | None
    retried: bool | None


class UsageDetails(NamedTuple):
    """What a period's rows show beside hours and cost. Runs are keyed by their id in the history."""

    measured_snapshots: int
    samples: Mapping[Account, UsageSamples]
    runs: Mapping[int, ListedRun]
    run_samples: Mapping[int, UsageSamples]
    outcomes: Mapping[int, RunOutcome]


class LineItem(Struct, frozen=True, gc=False):
    """The part of an account that belongs to one listed run, or to no run."""

    account: Account
    run: int | None
    hours: Hours
    cents: int | None
    fully_priced: bool
    basis: CostBasis | None


class CostAllocation:
    """One cluster's period in cents. `previous` is its period before, if the history covers that."""

    def __init__(
        self, head: PeriodRow, usage: ClusterUsage, details: UsageDetails, previous: ClusterUsage | None
    ) -> None:
        self.head = structs.asdict(head)
        self.usage, self.details, self.previous = usage, details, previous
        self.cents = usage.in_cents()
        self.items = pack(self._line_items())  # They are sorted by account.
        self.items_by_run = group_by(
            (item for item in self.items if item.run is not None), lambda item: item.run
        )

    def cells(self, cents: int | None, fully_priced: bool, basis: CostBasis | None) -> dict[str, Any]:
        """Return a row's first cells and its cost cells. The latter stay empty without price settings."""
        cells = dict(self.head)
        if pricing := self.usage.pricing:
            cells.update(currency=pricing.currency, cost=as_money(cents), fully_priced=fully_priced)
            cells["cost_basis"] = None if cents is None else basis
        return cells

    def sum_items(self, items: Sequence[LineItem]) -> dict[str, Any]:
        """Return the first cells, the cost cells and the hours of a row that adds up these items."""
        if not items:
            return self.cells(None, True, None) | {"hours": Hours()}
        total = combine_items(items)
        cells = self.cells(total.cents, total.fully_priced, total.basis)
        cells["hours"] = total.hours
        return cells

    def totals_by(self, key: Callable[[Account], K]) -> dict[K, LineItem]:
        """Add up the items of the accounts that have the same key."""
        return fold_by(self.items, lambda item: key(item.account), combine_items)

    def samples_by(self, key: Callable[[Account], K]) -> dict[K, UsageSamples]:
        """Combine the real usage of the accounts that have the same key."""
        folded = fold_by(
            self.details.samples.items(),
            lambda pair: key(pair[0]),
            lambda pairs: (pairs[0][0], combine_samples([samples for _, samples in pairs])),
        )
        return {group: samples for group, (_, samples) in folded.items()}

    def _line_items(self) -> Iterator[LineItem]:
        """Share each team's direct cost out over its accounts, and each account's over its items."""
        accounts = self.usage.accounts
        cents = chain.from_iterable(
            apportion_list(
                self.cents.accounts.get(_all_accounts(team), 0),
                [direct.cost for _, direct in pairs if direct.cost is not None],
            )
            for team, pairs in groupby(accounts.items(), key=lambda pair: pair[0].team)
        )
        for account, direct in accounts.items():
            yield from self._split_account(account, direct, 0 if direct.cost is None else next(cents))

    def _split_account(self, account: Account, direct: DirectCost, total: int) -> list[LineItem]:
        """Return an item for each of the account's listed runs, and one for the rest if anything is left."""
        runs, listed = self.usage.runs.get(account, {}), self.details.runs
        run_ids = sorted(runs.keys() & listed.keys(), key=lambda run: (listed[run].name, listed[run].run_id))
        parts: dict[int | None, DirectCost] = {run: runs[run] for run in run_ids}
        if rest := _subtract_runs(direct, list(parts.values())):
            parts[None] = rest
        costs = {run: part.cost for run, part in parts.items() if part.cost is not None}
        cents = apportion(total, costs) if len(costs) > 1 else dict.fromkeys(costs, total)
        return [
            LineItem(account, run, part.hours, cents.get(run), part.fully_priced, part.basis)
            for run, part in parts.items()
        ]


def combine_items(items: Sequence[LineItem]) -> LineItem:
    """Add items up, under the account of the first."""
    if len(items) == 1:  # Nearly every run and workload has one item, and a month can have 100,000 of them.
        return items[0]
    known = [item.cents for item in items if item.cents is not None]
    return LineItem(
        account=items[0].account,
        run=None,
        hours=total_hours(item.hours for item in items),
        cents=sum(known) if known else None,
        fully_priced=all(item.fully_priced for item in items),
        basis=combine_bases(item.basis for item in items if item.cents is not None),
    )


def efficiency_cells(samples: UsageSamples | None) -> dict[str, Any]:
    """Return a row's efficiency cells, which stay empty without metrics."""
    if samples is None:
        return {}
    return {
        "cpu_efficiency": fraction_or_none(samples.cpu_compared, samples.cpu_requested),
        "memory_efficiency": fraction_or_none(samples.memory_compared, samples.memory_requested),
    }


def main_team(items: Sequence[LineItem]) -> str:
    """Return the team that has the most core-hours among the items."""
    if len(items) == 1:
        return items[0].account.team
    teams = group_by(items, lambda item: item.account.team)
    return max(teams, key=lambda team: sum(item.hours.cpu_core_hours for item in teams[team]))


def _all_accounts(team: str) -> Account:
    return Account(team, "", "", "")


def _subtract_runs(account: DirectCost, runs: Sequence[DirectCost]) -> DirectCost | None:
    """Return what is left of an account beside its runs, or None if that is only rounding noise."""
    hours, cost = account.hours, account.cost
    if runs:
        in_runs = total_hours(run.hours for run in runs)
        known = {name: value for name, value in structs.asdict(hours).items() if value is not None}
        rest = {name: value - getattr(in_runs, name) for name, value in known.items()}
        rest = {name: value if value > _NOISE_HOURS else 0 for name, value in rest.items()}
        hours = structs.replace(hours, **rest)
        if cost is not None:
            cost = max(cost - sum(run.cost or 0 for run in runs), 0)
        if not any(rest.values()) and (cost or 0) <= len(runs):  # Each run can be off by a microcent.
            return None
    return DirectCost(
        hours, cost if cost or account.fully_priced else None, account.fully_priced, account.basis
    )


def combine_samples(parts: Sequence[UsageSamples]) -> UsageSamples:
    """Add the sums up, and take the highest of the peaks."""
    if len(parts) == 1:
        return parts[0]
    columns = zip(UsageSamples._fields, zip(*parts, strict=True), strict=True)
    return UsageSamples._make(
        max(values) if name.endswith("_peak") else sum(values) for name, values in columns
    )
