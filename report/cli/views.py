"""Commands that read the cluster now and print a table. They store nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from typer import Option

from report.census import Census
from report.cli.console import exit_status, look, print_table
from report.cli.options import DUMP, FORMAT, Command, with_settings
from report.scheduling.pending import diagnose
from report.scheduling.state import SchedulerState
from report.settings import Settings
from report.tables.columns import Row, Table, build_table, filter_table, sort_table
from report.tables.snapshot.namespaces import NamespaceRow, namespace_rows
from report.tables.snapshot.nodes import NodeRow, node_rows
from report.tables.snapshot.pending import PendingGroupRow, PendingRow, pending_group_rows, pending_rows
from report.tables.snapshot.spark import SparkRow, spark_rows

Sort = Annotated[str | None, Option(metavar="COLUMN", help="A CSV column. Numbers go largest first.")]
Reverse = Annotated[bool, Option("--reverse", help="Turn the order round.")]
Filters = Annotated[
    list[str] | None,
    Option("--filter", metavar="TEXT", help="Text in any cell, or COLUMN=GLOB. Repeatable."),
]


Source = tuple[type[Row], Callable[[Census], Sequence[Row]]]


def _view(
    summary: str, source: Source, headings: Mapping[str, str], *, for_people: Source | None = None
) -> Command:
    """CSV and JSON have the rows of the report's file. A terminal gets those `for_people`, if they differ."""

    def view(settings: Settings, sort: Sort = None, reverse: Reverse = False, filters: Filters = None) -> int:
        row_type, rows_of = (for_people or source) if settings.format == "table" else source

        def selected(rows: Sequence[Row]) -> Table:
            return sort_table(filter_table(build_table(row_type, rows), filters or ()), sort, reverse=reverse)

        selected([])  # A wrong column is refused before the long read.
        census = look(settings)
        print_table(selected(rows_of(census)), settings.format, headings)
        return exit_status(complete=census.complete)

    view.__doc__ = summary
    return with_settings(*DUMP, FORMAT)(view)


nodes = _view(
    "Print each node's requests and limits, as fractions of allocatable.",
    (NodeRow, node_rows),
    {
        "node": "NODE",
        "pool": "POOL",
        "ready": "READY",
        "cordoned": "CORDONED",
        "pod_count": "PODS",
        "cpu_allocatable_cores": "CORES",
        "cpu_request_cores": "HELD",
        "cpu_free_cores": "FREE",
        "cpu_request_fraction": "CPU REQ",
        "cpu_limit_fraction": "CPU LIM",
        "cpu_usage_fraction": "CPU USED",
        "memory_allocatable_bytes": "MEMORY",
        "memory_request_fraction": "MEM REQ",
        "memory_limit_fraction": "MEM LIM",
        "memory_usage_fraction": "MEM USED",
        "gpu_request_fraction": "GPU REQ",
    },
)

namespaces = _view(
    "Print what each namespace holds, waits for and has committed.",
    (NamespaceRow, namespace_rows),
    {
        "namespace": "NAMESPACE",
        "team": "TEAM",
        "pod_count": "PODS",
        "cpu_request_cores": "CORES",
        "cpu_usage_cores": "USED",
        "memory_request_bytes": "MEMORY",
        "gpu_request": "GPUS",
        "pending_pod_count": "PENDING",
        "pending_cpu_cores": "PENDING CORES",
        "committed_cpu_cores": "COMMITTED CORES",
        "committed_memory_bytes": "COMMITTED MEMORY",
    },
)

spark = _view(
    "Print each Spark application and schedule: declared, running and held.",
    (SparkRow, spark_rows),
    {
        "namespace": "NAMESPACE",
        "name": "NAME",
        "state": "STATE",
        "age_seconds": "AGE",
        "executors_declared": "DECLARED",
        "executors_running": "RUNNING",
        "executors_pending": "PENDING",
        "cpu_request_cores": "CORES",
        "memory_request_bytes": "MEMORY",
        "memory_overhead_fraction": "OVERHEAD",
        "next_run_at": "NEXT RUN",
        "next_run_fits_quota": "FITS QUOTA",
        "problem": "PROBLEM",
    },
)

pending = _view(
    "Print why pods are pending: by workload and cause, or in CSV and JSON by pod and reason.",
    (PendingRow, lambda census: pending_rows(census, diagnose(SchedulerState(census)))),
    {
        "namespace": "NAMESPACE",
        "workload": "WORKLOAD",
        "pod_count": "PODS",
        "longest_wait_seconds": "WAITED",
        "cause": "CAUSE",
        "requests": "ASKS FOR",
        "explanation": "WHY",
        "scheduler_message": "SCHEDULER SAYS",
    },
    for_people=(PendingGroupRow, lambda census: pending_group_rows(census, diagnose(SchedulerState(census)))),
)
