"""The description of a cluster to simulate. Durations are in seconds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from report.simulator.clock import DAY, HOUR


class Machine(NamedTuple):
    instance_type: str
    cores: int
    gib: int
    gpus: int = 0


@dataclass(frozen=True)
class PoolSpec:
    name: str
    machine: Machine
    nodes: int
    max_nodes: int = 0  # If this is above `nodes`, the pool is autoscaled.
    spot: bool = False
    tainted: bool = False


class TeamNamespace(NamedTuple):
    name: str
    team: str | None
    # Cores and GiB. Admission is not simulated, so a quota must cover all that its namespace can request.
    quota: tuple[int, int] | None = None


class DaemonSet(NamedTuple):
    namespace: str
    name: str
    millicores: int
    mib: int


class Service(NamedTuple):
    """A long-running service, which is simulated as a Deployment."""

    namespace: str
    name: str
    replicas: int
    millicores: int
    mib: int
    max_replicas: int = 0  # If this is above `replicas`, the count follows the daily load.
    rollout_every: int | None = 3 * DAY  # On average.
    pool: str = "services"
    gpus: int = 0
    utilization: float = 0.55  # The share of its CPU request that it uses at the day's peak.


class CronJob(NamedTuple):
    namespace: str
    name: str
    every: int
    offset: int
    seconds: tuple[int, int]  # The shortest and the longest run.
    millicores: int
    mib: int


@dataclass(frozen=True)
class SparkJob:
    """A recurring Spark job. A slot that comes while the previous run is still going is skipped."""

    namespace: str
    name: str
    # A ScheduledSparkApplication, an Airflow task, or a manifest that is applied again under one name.
    launcher: Literal["schedule", "airflow", "apply"]
    every: int
    offset: int
    seconds: tuple[int, int]  # The shortest and the longest run, if all its executors are working.
    executors: int  # With dynamic allocation, this is the maximum.
    min_executors: int | None = None  # Setting this turns on dynamic allocation.
    cores: int = 2
    request_millicores: int | None = None
    memory: str = "8g"
    driver_memory: str = "2g"
    python: bool = False
    gpus: int = 0
    queue: str | None = None  # A YuniKorn queue.
    dag: str = ""
    failure_rate: float = 0.02
    retries: int = 0  # The operator retries a failed run under the same name.


class Notebook(NamedTuple):
    """A notebook server that runs Spark in client mode in office hours, so it has executors but no CR."""

    namespace: str
    name: str
    executors: int


@dataclass(frozen=True)
class Scenario:
    """A cluster. Jobs and drivers run in the pool `batch`, and executors in `spark` or `gpu`."""

    pools: tuple[PoolSpec, ...]
    namespaces: tuple[TeamNamespace, ...]
    daemon_sets: tuple[DaemonSet, ...] = ()
    services: tuple[Service, ...] = ()
    cron_jobs: tuple[CronJob, ...] = ()
    spark_jobs: tuple[SparkJob, ...] = ()
    notebooks: tuple[Notebook, ...] = ()
    keep_finished: int = 4 * HOUR  # Finished Job pods and Airflow's CRs stay at least this long.
    schedule_ttl: int = 4 * HOUR  # The `timeToLiveSeconds` of scheduled Spark runs.
    airflow_deletes: bool = False  # Airflow deletes each CR as soon as its run ends.
    has_faults: bool = False  # See injected_faults.py.
