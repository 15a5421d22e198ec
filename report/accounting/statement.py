"""Rounding that loses no cent. Exact amounts are whole numbers of grains, a millionth of a cent each.

One cluster's period: exact costs, and the same in cents that add up.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct

from report.accounting.prices import PricingConfig
from report.accounting.team_rules import SHARED

K = TypeVar("K")

MICROCENTS_PER_CENT = 10**6


def to_microcents(amount: float) -> int:
    return max(round(amount * 100 * MICROCENTS_PER_CENT), 0)


def nearest_cent(amount: int) -> int:
    return (amount + MICROCENTS_PER_CENT // 2) // MICROCENTS_PER_CENT


def apportion(cents: int, amounts: Mapping[K, int]) -> dict[K, int]:
    """Round each amount up or down so that they add up to `cents`. The largest remainders go up.

    Among equal ones the first does. If no such rounding exists, the amounts are scaled to `cents` first.
    """
    parts = {key: divmod(amount, MICROCENTS_PER_CENT) for key, amount in amounts.items()}
    left = cents - sum(whole for whole, _ in parts.values())
    if not 0 <= left <= sum(rest > 0 for _, rest in parts.values()):
        weights = amounts if any(amounts.values()) else dict.fromkeys(amounts, 1)
        total = sum(weights.values())
        parts = {key: divmod(weight * cents, total) for key, weight in weights.items()}
        left = cents - sum(whole for whole, _ in parts.values())
    raised = set(sorted(parts, key=lambda key: -parts[key][1])[:left])
    return {key: whole + (key in raised) for key, (whole, _) in parts.items()}


def as_money(cents: int | None) -> float | None:
    """The nearest double, which prints as exactly these cents."""
    return None if cents is None else cents / 100


class Account(NamedTuple):
    team: str
    namespace: str
    workload_kind: str
    workload: str


class CostEntry(Struct, frozen=True, gc=False):
    hours: tuple[float, ...]
    cost: int | None  # In grains, of the part that has a price.
    fully_priced: bool


class Line(Struct, frozen=True, gc=False):
    """A team's shares in grains. They are None where nothing of the team's has a price."""

    shared: int | None
    idle: int | None
    fully_priced: bool


NodeClass = tuple[str | None, str | None, str | None]  # Pool, instance type and capacity type.


class Unpriced(Struct, frozen=True):
    kind: str
    instance_type: str | None
    capacity_type: str | None
    node_hours: float | None
    cpu_core_hours: float


class ExactCosts(Struct, frozen=True, kw_only=True):
    """Every mapping is sorted, which makes rounding repeatable."""

    terms: PricingConfig | None
    accounts: Mapping[Account, CostEntry]
    runs: Mapping[Account, Mapping[int, CostEntry]]  # Parts of their account, by the run's id in the history.
    lines: Mapping[str, Line]
    nodes: Mapping[
        NodeClass, CostEntry
    ]  # Their hours are node-hours, the estimated part, and allocatable hours.
    fargate: int
    fixed: int
    unpriced: Sequence[Unpriced]
    no_node_rates: tuple[float | None, ...] | None  # What pods without a node paid an hour for each resource.

    @property
    def has_cost(self) -> bool:
        """A fixed cost alone is no statement of a cluster whose every node lacks a price."""
        entries = (*self.nodes.values(), *self.accounts.values())
        return any(entry.cost is not None for entry in entries) or (self.fixed > 0 and not entries)


class RoundedCosts(Struct, frozen=True, kw_only=True):
    """Whatever has no price is absent from the mappings."""

    total: int
    fargate: int
    fixed: int
    nodes: Mapping[NodeClass, int]
    accounts: Mapping[Account, int]
    direct: Mapping[str, int]
    shared: Mapping[str, int]
    idle: Mapping[str, int]

    def of_team(self, team: str) -> int | None:
        return self.direct.get(team, 0) + self.shared[team] + self.idle[team] if team in self.shared else None


def round_to_cents(ledger: ExactCosts) -> RoundedCosts:
    """The total is rounded once. Each level then shares out the cents of the one above."""
    nodes = {key: entry.cost for key, entry in ledger.nodes.items() if entry.cost is not None}
    accounts: dict[str, dict[Account, int]] = {}
    for account, entry in ledger.accounts.items():
        if entry.cost is not None:
            accounts.setdefault(account.team, {})[account] = entry.cost
    direct = {team: sum(costs.values()) for team, costs in accounts.items()}
    of_shared = direct.pop(SHARED, 0)
    shared = {team: line.shared for team, line in ledger.lines.items() if line.shared is not None}
    idle = {team: line.idle for team, line in ledger.lines.items() if line.idle is not None}

    bought = {"nodes": sum(nodes.values()), "fargate": ledger.fargate, "fixed": ledger.fixed}
    total = nearest_cent(sum(bought.values()))
    sources = apportion(total, bought)
    used = {"direct": sum(direct.values()), "shared": of_shared, "idle": sum(idle.values())}
    uses = apportion(total - sources["fixed"], used)
    by_team = apportion(uses["direct"], direct)
    to_share_out = by_team | {SHARED: uses["shared"]}
    return RoundedCosts(
        total=total,
        fargate=sources["fargate"],
        fixed=sources["fixed"],
        nodes=apportion(sources["nodes"], nodes),
        accounts={
            account: cents
            for team, costs in accounts.items()
            for account, cents in apportion(to_share_out[team], costs).items()
        },
        direct=by_team,
        shared=apportion(uses["shared"] + sources["fixed"], shared),
        idle=apportion(uses["idle"], idle),
    )
