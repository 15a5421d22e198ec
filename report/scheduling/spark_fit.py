"""The shapes of Spark pods, and how many applications fit with their driver and initial executors together."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from report.accounting.pods import SizedPod
from report.formatting import count_text
from report.scheduling.filters import NodeFilters
from report.scheduling.fit import Fit, NodeFit, fit_in_namespace, fit_on_nodes
from report.scheduling.manifests import admit_pod
from report.scheduling.placement import Placement, place_copies
from report.scheduling.pod_shape import PodShape
from report.scheduling.state import NamespaceLabelsUnreadError, SchedulerState
from report.workloads.model import RunKey
from report.workloads.spark.apache import APACHE_APPLICATIONS
from report.workloads.spark.declared import DeclaredPod, SparkObject, read_declaration
from report.workloads.spark.objects import APPLICATIONS, CONNECTS, SCHEDULES
from report.workloads.spark.states import wants_pods

# The filters run in full for a driver on this many of the best nodes, and on as many of the worst.
_MAX_DRIVER_NODES_TRIED = 12


@dataclass(frozen=True)
class FitTarget:
    """A Spark application's executor, or a named shape, whose copies `fits.csv` counts."""

    kind: str
    namespace: str | None
    name: str
    shape: PodShape | None
    error: str = ""  # This says why there is no shape.


@dataclass(frozen=True, kw_only=True)
class SparkShapes:
    """The pods that a Spark application starts with. In client mode it has no driver pod."""

    driver: PodShape | None
    executor: PodShape
    initial_executors: int


@dataclass(frozen=True, kw_only=True)
class SparkFit:
    """The copies that fit of an entire application, of its driver alone, and of executors beside one driver."""

    application: Fit
    driver: Fit | None
    executor: Fit


def build_declared_shape(state: SchedulerState, pod: DeclaredPod, namespace: str) -> PodShape:
    """Build the shape of a driver or executor as its CR declares it."""
    unread = ("podTemplateFile settings",) if pod.has_template_file else ()
    shape = admit_pod(
        pod.spec, namespace, labels=pod.labels, priorities=state.priorities, unread_settings=unread
    )
    return state.mark_uncounted(shape)


def find_executor_targets(state: SchedulerState) -> Iterator[FitTarget]:
    """Yield an executor for each running or scheduled application.

    A real executor is preferred to the one in the CR, because admission webhooks may have changed it.
    """
    executors: dict[RunKey, list[SizedPod]] = defaultdict(list)
    for pod, attribution in state.census.attribution.by_pod.items():
        run, role = attribution.run, attribution.role
        if run and role == "executor" and pod.state != "finished" and not attribution.placeholder:
            executors[run].append(pod)

    with_executors = set()
    for spark_run in state.census.attribution.runs:
        if spark_run.key in executors and not spark_run.finished:
            namespace, name = spark_run.key.namespace, spark_run.name
            with_executors.add((namespace, name))
            if local := [pod for pod in executors[spark_run.key] if pod.state != "proxy"]:
                yield FitTarget("spark", namespace, name, _typical_executor(local))
    for kind, cr in _active_crs(state):
        namespace, name = cr.metadata.namespace, cr.metadata.name
        if kind == "spark_schedule" or (namespace, name) not in with_executors:
            declared = read_declaration(cr)
            shape = build_declared_shape(state, declared.executor, namespace) if declared.executor else None
            if shape or declared.spec_error:  # An application with a local master has no executors.
                yield FitTarget(kind, namespace, name, shape, error=declared.spec_error or "")


