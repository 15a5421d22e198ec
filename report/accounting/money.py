"""Rounding that loses no cent. Exact amounts are whole numbers of grains, a millionth of a cent each."""

from collections.abc import Mapping
from typing import TypeVar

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
