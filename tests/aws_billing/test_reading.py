"""From the files of a delivery to its sums, without a history."""

import io
import json
import zipfile
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta
from random import Random
from zoneinfo import ZoneInfo

import msgspec
import pytest

from report.aws_billing.deliveries import find_deliveries
from report.aws_billing.scan import Progress, Scan
from report.errors import BillError
from tests.support.bills import (
    FORMATS,
    HOUR,
    MARCH,
    Charge,
    as_csv,
    as_gzip,
    as_parquet,
    delivery,
    hourly,
    rows_in,
    write_files,
)

CHARGES = [
    *hourly("i-a", MARCH, 2, 0.25),
    *hourly("i-b", MARCH, 2, 0.125, "savings-plan"),
    *hourly("i-c", MARCH, 2, 0.1, "reserved"),
    *hourly("i-d", MARCH, 2, 0.05, "spot"),
    Charge("i-a", MARCH, 0.5, "traffic"),
    Charge("i-a", MARCH, 0.25, "ebs-optimized"),
    Charge("vol-a", MARCH, 0.01, "volume"),
    *hourly("i-theirs", MARCH, 3, 9),
]
SUMS = {
    ("i-a", "compute"): 0.5,
    ("i-b", "compute"): 0.25,
    ("i-c", "compute"): 0.2,
    ("i-d", "compute"): 0.1,
    ("i-a", "other"): 0.75,
    ("vol-a", "volume"): 0.01,
}


def scan(found, progress=None):
    resources = {resource for resource, _ in SUMS}
    return Scan(found, progress or Progress(), resources=resources, zone=ZoneInfo("UTC"), currency="USD")


def sums_of(months):
    sums = Counter()
    for line in (line for month in months for line in month.lines):
        sums[line.resource, line.kind] += line.cost
    return dict(sums)


def read(location):
    return [month for found in find_deliveries(str(location)) for month in scan(found).read()]


@pytest.fixture
def read_file(tmp_path):
    def write_and_read(content):
        write_files({"bill": content}, tmp_path)
        return read(tmp_path / "bill")

    return write_and_read


def as_zip(rows):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bill-1.csv", as_csv(rows))
    return file.getvalue()


def edited(form, **changes):
    """Return the rows with other values, or without the columns whose value is `...`."""
    rows = (row | changes for row in rows_in(form, CHARGES))
    return [{name: value for name, value in row.items() if value is not ...} for row in rows]


@pytest.mark.parametrize("encode", [as_csv, as_gzip, as_zip, as_parquet])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_and_kind_of_file_gives_the_amortized_net_cost_of_our_resources(read_file, form, encode):
    [month] = read_file(encode(rows_in(form, CHARGES)))
    assert sums_of([month]) == pytest.approx(SUMS)
    assert (month.start, month.reach) == (MARCH.timestamp(), (MARCH + 3 * HOUR).timestamp())
    assert {line.seconds for line in month.lines if line.kind == "compute"} == {7200}


def test_without_net_columns_the_rows_of_discounts_count(read_file):
    net = [name for name in rows_in("cur2", CHARGES)[0] if "_net_" in name]
    assert sums_of(read_file(as_csv(edited("cur2", **dict.fromkeys(net, ...))))) == pytest.approx(SUMS)


def test_without_discounts_the_net_columns_are_empty(read_file):
    assert sums_of(read_file(as_parquet(rows_in("cur2", CHARGES, discount=0)))) == pytest.approx(SUMS)


def test_a_licence_under_the_instances_arn_is_not_compute(read_file):
    arn = "arn:aws:ec2:eu-west-1:1:instance/i-a"
    [row] = rows_in("focus", [Charge(arn, MARCH, 2)])
    assert sums_of(read_file(as_csv([row | {"ServiceName": "Hardened image"}]))) == {("i-a", "other"): 2}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Bill for March\n\n" + text.replace(",", ";") + ";;\n\n",
        lambda text: text.replace(",", ";").replace(".", ",").replace(" ", "\xa0"),
        lambda text: text.upper().rstrip(),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",,", ",NULL,").replace("T0", " 0").replace(":00Z", ":00.000"),
    ],
)
def test_a_file_that_was_saved_again_gives_the_same(read_file, resave):
    assert sums_of(read_file(resave(as_csv(rows_in("focus", CHARGES)).decode()).encode())) == pytest.approx(
        SUMS
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (edited("cur2", line_item_resource_id=...), "no resource IDs. Create the export again"),
        (edited("focus", ResourceId=None), "no resource IDs. Create the export again"),
        (edited("focus", BillingCurrency="EUR"), "it is in EUR, but costs are in USD"),
        (edited("focus", ResourceId="/subscriptions/1/vm"), "not from AWS.*`invoices`"),
        (edited("focus", EffectiveCost=...), "it lacks EffectiveCost"),
        (edited("focus", ConsumedUnit=...), "a row has no ConsumedUnit"),
        (edited("focus", EffectiveCost="NaN"), "'NaN' is not a number"),
        (edited("focus", EffectiveCost="$1.0"), "is not a number like 0.192. Give the file as AWS"),
        (edited("focus", ChargePeriodEnd="3/1/2026 1:00"), "'3/1/2026 1:00' is not a time"),
        (
            edited("cur2", reservation_effective_cost=..., reservation_net_effective_cost=...),
            "a row has no reservation_effective_cost",
        ),
        ([{"Date": "2026-03-01", "Cost": 1}], "headings are 'Date', 'Cost'.*`invoices`"),
    ],
)
def test_a_bill_that_cannot_be_used_says_why(read_file, rows, message):
    with pytest.raises(BillError, match=message):
        read_file(as_csv(rows))


