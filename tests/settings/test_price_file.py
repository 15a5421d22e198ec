import csv
import io
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from report.settings.price_file import parse_prices

PLAIN = (
    "instance_type,capacity_type,hourly,valid_from\nm5.large,on-demand,0.096,\ng5.2xlarge,,1.212,2026-03-25\n"
)
EXPECTED = [("m5.large", "on-demand", None, 0.096), ("g5.2xlarge", "", date(2026, 3, 25), 1.212)]
GERMAN = (
    "Preise 2026;;;\r\n;;;\r\nInstance Type;Capacity Type;Price (€/h);Valid From\r\n"
    "M5.Large;ON_DEMAND;0,096 €;\r\ng5.2xlarge;;1,212\xa0€;25.03.2026\r\n;;;\r\nTotal;;1,308;\r\n"
)
SAVED = {
    "plain": PLAIN.encode(),
    "with a BOM": PLAIN.encode("utf-8-sig"),
    "old Mac line ends": PLAIN.replace("\n", "\r").encode(),
    "Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a BOM": PLAIN.encode("utf-16-be"),
    "UTF-16 that is cut off in its last character": (PLAIN + "# end").encode("utf-16")[:-1],
    "a byte that Windows-1252 lacks": GERMAN.encode("cp1252") + b"# \x81",
    "German Excel": GERMAN.encode("cp1252"),
    "a separator line": ("sep=;\n" + GERMAN).encode(),
    "American dates": PLAIN.replace("2026-03-25", "3/25/2026 12:00 AM").encode(),
    "month names": PLAIN.replace("2026-03-25", '"Mar 25, 2026"').encode(),
    "quoted commas": PLAIN.replace("0.096", '"0,096"').replace("1.212", '"EUR 1,212"').encode(),
    "two sheets in a row": (PLAIN + "# more\n" + PLAIN).encode(),
    "other columns": b"note,price,from,instance,capacity\nx,9.6E-2,,m5.large,On Demand\n,1.212,2026/3/25,g5.2xlarge",
}


def read(content):
    prices = parse_prices(content if isinstance(content, bytes) else content.encode(), currency="EUR")
    return [price[1:5] for price in prices]


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_each_way_of_saving_gives_the_same_prices(content):
    assert read(content) == EXPECTED


REJECTED = {
    "instance_type;hourly\nm5;1,212": "line 2: '1,212' could be 1.212 or 1212; write 1,2120 or 1212",
    "instance_type;hourly\nm5;1.212": "line 2: '1.212' could be",
    "instance_type;hourly\na;0,5\nb;0.5\nc;1,212": "line 4: '1,212' could be",
    "instance_type,hourly,notes\nm5,0,096": "line 2: '0,096' could be one price or two cells",
    "instance_type,hourly\nm5,$0.096": r"line 2: '\$0.096' is not in EUR",
    "instance_type,hourly,currency\nm5,1,USD": "line 2: 'USD' is not in EUR",
    "instance_type,price (USD)\nm5,1": "line 1: .* is not in EUR",
    "instance_type,price (per month)\nm5,1": "line 1: .* is not the price of one hour",
    "instance_type,price,spot price\nm5,1,0.3": "line 1: the column 'spot price' is not understood",
    "instance_type,price,market\nm5,1,Spot": "line 1: the column 'market' holds capacity types",
    "Prices in USD\ninstance_type,price\nm5,1": "line 1: 'Prices in USD' is not in EUR",
    "Cost per month\ninstance_type,price\nm5,1": "line 1: .* is not about the price of one hour",
    "instance_type,price,hourly\nm5,1,2": "line 1: .* both give hourly",
    "instance_type,hourly\nm5,-1": "line 2: '-1' is not a price",
    "instance_type,hourly\nm5,": "line 2: '' is not a price",
    "instance_type,hourly\nm5,nan": "line 2: 'nan' is not a price",
    "instance_type,hourly\nm5,1e99": "line 2: .* is above",
    "instance_type,hourly\n,1.5": "line 2: '' is not an instance type",
    "instance_type,hourly\nm5,1\n\nM5,2": "line 4: m5 has another price in line 2",
    "instance_type,hourly,capacity_type\nm5,1,cheap": "line 2: 'cheap' is not a capacity type",
    "instance_type,hourly,valid_from\nm5,1,01/02/2026": "line 2: '01/02/2026' could be 2026-01-02 or 2026-02-01",
    "instance_type,hourly,valid_from\nm5,1.5,46082": "line 2: '46082' is not a day",
    "instance_type,hourly\n": "line 1: no prices follow",
    "m5,1\n": "no line names the columns",
    '"Version","v1"\nSKU,Unit,PricePerUnit,Instance Type\nA,Hrs,0.1,m5': (
        "line 2 is closest, but it has 'SKU', 'Unit', 'PricePerUnit', 'Instance Type', and none of these is hourly"
    ),
    "Node;Price\nm5;1": "it has 'Node', 'Price', and none of these is instance_type",
    "instance_type,price (cents)\nm5,1": "line 1: .* is not the price of one hour",
    "instance_type,price (100 hours)\nm5,1": "line 1: .* is not the price of one hour",
    "instance_type,price,unit\nm5,1.5,1 GB/Month": "line 2: the unit '1 GB/Month' is not a length of time",
    "instance_type,price,unit\nm4,1.5,h\nm5,1.5,": "line 3: the unit '' is not a length of time",
    "instance_type,price,unit\nm5,1.5,USD/h": "line 2: 'USD/h' is not in EUR",
    "instance_type,hourly,unit\nm5,1.5,month": "line 2: .* is for an hour, but its unit is 'month'",
    "instance_type,price,billed\nm5,1.5,Monthly": "line 1: the column 'billed' holds lengths of time",
    "API Name,On Demand\nm5,€70.08 monthly": "line 2: .* is not a price",
    "API Name,On Demand\nm5,unavailable": "line 1: no prices follow",
    "instance_type,hourly,os\nm5,1.4,\nm5,1.5,BeOS": "line 3: 'BeOS' is not an operating system",
    "instance_type,hourly,pool\n,1.5,": "line 2: '' is not an instance type",
    "": "no line names the columns",
    "PK\x03\x04": "it is a workbook",
}


