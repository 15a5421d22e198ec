"""Bring a cluster's stored Spark runs up to date with a snapshot."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from report.accounting.lifetimes import OPEN, Lifetime, SnapshotContext
from report.accounting.periods import as_seconds
from report.history.schema import SECONDS, VANISHED, owners, pod_lifetimes, runs
from report.history.sql import batches, insert_all, update_all
from report.history.write.dimensions import DimensionTables, Owner
from report.workloads.model import Attribution, PodAttribution, RunKey, SparkRun, Workload
from report.workloads.spark.emr import UNNAMED_EMR_JOB
from report.workloads.teams import Teams

_MAX_PENDING_NAMES = 1000  # The operator records no more executors than this either.
_StoredRun = dict[str, Any]  # A row of `_SELECT_RUNS`.
_SELECT_RUNS = select(runs, *owners.c["team", "workload_kind", "workload", "former_name"]).join(
    owners, owners.c.id == runs.c.owner_id
)


class RunTable:
    """The stored rows of the Spark runs that one snapshot lists. Call `store` before any other method."""

    def __init__(
        self, connection: Connection, cluster_id: int, snapshot: SnapshotContext, teams: Teams
    ) -> None:
        self.has_renamed_pods = False
        self._connection = connection
        self._cluster_id = cluster_id
        self._snapshot = snapshot
        self._listed: dict[RunKey, SparkRun] = {}
        self._rows: dict[RunKey, _StoredRun] = {}
        self._recorded_ends: dict[int, int] = {}
        self._owners: dict[RunKey, Owner] = {}
        self._teams = teams

    def store(self, attribution: Attribution, *, with_pods: Collection[RunKey | None]) -> None:
        """Store the listed runs that are known, active, ended in unsealed time, or among `with_pods`."""
        self._listed = {run.key: run for run in attribution.runs}
        self._load(self._listed)
        mutable_from = self._snapshot.mutable_from
        current = [
            run
            for key, run in self._listed.items()
            if key in self._rows
            or key in with_pods
            or not run.finished
            or _end(run, default=0) > mutable_from
        ]
        self._load_under_other_ids([run for run in current if run.key not in self._rows])
        self._owners = {run.key: self._run_owner(run) for run in current}
        owner_ids = DimensionTables(self._connection, self._cluster_id).owner_ids(self._owners.values())
        inserts, updates = {}, []
        for run in current:
            row = self._rows.get(run.key)
            values = self._values(run, row, owner_ids[self._owners[run.key]], attribution.degraded)
            if row is None:
                identity = {"cluster_id": self._cluster_id, "namespace": run.key.namespace, "name": run.name}
                inserts[run.key] = identity | dict.fromkeys(SECONDS, 0) | values
            elif any(row[column] != value for column, value in values.items()):
                if _stored_workload(row) == UNNAMED_EMR_JOB and values["owner_id"] != row["owner_id"]:
                    self._rename_pods(row["id"], self._owners[run.key])
                row |= values
                updates.append((row["id"], values))
        update_all(self._connection, runs, updates)
        insert_all(self._connection, runs, inserts.values())
        self._load(inserts)
        rows = self._rows.values()
        self._recorded_ends = {row["id"]: row["ended_at"] for row in rows if row["end_recorded"]}

    def row_id(self, key: RunKey | None) -> int | None:
        """Return the id of the run's row, or None if it has none."""
        return self._rows[key]["id"] if key in self._rows else None

    def workload(self, attribution: PodAttribution) -> Workload:
        """Return the workload that a pod is stored under, which is that of its run if it has one."""
        owner = self._owners.get(attribution.run) if attribution.run else None
        return owner.workload if owner else attribution.workload

    def owner(self, namespace: str, attribution: PodAttribution, team: str) -> Owner:
        """Return the owner that a pod of this labelled team is stored under."""
        former_name = self._teams.former_name(attribution.former)
        if attribution.run and attribution.run in self._owners:
            of_run = self._owners[attribution.run]._replace(team=team)
            return of_run._replace(former_name=former_name) if attribution.role == "submitter" else of_run
        return Owner(namespace, attribution.workload, team, former_name)

    def recorded_end(self, pod_lifetime: Lifetime) -> int | None:
        """Return when the pod's run ended according to its CR or driver, if either says."""
        return self._recorded_ends.get(pod_lifetime.shape.run_id)

    def awaiting_estimates(self) -> dict[int, SparkRun]:
        """Return, by row id, the runs whose CR shows for the first time that they have ended."""
        ended = {}
        for key, row in self._rows.items():
            run = self._listed[key]
            if run.has_cr and not row["estimated"] and _end(run, default=OPEN) <= self._snapshot.now:
                ended[row["id"]] = run
        return ended

    def close_inactive(self, *, crs_were_read: bool) -> None:
        """End the runs that are finished or gone, but have no recorded end."""
        listed = {row["id"]: self._listed[key] for key, row in self._rows.items()}
        close_runs(
            self._connection,
            self._cluster_id,
            last_seen=self._snapshot.previous_whole or self._snapshot.now,
            active={row_id for row_id, run in listed.items() if not run.finished},
            listed=listed.keys(),
            # A run that never had a pod is known by its CR alone, so only a list of CRs shows that it is gone.
            include_podless=crs_were_read,
        )

    def _load(self, keys: Collection[RunKey]) -> None:
        for batch in batches({key.run_id for key in keys}):
            for row in self._connection.execute(_SELECT_RUNS.where(runs.c.run_id.in_(batch))).mappings():
                key = RunKey(row["namespace"], row["run_id"])
                if row["cluster_id"] == self._cluster_id and key in keys:
                    self._rows[key] = dict(row)

    def _load_under_other_ids(self, unknown: Sequence[SparkRun]) -> None:
        """Match runs that look new to stored runs that are no longer listed under their own id.

        A run's id comes from its CR or its pods, so it can change when one of those comes or goes, or when
        the operator fills in the status. If it were taken for a new run, its executors would count twice.
        """
        recent = _SELECT_RUNS.where(
            runs.c.cluster_id == self._cluster_id, runs.c.ended_at >= self._snapshot.mutable_from
        )
        candidates: dict[tuple[str, str], list[_StoredRun]] = defaultdict(list)
        for batch in batches({name for run in unknown for name in (run.name, run.application_id) if name}):
            query = recent.where(runs.c.name.in_(batch) | runs.c.run_id.in_(batch))
            for row in map(dict, self._connection.execute(query).mappings()):
                if RunKey(row["namespace"], row["run_id"]) not in self._listed:
                    for name in (row["name"], row["run_id"]):
                        candidates[row["namespace"], name].append(row)

        matched_ids = set()
        for run in unknown:
            by_id = candidates[run.key.namespace, run.application_id or ""]
            by_name = [row for row in candidates[run.key.namespace, run.name] if self._overlaps(run, row)]
            if match := next((row for row in by_id + by_name if row["id"] not in matched_ids), None):
                matched_ids.add(match["id"])
                self._rows[run.key] = match

    def _overlaps(self, run: SparkRun, row: _StoredRun) -> bool:
        """Return whether both ran at once. A rerun starts only after the earlier run was last known to run."""
        if run.started_at is None:
            return False
        start = as_seconds(run.started_at)
        if start <= row["started_at"]:
            return run.ended_at is None or bool(row["started_at"] < as_seconds(run.ended_at))
        if row["end_recorded"]:
            return bool(start < row["ended_at"])
        return bool(row["ended_at"] == OPEN and start < (self._snapshot.previous_whole or 0))

    def _run_owner(self, run: SparkRun) -> Owner:
        row, teams, namespace = self._rows.get(run.key), self._teams, run.key.namespace
        workload, team, former_name = run.workload, teams.run_label(run.key), teams.former_name(run.former)
        if row and not run.has_cr:  # Leftover pods may lack the labels that named its workload and team.
            team = team or row["team"]
            if (stored := _stored_workload(row)) != UNNAMED_EMR_JOB:
                workload, former_name = stored, row["former_name"] or former_name
        if row and run.finished and row["ended_at"] != OPEN:  # A run that has ended keeps its team.
            team = row["team"]
        return Owner(namespace, workload, team or teams.labelled_namespace(namespace), former_name)

    def _rename_pods(self, row_id: int, named: Owner) -> None:
        """Move a run's stored pods to the workload that it has turned out to have. Nothing else about them changes."""
        query = select(pod_lifetimes.c.id, owners.c.team, owners.c.former_name).join(
            owners, owners.c.id == pod_lifetimes.c.owner_id
        )
        rows = self._connection.execute(query.where(pod_lifetimes.c.run_id == row_id))
        renamed = {row.id: named._replace(team=row.team, former_name=row.former_name or "") for row in rows}
        ids = DimensionTables(self._connection, self._cluster_id).owner_ids(renamed.values())
        updates = ((lifetime_id, {"owner_id": ids[owner]}) for lifetime_id, owner in renamed.items())
        update_all(self._connection, pod_lifetimes, updates)
        self.has_renamed_pods = True

    def _values(self, run: SparkRun, row: _StoredRun | None, owner_id: int, degraded: bool) -> dict[str, Any]:
        """Return the columns that can change from one snapshot to the next."""
        ended_at = _end(run, default=OPEN)
        started_at = as_seconds(run.started_at) if run.started_at else min(ended_at, self._snapshot.now)
        values = {
            "run_id": row["run_id"] if row and not run.has_cr else run.key.run_id,
            "state": run.state,
            "owner_id": row["owner_id"] if row and degraded else owner_id,
            # A run that is known from its pods alone would seem to start later as its first pods go.
            "started_at": min(started_at, row["started_at"]) if row else started_at,
            "ended_at": ended_at,
            "end_recorded": run.ended_at is not None,
            # The target cluster counts offloaded pods, so a run that ever had proxies gets no estimates here.
            "estimated": run.has_proxies or bool(row and row["estimated"]),
            "pending_executors": _pending_executors(run, row),
            "cr_uid": run.cr_uid or (row["cr_uid"] if row else None),
            "attempt": run.attempt or (row["attempt"] if row else None),
        }
        if row and not run.ended_at and (row["end_recorded"] or run.finished):
            values |= {"ended_at": row["ended_at"], "end_recorded": row["end_recorded"]}
        if row and (row["end_recorded"] or row["retried"]) and not (run.has_cr and run.finished):
            # Leftover pods know less than the CR did, and so does an older CR.
            values["state"] = row["state"]
        return values


