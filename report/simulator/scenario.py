"""What a simulated cluster is made of. Times are seconds, CPU is millicores and memory is MiB."""

from dataclasses import dataclass
from typing import Literal

from report.simulator.clock import DAY, HOUR


@dataclass(frozen=True)
class Machine:
    instance_type: str
    cores: int
    gib: int
    gpus: int = 0


@dataclass(frozen=True)
class Pool:
    name: str
    machine: Machine
    nodes: int
    max_nodes: int = 0  # Above `nodes`, the pool is autoscaled.
    spot: bool = False
    tainted: bool = False


@dataclass(frozen=True)
class Namespace:
    name: str
    team: str | None
    # Cores and GiB. Admission is not simulated, so a quota must cover all that its namespace can ask for.
    quota: tuple[int, int] | None = None


@dataclass(frozen=True)
class DaemonSet:
    namespace: str
    name: str
    millis: int
    mib: int


@dataclass(frozen=True)
class Service:
    namespace: str
    name: str
    replicas: int
    millis: int
    mib: int
    max_replicas: int = 0  # Above `replicas`, it follows the daily rhythm.
    rollout_every: int | None = 3 * DAY  # On average.
    pool: str = "services"
    gpus: int = 0
    busy: float = 0.55  # The share of its CPU request that it uses at the day's peak.


@dataclass(frozen=True)
class CronJob:
    namespace: str
    name: str
    every: int
    offset: int
    seconds: tuple[int, int]
    millis: int
    mib: int


@dataclass(frozen=True)
class SparkJob:
    """One run at a time: a slot that comes while the last run is still going is skipped."""

    namespace: str
    name: str
    # A ScheduledSparkApplication, an Airflow task, or a manifest applied again under one name.
    launcher: Literal["schedule", "airflow", "apply"]
    every: int
    offset: int
    seconds: tuple[int, int]  # Of work, with all its executors.
    executors: int  # The most, if dynamic.
    min_executors: int | None = None  # Set for dynamic allocation.
    cores: int = 2
    request_millis: int | None = None
    memory: str = "8g"
    driver_memory: str = "2g"
    python: bool = False
    gpus: int = 0
    queue: str | None = None  # YuniKorn's.
    dag: str = ""
    failure_rate: float = 0.02
    retries: int = 0  # By the operator, under the same name.


@dataclass(frozen=True)
class Notebook:
    """A notebook server that runs spark-submit in client mode in office hours: executors, but no CR."""

    namespace: str
    name: str
    executors: int
    cores: int = 2
    memory: str = "8g"


@dataclass(frozen=True)
class Scenario:
    """Jobs and drivers run in the pool `batch`, executors in `spark`, or in `gpu` if they need one."""

    pools: tuple[Pool, ...]
    namespaces: tuple[Namespace, ...]
    daemon_sets: tuple[DaemonSet, ...] = ()
    services: tuple[Service, ...] = ()
    cron_jobs: tuple[CronJob, ...] = ()
    spark_jobs: tuple[SparkJob, ...] = ()
    notebooks: tuple[Notebook, ...] = ()
    keep_finished: int = 4 * HOUR  # The least time that finished Job pods and Airflow's CRs stay.
    schedule_ttl: int = 4 * HOUR  # `timeToLiveSeconds` of scheduled Spark runs.
    airflow_deletes: bool = False
    blemishes: bool = False
