"""What a row of a bill means, in the columns of the Cost and Usage Report (CUR 2.0 or legacy) or of FOCUS.

Every format's first columns are a row's resource, currency, start, end and month. A cell is text, or None.
"""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from report.accounting.periods import as_seconds
from report.formatting import join_first
from report.settings.money_and_dates import parse_money

NO_RESOURCE_IDS = "it has no resource IDs. Create the export again with 'Include resource IDs'"
NULLS = frozenset((None, "", "NULL", "null"))
_AS_DELIVERED = "Give the file as AWS delivered it, and not as a spreadsheet saved it"
_INSTANCE_HOURS = re.compile(r"(Box|Spot|Dedicated)Usage")
_EC2 = re.compile(r"EC2|Elastic\sCompute", re.IGNORECASE)
# These pay for a commitment, or cancel a list price. The rows that use the commitment carry its amortized cost.
_COMMITMENT_TYPES = ("savingsplannegation", "savingsplanupfrontfee", "savingsplanrecurringfee", "rifee")


class Charge(NamedTuple):
    """The amortized cost of one row."""

    cost: float
    is_compute: bool  # It is for an instance's running time, and not for its traffic, licences or the like.
    is_usage: bool = False
    hours: float | None = None  # The running time, if the bill gives it.
    is_net: bool = False  # Discounts have been taken off.
    is_discount: bool = False


class Format(NamedTuple):
    columns: Sequence[str]  # A name that ends in ? is optional.
    # This takes the cells after the first five, and returns None for a row that is no resource's cost.
    charge: Callable[..., Charge | None]


def choose_format(headings: Sequence[str]) -> tuple[Format, list[int | None]]:
    """Return the file's format, and the index of each of that format's columns."""
    indexes = {_normalize(heading): index for index, heading in enumerate(headings)}
    known = (form for form in (_CUR, _FOCUS) if any(_normalize(name) in indexes for name in form.columns[:4]))
    form = next(known, None)
    if form is None:
        found = join_first([repr(heading[:40]) for heading in headings], 5) or "none"
        raise ValueError(
            f"it is neither a Cost and Usage Report nor FOCUS, as its headings are {found}. "
            "Give one of those from AWS or, for any other bill, give each month's total in `invoices`"
        )
    missing = [name for name in form.columns if not name.endswith("?") and _normalize(name) not in indexes]
    if form.columns[0] in missing:
        raise ValueError(NO_RESOURCE_IDS)
    if missing:
        raise ValueError(f"it lacks {', '.join(missing)}. Add that to the export's columns")
    return form, [indexes.get(_normalize(name)) for name in form.columns]


@lru_cache(maxsize=4096)  # A month has few distinct times.
def parse_time(text: str | None) -> int:
    """Parse a time, which is in UTC unless it has an offset."""
    try:
        moment = datetime.fromisoformat((text or "").strip())
    except ValueError:
        moment = None
    if moment is None or not 2000 <= moment.year < 3000:
        raise ValueError(f"{(text or '')[:40]!r} is not a time like 2026-03-01T00:00:00Z. {_AS_DELIVERED}")
    return as_seconds(moment)


def _cur_charge(
    line_type: str | None,
    usage_type: str | None,
    product: str | None,
    quantity: str | None,
    split_from: str | None,
    reservation: str | None,
    *costs: str | None,
) -> Charge | None:
    line_type = (line_type or "").strip().lower()
    if line_type in _COMMITMENT_TYPES or (line_type == "fee" and reservation not in NULLS):
        return None
    # A pod's row in split cost allocation data repeats a part of its node's cost.
    if split_from not in NULLS:
        return None
    first = {"discountedusage": 2, "savingsplancoveredusage": 4}.get(line_type, 0)
    net, gross = costs[first : first + 2]
    if net in NULLS and gross in NULLS:
        column = _CUR.columns[first - len(costs) + 1].rstrip("?")
        raise ValueError(f"a row has no {column}, so its cost is unknown. Add that to the export's columns")
    is_usage, is_discount = line_type.endswith("usage"), line_type.endswith("discount")
    is_hours = _INSTANCE_HOURS.search(usage_type or "") and (product in NULLS or _EC2.search(product or ""))
    return Charge(
        _parse_number(gross if net in NULLS else net),
        is_compute=bool(is_hours) and (is_usage or is_discount),
        is_usage=is_usage,
        hours=None if quantity in NULLS else _parse_number(quantity),
        is_net=is_usage and net not in NULLS,
        is_discount=is_discount,
    )


