"""The demo: a simulated cluster and its history, run through the real pipeline."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from sqlalchemy import Connection

from report.accounting.periods import (
    DAY,
    PERIOD_KINDS,
    SEAL_AFTER,
    Period,
    as_datetime,
    as_seconds,
    period_containing,
)
from report.census import Census, kinds_to_read, take_census
from report.cluster.changes import Batch, Change, Cursor
from report.cluster.inventory import Inventory, Kind, Listing
from report.cluster.objects import ApiObject
from report.delivery.storage import File, Storage
from report.errors import ConfigError
from report.history.clusters import all_clusters
from report.history.db import open_database
from report.history.db.database import Database
from report.history.metadata import SIMULATED_NOTICE, mark_simulated
from report.history.outbox import due_reports
from report.history.write import cluster_identity, record_snapshot
from report.iterables import in_batches
from report.logs import log
from report.pipeline.billing_config import store_billing_config
from report.pipeline.collect import Progress
from report.pipeline.latest import publish_latest
from report.pipeline.plan import StoreOptions, report_options, store_options
from report.pipeline.publish import publish_current
from report.pipeline.published import read_published
from report.pipeline.site import update_site
from report.pipeline.store import store_census
from report.pipeline.teams.on_demand import publish_listed
from report.pipeline.teams.publish import read_summary
from report.render.files import PAGE_FILE
from report.render.team_messages import budget_alert, render_alert_email
from report.replay.compact import compact_changes, kinds_to_watch
from report.replay.fold import fold_changes
from report.settings import Settings
from report.simulator.injected_faults import build_offloaded_job, build_unbalanced_node, build_unused_claim
from report.simulator.presets import DEMO
from report.simulator.simulation import Simulation
from report.tables.teams import team_folder

CLUSTER = "simulated"
_MORNING = timedelta(hours=9)
INTERVAL = timedelta(hours=1)
_RECENT = timedelta(days=1) + _MORNING
_EARLIER_INTERVAL = timedelta(hours=7)  # It does not divide a day, so that its samples meet every job.
WATCH_INTERVAL = timedelta(minutes=1)
_KEPT_SECONDS = 75  # How far back a busy API server can replay.
_SEED = 1
_ALERTS_FOLDER = "alerts"
_SNAPSHOTS_PER_TRANSACTION = 12
_EXTRA_OBJECTS = [
    *build_offloaded_job(target="burst", namespace="ml-training", job="feature-backfill", pods=6),
    *build_unbalanced_node(pool="encoding", namespace="storefront", name="video-encoder"),
    build_unused_claim(
        namespace="notebooks", name="old-datasets", gib=500, created_at="2020-01-01T00:00:00Z"
    ),
]
_TEAM_BUDGETS = {
    "analytics": 150,
    "data-engineering": 700,
    "data-science": 1200,
    "storefront": 1500,
    "risk": None,
}


def run_demo(
    *, output: str, database: str, progress: Progress, history_length: timedelta | None = None
) -> str | None:
    """Simulate a month and the days until it is final, publish its reports, and return the latest page's address."""
    month, end = _choose_month(datetime.now(UTC))
    start = end - history_length if history_length else as_datetime(month.start)
    settings = _build_settings(month, end, output)
    simulation = Simulation(DEMO, seed=_SEED, start=start, end=end)
    earlier = [moment for moment in simulation.snapshot_times(_EARLIER_INTERVAL) if moment < end - _RECENT]
    earlier[:1] = [start] if earlier else []  # Even seconds later, the month would not be fully observed.
    recent = [moment for moment in simulation.snapshot_times(INTERVAL) if moment >= end - _RECENT]
    options = store_options(settings)
    reports = report_options(settings)
    with open_database(database, create=True) as history:
        with history.read_transaction() as connection:
            if all_clusters(connection):
                raise ConfigError(
                    f"{history.label} holds a history already. Give the demo an empty database."
                )
        history.write_transaction(mark_simulated)
        censuses = simulated_censuses(
            simulation,
            earlier + recent,
            settings,
            watch_times=simulation.snapshot_times(WATCH_INTERVAL, missed=False),
            extra_objects=_EXTRA_OBJECTS,
            progress=progress,
        )
        # Each part is stored with its own interval, so that its coverage is right.
        sparse = replace(options, interval_seconds=int(_EARLIER_INTERVAL.total_seconds()))
        replay(history, islice(censuses, len(earlier) + 1), sparse)
        replay(history, islice(censuses, len(recent) - 2), options)
        stored = store_census(history, next(censuses), options)
        _publish_periods(history, reports.storage, end)
        _publish_team_statements(history, reports.storage, end)
        page = publish_latest(history, stored, reports).page
    update_site(reports.storage, _TEAM_BUDGETS)
    return page