def close_runs(
    connection: Connection,
    cluster_id: int,
    *,
    last_seen: int,
    active: Collection[int] = (),
    listed: Collection[int] = (),
    include_podless: bool = True,
) -> None:
    """End each open run that is not `active` when its last pod ended. One that is not `listed` has vanished."""
    last_pod_end = select(func.max(pod_lifetimes.c.ended_at)).where(pod_lifetimes.c.run_id == runs.c.id)
    query = select(runs.c.id, runs.c.state, runs.c.started_at, last_pod_end.scalar_subquery())
    open_runs = connection.execute(query.where(runs.c.cluster_id == cluster_id, runs.c.ended_at == OPEN))
    updates = []
    for row_id, state, started_at, pod_end in open_runs:
        if row_id not in active and pod_end != OPEN and (include_podless or pod_end is not None):
            ended_at = max(pod_end or last_seen, started_at)
            updates.append((row_id, {"ended_at": ended_at, "state": state if row_id in listed else VANISHED}))
    update_all(connection, runs, updates)


def _stored_workload(row: _StoredRun) -> Workload:
    return Workload(row["workload_kind"], row["workload"])


def _pending_executors(run: SparkRun, row: _StoredRun | None) -> str | None:
    """Return the names of the executors that any snapshot saw pending, until the run has its estimates."""
    if row and row["estimated"]:
        return None
    earlier = (row["pending_executors"] or "").split() if row else []
    names = list(dict.fromkeys([*earlier, *run.pending_executors]))
    return " ".join(names[-_MAX_PENDING_NAMES:]) or None


def _end(run: SparkRun, *, default: int) -> int:
    return as_seconds(run.ended_at) if run.ended_at else default
