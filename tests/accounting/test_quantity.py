from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from report.accounting.quantity import NANO, QuantityError, parse_amount, parse_nanos, to_scheduler_units

SUFFIXES = {
    "": 1,
    **{
        suffix: Fraction(10) ** power
        for suffix, power in zip("numkMGTPE", (-9, -6, -3, 3, 6, 9, 12, 15, 18), strict=True)
    },
    **{f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", start=1)},
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3145728e3", 3_145_728_000),
        ("1E3", 1000),
        ("1E", 10**18),
        ("1e-3", "0.001"),
        ("1e+3", 1000),
        ("608u", "0.000608"),
        ("5n", "0.000000005"),
        ("192k", 192_000),
        ("1900m", "1.9"),
        (".5", "0.5"),
        ("5.", 5),
        ("007", 7),
        ("+1", 1),
        ("-1.5", "-1.5"),
        (" 2Gi ", 2 * 1024**3),
        ("1.1Gi", "1181116006.4"),
        ("1181116006400m", "1181116006.4"),
        ("Gi", 0),
        ("m", 0),
        (".", 0),
        ("9Ei", 2**63 - 1),
        ("100E", 10**20),
        ("0.0000000001", "0.000000001"),
        ("-0.0000000001", "-0.000000001"),
        (2, 2),
        (0.1, "0.1"),
        (1e-7, "0.0000001"),
        (129e6, 129_000_000),
    ],
)
def test_the_whole_grammar_is_read_exactly(text, value):
    assert Fraction(parse_nanos(text), NANO) == Fraction(value)


@pytest.mark.parametrize(
    "text",
    [
        "1K",
        "1ki",
        "1MB",
        "1 Gi",
        "1e1.5",
        "1e3Mi",
        "1_000",
        "0x10",
        "NaN",
        "",
        " ",
        "1e",
        "--1",
        "1,5",
        "\u0661",
        True,
        float("inf"),
    ],
)
def test_what_kubernetes_refuses_is_rejected(text):
    with pytest.raises(QuantityError):
        parse_nanos(text)


@pytest.mark.parametrize("text", ["1e999999999", "1e-999999999", "9" * 100_000], ids=["huge", "tiny", "long"])
def test_a_quantity_beyond_the_limits_is_rejected_without_being_computed(text):
    with pytest.raises(QuantityError, match=r"beyond|longer"):
        parse_nanos(text)


def test_a_negative_amount_is_rejected_with_its_resources_name():
    with pytest.raises(QuantityError, match="memory: -1Gi is negative"):
        parse_amount("memory", "-1Gi")


def test_an_amount_beyond_64_bits_is_rejected():
    with pytest.raises(QuantityError, match="64 bits"):
        to_scheduler_units("memory", parse_nanos("100E"))


@given(st.integers(0, 10**12), st.integers(0, 12), st.sampled_from(sorted(SUFFIXES)))
def test_any_quantity_is_its_exact_value_rounded_up_to_a_nano(digits, places, suffix):
    whole, decimals = divmod(digits, 10**places)
    text = f"{whole}.{decimals:0{places}d}" if places else str(digits)
    exact = Fraction(digits, 10**places) * SUFFIXES[suffix]
    if suffix.endswith("i"):
        exact = min(exact, 2**63 - 1)

    assert 0 <= parse_nanos(text + suffix) - exact * NANO < 1


@given(st.text("0123456789.+-eEimkKMG _\n", max_size=12) | st.text(max_size=8))
def test_any_text_is_a_quantity_or_a_clear_error(text):
    try:
        outcome = parse_nanos(text)
    except QuantityError as error:
        outcome = str(error)
    assert isinstance(outcome, int) or repr(text.strip()) in outcome


@given(st.integers(0, 10**14), st.sampled_from(sorted(SUFFIXES)))
def test_a_whole_number_is_the_same_with_and_without_a_decimal_point(number, suffix):
    assert parse_nanos(f"{number}{suffix}") == parse_nanos(f"{number}.0{suffix}")
