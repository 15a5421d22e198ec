"""Build the files of a snapshot's or a period's report.

Files are returned in the order in which to publish them, with the page and `report.json` last. To add a CSV file,
add one entry to `SNAPSHOT_TABLES` or `PERIOD_TABLES`; a fleet's report and the manifest then include it too.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

import msgspec

from report.cluster.objects import NodeCondition
from report.findings import snapshot_findings
from report.findings.efficiency import oversized_request_costs
from report.notices import Finding, Notice
from report.render.formats import CsvFile, json_text
from report.render.html import render_latest_page, render_period_page
from report.tables.advice import PoolAdviceRow, RecommendationRow, RequestChangeRow
from report.tables.columns import Row, Table, build_table, row_to_dict
from report.tables.cost_rate import CostRateRow, total_rate
from report.tables.period import (
    ChargebackRow,
    ChargeRow,
    ContainerFailureRow,
    Hours,
    NamespaceUsageRow,
    NodePoolPeakRow,
    NodeUsageRow,
    PageData,
    PeriodReport,
    ReconciliationRow,
    RunUsageRow,
    UnpricedRow,
    VolumeUsageRow,
    WorkloadUsageRow,
)
from report.tables.resources import period_resources
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.admiralty import OffloadedRow
from report.tables.snapshot.failures import ListedFailureRow
from report.tables.snapshot.headroom import PoolFitRow, PoolHeadroomRow
from report.tables.snapshot.namespaces import NamespaceRow, QuotaRow
from report.tables.snapshot.node_pools import NodePoolRow
from report.tables.snapshot.nodes import NodeResourceRow, NodeRow
from report.tables.snapshot.pending import PendingRow
from report.tables.snapshot.pods import PodRow, QueueRow, TeamRow, WorkloadRow
from report.tables.snapshot.spark import SparkRow
from report.tables.snapshot.volumes import VolumeRow
from report.tables.trends import RecentHistory

FORMAT_VERSION = 1
PAGE_FILE = "index.html"
PAGE_DATA_FILE = "page_data.json"
MANIFEST_FILE = "report.json"
CHARGEBACK_CSV = "chargeback.csv"
CHARGEBACK_DETAIL_CSV = "chargeback_detail.csv"

ReportFile = tuple[str, bytes]  # A file's name and its content.
ReportT = TypeVar("ReportT")


@dataclass(frozen=True)
class CsvTable(Generic[ReportT]):
    """One CSV file: its name, the struct whose fields are its columns, and where a report keeps its rows."""

    name: str
    row_type: type[Row]
    get_rows: Callable[[ReportT], Iterable[Row]]

    def build(self, *reports: ReportT) -> Table:
        """Return the rows of all the reports as one table."""
        return build_table(self.row_type, chain.from_iterable(map(self.get_rows, reports)))

    def render(self, *reports: ReportT) -> ReportFile:
        """Return the rows of all the reports as one file."""
        return self.name, CsvFile(self.build(*reports)).to_bytes()


SNAPSHOT_TABLES: Sequence[CsvTable[SnapshotReport]] = (
    CsvTable("nodes.csv", NodeRow, lambda snapshot: snapshot.nodes),
    CsvTable("node_resources.csv", NodeResourceRow, lambda snapshot: snapshot.node_resources),
    CsvTable("namespaces.csv", NamespaceRow, lambda snapshot: snapshot.namespaces),
    CsvTable("teams.csv", TeamRow, lambda snapshot: snapshot.teams),
    CsvTable("quotas.csv", QuotaRow, lambda snapshot: snapshot.quotas),
    CsvTable("pods.csv", PodRow, lambda snapshot: snapshot.pods),
    CsvTable("workloads.csv", WorkloadRow, lambda snapshot: snapshot.workloads),
    CsvTable("spark.csv", SparkRow, lambda snapshot: snapshot.spark),
    CsvTable("volumes.csv", VolumeRow, lambda snapshot: snapshot.volumes),
    CsvTable("queues.csv", QueueRow, lambda snapshot: snapshot.queues),
    CsvTable("offloaded.csv", OffloadedRow, lambda snapshot: snapshot.offloaded),
    CsvTable("pending.csv", PendingRow, lambda snapshot: snapshot.scheduling.pending),
    CsvTable("headroom.csv", PoolHeadroomRow, lambda snapshot: snapshot.scheduling.pools),
    CsvTable("node_pools.csv", NodePoolRow, lambda snapshot: snapshot.node_pools),
    CsvTable("fits.csv", PoolFitRow, lambda snapshot: snapshot.scheduling.fits),
    CsvTable("container_failures.csv", ListedFailureRow, lambda snapshot: snapshot.failures),
)
# These rows come from the history, since the prices are there, and not from a snapshot.
COST_RATES: CsvTable[Sequence[CostRateRow]] = CsvTable("cost_rates.csv", CostRateRow, lambda rows: rows)
PERIOD_TABLES: Sequence[CsvTable[PeriodReport]] = (
    CsvTable("usage.csv", NamespaceUsageRow, lambda report: report.namespaces),
    CsvTable("workload_usage.csv", WorkloadUsageRow, lambda report: report.workloads),
    CsvTable("spark_runs.csv", RunUsageRow, lambda report: report.runs),
    CsvTable("container_failures.csv", ContainerFailureRow, lambda report: report.failures),
    CsvTable("node_usage.csv", NodeUsageRow, lambda report: report.nodes),
    CsvTable("node_pools.csv", NodePoolPeakRow, lambda report: report.node_pools),
    CsvTable("recommendations.csv", RecommendationRow, lambda report: report.recommendations),
    CsvTable("pool_advice.csv", PoolAdviceRow, lambda report: report.pool_advice),
    CsvTable("request_changes.csv", RequestChangeRow, lambda report: report.request_changes),
    CsvTable("volume_usage.csv", VolumeUsageRow, lambda report: report.volumes),
    CsvTable("unpriced.csv", UnpricedRow, lambda report: report.unpriced),
    CsvTable("reconciliation.csv", ReconciliationRow, lambda report: report.reconciliation),
    CsvTable(CHARGEBACK_DETAIL_CSV, ChargeRow, lambda report: report.charges),
    CsvTable(CHARGEBACK_CSV, ChargebackRow, lambda report: report.teams),
)


def render_latest_files(
    snapshot: SnapshotReport,
    *,
    history_notices: Sequence[Notice] = (),
    recent: RecentHistory | None = None,
    in_fleet: bool = False,
) -> list[ReportFile]:
    """Return the files of one cluster's latest snapshot."""
    notices = [*snapshot.notices, *history_notices]
    findings = snapshot_findings(snapshot, recent.out_of_memory if recent else ())
    cost_rates = recent.cost_rates if recent else []
    files = [
        *(table.render(snapshot) for table in SNAPSHOT_TABLES),
        COST_RATES.render(cost_rates),
        ("nodes.json", json_text(build_porter_nodes(snapshot)).encode()),
        (PAGE_FILE, render_latest_page(snapshot, notices, findings, recent, in_fleet=in_fleet).encode()),
    ]
    summary = {
        "snapshots": [summarize_snapshot(snapshot)],
        "totals": row_to_dict(snapshot.totals),
        "cost_rate": total_rate(cost_rates),
        "coverage": {"complete": snapshot.complete, "read": snapshot.read},
    }
    return [*files, render_manifest(file_checksums(files), summary, notices, findings)]


