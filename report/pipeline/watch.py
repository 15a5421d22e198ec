"""Record what changed in a live cluster, for the command `watch` and for each snapshot, which then folds it in."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypedDict, TypeVar

from report.accounting.periods import as_datetime
from report.census import Census
from report.cluster.api.client import ApiClient, RequestError
from report.cluster.api.watching import WatchResult, find_paths, read_cluster_uid, watch_kind
from report.cluster.inventory import NODES, PODS, Kind
from report.errors import CensusError, ClusterError, ConfigError, HistoryError
from report.formatting import count_text, join_names, time_text
from report.history.change_log import BatchStore, ChangeLog, Head, KnownLogName, open_batch_store
from report.logs import log, log_notices
from report.notices import Notice
from report.pipeline.plan import Source
from report.replay.compact import compact_changes, kinds_to_watch
from report.replay.fold import fold_changes

T = TypeVar("T")

# `--for` stores what it has read this often. If a snapshot overtakes it, the server must still have that much.
_ROUND_SECONDS = 30
_PAUSE_SECONDS = 5
_MAX_LOST_RACES = 3
# The server forgets changes after about 75 s, so `watch` gives a lookup only this share of the timeout.
_LOOKUP_SHARE = 1 / 6
_CONSEQUENCE = "what comes and goes between two snapshots is estimated or missed"
_BACKLOG_NOTICE = Notice(
    "note",
    "watch_backlog",
    "More changes are stored than one snapshot counts, so recent hours are too low until the next ones have "
    "counted the rest. If this lasts, take snapshots more often.",
)


class WatchSummary(TypedDict):
    """What a call of `watch` did."""

    clusters: list[str]
    failed: list[str]
    change_count: int
    partial: bool


@dataclass(kw_only=True)
class Recorded:
    """What was appended to one cluster's change log."""

    log_name: str  # The cluster's UID, which is the same under any context, or else its name. "" on failure.
    change_count: int = 0
    is_forbidden: bool = False  # No kind may be watched.
    notices: list[Notice] = field(default_factory=list)

    def has_notice(self, code: str) -> bool:
        return any(notice.code == code for notice in self.notices)


def run_watch(
    sources: Sequence[Source], database: str, *, seconds: float, deadline: float | None
) -> WatchSummary:
    """Record the changes of all clusters at once. With `seconds`, stay connected for that long."""
    live = [source for source in sources if not source.dumps]
    if not live:
        raise ConfigError(
            "There is no live cluster to watch. Leave out from_file, or list one in `clusters`."
        )
    until = time.monotonic() + seconds
    summary = WatchSummary(clusters=[], failed=[], change_count=0, partial=False)
    with open_batch_store(database) as store:
        calls = [in_background(partial(_follow, source, store, until, deadline)) for source in live]
        for source, call in zip(live, calls, strict=True):
            try:
                name, recorded = call.result()
            except (ClusterError, ConfigError) as error:
                if len(live) == 1:
                    raise
                log.warning("The cluster %s failed. %s", source.name, error, extra={"code": "cluster_failed"})
                summary["failed"].append(str(source.name))
                continue
            log.info("Recorded %s of %s.", count_text(recorded.change_count, "change"), name)
            summary["clusters"].append(name)
            summary["change_count"] += recorded.change_count
            summary["partial"] |= recorded.has_notice("watch_failed")
    if not summary["clusters"]:
        raise ClusterError("No cluster could be watched. The lines above give the causes.")
    summary["partial"] |= bool(summary["failed"])
    return summary


class SnapshotReplay:
    """The replay of one live snapshot. The snapshot does without it, and says so, if any part of it fails."""

    def __init__(self, source: Source, database: str, name: str, *, after: Callable[[], object]) -> None:
        self._source, self._database, self._name, self._after = source, database, name, after
        self._recorded = Recorded(log_name="")

    @contextmanager
    def recording(self, client: ApiClient) -> Iterator[None]:
        """Bring the change log up to the present while the lists are read, once `after` has returned."""
        call = in_background(partial(self._record, client))
        try:
            yield
        except CensusError:
            client.close()
            call.exception()  # It must not go on writing after the job has ended.
            raise
        self._recorded = call.result()

    def fold(self, census: Census) -> Census:
        """Add to the census what the change log holds."""
        options, log_name, notices = (
            self._source.census_options,
            self._recorded.log_name,
            self._recorded.notices,
        )
        fold = partial(fold_changes, census, options=options, interval=self._source.interval_seconds)
        replay = fold(())
        try:
            if log_name:
                with open_batch_store(self._database) as store:
                    replay = fold(ChangeLog(store, log_name).read_unfolded(kinds_to_watch(options)))
        except HistoryError as error:
            notices = [*notices, _log_failure_notice(error)]
        if replay.has_backlog:
            notices = [*notices, _BACKLOG_NOTICE]
        discard = partial(_discard, self._database, log_name, replay.done_through)
        return replace(census, notices=[*census.notices, *notices], replay=replace(replay, discard=discard))

    def _record(self, client: ApiClient) -> Recorded:
        self._after()
        try:
            with open_batch_store(self._database) as store:
                log_name = _find_log_name(client, store, self._name, seconds=None)
                return _record(client, self._source, store, log_name, seconds=1, verify=True)
        except RequestError as error:
            return Recorded(log_name="", notices=[_failure_notice("the cluster", error)])
        except CensusError as error:
            return Recorded(log_name="", notices=[_log_failure_notice(error)])


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a daemon thread. An executor's threads would make Ctrl-C wait for a silent server."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _follow(source: Source, store: BatchStore, until: float, deadline: float | None) -> tuple[str, Recorded]:
    """Record in rounds up to `until`, and at least once. Only a failure of the last round is raised."""
    credentials = source.access.credentials()
    name, change_count = source.name or credentials.name, 0
    logged: set[Notice] = set()
    with closing(ApiClient(credentials, timeout=source.timeout, deadline=deadline)) as client:
        while True:
            started = time.monotonic()
            seconds = max(min(round(until - started), _ROUND_SECONDS), 1)
            try:
                log_name = _log_name(client, source, store, name)
                recorded = _record(client, source, store, log_name, seconds=seconds)
            except CensusError as error:
                if time.monotonic() + _PAUSE_SECONDS >= until:
                    raise
                log.warning("%s", error)
                time.sleep(_PAUSE_SECONDS)
                continue
            change_count += recorded.change_count
            log_notices(
                Notice(notice.level, notice.code, f"{name}: {notice.message}")
                for notice in recorded.notices
                if notice not in logged
            )
            logged = set(recorded.notices)
            if recorded.is_forbidden or until - time.monotonic() < 1:
                return name, replace(recorded, change_count=change_count)
            time.sleep(max(started + (_PAUSE_SECONDS if logged else 1) - time.monotonic(), 0))


