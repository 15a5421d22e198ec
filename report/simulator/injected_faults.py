"""The problems that the demo's cluster has, so that its report has findings to show.

`inject_faults` adds them to a simulation. `build_unbalanced_node` and `build_offloaded_job` return fixed
manifests, which stand outside the simulation and do not count towards its true hours.
"""

import json
from dataclasses import replace
from typing import Any

from report.simulator.clock import DAY, HOUR, MINUTE, Process
from report.simulator.nodes import Node
from report.simulator.objects import JsonObject, build_condition, drop_empty
from report.simulator.pods import Pod, PodTemplate, build_container
from report.simulator.scenario import Service, SparkJob, TeamNamespace
from report.simulator.spark_operator import SparkApplication
from report.simulator.true_hours import Footprint
from report.simulator.workloads import Deployment
from report.simulator.world import World

_ADMIRALTY = "multicluster.admiralty.io"
_PROVIDER_LABEL = "virtual-kubelet.io/provider"
_READY = {"conditions": [{"type": "Ready", "status": "True"}]}
_FILLS_QUOTA = Service("partner-api", "partner-gateway", 4, 950, 1792, rollout_every=None, utilization=0.06)
_HAS_NO_REQUESTS = Service("experiments", "label-studio", 3, 0, 0)
_JOB = SparkJob("experiments", "", "apply", DAY, 0, (10 * MINUTE, 20 * MINUTE), 3, failure_rate=0)
_NIGHTLY = SparkJob(
    "finance", "orders", "apply", DAY, 0, (25 * MINUTE, 30 * MINUTE), 8, failure_rate=0, retries=1
)
_GOOD_NIGHTS = 5


def inject_faults(world: World, end: int) -> None:
    """Schedule each fault to begin some time before `end`, and to last until then."""
    world.add_namespace(TeamNamespace("partner-api", "storefront", quota=(4, 8)))
    world.add_namespace(TeamNamespace("experiments", "data-science"))
    for service in (_FILLS_QUOTA, _HAS_NO_REQUESTS):
        world.clock.spawn(Deployment(world, service).run())
    for seconds_before_end, fault in (
        (3 * DAY, _keep_driver_alive_with_sidecar),
        (2 * DAY, _cordon_node),
        (20 * HOUR, _create_oversized_pod),
        (17 * HOUR, _leak_memory),
        (6 * HOUR, _submit_fractional_memory),
        (3 * HOUR, _lose_node),
    ):
        world.clock.spawn(fault(world), delay=max(MINUTE, end - seconds_before_end - world.clock.now))
    world.clock.spawn(_run_until_a_bad_night(world, last_start=end - DAY - 7 * HOUR))


def build_unbalanced_node(*, pool: str, namespace: str, name: str) -> list[JsonObject]:
    """Return a node and a pod that takes all its CPU, strands its memory and overcommits it with a limit."""
    node = f"{pool}-0"
    labels = {"karpenter.sh/nodepool": pool, "node.kubernetes.io/instance-type": "m6i.2xlarge"}
    status = {"allocatable": {"cpu": "8", "memory": "30Gi", "pods": "58"}, **_READY}
    resources = {"requests": {"cpu": "8", "memory": "4Gi"}, "limits": {"memory": "96Gi"}}
    spec = {"nodeName": node, "containers": [{"name": "main", "resources": resources}]}
    return [
        _build_object("Node", node, {}, status, labels=labels),
        _build_object("Pod", name, spec, {"phase": "Running"}, namespace=namespace),
    ]


def build_unused_claim(*, namespace: str, name: str, gib: int, created_at: str) -> JsonObject:
    """Return a bound PersistentVolumeClaim that no pod mounts."""
    spec = {"storageClassName": "gp3", "volumeName": f"pv-{name}"}
    status = {"phase": "Bound", "capacity": {"storage": f"{gib}Gi"}}
    return _build_object(
        "PersistentVolumeClaim", name, spec, status, namespace=namespace, creationTimestamp=created_at
    )


def build_offloaded_job(*, target: str, namespace: str, job: str, pods: int) -> list[JsonObject]:
    """Return Admiralty's virtual node for the cluster `target`, and the proxy pods of one Job on it."""
    node = f"admiralty-{target}"
    labels = {_PROVIDER_LABEL: "admiralty", f"{_ADMIRALTY}/cluster-target-name": target}
    taints = [{"key": _PROVIDER_LABEL, "value": "admiralty", "effect": "NoSchedule"}]
    containers = [{"name": "main", "resources": {"requests": {"cpu": "4", "memory": "16Gi"}}}]
    source_pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers}})
    metadata = {
        "namespace": namespace,
        "annotations": {f"{_ADMIRALTY}/sourcepod-manifest": source_pod},
        "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": job, "controller": True}],
    }
    spec = {"schedulerName": "admiralty-proxy", "nodeName": node, "containers": containers}
    return [
        _build_object("Node", node, {"taints": taints}, _READY, labels=labels),
        *(_build_object("Pod", f"{job}-{n}", spec, {"phase": "Running"}, **metadata) for n in range(pods)),
    ]


