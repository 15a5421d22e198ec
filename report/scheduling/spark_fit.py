"""The pods of Spark applications, as shapes.

Whether a Spark driver and its initial executors fit together, and how many such applications do.
"""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from report.accounting.pods import SizedPod
from report.formatting import count_text
from report.scheduling.filters import Filters
from report.scheduling.fit import Fit, NodeRoom, node_room, quota_in
from report.scheduling.placement import Placement, place_copies
from report.scheduling.pod_shape import PodShape, template_shape
from report.scheduling.state import NamespaceLabelsUnreadError, SchedulerState
from report.workloads.model import RunKey
from report.workloads.spark.declared import DeclaredPod, SparkObject, declare
from report.workloads.spark.objects import APPLICATIONS, CONNECTS, SCHEDULES
from report.workloads.spark.states import wants_pods


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Something whose copies the report counts. Without a shape, `unknown` says why there is none."""

    kind: str
    namespace: str | None
    name: str
    shape: PodShape | None
    unknown: str = ""


def declared_shape(snapshot: SchedulerState, pod: DeclaredPod, *, namespace: str) -> PodShape:
    unseen = ("podTemplateFile settings",) if pod.unseen_template else ()
    return template_shape(
        pod.spec, namespace=namespace, labels=pod.labels, priorities=snapshot.priorities, unseen=unseen
    )


def spark_executors(snapshot: SchedulerState) -> list[Subject]:
    """One for each running or scheduled application. A real executor beats the CR: webhooks have seen it."""
    attribution = snapshot.census.attribution
    executors: dict[RunKey, list[SizedPod]] = defaultdict(list)
    for pod, claim in attribution.by_pod.items():
        if claim.run and claim.role == "executor" and pod.state != "finished" and not claim.placeholder:
            executors[claim.run].append(pod)

    subjects, seen = [], set()
    for run in attribution.runs:
        if run.finished or run.key not in executors:
            continue
        seen.add((run.key.namespace, run.name))
        if here := [pod for pod in executors[run.key] if pod.state != "proxy"]:
            subjects.append(
                Subject(kind="spark", namespace=run.key.namespace, name=run.name, shape=_like(here))
            )
    for kind, resource in _active_resources(snapshot):
        namespace, name = resource.metadata.namespace, resource.metadata.name
        if kind == "spark_schedule" or (namespace, name) not in seen:
            declared = declare(resource)
            shape = (
                declared_shape(snapshot, declared.executor, namespace=namespace)
                if declared.executor
                else None
            )
            unknown = declared.refusal or ""
            subjects.append(Subject(kind=kind, namespace=namespace, name=name, shape=shape, unknown=unknown))
    return subjects


def _like(executors: list[SizedPod]) -> PodShape:
    """Resource profiles give one run executors of several sizes; the commonest stands for it."""
    [(size, _)] = Counter(pod.size for pod in executors).most_common(1)
    model = next(pod for pod in executors if pod.size == size)
    spec = structs.replace(model.pod.spec, node_name="")
    return PodShape(namespace=model.namespace, labels=model.pod.metadata.labels, spec=spec, size=size)


def _active_resources(snapshot: SchedulerState) -> Iterator[tuple[str, SparkObject]]:
    inventory = snapshot.census.inventory
    for application in inventory.items(APPLICATIONS):
        if wants_pods(application) is not False:
            yield "spark", application
    for connect in inventory.items(CONNECTS):
        if not (connect.status and connect.status.state == "Failed"):
            yield "spark", connect
    for schedule in inventory.items(SCHEDULES):
        if not schedule.spec.suspend and not (
            schedule.status and schedule.status.schedule_state == "FailedValidation"
        ):
            yield "spark_schedule", schedule


# So many of the best nodes for one driver are tried in full, and as many of the worst.
_NODES_TRIED = 12


@dataclass(frozen=True, kw_only=True)
class Application:
    driver: PodShape | None  # None in client mode.
    executor: PodShape
    executors: int  # Those that it starts with.


@dataclass(frozen=True, kw_only=True)
class ApplicationFit:
    whole: Fit
    driver: Fit | None
    executor: Fit  # Beside one driver, if one fits.


def application_fit(snapshot: SchedulerState, application: Application) -> ApplicationFit:
    """It must have a driver pod or start with executors."""
    driver, executor, wanted = application.driver, application.executor, application.executors
    quota = quota_in(snapshot, [*([(driver, 1)] if driver else []), (executor, wanted)])
    executor_quota = quota_in(snapshot, [(executor, 1)], after=driver)
    executors = node_room(snapshot, executor, who="each executor")
    if driver is None:
        copies = None if executors.copies is None else executors.copies // wanted
        whole = _short_of_executors(executors, copies=copies, wanted=wanted, drivers={})
        return ApplicationFit(whole=Fit(whole, quota), driver=None, executor=Fit(executors, executor_quota))

    whole = drivers = node_room(snapshot, driver, who="the driver")
    if drivers.copies and executors.copies is not None:
        try:
            packer = _Packer(snapshot, driver, executor, drivers)
            executors = packer.executors_beside({packer.best_node: 1})
            whole = packer.whole_applications(wanted) if wanted else drivers
        except NamespaceLabelsUnreadError as error:  # An executor's rule selects the driver.
            executors = NodeRoom(copies=None, stopped_by=str(error))
            whole = executors if wanted else drivers
    elif drivers.copies and wanted:
        whole = executors
    return ApplicationFit(
        whole=Fit(whole, quota),
        driver=Fit(drivers, quota_in(snapshot, [(driver, 1)])),
        executor=Fit(executors, executor_quota),
    )


class _Packer:
    """Puts drivers where they cost the fewest executors."""

    def __init__(
        self, snapshot: SchedulerState, driver: PodShape, executor: PodShape, drivers: NodeRoom
    ) -> None:
        self._snapshot, self._driver, self._executor, self._drivers = snapshot, driver, executor, drivers
        filters = Filters(snapshot, executor)
        self._free = {resource: filters.room(resource) for resource in executor.needs}
        self._open = filters.admitted

        driver_filters = Filters(snapshot, driver)
        feasible = driver_filters.verdict().feasible - snapshot.nodes.virtual - snapshot.doubtful
        ranked = sorted(feasible, key=lambda node: (self._cost(node, 0), node))
        tried = dict.fromkeys([*ranked[:_NODES_TRIED], *ranked[-_NODES_TRIED:]])
        beside = {node: self._executors({node: 1}) for node in tried}
        self._left_by = {node: placed.total for node, placed in beside.items()}
        self._assured = min(one.total if one.assured is None else one.assured for one in beside.values())
        self.best_node = max(self._left_by, key=self._left_by.__getitem__)

    def executors_beside(self, drivers: Mapping[str, int]) -> NodeRoom:
        return node_room(
            self._snapshot.with_placed(self._driver, drivers), self._executor, who="each executor"
        )

    def whole_applications(self, wanted: int) -> NodeRoom:
        order = list(self._driver_order())

        def drivers_of(count: int) -> Counter[str]:
            return Counter([self.best_node] if count == 1 else order[:count])

        def fails(count: int) -> bool:
            return self._executors(drivers_of(count)).total < count * wanted

        copies = bisect_left(range(1, len(order) + 1), True, key=fails)
        placed = drivers_of(copies)
        executors = self.executors_beside(placed)
        if copies == len(order):
            room = replace(self._drivers, per_node=_first(executors.per_node, copies * wanted) + placed)
        else:
            one_more = self.executors_beside(drivers_of(copies + 1))
            shown = replace(one_more, per_node=executors.per_node)
            room = _short_of_executors(shown, copies=copies, wanted=wanted, drivers=placed)
        return replace(
            room,
            unevaluated=tuple(dict.fromkeys(self._driver.unevaluated + self._executor.unevaluated)),
            assured=0 if self._assured < wanted else None,
            maybe_more=self._drivers.maybe_more or executors.maybe_more,
            imprecision=self._risk(copies, wanted) or self._drivers.imprecision or executors.imprecision,
        )

    def _risk(self, copies: int, wanted: int) -> str | None:
        """The scheduler places a driver without a thought for its executors."""
        worst = min(self._left_by, key=self._left_by.__getitem__)
        if copies and self._left_by[worst] < wanted:
            left = count_text(self._left_by[worst], "executor")
            return (
                f"it fits with the driver on {self.best_node}, but the scheduler may choose {worst}, "
                f"which leaves room for {left}"
            )
        return (
            "the count is for one good placing of the drivers; the scheduler's may differ"
            if copies > 1
            else None
        )

    def _executors(self, drivers: Mapping[str, int]) -> Placement:
        return place_copies(Filters(self._snapshot.with_placed(self._driver, drivers), self._executor))

    def _driver_order(self) -> Iterator[str]:
        room = self._drivers.per_node
        queue = sorted((self._cost(node, 0), node, 0) for node in room)
        while queue:
            _, node, present = heapq.heappop(queue)
            yield node
            if present + 1 < room[node]:
                heapq.heappush(queue, (self._cost(node, present + 1), node, present + 1))

    def _cost(self, node: str, drivers: int) -> int:
        """The executors that one more driver displaces, by resources alone."""
        return (
            self._executors_on(node, drivers) - self._executors_on(node, drivers + 1)
            if node in self._open
            else 0
        )

    def _executors_on(self, node: str, drivers: int) -> int:
        taken = self._driver.needs
        return min(
            max(self._free[resource][node] - drivers * taken.get(resource, 0), 0) // amount
            for resource, amount in self._executor.needs.items()
        )


def _short_of_executors(
    executors: NodeRoom, *, copies: int | None, wanted: int, drivers: Mapping[str, int]
) -> NodeRoom:
    if copies is None or executors.copies is None:
        return executors
    left = max(executors.copies - copies * wanted, 0)
    whose = "the next one's" if copies else "its"
    return replace(
        executors,
        copies=copies,
        assured=executors.assured and executors.assured // wanted,
        per_node=_first(executors.per_node, copies * wanted) + Counter(drivers),
        stopped_by=f"there is room for {left:,} of {whose} {count_text(wanted, 'executor')}, "
        f"and then {executors.stopped_by}",
    )


def _first(per_node: Mapping[str, int], count: int) -> Counter[str]:
    taken: Counter[str] = Counter()
    for node, room in per_node.items():
        taken[node] = min(room, count)
        count -= taken[node]
    return +taken
