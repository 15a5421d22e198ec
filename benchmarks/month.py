"""Measure the memory of a month's report when every pod is its own workload: python -m benchmarks.month

Two months of uniquely named pods are stored, so that the second is compared with the first. `render` then runs in a
process of its own: to publish the month, to revise it with another price, and to write one team's statement.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path

from report.demo import replay
from report.history.db import open_database
from report.pipeline.plan import store_options
from report.settings import Settings
from tests.support.billing import machine, pod_metrics, priced, team_pod
from tests.support.builders import namespace
from tests.support.inventories import census_of

START, END = datetime(2026, 2, 1, tzinfo=UTC), datetime(2026, 4, 4, tzinfo=UTC)
NODE_COUNT = 100


def day_objects(moment: datetime, pod_count: int, dice: random.Random) -> list[dict]:
    """Return what a snapshot lists: pods that began in the last day, of which every other is still measured."""
    objects = [namespace("kube-system")]
    objects += [machine(f"node-{number}", cpu=96, gib=384) for number in range(NODE_COUNT)]
    for number in range(pod_count):
        name, team = f"task-{moment:%m%d}-{dice.getrandbits(64):x}-run", f"team-{number % 3}"
        started = moment - timedelta(seconds=dice.randint(4000, 80_000))
        finished = started + timedelta(seconds=dice.randint(10, 3600)) if number % 2 else None
        place = {"namespace": f"jobs-{number % 21}", "node": f"node-{number % NODE_COUNT}"}
        objects.append(team_pod(name, team, cpu=0.25, gib=1, started=started, finished=finished, **place))
        if not finished:
            objects.append(
                pod_metrics(name, (f"{dice.randint(1, 250)}m", "300Mi"), namespace=place["namespace"])
            )
    return objects


def store_months(database: str, pod_count: int) -> None:
    dice = random.Random(1)
    moments = (START + timedelta(days=day) for day in range((END - START).days))
    with open_database(database, create=True) as history:
        for moment in moments:
            census = census_of(day_objects(moment, pod_count, dice), at=moment)
            replay(history, [census], store_options(Settings(interval="24h", **priced(4))))


def measure_render(folder: Path, database: str, hourly: float, *options: str) -> str:
    config = folder / "census.yaml"
    config.write_text(json.dumps(priced(hourly, database=database, output=str(folder / "reports"))))
    arguments = ["render", "--period", "month", "--at", END.isoformat(), "--config", str(config)]
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, "-m", "report", *arguments, *options]).pid, 0
    )
    if status:
        raise SystemExit("The report failed.")
    return f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=16_000, help="The number of pods a day.")
    parser.add_argument("--database", help="An empty database. By default, it is a temporary SQLite file.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        database = arguments.database or f"{folder}/census.db"
        # A child's peak memory starts from its parent's, so this process stays small.
        with get_context("fork").Pool(1) as pool:
            pool.apply(store_months, (database, arguments.pods))
        print("Publishing the month:", measure_render(Path(folder), database, 4))
        print("Revising it:", measure_render(Path(folder), database, 5))
        print("A team's statement:", measure_render(Path(folder), database, 5, "--team", "team-0"))


if __name__ == "__main__":
    main()
