"""Which clusters a fleet's report covers, as of when, and whether each one's snapshot is current."""

import shlex
import time
from collections.abc import Sequence

from report.accounting.periods import HOUR, as_datetime, as_seconds
from report.history.clusters import Cluster
from report.render.fleet import cluster_folder
from report.settings import Settings
from report.steps.fleet_snapshots import Round
from report.tables.fleet import ClusterStatus, Status
from report.tables.present import SnapshotReport

_MOST_SKEW = HOUR  # Between two clocks that are both taken for right.


def members_of(clusters: Sequence[Cluster], settings: Settings) -> list[tuple[str, Cluster | None]]:
    """Those that the settings expect, and those of the history that are not retired; by name."""
    stored = {cluster.name: cluster for cluster in clusters}
    expected = (member.name for member in settings.clusters or ())
    names = {*expected, *(cluster.name for cluster in clusters if not cluster.retired)}
    return [(name, stored.get(name)) for name in sorted(names)]


def fleet_time(clusters: Sequence[Cluster], done: Round, settings: Settings) -> int:
    """A dump's date tells the time only in a fleet of dumps: it must not make an old snapshot look new."""
    clock = int(time.time())
    if settings.at:
        return as_seconds(settings.at)
    if done.live:
        return min((done.taken_at[name] for name in done.live), key=lambda at: abs(clock - at))
    if done.taken_at and all(member.from_file for member in settings.clusters or ()):
        times = (cluster.last_at for cluster in clusters if not cluster.retired)
        return max((at for at in times if at <= clock + _MOST_SKEW), default=clock)
    return clock


def standing_of(
    name: str,
    cluster: Cluster | None,
    present: SnapshotReport | None,
    done: Round,
    settings: Settings,
    now: int,
) -> ClusterStatus:
    taken_at = present.taken_at if present else as_datetime(cluster.last_at) if cluster else None
    age = None
    # A cluster that has just answered is judged by its own clock.
    own_now = done.taken_at[name] if name in done.live else now
    if taken_at and (settings.at or as_seconds(taken_at) <= own_now + _MOST_SKEW):
        age = max(now - as_seconds(taken_at), 0)
    status: Status = "stale"
    cause = None
    if name in done.failures:
        status, cause = "failed", done.failures[name]
    elif cluster is None:
        cause = "Start the job that takes its snapshots, or take it out of `clusters`."
    elif cluster.retired:
        cause = "It is retired; take it out of `clusters`."
    elif present is None:
        cause = "Another release stored it, in a form that this one cannot show. Upgrade them together."
    elif age is None:
        cause = (
            "No earlier one can follow it. Correct its clock or dump, and restore the history from a backup."
        )
    elif name not in done.live and age > settings.stale_after_seconds:
        cause = (
            f"Mend its job or dump or, if it is gone, run: kube-census retire --cluster {shlex.quote(name)}"
        )
    else:
        status = "complete" if present.complete else "partial"
    folder = cluster_folder(name) if present else None
    return ClusterStatus(
        cluster=name, status=status, taken_at=taken_at, age_seconds=age, folder=folder, cause=cause
    )