def _find_log_name(client: ApiClient, store: BatchStore, name: str, *, seconds: float | None) -> str:
    """Return the cluster's UID, or else its name. If the lookup fails or outlasts `seconds`, return the last answer."""
    lookup, known = in_background(partial(read_cluster_uid, client)), KnownLogName(store, name, client.server)
    has_failed = not wait([lookup], seconds).done or lookup.exception()
    if has_failed and (log_name := known.read()):
        client.get("/version", bytes)  # This raises if the whole server is down.
        return log_name
    log_name = lookup.result() or name
    if seconds is None:  # Leaving this to snapshots saves each call of `watch` a read.
        known.write(log_name)
    return log_name


def _log_name(client: ApiClient, source: Source, store: BatchStore, name: str) -> str:
    try:
        return _find_log_name(client, store, name, seconds=source.timeout * _LOOKUP_SHARE)
    except RequestError as error:
        raise ClusterError(
            f"Cannot watch the cluster {name} at {client.server}: {error.cause}. {error.hint}."
        ) from None


def _record(
    client: ApiClient, source: Source, store: BatchStore, log_name: str, *, seconds: int, verify: bool = False
) -> Recorded:
    """Read every kind from its cursor, and append the changes. After a lost race, go on from the winner's."""
    change_log, recorded, lost_races = ChangeLog(store, log_name), Recorded(log_name=log_name), 0
    discovery = in_background(partial(find_paths, client, kinds_to_watch(source.census_options)))
    if verify or wait([discovery], source.timeout * _LOOKUP_SHARE).done:
        paths = discovery.result()
    else:
        paths = find_paths(client, [NODES, PODS])
        recorded.notices.append(
            _failure_notice("Spark's CRs", RequestError("their API group is slow to respond"))
        )
    while lost_races < _MAX_LOST_RACES:
        head = change_log.head()
        cursors = head.resumed_cursors()
        watch = partial(watch_kind, client, seconds=seconds, verify=verify)
        calls = {
            kind: in_background(partial(watch, path, kind, cursors.get(kind.resource)))
            for kind, path in paths.items()
        }
        results = {kind: call.result() for kind, call in calls.items()}
        moved = cursors | {kind.resource: result.cursor for kind, result in results.items() if result.cursor}
        changes = [change for result in results.values() for change in result.changes]
        seconds, verify = 1, False
        if moved != cursors and not change_log.append(head, moved, compact_changes(changes)):
            lost_races += 1
            continue
        recorded.change_count += len(changes)
        recorded.notices += [notice for notice in _notices(head, results) if notice not in recorded.notices]
        recorded.is_forbidden = all(_is_forbidden(result) for result in results.values())
        if not any(result.has_more for result in results.values()):
            break
        del calls, results, changes  # Otherwise two rounds would be in memory at once.
    return recorded


def _discard(database: str, log_name: str, through: int) -> None:
    if not through:
        return
    try:
        with open_batch_store(database) as store:
            ChangeLog(store, log_name).discard(through=through)
    except HistoryError as error:
        log.warning("Changes that are already counted stay stored. %s", error, extra={"code": "watch_failed"})


def _is_forbidden(result: WatchResult) -> bool:
    return result.error is not None and result.error.status == 403


def _notices(head: Head, results: Mapping[Kind[Any], WatchResult]) -> list[Notice]:
    notices = []
    if forbidden := [kind.resource for kind, result in results.items() if _is_forbidden(result)]:
        message = (
            f"These credentials may not watch {', '.join(forbidden)}, so {_CONSEQUENCE}. "
            "Grant the verb watch on them, as deploy/clusterrole.yaml does."
        )
        notices.append(Notice("note", "watch_forbidden", message))
    if expired := [kind.resource for kind, result in results.items() if result.expired]:
        since = time_text(as_datetime(min(head.cursors[resource].until for resource in expired)))
        message = (
            f"The API server no longer had the changes of {join_names(expired)} since {since}, so that time is "
            "estimated. It keeps them for about 75 seconds, and not over a restart. "
            "If this recurs, run `kube-census watch` every minute."
        )
        notices.append(Notice("note", "watch_gap", message))
    for kind, result in results.items():
        if result.error and not _is_forbidden(result):
            notices.append(_failure_notice(kind.resource, result.error))
    return notices


def _failure_notice(subject: str, error: RequestError) -> Notice:
    message = f"Could not watch {subject}: {error.cause}. The next call resumes there. {error.hint}."
    return Notice("note", "watch_failed", message)


def _log_failure_notice(error: CensusError) -> Notice:
    return Notice("note", "watch_failed", f"Changes are not replayed, so {_CONSEQUENCE}. {error}")