@pytest.mark.parametrize("encode", [as_csv, as_gzip, as_zip, as_parquet])
def test_a_file_that_is_cut_short_is_refused(read_file, encode):
    with pytest.raises(BillError, match="cut short"):
        read_file(encode(rows_in("cur2", CHARGES))[:-12])


def test_a_plain_file_that_is_cut_between_two_rows_is_refused(tmp_path):
    rows = rows_in("focus", hourly("i-a", MARCH, 24 * 8, 1))
    Random(1).shuffle(rows)
    write_files({"whole.csv": as_csv(rows), "cut.csv": as_csv(rows[:150])}, tmp_path)
    assert sums_of(read(tmp_path / "whole.csv")) == {("i-a", "compute"): 192}
    with pytest.raises(BillError, match="seems to be cut short"):
        read(tmp_path / "cut.csv")


def test_a_fee_on_an_instance_counts_unless_it_buys_a_reservation(read_file):
    [row] = rows_in("legacy", [Charge("i-a", MARCH, 2)], discount=0)
    rows = [
        row | {"lineItem/LineItemType": "Fee", "reservation/ReservationARN": arn} for arn in ("", "arn:r")
    ]
    assert sums_of(read_file(as_csv(rows))) == {("i-a", "other"): 2}


@pytest.mark.parametrize("encode", [as_gzip, as_zip, as_parquet])
@pytest.mark.parametrize("at", [60, -40])
def test_a_file_that_is_damaged_inside_is_refused(read_file, encode, at):
    content = encode(rows_in("cur2", CHARGES))
    with pytest.raises(BillError, match="cut short or damaged"):
        read_file(content[:at] + b"\xff" * 30 + content[at + 30 :])


@pytest.mark.parametrize("form", FORMATS)
def test_only_the_files_of_the_months_manifest_are_read_wherever_the_export_was_copied(tmp_path, form):
    write_files(delivery(form, [replace(charge, cost=1) for charge in CHARGES]), tmp_path)
    [first] = find_deliveries(str(tmp_path))
    write_files(files := delivery(form, CHARGES, run="second"), tmp_path)
    [second] = find_deliveries(str(tmp_path))
    assert (second.name, second.version == first.version) == (first.name, False)
    for location in (tmp_path, tmp_path / "exports/bill", tmp_path / list(files)[-1]):
        assert sums_of(read(location)) == pytest.approx(SUMS)
    assert find_deliveries(str(tmp_path), since=date(2026, 4, 1)) == []


@pytest.mark.parametrize("form", FORMATS)
def test_an_export_in_s3(s3, form):
    april = MARCH + timedelta(days=31)
    files = delivery(form, CHARGES) | delivery(form, hourly("i-theirs", april, 1, 1), month=april)
    for key, content in files.items():
        s3.client.put_object(Bucket=s3.bucket, Key=key, Body=content)
    for prefix in ("", "/exports/bill/"):
        months = read(f"s3://{s3.bucket}{prefix}")
        assert (len(months), sums_of(months)) == (2, pytest.approx(SUMS))
    assert read(f"s3://{s3.bucket}/{next(iter(files))}")[0].lines
    s3.client.delete_object(Bucket=s3.bucket, Key=next(iter(files)))
    with pytest.raises(BillError, match="the delivery is incomplete"):
        read(f"s3://{s3.bucket}")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": b""}, "There is no bill in"),
        ({"a.csv": b""}, "it has no rows"),
        (dict.fromkeys(("a.csv", "a (1).csv"), as_csv(rows_in("focus", CHARGES))), "the same hours twice"),
        (delivery("cur2", CHARGES) | delivery("legacy", CHARGES), "two manifests for 2026-03"),
        (dict(list(delivery("cur2", CHARGES).items())[1:]), "that all of the export was copied"),
        ({"manifest.json": b'{"blobs": []}'}, "`invoices`"),
        ({"a-Manifest.json": b'{"dataFi'}, "cut short"),
        ({"a-Manifest.json": json.dumps({"reportKeys": ["../a.csv"]}).encode()}, "outside its export"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, files, message):
    write_files(files, tmp_path)
    with pytest.raises(BillError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("encode", [as_gzip, as_parquet])
def test_reading_resumes_inside_a_file_and_counts_each_row_once(tmp_path, encode):
    rows = rows_in("legacy", [Charge("i-a", MARCH, 1, "traffic")], discount=0)
    write_files({"1.gz": encode(rows * 5000), "2.gz": encode(rows * 100)}, tmp_path)
    [found], progress, sittings = find_deliveries(str(tmp_path)), Progress(), 1
    while (months := scan(found, progress).read(seconds=0)) is None:
        progress = msgspec.msgpack.decode(msgspec.msgpack.encode(progress), type=Progress)
        sittings += 1
    assert (sittings, sums_of(months)) == (4, {("i-a", "other"): 5100})
