"""The files of a fleet's report: every current cluster's rows, and a page that adds them up."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence

from report.findings import notices_not_in_findings
from report.render.files import SNAPSHOT_TABLES, File, with_manifest
from report.render.formats import csv_bytes, json_text
from report.render.html import page
from report.render.overview import holding_rankings
from report.tables.columns import build_table, row_to_dict
from report.tables.fleet import FleetReport
from report.tables.resources import snapshot_resources
from report.tables.snapshot import SnapshotReport
from report.tables.trends import PeriodTotal

_PLAIN_NAME = re.compile(
    r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9-]{0,62}"
)  # Not Windows' devices.
# The tables that `counted_once` may change, and so are written only when every cluster has been seen.
_RECOUNTED = ("namespaces.csv", "teams.csv", "workloads.csv", "spark.csv", "pending.csv")


def cluster_folder(name: str) -> str:
    """A plain name has no underscore, so it never meets one that is made here, in any file system's case."""
    if not _PLAIN_NAME.fullmatch(name):
        words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[-40:].strip("-") or "cluster"
        name = f"{words}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return f"clusters/{name}"


class FleetFiles:
    """Takes the clusters one by one, and keeps their large tables only as text."""

    def __init__(self) -> None:
        self._texts: dict[str, bytearray] = defaultdict(bytearray)

    def add(self, present: SnapshotReport, own_files: Sequence[File]) -> None:
        """Empties the tables that the fleet no longer needs.

        In place, since the cluster's page still refers to them from a cycle that is seldom collected.
        """
        for name, content in own_files:
            if name.endswith(".csv") and name not in _RECOUNTED:
                self._texts[name] += content.partition(b"\r\n")[2]
                _, rows_of = SNAPSHOT_TABLES[name]
                rows_of(present).clear()
            elif name == "nodes.json" and (items := content.strip()[1:-1].strip(b"\n")):
                self._texts[name] += b",\n" + items if self._texts[name] else items
        present.node_conditions.clear()

    def finish(self, fleet: FleetReport, periods: Sequence[PeriodTotal]) -> list[File]:
        files = []
        for name, (row_type, rows_of) in SNAPSHOT_TABLES.items():
            rows = (row for present in fleet.snapshots for row in rows_of(present))
            files.append((name, csv_bytes(build_table(row_type, rows)) + self._texts.pop(name, b"")))
        nodes = self._texts.pop("nodes.json", None)
        files.append(("nodes.json", b"[\n%s\n]\n" % nodes if nodes else json_text([]).encode()))
        files.append(("index.html", _page(fleet, periods, [name for name, _ in files]).encode()))
        read = [set(present.read) for present in fleet.snapshots]
        summary = {
            "snapshots": [
                {"cluster": present.cluster, "taken_at": present.taken_at, "complete": present.complete}
                for present in fleet.snapshots
            ],
            "totals": row_to_dict(fleet.totals),
            "coverage": {
                "complete": fleet.complete,
                "read": sorted(set.intersection(*read)) if read else [],
                "clusters": fleet.statuses,
            },
        }
        return with_manifest(files, summary, fleet.notices, fleet.findings)


def _page(fleet: FleetReport, periods: Sequence[PeriodTotal], files: Sequence[str]) -> str:
    teams = [row for present in fleet.snapshots for row in present.teams]
    namespaces = [row for present in fleet.snapshots for row in present.namespaces]
    spark = [row for present in fleet.snapshots for row in present.spark]
    return page(
        "fleet.html",
        fleet=fleet,
        notices=notices_not_in_findings(fleet.notices, fleet.findings),
        resources=snapshot_resources(fleet.totals),
        totals_of={present.cluster: present.totals for present in fleet.snapshots},
        rankings=holding_rankings(fleet.totals, teams, namespaces, spark),
        teams=teams,
        namespaces=namespaces,
        periods=periods,
        files=files,
    )
