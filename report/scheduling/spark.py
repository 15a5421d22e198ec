"""The pods of Spark applications, as shapes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from report.accounting.pods import SizedPod
from report.scheduling.shape import PodShape
from report.scheduling.snapshot import SchedulerState
from report.scheduling.templates import template_shape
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
    spec = replace(model.pod.spec, node_name="")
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
