"""The work behind the command `rewind`: say what will be dropped, withdraw its reports, and drop it."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

import msgspec

from report.accounting.periods import PERIOD_KINDS, Period, as_datetime, as_seconds
from report.delivery.storage import Storage
from report.errors import ConfigError
from report.formatting import count_text, time_text
from report.history.clusters import MAX_AHEAD, get_cluster
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.history.rewind import Rewind, last_snapshot_time, plan_rewind, rewind_cluster
from report.logs import log
from report.pipeline.published import (
    WITHDRAWN_FOLDER,
    read_json,
    read_published,
    read_withdrawals,
    record_withdrawals,
)
from report.pipeline.site import set_links, update_site
from report.render.files import MANIFEST_FILE
from report.tables.site import PageLinks

# It is given the lines that say what will be dropped, and whether all of that is dated in the future.
Confirm = Callable[[Sequence[str], bool], None]


class _JsonOrigin(msgspec.Struct):
    history_id: str
    final: bool


def rewind(history: Database, storage: Storage, name: str, to: datetime, confirm: Confirm) -> None:
    """Take the cluster back to its last snapshot up to `to`, unless `confirm` raises."""
    future = int(time.time()) + MAX_AHEAD
    if as_seconds(to) > future:
        raise ConfigError(
            f"{time_text(to)} is in the future. Give --to a time up to which the history is right."
        )
    with history.read_transaction() as connection:
        plan = plan_rewind(connection, name, as_seconds(to))
        last_real_time = last_snapshot_time(connection, get_cluster(connection, name), future)
        history_id = read_metadata(connection).history_id
    if plan is None:
        log.info("%s has no snapshot after %s, so there is nothing to drop.", name, time_text(to))
        return
    is_withdrawn = partial(_is_withdrawn, storage, history_id, plan.over_until)
    published = [period for period in plan.periods if is_withdrawn(period, period.folder)]
    by_folder = {period.folder: period for period in plan.periods}
    statements = [  # These include what `render --team` wrote of a period that has no report.
        folder
        for folder in storage.find("teams", MANIFEST_FILE)
        if (period := by_folder.get(folder.split("/", 2)[-1]))
        if period in published or is_withdrawn(period, folder)
    ]
    archive = f"{WITHDRAWN_FOLDER}/{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    moves = _describe_reports(published, len(statements), storage, archive)
    confirm([*_describe(plan), *moves], plan.time == last_real_time)

    # The reports go first. If this is interrupted, the history still shows that the rewind must be repeated.
    if published or statements:
        _withdraw(storage, published, statements, archive)
    were_final = read_withdrawals(storage).keys()
    history.write_transaction(lambda connection: rewind_cluster(connection, name, as_seconds(to), were_final))
    log.info("Rewound %s. The next run carries on from there, and publishes what is due.", name)


def _withdraw(storage: Storage, periods: Sequence[Period], statements: Sequence[str], archive: str) -> None:
    """Move these reports and teams' statements to the archive, and take them out of the index."""
    reports = filter(None, (read_published(storage, period) for period in periods))
    if final := [report.period.folder for report in reports if report.is_binding]:
        record_withdrawals(storage, {folder: f"{archive}/{folder}" for folder in final})
    for statement in statements:
        storage.move(statement, f"{archive}/{statement}")
    for folder in (period.folder for period in periods):
        set_links(storage, folder, PageLinks())  # They would lead nowhere from its new place.
        storage.move(folder, f"{archive}/{folder}")
    update_site(storage)


def _is_withdrawn(storage: Storage, history_id: str, over_until: int, period: Period, folder: str) -> bool:
    """A final statement that other clusters have a part in stays, and the next run revises it."""
    if (origin := read_json(storage, f"{folder}/{MANIFEST_FILE}", _JsonOrigin)) is None:
        return False
    return origin.history_id == history_id and not (origin.final and period.end <= over_until)


def _describe(plan: Rewind) -> Iterator[str]:
    cluster = plan.cluster
    if plan.time is None:
        yield f"{cluster.name} has no snapshot by then, so this drops the entire cluster, with its stored settings:"
    else:
        yield f"This takes {cluster.name} back to {time_text(as_datetime(plan.time))}, and drops:"
    yield f"  {count_text(plan.snapshot_count, 'snapshot')}, the last at {time_text(as_datetime(cluster.last_at))}"
    yield f"  {count_text(plan.day_count, 'day')}, and the final figures of {count_text(plan.final_day_count, 'day')}"
    yield f"  {count_text(plan.lifetime_count, 'pod lifetime')} that began later"
    if plan.over_until > (plan.time or cluster.first_at):
        yield "The next run revises any final statement of that time that also covers other clusters."
    if plan.time and cluster.daily_kept_from > plan.time:
        yield "The days before that time were pruned by `keep_daily_days`. Only a backup can bring them back."


def _describe_reports(
    periods: Sequence[Period], statement_count: int, storage: Storage, archive: str
) -> Iterator[str]:
    if not (periods or statement_count):
        yield f"{storage.address('')} has no report to withdraw. If the job publishes elsewhere, give --output."
        return
    yield f"These reports move to {storage.address(archive)}. Emails that were sent cannot be taken back."
    for kind in PERIOD_KINDS:
        if folders := [period.folder for period in periods if period.kind == kind]:
            span = folders[0] if len(folders) == 1 else f"{folders[0]} to {folders[-1]}"
            yield f"  {count_text(len(folders), kind)}: {span}"
    if statement_count:
        yield f"  {count_text(statement_count, 'team statement')}"
