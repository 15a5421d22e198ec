"""Turn an inventory into a census, in which sizes, workloads and teams are worked out. This does no I/O."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any

from msgspec import structs

from report.accounting.accelerators import Accelerators
from report.accounting.device_shares import share_accelerators, size_on_unknown_node
from report.accounting.node_pools import NodePoolAllocation, account_node_pools
from report.accounting.nodes import POOL_LABELS, NodeAllocation, account_nodes
from report.accounting.pod_size import scheduler_version
from report.accounting.pods import NamespaceAllocation, SizedPod, account_namespaces, size_pods
from report.accounting.quotas import QuotaLine, account_quotas
from report.accounting.real_usage import ZERO_USAGE, MeasuredUsage, RealUsage, account_real_usage
from report.accounting.size import Size
from report.cluster.autoscalers import AUTOSCALER_KINDS
from report.cluster.dra import DRA_KINDS
from report.cluster.inventory import (
    CORE_KINDS,
    METRICS_KINDS,
    NAMESPACES,
    NODES,
    PODS,
    QUOTAS,
    Inventory,
    Kind,
    Unreadable,
)
from report.cluster.karpenter import NODE_POOLS
from report.cluster.storage import STORAGE_KINDS
from report.formatting import count_text, join_names
from report.notices import Level, Notice
from report.workloads.attribution import MANAGERS, attribute_pods
from report.workloads.general import GENERAL
from report.workloads.model import Attribution, Manager, PodAttribution, Workload, WorkloadOptions
from report.workloads.teams import TeamOptions, Teams, assign_teams
from report.workloads.volumes import ClaimedVolume, find_volumes, unread_claims_notices

MAX_NAMED_UNREADABLE = 50


@dataclass(frozen=True, kw_only=True)
class CensusOptions:
    """The settings that decide what a census lists and how it counts."""

    pool_labels: Sequence[str] = POOL_LABELS
    spot_labels: Sequence[str] = ()
    workloads: WorkloadOptions = field(default_factory=WorkloadOptions)
    teams: TeamOptions = field(default_factory=TeamOptions)
    metrics: bool = True
    available_managers: Sequence[Manager] = MANAGERS

    @property
    def managers(self) -> list[Manager]:
        """The enabled managers, in order. The general manager is always enabled."""
        available, names = self.available_managers, self.workloads.managers
        return [manager for manager in available if names is None or manager.name in (GENERAL.name, *names)]


@dataclass(frozen=True, kw_only=True)
class Replay:
    """What watching adds to a live census. Only the history uses it, so the latest report shows just the lists."""

    # The listed and the departed pods, nodes and runs together. None if nothing left.
    census: "Census | None"
    # Each range in which a resource was watched, with its start and end.
    watched: Sequence[tuple[str, int, int]]
    done_through: int  # The number of the last batch of changes that the next snapshot will not need.
    has_backlog: bool  # There were more changes than one snapshot folds in.
    discard: Callable[[], None] = lambda: None  # Deletes those batches. Call it once the snapshot is stored.


@dataclass(frozen=True, kw_only=True)
class Census:
    """Everything that is known about one cluster at the time of a snapshot."""

    cluster: str
    inventory: Inventory
    pods: Sequence[SizedPod]  # Sorted by namespace and name. Finished pods are included.
    nodes: Sequence[NodeAllocation]
    namespaces: Mapping[str, NamespaceAllocation]
    quotas: Sequence[QuotaLine]
    attribution: Attribution
    teams: Teams
    real_usage: RealUsage
    unreadable: Sequence[Unreadable]
    notices: Sequence[Notice]
    replay: Replay | None = None
    volumes: Sequence[ClaimedVolume] = ()
    node_pools: Sequence[NodePoolAllocation] = ()

    @property
    def taken_at(self) -> datetime:
        return self.inventory.taken_at

    @property
    def complete(self) -> bool:
        return all(notice.level != "missing" for notice in self.notices)

    def measured_namespaces(self) -> dict[str, MeasuredUsage]:
        """Return real usage by namespace. If any pod has metrics, a namespace without pods is known to use 0."""
        measured = self.real_usage.measure_by(lambda pod: pod.namespace)
        if not measured:
            return {}
        with_unreadable_pods = {item.namespace for item in self.unreadable if item.kind == PODS}
        empty = (name for name, allocation in self.namespaces.items() if not allocation.held_count)
        return {name: ZERO_USAGE for name in empty if name not in with_unreadable_pods} | measured

    def measure_workload(self, pods: Sequence[SizedPod]) -> MeasuredUsage | None:
        """Add up one workload's real usage. A Spark driver alone says nothing about its job's efficiency."""
        measured = self.real_usage.measure(pods)
        roles = (
            {self.attribution.by_pod[pod].role for pod in pods if pod in self.real_usage.pods}
            if measured
            else ()
        )
        return (
            measured.without_requests()
            if measured and "driver" in roles and "executor" not in roles
            else measured
        )

    def unlaunched(self, namespace: str) -> Size | None:
        """Return what the namespace's CRs declare but have no pod for yet, or None if that is unknown."""
        known = self.attribution.intent_known and self.inventory.was_read(PODS)
        return self.attribution.unlaunched.get(namespace, Size()) if known else None

    def age_seconds(self, since: datetime | None) -> int | None:
        """Return how long before the snapshot a time was. It is 0 if clock skew puts that time after it."""
        return max(int((self.taken_at - since).total_seconds()), 0) if since else None

    def pod_team(self, pod: SizedPod) -> str:
        """Return the pod's team after the team rules."""
        team = self.teams.labelled_pod(pod)
        if not self.teams.rules_in_force.rules:
            return team
        workload = self.attribution.by_pod[pod].workload
        return self.teams.apply_rules(team, pod.namespace, workload.name, self.former_name(pod))

    def former_name(self, pod: SizedPod) -> str:
        """Return the other name by which an override can refer to the pod's workload, or an empty string."""
        return self.teams.former_name(self.attribution.by_pod[pod].former)

    def volume_owners(
        self, volume: ClaimedVolume, workload: Callable[[PodAttribution], Workload] = attrgetter("workload")
    ) -> set[tuple[Workload, str, str]]:
        """Return each workload that shares the volume, with its team before the team rules and its former name."""
        owners = {
            (workload(self.attribution.by_pod[pod]), self.teams.labelled_pod(pod), self.former_name(pod))
            for pod in volume.pods
        }
        return owners or {
            (volume.own_workload, self.teams.labelled_object(volume.namespace, volume.labels), "")
        }


