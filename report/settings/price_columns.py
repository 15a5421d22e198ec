"""Work out what the columns of a price file mean, from their headings."""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

from report.formatting import join_first
from report.settings.money_and_dates import check_currency, find_currencies

# The headings that each column may have, as `normalize_heading` writes them.
_HEADINGS = {
    "instance_type": "instancetype instance type machinetype vmsize nodetype apiname",
    "capacity_type": "capacitytype capacity purchaseoption lifecycle",
    "hourly": "hourly price hourlyprice priceperhour pricehour priceh hourlycost costperhour hourlyrate perhour",
    "valid_from": "validfrom from since validsince effectivefrom effectivedate start startdate",
    "currency": "currency",
    "unit": "unit units unitofmeasure uom per priceunit pricingunit billingunit",
    "pool": "pool nodepool nodegroup",
    "zone": "zone availabilityzone az",
    "os": "os operatingsystem",
    "gpu_hour": "gpuhour",  # A column such as `Price per GPU` is often a part of the price, and not on top of it.
}
COLUMNS = tuple(_HEADINGS)
_COLUMN_BY_HEADING = {heading: column for column, names in _HEADINGS.items() for heading in names.split()}
# Lists of instance types, such as that of instances.vantage.sh, have a price column for each way to buy one.
_OFFER_HEADING = re.compile(
    r"(?P<os>linux|windows)?(?P<offer>ondemand|spotaverage|spotminimum|spot)(cost|price)?"
)
# The same lists have these too. A node's labels cannot tell whether they apply to it.
_OTHER_OFFER_HEADING = re.compile(r".*reserved(cost|price)|.+(ondemand|spot[a-z]*)cost|.*spotinterrupt.*")
# Ignoring a column with such a heading would apply a price where its author meant another.
_SIGNIFICANT_HEADING = re.compile("spot|demand|reserved|valid|until|expir|effective|^enddate$|^date$")
_NOT_HOURLY = re.compile(
    r"month|year|annual|week|day|daily|minute|second|(?<![a-z])(euro)?(cents?|ct)(?![a-z])|¢|1,?000"
    r"|/ ?(mo|yr|d|min|s)\b|\b(?!1 ?h)[0-9]+ ?h(ours?|rs?)?\b"
)


class PriceColumn(NamedTuple):
    """A column of node prices, with the capacity type and operating system that its heading limits them to."""

    index_in_row: int
    capacity_type: str = ""
    os: str = ""


class Layout(NamedTuple):
    """Where a file has each of its columns. One with a column for each way to buy has no `hourly`."""

    columns: dict[str, int]
    prices: list[PriceColumn]


def find_layout(headings: Sequence[str], currency: str) -> Layout:
    """Return the layout of a header that lacks no required column. Check the units and currency that it states."""
    names = [normalize_heading(heading) for heading in headings]
    by_offer = [] if "hourly" in known_columns(headings) else _offer_columns(names)
    columns: dict[str, int] = {}
    for index, (heading, name) in enumerate(zip(headings, names, strict=True)):
        if column := _COLUMN_BY_HEADING.get(name):
            if column in columns:
                earlier = headings[columns[column]]
                raise ValueError(f"{earlier!r} and {heading!r} both give {column}; remove one")
            columns[column] = index
        elif by_offer and (_OFFER_HEADING.fullmatch(name) or _OTHER_OFFER_HEADING.fullmatch(name)):
            continue
        elif _is_significant(name):
            raise ValueError(
                f"the column {heading!r} is not understood; remove it, or use {', '.join(COLUMNS)}"
            )
    if by_offer and "capacity_type" in columns:
        both = f"{headings[columns['capacity_type']]!r} and {headings[by_offer[0].index_in_row]!r}"
        raise ValueError(f"{both} both give capacity_type; head the prices `hourly`")
    layout = Layout(columns, by_offer or [PriceColumn(columns["hourly"])])
    for index in money_columns(layout):
        _check_price_heading(headings[index], currency)
    return layout


def money_columns(layout: Layout) -> list[int]:
    """Return the index of every column that holds amounts of money."""
    per_gpu = [layout.columns["gpu_hour"]] if "gpu_hour" in layout.columns else []
    return [*(column.index_in_row for column in layout.prices), *per_gpu]


def known_columns(headings: Sequence[str]) -> set[str]:
    """Return the columns that the headings name."""
    return {column for heading in headings if (column := _COLUMN_BY_HEADING.get(normalize_heading(heading)))}


def missing_columns(headings: Sequence[str]) -> list[str]:
    """Return the required columns that the headings lack."""
    columns = known_columns(headings)
    has_prices = "hourly" in columns or _offer_columns([normalize_heading(heading) for heading in headings])
    required = {"instance_type": columns & {"instance_type", "pool"}, "hourly": has_prices}
    return [column for column, is_present in required.items() if not is_present]


def describe_incomplete_header(headings: Sequence[str]) -> str:
    """Say which headings were found, and which are missing."""
    found = join_first([repr(heading[:40]) for heading in headings if heading], 25)
    missing = " or ".join(missing_columns(headings))
    return f"it has {found}, and none of these is {missing}"


def normalize_heading(heading: str) -> str:
    """Return a heading's letters without its unit, so that `Price (EUR/h)` and `price_usd` are `price`."""
    words = re.findall("[a-z]+", re.sub(r"[(\[].*", "", heading.lower()))
    return "".join(word for word in words if word != "in" and not find_currencies(word))


def _offer_columns(names: Sequence[str]) -> list[PriceColumn]:
    """Return the on-demand and spot columns, if there is an on-demand one. An average beats a minimum."""
    matches = {index: match for index, name in enumerate(names) if (match := _OFFER_HEADING.fullmatch(name))}
    if not any(match["offer"] == "ondemand" for match in matches.values()):
        return []
    default_os = "linux" if any(match["os"] == "windows" for match in matches.values()) else ""
    with_average = {match["os"] for match in matches.values() if match["offer"] == "spotaverage"}
    # An on-demand price is for any capacity type, since most nodes that are not spot have no label to say so.
    return [
        PriceColumn(
            index,
            capacity_type="" if match["offer"] == "ondemand" else "spot",
            os="windows" if match["os"] == "windows" else default_os,
        )
        for index, match in matches.items()
        if match["offer"] != "spotminimum" or match["os"] not in with_average
    ]


def _check_price_heading(heading: str, currency: str) -> None:
    if _NOT_HOURLY.search(heading.lower()):
        raise ValueError(f"{heading!r} is not the price of one hour; give that, in {currency}")
    for sign in find_currencies(heading):
        check_currency(sign, currency, heading)


def _is_significant(heading: str) -> bool:
    is_misspelled = difflib.get_close_matches(heading, ("capacitytype", "validfrom"), cutoff=0.8)
    return bool(is_misspelled or _SIGNIFICANT_HEADING.search(heading))
