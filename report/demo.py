"""A simulated cluster and its history, through the real pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from sqlalchemy import Connection

from report.accounting.periods import as_datetime, as_seconds, period_at
from report.census import Census, kinds_to_read, take_census
from report.cluster.inventory import Inventory, Kind, Listing
from report.cluster.objects import ApiObject
from report.delivery.storage import open_storage
from report.errors import ConfigError
from report.history.clusters import all_clusters
from report.history.db import open_database
from report.history.db.database import Database
from report.history.metadata import SIMULATED_NOTICE, mark_simulated
from report.history.write import cluster_identity, record_snapshot
from report.pipeline.collect import Progress
from report.pipeline.publish import publish_latest, publish_owed
from report.pipeline.store import store, store_rules
from report.settings import Settings
from report.settings.billing import BillingSettings
from report.simulator.injected_faults import lopsided_node, offloaded
from report.simulator.presets import DEMO
from report.simulator.simulation import Simulation

CLUSTER = "simulated"
_MORNING = timedelta(hours=9)
HISTORY = timedelta(days=14) + _MORNING  # Two whole weeks, so that the second has one to compare with.
INTERVAL = timedelta(minutes=30)
_RECENT = timedelta(days=1) + _MORNING
_EARLIER_INTERVAL = timedelta(hours=2)
_SEED = 1
_SNAPSHOTS_PER_TRANSACTION = 12
_EXHIBITS = [
    *offloaded(target="burst", namespace="ml-training", job="feature-backfill", pods=6),
    *lopsided_node(pool="encoding", namespace="storefront", name="video-encoder"),
]
_BILLING = BillingSettings.model_validate(
    {
        "currency": "USD",
        "prices": [
            {"instance_type": "m6i.xlarge", "hourly": 0.192},
            {"instance_type": "m6i.2xlarge", "hourly": 0.384},
            {"instance_type": "r6i.2xlarge", "capacity_type": "spot", "hourly": 0.19},
            {"instance_type": "g5.2xlarge", "hourly": 1.212},
        ],
        "fixed_costs": {"hourly": 0.1},
        "shared_namespaces": ["kube-system", "monitoring"],
        "spread": ["shared"],
    }
)


def run_demo(settings: Settings, *, progress: Progress, history_length: timedelta = HISTORY) -> list[str]:
    """Its present is the last Monday morning. Gives the addresses of the pages, that of the present first."""
    settings = settings.model_copy(update={"cluster": CLUSTER, "interval": INTERVAL, **dict(_BILLING)})
    end = (
        as_datetime(period_at("week", as_seconds(datetime.now(UTC) - _MORNING), ZoneInfo("UTC")).start)
        + _MORNING
    )
    simulation = Simulation(DEMO, seed=_SEED, start=end - history_length, end=end)
    earlier = [moment for moment in simulation.snapshot_times(_EARLIER_INTERVAL) if moment < end - _RECENT]
    recent = [moment for moment in simulation.snapshot_times(INTERVAL) if moment >= end - _RECENT]
    storage = open_storage(settings.output)
    with open_database(settings.database, create=True) as history:
        with history.read_transaction() as connection:
            if all_clusters(connection):
                raise ConfigError(
                    f"{history.label} holds a history already. Give the demo an empty database."
                )
        history.write_transaction(mark_simulated)
        censuses = simulated_censuses(simulation, earlier + recent, settings, also=_EXHIBITS)
        # Each stretch is stored with its own schedule, so that coverage tells the truth of both.
        sparse = settings.model_copy(update={"interval": _EARLIER_INTERVAL})
        replay(history, islice(censuses, len(earlier)), sparse, progress)
        replay(
            history,
            islice(censuses, len(recent) - 1),
            settings,
            lambda what, count: progress(what, len(earlier) + count),
        )
        stored = store(history, next(censuses), settings)
        periods = list(publish_owed(history, storage, settings, in_place=()))
        return [*filter(None, [publish_latest(history, storage, stored, settings)]), *periods]


def replay(
    history: Database, censuses: Iterable[Census], settings: Settings, progress: Progress | None = None
) -> None:
    """Store each as its snapshot would have been, without the tables that only the newest needs."""

    def work(connection: Connection, batch: Sequence[Census]) -> None:
        for census in batch:
            identity = cluster_identity(census, name_is_chosen=True)
            recorded = record_snapshot(
                connection, census, identity, interval=settings.interval_seconds, time_zone=settings.time_zone
            )
        store_rules(connection, recorded.cluster, settings)

    remaining, count = iter(censuses), 0
    while batch := list(islice(remaining, _SNAPSHOTS_PER_TRANSACTION)):
        history.write_transaction(partial(work, batch=batch))
        if progress:
            progress("simulated snapshots", count := count + len(batch))


def simulated_censuses(
    simulation: Simulation,
    times: Sequence[datetime],
    settings: Settings,
    *,
    also: Sequence[dict[str, Any]] = (),
) -> Iterator[Census]:
    options = settings.census_options
    kinds = {(kind.group, kind.name): kind for kind in kinds_to_read(options)}
    # The simulator hands out the same dict while an object is unchanged, so it is decoded once.
    decoded: dict[int, tuple[dict[str, Any], ApiObject]] = {}
    for moment in times:
        earlier, decoded = decoded, {}
        items: dict[Kind[Any], list[ApiObject]] = {kind: [] for kind in kinds.values()}
        objects = simulation.objects_at(moment)
        for manifest in (*objects, *also, *(simulation.metrics_at(moment) if options.metrics else ())):
            if kind := kinds.get((manifest["apiVersion"].rpartition("/")[0], manifest["kind"])):
                entry = earlier.get(id(manifest)) or (manifest, msgspec.convert(manifest, kind.type))
                decoded[id(manifest)] = entry
                items[kind].append(entry[1])
        listings = {kind: Listing(found, whole=True) for kind, found in items.items()}
        inventory = Inventory(taken_at=moment, listings=listings, notices=[SIMULATED_NOTICE])
        yield take_census(inventory, cluster=settings.cluster or CLUSTER, options=options)
