"""The scheduled job: read the cluster, account, store, render, publish, mail."""

from dataclasses import replace
from datetime import datetime
from typing import TypedDict

from report.accounting.periods import as_datetime
from report.delivery.storage import open_storage
from report.formatting import time_text
from report.history.db import open_database
from report.pipeline.collect import Progress, collect
from report.pipeline.preloading import with_preloading
from report.pipeline.validate import require_runnable
from report.settings import Settings


class Summary(TypedDict):
    cluster: str
    taken_at: str
    stored: bool
    partial: bool
    node_count: int | None
    pod_count: int | None
    reports: list[str]
    mailed: list[str]  # Periods, by folder.
    refused: list[str]  # Recipients.


def run_job(
    settings: Settings,
    *,
    slot: datetime | None = None,
    progress: Progress | None = None,
    deadline: float | None = None,
) -> Summary:
    """`slot` is the time that the schedule meant this run for. `deadline` is on the monotonic clock."""
    require_runnable(settings)  # A wrong setting is refused before the long read.
    storage = open_storage(settings.output)
    census = collect(settings, progress=with_preloading(settings, progress), deadline=deadline)

    # Only now, so that the cluster did not wait for their libraries.
    from report.pipeline.mail import send_owed
    from report.pipeline.publish import editions_in_place, publish_latest, publish_owed
    from report.pipeline.store import store_and_tidy

    with open_database(
        settings.database, create=True, query_timeout_seconds=settings.query_timeout_seconds
    ) as history:
        in_place = editions_in_place(history, storage, settings)
        stored, claimed = store_and_tidy(history, census, settings, slot=slot, in_place=in_place)
        is_complete = census.complete
        del census  # The pods are most of the memory, and the periods' reports need their room.
        latest = publish_latest(history, storage, stored, settings)
        totals, stored = stored.present and stored.present.totals, replace(stored, present=None)
        periods = list(publish_owed(history, storage, settings, in_place=in_place, deadline=deadline))
        mailed = send_owed(history, storage, settings, claimed=claimed, deadline=deadline)

    return Summary(
        cluster=stored.cluster.name,
        taken_at=time_text(as_datetime(stored.cluster.last_at)),
        stored=stored.is_new,
        partial=stored.is_new and not is_complete,
        node_count=totals.node_count if totals else None,
        pod_count=totals.pod_count if totals else None,
        reports=[latest, *periods] if latest else periods,
        mailed=mailed.folders,
        refused=mailed.refused,
    )
