"""A scenario of a given size, for benchmarks."""

from report.simulator.clock import DAY, HOUR, MINUTE
from report.simulator.scenario import (
    CronJob,
    DaemonSet,
    Machine,
    Namespace,
    Pool,
    Scenario,
    Service,
    SparkJob,
)

_MACHINE = Machine("m6i.4xlarge", 16, 64)
_DAEMON_SETS = (DaemonSet("kube-system", "kube-proxy", 100, 64), DaemonSet("kube-system", "aws-node", 50, 64))
# Shares of the new pods. The few that remain are DaemonSet pods on new nodes, and retries.
_FROM_ROLLOUTS, _FROM_CRON_JOBS, _FROM_SPARK = 0.20, 0.33, 0.44
_EXECUTORS = 4
_CRON_SECONDS, _SPARK_SECONDS = (30, 270), (2 * MINUTE, 20 * MINUTE)
_MAX_PODS_PER_NODE = 80


def sized(*, nodes: int, workloads: int, pods: int, new_pods_per_day: int) -> Scenario:
    """`workloads` is exact; the others are met on average. `pods` leaves out finished ones."""
    cron_count, spark_count = max(1, workloads * 15 // 100), max(1, workloads // 10)
    service_count = workloads - cron_count - spark_count - len(_DAEMON_SETS)
    cron_rate, spark_rate = new_pods_per_day * _FROM_CRON_JOBS / DAY, new_pods_per_day * _FROM_SPARK / DAY
    cron_pods, spark_pods = cron_rate * sum(_CRON_SECONDS) / 2, spark_rate * sum(_SPARK_SECONDS) / 2
    batch_nodes, spark_nodes = 1 + int((cron_pods + spark_pods / 5) / 10), 1 + int(spark_pods / 7)
    service_nodes = nodes - batch_nodes - spark_nodes
    replicas = pods - nodes * len(_DAEMON_SETS) - round(cron_pods + spark_pods)
    if new_pods_per_day < 1 or not 0 < service_count <= replicas <= service_nodes * _MAX_PODS_PER_NODE:
        raise ValueError(f"no cluster has {nodes} nodes, {workloads} workloads and {pods} pods at this churn")
    cron_every = round(cron_count / cron_rate / MINUTE) * MINUTE
    spark_every = round(spark_count * (_EXECUTORS + 1) / spark_rate / MINUTE) * MINUTE
    if cron_every < 6 * MINUTE or spark_every < 25 * MINUTE:
        raise ValueError(f"{workloads} workloads are too few to make {new_pods_per_day} pods a day")

    names = [f"product-{number:03d}" for number in range(max(1, workloads // 10))]
    teams = [Namespace(name, f"team-{number // 3:02d}") for number, name in enumerate(names)]
    millis = min(2000, service_nodes * _MACHINE.cores * 600 // replicas)
    rollout_every = round(replicas * DAY / (new_pods_per_day * _FROM_ROLLOUTS))
    return Scenario(
        pools=(
            Pool("services", _MACHINE, service_nodes),
            Pool("batch", _MACHINE, batch_nodes, max_nodes=2 * batch_nodes + 1),
            Pool("spark", _MACHINE, spark_nodes // 2, max_nodes=4 * spark_nodes, spot=True, tainted=True),
        ),
        namespaces=(Namespace("kube-system", "platform"), *teams),
        daemon_sets=_DAEMON_SETS,
        services=_services(names, service_count, replicas, millis, rollout_every),
        cron_jobs=_cron_jobs(names, cron_count, cron_every),
        spark_jobs=_spark_jobs(names, spark_count, spark_every),
        keep_finished=2 * HOUR,
        schedule_ttl=2 * HOUR,
    )


def _services(names: list[str], count: int, replicas: int, millis: int, every: int) -> tuple[Service, ...]:
    return tuple(
        Service(
            names[number % len(names)],
            f"service-{number:04d}",
            replicas=(replicas + number) // count,
            millis=millis * (2 + number % 5) // 4,
            mib=millis * (2 + number % 3),
            rollout_every=every,
        )
        for number in range(count)
    )


def _cron_jobs(names: list[str], count: int, every: int) -> tuple[CronJob, ...]:
    return tuple(
        CronJob(names[number % len(names)], f"cron-{number:04d}", every, offset, _CRON_SECONDS, 500, 1024)
        for number, offset in enumerate(_offsets(count, every))
    )


def _spark_jobs(names: list[str], count: int, every: int) -> tuple[SparkJob, ...]:
    return tuple(
        SparkJob(
            names[number % len(names)],
            f"etl{number:04d}-load",
            "airflow" if number % 2 else "schedule",
            every,
            offset,
            _SPARK_SECONDS,
            _EXECUTORS,
            memory="4g",
            dag=f"etl{number:04d}",
        )
        for number, offset in enumerate(_offsets(count, every))
    )


def _offsets(count: int, every: int) -> list[int]:
    return [number * every // count // MINUTE * MINUTE for number in range(count)]
