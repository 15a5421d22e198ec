"""What is wrong with the demo's cluster. Each fault begins some time before the end and lasts to it.

A node for the demo whose CPU is all taken while its memory is both stranded and overcommitted.

Work that Admiralty has sent to another cluster. It holds nothing here, so the true hours are the same.
"""

import json
from dataclasses import replace

from report.simulator.clock import DAY, HOUR, MINUTE, Process
from report.simulator.objects import Manifest
from report.simulator.pods import Pod, Template, container
from report.simulator.scenario import Namespace, Service, SparkJob
from report.simulator.spark_operator import Application
from report.simulator.true_hours import Holding
from report.simulator.workloads import Deployment
from report.simulator.world import World

_NAMESPACES = (Namespace("partner-api", "storefront", quota=(4, 8)), Namespace("experiments", "data-science"))
_SERVICES = (
    Service("partner-api", "partner-gateway", 4, 950, 1792, rollout_every=None, busy=0.06),
    Service("experiments", "label-studio", 3, 0, 0),
)
_JOB = SparkJob("experiments", "", "apply", DAY, 0, (10 * MINUTE, 20 * MINUTE), 3, failure_rate=0)


def inject_faults(world: World, end: int) -> None:
    for namespace in _NAMESPACES:
        world.add_namespace(namespace)
    for service in _SERVICES:
        world.clock.spawn(Deployment(world, service).run())
    faults = (
        (3 * DAY, _driver_kept_by_sidecar(world)),
        (2 * DAY, _cordon(world)),
        (20 * HOUR, _pod_that_fits_nowhere(world)),
        (6 * HOUR, _fractional_memory(world)),
        (3 * HOUR, _lost_node(world)),
    )
    for before_end, fault in faults:
        world.clock.spawn(_delayed(max(MINUTE, end - before_end - world.clock.now), fault))


def _delayed(seconds: int, process: Process) -> Process:
    yield seconds
    yield from process


def _cordon(world: World) -> Process:
    yield 0
    world.pools["services"].nodes[0].cordon()


def _lost_node(world: World) -> Process:
    node = world.pools["services"].nodes[1]
    node.set_ready("Unknown", world.clock.now)
    pods = [pod for pod in world.listed.values() if isinstance(pod, Pod) and pod.node is node]
    for pod in pods:
        pod.changed()
    yield 5 * MINUTE  # The default toleration of an unreachable node.
    for pod in pods:
        if pod.on_evicted:
            pod.on_evicted()


def _pod_that_fits_nowhere(world: World) -> Process:
    holding = Holding("experiments", "graph-embedding", 6000, 480 * 1024, 0)
    containers = [container("train", holding.name, holding.millis, holding.mib)]
    pod = world.create(Template(holding, "spark", containers, "Never"), holding.name, {}, [])
    while True:
        yield 5 * MINUTE  # The scheduler tries again at least this often.
        world.pools["spark"].explain(pod)


def _driver_kept_by_sidecar(world: World) -> Process:
    job = replace(_JOB, name="cohort-backfill", driver_memory="8g")
    application = Application(world, world.dice_for(job.namespace, job.name), job, job.name)
    millis, mib = 100, 128
    sidecar = container("log-shipper", "log-shipper", millis, mib)
    application.declared["driver"]["sidecars"] = [sidecar]
    plain = application.driver_template
    holding = plain.holding._replace(millis=plain.holding.millis + millis, mib=plain.holding.mib + mib)
    containers = [sidecar, *plain.containers]
    application.driver_template = replace(plain, holding=holding, containers=containers, busy=0.01)
    yield from application.run()


def _fractional_memory(world: World) -> Process:
    job = replace(_JOB, name="price-elasticity", driver_memory="1g", memory="1.5g")
    application = Application(world, world.dice_for(job.namespace, job.name), job, job.name)
    yield 4
    application.refuse("failed to run spark-submit: Fractional values are not supported. Input was: 1.5")


def lopsided_node(*, pool: str, namespace: str, name: str) -> list[Manifest]:
    """The node and its one pod. They stand outside the simulation, and so outside its true hours."""
    node = f"{pool}-0"
    labels = {"karpenter.sh/nodepool": pool, "node.kubernetes.io/instance-type": "m6i.2xlarge"}
    resources = {"requests": {"cpu": "8", "memory": "4Gi"}, "limits": {"memory": "96Gi"}}
    return [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": node, "uid": node, "labels": labels},
            "status": {
                "allocatable": {"cpu": "8", "memory": "30Gi", "pods": "58"},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "uid": name},
            "spec": {"nodeName": node, "containers": [{"name": "main", "resources": resources}]},
            "status": {"phase": "Running"},
        },
    ]


_PREFIX = "multicluster.admiralty.io"


def offloaded(*, target: str, namespace: str, job: str, pods: int) -> list[Manifest]:
    """The target's virtual node, and the proxies of one Job on it."""
    node = f"admiralty-{target}"
    marks = {"virtual-kubelet.io/provider": "admiralty", f"{_PREFIX}/cluster-target-name": target}
    containers = [{"name": "main", "resources": {"requests": {"cpu": "4", "memory": "16Gi"}}}]
    source = json.dumps({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers}})
    virtual_node: Manifest = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node, "uid": node, "labels": marks},
        "spec": {
            "taints": [{"key": "virtual-kubelet.io/provider", "value": "admiralty", "effect": "NoSchedule"}]
        },
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
    proxies: list[Manifest] = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": f"{job}-{number}",
                "namespace": namespace,
                "uid": f"{job}-{number}",
                "annotations": {f"{_PREFIX}/sourcepod-manifest": source},
                "ownerReferences": [
                    {"apiVersion": "batch/v1", "kind": "Job", "name": job, "controller": True}
                ],
            },
            "spec": {"schedulerName": "admiralty-proxy", "nodeName": node, "containers": containers},
            "status": {"phase": "Running"},
        }
        for number in range(pods)
    ]
    return [virtual_node, *proxies]
