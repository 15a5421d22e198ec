"""From a reading to everything that is known of a cluster at one moment. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Any

from report.accounting.nodes import POOL_LABELS, NodeAllocation, account_nodes
from report.accounting.pods import NamespaceAllocation, SizedPod, account_namespaces, size_pods
from report.accounting.quotas import QuotaLine, account_quotas
from report.accounting.real_usage import NOTHING, Measured, RealUsage, account_real_usage
from report.accounting.size import Size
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
from report.formatting import count_text, join_names
from report.notices import Notice
from report.workloads.attribution import attribute_pods, kinds_needed
from report.workloads.model import Attribution, WorkloadOptions
from report.workloads.teams import TeamOptions, Teams, assign_teams

MAX_NAMED_UNREADABLE = 50


@dataclass(frozen=True, kw_only=True)
class CensusOptions:
    pool_labels: Sequence[str] = POOL_LABELS
    workloads: WorkloadOptions = field(default_factory=WorkloadOptions)
    teams: TeamOptions = field(default_factory=TeamOptions)
    metrics: bool = True


@dataclass(frozen=True, kw_only=True)
class Census:
    cluster: str
    inventory: Inventory
    pods: Sequence[SizedPod]  # Finished ones too; sorted by namespace and name.
    nodes: Sequence[NodeAllocation]
    namespaces: Mapping[str, NamespaceAllocation]
    quotas: Sequence[QuotaLine]
    attribution: Attribution
    teams: Teams
    real_usage: RealUsage
    unreadable: Sequence[Unreadable]
    notices: Sequence[Notice]

    @property
    def taken_at(self) -> datetime:
        return self.inventory.taken_at

    @property
    def complete(self) -> bool:
        return all(notice.level != "missing" for notice in self.notices)

    def measured_namespaces(self) -> dict[str, Measured]:
        """While metrics are served, one that holds no pod is known to use nothing."""
        measured = self.real_usage.by(lambda pod: pod.namespace)
        doubtful = {found.namespace for found in self.unreadable if found.kind == PODS}
        empty = (
            name for name, usage in self.namespaces.items() if not usage.held_count and name not in doubtful
        )
        return dict.fromkeys(empty if measured else (), NOTHING) | measured

    def unlaunched(self, namespace: str) -> Size | None:
        known = self.attribution.intent_known and self.inventory.was_read(PODS)
        return self.attribution.unlaunched.get(namespace, Size()) if known else None

    def team_of(self, pod: SizedPod) -> str:
        team = self.teams.labelled_pod(pod)
        if not self.teams.in_force:
            return team
        return self.teams.corrected(team, pod.namespace, self.attribution.by_pod[pod].workload.name)


def kinds_to_read(options: CensusOptions) -> tuple[Kind[Any], ...]:
    """Metrics come last, so that a slow metrics server costs no other kind its time."""
    return (*CORE_KINDS, *kinds_needed(options.workloads), *(METRICS_KINDS if options.metrics else ()))


def take_census(inventory: Inventory, *, cluster: str, options: CensusOptions) -> Census:
    pods, bad_pods = size_pods(inventory.items(PODS))
    pods.sort(key=attrgetter("namespace", "name", "pod.metadata.uid"))
    nodes, bad_nodes = account_nodes(inventory.items(NODES), pods, pool_labels=options.pool_labels)
    quotas, bad_quotas = account_quotas(inventory.items(QUOTAS))
    attribution = attribute_pods(inventory, pods, nodes=nodes, quotas=quotas, options=options.workloads)
    real_usage, bad_metrics = account_real_usage(inventory, pods)
    unreadable = [*inventory.unreadable, *bad_nodes, *bad_pods, *bad_quotas, *bad_metrics]
    namespace_names = {
        *(namespace.metadata.name for namespace in inventory.items(NAMESPACES)),
        *(line.namespace for line in quotas),
        *(found.namespace for found in unreadable if found.namespace),
        *(run.key.namespace for run in attribution.runs),
        *attribution.unlaunched,
    }
    counted = (pod for pod in pods if pod.state != "pending" or attribution.by_pod[pod].is_demand)
    return Census(
        cluster=cluster,
        inventory=inventory.without_items_of(METRICS_KINDS),  # `real_usage` has them in a tenth of the room.
        pods=pods,
        nodes=nodes,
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
        ],
    )


def _unreadable_notices(unreadable: Sequence[Unreadable]) -> Iterator[Notice]:
    yield from (found.notice for found in unreadable[:MAX_NAMED_UNREADABLE])
    if (more := len(unreadable) - MAX_NAMED_UNREADABLE) > 0:
        yield Notice("missing", "unreadable_object", f"Unreadable too: {count_text(more, 'more object')}.")


def _node_notices(nodes: Sequence[NodeAllocation], pods: Sequence[SizedPod]) -> Iterator[Notice]:
    listed = {node.name for node in nodes}
    unlisted = Counter(pod.node for pod in pods if pod.state == "held" and pod.node not in listed)
    if unlisted:
        yield Notice(
            "warning",
            "unlisted_node",
            f"{count_text(unlisted.total(), 'pod')} on nodes that are not listed ({join_names(unlisted)}): "
            "counted for the namespace, but in no node's figures. This is usual while nodes come and go.",
        )
    if silent := [node.name for node in nodes if not node.virtual and not node.capacity_of("cpu")]:
        yield Notice(
            "warning",
            "unknown_capacity",
            f"No allocatable CPU is reported by {count_text(len(silent), 'node')} ({join_names(silent)}), "
            "so total capacity leaves that out. Check the kubelet if this lasts.",
        )
    if virtual := [node.name for node in nodes if node.virtual]:
        yield Notice(
            "note",
            "virtual_nodes",
            f"Left out of capacity and free room: {count_text(len(virtual), 'virtual node')} "
            f"({join_names(virtual)}).",
        )
