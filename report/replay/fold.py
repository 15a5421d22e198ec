"""Count departed objects together with the listed ones, by the same sizes, managers and teams."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from report.accounting.periods import as_datetime
from report.accounting.pods import SizedPod
from report.census import Census, CensusOptions, Replay, take_census
from report.cluster.changes import Batch, Departure
from report.cluster.inventory import PODS, Inventory, Listing
from report.replay.compact import kinds_to_watch
from report.replay.departures import Departed, find_departed
from report.workloads.model import SparkRun
from report.workloads.spark import states
from report.workloads.spark.emr import UNNAMED_EMR_JOB

# The operator never gets to write the final state of an attempt that it retries, or of a CR that is deleted.
_FINAL_STATES = {"SUCCEEDING": "COMPLETED", "FAILING": "FAILED"}
_STATE_BY_PHASE = {"Succeeded": "COMPLETED", "Failed": "FAILED"}


def fold_changes(
    census: Census, batches: Iterable[Batch], *, options: CensusOptions, interval: int
) -> Replay:
    """Return what the batches add to a census. One without a whole list of pods leaves them to the next."""
    batches = batches if census.inventory.is_whole(PODS) else ()
    departed = find_departed(census.inventory, kinds_to_watch(options), batches, interval=interval)
    return Replay(
        census=_with_departed(census, departed, options) if departed.departures else None,
        watched=departed.watched,
        done_through=departed.done_through,
        has_backlog=departed.has_backlog,
    )


def _with_departed(listed: Census, departed: Departed, options: CensusOptions) -> Census:
    """Take a second census of only what the departures affect, and merge it into the first."""
    departures = departed.departures
    namespaces = {
        item.metadata.namespace for kind, items in departed.items.items() if kind.namespaced for item in items
    }
    affected = take_census(
        _affected_inventory(listed, departed, namespaces), cluster=listed.cluster, options=options
    )
    # A departed CR or driver can change the run of a listed pod, so Spark's pods come from the second census.
    in_runs = {
        pod.pod.metadata.uid: pod
        for pod in listed.pods
        if pod.namespace in namespaces and listed.attribution.by_pod[pod].run
    }
    added = [pod for pod in affected.pods if (uid := pod.pod.metadata.uid) in departures or uid in in_runs]
    replaced = set(in_runs.values())
    departed_nodes = [node for node in affected.nodes if node.node.metadata.uid in departures]
    attribution = replace(
        listed.attribution,
        by_pod={**listed.attribution.by_pod, **affected.attribution.by_pod},
        degraded=listed.attribution.degraded or affected.attribution.degraded,
        runs=[
            *(run for run in listed.attribution.runs if run.key.namespace not in namespaces),
            *_affected_runs(listed, affected, departures),
        ],
    )
    teams = replace(
        listed.teams,
        roles={**listed.teams.roles, **affected.teams.roles},
        pods={**listed.teams.pods, **affected.teams.pods},
    )
    listings = {
        kind: replace(listing, items=[*departed.items[kind], *listing.items])
        if kind in departed.items
        else listing
        for kind, listing in listed.inventory.listings.items()
    }
    return replace(
        listed,
        inventory=replace(listed.inventory, listings=listings, departures=departures),
        pods=[*(pod for pod in listed.pods if pod not in replaced), *added],
        nodes=[*departed_nodes, *listed.nodes],  # If a name was reused, it stands for the listed node.
        attribution=attribution,
        teams=teams,
    )


def _affected_inventory(listed: Census, departed: Departed, namespaces: set[str]) -> Inventory:
    """Return the departed objects with what the managers look at: their owners, gangs, runs, CRs and nodes."""
    owners = {owner.uid for pod in departed.items[PODS] for owner in pod.metadata.owner_references}

    def is_related(pod: SizedPod) -> bool:
        attributed = listed.attribution.by_pod[pod]
        return bool(attributed.run or attributed.queue_application) or pod.pod.metadata.uid in owners

    inventory, listings = listed.inventory, {}
    for kind in {*inventory.listings, *(kind for kind, items in departed.items.items() if items)}:
        if kind is PODS:
            related = [pod.pod for pod in listed.pods if pod.namespace in namespaces and is_related(pod)]
        elif not kind.namespaced:
            related = list(inventory.items(kind))
        else:
            related = [item for item in inventory.items(kind) if item.metadata.namespace in namespaces]
        listings[kind] = Listing([*departed.items.get(kind, ()), *related], whole=inventory.is_whole(kind))
    return replace(inventory, listings=listings, departures=departed.departures)


def _affected_runs(
    listed: Census, affected: Census, departures: Mapping[str, Departure]
) -> Sequence[SparkRun]:
    listed_runs = {run.key: run for run in listed.attribution.runs}
    drivers = {of.run: pod for pod, of in affected.attribution.by_pod.items() if of.role == "driver"}
    runs = []
    for run in affected.attribution.runs:
        as_listed = listed_runs.get(run.key)
        # Its name must not depend on what has left, unless only its departed executors can tell it.
        if as_listed and (as_listed.has_cr or not run.has_cr) and as_listed.workload != UNNAMED_EMR_JOB:
            run = replace(run, workload=as_listed.workload, former=as_listed.former)
        if not (as_listed and as_listed.has_cr):
            run = _settle(run, drivers.get(run.key), departures)
        runs.append(run)
    return runs


def _settle(run: SparkRun, driver: SizedPod | None, departures: Mapping[str, Departure]) -> SparkRun:
    """Give a run that no CR describes any more its final state and end, as far as its driver shows them."""
    if run.state in _FINAL_STATES:
        return replace(run, state=_FINAL_STATES[run.state])
    if driver is None or (run.state in states.OVER and run.ended_at):
        return run
    departure = departures.get(driver.pod.metadata.uid)
    ended_at = run.ended_at or (as_datetime(departure.ended_at) if departure and departure.is_exact else None)
    if ended_at is None:
        return run
    state = (
        run.state if run.state in states.OVER else _STATE_BY_PHASE.get(driver.pod.status.phase, states.ENDED)
    )
    return replace(run, state=state, finished=True, ended_at=ended_at)
