"""Find the pool in which an estimated Spark pod most likely ran, so that it pays that pool's rate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, select

from report.accounting.nodes import NodeAllocation
from report.accounting.periods import DAY
from report.history.schema import node_classes, nodes, owners, pod_lifetimes, runs
from report.history.sql import batches
from report.history.write.dimensions import Pool
from report.workloads.model import SparkRun

_LOOK_BACK = 8 * DAY  # This reaches the previous run of a weekly job.
_OTHER_ROLE = {"driver": "executor", "executor": "driver"}


class LikelyPools:
    """Where the recent pods of some runs' workloads were seen, and which nodes those runs select."""

    def __init__(
        self,
        connection: Connection,
        cluster_id: int,
        ended_runs: Iterable[SparkRun],
        listed_nodes: Sequence[NodeAllocation],
        *,
        now: int,
    ) -> None:
        self._nodes = listed_nodes
        self._selected: dict[frozenset[tuple[str, str]], Pool | None] = {}
        # By namespace, workload and role, and then by the run's row id.
        self._seen: dict[tuple[str, str, str], dict[int, Counter[Pool]]] = defaultdict(dict)
        query = (
            select(runs.c.id, owners.c.namespace, owners.c.workload, pod_lifetimes.c.role)
            .add_columns(*node_classes.c[Pool._fields])
            .join_from(runs, owners, owners.c.id == runs.c.owner_id)
            .join(pod_lifetimes, pod_lifetimes.c.run_id == runs.c.id)
            .join(nodes, nodes.c.id == pod_lifetimes.c.node_id)
            .join(node_classes, node_classes.c.id == nodes.c.class_id)
            .where(runs.c.cluster_id == cluster_id, runs.c.ended_at > now - _LOOK_BACK)
            .where(node_classes.c.cpu_allocatable_millis.is_not(None))  # It is a machine that was listed.
        )
        for names in batches({run.workload.name for run in ended_runs}):
            for run_id, namespace, workload, role, *pool in connection.execute(
                query.where(owners.c.workload.in_(names))
            ):
                self._seen[namespace, workload, role].setdefault(run_id, Counter())[Pool(*pool)] += 1

    def find(self, run_id: int, run: SparkRun, role: str) -> Pool | None:
        """Return the pool of the run's pods in this role, or None if nothing tells it."""
        selector, other = run.node_selectors.get(role, {}), _OTHER_ROLE[role]
        by_run = self._seen[run.key.namespace, run.workload.name, role]
        if run_id in by_run:
            return _most_used(by_run[run_id])
        if pool := self._only_pool_of(frozenset(selector.items())):
            return pool
        if not by_run and selector == run.node_selectors.get(other, {}):
            by_run = self._seen[run.key.namespace, run.workload.name, other]
        return _most_used(by_run.get(run_id) or by_run[max(by_run)]) if by_run else None

    def _only_pool_of(self, selector: frozenset[tuple[str, str]]) -> Pool | None:
        if selector and selector not in self._selected:
            pools = {
                None if node.virtual else Pool(node.pool, node.capacity_type)
                for node in self._nodes
                if node.node.metadata.labels.items() >= selector
            }
            self._selected[selector] = pools.pop() if len(pools) == 1 else None
        return self._selected.get(selector)


def _most_used(pod_counts: Counter[Pool]) -> Pool:
    # The name breaks a tie, since the order of the rows depends on the database.
    return max(pod_counts, key=lambda pool: (pod_counts[pool], str(pool)))