def kinds_to_read(options: CensusOptions) -> tuple[Kind[Any], ...]:
    """Return the kinds to list. Metrics come last, so that a slow metrics server delays no other kind."""
    manager_kinds = dict.fromkeys(kind for manager in options.managers for kind in manager.kinds)
    measuring: tuple[Kind[Any], ...] = (*AUTOSCALER_KINDS, *METRICS_KINDS) if options.metrics else ()
    return (*CORE_KINDS, *manager_kinds, NODE_POOLS, *DRA_KINDS, *STORAGE_KINDS, *measuring)


def take_census(inventory: Inventory, *, cluster: str, options: CensusOptions) -> Census:
    """Size the pods, add them up by node and namespace, and attribute them to workloads and teams."""
    pods, bad_pods = size_pods(inventory.items(PODS), scheduler_version(inventory))
    if left := inventory.departures:  # A pod that has left holds nothing, whatever its last phase was.
        pods = [
            structs.replace(pod, state="finished") if pod.pod.metadata.uid in left else pod for pod in pods
        ]
    pods.sort(key=attrgetter("namespace", "name", "pod.metadata.uid"))
    pods, accelerators = share_accelerators(inventory, pods)
    nodes, bad_nodes = account_nodes(
        inventory.items(NODES),
        pods,
        accelerators,
        pool_labels=options.pool_labels,
        spot_labels=options.spot_labels,
    )
    node_pools, bad_pools = account_node_pools(inventory.items(NODE_POOLS), nodes)
    quotas, bad_quotas = account_quotas(inventory.items(QUOTAS))
    attribution = attribute_pods(inventory, pods, nodes, options.managers, options.workloads)
    attribution = _share_declared_accelerators(attribution, accelerators.values())
    volumes, bad_volumes = find_volumes(inventory, pods)
    real_usage, bad_metrics = account_real_usage(inventory, pods)
    unreadable = [
        *inventory.unreadable,
        *bad_nodes,
        *bad_pools,
        *bad_pods,
        *bad_quotas,
        *bad_metrics,
        *bad_volumes,
    ]
    namespace_names = {
        *(namespace.metadata.name for namespace in inventory.items(NAMESPACES)),
        *(line.namespace for line in quotas),
        *(item.namespace for item in unreadable if item.namespace),
        *(run.key.namespace for run in attribution.runs),
        *attribution.unlaunched,
    }
    counted = (pod for pod in pods if pod.state != "pending" or attribution.by_pod[pod].is_demand)
    return Census(
        cluster=cluster,
        inventory=inventory.drop_items(METRICS_KINDS),  # `real_usage` needs a tenth of the memory.
        volumes=volumes,
        pods=pods,
        nodes=nodes,
        node_pools=node_pools,
        namespaces=account_namespaces(namespace_names, counted),
        quotas=quotas,
        attribution=attribution,
        teams=assign_teams(inventory, attribution, options.teams),
        real_usage=real_usage,
        unreadable=unreadable,
        notices=[
            *inventory.notices,
            *_unreadable_notices(unreadable),
            *(_node_notices(nodes, pods) if inventory.was_read(NODES) else ()),
            *attribution.notices,
            *unread_claims_notices(inventory, pods),
        ],
    )


