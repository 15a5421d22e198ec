"""The CPU time and peak memory of one `watch` from start to exit, and of the snapshot that counts its changes."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.measuring import machine, measure, require
from benchmarks.watching.server import EVENTS_PER_POD, replaying_server
from tests.servers import minio

# The nodes, the place of the history, the changes, and how many of those each pod has.
CASES = (
    (50, "SQLite", 2_000, EVENTS_PER_POD),
    (50, "S3", 2_000, EVENTS_PER_POD),
    (500, "S3", 2_000, EVENTS_PER_POD),
    (50, "S3", 100_000, EVENTS_PER_POD),
    (50, "SQLite", 100_000, 1),
)


def s3_variables(endpoint):
    keys = {"AWS_ACCESS_KEY_ID": minio.ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": minio.SECRET_KEY}
    return keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}


def run_case(folder, endpoint, node_count, place, change_count, events_per_pod):
    database = (
        f"s3://{minio.new_bucket(endpoint).bucket}/census.db" if place == "S3" else folder / "census.db"
    )
    variables = s3_variables(endpoint) | {"PYTHONPYCACHEPREFIX": str(folder.parent / "bytecode")}
    variables["CENSUS_INTERVAL"] = "15m"  # From this interval on, one snapshot counts all of these changes.

    def census(*arguments):
        places = ["--kubeconfig", folder / "kubeconfig", "--database", database]
        return [sys.executable, "-m", "report", *arguments, *places]

    with replaying_server(node_count, folder) as server:
        measure(census("snapshot"), **variables)
        time.sleep(1)
        server.churn(change_count, events_per_pod=events_per_pod)
        watch, snapshot = measure(census("watch"), **variables), measure(census("snapshot"), **variables)
    query = census(
        "query", "SELECT COUNT(*) AS pods FROM pod_lifetimes WHERE end_reason = 'deleted'", "--format=json"
    )
    [row] = json.loads(subprocess.check_output(query, env=variables))
    require(row["pods"], change_count // events_per_pod, "deleted pods")
    return watch, snapshot


def main():
    print(machine())
    with tempfile.TemporaryDirectory() as work, minio.running_minio(Path(work)) as endpoint:
        for number, case in enumerate(CASES):
            (folder := Path(work, str(number))).mkdir()
            watch, snapshot = run_case(folder, endpoint, *case)
            print("{} nodes, {}, {:,} changes, {} for each pod".format(*case))
            print(f"  watch    {watch}\n  snapshot {snapshot}", flush=True)


if __name__ == "__main__":
    main()
