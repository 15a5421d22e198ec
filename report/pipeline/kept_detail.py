"""Carry over what a published report says and the history has pruned since, so that a revision loses no detail."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple, replace

from report.accounting.periods import as_seconds
from report.advice.recommendations import BATCH_SECONDS
from report.findings import period_findings, rank_findings
from report.iterables import group_by
from report.notices import Finding, Notice
from report.pipeline.published import PublishedReport
from report.tables.advice import PoolAdviceRow, RecommendationRow, RequestChangeRow, rank_by_saving
from report.tables.columns import Row
from report.tables.period import ChargeRow, PeriodReport, RunUsageRow, SparkApplicationRow
from report.tables.period.pruned_runs import restore_pruned_runs, total_runs
from report.tables.period.rows import workload_key
from report.tables.trends import Trend

# These warnings come from rows that are pruned long before the period's hours are.
_WARNINGS_THAT_EXPIRE = {"partial_snapshots", "vanishing_runs"}
_KEPT_NOTICE = Notice(
    "note",
    "advice_kept",
    "The history no longer has the pods behind some advice or some accounts of Spark runs. Those are shown as they "
    "were published before, so the money that they name is at the prices of that time.",
)
_application_key = attrgetter("cluster", "namespace", "workload")


def keep_detail(report: PeriodReport, published: PublishedReport) -> PeriodReport:
    """Return the report with what the published one says and the history no longer knows."""
    manifest = published.manifest
    if manifest.history_id != report.history_id:
        return report
    earlier = _EarlierReport(published, report)
    kept = report
    if any(notice.code == "runs_pruned" for notice in report.notices):
        had_all = all(note.code != "runs_pruned" for note in manifest.notes)
        kept = restore_pruned_runs(kept, earlier.rows(RunUsageRow), earlier.rows(ChargeRow), had_all=had_all)
    kept = _keep_page_data(kept, earlier)
    if kept is not report:
        kept = replace(kept, findings=_find_again(kept))
    if not published.is_binding:
        return kept
    missing_codes = _WARNINGS_THAT_EXPIRE - {notice.code for notice in kept.notices}
    # The findings of the snapshot that was near the period's end have a time. Those of the period have none.
    has_snapshot_findings = any(finding.as_of for finding in kept.findings)
    of_snapshot = [] if has_snapshot_findings else [finding for finding in manifest.findings if finding.as_of]
    return replace(
        kept,
        snapshots=kept.snapshots or manifest.snapshots,
        notices=[*kept.notices, *(notice for notice in manifest.warnings if notice.code in missing_codes)],
        findings=rank_findings([*kept.findings, *of_snapshot]),
    )


class _EarlierReport:
    """A published report, with its clusters named as in the report that replaces it."""

    def __init__(self, published: PublishedReport, report: PeriodReport) -> None:
        self.published = published
        was, now = published.manifest.coverage.cluster_names, report.coverage.cluster_names
        # If one cluster's name has gone and another has come, that cluster was renamed.
        is_renamed = len(was - now) == len(now - was) == 1
        self._new_names = dict(zip(was - now, now - was, strict=True)) if is_renamed else {}
        observed = {
            row.cluster: row.observed_hours for row in self.renamed(published.manifest.coverage.clusters)
        }
        # The others have gained snapshots since, or lost some to a rewind.
        self.unchanged_clusters = {
            row.cluster for row in report.coverage.clusters if observed.get(row.cluster) == row.observed_hours
        }

    def rows(self, row_type: type[Row]) -> Iterable[Any]:
        return self.renamed(self.published.rows(row_type) or ())

    def renamed(self, rows: Iterable[Any]) -> Iterable[Any]:
        names = self._new_names
        return (replace(row, cluster=names[row.cluster]) if row.cluster in names else row for row in rows)


def _keep_page_data(report: PeriodReport, earlier: _EarlierReport) -> PeriodReport:
    """Keep the charts, the Spark applications and the advice. Return the same object if none of them lost anything."""
    page = earlier.published.page_data()
    trends = _fuller_trends(report.trends, earlier.renamed(page.trends), earlier.unchanged_clusters)
    if trends != report.trends:
        report = replace(report, trends=trends)
    old_cost, cost = earlier.published.manifest.cost, report.cost
    if old_cost and not (cost and cost.currency == old_cost.currency):
        return report  # The rest names money, which would be read in the wrong currency.

    advice_from = min(as_seconds(report.start), as_seconds(report.end) - BATCH_SECONDS)
    pruned = {name for name in earlier.unchanged_clusters if report.basis.pods_kept_from[name] > advice_from}
    if not pruned:
        return report
    fresh = report.applications, report.recommendations, report.pool_advice, report.request_changes
    applications, recommendations, pools, changes = kept = (
        _fuller_applications(report, earlier.renamed(page.applications)),
        rank_by_saving(_fuller_rows(report.recommendations, earlier.rows(RecommendationRow), pruned)),
        _fuller_rows(report.pool_advice, earlier.rows(PoolAdviceRow), pruned),
        _fuller_rows(report.request_changes, earlier.rows(RequestChangeRow), pruned),
    )
    if kept == fresh:
        return report
    return replace(
        report,
        applications=applications,
        recommendations=_with_current_teams(recommendations, report),
        pool_advice=pools,
        request_changes=_with_current_teams(changes, report),
        notices=[*report.notices, _KEPT_NOTICE],
    )


def _fuller_trends(
    trends: Sequence[Trend], old_trends: Iterable[Trend], clusters: Collection[str]
) -> list[Trend]:
    old = {trend.cluster: trend for trend in old_trends if trend.cluster in clusters}
    return [
        max(trend, old.get(trend.cluster, trend), key=lambda each: _count_known(each.rows))
        for trend in trends
    ]


def _fuller_rows(rows: list[Any], old_rows: Iterable[Any], clusters: Collection[str]) -> list[Any]:
    """Give each of these clusters its published rows, if they say more."""
    new, old = (group_by(each, attrgetter("cluster")) for each in (rows, old_rows))
    fuller = {name for name in clusters if _count_known(old.get(name, ())) > _count_known(new.get(name, ()))}
    return [row for row in rows if row.cluster not in fuller] + [
        row for name in sorted(fuller) for row in old[name]
    ]


def _count_known(rows: Iterable[Row]) -> int:
    return sum(cell is not None for row in rows for cell in astuple(row))


def _fuller_applications(
    report: PeriodReport, old_rows: Iterable[SparkApplicationRow]
) -> list[SparkApplicationRow]:
    """Take the published row of each application whose pruned runs are listed again, with those runs' new cost."""
    rows = {_application_key(row): row for row in report.applications}
    runs = group_by(report.runs, _application_key)
    for old in old_rows:
        key = _application_key(old)
        if len(runs.get(key, ())) > (rows[key].run_count if key in rows else 0):
            rows[key] = total_runs(old, runs[key])
    return [rows[key] for key in sorted(rows)]


def _with_current_teams(rows: Sequence[Any], report: PeriodReport) -> list[Any]:
    """A row whose workload has gone to another team goes with it, or it would be in the wrong team's statement."""
    wanted = set(map(workload_key, rows))
    teams = defaultdict(list)
    for workload in report.workloads:
        if workload_key(workload) in wanted:
            teams[workload_key(workload)].append(workload.team)
    current = ((row, teams.get(workload_key(row), [row.team])) for row in rows)
    return [row if row.team in names else replace(row, team=names[0]) for row, names in current]


def _find_again(report: PeriodReport) -> list[Finding]:
    """Return the findings of the report as it now is. Those of a snapshot stay, unless one of these replaces them."""
    names = sorted(report.coverage.cluster_names)
    own = [finding for name in names for finding in period_findings(report, name, None)]
    found = {(finding.cluster, finding.code) for finding in own}
    of_snapshot = [each for each in report.findings if each.as_of and (each.cluster, each.code) not in found]
    return rank_findings([*own, *of_snapshot])
