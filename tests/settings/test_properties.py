"""Property tests: any price file or config file is either read correctly or rejected in one line."""

import csv
import io
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from report.errors import ConfigError
from report.settings.load import load_settings
from report.settings.money_and_dates import MAX_AMOUNT
from report.settings.price_file import parse_prices

pytestmark = pytest.mark.slow

PRICES = (
    b'instance_type,capacity_type,hourly,valid_from\nm5.large,spot,0.0960,2026-03-01\nc5.large,,"1,200.50",\n'
)
SETTINGS = b"""interval: 5m
clusters: [east, &w {name: west, eks_cluster: prod}]
currency: USD
rates: {core_hour: 0.04, gib_hour: 0.005, valid_from: 2026-03-01}
team_aliases:
  - {alias: ml, team: research}
keep_samples_days: 7
spark_run_suffix: '-[0-9]+$'
"""
PIECES = [
    b"",
    *(bytes([byte]) for byte in b"\0\n\r\t \"',;:.-*&!?[]{}(e9\xff"),
    b"9" * 30,
    b"<<: ",
    b"\xff\xfe",
]
EDITS = st.lists(st.tuples(st.integers(0, 250), st.integers(0, 8), st.sampled_from(PIECES)), max_size=4)


def damaged(content, edits):
    for start, length, piece in edits:
        content = content[:start] + piece + content[start + length :]
    return content


@given(
    rows=st.dictionaries(
        st.from_regex(r"[a-z][1-9]\.[a-z]{2,6}", fullmatch=True),
        st.tuples(st.integers(0, 10**8), st.dates(date(1971, 1, 1), date(2999, 1, 1))),
        min_size=1,
        max_size=5,
    ),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", ",,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    money=st.sampled_from(["{}", "{} €", "EUR {}"]),
    day=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y"]),
)
def test_any_price_list_reads_the_same_however_it_was_saved(rows, marks, encoding, money, day):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=marks[0])
    writer.writerow(["Instance type", "Hourly", "Valid from"])
    for name, (amount, since) in rows.items():
        writer.writerow(
            [name, money.format(f"{amount // 10**4}{marks[1]}{amount % 10**4:04}"), f"{since:{day}}"]
        )
    prices = parse_prices(text.getvalue().encode(encoding), currency="EUR")
    assert {price.instance_type: (price.hourly, price.valid_from) for price in prices} == {
        name: (amount / 10**4, since) for name, (amount, since) in rows.items()
    }


@given(st.binary() | EDITS.map(lambda edits: damaged(PRICES, edits)))
def test_any_bytes_give_prices_or_a_one_line_error(content):
    try:
        prices, message = parse_prices(content, currency="USD"), None
    except ValueError as error:
        prices, message = [], str(error)
    assert prices or len(message.splitlines()) == 1
    assert all(0 <= price.hourly <= MAX_AMOUNT for price in prices)


@given(edits=EDITS)
def test_any_damage_gives_settings_or_a_one_line_error(tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_bytes(damaged(SETTINGS, edits))
    try:
        outcome = f"{load_settings({'config': path}).interval_seconds:d}"
    except ConfigError as error:
        outcome = str(error)
    assert len(outcome.splitlines()) == 1


@pytest.mark.parametrize("name", ["010", "1.10", "1_000", "12:30", "0x1f"])
def test_a_name_that_looks_like_a_number_keeps_its_spelling(tmp_path, name):
    (tmp_path / "census.yaml").write_text(f"clusters:\n- {name}\nkeep_samples_days: 010")
    settings = load_settings({"config": tmp_path / "census.yaml"})
    assert (settings.clusters[0].name, settings.keep_samples_days) == (name, 10)
