"""The list of an output's reports, and which of them link to which."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import cast
from zoneinfo import ZoneInfo

from msgspec import Struct

from report.accounting.periods import Period, PeriodKind, as_seconds
from report.tables.period import Statement


class PageLinks(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The folders to which a period's page links. The default stands for a page without links to other pages."""

    index: bool = False
    latest: bool = False
    previous: str | None = None
    next: str | None = None
    within: list[str] = []  # A day's week and month, or the months of a week.
    days: list[str] = []


class ListedReport(Struct, frozen=True, kw_only=True):
    """A published period, with the headline figures of its own files."""

    folder: str
    stamp: str  # This changes whenever its `report.json` does.
    kind: str
    start: datetime
    end: datetime
    time_zone: str
    clusters: list[str]
    final: bool
    revision: int
    simulated: bool
    observed_fraction: float
    previous_is_comparable: bool
    cpu_core_hours: float | None
    cpu_change_fraction: float | None
    cost: Statement | None
    by_team: dict[str, float] | None  # The lines of its statement, or their core-hours if it has no cost.
    links: PageLinks
    statements: dict[str, str] = {}  # The folders of teams' own statements, by team.

    @property
    def first_day(self) -> date:
        return self.start.astimezone(ZoneInfo(self.time_zone)).date()

    @property
    def period(self) -> Period:
        return Period(
            cast(PeriodKind, self.kind),
            as_seconds(self.start),
            as_seconds(self.end),
            ZoneInfo(self.time_zone),
        )


class SiteIndex(Struct, frozen=True, kw_only=True):
    """What `index.html` at the output's root shows."""

    has_latest: bool = False
    reports: list[ListedReport] = []  # Oldest first.

    def of_kind(self, kind: str) -> list[ListedReport]:
        return [report for report in self.reports if report.kind == kind]


def link_reports(index: SiteIndex) -> dict[str, PageLinks]:
    """Return the links of each report, by its folder. They skip any period that is not published."""
    published = {report.folder for report in index.reports}

    def existing(kind: str, first_days: Iterable[date]) -> list[str]:
        return [folder for day in sorted(set(first_days)) if (folder := f"{kind}/{day}") in published]

    links = {report.folder: PageLinks(index=True, latest=index.has_latest) for report in index.reports}
    for kind in ("day", "week", "month"):
        reports = index.of_kind(kind)
        folders = [None, *(report.folder for report in reports), None]
        for before, report, after in zip(folders, reports, folders[2:], strict=False):
            days = [report.first_day + timedelta(days=n) for n in range(round(report.period.hours / 24))]
            weeks = existing("week", (day - timedelta(days=day.weekday()) for day in days))
            months = existing("month", (day.replace(day=1) for day in days))
            links[report.folder] = PageLinks(
                index=True,
                latest=index.has_latest,
                previous=before,
                next=after,
                within={"day": weeks + months, "week": months}.get(kind, []),
                days=[] if kind == "day" else existing("day", days),
            )
    return links
