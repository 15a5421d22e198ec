"""Round one cluster's costs for a period to cents, so that every table of its statement adds up.

Exact amounts are integers in microcents, which are millionths of a cent.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from report.accounting.team_rules import IDLE, SHARED

K = TypeVar("K")

MICROCENTS_PER_CENT = 10**6

# What a cost rests on: the cloud's bill, an invoice, the user's prices, list prices, or several of those.
CostBasis = Literal["bill", "invoice", "prices", "list", "mixed"]


class Account(NamedTuple):
    """What direct cost is charged to: a workload, while it belongs to one team."""

    team: str
    namespace: str
    workload_kind: str
    workload: str


class NodeGroup(NamedTuple):
    """The nodes that share a row of `node_usage.csv`."""

    pool: str | None
    instance_type: str | None
    capacity_type: str | None


class Item(NamedTuple):
    """A named charge or credit of an invoice or a bill. It belongs to a team or to `(shared)`, and to no workload."""

    team: str
    name: str | None


FIXED = Item(SHARED, None)  # The fixed cost is the one item that has no name.


class ExactCosts(Struct, frozen=True, kw_only=True):
    """Costs in microcents. The mappings leave out what has no price, and their order breaks ties in rounding."""

    fargate: int
    nodes: Mapping[NodeGroup, int]
    volumes: Mapping[tuple[Account, str], int]  # By account and storage class. The accounts include them.
    items: Mapping[Item, int]
    accounts: Mapping[Account, int]
    shared: Mapping[str, int]  # This and `idle` are by team.
    idle: Mapping[str, int]


class RoundedCosts(ExactCosts, frozen=True, kw_only=True):
    """The same costs in cents, with their total and each team's direct cost."""

    total: int
    direct: Mapping[str, int]

    @property
    def fixed(self) -> int:
        return self.items.get(FIXED, 0)

    def team_total(self, team: str) -> int | None:
        """Return the team's direct, shared and idle cost together, or None if none of it has a price."""
        return self.direct.get(team, 0) + self.shared[team] + self.idle[team] if team in self.shared else None


def round_to_cents(exact: ExactCosts) -> RoundedCosts:
    """Round the total once, and then share each level's cents out over the level below it."""
    accounts_by_team: dict[str, dict[Account, int]] = {}
    for account, cost in exact.accounts.items():
        accounts_by_team.setdefault(account.team, {})[account] = cost
    direct = {team: sum(costs.values()) for team, costs in accounts_by_team.items()}
    shared_namespaces = direct.pop(SHARED, 0)

    bought = {"nodes": sum(exact.nodes.values()), "fargate": exact.fargate}
    bought |= {"volumes": sum(exact.volumes.values()), "items": sum(exact.items.values())}
    total = nearest_cent(sum(bought.values()))
    bought_cents = apportion(total, bought)
    item_cents = apportion(bought_cents["items"], exact.items)
    used = {"direct": sum(direct.values()), "shared": shared_namespaces, "idle": sum(exact.idle.values())}
    used_cents = apportion(total - bought_cents["items"], used)
    team_cents = apportion(used_cents["direct"], direct) | {SHARED: used_cents["shared"]}
    account_cents: dict[Account, int] = {}
    for team, costs in accounts_by_team.items():
        account_cents |= apportion(team_cents[team], costs)
    for item, cents in item_cents.items():
        team_cents[item.team] = team_cents.get(item.team, 0) + cents
    shared_cents = team_cents.pop(SHARED)
    return RoundedCosts(
        total=total,
        fargate=bought_cents["fargate"],
        nodes=apportion(bought_cents["nodes"], exact.nodes),
        volumes=apportion(bought_cents["volumes"], exact.volumes),
        items=item_cents,
        accounts=account_cents,
        direct=team_cents,
        shared=apportion(shared_cents, exact.shared),
        idle=apportion(used_cents["idle"], exact.idle),
    )


def apportion(cents: int, amounts: Mapping[K, int]) -> dict[K, int]:
    """Round each amount of microcents up or down to cents, so that the results add up to `cents`.

    The largest remainders go up, and the first among equal ones. If no such rounding exists, the amounts are
    scaled to `cents` first.
    """
    return dict(zip(amounts, apportion_list(cents, list(amounts.values())), strict=True))


def apportion_list(cents: int, amounts: Sequence[int]) -> list[int]:
    """Do what `apportion` does, in a fraction of the memory. One team can have half a million workloads."""
    unit = MICROCENTS_PER_CENT
    missing = cents - sum(amount // unit for amount in amounts)
    if not 0 <= missing <= sum(amount % unit > 0 for amount in amounts):
        # The difference is shared out by size, which also works where charges and credits cancel out.
        sizes = list(map(abs, amounts)) if any(amounts) else [1] * len(amounts)
        difference, total = cents * unit - sum(amounts), sum(sizes)
        amounts = [amount * total + difference * size for amount, size in zip(amounts, sizes, strict=True)]
        unit *= total
        missing = cents - sum(amount // unit for amount in amounts)
    rounded = [amount // unit for amount in amounts]
    for index in sorted(range(len(amounts)), key=lambda index: -(amounts[index] % unit))[:missing]:
        rounded[index] += 1
    return rounded


def combine_bases(bases: Iterable[CostBasis | None]) -> CostBasis | None:
    """Return what a sum rests on, from what its parts rest on."""
    known = {basis for basis in bases if basis}
    return "mixed" if len(known) > 1 else next(iter(known), None)


def to_microcents(amount: float) -> int:
    """Convert an amount of money to microcents. Only a credit is negative."""
    return round(amount * 100 * MICROCENTS_PER_CENT)


def nearest_cent(microcents: int) -> int:
    """Round to cents, with half a cent going up."""
    return (microcents + MICROCENTS_PER_CENT // 2) // MICROCENTS_PER_CENT


def as_exact_money(microcents: int) -> float:
    """Convert microcents to the currency's unit, without rounding."""
    return microcents / MICROCENTS_PER_CENT / 100


def as_money(cents: int | None) -> float | None:
    """Return the nearest float, which prints as exactly these cents."""
    return None if cents is None else cents / 100


def round_money(amount: float | None) -> float | None:
    """Round an amount that is no part of a statement to cents. It never comes out as -0."""
    return None if amount is None else round(amount, 2) + 0.0


def statement_order(team: str) -> tuple[bool, bool, str]:
    """Return a key that sorts teams by name, with `(shared)` and `(idle)` last."""
    return team == IDLE, team == SHARED, team


def is_same_amount(first: float, second: float) -> bool:
    """Return whether two amounts of money differ by no more than the cent that rounding can move."""
    return round(abs(first - second), 2) <= 0.01
