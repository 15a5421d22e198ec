"""Measure what the teams' statements add to a month's report: python -m benchmarks.teams

Each team has Deployments with metrics, Spark runs every day, a budget and a recipient. The job that ends the month runs
twice, on copies of one history: without `teams`, and with them. Its emails have links, and go to a server on loopback.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from report.demo import replay
from report.history.db import open_database
from report.pipeline.plan import store_options
from report.settings import Settings
from tests.servers.smtp import running_relay
from tests.support import spark
from tests.support.advice import deployment_pod, usage
from tests.support.billing import labelled, machine, priced
from tests.support.builders import listing, minutes, namespace, stamp
from tests.support.inventories import census_of
from tests.support.teams import march

SETTINGS = priced(4, cluster="prod", interval="24h", periods=["month"], spread=["shared", "idle"])
NODE_COUNT = 100
LAST_DAY = 32  # The first of April.


def objects_on(day: int, sizes: argparse.Namespace) -> Iterator[dict]:
    yield namespace("kube-system")
    yield from (machine(f"node-{number}", cpu=96, gib=384) for number in range(NODE_COUNT))
    for number in range(sizes.teams):
        team, node = f"team-{number}", f"node-{number % NODE_COUNT}"
        for index in range(sizes.workloads):
            pod = deployment_pod(
                f"app-{index}", cpu="1", team=team, namespace=team, node=node, started=march(1)
            )
            yield from (pod, usage(pod, app=(50 + 60 * index, 900)))
        for index in range(sizes.runs):
            started = march(day - 1) + 60 * (index % 23)
            driver = spark.driver(
                f"etl-{number}", run=f"{number}-{day}-{index}", started=started, finished=started + 30
            )
            driver["metadata"]["name"] += f"-{index}"
            driver["spec"]["nodeName"] = node
            yield labelled(driver, team)


def measure_run(folder: Path, name: str, settings: dict) -> float:
    """Return the CPU seconds of the job, in a process of its own."""
    shutil.copy(folder / "census.db", folder / f"{name}.db")
    config = folder / f"{name}.yaml"
    paths = {"database": folder / f"{name}.db", "output": folder / name}
    config.write_text(json.dumps(SETTINGS | paths | settings, default=str))
    dump = ["--from-file", str(folder / "dump.json"), "--complete", "--at", stamp(minutes(march(LAST_DAY)))]
    command = [sys.executable, "-m", "report", "run", "--config", str(config), *dump]
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(f"The job {name} failed.")
    return used.ru_utime + used.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teams", type=int, default=200)
    parser.add_argument("--workloads", type=int, default=10, help="The Deployments of each team.")
    parser.add_argument("--runs", type=int, default=3, help="The Spark runs of each team, a day.")
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, running_relay(Path(name), tls="none") as relay:
        folder = Path(name)
        with open_database(str(folder / "census.db"), create=True) as history:
            for day in range(1, LAST_DAY):
                census = census_of(list(objects_on(day, sizes)), cluster="prod", at=minutes(march(day)))
                replay(history, [census], store_options(Settings(**SETTINGS)))
        (folder / "dump.json").write_text(json.dumps(listing(objects_on(LAST_DAY, sizes))))
        teams = {
            f"team-{number}": {"to": f"{number}@example.com", "budget": 9000} for number in range(sizes.teams)
        }
        mail = {
            "mail_from": "census@example.com",
            "mail_periods": ["month"],
            "link_url": "https://reports.example",
            **relay.settings,
        }
        alone, with_teams = (
            measure_run(folder, "alone", {}),
            measure_run(folder, "teams", mail | {"teams": teams}),
        )
        published = len(list(folder.glob("teams/teams/*/month/*/index.html")))
        print(f"The job: {alone:.1f} s of CPU alone, and {with_teams:.1f} s with {sizes.teams} teams.")
        print(f"{published} statements and {len(relay.envelopes)} emails added {with_teams - alone:.1f} s.")


if __name__ == "__main__":
    main()
