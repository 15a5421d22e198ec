"""Build reports for pages (a small cluster, a priced week, and both at the largest size), and read pages."""

import html
import re
from datetime import timedelta

from msgspec.structs import replace

from report.render.files import render_latest_files, render_period_files
from report.tables.columns import SizeColumns
from report.tables.period import (
    Change,
    ChargebackRow,
    ClusterCoverage,
    Coverage,
    Hours,
    NamespaceUsageRow,
    NodeUsageRow,
    PeriodReport,
    RunUsageRow,
    Statement,
    WorkloadUsageRow,
    total_hours,
)
from report.tables.snapshot import build_snapshot_report
from report.tables.trends import RecentHistory, RunSpan, Trend, TrendRow
from tests.support import spark
from tests.support.builders import T0, minutes, node, pod, quota, stamp
from tests.support.inventories import census_of

HOSTILE = "=1+1\"'><img src=x onerror=alert(1)></title></svg><script>alert(1)</script>{{ 7*7 }}"
START = T0.replace(hour=0)
END = START + timedelta(days=7)
PERIOD_COLUMNS = {"period_start": START, "period_end": END, "final": True, "cluster": "test"}


def snapshot_report(objects, **options):
    return build_snapshot_report(census_of(objects, **options), shapes={})


def busy_objects(name="shop"):
    """Return objects that give most tables a row. `name` is used wherever a user can choose a name."""
    labels = {"karpenter.sh/nodepool": name, "node.kubernetes.io/instance-type": name}
    allocatable = {"cpu": "4", "memory": "16Gi", "pods": "110", "nvidia.com/gpu": "1"}
    waiting = {"conditions": [{"type": "PodScheduled", "status": "False", "message": name}]}
    created = {"creationTimestamp": stamp(minutes(-90))}
    return [
        node(),
        node(
            name,
            labels=labels,
            allocatable=allocatable,
            status={"conditions": [{"type": "Ready", "status": "False"}]},
        ),
        pod(name, namespace=name, node=name, requests={"cpu": "1", "memory": "1Gi"}),
        pod("big", namespace=name, node=None, requests={"cpu": "64"}, metadata=created, status=waiting),
        quota(name, namespace=name, hard={"cpu": "70"}, used={"cpu": "65"}),
        spark.application(name, submitted=-30),
        spark.driver(name, started=-30),
    ]


def trend(cluster="test", *, hours=range(168), gaps=(), **fields):
    rows = [
        TrendRow(
            cluster=cluster,
            at=START + timedelta(hours=hour, minutes=30),
            cpu_request_cores=2 + hour % 24 / 12,
            cpu_allocatable_cores=8,
        )
        for hour in hours
    ]
    spans = [(START + timedelta(hours=first), START + timedelta(hours=last)) for first, last in gaps]
    return Trend(cluster=cluster, start=START, end=END, time_zone="UTC", rows=rows, gaps=spans, **fields)


def workload(name, core_hours, *, namespace="shop", gib_hours=0, gpu_hours=0, **fields):
    hours = Hours(core_hours, gib_hours, gpu_hours)
    return WorkloadUsageRow(
        **PERIOD_COLUMNS | fields, namespace=namespace, workload_kind="Deployment", workload=name, hours=hours
    )


def run(name, first_hour, last_hour, *, state="COMPLETED", core_hours=1, **fields):
    return RunUsageRow(
        **PERIOD_COLUMNS
        | {"namespace": "spark", "workload": name, "run_id": f"{name}-{first_hour}"}
        | fields,
        name=name,
        state=state,
        started_at=START + timedelta(hours=first_hour),
        ended_at=None if last_hour is None else START + timedelta(hours=last_hour),
        hours=Hours(core_hours),
    )


def pool(name="general", *, core_hours=1000, gpu_hours=0):
    return NodeUsageRow(
        **PERIOD_COLUMNS,
        pool=name,
        instance_type=name,
        capacity_type=None,
        node_hours=168,
        node_hours_estimated=0,
        cpu_allocatable_core_hours=core_hours,
        memory_allocatable_gib_hours=4 * core_hours,
        gpu_allocatable_hours=gpu_hours,
    )


def week(workloads, **fields):
    """Return a week's report. Each workload also makes a namespace row, so give each its own if that matters."""
    coverage = ClusterCoverage(cluster="test", observed_hours=168, previous_observed_hours=168, final=True)
    shared = ("namespace", "hours", "cost", "fully_priced", "cpu_efficiency", "memory_efficiency")
    report = PeriodReport(
        kind="week",
        first_day=START.date(),
        start=START,
        end=END,
        time_zone="UTC",
        final=True,
        history_id="1",
        coverage=Coverage(period_hours=168, observed_hours=168, fraction=1, clusters=[coverage]),
        snapshots=[],
        totals=total_hours(row.hours for row in workloads),
        change=Change(),
        namespaces=[
            NamespaceUsageRow(
                **PERIOD_COLUMNS, **{name: getattr(row, name) for name in shared}, change=Change()
            )
            for row in workloads
        ],
        workloads=workloads,
        runs=[],
        nodes=[pool()],
        notices=[],
        trends=[trend()],
    )
    return replace(report, **fields)


