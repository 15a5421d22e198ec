"""Rounding to cents loses and invents none."""

from hypothesis import given
from hypothesis import strategies as st

from report.accounting.statement import MICROCENTS_PER_CENT, apportion, nearest_cent, to_microcents

AMOUNTS = st.dictionaries(st.integers(), st.integers(0, 10**15), min_size=1)


@given(AMOUNTS)
def test_rounded_parts_add_up_and_each_is_within_a_cent(amounts):
    total = nearest_cent(sum(amounts.values()))
    cents = apportion(total, amounts)

    assert sum(cents.values()) == total
    assert all(
        abs(cents[key] * MICROCENTS_PER_CENT - amount) < MICROCENTS_PER_CENT
        for key, amount in amounts.items()
    )


@given(AMOUNTS, st.integers(0, 10**9))
def test_any_total_is_shared_out_exactly(amounts, total):
    cents = apportion(total, amounts)

    assert sum(cents.values()) == total
    assert min(cents.values()) >= 0


def test_the_largest_remainder_goes_up_and_then_the_first():
    amounts = {
        "a": to_microcents(0.333),
        "b": to_microcents(0.333),
        "c": to_microcents(0.334),
        "d": to_microcents(0.008),
    }

    assert apportion(101, amounts) == {"a": 33, "b": 33, "c": 34, "d": 1}
    assert apportion(1, {"a": to_microcents(0.005), "b": to_microcents(0.005)}) == {"a": 1, "b": 0}
