import ast
import copy
import os
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import astuple
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

import report.simulator
from report.simulator.presets import DEMO, PLATFORM
from report.simulator.rng import Rng
from report.simulator.simulation import Simulation
from tests.simulator.manifests import START, amounts, held, label, of_kind, requests, simulate, uid, watch

pytestmark = pytest.mark.slow

HOUR = timedelta(hours=1)
FIVE_MINUTES = timedelta(minutes=5)
DIGEST = """
import hashlib, json
from report.simulator.presets import DEMO
from tests.simulator.manifests import simulate
run = simulate(DEMO, hours=2)
print(hashlib.sha256(json.dumps([run.objects_at(run.end), run.metrics_at(run.end)]).encode()).hexdigest())
"""


def test_same_seed_gives_the_same_objects_in_another_process():
    def digest(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        root = Path(__file__).parents[2]
        return subprocess.check_output([sys.executable, "-c", DIGEST], env=environment, cwd=root)

    assert digest("1") == digest("2")


def test_random_numbers_are_the_same_on_every_python():
    rng = Rng(1, "cluster")
    assert (rng.uid(), rng.name_suffix(), rng.between(0, 10**6)) == (
        "da175584-c496-4f87-ade6-b7bb07b147a7",
        "hspkp",
        109252,
    )


def test_another_seed_gives_other_hours():
    first, second = (
        simulate(PLATFORM, hours=1, seed=seed).true_hours(START, START + HOUR) for seed in (1, 2)
    )
    assert first != second


def test_objects_do_not_depend_on_earlier_calls():
    watched = simulate(DEMO, hours=3)
    seen = dict(watch(watched, seconds=600))
    watched.true_hours(START, watched.end)
    moment = START + 2 * HOUR
    assert seen[moment] == watched.objects_at(moment) == simulate(DEMO, hours=3).objects_at(moment)


def test_unchanged_objects_are_reused_and_none_is_edited():
    simulation = simulate(DEMO, hours=1)
    before = simulation.objects_at(START)
    frozen = copy.deepcopy(before)
    after = {uid(item): item for item in simulation.objects_at(START + FIVE_MINUTES)}
    simulation.objects_at(START + HOUR)
    assert before == frozen
    assert sum(after.get(uid(item)) is item for item in before) > 0.75 * len(before)


def test_true_hours_equal_sampling_every_second():
    simulation = simulate(DEMO, hours=0.5, start=START + 0.9 * HOUR)
    by_namespace, by_pool, samples, manifests = defaultdict(Counter), defaultdict(Counter), Counter(), {}
    for _, objects in watch(simulation, seconds=1):
        for item in held(objects) + of_kind(objects, "Node"):
            manifests[id(item)] = item
            samples[id(item)] += 1
    for key, item in manifests.items():
        if item["kind"] == "Pod":
            sums, size = by_namespace[item["metadata"]["namespace"]], requests(item)
        else:
            sums, size = (
                by_pool[label(item, "eks.amazonaws.com/nodegroup")],
                amounts(item["status"]["allocatable"]),
            )
        for index, amount in enumerate((size[0] / 1000, size[1] / 1024, size[2], 1)):
            sums[index] += amount * samples[key] / 3600

    period = (simulation.start, simulation.end)
    for sampled, truth in (
        (by_namespace, simulation.true_hours(*period)),
        (by_pool, simulation.true_node_hours(*period)),
    ):
        assert sampled.keys() == truth.keys()
        for name, hours in truth.items():
            assert astuple(hours) == pytest.approx(tuple(sampled[name].values()), rel=1e-9)


def test_hours_add_up_over_periods_and_workloads():
    simulation = simulate(PLATFORM, hours=6)
    middle = START + 2.5 * HOUR
    parts = Counter()
    for period in ((START, middle), (middle, simulation.end)):
        for (namespace, _), hours in simulation.true_workload_hours(*period).items():
            parts[namespace] += hours.cpu_core_hours
    totals = simulation.true_hours(START, simulation.end)
    assert parts == pytest.approx({name: hours.cpu_core_hours for name, hours in totals.items()})
    assert simulation.true_hours(middle, middle) == {}


def test_full_schedule_has_every_slot_a_few_seconds_late():
    simulation = simulate(PLATFORM, hours=24)
    times = simulation.snapshot_times(FIVE_MINUTES, missed=False)
    lateness = {(moment - START - slot * FIVE_MINUTES).total_seconds() for slot, moment in enumerate(times)}
    assert (len(times), times[-1]) == (289, simulation.end)
    assert lateness == set(range(9))


@pytest.mark.parametrize("minutes", [1, 5])
def test_schedule_misses_single_slots_and_has_outages(minutes):
    simulation, interval = simulate(PLATFORM, hours=30 * 24), timedelta(minutes=minutes)
    every, kept = simulation.snapshot_times(interval, missed=False), simulation.snapshot_times(interval)
    gaps = [later - earlier for earlier, later in pairwise(kept)]
    assert set(kept) < set(every)
    assert (kept[0], kept[-1]) == (every[0], every[-1])
    assert 0.02 < sum(round(gap / interval) == 2 for gap in gaps) / len(every) < 0.04
    assert 2 <= sum(gap > timedelta(minutes=20) for gap in gaps) <= 15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.objects_at(START - HOUR), "before the simulation's start"),
        (lambda run: run.objects_at(datetime.fromisoformat("2026-03-03T01:00")), "no time zone"),
        (lambda run: run.true_hours(run.end, START), "cannot end before it begins"),
        (lambda run: run.snapshot_times(timedelta(0)), "a second or more"),
        (lambda run: Simulation(PLATFORM, seed=1, start=START, end=START), "must end after it starts"),
    ],
)
def test_impossible_request_is_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call(simulate(PLATFORM, hours=1))


def test_simulator_shares_no_code_with_the_product():
    imported = set()
    for path in Path(report.simulator.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add("report" if node.level else node.module)
    ours = {".".join(name.split(".")[:2]) for name in imported if name.split(".")[0] == "report"}
    assert ours == {"report.simulator"}
