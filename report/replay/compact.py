"""Reduce the events of one call to what the next snapshot needs: each object's last state, with nothing secret."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from report.accounting.pods import deletion_requested_at, known_seconds
from report.census import CensusOptions, kinds_to_read
from report.cluster.changes import Change
from report.cluster.inventory import NODES, PODS, Kind
from report.cluster.objects import ApiObject
from report.workloads.spark import states
from report.workloads.spark.objects import APPLICATIONS, CONNECTS, SparkApplication
from report.workloads.tools import JENKINS_RUN_ANNOTATION
from report.workloads.vcluster import VCLUSTER_ANNOTATIONS

_WATCHED_KINDS = (NODES, PODS, APPLICATIONS, CONNECTS)
# These decide a pod's workload, team or billed size. Any other annotation may hold a secret, and is dropped.
KEPT_ANNOTATIONS = frozenset(
    {
        *VCLUSTER_ANNOTATIONS,
        JENKINS_RUN_ANNOTATION,
        "CapacityProvisioned",
        "kubernetes.io/config.mirror",
        "multicluster.admiralty.io/parent-name",
        "internal.yunikorn.apache.org/placeholder",
        "yunikorn.apache.org/app-id",
        "yunikorn.apache.org/placeholder",
        "yunikorn.apache.org/task-group-name",
    }
)

# An object's UID and attempt. The attempt is "" unless it is a SparkApplication, and None between two of its runs.
Identity = tuple[str, str | None]


def kinds_to_watch(options: CensusOptions) -> list[Kind[Any]]:
    """Return the kinds whose objects hold capacity or describe a run."""
    return [kind for kind in kinds_to_read(options) if kind in _WATCHED_KINDS]


def identity_of(item: ApiObject) -> Identity:
    """Tell the attempts of a SparkApplication apart, since the operator wipes its status for each retry."""
    if not isinstance(item, SparkApplication):
        return item.metadata.uid, ""
    status = states.application_status(item)
    attempt = status.submission_id or status.spark_application_id
    return item.metadata.uid, attempt if states.describes_a_run(item) else None


def compact_changes(changes: Iterable[Change[Any]]) -> list[Change[Any]]:
    """Return the last change of each object and attempt, oldest first. The changes are edited in place."""
    ordered = list(changes)
    if all(change.version.isdecimal() for change in ordered):
        ordered.sort(key=lambda change: int(change.version))
        _narrow_times(ordered)
    last: dict[Identity, Change[Any]] = {}
    for change in ordered:
        identity = identity_of(change.item)
        last.pop(identity, None)
        last[identity] = change
    for change in last.values():
        metadata = change.item.metadata
        metadata.annotations = {
            key: text for key, text in metadata.annotations.items() if key in KEPT_ANNOTATIONS
        }
    return list(last.values())


def _narrow_times(changes: Sequence[Change[Any]]) -> None:
    """Date each change by its neighbours. All kinds share one etcd, whose versions give the order of events."""
    times = list(_event_times(changes))
    earliest = 0
    for change, time in zip(changes, times, strict=True):
        earliest = max(earliest, time or 0, deletion_requested_at(change.item) or 0)
        change.earliest = min(max(change.earliest, earliest), change.latest)
    latest = max((change.latest for change in changes), default=0)
    for change, time in zip(reversed(changes), reversed(times), strict=True):
        latest = min(latest, time or latest)
        change.latest = max(min(change.latest, latest), change.earliest)


def _event_times(changes: Iterable[Change[Any]]) -> Iterator[int | None]:
    """Yield each event's time if the API server stamped it. It does for a creation and a request to delete."""
    is_being_deleted: dict[str, bool] = {}
    for change in changes:
        metadata = change.item.metadata
        if change.type == "ADDED":
            yield known_seconds(metadata.creation_timestamp)
        else:  # Later events repeat the stamp, so it dates only the one in which it is seen to appear.
            yield None if is_being_deleted.get(metadata.uid, True) else deletion_requested_at(change.item)
        is_being_deleted[metadata.uid] = metadata.deletion_timestamp is not None