def priced_week(costs, *, idle=25.5, **fields):
    """`costs` maps teams to their direct cost, or to None if it is unpriced."""
    fully_priced = None not in costs.values()
    rows = [
        workload(team, 10.0 * number, namespace=team, team=team, cost=cost, fully_priced=cost is not None)
        for number, (team, cost) in enumerate(costs.items(), start=1)
    ]
    teams = [
        ChargebackRow(
            **PERIOD_COLUMNS, team=row.team, hours=row.hours, direct_cost=row.cost, total_cost=row.cost
        )
        for row in rows
    ]
    teams.append(
        ChargebackRow(**PERIOD_COLUMNS, team="(idle)", hours=Hours(), idle_cost=idle, total_cost=idle)
    )
    direct = round(sum(filter(None, costs.values())), 2)
    total = round(direct + idle, 2)
    statement = Statement(
        currency="EUR",
        total_cost=total,
        direct_cost=direct,
        shared_cost=0,
        idle_cost=idle,
        node_cost=total,
        fargate_cost=0,
        fixed_cost=0,
        fully_priced=fully_priced,
        previous_total_cost=total / 1.1,
        cost_change_fraction=0.1,
    )
    return week(rows, **{"teams": teams, "cost": statement} | fields)


def huge_snapshot(name_length=40):
    """Return a snapshot of 5,000 nodes and 150,000 pods, in 2,000 namespaces and 20,000 workloads."""
    small = snapshot_report(busy_objects(), at=END)
    sized = SizeColumns(cpu_request_cores=123.456, memory_request_bytes=123_456_789_012, gpu_request=0)
    healthy = next(row for row in small.nodes if row.ready)

    def name(number):
        return f"name-{number}-".ljust(name_length, "x")

    def many(row, count, *named, **fields):
        return [replace(row, **dict.fromkeys(named, name(number)), **fields) for number in range(count)]

    nodes = [
        replace(
            healthy,
            node=name(number),
            pool=f"pool-{number % 7 % 5}",
            ready=number % 900 > 0,
            cordoned=number % 400 == 1,
            cpu_request_fraction=number * 37 % 1003 / 1000,
        )
        for number in range(5000)
    ]
    tables = small.scheduling
    scheduling = replace(
        tables,
        pending_groups=many(
            tables.pending_groups[0], 2000, "workload", scheduler_message="<" * name_length * 4
        ),
        fits=many(tables.fits[0], 2000, "name"),
    )
    big = replace(
        small,
        totals=replace(
            small.totals, pod_count=150_000, node_count=5000, size=replace(sized, cpu_request_cores=74_073.6)
        ),
        nodes=nodes,
        node_conditions={row.node: () for row in nodes},
        node_resources=many(small.node_resources[0], 5000, "node"),
        namespaces=many(small.namespaces[0], 2000, "namespace", "team", size=sized),
        quotas=many(small.quotas[0], 6000, "namespace", "quota"),
        pods=small.pods[:1] * 150_000,
        workloads=many(small.workloads[0], 20_000, "namespace", "workload", "team", size=sized),
        spark=many(small.spark[0], 5000, "namespace", "name", "workload", "team", size=sized),
        teams=many(small.teams[0], 600, "team", size=sized),
        scheduling=scheduling,
    )
    lines = {name(number): [float(step % 7) for step in range(42)] for number in range(200)}
    runs = [
        RunSpan(
            namespace="spark",
            workload=name(number % 100),
            name=name(number),
            state="COMPLETED",
            started_at=END - timedelta(seconds=4 * number + 60),
            ended_at=END - timedelta(seconds=4 * number),
        )
        for number in range(20_000)
    ]
    return big, RecentHistory(trend=trend(namespace_cores=lines), runs=runs)


def huge_week(name_length=40):
    names = [f"name-{number}-".ljust(name_length, "x") for number in range(5000)]
    runs = [
        run(names[n % 100], n / 120, n / 120 + 0.1, state="FAILED" if n % 97 == 0 else "COMPLETED")
        for n in range(20_000)
    ]
    return priced_week({name: 1.01 + number for number, name in enumerate(names)}, runs=runs)


def render_files(report, **options):
    if isinstance(report, PeriodReport):
        return dict(render_period_files(report, by_schedule=True))
    return dict(render_latest_files(report, **options))


def render_page(report, **options):
    return render_files(report, **options)["index.html"].decode()


def visible_text(markup):
    """Return the text that a reader sees."""
    body = re.sub(r"(?s)<(style|script|title)>.*?</\1>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def first_screen(markup):
    return visible_text(markup.partition('<nav class="menu"')[0])


def section(markup, name):
    return re.search(rf'(?s)<section id="{name}">.*?</section>', markup)[0]