def _build_object(kind: str, name: str, spec: JsonObject, status: JsonObject, **metadata: Any) -> JsonObject:
    head = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "uid": name, **metadata}}
    return head | drop_empty(spec=spec, status=status)


def _cordon_node(world: World) -> Process:
    yield 0
    world.pools["services"].nodes[0].cordon()


def _lose_node(world: World) -> Process:
    node = world.pools["services"].nodes[1]
    node.set_ready("Unknown", world.clock.now)
    pods = [pod for pod in world.objects.values() if isinstance(pod, Pod) and pod.node is node]
    for pod in pods:
        pod.mark_changed()
    yield 5 * MINUTE  # By default, pods tolerate an unreachable node this long.
    for pod in pods:
        if pod.on_evicted:
            pod.on_evicted()


def _leak_memory(world: World) -> Process:
    size = Footprint("search", "spell-checker", 250, 512)
    template = PodTemplate(size, "services", [build_container(size)], utilization=0.1)
    pod = world.create_pod(template, size.name, {}, [])
    yield pod.when_running
    while True:
        yield 5 * MINUTE
        pod.restart_after_oom_kill(world.clock.now)


def _run_until_a_bad_night(world: World, last_start: int) -> Process:
    """Run a job on several nights. On the last, it is retried, and then loses three executors and a node."""
    rng = world.workload_rng(_NIGHTLY.namespace, _NIGHTLY.name)
    for start in range(last_start - _GOOD_NIGHTS * DAY, last_start, DAY):
        if start > world.clock.now:
            yield start - world.clock.now
            application = SparkApplication(world, rng, _NIGHTLY, _NIGHTLY.name)
            yield from application.run()
            application.delete()
    yield max(MINUTE, last_start - world.clock.now)
    slow_job = replace(_NIGHTLY, seconds=(80 * MINUTE, 90 * MINUTE))
    application = SparkApplication(world, rng, slow_job, slow_job.name)
    world.clock.spawn(application.run(sure_failures=1))
    while application.status().get("executionAttempts") != 2:
        yield MINUTE
    yield 20 * MINUTE
    assert application.executors
    for _ in range(3):
        yield from application.executors.lose_executor()
        yield 5 * MINUTE
    _reclaim_node(world, next(pod.node for pod in application.executors.pods if pod.node))


def _reclaim_node(world: World, node: Node) -> None:
    """Take a spot node away without notice. The garbage collector then deletes its pods."""
    node.cordon()
    world.pools[node.pool.name].nodes.remove(node)
    world.remove_node(node)
    for pod in [pod for pod in world.objects.values() if isinstance(pod, Pod) and pod.node is node]:
        pod.disruption = build_condition("DisruptionTarget", "True", world.clock.now, "DeletionByPodGC")
        if pod.on_evicted:
            pod.on_evicted()
        world.delete_pod(pod)


def _create_oversized_pod(world: World) -> Process:
    size = Footprint("experiments", "graph-embedding", 6000, 480 * 1024)
    template = PodTemplate(size, "spark", [build_container(size, "train")], "Never")
    pod = world.create_pod(template, size.name, {}, [])
    while True:
        yield 5 * MINUTE  # The scheduler retries at least this often.
        world.pools["spark"].mark_unschedulable(pod)


def _keep_driver_alive_with_sidecar(world: World) -> Process:
    job = replace(_JOB, name="cohort-backfill", driver_memory="8g")
    application = SparkApplication(world, world.workload_rng(job.namespace, job.name), job, job.name)
    extra = Footprint(job.namespace, "log-shipper", 100, 128)
    sidecar, driver = build_container(extra), application.driver_template
    application.spec()["driver"]["sidecars"] = [sidecar]
    millicores, mib = driver.footprint.millicores + extra.millicores, driver.footprint.mib + extra.mib
    application.driver_template = driver._replace(
        footprint=Footprint(job.namespace, job.name, millicores, mib),
        containers=[sidecar, *driver.containers],
        utilization=0.01,
    )
    yield from application.run()


def _submit_fractional_memory(world: World) -> Process:
    job = replace(_JOB, name="price-elasticity", driver_memory="1g", memory="1.5g")
    application = SparkApplication(world, world.workload_rng(job.namespace, job.name), job, job.name)
    yield 4
    application.fail_submission("Fractional values are not supported. Input was: 1.5")
