"""The files of a report, in the order in which to publish them: the page and `report.json` last.

The files of a period's statement.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

import msgspec

from report.cluster.objects import NodeCondition
from report.findings import snapshot_findings
from report.notices import Finding, Notice
from report.render.formats import csv_bytes, json_text
from report.render.html import latest_page, period_page
from report.tables.columns import Row, build_table, row_to_dict
from report.tables.period import (
    ChargebackRow,
    ChargeRow,
    Hours,
    NodeUsageRow,
    PeriodReport,
    RunUsageRow,
    UnpricedRow,
    UsageRow,
    WorkloadUsageRow,
)
from report.tables.resources import period_resources
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.admiralty import OffloadedRow
from report.tables.snapshot.headroom import PoolFitRow, PoolHeadroomRow
from report.tables.snapshot.namespaces import NamespaceRow, QuotaRow
from report.tables.snapshot.nodes import NodeResourceRow, NodeRow
from report.tables.snapshot.pending import PendingRow
from report.tables.snapshot.pods import PodRow, TeamRow, WorkloadRow
from report.tables.snapshot.queues import QueueRow
from report.tables.snapshot.spark import SparkRow
from report.tables.trends import Recent

FORMAT_VERSION = 1
File = tuple[str, bytes]
SNAPSHOT_TABLES: dict[str, tuple[type[Row], Callable[[SnapshotReport], list[Row]]]] = {
    "nodes.csv": (NodeRow, attrgetter("nodes")),
    "node_resources.csv": (NodeResourceRow, attrgetter("node_resources")),
    "namespaces.csv": (NamespaceRow, attrgetter("namespaces")),
    "teams.csv": (TeamRow, attrgetter("teams")),
    "quotas.csv": (QuotaRow, attrgetter("quotas")),
    "pods.csv": (PodRow, attrgetter("pods")),
    "workloads.csv": (WorkloadRow, attrgetter("workloads")),
    "spark.csv": (SparkRow, attrgetter("spark")),
    "queues.csv": (QueueRow, attrgetter("queues")),
    "offloaded.csv": (OffloadedRow, attrgetter("offloaded")),
    "pending.csv": (PendingRow, attrgetter("scheduling.pending")),
    "headroom.csv": (PoolHeadroomRow, attrgetter("scheduling.pools")),
    "fits.csv": (PoolFitRow, attrgetter("scheduling.fits")),
}


def latest_files(
    present: SnapshotReport,
    *,
    history_notices: Sequence[Notice] = (),
    recent: Recent | None = None,
    in_fleet: bool = False,
) -> list[File]:
    notices, findings = [*present.notices, *history_notices], snapshot_findings(present)
    files = [
        *(_csv(name, row_type, rows_of(present)) for name, (row_type, rows_of) in SNAPSHOT_TABLES.items()),
        ("nodes.json", json_text(list(_porter_nodes(present))).encode()),
        ("index.html", latest_page(present, notices, findings, recent, in_fleet=in_fleet).encode()),
    ]
    summary = {
        "snapshots": [
            {"cluster": present.cluster, "taken_at": present.taken_at, "complete": present.complete}
        ],
        "totals": row_to_dict(present.totals),
        "coverage": {"complete": present.complete, "read": present.read},
    }
    return with_manifest(files, summary, notices, findings)


def period_files(usage: PeriodReport, *, by_schedule: bool) -> list[File]:
    """`by_schedule` tells `run`'s own report from one that `render` made early, or for one cluster."""
    files = [
        _csv("usage.csv", UsageRow, usage.namespaces),
        _csv("workload_usage.csv", WorkloadUsageRow, usage.workloads),
        _csv("spark_runs.csv", RunUsageRow, usage.runs),
        _csv("node_usage.csv", NodeUsageRow, usage.nodes),
        _csv("unpriced.csv", UnpricedRow, usage.unpriced),
        *billing_files(usage),
        ("index.html", period_page(usage).encode()),
    ]
    hours = row_to_dict(usage.totals) if usage.totals else dict.fromkeys(Hours.__struct_fields__)
    summary = {
        "period": {"kind": usage.kind, "start": usage.start, "end": usage.end, "time_zone": usage.time_zone},
        "final": usage.final,
        "history_id": usage.history_id,
        "by_schedule": by_schedule,
        "snapshots": usage.snapshots,
        "totals": hours | row_to_dict(usage.change),
        "resources": period_resources(usage),
        "cost": usage.cost,
        "coverage": usage.coverage,
    }
    return with_manifest(files, summary, usage.notices, usage.findings)


def _csv(name: str, row_type: type[Row], rows: Iterable[Row]) -> File:
    return name, csv_bytes(build_table(row_type, rows))


def with_manifest(
    files: list[File], summary: Mapping[str, object], notices: Sequence[Notice], findings: Sequence[Finding]
) -> list[File]:
    manifest = {
        "format_version": FORMAT_VERSION,
        **summary,
        "findings": findings,
        "warnings": [notice for notice in notices if notice.level != "note"],
        "notes": [notice for notice in notices if notice.level == "note"],
        "files": {
            name: {"sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
            for name, content in files
        },
    }
    return [*files, ("report.json", json_text(manifest).encode())]


def _porter_nodes(present: SnapshotReport) -> Iterator[dict[str, object]]:
    """The shape of Porter's node usage API, whose figures are in percent."""

    def percent(fraction: float | None) -> float | None:
        return None if fraction is None else round(fraction * 100, 10)

    for row in present.nodes:
        yield {
            "cluster": row.cluster,
            "name": row.node,
            "cpu_reqs": percent(row.cpu_request_fraction),
            "cpu_limits": percent(row.cpu_limit_fraction),
            "memory_reqs": percent(row.memory_request_fraction),
            "memory_limits": percent(row.memory_limit_fraction),
            "ephemeral_storage_reqs": percent(row.ephemeral_request_fraction),
            "ephemeral_storage_limits": percent(row.ephemeral_limit_fraction),
            "node_conditions": list(map(_as_given, present.node_conditions[row.node])),
        }


def _as_given(condition: NodeCondition) -> dict[str, object]:
    """Kubernetes leaves out empty text, and writes null for a time that is not set."""
    return {name: value for name, value in msgspec.to_builtins(condition).items() if value != ""}


CHARGEBACK = "chargeback.csv"
DETAIL = "chargeback_detail.csv"


def billing_files(usage: PeriodReport) -> list[tuple[str, bytes]]:
    """With or without prices. Before they are published, call `report.steps.statements.keep_replaced`."""
    return [
        (DETAIL, csv_bytes(build_table(ChargeRow, usage.charges))),
        (CHARGEBACK, csv_bytes(build_table(ChargebackRow, usage.teams))),
    ]
