"""List the output's reports at its root, and link their pages to each other.

It goes by what the output holds, and not by the history, so no link leads to a report that has expired or was
withdrawn. `index.json` remembers the figures, so that a run reads only the reports that have changed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import partial
from itertools import product
from typing import Any

import msgspec
from msgspec.structs import replace

from report.accounting.periods import PERIOD_KINDS
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.logs import log
from report.navigation import remove_period_card, replace_bar
from report.pipeline.failures import Failures, is_past
from report.pipeline.published import Manifest, PublishedReport, read_json
from report.render.files import MANIFEST_FILE, PAGE_FILE, file_checksums
from report.render.formats import json_text
from report.render.site import render_bar, render_index
from report.tables.period import ChargebackRow
from report.tables.site import ListedReport, PageLinks, SiteIndex, link_reports
from report.tables.teams import team_folder

INDEX_FILE = "index.json"


class _JsonPeriod(msgspec.Struct):
    kind: str
    start: datetime
    end: datetime
    time_zone: str


class _JsonReport(Manifest, kw_only=True):
    period: _JsonPeriod
    links: PageLinks = PageLinks()


def update_site(storage: Storage, teams: Collection[str] = (), *, deadline: float | None = None) -> None:
    """Bring the index and every page's links up to date. What fails or misses the deadline is left to the next run."""
    try:
        stamps, snapshot_folders = _list_periods(storage), storage.find("latest", MANIFEST_FILE)
    except DeliveryError as error:
        log.warning("The reports are not listed or linked. %s", error, extra={"code": "site_not_updated"})
        return
    before = read_json(storage, INDEX_FILE, SiteIndex)
    known = {report.folder: report for report in before.reports} if before else {}
    for gone, folder in product(known.keys() - stamps.keys(), snapshot_folders):
        _edit_page(storage, folder, partial(remove_period_card, folder=gone))
    reports = {folder: report for folder, report in known.items() if folder in stamps}

    def read_changed(stamps: Mapping[str, str]) -> SiteIndex:
        for folder, stamp in sorted(stamps.items(), reverse=True):
            old = reports.get(folder)
            if (old is None or old.stamp != stamp) and not is_past(deadline):
                with failures.deferred():
                    reports.pop(folder, None)
                    if report := _read_report(storage, folder, stamp):
                        reports[folder] = replace(report, statements=old.statements) if old else report
        in_order = sorted(reports.values(), key=lambda report: (report.start, report.folder))
        return SiteIndex(has_latest="latest" in snapshot_folders, reports=in_order)

    with Failures() as failures:
        index, has_relinked = read_changed(stamps), False
        for folder, links in reversed(link_reports(index).items()):
            if links != reports[folder].links and not is_past(deadline):
                with failures.deferred():
                    has_relinked |= set_links(storage, folder, links)
        if has_relinked:  # This leaves the next run nothing to write.
            index = read_changed(_list_periods(storage))
        index = _add_statements(storage, index, () if is_past(deadline) else teams)
        if index != before or storage.read(PAGE_FILE) is None:
            storage.publish("", [(PAGE_FILE, render_index(index)), (INDEX_FILE, json_text(index).encode())])


def set_links(storage: Storage, folder: str, links: PageLinks) -> bool:
    """Replace the bar of a period's page, and return whether that changed it. The rest of the page stays as it is."""
    return _edit_page(storage, folder, partial(replace_bar, bar=render_bar(folder, links)), links)


def _list_periods(storage: Storage) -> dict[str, str]:
    """Return the stamp of each period's `report.json`, by its folder."""
    return {
        folder: stamp
        for kind in (*PERIOD_KINDS, "range")
        for folder, stamp in storage.find(kind, MANIFEST_FILE).items()
        if folder.count("/") == 1
    }


def _edit_page(
    storage: Storage, folder: str, edit: Callable[[bytes], bytes], links: PageLinks | None = None
) -> bool:
    """Rewrite a page and its checksum. A page that someone else has altered is left alone, so that it still shows."""
    page = storage.read(f"{folder}/{PAGE_FILE}")
    try:
        manifest = msgspec.json.decode(storage.read(f"{folder}/{MANIFEST_FILE}") or b"", type=dict[str, Any])
        checksum = {PAGE_FILE: manifest["files"][PAGE_FILE]}
        old_links = msgspec.convert(manifest.get("links", {}), PageLinks)
    except (msgspec.DecodeError, KeyError):
        return False
    if page is None or manifest.get("kept_in"):
        return False
    # A run that died between the two files left the page with a newer bar than its checksum has.
    candidates = [page] if links is None else [page, replace_bar(page, render_bar(folder, old_links))]
    if all(file_checksums([(PAGE_FILE, content)]) != checksum for content in candidates):
        return False
    edited = PAGE_FILE, edit(page)
    updated = manifest | {"files": manifest["files"] | file_checksums([edited])}
    if links is not None:
        updated.pop("links", None)
        updated |= {"links": msgspec.to_builtins(links)} if links.index else {}
    if updated == manifest and edited[1] == page:
        return False
    storage.publish(folder, [edited, (MANIFEST_FILE, json_text(updated).encode())])
    return True


def _read_report(storage: Storage, folder: str, stamp: str) -> ListedReport | None:
    """Return None for a folder that holds no report of its own period, such as a copy that someone made."""
    content = storage.read(f"{folder}/{MANIFEST_FILE}") or b""
    try:
        manifest = msgspec.json.decode(content, type=_JsonReport)
    except msgspec.DecodeError:
        return None
    coverage = manifest.coverage
    report = ListedReport(
        folder=folder,
        stamp=stamp,
        **msgspec.structs.asdict(manifest.period),
        clusters=[row.cluster for row in coverage.clusters],
        final=manifest.final,
        revision=manifest.revision,
        simulated=manifest.is_simulated,
        observed_fraction=coverage.fraction,
        previous_is_comparable=False,
        cpu_core_hours=manifest.totals["cpu_core_hours"],
        cpu_change_fraction=manifest.totals["cpu_change_fraction"],
        cost=manifest.cost,
        by_team=None,
        links=manifest.links,
    )
    period = report.period
    if period.folder != folder:
        return None
    return replace(
        report,
        previous_is_comparable=coverage.is_comparable(period.previous.hours),
        by_team=_amounts_by_team(PublishedReport(storage, period, manifest, content)),
    )


def _amounts_by_team(published: PublishedReport) -> dict[str, float] | None:
    if (lines := published.rows(ChargebackRow)) is None:
        return None
    amounts: dict[str, float] = defaultdict(float)
    for line in lines:
        amount = line.total_cost if published.manifest.cost else line.hours.cpu_core_hours
        if amount is not None:
            amounts[line.team] = round(amounts[line.team] + amount, 2)
    return dict(amounts)


def _add_statements(storage: Storage, index: SiteIndex, teams: Collection[str]) -> SiteIndex:
    """Look for the teams' statements of the newest day, week and month. Listing all of theirs would take long."""
    newest = {report.kind: report for report in index.reports if report.kind != "range"}

    def find(report: ListedReport) -> dict[str, str]:
        if report is not newest.get(report.kind):
            return {}
        missing = {team: team_folder(team, report.period) for team in teams if team not in report.statements}
        found = {
            team: folder for team, folder in missing.items() if storage.read(f"{folder}/{MANIFEST_FILE}")
        }
        return report.statements | found

    return replace(index, reports=[replace(report, statements=find(report)) for report in index.reports])
