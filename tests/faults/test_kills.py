"""Kill -9 at random points of a series of runs. `make kills` does it 100 times."""

import json
import os
import random
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from report.simulator.presets import PLATFORM
from report.simulator.simulation import Simulation
from tests.support.builders import listing, stamp
from tests.support.fleets import query
from tests.support.forks import forked
from tests.support.published import half_written, out_of_step, published

SETUPS = ["SQLite and a folder", "PostgreSQL and a folder", "all in S3", "a fleet in PostgreSQL and S3"]
if "KILLS" not in os.environ:
    del SETUPS[1:-1]
KILLS_EACH = max(int(os.environ.get("KILLS", "4")) // len(SETUPS), 1)
SEED = int(os.environ.get("KILLS_SEED", "1"))
START, STEP = datetime(2026, 3, 1, 21, tzinfo=UTC), timedelta(hours=6)
SCENARIO = replace(
    PLATFORM, spark_jobs=PLATFORM.spark_jobs[4::4], cron_jobs=(), services=PLATFORM.services[:2]
)
SETTINGS = {"interval": "6h", "keep_lifetimes_days": 3, "currency": "USD", "metrics": False}
SETTINGS["rates"] = {"core_hour": 0.04, "gib_hour": 0.005, "gpu_hour": 1}
VIEWS = ("snapshots", "daily_usage", "pod_lifetimes", "node_lifetimes", "spark_runs", "namespace_history")


class Series:
    """The runs of one database. Those of a test share their dumps."""

    def __init__(self, simulations, database, output):
        self.simulations, self.database, self.output = simulations, database, output

    def arguments(self, step):
        moment = START + step * STEP
        dumps = {name: Path(f"{name}-{step}.json") for name in self.simulations}
        for name, dump in dumps.items():
            if not dump.exists():
                dump.write_text(json.dumps(listing(self.simulations[name].objects_at(moment))))
        members = [{"name": name, "from_file": str(dump), "complete": True} for name, dump in dumps.items()]
        one = {"cluster": members[0]["name"], "from_file": members[0]["from_file"], "complete": True}
        Path("series.yaml").write_text(json.dumps(SETTINGS | ({"clusters": members} if members[1:] else one)))
        places = ("--database", self.database, "--output", self.output)
        return ("run", "--config", "series.yaml", "--at", stamp(moment), *places)

    def rows(self, command, view):
        rows = query(command, f"SELECT * FROM {view}", "--database", self.database)
        return sorted(
            ([round(cell, 6) if isinstance(cell, float) else cell for cell in row] for row in rows), key=repr
        )


def rounded(table):
    """The last digit of a sum depends on the order of its parts."""
    return re.sub(rb"-?\d+\.\d+", lambda number: b"%.12g" % (round(float(number[0]), 6) + 0), table)


def lasting_figures(files):
    """A provisional report depends on when it was written; the latest snapshot's and a final one do not."""
    manifests = {
        name.removesuffix("report.json"): json.loads(files[name])
        for name in files
        if name.endswith("report.json")
    }
    folders = [folder for folder, manifest in manifests.items() if manifest.get("final", True)]
    names = ("usage.csv", "chargeback.csv", "pods.csv", "namespaces.csv")
    return sorted(manifests), {
        folder + name: rounded(files.get(folder + name, b"")) for folder in folders for name in names
    }


@pytest.mark.parametrize("setup", SETUPS)
def test_kills_lose_nothing_double_nothing_and_leave_no_half_file(command, request, setup):
    dice = random.Random(f"{SEED} {setup}")
    s3 = request.getfixturevalue("s3") if "S3" in setup else None
    database = f"s3://{s3.bucket}/census.db" if s3 else "killed.db"
    if "PostgreSQL" in setup:
        database = request.getfixturevalue("postgres_url")
    names = ["east", "west"] if "fleet" in setup else ["east"]
    end = START + (10 * KILLS_EACH + 10) * STEP
    simulations = {name: Simulation(SCENARIO, seed=at, start=START, end=end) for at, name in enumerate(names)}
    killed = Series(simulations, database, f"s3://{s3.bucket}/reports" if s3 else "killed")

    kills, seconds, last = 0, 0.5, 0
    while kills < KILLS_EACH:
        for _ in range(min(dice.randint(1, 4), KILLS_EACH - kills)):  # A run that repairs can be killed too.
            ended = forked(*killed.arguments(last), kill_after=dice.uniform(0, seconds))
            assert ended is None or ended.status == 0, ended.logs
            kills += ended is None
            assert half_written(published(killed.output, s3)) == []
            last += dice.random() < 0.5  # Either the schedule moves on, or the same event comes again.
        result = forked(*killed.arguments(last))
        assert result.status == 0, result.logs
        assert out_of_step(published(killed.output, s3)) == []
        seconds, last = (seconds + result.seconds) / 2, last + 1
    assert command(*killed.arguments(last)).status == 0
    assert list(Path("killed").rglob("*.draft")) == []

    made = query(command, "SELECT taken_at, cluster FROM snapshots", "--database", database)
    calm = Series(simulations, "calm.db", "calm")
    for step in range(last + 1):
        if taken := [name for at, name in made if at == stamp(START + step * STEP)]:
            only = ("--cluster", *taken) if len(taken) < len(names) else ()
            assert command(*calm.arguments(step), *only).status in (0, 3)
    for view in VIEWS:
        actual, expected = killed.rows(command, view), calm.rows(command, view)
        assert len(actual) == len(expected) > 0, view
        for row, expected_row in zip(actual, expected, strict=True):
            assert row == expected_row, view
    assert lasting_figures(published(killed.output, s3)) == lasting_figures(published("calm"))
    print(f"\n{setup}: {kills} kills; {len(made)} of {(last + 1) * len(names)} snapshots were made")
