"""The simulator's interface: a scenario's objects and metrics at any time, and the hours that it truly held."""

import math
import zlib
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from report.simulator.clock import DAY, HOUR, MINUTE, daily_load, format_timestamp
from report.simulator.injected_faults import inject_faults
from report.simulator.nodes import Node
from report.simulator.objects import JsonObject, drop_empty
from report.simulator.pods import Pod
from report.simulator.rng import Rng
from report.simulator.scenario import Scenario
from report.simulator.spark_operator import run_notebook, run_spark_job
from report.simulator.true_hours import TrueHours
from report.simulator.workloads import Deployment, run_cron_job
from report.simulator.world import Event, World

_WARM_UP = DAY + 6 * HOUR  # By the start, every daily job has run and left its finished objects.
_MISSED_SLOT_RATE = 0.03
_MEAN_SECONDS_BETWEEN_OUTAGES = 5 * DAY
_OUTAGE_SECONDS = (20 * MINUTE, 90 * MINUTE)
_SYSTEM_MILLICORES, _SYSTEM_MIB = 60, 700  # What a node uses besides its pods.


class Simulation:
    """A scenario that runs only as far as it is asked. Going back in time replays it from the beginning."""

    def __init__(self, scenario: Scenario, *, seed: int, start: datetime, end: datetime) -> None:
        self.scenario, self.seed, self.start, self.end = scenario, seed, start, end
        self._first, self._last = _epoch_second(start), _epoch_second(end)
        if self._last <= self._first:
            raise ValueError("a simulation must end after it starts")
        self._world = self._build_world()

    def objects_at(self, when: datetime) -> list[JsonObject]:
        """Return every manifest. Do not edit them: they share parts, and an unchanged one is reused."""
        return [api_object.manifest() for api_object in self._seek(when).objects.values()]

    def take_events(self, until: datetime) -> list[Event]:
        """Run to this time, and return the events since the last call. The first call starts recording them."""
        world = self._seek(until)
        events, world.events = world.events or [], []
        return events

    def metrics_at(self, when: datetime) -> list[JsonObject]:
        """Return PodMetrics and NodeMetrics, as metrics-server would. They do not affect the true hours."""
        world = self._seek(when)
        now, metrics = world.clock.now, []
        nodes = [node for pool in world.pools.values() for node in pool.nodes if node.ready == "True"]
        node_usage = {node: [_SYSTEM_MILLICORES, _SYSTEM_MIB] for node in nodes}
        for pod in world.objects.values():
            if isinstance(pod, Pod) and pod.started_at and not pod.released and pod.node in node_usage:
                millicores, mib = _real_usage(pod, now)
                node_usage[pod.node][0] += millicores
                node_usage[pod.node][1] += mib
                name, usage = pod.template.containers[-1]["name"], _format_usage(millicores, mib)
                metrics.append(_build_metrics(pod, now, containers=[{"name": name, "usage": usage}]))
        return metrics + [_build_metrics(node, now, usage=_format_usage(*node_usage[node])) for node in nodes]

    def true_hours(self, since: datetime, until: datetime) -> dict[str, TrueHours]:
        """Return the requests held by each namespace, from a pod's binding until it finished or was gone."""
        return self._world.pod_hours.sum_hours(*self._run_to(since, until), attrgetter("group"))

    def true_workload_hours(self, since: datetime, until: datetime) -> dict[tuple[str, str], TrueHours]:
        """Return the requests held, by namespace and the workload's name in the scenario."""
        return self._world.pod_hours.sum_hours(*self._run_to(since, until), attrgetter("group", "name"))

    def true_node_hours(self, since: datetime, until: datetime) -> dict[str, TrueHours]:
        """Return each pool's allocatable resources over the time that its nodes were listed."""
        return self._world.node_hours.sum_hours(*self._run_to(since, until), attrgetter("group"))

    def snapshot_times(self, interval: timedelta, *, missed: bool = True) -> list[datetime]:
        """Return when a scheduled job would run: a few seconds into each slot.

        With `missed`, some slots are lost by chance or to an outage, but never the first or the last.
        """
        step = int(interval.total_seconds())
        if step < 1:
            raise ValueError("the interval must be a second or more")
        rng, outages, times = Rng(self.seed, "snapshots"), self._plan_outages(), []
        slots = range(self._first, self._last + 1, step)
        for slot in slots:
            delay = min(rng.between(1, 8), step - 1, self._last - slot)
            is_lost = rng.chance(_MISSED_SLOT_RATE) or any(slot in outage for outage in outages)
            if not (missed and is_lost) or slot in (slots[0], slots[-1]):
                times.append(datetime.fromtimestamp(slot + delay, UTC))
        return times

    def _plan_outages(self) -> list[range]:
        """Return the outages. They do not depend on the interval, so that intervals can be compared."""
        rng, second, outages = Rng(self.seed, "outages"), self._first, []
        while (second := second + rng.between(HOUR, 2 * _MEAN_SECONDS_BETWEEN_OUTAGES)) < self._last:
            outages.append(range(second, second + rng.between(*_OUTAGE_SECONDS)))
        return outages

    def _run_to(self, since: datetime, until: datetime) -> tuple[int, int]:
        """Run at least to the end of the period, and return its bounds in seconds."""
        first, last = self._check_time(since), self._check_time(until)
        if last < first:
            raise ValueError("a period cannot end before it begins")
        self._world.clock.advance(last)
        return first, last

    def _seek(self, when: datetime) -> World:
        second = self._check_time(when)
        if second < self._world.clock.now:
            self._world = self._build_world()
        self._world.clock.advance(second)
        return self._world

    def _check_time(self, when: datetime) -> int:
        if (second := _epoch_second(when)) < self._first:
            raise ValueError(f"{when.isoformat()} is before the simulation's start")
        return second

    def _build_world(self) -> World:
        world = World(self.scenario, self.seed, self._first - _WARM_UP)
        for process in (
            *(Deployment(world, spec).run() for spec in self.scenario.services),
            *(run_cron_job(world, spec) for spec in self.scenario.cron_jobs),
            *(run_spark_job(world, spec) for spec in self.scenario.spark_jobs),
            *(run_notebook(world, spec) for spec in self.scenario.notebooks),
        ):
            world.clock.spawn(process)
        if self.scenario.has_faults:
            inject_faults(world, self._last)
        return world


def _epoch_second(when: datetime) -> int:
    if when.utcoffset() is None:
        raise ValueError(f"{when.isoformat()} has no time zone")
    return math.floor(when.timestamp())


def _real_usage(pod: Pod, now: int) -> tuple[int, int]:
    """Return the millicores and MiB that the pod uses. Even a pod without requests uses some."""
    noise = zlib.crc32(f"{pod.uid}{now}".encode()) / 2**32
    load = 0.4 + 0.6 * daily_load(now) if pod.template.restart_policy == "Always" else 1.0
    millicores = (pod.footprint.millicores or 300) * pod.template.utilization * load * (0.75 + 0.5 * noise)
    mib = (pod.footprint.mib or 512) * (0.15 + 0.8 * pod.template.utilization + 0.05 * noise)
    return max(1, int(millicores)), int(mib)


def _build_metrics(subject: Pod | Node, now: int, **usage: object) -> JsonObject:
    metadata = drop_empty(name=subject.name, namespace=subject.namespace)
    head = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": f"{subject.kind}Metrics", "metadata": metadata}
    return head | {"timestamp": format_timestamp(now), "window": "15s", **usage}


def _format_usage(millicores: int, mib: int) -> dict[str, str]:
    return {"cpu": f"{millicores * 10**6}n", "memory": f"{mib * 1024}Ki"}
