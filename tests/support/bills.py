"""Write the same charges as CUR 2.0, as the legacy CUR and as FOCUS, the way that AWS delivers each."""

import csv
import gzip
import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from tests.support.billing import machine
from tests.support.builders import stamp

MARCH = datetime(2026, 3, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
FORMATS = ("cur2", "legacy", "focus")
_USAGE = {  # The usage type, unit and service category of each kind of charge.
    "on-demand": ("EU-BoxUsage:m5.xlarge", "Hours", "Compute"),
    "savings-plan": ("EU-BoxUsage:m5.xlarge", "Hours", "Compute"),
    "reserved": ("EU-BoxUsage:m5.xlarge", "Hours", "Compute"),
    "spot": ("EU-SpotUsage:m5.xlarge", "Hours", "Compute"),
    "traffic": ("EU-DataTransfer-Regional-Bytes", "GB", "Compute"),
    "ebs-optimized": ("EU-EBSOptimized:m5.xlarge", "Hours", "Storage"),
    "volume": ("EU-EBS:VolumeUsage.gp3", "GB-Months", "Storage"),
}


@dataclass(frozen=True)
class Charge:
    """`cost` is amortized and net. `hours` is the quantity, which is the whole length unless it is given."""

    resource: str
    start: datetime
    cost: float
    kind: str = "on-demand"
    length: timedelta = HOUR
    hours: float | None = None


def hourly(resource, start, count, cost, kind="on-demand"):
    return [Charge(resource, start + hour * HOUR, cost, kind) for hour in range(count)]


def ec2_node(name, kind="m5.xlarge", *, zone="eu-west-1a", labels=None, **fields):
    """Return a node whose instance is `i-<name>`."""
    found = machine(name, kind, **{"spec": {"providerID": f"aws:///{zone}/i-{name}"}} | fields)
    found["metadata"]["labels"] |= {"topology.kubernetes.io/zone": zone, **(labels or {})}
    return found


def cur_rows(charge, *, discount=0.1):
    """Yield a charge's own row, and those around it that must not count. Gross costs are before `discount`."""
    gross, net = charge.cost / (1 - discount), charge.cost if discount else None
    row = {
        "bill/BillingPeriodStartDate": charge.start.replace(day=1, hour=0),
        "lineItem/LineItemType": "Usage",
        "lineItem/UsageStartDate": charge.start,
        "lineItem/UsageEndDate": charge.start + charge.length,
        "lineItem/ProductCode": "AmazonEC2",
        "lineItem/UsageType": _USAGE[charge.kind][0],
        "lineItem/ResourceId": charge.resource,
        "lineItem/UsageAmount": charge.hours or charge.length / HOUR,
        "lineItem/CurrencyCode": "USD",
        "lineItem/UnblendedCost": 0.0,
        "lineItem/NetUnblendedCost": net and 0.0,
        "reservation/EffectiveCost": None,
        "reservation/NetEffectiveCost": None,
        "savingsPlan/SavingsPlanEffectiveCost": None,
        "savingsPlan/NetSavingsPlanEffectiveCost": None,
        "splitLineItem/ParentResourceId": None,
        "splitLineItem/SplitCost": None,
        "lineItem/LineItemDescription": 'A "quoted", long\ndescription',
    }
    kind, unblended, net_unblended = (
        "lineItem/LineItemType",
        "lineItem/UnblendedCost",
        "lineItem/NetUnblendedCost",
    )
    if charge.kind == "savings-plan":
        effective = {
            "savingsPlan/SavingsPlanEffectiveCost": gross,
            "savingsPlan/NetSavingsPlanEffectiveCost": net,
        }
        yield row | {kind: "SavingsPlanCoveredUsage", unblended: 7.0, net_unblended: 7.0} | effective
        yield row | {kind: "SavingsPlanNegation", unblended: -7.0, net_unblended: -7.0}
        yield row | {kind: "SavingsPlanRecurringFee", "lineItem/ResourceId": None, unblended: 50.0}
    elif charge.kind == "reserved":
        yield row | {
            kind: "DiscountedUsage",
            "reservation/EffectiveCost": gross,
            "reservation/NetEffectiveCost": net,
        }
        month_end = {"lineItem/UsageEndDate": charge.start + timedelta(days=31)}
        yield row | {kind: "RIFee", "lineItem/ResourceId": None, unblended: 90.0} | month_end
    else:
        yield row | {unblended: gross, net_unblended: net}
    if discount:
        yield row | {kind: "EdpDiscount", unblended: charge.cost - gross, net_unblended: None}
    if charge.kind == "spot":
        split = {"splitLineItem/ParentResourceId": charge.resource, "splitLineItem/SplitCost": gross}
        pod = {"lineItem/ResourceId": "arn:aws:eks:eu-west-1:1:pod/prod/shop/web/" + charge.resource}
        yield row | split | pod | {"lineItem/UsageType": "EU-EKS-EC2-vCPU-Hours", unblended: gross}


def cur2_rows(charge, **options):
    for row in cur_rows(charge, **options):
        yield {_snake_case(name): value for name, value in row.items()}


def focus_rows(charge):
    _, unit, category = _USAGE[charge.kind]
    is_covered = charge.kind in ("savings-plan", "reserved")
    row = {
        "BilledCost": 0.0 if is_covered else charge.cost,
        "BillingCurrency": "USD",
        "BillingPeriodStart": charge.start.replace(day=1, hour=0),
        "ChargeCategory": "Usage",
        "ChargeClass": None,
        "ChargePeriodEnd": charge.start + charge.length,
        "ChargePeriodStart": charge.start,
        "CommitmentDiscountStatus": "Used" if is_covered else None,
        "ConsumedQuantity": charge.hours or charge.length / HOUR,
        "ConsumedUnit": unit,
        "EffectiveCost": charge.cost,
        "ResourceId": charge.resource,
        "ServiceCategory": category,
        "ServiceName": "Amazon Elastic Compute Cloud",
        "AllocatedResourceId": None,
    }
    if charge.kind == "spot":  # Split rows add up to the charge that they replace.
        half = {name: row[name] / 2 for name in ("BilledCost", "EffectiveCost", "ConsumedQuantity")}
        yield from (row | half | {"AllocatedResourceId": "pod/web"}, row | half)
        return
    yield row
    if is_covered:
        plan = {"ResourceId": "arn:aws:savingsplans::1:savingsplan/a"}
        yield row | plan | {"ChargeCategory": "Purchase", "BilledCost": 50.0, "EffectiveCost": 0.0}
        yield row | plan | {"CommitmentDiscountStatus": "Unused", "EffectiveCost": 3.0}


def rows_in(form, charges, **options):
    make = {"cur2": cur2_rows, "legacy": cur_rows, "focus": focus_rows}[form]
    return [row for charge in charges for row in make(charge, **options)]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(
        [stamp(cell) if isinstance(cell, datetime) else cell for cell in row.values()] for row in rows
    )
    return text.getvalue().encode()


def as_gzip(rows):
    return gzip.compress(as_csv(rows), compresslevel=1)


def as_table(rows):
    return Table.from_pydict({name: _as_array([row[name] for row in rows]) for name in rows[0]})


def as_parquet(rows):
    file = io.BytesIO()
    write_parquet(as_table(rows), file, compression="snappy")
    return file.getvalue()


def delivery(form, charges, *, run="first", month=MARCH):
    """Return the files of one delivery by their keys, under `exports/`, with the manifest last."""
    parts = [rows for part in (charges[::2], charges[1::2]) if (rows := rows_in(form, part))]
    if form == "legacy":
        folder = f"exports/bill/{month:%Y%m%d}-{month + timedelta(days=31):%Y%m}01"
        files = {f"{folder}/{run}/bill-{n}.csv.gz": as_gzip(rows) for n, rows in enumerate(parts)}
        manifest = json.dumps({"assemblyId": run, "reportKeys": list(files)}).encode()
        return files | dict.fromkeys(
            (f"{folder}/{run}/bill-Manifest.json", f"{folder}/bill-Manifest.json"), manifest
        )
    suffix, encode = ("snappy.parquet", as_parquet) if form == "cur2" else ("csv", as_csv)
    period = f"BILLING_PERIOD={month:%Y-%m}"
    files = {
        f"exports/bill/data/{period}/{run}/bill-{n}.{suffix}": encode(rows) for n, rows in enumerate(parts)
    }
    manifest = json.dumps({"executionId": run, "dataFiles": [f"s3://billing/{key}" for key in files]})
    return files | {f"exports/bill/metadata/{period}/bill-Manifest.json": manifest.encode()}


def write_files(files, folder="."):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)


def _as_array(values):
    sample = next((value for value in values if value is not None), "")
    if isinstance(sample, datetime):
        millis = Array([int(value.timestamp()) * 1000 for value in values], DataType.int64())
        return millis.cast(DataType.timestamp("ms", tz="UTC"))
    return Array(values, DataType.string() if isinstance(sample, str) else DataType.float64())


def _snake_case(name):
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name.replace("/", ""))
