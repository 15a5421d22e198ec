"""The simulator's front: the objects at a moment, and the hours that were truly held.

What metrics-server would answer. Usage is for show: it has no bearing on the true hours.
"""

import math
import zlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from report.simulator.clock import DAY, HOUR, MINUTE, load, timestamp
from report.simulator.injected_faults import inject_faults
from report.simulator.nodes import Node
from report.simulator.objects import Manifest
from report.simulator.pods import Pod
from report.simulator.rng import Rng
from report.simulator.scenario import Scenario
from report.simulator.spark_operator import run_notebook, run_spark_job
from report.simulator.true_hours import Holding, Hours, Key
from report.simulator.workloads import Deployment, run_cron_job
from report.simulator.world import World

# Every daily job has run, and left what it leaves, before the start.
_WARM_UP = DAY + 6 * HOUR
_MISSED_SLOT_RATE = 0.03
_MEAN_SECONDS_BETWEEN_OUTAGES = 5 * DAY
_OUTAGE_SECONDS = (20 * MINUTE, 90 * MINUTE)


class Simulation:
    """Runs only as far as it is asked. Going back in time is allowed, but replays from the beginning."""

    def __init__(self, scenario: Scenario, *, seed: int, start: datetime, end: datetime) -> None:
        if _second(end) <= _second(start):
            raise ValueError("a simulation must end after it starts")
        self.scenario, self.seed, self.start, self.end = scenario, seed, start, end
        self._world = self._new_world()

    def objects_at(self, moment: datetime) -> list[Manifest]:
        """What is unchanged since the last call is the same dict. Parts are shared too, so change none."""
        return [found.manifest or found.render() for found in self._world_at(moment).listed.values()]

    def metrics_at(self, moment: datetime) -> list[Manifest]:
        """PodMetrics and NodeMetrics."""
        return metrics(self._world_at(moment))

    def true_hours(self, since: datetime, until: datetime) -> dict[str, Hours]:
        """Requests by namespace, from each pod's binding until it finished or was gone."""
        return self._pod_hours(since, until, lambda holding: holding.group)

    def true_workload_hours(self, since: datetime, until: datetime) -> dict[tuple[str, str], Hours]:
        """By namespace and the workload's name in the scenario."""
        return self._pod_hours(since, until, lambda holding: (holding.group, holding.name))

    def true_node_hours(self, since: datetime, until: datetime) -> dict[str, Hours]:
        """Allocatable by pool, while each Node was listed. `object_hours` is node-hours."""
        span = self._reach(since, until)
        return self._world.node_ledger.hours(*span, lambda holding: holding.group)

    def snapshot_times(self, interval: timedelta, *, missed: bool = True) -> list[datetime]:
        """Each slot from the start, a few seconds late. The first and the last are never missed."""
        step, first, last = int(interval.total_seconds()), _second(self.start), _second(self.end)
        if step < 1:
            raise ValueError("the interval must be a second or more")
        dice = Rng(self.seed, "snapshots")
        slots = range(first, last + 1, step)
        down = {slot for since, until in self._outages() for slot in _within(slots, since, until)}
        times = []
        for slot in slots:
            late = min(dice.between(1, 8), step - 1, last - slot)
            lost = dice.chance(_MISSED_SLOT_RATE) or slot in down
            if not (missed and lost) or slot in (slots[0], slots[-1]):
                times.append(datetime.fromtimestamp(slot + late, UTC))
        return times

    def _outages(self) -> list[tuple[int, int]]:
        """The same at every interval, so that intervals can be compared."""
        dice, moment, outages = Rng(self.seed, "outages"), _second(self.start), []
        while (moment := moment + dice.between(HOUR, 2 * _MEAN_SECONDS_BETWEEN_OUTAGES)) < _second(self.end):
            outages.append((moment, moment + dice.between(*_OUTAGE_SECONDS)))
        return outages

    def _pod_hours(self, since: datetime, until: datetime, key: Callable[[Holding], Key]) -> dict[Key, Hours]:
        span = self._reach(since, until)
        return self._world.pod_ledger.hours(*span, key)

    def _reach(self, since: datetime, until: datetime) -> tuple[int, int]:
        first, last = self._checked(since), self._checked(until)
        if last < first:
            raise ValueError("a period cannot end before it begins")
        self._world.clock.advance(last)
        return first, last

    def _world_at(self, moment: datetime) -> World:
        second = self._checked(moment)
        if second < self._world.clock.now:
            self._world = self._new_world()
        self._world.clock.advance(second)
        return self._world

    def _checked(self, moment: datetime) -> int:
        second = _second(moment)
        if second < _second(self.start):
            raise ValueError(f"{moment.isoformat()} is before the simulation's start")
        return second

    def _new_world(self) -> World:
        scenario = self.scenario
        world = World(scenario, self.seed, _second(self.start) - _WARM_UP)
        for process in (
            *(Deployment(world, spec).run() for spec in scenario.services),
            *(run_cron_job(world, spec) for spec in scenario.cron_jobs),
            *(run_spark_job(world, spec) for spec in scenario.spark_jobs),
            *(run_notebook(world, spec) for spec in scenario.notebooks),
        ):
            world.clock.spawn(process)
        if scenario.blemishes:
            inject_faults(world, _second(self.end))
        return world


def _second(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError(f"{moment.isoformat()} has no time zone")
    return math.floor(moment.timestamp())


def _within(slots: range, since: int, until: int) -> range:
    return slots[-((slots.start - since) // slots.step) : -((slots.start - until) // slots.step)]


_SYSTEM_MILLIS, _SYSTEM_MIB = 60, 700


def metrics(world: World) -> list[Manifest]:
    now = world.clock.now
    nodes = [node for pool in world.pools.values() for node in pool.nodes if node.ready == "True"]
    used = {node.uid: [_SYSTEM_MILLIS, _SYSTEM_MIB] for node in nodes}
    found = []
    for pod in world.listed.values():
        if isinstance(pod, Pod) and pod.started and not pod.released and pod.node and pod.node.uid in used:
            millis, mib = _pod_usage(pod, now)
            used[pod.node.uid][0] += millis
            used[pod.node.uid][1] += mib
            containers = [{"name": pod.template.containers[0]["name"], "usage": _usage(millis, mib)}]
            found.append(_sample(pod, now) | {"containers": containers})
    return found + [_sample(node, now) | {"usage": _usage(*used[node.uid])} for node in nodes]


def _pod_usage(pod: Pod, now: int) -> tuple[int, int]:
    noise = zlib.crc32(f"{pod.uid}{now}".encode()) / 2**32
    template = pod.template
    rhythm = 0.4 + 0.6 * load(now) if template.restart_policy == "Always" else 1.0
    # A pod without requests uses something all the same.
    millis = (pod.holding.millis or 300) * template.busy * rhythm * (0.75 + 0.5 * noise)
    mib = (pod.holding.mib or 512) * (0.15 + 0.8 * template.busy + 0.05 * noise)
    return max(1, int(millis)), int(mib)


def _sample(subject: Pod | Node, now: int) -> Manifest:
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": f"{subject.kind}Metrics",
        "metadata": {"name": subject.name} | ({"namespace": subject.namespace} if subject.namespace else {}),
        "timestamp": timestamp(now),
        "window": "15s",
    }


def _usage(millis: int, mib: int) -> dict[str, str]:
    return {"cpu": f"{millis * 10**6}n", "memory": f"{mib * 1024}Ki"}
