"""Measure the time and memory of the runs that read a month's hourly bill, which has all its rows in one file."""

import argparse
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from arro3.core import Array, DataType, RecordBatchReader
from arro3.io import write_parquet
from isal import igzip

from benchmarks.speed.measuring import machine, measure, require
from tests.support.bills import HOUR, MARCH, Charge, as_csv, as_table, ec2_node, rows_in
from tests.support.builders import listing, stamp

HOURS, COLUMNS, HOURLY = 31 * 24, 105, 0.25
TIMES = ("line_item_usage_start_date", "line_item_usage_end_date")


def first_hour(instances):
    """Return a row for each instance's running time and one for its traffic, as wide as AWS's."""
    charges = [
        Charge(f"i-{n:017x}", MARCH, HOURLY, kind)
        for n in range(instances)
        for kind in ("on-demand", "traffic")
    ]
    rows = rows_in("cur2", charges, discount=0)
    padding = {f"product_{n}": f"value {n}" if n % 2 else None for n in range(COLUMNS - len(rows[0]))}
    return [row | padding | {"line_item_line_item_description": "Linux instance hour"} for row in rows]


def write_csv(path, rows):
    header, _, body = as_csv(
        [row | dict(zip(TIMES, ("<start>", "<end>"), strict=True)) for row in rows]
    ).partition(b"\n")
    with igzip.open(path, "wb", compresslevel=1) as file:
        file.write(header + b"\n")
        for hour in range(HOURS):
            start, end = (stamp(MARCH + at * HOUR).encode() for at in (hour, hour + 1))
            file.write(body.replace(b"<start>", start).replace(b"<end>", end))


def write_parquet_file(path, rows):
    [first] = as_table(rows).to_batches()

    def in_hour(hour):
        batch = first
        for at, name in enumerate(TIMES, hour):
            index = batch.column_names.index(name)
            millis = Array([int((MARCH + at * HOUR).timestamp()) * 1000] * len(rows), DataType.int64())
            batch = batch.set_column(index, batch.field(index), millis.cast(batch.field(index).type))
        return batch

    write_parquet(
        RecordBatchReader.from_batches(first.schema, list(map(in_hour, range(HOURS)))),
        path,
        compression="snappy",
    )


def one_value(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchone()[0]


def read_bill(folder, bill, nodes):
    """Return the cost of each run that it takes, on a history of two snapshots that span the month."""
    database, dump = bill.with_suffix(".db"), folder / "dump.json"
    dump.write_text(json.dumps(listing(ec2_node(f"{n:017x}") for n in range(nodes))))
    program = [sys.executable, "-m", "report"]
    variables = {"PYTHONPATH": str(Path.cwd()), "CENSUS_DATABASE": str(database), "CENSUS_BILL": str(bill)}
    for days in (0, 33):
        at = stamp(MARCH + timedelta(days=days))
        measure([*program, "snapshot", "--from-file", dump, "--complete", "--at", at], **variables)
    costs = []
    while not one_value(database, "SELECT COUNT(*) FROM census_bill_months"):
        costs.append(
            measure(
                [*program, "report", "--output", folder / bill.suffix],
                CENSUS_AT=at,
                CENSUS_PERIODS="month",
                **variables,
            )
        )
    total = one_value(database, "SELECT SUM(total_cost) FROM daily_chargeback WHERE day < '2026-04-01'")
    require(round(total, 2), nodes * HOURS * 2 * HOURLY, "as the month's total")
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=3400, help="in the bill; half of them are nodes")
    instances = parser.parse_args().instances
    rows = first_hour(instances)
    print(f"{len(rows) * HOURS:,} rows of {COLUMNS} columns, {instances // 2:,} nodes. {machine()}")
    for name, write in (("bill.gz", write_csv), ("bill.parquet", write_parquet_file)):
        with tempfile.TemporaryDirectory() as folder:
            write(bill := Path(folder, name), rows)
            for number, cost in enumerate(read_bill(Path(folder), bill, instances // 2), 1):
                print(f"{name:12} {bill.stat().st_size / 1e6:4.0f} MB, run {number}: {cost}", flush=True)


if __name__ == "__main__":
    main()