def fit_application(state: SchedulerState, shapes: SparkShapes) -> SparkFit:
    """Count the copies of an application that fit. It must have a driver pod or initial executors."""
    driver, executor, wanted = shapes.driver, shapes.executor, shapes.initial_executors
    executors = fit_on_nodes(state, executor, subject="each executor")
    if driver is None:
        group, driver_fit = [(executor, wanted)], None
        applications = _limit_by_executors(executors, (executors.copies or 0) // wanted, wanted, drivers={})
    else:
        group = [(driver, 1), (executor, wanted)]
        applications = drivers = fit_on_nodes(state, driver, subject="the driver")
        driver_fit = Fit(drivers, fit_in_namespace(state, [(driver, 1)]))
        if drivers.copies and executors.copies is not None:
            try:
                packer = _DriverPacker(state, driver, executor, drivers)
                executors = packer.fit_executors({packer.best_node: 1})
                applications = packer.fit_applications(wanted) if wanted else drivers
            except NamespaceLabelsUnreadError as error:  # An executor's affinity term selects the driver.
                executors = NodeFit(copies=None, stopped_by=str(error))
                applications = executors if wanted else drivers
        elif drivers.copies and wanted:
            applications = executors
    return SparkFit(
        application=Fit(applications, fit_in_namespace(state, group)),
        driver=driver_fit,
        executor=Fit(executors, fit_in_namespace(state, [(executor, 1)], after=driver)),
    )


class _DriverPacker:
    """Places drivers on the nodes where they displace the fewest executors."""

    def __init__(self, state: SchedulerState, driver: PodShape, executor: PodShape, drivers: NodeFit) -> None:
        self._state, self._driver, self._executor, self._drivers = state, driver, executor, drivers
        self._executor_filters = NodeFilters(state, executor)

        feasible = NodeFilters(state, driver).run().feasible
        candidates = feasible - state.nodes.virtual - state.nodes_with_unreadable_pods
        ranked = sorted(candidates, key=lambda node: (self._displaced_executors(node, 0), node))
        tried = dict.fromkeys([*ranked[:_MAX_DRIVER_NODES_TRIED], *ranked[-_MAX_DRIVER_NODES_TRIED:]])
        self._placements = {node: self._place_executors({node: 1}) for node in tried}
        self.best_node = max(tried, key=lambda node: self._placements[node].total)

    def fit_executors(self, drivers: Mapping[str, int]) -> NodeFit:
        """Count the executors that fit once these drivers are on their nodes."""
        state = self._state.assume(self._driver, drivers)
        return fit_on_nodes(state, self._executor, subject="each executor")

    def fit_applications(self, wanted: int) -> NodeFit:
        """Find the most drivers that still leave room for `wanted` executors each."""
        order = list(self._driver_order())

        def place_drivers(count: int) -> Counter[str]:
            return Counter([self.best_node] if count == 1 else order[:count])

        def is_too_many(count: int) -> bool:
            return self._place_executors(place_drivers(count)).total < count * wanted

        copies = bisect_left(range(1, len(order) + 1), True, key=is_too_many)
        drivers = place_drivers(copies)
        executors = self.fit_executors(drivers)
        if copies == len(order):  # The room for drivers runs out first.
            fit = replace(self._drivers, per_node=_take_first(executors.per_node, copies * wanted) + drivers)
        else:
            with_next_driver = self.fit_executors(place_drivers(copies + 1))
            with_next_driver = replace(with_next_driver, per_node=executors.per_node)
            fit = _limit_by_executors(with_next_driver, copies, wanted, drivers=drivers)
        worst_case = min(
            placement.total if placement.guaranteed is None else placement.guaranteed
            for placement in self._placements.values()
        )
        order_caveat = self._order_caveat(copies, wanted)
        return replace(
            fit,
            unevaluated=tuple(dict.fromkeys(self._driver.unevaluated + self._executor.unevaluated)),
            guaranteed=0 if worst_case < wanted else None,
            undercount_caveat=self._drivers.undercount_caveat or executors.undercount_caveat,
            order_caveat=order_caveat or self._drivers.order_caveat or executors.order_caveat,
        )

    def _order_caveat(self, copies: int, wanted: int) -> str | None:
        """Warn that the scheduler places a driver without regard to the executors that will follow."""
        worst_node = min(self._placements, key=lambda node: self._placements[node].total)
        executors_left = self._placements[worst_node].total
        if copies and executors_left < wanted:
            return (
                f"it fits with the driver on {self.best_node}, but the scheduler may choose {worst_node}, "
                f"which leaves room for {count_text(executors_left, 'executor')}"
            )
        if copies > 1:
            return "the count is for one good placing of the drivers; the scheduler's may differ"
        return None

    def _place_executors(self, drivers: Mapping[str, int]) -> Placement:
        return place_copies(NodeFilters(self._state.assume(self._driver, drivers), self._executor))

    def _driver_order(self) -> Iterator[str]:
        """Yield a node for each driver that fits, always the one where it displaces the fewest executors."""
        capacity = self._drivers.per_node
        queue = sorted((self._displaced_executors(node, 0), node, 1) for node in capacity)
        while queue:
            _, node, drivers = heapq.heappop(queue)
            yield node
            if drivers < capacity[node]:
                heapq.heappush(queue, (self._displaced_executors(node, drivers), node, drivers + 1))

    def _displaced_executors(self, node: str, drivers: int) -> int:
        """Count the executors that one more driver displaces from a node, by resources alone."""
        if node not in self._executor_filters.eligible:
            return 0
        return self._executor_capacity(node, drivers) - self._executor_capacity(node, drivers + 1)

    def _executor_capacity(self, node: str, drivers: int) -> int:
        free, driver_needs = self._executor_filters.free, self._driver.needs
        return min(
            max(free(resource)[node] - drivers * driver_needs.get(resource, 0), 0) // amount
            for resource, amount in self._executor.needs.items()
        )


def _typical_executor(executors: list[SizedPod]) -> PodShape:
    """Pick an executor of the commonest size, since resource profiles can give a run several sizes."""
    [(size, _)] = Counter(pod.size for pod in executors).most_common(1)
    pod = next(executor.pod for executor in executors if executor.size == size)
    unbound = structs.replace(pod.spec, node_name="")
    return PodShape(namespace=pod.metadata.namespace, labels=pod.metadata.labels, spec=unbound, size=size)


def _active_crs(state: SchedulerState) -> Iterator[tuple[str, SparkObject]]:
    inventory = state.census.inventory
    translated = (application.translate() for application in inventory.items(APACHE_APPLICATIONS))
    for application in (*inventory.items(APPLICATIONS), *translated):
        if wants_pods(application) is not False:
            yield "spark", application
    for connect in inventory.items(CONNECTS):
        if not (connect.status and connect.status.state == "Failed"):
            yield "spark", connect
    for schedule in inventory.items(SCHEDULES):
        is_invalid = schedule.status and schedule.status.schedule_state == "FailedValidation"
        if not (schedule.spec.suspend or is_invalid):
            yield "spark_schedule", schedule


def _limit_by_executors(
    executors: NodeFit, copies: int, wanted: int, *, drivers: Mapping[str, int]
) -> NodeFit:
    """Turn a fit of executors into one of `copies` applications, where the next lacks room for executors."""
    if executors.copies is None:
        return executors
    left = max(executors.copies - copies * wanted, 0)
    whose = "the next one's" if copies else "its"
    return replace(
        executors,
        copies=copies,
        guaranteed=executors.guaranteed and executors.guaranteed // wanted,
        per_node=_take_first(executors.per_node, copies * wanted) + Counter(drivers),
        stopped_by=f"there is room for {left:,} of {whose} {count_text(wanted, 'executor')}, "
        f"and then {executors.stopped_by}",
    )


def _take_first(per_node: Mapping[str, int], count: int) -> Counter[str]:
    """Keep the first `count` pods of a placement."""
    taken: Counter[str] = Counter()
    for node, copies in per_node.items():
        taken[node] = min(copies, count)
        count -= taken[node]
    return +taken  # The unary plus drops the nodes that have none.
