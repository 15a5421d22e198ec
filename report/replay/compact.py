"""Reduce the events of one call to what the next snapshot needs: each object's last state, with nothing secret."""

from collections.abc import Iterable, Sequence
from typing import Any

from report.accounting.periods import as_seconds
from report.accounting.pods import deletion_requested_at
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
    earliest = 0
    for change in changes:
        earliest = max(earliest, _created_at(change) or 0, deletion_requested_at(change.item) or 0)
        change.earliest = min(max(change.earliest, earliest), change.latest)
    latest = max((change.latest for change in changes), default=0)
    for change in reversed(changes):
        latest = min(latest, _created_at(change) or latest)
        change.latest = max(min(change.latest, latest), change.earliest)


def _created_at(change: Change[Any]) -> int | None:
    """Return the time of an ADDED event, which is the only kind that has one."""
    created = change.item.metadata.creation_timestamp
    return as_seconds(created) if created and change.type == "ADDED" else None
