"""Commands that read the cluster now and print a table. They store nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from typer import Option

from report.census import Census
from report.cli.console import collect_one_cluster, exit_status, print_table
from report.cli.options import DUMP, FORMAT, Command, with_settings
from report.scheduling.pending import diagnose_pending_pods
from report.scheduling.state import SchedulerState
from report.settings import Settings
from report.tables.columns import Row, Table, build_table, filter_table, sort_table
from report.tables.snapshot.namespaces import NamespaceRow, namespace_rows
from report.tables.snapshot.nodes import NodeRow, node_rows
from report.tables.snapshot.pending import PendingGroupRow, PendingRow, pending_group_rows, pending_rows
from report.tables.snapshot.spark import SparkRow, spark_rows

Sort = Annotated[
    str | None, Option(metavar="COLUMN", help="Sort by this CSV column. The largest number comes first.")
]
Reverse = Annotated[bool, Option("--reverse", help="Reverse the order.")]
Filters = Annotated[
    list[str] | None,
    Option(
        "--filter",
        metavar="TEXT",
        help="Keep rows with this text in any cell, or that match COLUMN=GLOB. Repeatable.",
    ),
]
_Rows = tuple[type[Row], Callable[[Census], Sequence[Row]]]


def _table_command(
    summary: str, rows: _Rows, headings: Mapping[str, str], *, terminal_rows: _Rows | None = None
) -> Command:
    """Build a command. CSV and JSON get the rows of the report's file, and the terminal may get other rows."""

    def view(settings: Settings, sort: Sort = None, reverse: Reverse = False, filters: Filters = None) -> int:
        row_type, build_rows = (terminal_rows or rows) if settings.format == "table" else rows

        def select(unsorted: Sequence[Row]) -> Table:
            table = filter_table(build_table(row_type, unsorted), filters or ())
            return sort_table(table, sort, reverse=reverse)

        select([])  # This rejects an unknown column before the long read.
        census = collect_one_cluster(settings)
        print_table(select(build_rows(census)), settings.format, headings)
        return exit_status(complete=census.complete)

    view.__doc__ = summary
    return with_settings(*DUMP, FORMAT)(view)


nodes = _table_command(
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

namespaces = _table_command(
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

spark = _table_command(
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

pending = _table_command(
    "Print why pods are pending: by workload and cause, or in CSV and JSON by pod and reason.",
    (PendingRow, lambda census: pending_rows(census, diagnose_pending_pods(SchedulerState(census)))),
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
    terminal_rows=(
        PendingGroupRow,
        lambda census: pending_group_rows(census, diagnose_pending_pods(SchedulerState(census))),
    ),
)