def _choose_month(now: datetime) -> tuple[Period, datetime]:
    """Return the last month that was final by a Monday morning before `now`, and the first such morning."""
    month = period_containing("month", as_seconds(now), ZoneInfo("UTC"))
    while True:
        month = month.previous
        end = as_datetime(period_containing("week", month.end + SEAL_AFTER - 1, month.zone).end) + _MORNING
        if end <= now:
            return month, end


def _build_settings(month: Period, end: datetime, output: str) -> Settings:
    """Spot nodes get dearer in the last week, so that its report has a change of price to explain."""
    spot = {"instance_type": "r6i.2xlarge", "capacity_type": "spot"}
    items = [
        {"name": "Load balancers", "amount": 96, "team": "storefront"},
        {"name": "Support", "amount": 120},
    ]
    return Settings.model_validate(
        {
            "cluster": CLUSTER,
            "output": output,
            "interval": INTERVAL,
            "currency": "USD",
            "prices": [
                {"instance_type": "m6i.xlarge", "hourly": 0.192},
                {"instance_type": "m6i.2xlarge", "hourly": 0.384},
                {**spot, "hourly": 0.19},
                {**spot, "hourly": 0.23, "valid_from": (end - timedelta(days=7)).date()},
                {"instance_type": "g5.2xlarge", "hourly": 1.212},
            ],
            "storage_prices": [{"gib_month": 0.08}],
            "fixed_costs": {"hourly": 0.1},
            "invoices": [{"month": f"{month.first_day:%Y-%m}", "items": items}],
            "shared_namespaces": ["kube-system", "monitoring"],
            "spread": ["shared"],
        }
    )


def _publish_periods(history: Database, storage: Storage, now: datetime) -> None:
    """Publish every week and month, but only the last week's days, since each report takes half a second."""
    with history.read_transaction() as connection:
        periods = [version.period for version in due_reports(connection, PERIOD_KINDS)]
    with history.one_connection():
        for period in periods:
            if period.kind != "day" or period.end > as_seconds(now) - 7 * DAY:
                publish_current(history, storage, period)


def _publish_team_statements(history: Database, storage: Storage, now: datetime) -> None:
    """Publish only those of the last week and month, since each day's would add seconds."""
    with history.read_transaction() as connection:
        for kind in ("week", "month"):
            period = period_containing(kind, as_seconds(now), ZoneInfo("UTC")).previous
            if published := read_published(storage, period):
                publish_listed(connection, published, _TEAM_BUDGETS)
                storage.publish(_ALERTS_FOLDER, list(_preview_alerts(storage, period)))
    log.info(
        "The emails that would tell teams about their budgets are in %s.", storage.address(_ALERTS_FOLDER)
    )


def _preview_alerts(storage: Storage, period: Period) -> Iterator[File]:
    """Yield the email of each team whose budget calls for an alert at the period's end. The demo sends none."""
    for team in _TEAM_BUDGETS:
        folder = team_folder(team, period)
        summary = read_summary(storage, folder)
        if summary and (budget := summary.budget) and budget.calls_for_alert:
            email = render_alert_email(budget_alert(team, budget), f"../{folder}/{PAGE_FILE}")
            yield f"{team}-{budget.month:%Y-%m}.html", email.html.encode()


