"""The pods that Spark makes for a job, and the spec that asks for them."""

from report.simulator.api import Manifest, cpu
from report.simulator.ledger import Holding
from report.simulator.nodes import GPU
from report.simulator.pods import Template, container
from report.simulator.scenario import SparkJob
from report.simulator.world import World

SPARK_VERSION = "3.5.3"
IMAGE = f"spark:{SPARK_VERSION}"
_MIN_OVERHEAD_MIB = 384


def pod_mib(heap: str, *, python: bool) -> int:
    """Heap plus overhead, for a heap such as `512m` or `8g`. Spark cuts the product of two doubles."""
    mib = int(heap[:-1]) * {"m": 1, "g": 1024}[heap[-1]]
    return mib + max(int((0.4 if python else 0.1) * mib), _MIN_OVERHEAD_MIB)


def driver_template(job: SparkJob) -> Template:
    mib = pod_mib(job.driver_memory, python=job.python)
    return _template(job, "driver", "batch", (1000, mib, 0), busy=0.3)


def executor_template(job: SparkJob) -> Template:
    size = (job.request_millis or job.cores * 1000, pod_mib(job.memory, python=job.python), job.gpus)
    return _template(job, "executor", _executor_pool(job), size, busy=0.75)


def application_spec(world: World, job: SparkJob, ttl: int | None) -> Manifest:
    shared: Manifest = {"serviceAccount": "spark"}
    if job.queue:
        shared |= {"schedulerName": "yunikorn", "labels": {"queue": job.queue}}
    driver = {"cores": 1, "memory": job.driver_memory} | shared | world.placement("batch")
    executor = {"cores": job.cores, "memory": job.memory} | shared | world.placement(_executor_pool(job))
    main_file = f"local:///opt/jobs/{job.name}.{'py' if job.python else 'jar'}"
    spec: Manifest = {
        "type": "Python" if job.python else "Scala",
        "mode": "cluster",
        "sparkVersion": SPARK_VERSION,
        "image": f"registry.example.com/{IMAGE}",
        "mainApplicationFile": main_file,
        "restartPolicy": {"type": "Never"},
        "driver": driver,
        "executor": executor,
    }
    if job.request_millis:
        executor["coreRequest"] = cpu(job.request_millis)
    if job.gpus:
        executor["gpu"] = {"name": GPU, "quantity": job.gpus}
    if job.min_executors is None:
        executor["instances"] = job.executors
    else:
        bounds = {"minExecutors": job.min_executors, "maxExecutors": job.executors}
        spec["dynamicAllocation"] = {"enabled": True, "initialExecutors": job.min_executors, **bounds}
    if job.retries:
        retry = {"onFailureRetries": job.retries, "onFailureRetryInterval": 10}
        spec["restartPolicy"] = {"type": "OnFailure", **retry}
    if ttl is not None:
        spec["timeToLiveSeconds"] = ttl
    return spec


def _executor_pool(job: SparkJob) -> str:
    return "gpu" if job.gpus else "spark"


def _template(job: SparkJob, role: str, pool: str, size: tuple[int, int, int], *, busy: float) -> Template:
    return Template(
        Holding(job.namespace, job.name, *size),
        pool,
        [container(f"spark-kubernetes-{role}", IMAGE, *size)],
        restart_policy="Never",
        scheduler="yunikorn" if job.queue else "default-scheduler",
        busy=busy,
    )
