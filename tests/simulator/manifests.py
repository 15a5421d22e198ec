"""Helpers that read the simulator's manifests as any client would, with none of its code."""

from datetime import UTC, datetime, timedelta

from report.simulator.simulation import Simulation

START = datetime(2026, 3, 3, tzinfo=UTC)
_MIB = {"Mi": 1, "Gi": 1024}


def simulate(scenario, *, hours, seed=1, start=START):
    return Simulation(scenario, seed=seed, start=start, end=start + timedelta(hours=hours))


def watch(simulation, *, seconds):
    """Yield the time and the objects at each step, from the start up to but not including the end."""
    moment = simulation.start
    while moment < simulation.end:
        yield moment, simulation.objects_at(moment)
        moment += timedelta(seconds=seconds)


def last_versions(simulation, *, seconds):
    """Return each object that was ever listed, as it was last seen."""
    return list(
        {uid(item): item for _, items in watch(simulation, seconds=seconds) for item in items}.values()
    )


def of_kind(objects, kind):
    return [item for item in objects if item["kind"] == kind]


def uid(item):
    return item["metadata"]["uid"]


def label(item, key):
    return item["metadata"].get("labels", {}).get(key)


def state(application):
    return application.get("status", {}).get("applicationState", {}).get("state", "")


def unfinished(objects):
    return [pod for pod in of_kind(objects, "Pod") if pod["status"]["phase"] not in ("Succeeded", "Failed")]


def held(objects):
    return [pod for pod in unfinished(objects) if "nodeName" in pod["spec"]]


def amounts(resources):
    """Return millicores, MiB and GPUs."""
    cpu, memory = resources.get("cpu", "0"), resources.get("memory", "0")
    millicores = int(cpu[:-1]) if cpu.endswith("m") else int(cpu) * 1000
    mib = 0 if memory == "0" else int(memory[:-2]) * _MIB[memory[-2:]]
    return millicores, mib, int(resources.get("nvidia.com/gpu", 0))


def total(sizes):
    return tuple(map(sum, zip((0, 0, 0), *sizes, strict=True)))


def requests(pod):
    return total(amounts(item["resources"].get("requests", {})) for item in pod["spec"]["containers"])
