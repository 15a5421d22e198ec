"""What is worth a look in an application, and one warning for each kind of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from report.formatting import bytes_text, count_text, join_names, number_text
from report.notices import Notice
from report.workloads.model import Problem, SparkEntry, SparkPods, SparkRun
from report.workloads.spark.declared import Declaration
from report.workloads.spark.runs import Group

CLEANUP_TIME = timedelta(minutes=1)
STARTUP_TIME = timedelta(minutes=5)  # Enough for an autoscaler to add a node.

_WARNINGS = {
    "refused_spec": ("A spec that Spark will refuse, so its size is unknown", "Correct the setting"),
    "fatal_setting": ("A setting that stops the driver", "Correct the setting"),
    "finished_holds_pods": (
        "Finished but still holding pods",
        "Delete them, and let sidecars exit with Spark",
    ),
    "driver_without_executors": (
        "A driver that waits without executors",
        "Check the pending pods and the quota",
    ),
    "orphaned": ("Pods whose CR is gone", "Delete them if nobody waits for them"),
    "invalid_schedule": ("A schedule that never fires", "Correct `schedule` or `timeZone`"),
}


def spec_problems(declaration: Declaration | None) -> Iterator[Problem]:
    if declaration and declaration.refusal:
        yield Problem("refused_spec", declaration.refusal)
    if declaration and declaration.flaw:
        yield Problem("fatal_setting", declaration.flaw)


def run_problems(
    group: Group, run: SparkRun, *, pods: SparkPods, declared: int | None, cr_is_gone: bool, now: datetime
) -> Iterator[Problem]:
    # A pod that is being deleted is on its way out, until its grace period is over.
    staying = [
        pod
        for pod in (*group.pods, *group.placeholders)
        if pod.state == "held" and (pod.pod.metadata.deletion_timestamp or now) <= now
    ]
    if run.finished and staying and _has_passed(CLEANUP_TIME, run.ended_at, now):
        cores = number_text(pods.held.cpu_request_millis / 1000)
        memory = bytes_text(pods.held.memory_request_bytes)
        held = f"{count_text(pods.held_count, 'pod')}, {cores} cores and {memory}"
        yield Problem("finished_holds_pods", f"it has ended but holds {held}")

    if cr_is_gone and staying and group.is_local and _has_passed(CLEANUP_TIME, run.started_at, now):
        yield Problem("orphaned", f"its {group.kind} no longer exists")

    driver = group.driver
    if run.finished or driver is None or driver.state != "held" or driver.pod.status.phase != "Running":
        return
    has_none = not pods.executors_running and not pods.executors_offloaded
    since = driver.pod.status.start_time or run.started_at
    if has_none and (declared or pods.executors_pending) and _has_passed(STARTUP_TIME, since, now):
        waiting = f"{pods.executors_pending:,} pending" if pods.executors_pending else "none has been created"
        yield Problem("driver_without_executors", f"the driver runs without executors ({waiting})")


def warnings(entries: Iterable[SparkEntry]) -> list[Notice]:
    found = defaultdict(list)
    for entry in entries:
        for problem in entry.problems:
            found[problem.code].append((f"{entry.namespace}/{entry.name}", problem.detail))
    notices = []
    for code, cases in sorted(found.items()):
        (what, hint), (name, detail) = _WARNINGS[code], min(cases)
        which = f"{name} ({detail})"
        if len(cases) > 1:
            names = join_names(name for name, _ in cases)
            which = f"{count_text(len(cases), 'Spark application')} ({names}); spark.csv has the details"
        notices.append(Notice("warning", f"spark_{code}", f"{what}: {which}. {hint}."))
    return notices


def _has_passed(time: timedelta, since: datetime | None, now: datetime) -> bool:
    return since is None or now - since >= time
