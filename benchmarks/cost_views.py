"""How long the cost views take for a day and for a month, in a year's history of 500 nodes and 15,000 pods.

Simulating a year would take hours. So this simulates the last four days, and copies the figures of a sealed one to
each of the earlier days.
"""

import argparse
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Connection, literal, select, text

from benchmarks.history import END, SETTINGS
from report.accounting.periods import DAY
from report.demo import simulated_censuses
from report.history import schema
from report.history.admin import copy_history
from report.history.db import open_database
from report.history.db.database import Database
from report.pipeline.plan import store_options
from report.pipeline.store import store_census
from report.simulator.presets import build_sized_scenario
from report.simulator.simulation import Simulation
from tests.servers.postgres import running_postgres

VIEWS = {"daily_chargeback": "total_cost", "daily_costs": "cost", "daily_node_costs": "cost"}
RANGES = {
    "a sealed day": "day = '2026-06-15'",
    "yesterday": "day = '2026-12-02'",
    "a sealed month": "day >= '2026-06-01' AND day < '2026-07-01'",
    "the last 30 days": "day > '2026-11-03'",
}


def simulate_last_days(history: Database) -> None:
    scenario = build_sized_scenario(nodes=500, workloads=3000, pods=15_000, new_pods_per_day=20_000)
    times = [END - timedelta(hours=hours) for hours in range(102, -1, -3)]
    for census in simulated_censuses(Simulation(scenario, seed=1, start=times[0], end=END), times, SETTINGS):
        store_census(history, census, store_options(SETTINGS))


def extend_to_a_year(connection: Connection) -> None:
    days = schema.days
    first = connection.execute(select(days).order_by(days.c.starts_at)).first()
    assert first is not None
    assert first.sealed
    for earlier in range(1, 361):
        times = {"starts_at": first.starts_at - earlier * DAY, "ends_at": first.ends_at - earlier * DAY}
        day = first._asdict() | times | {"id": first.id - earlier, "day": first.day - timedelta(days=earlier)}
        connection.execute(days.insert().values(day))
        for table in (schema.daily_usage, schema.daily_nodes):
            copies = select(literal(day["id"]), *table.c[1:]).where(table.c.day_id == first.id)
            connection.execute(table.insert().from_select(table.c.keys(), copies))
    connection.execute(
        schema.clusters.update().values(first_at=day["starts_at"], first_whole_at=day["starts_at"])
    )
    if connection.dialect.name == "postgresql":
        connection.execute(text("ANALYZE"))  # In a real year, autovacuum would have done this.


def measure(history: Database, name: str) -> None:
    for view, cost in VIEWS.items():
        for label, condition in RANGES.items():
            query, seconds = text(f"SELECT COUNT(*), SUM({cost}) FROM {view} WHERE {condition}"), []
            for _ in range(3):
                with history.read_transaction() as connection:
                    began = time.perf_counter()
                    rows, total = connection.execute(query).one()
                    seconds.append(time.perf_counter() - began)
            print(f"{name}, {view}, {label}: {min(seconds):.2f} s ({rows:,} rows that cost {total:,.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep", type=Path, help="a SQLite file that keeps the simulated days for the next time"
    )
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as folder, running_postgres() as server, server.database() as url:
        path = keep or Path(folder, "days.db")
        is_new = not path.exists()
        with open_database(str(path), create=True) as last_days:
            if is_new:
                simulate_last_days(last_days)
            for name, location in (("SQLite", f"{folder}/year.db"), ("PostgreSQL", url)):
                with open_database(location, create=True) as history:
                    copy_history(last_days, history)
                    history.write_transaction(extend_to_a_year)
                    measure(history, name)


if __name__ == "__main__":
    main()
