"""What is wrong with the demo's cluster. Each fault begins some time before the end and lasts to it."""

from dataclasses import replace

from report.simulator.clock import DAY, HOUR, MINUTE, Process
from report.simulator.deployments import Deployment
from report.simulator.ledger import Holding
from report.simulator.pods import Pod, Template, container
from report.simulator.scenario import Namespace, Service, SparkJob
from report.simulator.spark_operator import Application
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