@pytest.mark.parametrize(("content", "message"), REJECTED.items(), ids=REJECTED.values())
def test_an_invalid_or_ambiguous_file_is_rejected_with_its_line(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("price", "unit"),
    [("70.08", "1/Month"), ("9.60", "100 Hours"), ("0.096", "Hrs"), ("0.096", "€/h"), ("2.304", "per day")],
)
def test_a_unit_column_converts_to_the_price_of_an_hour(price, unit):
    assert read(f"Instance Type,Price,Unit of Measure\nm5,{price},{unit}") == [("m5", "", None, 0.096)]


def test_a_region_in_the_heading_is_no_unit():
    assert read("Instance Type,Price (eu-central-1)\nm5,0.096") == [("m5", "", None, 0.096)]


def test_a_list_of_instance_types_gives_a_price_for_each_way_to_buy():
    export = (
        "Name,API Name,On Demand,Linux Reserved cost,Linux Spot Minimum cost,Linux Spot Average cost,"
        "Windows On Demand cost,RHEL On Demand cost\n"
        "M5 Large,m5.large,$0.0960 hourly,$0.06 hourly,$0.0310 hourly,$0.04 hourly,$0.188 hourly,$0.2 hourly\n"
        "M1 Small,m1.small,unavailable,unavailable,unavailable,unavailable,unavailable,unavailable\n"
    )
    prices = parse_prices(export.encode(), currency="USD")

    assert [(price.instance_type, price.capacity_type, price.os, price.hourly) for price in prices] == [
        ("m5.large", "", "linux", 0.096),
        ("m5.large", "spot", "linux", 0.04),
        ("m5.large", "", "windows", 0.188),
    ]


def test_prices_can_be_keyed_by_pool_zone_and_os_and_can_price_attached_gpus():
    content = (
        "Instance Type,Node Pool,Availability Zone,Operating System,Price,GPU hour\n"
        "n1,,us-a,Linux/UNIX,0.38,2.48\nn1,,,Windows Server,0.75,\n,batch,,,0.2,\n"
    )
    prices = parse_prices(content.encode(), currency="USD")

    assert [(*price.subject[1:], price.hourly, price.gpu_hour) for price in prices] == [
        ("n1", "", "", "us-a", "linux", 0.38, 2.48),
        ("n1", "", "", "", "windows", 0.75, None),
        ("", "", "batch", "", "", 0.2, None),
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("m5,Linux,EU West,web,1.5,9\nc5,Flatcar,eu-west-1a,,2.5,", [("m5", "", "", ""), ("c5", "", "", "")]),
        ("m5,Linux,,,1.5,\nm5,Windows,,,2.5,", [("m5", "", "", "linux"), ("m5", "", "", "windows")]),
        ("any,,,web,1.5,", [("", "web", "", "")]),
    ],
)
def test_a_pool_a_zone_and_a_system_are_keys_only_in_a_file_that_needs_them(rows, expected):
    prices = parse_prices(f"Instance Type,OS,Zone,Pool,Price,Price per GPU\n{rows}".encode(), currency="USD")

    assert [(price.instance_type, price.pool, price.zone, price.os) for price in prices] == expected
    assert {price.gpu_hour for price in prices} == {None}


def test_the_price_columns_heading_beats_a_title():
    [price] = read("Converted from USD per month\ninstance_type,Price (EUR/h),Start\nm5,1.5,2026-04-01")

    assert (str(price[2]), price[3]) == ("2026-04-01", 1.5)


@given(
    amounts=st.lists(st.decimals(0, 9999, places=3).map(Decimal.normalize), min_size=1, max_size=4),
    style=st.sampled_from([",.", ";,", "\t,", ";.", ",,"]),
    grouped=st.booleans(),
    sign=st.sampled_from(["{}", "€{}", "{} €", "EUR {}"]),
)
def test_a_written_price_is_read_as_meant_or_rejected_as_ambiguous(amounts, style, grouped, sign):
    delimiter, mark = style
    marks = str.maketrans(".,", ",." if mark == "," else ".,")
    # Plain CSV has no thousands separators, so there a lone point is a decimal one.
    layout = ",f" if grouped and style != ",," else "f"
    cells = [sign.format(format(amount, layout).translate(marks)) for amount in amounts]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("instance_type", "hourly"), *enumerate(cells)])
    try:
        outcome = [price[3] for price in read(text.getvalue())]
    except ValueError as error:
        outcome = "ambiguous" if "could be" in str(error) else error

    assert outcome in ([float(amount) for amount in amounts], "ambiguous")


@given(
    st.integers(0, len(PLAIN)), st.integers(0, 5), st.binary(max_size=6) | st.text(max_size=4).map(str.encode)
)
def test_a_damaged_file_gives_prices_or_one_clear_error(start, length, damage):
    with suppress(ValueError):
        prices = read(PLAIN.encode()[:start] + damage + PLAIN.encode()[start + length :])
        assert prices
        assert all(0 <= price[3] <= 10**9 for price in prices)
