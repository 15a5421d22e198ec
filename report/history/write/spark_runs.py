"""Recognise a stored run under another id.

A run's id comes from its CR or its pods, so it can change when one of them comes or goes, or the
operator fills in its status. Taken for a new run, it would have its executors estimated again.

The stored Spark runs of one cluster, as one snapshot changes them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Select, func, select

from report.accounting.lifetimes import OPEN, SnapshotContext
from report.accounting.periods import as_seconds
from report.history.schema import SECONDS, VANISHED, owners, pod_lifetimes, runs
from report.history.sql import batches, insert_all, update_all
from report.history.write.dimensions import DimensionTables
from report.workloads.model import Attribution, PodAttribution, RunKey, SparkRun, Workload
from report.workloads.teams import Teams

StoredRun = Mapping[Any, Any]


def under_other_ids(
    connection: Connection,
    stored: Select[*tuple[Any, ...]],
    unknown: Sequence[SparkRun],
    *,
    listed: Collection[RunKey],
    moment: SnapshotContext,
) -> Iterator[tuple[SparkRun, StoredRun]]:
    """`stored` selects the cluster's runs. A stored run that is listed under its own id is no other."""
    candidates: dict[tuple[str, str], list[StoredRun]] = {}
    names = {name for run in unknown for name in (run.name, run.application_id) if name}
    recent = stored.where(runs.c.ended_at >= moment.floor)
    for batch in batches(names):
        for row in connection.execute(
            recent.where(runs.c.name.in_(batch) | runs.c.run_id.in_(batch))
        ).mappings():
            if RunKey(row["namespace"], row["run_id"]) not in listed:
                for name in (row["name"], row["run_id"]):
                    candidates.setdefault((row["namespace"], name), []).append(row)

    taken = set()
    for run in unknown:
        by_id = candidates.get((run.key.namespace, run.application_id or ""), [])
        by_name = (
            row for row in candidates.get((run.key.namespace, run.name), []) if _overlaps(run, row, moment)
        )
        if found := next((row for row in (*by_id, *by_name) if row["id"] not in taken), None):
            taken.add(found["id"])
            yield run, found


def _overlaps(run: SparkRun, row: StoredRun, moment: SnapshotContext) -> bool:
    """A rerun starts only after the last moment at which the earlier one is known to have run."""
    if run.started_at is None:
        return False
    start = as_seconds(run.started_at)
    if start <= row["started_at"]:
        return run.ended_at is None or bool(row["started_at"] < as_seconds(run.ended_at))
    if row["end_recorded"]:
        return bool(start < row["ended_at"])
    return bool(row["ended_at"] == OPEN and start < (moment.previous_whole or 0))


_STORED = select(runs, *owners.c["team", "workload_kind", "workload"]).join(
    owners, owners.c.id == runs.c.owner_id
)


