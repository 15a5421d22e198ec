"""Which period reports are still owed. Each is owed once when it is over, and once more when it is final."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from report.accounting.periods import Period, PeriodKind, periods_between
from report.history.clusters import Cluster, all_clusters
from report.history.facts import read_metadata
from report.history.period_usage import clusters_in_period, is_period_final
from report.history.schema import publications
from report.history.sql import upsert


@dataclass(frozen=True)
class ReportVersion:
    period: Period
    final: bool


def watermark(clusters: Sequence[Cluster], grace_seconds: int) -> int:
    """The time up to which whole snapshots tell. A cluster at most `grace_seconds` behind the newest is waited for."""
    newest = max(found.last_whole_at or 0 for found in clusters)
    times = (found.last_whole_at or 0 for found in clusters if not found.retired)
    return min((time for time in times if newest - time <= grace_seconds), default=newest)


def due_reports(
    connection: Connection, kinds: Sequence[PeriodKind], *, grace_seconds: int = 0
) -> list[ReportVersion]:
    """Oldest first. A period is over once a whole snapshot has been taken at or after its end."""
    clusters = all_clusters(connection)
    firsts = [max(found.first_whole_at, found.daily_kept_from) for found in clusters if found.first_whole_at]
    if not firsts:
        return []
    newest = watermark(clusters, grace_seconds)
    kept_from = max(found.daily_kept_from for found in clusters)
    zone = read_metadata(connection).zone
    published: dict[str, bool] = dict(connection.execute(select(publications)).all())
    editions = (
        ReportVersion(period, is_period_final(clusters, period))
        for kind in dict.fromkeys(kinds)
        for period in periods_between(kind, min(firsts), newest, zone)
        if kept_from <= period.start and period.end <= newest and not published.get(period.folder)
        if clusters_in_period(clusters, period)
    )
    owed = (edition for edition in editions if published.get(edition.period.folder) != edition.final)
    return sorted(owed, key=lambda edition: edition.period.end)


def mark_published(connection: Connection, editions: Iterable[ReportVersion]) -> None:
    upsert(
        connection,
        publications,
        [{"folder": found.period.folder, "final": found.final} for found in editions],
    )
