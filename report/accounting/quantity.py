"""Parse Kubernetes quantities exactly, following pkg/api/resource/quantity.go in apimachinery.

Amounts are integers of nano-units, the finest step that Kubernetes keeps, so sums lose nothing.
"""

import re
from functools import lru_cache

from report.cluster.objects import Quantity

NANO = 10**9
MIB = 2**20
INT64_MAX = 2**63 - 1
MAX_LENGTH = 64
MAX_EXPONENT = 100

_GRAMMAR = re.compile(
    r"(?P<sign>[+-]?)(?P<whole>[0-9]*)(?:\.(?P<decimals>[0-9]*))?"
    r"(?:[eE](?P<exponent>[+-]?[0-9]+)|(?P<binary>[KMGTPE]i)|(?P<decimal>[numkMGTPE]))?"
)
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_POWERS_OF_TWO = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
# Metrics rarely repeat and so miss the cache. They get a fast path: short integers in one of these units.
_NANOS_PER_UNIT = {"n": 1, "u": 10**3, "m": 10**6, "": NANO, "Ki": NANO << 10, "Mi": NANO << 20}
_MAX_SHORT_DIGITS = 12  # This many digits of MiB stay below 2^63, where binary amounts are capped.


class QuantityError(ValueError):
    """An amount that Kubernetes would refuse, or that is too large to store."""


@lru_cache(maxsize=16384, typed=True)
def parse_nanos(quantity: Quantity) -> int:
    """Return nano-units, rounded away from zero. As in Kubernetes, binary amounts are capped at 2^63-1."""
    text = str(quantity).strip()
    number = text.rstrip("numKMi")
    is_short = len(number) <= _MAX_SHORT_DIGITS and number.isascii() and number.isdecimal()
    if is_short and (unit := _NANOS_PER_UNIT.get(text[len(number) :])):
        return int(number) * unit
    if len(text) > MAX_LENGTH:
        raise QuantityError(f"the quantity {text[:20]!r}... is longer than {MAX_LENGTH} characters")
    parts = _GRAMMAR.fullmatch(text)
    if not text or parts is None:
        raise QuantityError(f"{text!r} is not a Kubernetes quantity such as 500m, 2, 1.5Gi or 129e6")
    exponent = int(parts["exponent"] or _POWERS_OF_TEN.get(parts["decimal"], 0))
    if abs(exponent) > MAX_EXPONENT:
        raise QuantityError(f"the exponent of {text!r} is beyond {MAX_EXPONENT}")

    decimals = parts["decimals"] or ""
    digits = int(parts["whole"] + decimals or "0") << _POWERS_OF_TWO.get(parts["binary"], 0)
    scale = 9 + exponent - len(decimals)
    nanos: int = digits * 10**scale if scale >= 0 else _divide_up(digits, 10**-scale)
    if parts["binary"]:
        nanos = min(nanos, INT64_MAX * NANO)
    return -nanos if parts["sign"] == "-" else nanos


def parse_amount(resource: str, quantity: Quantity) -> int:
    """Return the nano-units of a request, limit or capacity, which must not be negative."""
    try:
        nanos = parse_nanos(quantity)
    except QuantityError as error:
        raise QuantityError(f"{resource}: {error}") from None
    if nanos < 0:
        raise QuantityError(f"{resource}: {quantity} is negative")
    return nanos


def to_scheduler_units(resource: str, nanos: int) -> int:
    """Round up to the scheduler's units: millicores for `cpu`, and whole units for everything else."""
    units = _divide_up(nanos, NANO // 1000 if resource == "cpu" else NANO)
    if units > INT64_MAX:
        raise QuantityError(f"{resource}: the amount does not fit in 64 bits")
    return units


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
