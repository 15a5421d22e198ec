"""List each cluster's objects, from its API server or from dumps, and take its census."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from queue import SimpleQueue

from report.census import Census, kinds_to_read, take_census
from report.errors import CensusError, ClusterError, ConfigError
from report.pipeline.plan import FleetOptions, Source

Progress = Callable[[str, int], None]  # It is called with a resource and its number of objects so far.
_Results = SimpleQueue[tuple[Source, Census | Exception]]

# Stale clusters get only this share of the time, so that silent servers cannot use it all.
_TIME_SHARE_FOR_STALE = 3 / 4


def collect(
    source: Source,
    *,
    progress: Progress | None = None,
    deadline: float | None = None,
    wait_for_imports: Callable[[], object] = lambda: None,
) -> Census:
    """Read one cluster now. Kinds that are not read by `deadline`, a `time.monotonic()`, are missing."""
    kinds, replay = kinds_to_read(source.census_options), None
    # Each reader has slow imports that the other does not need.
    if source.dumps:
        from report.cluster.dumps import read_dumps

        inventory = read_dumps(source.dumps, kinds, at=source.dump_time, complete=source.dump_is_whole)
    elif source.dump_time:
        raise ConfigError(
            "--at dates a dump, and a live cluster is read now. Add --from-file or leave it out."
        )
    else:
        from report.cluster.api import list_cluster
        from report.pipeline.watch import SnapshotReplay

        credentials = source.access.credentials()
        if source.database:
            name = source.name or credentials.name
            replay = SnapshotReplay(source, source.database, name, after=wait_for_imports)
        alongside = replay.recording if replay else nullcontext
        inventory = list_cluster(
            credentials,
            kinds,
            timeout=source.timeout,
            deadline=deadline,
            progress=progress,
            alongside=alongside,
        )
    census = take_census(
        inventory, cluster=source.name or inventory.default_name, options=source.census_options
    )
    return replay.fold(census) if replay else census


@dataclass
class ClusterCollection:
    """The collection of a single cluster, which is finished before the database is opened."""

    _census: Census | None

    def take(self) -> Census:
        """Hand over the census without keeping it, since its pods are most of the job's memory."""
        census, self._census = self._census, None
        assert census is not None, "A census can be taken only once."
        return census


@dataclass(frozen=True)
class FleetCollection:
    """The collection of a fleet. It does not fit in memory, so its clusters are collected while they are stored."""

    sources: Sequence[Source]
    options: FleetOptions
    progress: Progress | None
    deadline: float | None

    def for_each(
        self, handle: Callable[[Source, Census | ClusterError], None], *, stale: Collection[str | None] = ()
    ) -> None:
        """Collect a few clusters in parallel, and call `handle` in this thread as each one is done.

        The next one starts only when `handle` has returned, which bounds the memory. The `stale` clusters, which
        have had no recent snapshot, go last.
        """
        waiting, running = deque(self._in_order(stale)), 0
        results: _Results = SimpleQueue()
        while waiting or running:
            if waiting and running < self.options.at_once:
                source, deadline = waiting.popleft()
                _collect_in_thread(source, self._progress_for(source), deadline, results)
                running += 1
            else:
                handle(*_make_error_reportable(*results.get()))
                running -= 1

    def _in_order(self, stale: Collection[str | None]) -> list[tuple[Source, float | None]]:
        now = time.monotonic()
        earlier_deadline = self.deadline and now + (self.deadline - now) * _TIME_SHARE_FOR_STALE
        first = [(source, self.deadline) for source in self.sources if source.name not in stale]
        last = [(source, earlier_deadline) for source in self.sources if source.name in stale]
        random.shuffle(last)  # Otherwise a recovered cluster could always wait behind the same silent ones.
        return first + last

    def _progress_for(self, source: Source) -> Progress | None:
        progress = self.progress
        return (lambda resource, count: progress(f"{resource} of {source.name}", count)) if progress else None


def start_collection(
    sources: Sequence[Source],
    fleet: FleetOptions | None,
    *,
    progress: Progress | None,
    deadline: float | None,
    meanwhile: Callable[[], None] = lambda: None,
) -> ClusterCollection | FleetCollection:
    """Collect a single cluster now, or prepare to collect a fleet.

    `meanwhile` runs in another thread during the wait for a single cluster's API server. Its errors are ignored.
    """
    is_live = not all(source.dumps for source in sources)
    if is_live:
        # Threads that import a library at the same time can each see it half loaded.
        import report.pipeline.watch  # noqa: F401
    if fleet:
        return FleetCollection(sources, fleet, progress, deadline)
    with ThreadPoolExecutor(max_workers=1) as background:
        imports = background.submit(meanwhile if is_live else lambda: None)
        return ClusterCollection(
            collect(sources[0], progress=progress, deadline=deadline, wait_for_imports=imports.exception)
        )


def _collect_in_thread(
    source: Source, progress: Progress | None, deadline: float | None, results: _Results
) -> None:
    def work() -> None:
        try:
            results.put((source, collect(source, progress=progress, deadline=deadline)))
        except Exception as error:
            results.put((source, error))

    # An executor's threads would make Ctrl-C wait for a silent server.
    threading.Thread(target=work, daemon=True).start()


def _make_error_reportable(
    source: Source, result: Census | Exception
) -> tuple[Source, Census | ClusterError]:
    if not isinstance(result, Exception):
        return source, result
    result.__traceback__ = None  # Its frames hold on to all that was read.
    if isinstance(result, CensusError):
        return source, ClusterError(str(result))
    # The text of an unexpected error may quote an object, so only its type is named.
    return source, ClusterError(
        f"Reading it ended in an unexpected {type(result).__name__}. "
        "Run `kube-census nodes --cluster NAME` to see where."
    )