def _share_declared_accelerators(attribution: Attribution, nodes: Iterable[Accelerators]) -> Attribution:
    """Count Spark's declared sizes in physical devices too, since pods that no snapshot saw are estimated by them."""
    with_devices = [node for node in nodes if node.shares]
    if not with_devices:
        return attribution
    resize = cache(lambda size: size and size_on_unknown_node(size, with_devices))
    runs = [
        replace(run, driver_size=resize(run.driver_size), executor_size=resize(run.executor_size))
        for run in attribution.runs
    ]
    return replace(attribution, runs=runs)


def _unreadable_notices(unreadable: Sequence[Unreadable]) -> Iterator[Notice]:
    yield from (item.notice for item in unreadable[:MAX_NAMED_UNREADABLE])
    if more := unreadable[MAX_NAMED_UNREADABLE:]:
        level: Level = "note" if all(item.kind.optional for item in more) else "missing"
        yield Notice(level, "unreadable_object", f"{count_text(len(more), 'more object')} could not be read.")


def _node_notices(nodes: Sequence[NodeAllocation], pods: Sequence[SizedPod]) -> Iterator[Notice]:
    listed = {node.name for node in nodes}
    unlisted = Counter(pod.node for pod in pods if pod.state == "held" and pod.node not in listed)
    if unlisted:
        message = (
            f"{count_text(unlisted.total(), 'pod')} on nodes that are not listed ({join_names(unlisted)}) "
            "can be counted by namespace, but not by node. This is normal while nodes come and go."
        )
        yield Notice("warning", "unlisted_node", message)
    if without_cpu := [node.name for node in nodes if not node.virtual and not node.capacity("cpu")]:
        message = (
            f"Total capacity leaves out {count_text(len(without_cpu), 'node')} without allocatable CPU "
            f"({join_names(without_cpu)}). Check the kubelet if this lasts."
        )
        yield Notice("warning", "unknown_capacity", message)
    if unsized := [node.name for node in nodes if not node.virtual and not node.accelerators.is_sized]:
        message = (
            f"The accelerators of {count_text(len(unsized), 'node')} ({join_names(unsized)}) cannot be counted, or "
            "cannot be shared out among the pods, so those pods are not fully priced. Check the device plugin, add the "
            "labels nvidia.com/gpu.count and nvidia.com/gpu.replicas, or let the job list resourceclaims."
        )
        yield Notice("warning", "unsized_accelerators", message)
    if stopped := [node.name for node in nodes if node.is_stopped]:
        message = f"Cost leaves out {count_text(len(stopped), 'stopped machine')} ({join_names(stopped)})."
        yield Notice("note", "stopped_nodes", message)
    if virtual := [node.name for node in nodes if node.virtual]:
        message = f"Capacity and free room leave out {count_text(len(virtual), 'virtual node')}"
        yield Notice("note", "virtual_nodes", f"{message} ({join_names(virtual)}).")
