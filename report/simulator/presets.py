"""Ready-made scenarios: a bursty Spark platform of some 30 nodes, and a cluster of any size for benchmarks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle

from report.simulator.clock import DAY, HOUR, MINUTE
from report.simulator.scenario import (
    CronJob,
    DaemonSet,
    Machine,
    Notebook,
    PoolSpec,
    Scenario,
    Service,
    SparkJob,
    TeamNamespace,
)

_POOLS = (
    PoolSpec("system", Machine("m6i.xlarge", 4, 16), 3),
    PoolSpec("services", Machine("m6i.2xlarge", 8, 32), 9),
    PoolSpec("batch", Machine("m6i.2xlarge", 8, 32), 2, max_nodes=6),
    PoolSpec("spark", Machine("r6i.2xlarge", 8, 64), 2, max_nodes=40, spot=True, tainted=True),
    PoolSpec("gpu", Machine("g5.2xlarge", 8, 32, gpus=1), 2, max_nodes=5, tainted=True),
)

_NAMESPACES = (
    TeamNamespace("kube-system", "platform"),
    TeamNamespace("monitoring", "platform"),
    TeamNamespace("spark-operator", "platform"),
    TeamNamespace("airflow", "platform"),
    TeamNamespace("storefront", "storefront", quota=(40, 80)),
    TeamNamespace("search", "storefront"),
    TeamNamespace("ingest", "data-engineering", quota=(80, 400)),
    TeamNamespace("warehouse", "data-engineering", quota=(200, 1200)),
    TeamNamespace("analytics", "analytics", quota=(120, 700)),
    TeamNamespace("finance", "finance"),
    TeamNamespace("fraud", "risk"),
    TeamNamespace("ml-training", "data-science"),
    TeamNamespace("notebooks", "data-science"),
    TeamNamespace("legacy-reports", None),
)

_AWS_NODE = DaemonSet("kube-system", "aws-node", 50, 64)
_KUBE_PROXY = DaemonSet("kube-system", "kube-proxy", 100, 64)
_DAEMON_SETS = (_AWS_NODE, _KUBE_PROXY, DaemonSet("monitoring", "fluent-bit", 100, 192))

_system = partial(Service, pool="system", rollout_every=20 * DAY, utilization=0.35)
# Each service gives its namespace, name, replicas, millicores and MiB.
_SERVICES = (
    _system("kube-system", "coredns", 3, 100, 170),
    _system("kube-system", "cluster-autoscaler", 1, 100, 600),
    _system("kube-system", "metrics-server", 2, 100, 200),
    _system("kube-system", "yunikorn-scheduler", 1, 500, 1024),
    _system("spark-operator", "spark-operator-controller", 2, 1000, 2048),
    _system("spark-operator", "spark-history-server", 1, 500, 4096),
    _system("monitoring", "grafana", 2, 250, 512),
    _system("monitoring", "metrics-store", 1, 1500, 6144),
    Service("airflow", "airflow-scheduler", 2, 1000, 2048, rollout_every=7 * DAY),
    Service("airflow", "airflow-webserver", 2, 500, 2048, rollout_every=7 * DAY),
    Service("airflow", "airflow-worker", 3, 500, 2048, max_replicas=5, rollout_every=7 * DAY),
    Service("storefront", "web", 6, 500, 1024, max_replicas=16, rollout_every=DAY // 2, utilization=0.7),
    Service("storefront", "checkout", 4, 500, 1024, max_replicas=8, rollout_every=DAY, utilization=0.65),
    Service("storefront", "catalog", 6, 250, 768, rollout_every=2 * DAY),
    Service("storefront", "sessions", 3, 250, 2048),
    Service("search", "query-api", 4, 750, 3072, max_replicas=7),
    Service("search", "suggest", 3, 250, 512),
    Service("ingest", "event-collector", 4, 500, 1024, max_replicas=8, utilization=0.7),
    Service("analytics", "dashboards", 3, 500, 2048),
    Service("fraud", "scoring-api", 4, 500, 1536, rollout_every=2 * DAY),
    Service("legacy-reports", "report-server", 2, 2000, 8192, rollout_every=None, utilization=0.04),
    Service("ml-training", "embedding-server", 1, 2000, 8192, rollout_every=None, pool="gpu", gpus=1),
)

_CRON_JOBS = (
    CronJob("search", "refresh-index", 15 * MINUTE, 2 * MINUTE, (60, 200), 2000, 4096),
    CronJob("storefront", "expire-carts", 30 * MINUTE, 0, (15, 50), 250, 512),
    CronJob("finance", "sync-ledger", HOUR, 11 * MINUTE, (90, 420), 1000, 2048),
    CronJob("airflow", "clean-logs", 6 * HOUR, 45 * MINUTE, (30, 120), 100, 256),
    CronJob("legacy-reports", "export-pdfs", DAY, 5 * HOUR, (1500, 3000), 2000, 6144),
)


def _minutes(shortest: int, longest: int) -> tuple[int, int]:
    return shortest * MINUTE, longest * MINUTE


# Each job gives its namespace, name, launcher, period, offset, range of run lengths and executors.
_job = SparkJob
_large = partial(SparkJob, cores=4, request_millicores=3500, memory="24g", driver_memory="4g")
_python = partial(SparkJob, python=True)
_nightly = partial(_large, failure_rate=0.15, retries=2)
_WAREHOUSE = "root.warehouse"  # A YuniKorn queue.

_SHORT_SCHEDULES = (
    _job("ingest", "compact-events", "schedule", 10 * MINUTE, MINUTE, (50, 150), 8, queue="root.ingest"),
    _job("ingest", "load-orders", "schedule", 15 * MINUTE, 0, (60, 180), 6, memory="4g", queue="root.ingest"),
    _python("fraud", "score-transactions", "schedule", 10 * MINUTE, 6 * MINUTE, (40, 130), 6, memory="4g"),
    _python("analytics", "refresh-funnels", "schedule", 30 * MINUTE, 7 * MINUTE, (70, 170), 10),
    _job("finance", "reconcile-payments", "schedule", HOUR, 20 * MINUTE, (60, 160), 8),
)
_STATIC_JOBS = (
    _job("ingest", "clickstream", "apply", MINUTE, 0, (2 * DAY, 5 * DAY), 6, queue="root.streaming"),
    _nightly("warehouse", "nightly-facts", "apply", DAY, HOUR, _minutes(150, 260), 20, queue=_WAREHOUSE),
    _nightly("finance", "close-books", "apply", DAY, 4 * HOUR, _minutes(50, 110), 8),
    _large("search", "rebuild-index", "schedule", 6 * HOUR, 30 * MINUTE, _minutes(35, 80), 8),
    _python("ml-training", "train-ranker", "apply", DAY, 13 * HOUR, _minutes(120, 300), 3, cores=6, gpus=1),
)
_DYNAMIC_JOBS = (
    _job("warehouse", "merge-changes", "schedule", 2 * HOUR, 600, _minutes(25, 70), 24, 2, queue=_WAREHOUSE),
    _python("ml-training", "build-features", "schedule", 4 * HOUR, 50 * MINUTE, _minutes(40, 110), 18, 1),
)
_AIRFLOW_TASKS = (
    _python("analytics", "sessionize", "airflow", HOUR, 0, _minutes(8, 24), 12, dag="web_analytics"),
    _python("analytics", "attribute-sales", "airflow", 3 * HOUR, 0, _minutes(15, 45), 16, 2, dag="marketing"),
    _job("analytics", "publish-kpis", "airflow", 30 * MINUTE, 0, (45, 170), 6, dag="web_analytics"),
    _job("warehouse", "check-quality", "airflow", HOUR, 0, (60, 200), 8, dag="warehouse_hourly"),
    _large("warehouse", "load-dimensions", "airflow", HOUR, 1800, _minutes(5, 16), 8, dag="warehouse_hourly"),
    _python("fraud", "retrain-rules", "airflow", DAY, 3 * HOUR, _minutes(40, 90), 10, dag="fraud_daily"),
)

PLATFORM = Scenario(
    pools=_POOLS,
    namespaces=_NAMESPACES,
    daemon_sets=_DAEMON_SETS,
    services=_SERVICES,
    cron_jobs=_CRON_JOBS,
    spark_jobs=_SHORT_SCHEDULES + _STATIC_JOBS + _DYNAMIC_JOBS + _AIRFLOW_TASKS,
    notebooks=(Notebook("notebooks", "churn-study", 6), Notebook("notebooks", "pricing-lab", 4)),
)

# This runs the same pods at the same times as PLATFORM, but deletes what finished Spark runs leave behind.
AIRFLOW_DELETES = replace(PLATFORM, airflow_deletes=True, schedule_ttl=MINUTE)

# The work of simulating and recording grows with the number of pods, so the demo's jobs run less often.
_DEMO_PERIOD = 8 * HOUR
DEMO = replace(
    PLATFORM,
    has_faults=True,
    spark_jobs=tuple(
        replace(job, every=_DEMO_PERIOD, offset=job.offset + number % 8 * HOUR)
        if job.launcher != "apply" and job.every < _DEMO_PERIOD
        else job
        for number, job in enumerate(PLATFORM.spark_jobs)
    ),
    cron_jobs=tuple(job._replace(every=max(job.every, _DEMO_PERIOD)) for job in PLATFORM.cron_jobs),
)


# The parts of `build_sized_scenario`.
_MACHINE = Machine("m6i.4xlarge", 16, 64)
_SIZED_DAEMON_SETS = (_KUBE_PROXY, _AWS_NODE)
# The shares of new pods. The few that remain are retries, and DaemonSet pods on new nodes.
_ROLLOUT_SHARE, _CRON_SHARE, _SPARK_SHARE = 0.20, 0.33, 0.44
_EXECUTORS = 4
_CRON_SECONDS, _SPARK_SECONDS = (30, 270), (2 * MINUTE, 20 * MINUTE)
_MAX_PODS_PER_NODE = 80


def build_sized_scenario(*, nodes: int, workloads: int, pods: int, new_pods_per_day: int) -> Scenario:
    """Return a scenario with exactly so many workloads, and on average so many nodes and unfinished pods."""
    cron_count, spark_count = max(1, workloads * 15 // 100), max(1, workloads // 10)
    service_count = workloads - cron_count - spark_count - len(_SIZED_DAEMON_SETS)
    cron_rate, spark_rate = new_pods_per_day * _CRON_SHARE / DAY, new_pods_per_day * _SPARK_SHARE / DAY
    cron_pods, spark_pods = cron_rate * sum(_CRON_SECONDS) / 2, spark_rate * sum(_SPARK_SECONDS) / 2
    batch_nodes, spark_nodes = 1 + int((cron_pods + spark_pods / 5) / 10), 1 + int(spark_pods / 7)
    service_nodes = nodes - batch_nodes - spark_nodes
    replicas = pods - nodes * len(_SIZED_DAEMON_SETS) - round(cron_pods + spark_pods)
    if new_pods_per_day < 1 or not 0 < service_count <= replicas <= service_nodes * _MAX_PODS_PER_NODE:
        raise ValueError(f"no cluster has {nodes} nodes, {workloads} workloads and {pods} pods at this churn")
    cron_every = round(cron_count / cron_rate / MINUTE) * MINUTE
    spark_every = round(spark_count * (_EXECUTORS + 1) / spark_rate / MINUTE) * MINUTE
    if cron_every < 6 * MINUTE or spark_every < 25 * MINUTE:
        raise ValueError(f"{workloads} workloads are too few to make {new_pods_per_day} pods a day")

    namespaces = [f"product-{number:03d}" for number in range(max(1, workloads // 10))]
    teams = [TeamNamespace(name, f"team-{number // 3:02d}") for number, name in enumerate(namespaces)]
    millicores = min(2000, service_nodes * _MACHINE.cores * 600 // replicas)
    rollout_every = round(replicas * DAY / (new_pods_per_day * _ROLLOUT_SHARE))
    return Scenario(
        pools=(
            PoolSpec("services", _MACHINE, service_nodes),
            PoolSpec("batch", _MACHINE, batch_nodes, 2 * batch_nodes + 1),
            PoolSpec("spark", _MACHINE, spark_nodes // 2, 4 * spark_nodes, spot=True, tainted=True),
        ),
        namespaces=(TeamNamespace("kube-system", "platform"), *teams),
        daemon_sets=_SIZED_DAEMON_SETS,
        services=tuple(_build_services(namespaces, service_count, replicas, millicores, rollout_every)),
        cron_jobs=tuple(_build_cron_jobs(namespaces, cron_count, cron_every)),
        spark_jobs=tuple(_build_spark_jobs(namespaces, spark_count, spark_every)),
        keep_finished=2 * HOUR,
        schedule_ttl=2 * HOUR,
    )


def _build_services(
    namespaces: list[str], count: int, replicas: int, mean_millicores: int, rollout_every: int
) -> Iterator[Service]:
    for number, namespace in zip(range(count), cycle(namespaces)):
        name, share = f"service-{number:04d}", (replicas + number) // count
        millicores, mib = mean_millicores * (2 + number % 5) // 4, mean_millicores * (2 + number % 3)
        yield Service(namespace, name, share, millicores, mib, rollout_every=rollout_every)


def _build_cron_jobs(namespaces: list[str], count: int, every: int) -> Iterator[CronJob]:
    for number, namespace in zip(range(count), cycle(namespaces)):
        offset = number * every // count // MINUTE * MINUTE
        yield CronJob(namespace, f"cron-{number:04d}", every, offset, _CRON_SECONDS, 500, 1024)


def _build_spark_jobs(namespaces: list[str], count: int, every: int) -> Iterator[SparkJob]:
    job = partial(SparkJob, seconds=_SPARK_SECONDS, executors=_EXECUTORS, memory="4g")
    for number, namespace in zip(range(count), cycle(namespaces)):
        offset, dag = number * every // count // MINUTE * MINUTE, f"etl{number:04d}"
        yield job(namespace, f"{dag}-load", "airflow" if number % 2 else "schedule", every, offset, dag=dag)
