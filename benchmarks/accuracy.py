"""How many core-hours the history misplaces, against a simulated cluster's true hours."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from report.accounting.periods import Period, as_seconds
from report.census import Census
from report.demo import WATCH_INTERVAL, replay, simulated_censuses
from report.history.db import open_database
from report.pipeline.plan import store_options
from report.pipeline.publish import load_period_report
from report.settings import Settings
from report.simulator.presets import AIRFLOW_DELETES, PLATFORM
from report.simulator.scenario import Scenario
from report.simulator.simulation import Simulation
from report.tables.period import PeriodReport

START = datetime(2026, 3, 2, 6, tzinfo=UTC)
SCENARIOS = {"traces kept": PLATFORM, "traces deleted": AIRFLOW_DELETES}


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Core-hours by namespace."""

    truth: Mapping[str, float]
    sampled: Mapping[str, float]  # Each snapshot standing for the time until the next.
    usage: PeriodReport

    @property
    def counted(self) -> dict[str, float]:
        return {row.namespace: row.hours.cpu_core_hours for row in self.usage.namespaces}

    def misplaced(self, hours: Mapping[str, float]) -> float:
        errors = (abs(hours.get(name, 0) - self.truth.get(name, 0)) for name in {*hours, *self.truth})
        return sum(errors) / sum(self.truth.values())

    def worst(self, hours: Mapping[str, float]) -> tuple[str, float]:
        errors = {name: hours.get(name, 0) / true - 1 for name, true in self.truth.items() if true}
        return max(errors.items(), key=lambda item: abs(item[1]))


def run_trial(
    scenario: Scenario,
    *,
    seed: int,
    length: timedelta,
    interval: timedelta,
    database: str,
    watch: str = "never",
) -> Trial:
    settings = Settings.model_construct(cluster="simulated", interval=interval)
    simulation = Simulation(scenario, seed=seed, start=START, end=START + length)
    times = simulation.snapshot_times(interval)
    watch_times = (
        [] if watch == "never" else simulation.snapshot_times(WATCH_INTERVAL, missed=watch == "missed")
    )
    sampled: Counter[str] = Counter()

    def sampling() -> Iterator[Census]:
        censuses = simulated_censuses(simulation, times, settings, watch_times=watch_times)
        for census, until in zip(censuses, [*times[1:], times[-1]], strict=True):
            hours = (until - census.taken_at) / timedelta(hours=1)
            sampled.update(
                {
                    name: used.held.cpu_request_millis / 1000 * hours
                    for name, used in census.namespaces.items()
                }
            )
            yield census

    with open_database(database, create=True) as history:
        replay(history, sampling(), store_options(settings))
        usage = load_period_report(
            history, Period("range", as_seconds(times[0]), as_seconds(times[-1]), ZoneInfo("UTC"))
        )
    truth = {name: hours.cpu_core_hours for name, hours in simulation.true_hours(times[0], times[-1]).items()}
    return Trial(truth=truth, sampled=sampled, usage=usage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--minutes", type=int, nargs="+", default=[5, 1])
    parser.add_argument(
        "--watch",
        choices=["never", "always", "missed"],
        default="never",
        help="Call `watch` every minute. With `missed`, 3%% of the calls and those in outages are lost.",
    )
    arguments = parser.parse_args()
    print(
        "scenario | interval | seed | misplaced | worst namespace | total | estimated | by sampling | its worst"
    )
    for minutes in arguments.minutes:
        for name, scenario in SCENARIOS.items():
            for seed in arguments.seeds:
                with tempfile.TemporaryDirectory() as folder:
                    trial = run_trial(
                        scenario,
                        seed=seed,
                        length=timedelta(hours=arguments.hours),
                        interval=timedelta(minutes=minutes),
                        database=f"{folder}/census.db",
                        watch=arguments.watch,
                    )
                print(f"{name} | {minutes} min | {seed} | {_figures(trial)}", flush=True)


def _figures(trial: Trial) -> str:
    def errors(hours: Mapping[str, float]) -> str:
        return "{:.2%} | {} {:+.1%}".format(trial.misplaced(hours), *trial.worst(hours))

    total = sum(trial.counted.values())
    estimated = sum(row.hours.cpu_core_hours_estimated for row in trial.usage.namespaces)
    overall = f"{total / sum(trial.truth.values()) - 1:+.2%} | {estimated / total:.1%}"
    return f"{errors(trial.counted)} | {overall} | {errors(trial.sampled)}"


if __name__ == "__main__":
    main()
