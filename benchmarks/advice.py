"""Backtest the advice on real usage traces, beside the default rules of VPA and KRR.

Each series becomes a Deployment with one pod. Its first 14 days, or 7 of a shorter trace, are stored snapshot by
snapshot, and `recommend` gives the advice. The days that follow show how often each request was exceeded.

A trace is a gzipped JSON object. It has `days`, and `series` that each have `step_seconds`, `cpu_millicores` and
`memory_mib`, with null for a missing sample.
"""

import argparse
import gzip
import json
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from report.accounting.periods import DAY
from report.census import Census
from report.demo import replay
from report.history.db import open_database
from report.pipeline.plan import store_options
from report.pipeline.recommend import load_advice
from report.settings import Settings
from tests.support.advice import deployment_pod, usage
from tests.support.builders import namespace, node
from tests.support.inventories import census_of

START = datetime(2026, 3, 2, tzinfo=UTC)
MIB = 2**20

Samples = Sequence[int | None]


class Series(NamedTuple):
    cpu: Samples
    memory: Samples


class Requests(NamedTuple):
    millicores: float
    mib: float


def vpa(series: Series, step: int) -> Requests:
    """Take the 90th percentile of CPU samples and of daily memory peaks, with a half-life of a day, and add 15%."""

    def percentile(samples: Samples, *, seconds_apart: int, first_bucket: float) -> float:
        weights: dict[int, float] = defaultdict(float)
        for index, value in enumerate(samples):
            if value is not None:  # Each bucket is 5% wider than the one before.
                weights[int(math.log(value * 0.05 / first_bucket + 1, 1.05))] += 2 ** (
                    index * seconds_apart / DAY
                )
        remaining = 0.9 * sum(weights.values())
        for bucket in sorted(weights):
            if (remaining := remaining - weights[bucket]) <= 0:
                break
        return first_bucket * (1.05 ** (bucket + 1) - 1) / 0.05

    cpu = percentile(series.cpu, seconds_apart=step, first_bucket=10)
    memory = percentile(daily_peaks(series.memory, step), seconds_apart=DAY, first_bucket=10**7 / MIB)
    return Requests(max(cpu * 1.15, 25), max(memory * 1.15, 250))


def krr(series: Series, _step: int) -> Requests:
    """Take the 95th percentile of CPU, and the peak of memory plus 15%."""
    cpu = sorted(known(series.cpu))
    return Requests(max(cpu[math.ceil(len(cpu) * 0.95) - 1], 10), max(max(known(series.memory)) * 1.15, 100))


def kube_census(training: Sequence[Series], step: int) -> list[Requests]:
    """Store every snapshot in a new history, and return what `recommend` then says."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings.model_validate(
            {"database": f"{folder}/census.db", "interval": timedelta(seconds=step)}
        )
        with open_database(settings.database, create=True) as history:
            replay(history, censuses(training, step), store_options(settings))
        [advice] = load_advice(settings)
    rows = {row.workload: row for row in advice.recommendations}
    requests = []
    for row in (rows[f"series{number}"] for number in range(len(training))):
        if row.recommended_cpu_cores is None or row.recommended_memory_bytes is None:
            raise SystemExit(f"{row.workload} got no advice: {row.reason}")
        requests.append(Requests(row.recommended_cpu_cores * 1000, row.recommended_memory_bytes / MIB))
    return requests


def censuses(training: Sequence[Series], step: int) -> Iterator[Census]:
    pods = [deployment_pod(f"series{number}", cpu="4", memory="16Gi") for number in range(len(training))]
    cluster = [
        namespace("kube-system"),
        node(allocatable={"cpu": "100k", "memory": "1Pi", "pods": "10k"}),
        *pods,
    ]
    for index in range(len(training[0].cpu)):
        metrics = [
            usage(pod, app=(series.cpu[index], series.memory[index]))
            for pod, series in zip(pods, training, strict=True)
            if series.cpu[index] is not None and series.memory[index] is not None
        ]
        yield census_of([*cluster, *metrics], at=START + timedelta(seconds=index * step))


def known(samples: Samples) -> list[int]:
    return [value for value in samples if value is not None]


def daily_peaks(samples: Samples, step: int) -> Samples:
    per_day = DAY // step
    return [
        max(known(samples[first : first + per_day]), default=None)
        for first in range(0, len(samples), per_day)
    ]


def share_above(requests: Sequence[float], samples: Sequence[Samples]) -> float:
    above = sum(
        value > request for request, series in zip(requests, samples, strict=True) for value in known(series)
    )
    return above / sum(len(known(series)) for series in samples)


def backtest(path: Path, limit: int | None) -> bool:
    """Print a trace's table, and return whether the advice met its targets."""
    trace = json.loads(gzip.decompress(path.read_bytes()))
    step, days = trace["series"][0]["step_seconds"], 14 if trace["days"] > 14 else 7
    cut = days * DAY // step
    whole = [Series(entry["cpu_millicores"], entry["memory_mib"]) for entry in trace["series"][:limit]]
    training = [Series(series.cpu[:cut], series.memory[:cut]) for series in whole]
    later = [Series(series.cpu[cut:], series.memory[cut:]) for series in whole]
    rivals: dict[str, Callable[[Series, int], Requests]] = {"VPA": vpa, "KRR": krr}
    advice = {name: [rule(series, step) for series in training] for name, rule in rivals.items()}
    began = time.process_time()
    advice["kube-census"] = kube_census(training, step)

    print(
        f"\n{path.name}: {len(whole)} series, {days} + {trace['days'] - days} days, {time.process_time() - began:.0f} s"
    )
    print("| Rule | Cores | CPU samples above | GiB | Days with memory above | Series with memory above |")
    print("|---|---|---|---|---|---|")
    scores = {}
    for name, requests in advice.items():
        millicores, mib = zip(*requests, strict=True)
        cores, gib = sum(millicores) / 1000, sum(mib) / 1024
        cpu_above = share_above(millicores, [series.cpu for series in later])
        days_above = share_above(mib, [daily_peaks(series.memory, step) for series in later])
        series_above = share_above(mib, [[max(known(series.memory), default=None)] for series in later])
        print(
            f"| {name} | {cores:.1f} | {cpu_above:.1%} | {gib:.1f} | {days_above:.1%} | {series_above:.1%} |"
        )
        scores[name] = (cores, cpu_above, gib, days_above, series_above)
    targets = (*scores["VPA"][:2], *scores["KRR"][2:])
    is_met = all(ours <= target for ours, target in zip(scores["kube-census"], targets, strict=True))
    print("The targets are met." if is_met else "A target is missed.")
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="+", help="trace files, or folders of them")
    parser.add_argument("--series", type=int, help="use only the first so many series of each")
    arguments = parser.parse_args()
    files = [
        file
        for path in arguments.traces
        for file in (sorted(path.glob("*.json.gz")) if path.is_dir() else [path])
    ]
    results = [backtest(file, arguments.series) for file in files]
    raise SystemExit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
