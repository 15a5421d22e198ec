"""The scheduled job, for one cluster or a fleet: collect, store, publish and mail."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, TypedDict

from report.accounting.periods import as_datetime
from report.errors import ClusterError
from report.formatting import time_text
from report.history.db import open_database
from report.pipeline.collect import Progress, start_collection
from report.pipeline.failures import Failures
from report.pipeline.plan import Plan, Step, build_plan, require_durable_database, sources
from report.settings import Settings

if TYPE_CHECKING:
    from report.history.db.database import Database
    from report.history.outbox import OutboxEntry, ReportVersion
    from report.notices import Notice
    from report.pipeline.latest import LatestReport
    from report.pipeline.mail import MailResult
    from report.pipeline.store import StoreResult
    from report.pipeline.watch import WatchSummary


def run_job(
    settings: Settings,
    step: Step = "run",
    *,
    slot: datetime | None = None,
    progress: Progress | None = None,
    deadline: float | None = None,
) -> Summary:
    """Run the job. The step `snapshot` stops after storing, and the step `report` collects nothing.

    `slot` is the run's scheduled time. A retry has the same slot, and stores nothing.
    `deadline` is a `time.monotonic()` after which no new work starts.
    """
    plan = build_plan(settings, step)
    collection = start_collection(
        plan.sources, plan.fleet, progress=progress, deadline=deadline, meanwhile=_warm_up
    )
    from report.pipeline import bill, billing_config, latest, prices, publish, store  # See `_warm_up`.

    with open_database(
        plan.database, create=bool(plan.sources), query_timeout_seconds=plan.query_timeout
    ) as history:
        history.upgrade()
        if plan.reports is None:  # This is the step `snapshot`.
            stored = store.store_snapshots(history, collection, plan.store, slot=slot, deadline=deadline)
            if plan.asks_for_prices:
                prices.update_prices(history, only=stored.snapshots)
            with history.read_transaction() as connection:
                billing_config.warn_of_unknown_names(connection, plan.store)
            return _snapshot_summary(stored)

        already_published = publish.find_published(history, plan.reports)
        upkeep = store.Upkeep(already_published, plan.reports.periods, plan.mail)
        stored = store.store_snapshots(history, collection, plan.store, upkeep, slot=slot, deadline=deadline)

        warnings = prices.update_prices(history) if plan.asks_for_prices else []
        warnings += bill.read_refusals(history) if plan.bill else []
        with history.read_transaction() as connection:
            teams = plan.teams.teams if plan.teams else ()
            warnings += billing_config.warn_of_unknown_names(connection, plan.store, teams)
        latest_report = latest.publish_latest(history, stored, plan.reports, plan.fleet, warnings)
        stored = replace(stored, report=None)  # Free its pods' memory for the period reports.
        pages, mailed = _publish_and_send(
            history, plan, already_published, stored.claimed, latest_report.outages, deadline
        )
    return _run_summary(stored, latest_report, pages, mailed)


def _publish_and_send(
    history: Database,
    plan: Plan,
    already_published: Sequence[ReportVersion],
    claimed: Collection[OutboxEntry],
    outages: Sequence[Notice],
    deadline: float | None,
) -> tuple[list[str], MailResult]:
    """Run the stages after `latest`. One that fails holds up no other, and its error is raised at the end."""
    from report.pipeline import bill, mail, publish, review, site

    assert plan.reports is not None
    storage = plan.reports.storage
    reviewer = review.Reviewer(history, storage, plan.mail)
    pages: list[str] = []
    mailed = mail.MailResult()
    with Failures() as failures:
        if plan.bill:
            with failures.deferred():
                bill.update_bill(history, plan.bill.location, seconds=plan.bill.seconds, deadline=deadline)
        with failures.deferred():
            pages = publish.publish_due(history, plan.reports, already_published, outages, deadline=deadline)
        with failures.deferred():
            reviewer.review_due(deadline=deadline)
        with failures.deferred():
            claimed = {*claimed, *reviewer.claimed}
            mailed = mail.send_due(history, storage, plan.mail, claimed, outages, deadline=deadline)
        if plan.teams:
            from report.pipeline.teams.stage import serve_teams  # Many jobs list no team.

            with failures.deferred():
                mailed.rejected += serve_teams(history, plan.reports, plan.teams, deadline=deadline)
        with failures.deferred():
            site.update_site(storage, plan.teams.budgets if plan.teams else (), deadline=deadline)
    return pages + reviewer.pages, mailed


def watch_job(settings: Settings, *, seconds: float = 0, deadline: float | None = None) -> WatchSummary:
    """Record each cluster's changes for its next snapshot. With `seconds`, stay connected for that long."""
    from report.pipeline.watch import run_watch  # A run on dumps does not need the API client's libraries.

    require_durable_database(settings.database)
    return run_watch(sources(settings), settings.database, seconds=seconds, deadline=deadline)


class Summary(TypedDict, total=False):
    """What a run did. docs/commands.md says which keys each kind of run returns."""

    cluster: str
    taken_at: str
    clusters: list[str]
    failed: list[str]
    stored: bool
    partial: bool
    node_count: int | None
    pod_count: int | None
    reports: list[str]
    mailed: list[str]
    refused: list[str]


def _warm_up() -> None:
    """Load SQLAlchemy, Jinja and the templates, which takes a sixth of a run, while the API server is at work."""
    import report.pipeline.latest  # noqa: F401
    from report.render.html import compile_latest_page

    compile_latest_page()


def _snapshot_summary(stored: StoreResult) -> Summary:
    if stored.failures and not stored.snapshots:
        name = min(stored.failures)
        raise ClusterError(f"No cluster could be read. {name}: {stored.failures[name]}")
    return Summary(
        clusters=sorted(stored.snapshots),
        failed=sorted(stored.failures),
        stored=stored.has_new_snapshot,
        partial=stored.is_partial,
    )


def _run_summary(
    stored: StoreResult, latest_report: LatestReport, pages: list[str], mailed: MailResult
) -> Summary:
    if latest_report.fleet is None:
        [snapshot] = stored.snapshots.values()
        taken_at = time_text(as_datetime(snapshot.cluster.last_at))
        clusters = Summary(cluster=snapshot.cluster.name, taken_at=taken_at)
    elif latest_report.fleet.snapshots:
        clusters = Summary(
            clusters=[status.cluster for status in latest_report.fleet.statuses if status.is_current],
            failed=[status.cluster for status in latest_report.fleet.statuses if not status.is_current],
        )
    else:
        cause = (
            latest_report.outages[0].message
            if latest_report.outages
            else "Every cluster of the history is retired."
        )
        raise ClusterError(f"No cluster has a current snapshot, and the report says so. {cause}")
    return clusters | Summary(
        stored=stored.has_new_snapshot,
        partial=not latest_report.fleet.complete if latest_report.fleet else stored.is_partial,
        node_count=latest_report.totals.node_count if latest_report.totals else None,
        pod_count=latest_report.totals.pod_count if latest_report.totals else None,
        reports=[latest_report.page, *pages] if latest_report.page else pages,
        mailed=mailed.folders,
        refused=mailed.rejected,
    )
