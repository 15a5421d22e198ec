"""Build the files of a fleet's report: the rows of every current cluster, and a page that adds them up."""

import hashlib
import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from report.findings import notices_not_in_findings
from report.render.files import (
    COST_RATES,
    PAGE_FILE,
    SNAPSHOT_TABLES,
    ReportFile,
    build_porter_nodes,
    file_checksums,
    render_manifest,
    summarize_snapshot,
)
from report.render.formats import CsvFile, json_text
from report.render.html import render_template
from report.render.overview import snapshot_rankings
from report.tables.columns import row_to_dict
from report.tables.fleet import FleetReport
from report.tables.resources import snapshot_resources
from report.tables.snapshot import SnapshotReport
from report.tables.trends import PeriodTotal

_SAFE_FOLDER_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")
_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|com\d|lpt\d")
# These files are written cluster by cluster. The others wait for the last cluster, because
# `deduplicate_admiralty` may still change their rows.
_LARGE_FILES = ("nodes.csv", "node_resources.csv", "pods.csv")


def cluster_folder(name: str) -> str:
    """Return the folder of a cluster's own report, relative to the fleet's.

    An unsafe name is replaced by its words, an underscore and a hash. A safe name has no underscore or capital
    letter, so two clusters never share a folder, even on a file system that ignores case.
    """
    if not _SAFE_FOLDER_NAME.fullmatch(name) or _WINDOWS_DEVICE_NAME.fullmatch(name):
        words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[-40:].strip("-") or "cluster"
        name = f"{words}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return f"clusters/{name}"


class FleetFiles:
    """Builds a fleet's files cluster by cluster, so that only one cluster's pods and nodes are in memory."""

    def __init__(self) -> None:
        self._csv_files = {table.name: CsvFile(table.build()) for table in SNAPSHOT_TABLES}
        self._porter_nodes: list[msgspec.Raw] = []  # Encoded JSON takes far less memory than dictionaries.

    def add(self, snapshot: SnapshotReport) -> SnapshotReport:
        """Write a cluster's pods and nodes, and return a copy of the snapshot without them for the caller to keep."""
        for table in SNAPSHOT_TABLES:
            if table.name in _LARGE_FILES:
                self._csv_files[table.name].add_rows(table.build(snapshot).rows)
        self._porter_nodes += (
            msgspec.Raw(msgspec.json.encode(node)) for node in build_porter_nodes(snapshot)
        )
        return replace(snapshot, nodes=[], node_resources=[], node_conditions={}, pods=[])

    def finish(self, fleet: FleetReport, periods: Sequence[PeriodTotal]) -> list[ReportFile]:
        """Write the remaining tables, the page and the manifest, and return all the files."""
        for table in SNAPSHOT_TABLES:
            if table.name not in _LARGE_FILES:
                self._csv_files[table.name].add_rows(table.build(*fleet.snapshots).rows)
        files = [(name, csv_file.to_bytes()) for name, csv_file in self._csv_files.items()]
        files.append(COST_RATES.render(fleet.cost_rates))
        files.append(("nodes.json", json_text(self._porter_nodes).encode()))
        files.append((PAGE_FILE, _render_page(fleet, periods, [name for name, _ in files]).encode()))
        kinds_read = [set(snapshot.read) for snapshot in fleet.snapshots]
        summary = {
            "snapshots": [summarize_snapshot(snapshot) for snapshot in fleet.snapshots],
            "totals": row_to_dict(fleet.totals),
            "cost_rate": fleet.cost_rate,
            "coverage": {
                "complete": fleet.complete,
                "read": sorted(set.intersection(*kinds_read)) if kinds_read else [],
                "clusters": fleet.statuses,
            },
        }
        return [*files, render_manifest(file_checksums(files), summary, fleet.notices, fleet.findings)]


def _render_page(fleet: FleetReport, periods: Sequence[PeriodTotal], file_names: Sequence[str]) -> str:
    return render_template(
        "fleet.html",
        fleet=fleet,
        notices=notices_not_in_findings(fleet.notices, fleet.findings),
        resources=snapshot_resources(fleet.totals),
        totals_by_cluster={snapshot.cluster: snapshot.totals for snapshot in fleet.snapshots},
        rankings=snapshot_rankings(fleet.snapshots, fleet.totals),
        teams=[row for snapshot in fleet.snapshots for row in snapshot.teams],
        namespaces=[row for snapshot in fleet.snapshots for row in snapshot.namespaces],
        periods=periods,
        cost_rates=fleet.cost_rates,
        file_names=file_names,
    )