def render_period_files(report: PeriodReport, *, by_schedule: bool) -> Iterator[ReportFile]:
    """Yield the files of a period one at a time, since a month's can be large.

    `by_schedule` is true for a report that `run` publishes, and false for one that `render` makes early or for
    a single cluster.
    """
    page = PAGE_FILE, render_period_page(report).encode()
    page_data = msgspec.json.encode(
        PageData(
            trends=report.trends,
            applications=report.applications,
            request_costs=oversized_request_costs(report),
        )
    )
    checksums: dict[str, object] = {}
    for file in chain((table.render(report) for table in PERIOD_TABLES), [(PAGE_DATA_FILE, page_data), page]):
        checksums |= file_checksums([file])
        yield file
    hours = row_to_dict(report.totals) if report.totals else dict.fromkeys(Hours.__struct_fields__)
    summary = {
        "period": {
            "kind": report.kind,
            "start": report.start,
            "end": report.end,
            "time_zone": report.time_zone,
        },
        "final": report.final,
        "revision": report.revision,
        "revisions": report.revisions,
        "history_id": report.history_id,
        "change_id": report.basis.change_id,
        "by_schedule": by_schedule,
        "snapshots": report.snapshots,
        "totals": hours | row_to_dict(report.change),
        "resources": period_resources(report),
        "cost": report.cost,
        "coverage": report.coverage,
    }
    yield render_manifest(checksums, summary, report.notices, report.findings)


def file_checksums(files: Iterable[ReportFile]) -> dict[str, object]:
    """Return the entries of these files under `files` in `report.json`."""
    return {
        name: {"sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
        for name, content in files
    }


def render_manifest(
    checksums: Mapping[str, object],
    summary: Mapping[str, object],
    notices: Sequence[Notice],
    findings: Sequence[Finding],
) -> ReportFile:
    """Return `report.json`, which has the summary, the findings, the notices and every file's checksum."""
    manifest = {
        "format_version": FORMAT_VERSION,
        **summary,
        "findings": [finding.as_published() for finding in findings],
        "warnings": [notice for notice in notices if notice.level != "note"],
        "notes": [notice for notice in notices if notice.level == "note"],
        "files": checksums,
    }
    return MANIFEST_FILE, json_text(manifest).encode()


def summarize_snapshot(snapshot: SnapshotReport) -> dict[str, object]:
    """Return a snapshot's entry under `snapshots` in `report.json`."""
    return {"cluster": snapshot.cluster, "taken_at": snapshot.taken_at, "complete": snapshot.complete}


def build_porter_nodes(snapshot: SnapshotReport) -> list[dict[str, object]]:
    """Return the items of `nodes.json`, which has the shape of Porter's node usage API and is in percent."""
    return [
        {
            "cluster": row.cluster,
            "name": row.node,
            "cpu_reqs": _to_percent(row.cpu_request_fraction),
            "cpu_limits": _to_percent(row.cpu_limit_fraction),
            "memory_reqs": _to_percent(row.memory_request_fraction),
            "memory_limits": _to_percent(row.memory_limit_fraction),
            "ephemeral_storage_reqs": _to_percent(row.ephemeral_request_fraction),
            "ephemeral_storage_limits": _to_percent(row.ephemeral_limit_fraction),
            "node_conditions": list(map(_condition_to_dict, snapshot.node_conditions[row.node])),
        }
        for row in snapshot.nodes
    ]


def _to_percent(fraction: float | None) -> float | None:
    return None if fraction is None else round(fraction * 100, 10)


def _condition_to_dict(condition: NodeCondition) -> dict[str, object]:
    """Write a condition as Kubernetes does: empty text is left out, and a time that is not set is null."""
    return {name: value for name, value in msgspec.to_builtins(condition).items() if value != ""}
