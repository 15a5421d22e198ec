"""The history's size after a year, the time of a month's report, and whether storing slows as it fills.

Snapshots are five minutes apart only for the days whose samples are kept. Before that they are as far
apart as still gives the same rows, so that a year takes minutes: see `snapshot_times`.
Every snapshot has metrics, and the report has prices.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, text

from report.accounting.periods import as_seconds, period_containing
from report.census import Census
from report.delivery.storage import open_storage
from report.demo import simulated_censuses
from report.history.db import open_database
from report.history.db.database import Database
from report.history.retention import prune
from report.history.write import cluster_identity, record_snapshot
from report.pipeline.plan import store_options
from report.pipeline.publish import load_period_report
from report.pipeline.revisions import publish_period
from report.pipeline.store import store_census
from report.settings import Settings
from report.settings.billing import BillingSettings
from report.simulator.presets import build_sized_scenario
from report.simulator.scenario import Scenario
from report.simulator.simulation import Simulation
from tests.servers.postgres import running_postgres

END = datetime(2026, 12, 3, 6, tzinfo=UTC)
BILLING = BillingSettings.model_validate(
    {
        "currency": "USD",
        "rates": {"core_hour": 0.03, "gib_hour": 0.004, "gpu_hour": 0.9},
        "shared_namespaces": ["kube-system"],
        "spread": ["shared", "idle"],
    }
)
SETTINGS = Settings.model_construct(cluster="simulated", **dict(BILLING))
STEP = timedelta(minutes=5)
_TIMED_SNAPSHOTS = 9


def snapshot_times(
    start: datetime, *, dense_days: float, hourly_days: float, sparse_hours: int
) -> Iterator[datetime]:
    moment = start
    while moment <= END:
        yield moment
        days_left = (END - moment) / timedelta(days=1)
        hours = 1 if days_left <= hourly_days else sparse_hours
        moment += STEP if days_left <= dense_days else timedelta(hours=hours)


def store_and_prune(connection: Connection, census: Census) -> None:
    recorded = record_snapshot(
        connection, census, cluster_identity(census, name_is_chosen=True), interval=STEP.seconds
    )
    prune(connection, recorded.cluster)


def fill(history: Database, twin: Database, simulation: Simulation, times: list[datetime]) -> None:
    """The last snapshots also go into the empty `twin`, turn about, so that both meet the same load."""
    seconds: dict[Database, list[float]] = {history: [], twin: []}
    censuses = simulated_censuses(simulation, times, SETTINGS)
    for left, census in zip(range(len(times) - 1, 0, -1), censuses, strict=False):
        for database in seconds if left <= _TIMED_SNAPSHOTS + 1 else [history]:
            began = time.perf_counter()
            database.write_transaction(partial(store_and_prune, census=census))
            seconds[database].append(time.perf_counter() - began)
    store_census(history, next(censuses), store_options(SETTINGS))
    full, empty = (statistics.median(found[-_TIMED_SNAPSHOTS:]) for found in seconds.values())
    print(f"storing a snapshot: {empty:.3f} s when empty, {full:.3f} s when full")


def report(history: Database, folder: str) -> None:
    month = period_containing("month", as_seconds(END), ZoneInfo("UTC")).previous
    began = time.perf_counter()
    publish_period(open_storage(folder), month, load_period_report(history, month), by_schedule=False)
    print(f"a month's report: {time.perf_counter() - began:.2f} s")
    with history.read_transaction() as connection:
        for table in (
            "pod_lifetimes",
            "daily_usage",
            "daily_measurements",
            "node_samples",
            "node_hours",
            "runs",
        ):
            print(f"{table}: {connection.scalar(text(f'SELECT COUNT(*) FROM census_{table}')):,} rows")


def measure(scenario: Scenario, times: list[datetime], urls: tuple[str, str], folder: str) -> None:
    with open_database(urls[0], create=True) as history, open_database(urls[1], create=True) as twin:
        fill(history, twin, Simulation(scenario, seed=1, start=times[0], end=END), times)
        report(history, folder)


def small(folder: str) -> None:
    scenario = build_sized_scenario(nodes=50, workloads=300, pods=1500, new_pods_per_day=2000)
    times = snapshot_times(END - timedelta(days=365), dense_days=7, hourly_days=65, sparse_hours=6)
    measure(scenario, list(times), (f"{folder}/census.db", f"{folder}/twin.db"), folder)
    print(f"file: {Path(folder, 'census.db').stat().st_size / 10**6:.1f} MB")


def large(folder: str, urls: tuple[str, str]) -> None:
    scenario = build_sized_scenario(nodes=500, workloads=3000, pods=15_000, new_pods_per_day=20_000)
    times = snapshot_times(END - timedelta(days=33), dense_days=1 / 12, hourly_days=0, sparse_hours=2)
    measure(scenario, list(times), urls, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = "50 nodes for a year on SQLite, or 500 for a month on PostgreSQL"
    parser.add_argument("size", choices=["small", "large"], help=sizes)
    with tempfile.TemporaryDirectory() as folder:
        if parser.parse_args().size == "small":
            small(folder)
        else:
            with running_postgres() as server, server.database() as url, server.database() as twin:
                large(folder, (url, twin))


if __name__ == "__main__":
    main()
