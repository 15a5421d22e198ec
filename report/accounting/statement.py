"""Round one cluster's costs for a period to cents, so that every table of its statement adds up.

Exact amounts are integers in microcents, which are millionths of a cent.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from msgspec import Struct

from report.accounting.team_rules import SHARED

K = TypeVar("K")

MICROCENTS_PER_CENT = 10**6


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


class ExactCosts(Struct, frozen=True, kw_only=True):
    """Costs in microcents. The mappings leave out what has no price, and their order breaks ties in rounding."""

    fargate: int
    fixed: int
    nodes: Mapping[NodeGroup, int]
    accounts: Mapping[Account, int]
    shared: Mapping[str, int]  # This and `idle` are by team.
    idle: Mapping[str, int]


class RoundedCosts(ExactCosts, frozen=True, kw_only=True):
    """The same costs in cents, with their total and each team's direct cost."""

    total: int
    direct: Mapping[str, int]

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

    bought = {"nodes": sum(exact.nodes.values()), "fargate": exact.fargate, "fixed": exact.fixed}
    total = nearest_cent(sum(bought.values()))
    bought_cents = apportion(total, bought)
    used = {"direct": sum(direct.values()), "shared": shared_namespaces, "idle": sum(exact.idle.values())}
    used_cents = apportion(total - bought_cents["fixed"], used)
    direct_cents = apportion(used_cents["direct"], direct)
    team_cents = direct_cents | {SHARED: used_cents["shared"]}
    account_cents: dict[Account, int] = {}
    for team, costs in accounts_by_team.items():
        account_cents |= apportion(team_cents[team], costs)
    return RoundedCosts(
        total=total,
        fargate=bought_cents["fargate"],
        fixed=bought_cents["fixed"],
        nodes=apportion(bought_cents["nodes"], exact.nodes),
        accounts=account_cents,
        direct=direct_cents,
        shared=apportion(used_cents["shared"] + bought_cents["fixed"], exact.shared),
        idle=apportion(used_cents["idle"], exact.idle),
    )


def apportion(cents: int, amounts: Mapping[K, int]) -> dict[K, int]:
    """Round each amount of microcents up or down to cents, so that the results add up to `cents`.

    The largest remainders go up, and the first among equal ones. If no such rounding exists, the amounts are
    scaled to `cents` first.
    """
    parts = {key: divmod(amount, MICROCENTS_PER_CENT) for key, amount in amounts.items()}
    missing = cents - sum(floor for floor, _ in parts.values())
    if not 0 <= missing <= sum(remainder > 0 for _, remainder in parts.values()):
        weights = amounts if any(amounts.values()) else dict.fromkeys(amounts, 1)
        total = sum(weights.values())
        parts = {key: divmod(weight * cents, total) for key, weight in weights.items()}
        missing = cents - sum(floor for floor, _ in parts.values())
    rounded_up = set(sorted(parts, key=lambda key: -parts[key][1])[:missing])
    return {key: floor + (key in rounded_up) for key, (floor, _) in parts.items()}


def to_microcents(amount: float) -> int:
    """Convert an amount of money to microcents. Floating-point noise below 0 becomes 0."""
    return max(round(amount * 100 * MICROCENTS_PER_CENT), 0)


def nearest_cent(microcents: int) -> int:
    """Round to cents, with half a cent going up."""
    return (microcents + MICROCENTS_PER_CENT // 2) // MICROCENTS_PER_CENT


def as_exact_money(microcents: int) -> float:
    """Convert microcents to the currency's unit, without rounding."""
    return microcents / MICROCENTS_PER_CENT / 100


def as_money(cents: int | None) -> float | None:
    """Return the nearest float, which prints as exactly these cents."""
    return None if cents is None else cents / 100
