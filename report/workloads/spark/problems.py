"""Detect the problems of Spark applications, and summarise them in one warning for each code."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from report.formatting import bytes_text, count_text, join_names, number_text
from report.notices import Notice
from report.workloads.model import SparkEntry, SparkPodTally, SparkProblem, SparkRun
from report.workloads.spark.declared import SparkDeclaration
from report.workloads.spark.grouping import RunGroup

CLEANUP_TIME = timedelta(minutes=1)
STARTUP_TIME = timedelta(minutes=5)  # Long enough for an autoscaler to add a node.

# The summary and the hint for each problem code.
_WARNINGS = {
    "refused_spec": ("Spark will refuse a spec, so its size is unknown", "Correct the setting"),
    "fatal_setting": ("A setting will stop the driver", "Correct the setting"),
    "finished_holds_pods": (
        "A finished run still holds pods",
        "Delete them, and let sidecars exit with Spark",
    ),
    "driver_without_executors": ("A driver is waiting for executors", "Check the pending pods and the quota"),
    "orphaned": ("Pods have outlived their CR", "Delete them if nobody is waiting for them"),
    "invalid_schedule": ("A schedule never fires", "Correct `schedule` or `timeZone`"),
}


def find_spec_problems(declaration: SparkDeclaration | None) -> Iterator[SparkProblem]:
    """Yield the problems that the CR's spec alone shows."""
    if declaration and declaration.spec_error:
        yield SparkProblem("refused_spec", declaration.spec_error)
    if declaration and declaration.fatal_setting:
        yield SparkProblem("fatal_setting", declaration.fatal_setting)


def find_run_problems(
    group: RunGroup,
    run: SparkRun,
    pods: SparkPodTally,
    declared: int | None,
    *,
    cr_is_gone: bool,
    now: datetime,
) -> Iterator[SparkProblem]:
    """Yield the problems that a run's pods show. `declared` is the number of executors that it should have."""
    # A terminating pod counts only once its grace period is over.
    holds_pods = any(
        pod.state == "held" and (pod.pod.metadata.deletion_timestamp or now) <= now
        for pod in (*group.pods, *group.placeholders)
    )
    if run.finished and holds_pods and _has_passed(CLEANUP_TIME, run.ended_at, now):
        cores = number_text(pods.held.cpu_request_millis / 1000)
        memory = bytes_text(pods.held.memory_request_bytes)
        held = f"{count_text(pods.held_count, 'pod')}, {cores} cores and {memory}"
        yield SparkProblem("finished_holds_pods", f"it has ended but holds {held}")

    if cr_is_gone and holds_pods and group.is_local and _has_passed(CLEANUP_TIME, run.started_at, now):
        yield SparkProblem("orphaned", f"its {group.kind} no longer exists")

    driver = group.driver
    if run.finished or driver is None or driver.state != "held" or driver.pod.status.phase != "Running":
        return
    has_executors = pods.executors_running or pods.executors_offloaded
    since = driver.pod.status.start_time or run.started_at
    if not has_executors and (declared or pods.executors_pending) and _has_passed(STARTUP_TIME, since, now):
        waiting = f"{pods.executors_pending:,} pending" if pods.executors_pending else "none has been created"
        yield SparkProblem("driver_without_executors", f"the driver runs without executors ({waiting})")


def build_warnings(entries: Iterable[SparkEntry]) -> list[Notice]:
    """Return one warning for each problem code, however many applications have that problem."""
    cases_by_code = defaultdict(list)
    for entry in entries:
        for problem in entry.problems:
            cases_by_code[problem.code].append((f"{entry.namespace}/{entry.name}", problem.detail))
    notices = []
    for code, cases in sorted(cases_by_code.items()):
        summary, hint = _WARNINGS[code]
        if len(cases) == 1:
            name, detail = cases[0]
            affected = f"{name} ({detail})"
        else:
            names = join_names(name for name, _ in cases)
            affected = f"{count_text(len(cases), 'Spark application')} ({names}); spark.csv has the details"
        notices.append(Notice("warning", f"spark_{code}", f"{summary}: {affected}. {hint}."))
    return notices


def _has_passed(duration: timedelta, since: datetime | None, now: datetime) -> bool:
    return since is None or now - since >= duration