def replay(history: Database, censuses: Iterable[Census], options: StoreOptions) -> None:
    """Store each census as a snapshot, without the report that only the latest one needs."""

    def write(batch: Sequence[Census], connection: Connection) -> None:
        for census in batch:
            identity = cluster_identity(census, name_is_chosen=True)
            recorded = record_snapshot(
                connection, census, identity, interval=options.interval_seconds, time_zone=options.time_zone
            )
        store_billing_config(connection, recorded.cluster, options.billing)

    for batch in in_batches(censuses, _SNAPSHOTS_PER_TRANSACTION):
        history.write_transaction(partial(write, batch))


def simulated_censuses(
    simulation: Simulation,
    times: Sequence[datetime],
    settings: Settings,
    *,
    watch_times: Sequence[datetime] = (),
    extra_objects: Sequence[dict[str, Any]] = (),
    progress: Progress | None = None,
) -> Iterator[Census]:
    """Yield the census of the simulated cluster at each of the times, with what calls of `watch` saw."""
    options = settings.census_options
    kinds = {(kind.group, kind.name): kind for kind in kinds_to_read(options)}
    # The simulator hands out the same dict while an object is unchanged, so it is decoded once.
    decoded: dict[int, tuple[dict[str, Any], ApiObject]] = {}
    watch = _SimulatedWatch(simulation, kinds_to_watch(options), watch_times)
    for count, moment in enumerate(times, 1):
        if progress:
            progress("simulated snapshots", count)
        batches = list(watch.read_until(moment)) if watch_times else None
        earlier, decoded = decoded, {}
        items: dict[Kind[Any], list[ApiObject]] = {kind: [] for kind in kinds.values()}
        objects = simulation.objects_at(moment)
        metrics = simulation.metrics_at(moment) if options.metrics else ()
        for manifest in (*objects, *extra_objects, *metrics):
            if kind := kinds.get((manifest["apiVersion"].rpartition("/")[0], manifest["kind"])):
                entry = earlier.get(id(manifest)) or (manifest, msgspec.convert(manifest, kind.type))
                decoded[id(manifest)] = entry
                items[kind].append(entry[1])
        listings = {kind: Listing(listed, whole=True) for kind, listed in items.items()}
        inventory = Inventory(taken_at=moment, listings=listings, notices=[SIMULATED_NOTICE])
        census = take_census(inventory, cluster=settings.cluster or CLUSTER, options=options)
        if batches:
            folded = fold_changes(census, batches, options=options, interval=settings.interval_seconds)
            census = replace(census, replay=folded)
        yield census


class _SimulatedWatch:
    """Reads a simulation's events as `watch` reads an API server's, without their true times."""

    def __init__(self, simulation: Simulation, kinds: Sequence[Kind[Any]], times: Sequence[datetime]) -> None:
        self._simulation, self._times = simulation, deque(times)
        self._kinds = {kind.name: kind for kind in kinds}
        self._last_call = 0

    def read_until(self, snapshot_time: datetime) -> Iterator[Batch]:
        """Yield the batches of the calls before a snapshot, and that of the snapshot's own replay."""
        while self._times and self._times[0] <= snapshot_time:
            yield self._call(self._times.popleft())
        yield self._call(snapshot_time)

    def _call(self, moment: datetime) -> Batch:
        since, now = self._last_call, as_seconds(moment)
        self._last_call, events = now, self._simulation.take_events(moment)
        if now - since > _KEPT_SECONDS:
            since, events = now, []
        changes = [
            Change(
                resource=kind.resource,
                type=event.type,
                version=str(version),
                item=msgspec.convert(event.manifest, kind.type),
                earliest=since,
                latest=now,
            )
            for version, event in enumerate(events)
            if (kind := self._kinds.get(event.manifest["kind"]))
        ]
        cursors = {kind.resource: Cursor("", since, now) for kind in self._kinds.values()}
        return Batch(cursors=cursors, changes=compact_changes(changes))
