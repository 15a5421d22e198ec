"""Check the stated savings: simulate eight days, apply the advice, and compare the next week's cost.

That week is simulated three times with one seed: unchanged, with the worthwhile requests, and with those
requests and only as many nodes in each fixed pool as the advice says.
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from report.accounting.periods import HOURS_PER_MONTH, Period, as_seconds
from report.demo import replay, simulated_censuses
from report.history.db import open_database
from report.pipeline.plan import store_options
from report.pipeline.publish import load_period_report
from report.settings import Settings
from report.simulator.presets import PLATFORM
from report.simulator.scenario import CronJob, DaemonSet, Scenario, Service, SparkJob
from report.simulator.simulation import Simulation
from report.tables.advice import RecommendationRow
from report.tables.period import PeriodReport

Sized = TypeVar("Sized", DaemonSet, Service, CronJob)

ADVISED_AT = datetime(2026, 3, 16, tzinfo=UTC)
WEEK = timedelta(days=7)
WEEKS_PER_MONTH = HOURS_PER_MONTH / (WEEK / timedelta(hours=1))
INTERVAL = timedelta(minutes=47)  # It shares no rhythm with the schedules, so every job gets measured.
TOLERANCE = 0.2
FIXED_POOLS = {pool.name for pool in PLATFORM.pools if not pool.max_nodes}
SETTINGS = Settings.model_validate(
    {
        "cluster": "simulated",
        "interval": INTERVAL,
        "currency": "USD",
        "prices": [
            {"instance_type": "m6i.xlarge", "hourly": 0.192},
            {"instance_type": "m6i.2xlarge", "hourly": 0.384},
            {"instance_type": "r6i.2xlarge", "hourly": 0.19},
            {"instance_type": "g5.2xlarge", "hourly": 1.212},
        ],
    }
)


class WeekCosts(NamedTuple):
    workloads: float
    fixed_pools: float
    pending_pod_count: int


def simulate(scenario: Scenario, start: datetime, end: datetime) -> tuple[PeriodReport, int]:
    """Return the report of the last week, and how many of its services' pods had no node at its end."""
    simulation = Simulation(scenario, seed=1, start=start, end=end + INTERVAL)
    times = simulation.snapshot_times(INTERVAL, missed=False)
    period = Period("week", as_seconds(end - WEEK), as_seconds(end), ZoneInfo("UTC"))
    with (
        tempfile.TemporaryDirectory() as folder,
        open_database(f"{folder}/census.db", create=True) as history,
    ):
        replay(history, simulated_censuses(simulation, times, SETTINGS), store_options(SETTINGS))
        report = load_period_report(history, period)
    pods = (item for item in simulation.objects_at(times[-1]) if item["kind"] == "Pod")
    services = (pod["spec"] for pod in pods if pod["spec"]["restartPolicy"] == "Always")
    return report, sum("nodeName" not in spec for spec in services)


def apply_requests(scenario: Scenario, rows: Sequence[RecommendationRow]) -> tuple[Scenario, float]:
    """Return the scenario with the worthwhile advice that it can express, and the saving stated for that."""
    advice = {
        (row.namespace, row.workload.rpartition("/")[2], row.role): row for row in rows if row.worthwhile
    }
    stated = 0.0

    def take(namespace: str, name: str, role: str | None = None) -> tuple[int, int] | None:
        nonlocal stated
        if (row := advice.get((namespace, name, role))) is None:
            return None
        stated += row.monthly_saving or 0
        cores = row.recommended_cpu_cores or row.cpu_request_cores
        return round(cores * 1000), (row.recommended_memory_bytes or row.memory_request_bytes) // 2**20

    def resize(specs: Sequence[Sized]) -> tuple[Sized, ...]:
        sizes = ((spec, take(spec.namespace, spec.name)) for spec in specs)
        return tuple(spec._replace(millicores=size[0], mib=size[1]) if size else spec for spec, size in sizes)

    def resize_executors(job: SparkJob) -> SparkJob:
        """A simulated job has no overhead of its own, so its heap is chosen to give the advised total."""
        if (size := take(job.namespace, job.name, "executor")) is None:
            return job
        return replace(
            job, request_millicores=size[0], memory=f"{round(size[1] / (1.4 if job.python else 1.1))}m"
        )

    resized = replace(
        scenario,
        daemon_sets=resize(scenario.daemon_sets),
        services=resize(scenario.services),
        cron_jobs=resize(scenario.cron_jobs),
        spark_jobs=tuple(map(resize_executors, scenario.spark_jobs)),
    )
    return resized, stated


def compare(subject: str, monthly_saving: float, saved: float) -> bool:
    stated = monthly_saving / WEEKS_PER_MONTH
    print(f"{subject}: stated {stated:.2f} a week, saved {saved:.2f} ({saved / stated - 1:+.1%})")
    return abs(saved / stated - 1) <= TOLERANCE


def next_week(scenario: Scenario) -> WeekCosts:
    report, pending = simulate(scenario, ADVISED_AT, ADVISED_AT + WEEK)
    fixed_pools = sum(row.cost or 0 for row in report.nodes if row.pool in FIXED_POOLS)
    return WeekCosts(sum(row.cost or 0 for row in report.workloads), fixed_pools, pending)


def main() -> None:
    advised, _ = simulate(PLATFORM, ADVISED_AT - timedelta(days=8), ADVISED_AT)
    resized, stated = apply_requests(PLATFORM, advised.recommendations)
    pools = {row.pool: row for row in advised.pool_advice if row.pool in FIXED_POOLS}
    fewer = (
        replace(pool, nodes=pools[pool.name].needed_node_count_after_advice) if pool.name in pools else pool
        for pool in PLATFORM.pools
    )
    scenarios = (PLATFORM, resized, replace(resized, pools=tuple(fewer)))
    with ProcessPoolExecutor(len(scenarios)) as workers:
        before, after, shrunk = workers.map(next_week, scenarios)

    node_saving = sum(row.monthly_node_saving_after_advice or 0 for row in pools.values())
    results = [
        compare("Requests freed", stated, before.workloads - after.workloads),
        compare("Nodes of the fixed pools", node_saving, before.fixed_pools - shrunk.fixed_pools),
    ]
    print(f"Pods of services left without a node: {shrunk.pending_pod_count}")
    raise SystemExit(0 if all(results) and not shrunk.pending_pod_count else 1)


if __name__ == "__main__":
    main()