class Runs:
    def __init__(self, connection: Connection, cluster_id: int, moment: SnapshotContext) -> None:
        self._connection = connection
        self._cluster_id = cluster_id
        self._moment = moment
        self._listed: dict[RunKey, SparkRun] = {}
        self._rows: dict[RunKey, dict[str, Any]] = {}
        self._recorded_ends: dict[int, int] = {}
        self._workloads: dict[RunKey, Workload] = {}

    def store(self, attribution: Attribution, teams: Teams, *, with_pods: Collection[RunKey | None]) -> None:
        """Store the listed runs that are news: active, ended in unsealed time, or `with_pods` that are."""
        self._listed = {run.key: run for run in attribution.runs}
        self._load(self._listed)
        news = [
            run
            for key, run in self._listed.items()
            if key in self._rows or key in with_pods or not run.finished or _end(run, 0) > self._moment.floor
        ]
        unknown = [run for run in news if run.key not in self._rows]
        for run, known in under_other_ids(
            self._connection,
            _STORED.where(runs.c.cluster_id == self._cluster_id),
            unknown,
            listed=self._listed,
            moment=self._moment,
        ):
            self._rows[run.key] = dict(known)
        whose = {run.key: (run.key.namespace, self._workload(run), self._team(run, teams)) for run in news}
        self._workloads = {key: workload for key, (_, workload, _) in whose.items()}
        owner_ids = DimensionTables(self._connection, self._cluster_id).owners(whose.values())
        new, changed = {}, []
        for run in news:
            row = self._rows.get(run.key)
            values = self._values(run, row, owner_ids[whose[run.key]], attribution.degraded)
            if row is None:
                new[run.key] = self._first_values(run) | values
            elif not values.items() <= row.items():
                row |= values
                changed.append((row["id"], values))
        update_all(self._connection, runs, changed)
        insert_all(self._connection, runs, new.values())
        self._load(new)
        self._recorded_ends = {
            row["id"]: row["ended_at"] for row in self._rows.values() if row["end_recorded"]
        }

    def id_of(self, key: RunKey | None) -> int | None:
        return self._rows[key]["id"] if key in self._rows else None

    def workload_of(self, claim: PodAttribution) -> Workload:
        return self._workloads.get(claim.run, claim.workload) if claim.run else claim.workload

    def recorded_end(self, row_id: int | None) -> int | None:
        return self._recorded_ends.get(row_id or 0)

    def awaiting_estimate(self) -> Iterator[tuple[int, SparkRun]]:
        """The id and facts of each run whose CR tells for the first time that it is over."""
        for key, row in self._rows.items():
            run = self._listed[key]
            if run.has_cr and not row["estimated"] and _end(run, OPEN) <= self._moment.now:
                yield row["id"], run

    def end_the_rest(self, *, crs_were_read: bool) -> None:
        """A run that is gone or finished, with no recorded end, ends with its last pod."""
        listed = {row["id"]: self._listed[key] for key, row in self._rows.items()}
        end_runs(
            self._connection,
            self._cluster_id,
            last_seen=self._moment.previous_whole or self._moment.now,
            active={row_id for row_id, run in listed.items() if not run.finished},
            finished=listed.keys(),
            podless_too=crs_were_read,
        )

    def _workload(self, run: SparkRun) -> Workload:
        """Leftover pods may lack the labels that named it."""
        row = self._rows.get(run.key)
        return Workload(row["workload_kind"], row["workload"]) if row and not run.has_cr else run.workload

    def _team(self, run: SparkRun, teams: Teams) -> str:
        """The pod or CR that had the label may go before the rest, and a run that is over changes no hands."""
        row = self._rows.get(run.key)
        if row and run.finished and row["ended_at"] != OPEN:
            return str(row["team"])
        label = teams.label_of_run(run.key) or (row["team"] if row and not run.has_cr else None)
        return label or teams.labelled_namespace(run.key.namespace)

    def _values(
        self, run: SparkRun, row: dict[str, Any] | None, owner_id: int, degraded: bool
    ) -> dict[str, Any]:
        started_at = as_seconds(run.started_at) if run.started_at else min(_end(run, OPEN), self._moment.now)
        values = {
            "run_id": row["run_id"] if row and not run.has_cr else run.key.run_id,
            "state": run.state,
            "owner_id": row["owner_id"] if row and degraded else owner_id,
            # Known from pods alone, its start would move on as its first pods go.
            "started_at": min(started_at, row["started_at"]) if row else started_at,
            "ended_at": _end(run, OPEN),
            "end_recorded": run.ended_at is not None,
            # Proxies may be gone when it ends, and an estimate here would repeat what their target has counted.
            "estimated": run.has_proxies or bool(row and row["estimated"]),
        }
        if row and not run.ended_at and (row["end_recorded"] or run.finished):
            values |= {"ended_at": row["ended_at"], "end_recorded": row["end_recorded"]}
        if row and row["end_recorded"] and not run.has_cr:
            values["state"] = row["state"]  # Leftover pods know less than the CR did.
        return values

    def _first_values(self, run: SparkRun) -> dict[str, Any]:
        identity = {"cluster_id": self._cluster_id, "namespace": run.key.namespace}
        return identity | {"name": run.name} | dict.fromkeys(SECONDS, 0)

    def _load(self, keys: Collection[RunKey]) -> None:
        for batch in batches({key.run_id for key in keys}):
            for row in self._connection.execute(_STORED.where(runs.c.run_id.in_(batch))).mappings():
                key = RunKey(row["namespace"], row["run_id"])
                if row["cluster_id"] == self._cluster_id and key in keys:
                    self._rows[key] = dict(row)


def end_runs(
    connection: Connection,
    cluster_id: int,
    *,
    last_seen: int,
    active: Collection[int] = (),
    finished: Collection[int] = (),
    podless_too: bool = True,
) -> None:
    """A run that never had a pod is known by its CR alone, so only a list of CRs shows that it is gone."""
    last_pod_end = select(func.max(pod_lifetimes.c.ended_at)).where(pod_lifetimes.c.run_id == runs.c.id)
    query = select(runs.c.id, runs.c.state, runs.c.started_at, last_pod_end.scalar_subquery()).where(
        runs.c.cluster_id == cluster_id, runs.c.ended_at == OPEN
    )
    ends = [
        (
            row_id,
            {
                "ended_at": max(end or last_seen, started_at),
                "state": state if row_id in finished else VANISHED,
            },
        )
        for row_id, state, started_at, end in connection.execute(query)
        if (podless_too or end is not None) and row_id not in active and end != OPEN
    ]
    update_all(connection, runs, ends)


def _end(run: SparkRun, otherwise: int) -> int:
    return as_seconds(run.ended_at) if run.ended_at else otherwise
