"""What the job itself costs a month on Lambda and S3, from measured calls and list prices."""

import gzip
import hashlib
import io
import os
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import NamedTuple

import botocore

import handler
from benchmarks.speed.measuring import machine
from benchmarks.watching.calls import s3_variables
from benchmarks.watching.server import replaying_server
from report.demo import run_demo
from tests.servers import minio

# USD in us-east-1 on x86, without the free tier.
GB_SECOND, INVOCATION, STORED_GB_MONTH = 0.0000166667, 0.0000002, 0.023
S3_REQUEST = {
    "PutObject": 0.000005,
    "ListObjectsV2": 0.000005,
    "GetObject": 0.0000004,
    "HeadObject": 0.0000004,
}

FULL_CORE_MB, WATCH_MB = 1769, 512
RUNS, WATCHES = 30 * 288, 30 * 1440
S3_SECONDS, S3_MB_PER_SECOND = 0.03, 60  # These are assumed: MinIO on loopback answers much sooner.
CHANGES_PER_NODE_MINUTE = 4
HISTORY_MB_PER_NODE = 1.2  # After a year, as `make bench-history` measures it.
VERSIONS_KEPT = 1.5 * 288  # S3 expires a replaced version at the first midnight after it is a day old.


class Call(NamedTuple):
    seconds: float  # As Lambda would bill them.
    s3_cost: float


def invoke(event, memory_mb, requests):
    """Measure a call of a warm function. With less than a core's memory, its CPU time stretches."""
    requests.clear()
    began, cpu_began = time.monotonic(), time.process_time()
    with redirect_stdout(io.StringIO()):  # A run prints its metrics.
        handler.handler(event, None)
    cpu = time.process_time() - cpu_began
    # It waits for the replay. Any more is other work's doing.
    waiting = min(time.monotonic() - began - cpu, 1)
    seconds = waiting + cpu * FULL_CORE_MB / memory_mb + requests.total() * S3_SECONDS
    return Call(seconds, sum(S3_REQUEST.get(name, 0) * count for name, count in requests.items()))


def measure_calls(node_count, folder, requests):
    """Return the median run and the median watch of a quarter of an hour."""
    runs, watches = [], []
    with replaying_server(node_count, folder) as server:
        invoke({}, FULL_CORE_MB, requests)
        for minute in range(1, 16):
            server.churn(node_count * CHANGES_PER_NODE_MINUTE)
            watches.append(invoke({"step": "watch"}, WATCH_MB, requests))
            if minute % 5 == 0:
                runs.append(invoke({}, FULL_CORE_MB, requests))
    return (Call(*map(median, zip(*calls, strict=True))) for calls in (runs, watches))


def measure_history(folder):
    """Return the seconds that a run spends on each MB of its history, and the share that compression leaves."""
    path = folder / "demo.db"
    run_demo(
        output=str(folder), database=str(path), progress=lambda *_: None, history_length=timedelta(days=2)
    )
    content, began = path.read_bytes(), time.process_time()
    packed = gzip.compress(content, compresslevel=1)
    hashlib.sha256(gzip.decompress(packed) * 3)
    share = len(packed) / len(content)
    return (time.process_time() - began) / (len(content) / 1e6) + 2 * share / S3_MB_PER_SECOND, share


def main():
    print(machine())
    requests = Counter()
    botocore.register_initializer(
        lambda session: session.register("before-call.s3", lambda model, **_: requests.update([model.name]))
    )
    with tempfile.TemporaryDirectory() as work, minio.running_minio(folder := Path(work)) as endpoint:
        seconds_per_mb, compressed_share = measure_history(folder)
        for node_count in (50, 500):
            bucket = f"s3://{minio.new_bucket(endpoint).bucket}"
            os.environ.update(s3_variables(endpoint), CENSUS_KUBECONFIG=str(folder / "kubeconfig"))
            os.environ.update(CENSUS_DATABASE=f"{bucket}/census.db", CENSUS_OUTPUT=f"{bucket}/reports")
            run, watch = measure_calls(node_count, folder, requests)
            history_mb = node_count * HISTORY_MB_PER_NODE
            run_seconds = run.seconds + history_mb * seconds_per_mb
            costs = {
                "Lambda, runs": RUNS * (run_seconds * FULL_CORE_MB / 1024 * GB_SECOND + INVOCATION),
                "Lambda, watches": WATCHES * (watch.seconds * WATCH_MB / 1024 * GB_SECOND + INVOCATION),
                "S3 requests, runs": RUNS * run.s3_cost,
                "S3 requests, watches": WATCHES * watch.s3_cost,
                "S3 storage": VERSIONS_KEPT * history_mb * compressed_share / 1024 * STORED_GB_MONTH,
            }
            print(f"{node_count} nodes: a run takes {run_seconds:.1f} s, and a watch {watch.seconds:.1f} s")
            for name, cost in (costs | {"Total": sum(costs.values())}).items():
                print(f"  {name:22} {cost:6.2f} USD", flush=True)


if __name__ == "__main__":
    main()
