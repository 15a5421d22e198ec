"""Take a census of whatever the settings point at: a live cluster, or dumps.

Read a fleet's clusters at the same time, with only a few of them in memory.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from importlib import import_module
from queue import SimpleQueue

from report.census import Census, kinds_to_read, take_census
from report.cluster.auth import ClusterAccess
from report.cluster.inventory import Inventory
from report.errors import CensusError, ClusterError, ConfigError
from report.settings import Settings

Progress = Callable[[str, int], None]


def collect(settings: Settings, *, progress: Progress | None = None, deadline: float | None = None) -> Census:
    """`progress` gets a resource and its count so far. `deadline` is on the monotonic clock."""
    if settings.clusters is not None:
        settings, *others = settings.require_members()
        if others:
            raise ConfigError(
                "This reads one cluster, and `clusters` names several. Pick one with --cluster."
            )
    inventory = _read(settings, progress, deadline)
    return take_census(
        inventory, cluster=settings.cluster or inventory.default_name, options=settings.census_options
    )


def access_of(settings: Settings) -> ClusterAccess:
    return ClusterAccess(
        kubeconfig=settings.kubeconfig,
        kubeconfig_secret=settings.kubeconfig_secret,
        context=settings.context,
        eks_cluster=settings.eks_cluster,
        eks_region=settings.eks_region,
        eks_role=settings.eks_role,
    )


def _read(settings: Settings, progress: Progress | None, deadline: float | None) -> Inventory:
    kinds = kinds_to_read(settings.census_options)
    if settings.from_file:
        from report.cluster.dumps import read_dumps

        return read_dumps(settings.from_file, kinds, at=settings.at, complete=settings.complete)
    if settings.at:
        raise ConfigError(
            "--at dates a dump, and a live cluster is read now. Add --from-file or leave it out."
        )

    from report.cluster.api import list_cluster

    return list_cluster(
        access_of(settings).credentials(),
        kinds,
        timeout=settings.timeout.total_seconds(),
        deadline=deadline,
        progress=progress,
    )


Turn = tuple[Settings, float | None]  # A cluster, and the deadline for reading it.


def read_each(
    turns: Sequence[Turn],
    take: Callable[[Settings, Census | CensusError], None],
    *,
    at_once: int,
    progress: Progress | None,
) -> None:
    """`take` runs in this thread, as each read ends. The next read starts when it has let go of that census."""
    if not all(member.from_file for member, _ in turns):
        import_module("report.cluster.api")  # Threads that enter a cycle of imports see half-made modules.
    waiting, reading = deque(turns), 0
    ended: SimpleQueue[tuple[Settings, Census | CensusError]] = SimpleQueue()

    def read(member: Settings, deadline: float | None) -> None:
        ended.put((member, _outcome(member, progress, deadline)))

    while waiting or reading:
        if waiting and reading < at_once:
            # Not in an executor, whose threads would make Ctrl-C wait for a silent server.
            threading.Thread(target=read, args=waiting.popleft(), daemon=True).start()
            reading += 1
        else:
            take(*ended.get())
            reading -= 1


def _outcome(member: Settings, progress: Progress | None, deadline: float | None) -> Census | CensusError:
    def show(resource: str, count: int) -> None:
        if progress:
            progress(f"{resource} of {member.cluster}", count)

    try:
        return collect(member, progress=show, deadline=deadline)
    except CensusError as error:
        return ClusterError(str(error))  # Without the traceback, which holds on to all that was read.
    except Exception as error:  # Its text may quote an object, so only its type is told.
        return ClusterError(
            f"Reading it ended in an unexpected {type(error).__name__}. "
            "Run `kube-census nodes --cluster NAME` to see where."
        )
