"""What metrics-server would answer. Usage is for show: it has no bearing on the true hours."""

import zlib

from report.simulator.api import Manifest
from report.simulator.clock import load, timestamp
from report.simulator.nodes import Node
from report.simulator.pods import Pod
from report.simulator.world import World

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