def _focus_charge(*cells: str | None) -> Charge | None:
    texts = ["" if cell in NULLS else str(cell).strip() for cell in cells]
    cost, category, quantity, charge_class, commitment, service, service_category, usage_type, *units = texts
    unit = next(filter(None, units), "")
    if category.lower() == "purchase" or commitment.lower() == "unused":
        return None
    is_usage = category.lower() == "usage"
    if is_usage and not (usage_type or unit) and service_category.lower() in ("compute", ""):
        raise ValueError(
            "a row has no ConsumedUnit, which tells an instance's hours from its traffic. Add that column"
        )
    if usage_type:
        is_hours = bool(_INSTANCE_HOURS.search(usage_type))
    else:  # Traffic is in the category Compute too, and the hours of EBS optimization are in Storage.
        is_hours = unit.lower() in ("hours", "hour", "hrs") and service_category.lower() in ("compute", "")
    return Charge(
        _parse_number(cost),
        is_compute=is_usage and is_hours and (not service or bool(_EC2.search(service))),
        is_usage=is_usage and not charge_class,  # A correction of an earlier month adds no hours.
        hours=_parse_number(quantity) if quantity else None,
    )


def _parse_number(text: str | None) -> float:
    text = (text or "").strip()
    try:
        number = float(text)
    except ValueError:  # A spreadsheet may have given it a decimal comma, or separated its thousands.
        try:
            number = parse_money(text.removeprefix("-")[:40], decimal_mark=None, currency=None)
        except ValueError:  # Its advice is for those who type prices.
            number = math.nan
        number = -number if text.startswith("-") else number
    if not abs(number) < 1e12:
        raise ValueError(f"{text[:40]!r} is not a number like 0.192. {_AS_DELIVERED}")
    return number


def _normalize(heading: str) -> str:
    """Make the legacy `lineItem/UsageStartDate` the same as `line_item_usage_start_date`."""
    return re.sub(r"[^a-z]", "", heading.lower())


_CUR = Format(
    (
        "line_item_resource_id",
        "line_item_currency_code",
        "line_item_usage_start_date",
        "line_item_usage_end_date",
        "bill_billing_period_start_date?",
        "line_item_line_item_type",
        "line_item_usage_type",
        "line_item_product_code?",
        "line_item_usage_amount?",
        "split_line_item_parent_resource_id?",
        "reservation_reservation_a_r_n?",
        # These are the net and the gross cost of plain usage, of a reservation's, and of a Savings Plan's.
        "line_item_net_unblended_cost?",
        "line_item_unblended_cost",
        "reservation_net_effective_cost?",
        "reservation_effective_cost?",
        "savings_plan_net_savings_plan_effective_cost?",
        "savings_plan_savings_plan_effective_cost?",
    ),
    _cur_charge,
)
_FOCUS = Format(
    (
        "ResourceId",
        "BillingCurrency",
        "ChargePeriodStart",
        "ChargePeriodEnd",
        "BillingPeriodStart?",
        "EffectiveCost",
        "ChargeCategory",
        "ConsumedQuantity?",
        "ChargeClass?",
        "CommitmentDiscountStatus?",
        "ServiceName?",
        "ServiceCategory?",
        "x_UsageType?",
        "ConsumedUnit?",
        "PricingUnit?",
    ),
    _focus_charge,
)
