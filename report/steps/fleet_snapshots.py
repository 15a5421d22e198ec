"""Take a snapshot of each cluster of a fleet. One that fails costs the others nothing."""

import random
import shlex
import time
from dataclasses import dataclass, field
from datetime import datetime

from report.accounting.periods import as_seconds
from report.census import Census
from report.errors import CensusError, ClusterError, DatabaseError
from report.history.clusters import all_clusters, find_cluster_by_nodes
from report.history.database import Database
from report.history.recording import cluster_identity
from report.logs import log
from report.settings import Settings
from report.steps.reading import Progress
from report.steps.side_by_side import Turn, read_each
from report.steps.storing import store

_SHARE_KEPT_FROM_MISSING = 1 / 4


@dataclass
class Round:
    """What one pass over the clusters came to, by their names."""

    taken_at: dict[str, int] = field(default_factory=dict)
    live: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)
    partial: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)

    def raise_if_all_failed(self) -> None:
        if self.failures and not self.taken_at:
            name = min(self.failures)
            raise ClusterError(f"No cluster could be read. {name}: {self.failures[name]}")


def take_snapshots(
    history: Database,
    settings: Settings,
    *,
    slot: datetime | None = None,
    progress: Progress | None = None,
    deadline: float | None = None,
) -> Round:
    done = Round()

    def take(member: Settings, outcome: Census | CensusError) -> None:
        name = str(member.cluster)
        try:
            if isinstance(outcome, CensusError):
                raise outcome
            _refuse_twin(history, outcome, settings)
            is_new = _store_as_named(history, outcome, member, slot)
        except DatabaseError:
            raise
        except CensusError as error:
            done.failures[name] = str(error)
            log.warning("The cluster %s failed. %s", name, error, extra={"code": "cluster_failed"})
            return
        done.taken_at[name] = as_seconds(outcome.taken_at)
        for names, applies in (
            (done.live, not member.from_file),
            (done.stored, is_new),
            (done.partial, is_new and not outcome.complete),
        ):
            if applies:
                names.add(name)

    read_each(_turns(history, settings, deadline), take, at_once=settings.clusters_at_once, progress=progress)
    return done


def _turns(history: Database, settings: Settings, deadline: float | None) -> list[Turn]:
    """Silent servers must not use up the time of the other clusters, nor that of the reports and the mail."""
    with history.read_transaction() as connection:
        last_at = {cluster.name: cluster.last_at for cluster in all_clusters(connection)}
    recent = max(last_at.values(), default=0) - settings.stale_after_seconds
    sooner = deadline and deadline - (deadline - time.monotonic()) * _SHARE_KEPT_FROM_MISSING
    usual: list[Turn] = []
    missing: list[Turn] = []
    for member in settings.require_members():
        if last_at.get(str(member.cluster), 0) >= recent:
            usual.append((member, deadline))
        else:
            missing.append((member, sooner))
    random.shuffle(missing)  # Or one that is back could wait behind the same silent ones on every run.
    return usual + missing


def _store_as_named(history: Database, census: Census, member: Settings, slot: datetime | None) -> bool:
    """Tells whether the snapshot is new."""
    try:
        stored = store(history, census, member, slot=slot)
    except CensusError:
        raise
    except Exception as error:  # Its text may quote an object, so only its type is told.
        raise ClusterError(
            f"Storing it ended in an unexpected {type(error).__name__}. "
            "Run `kube-census snapshot` on it without `clusters` to see where."
        ) from None
    if stored.cluster.name != member.cluster:
        raise ClusterError(
            f"The history knows it as {stored.cluster.name}, and takes a new name only with a newer snapshot."
        )
    return stored.is_new


def _refuse_twin(history: Database, census: Census, settings: Settings) -> None:
    """Two entries that lead to one cluster would count it twice, or rename it back and forth."""
    identity = cluster_identity(census, name_is_chosen=True)
    with history.read_transaction() as connection:
        by_uid = (found for found in all_clusters(connection) if found.uid and found.uid == identity.uid)
        twin = next(by_uid, None) or find_cluster_by_nodes(connection, identity.node_uids)
    if twin and twin.uid and identity.uid not in (None, twin.uid):
        return
    others = {member.name for member in settings.clusters or ()} - {census.cluster}
    if twin and not twin.retired and twin.name in others:
        shared = "one kube-system UID" if twin.uid and identity.uid else "the same nodes"
        raise ClusterError(
            f"It is the same cluster as {twin.name}: both have {shared}. Correct the entries in `clusters` or, "
            f"if that name is to pass to another cluster, run: kube-census retire --cluster {shlex.quote(twin.name)}"
        )
