import pytest

from report.census import CensusOptions
from report.tables.snapshot.namespaces import namespace_rows
from report.workloads.model import WorkloadOptions
from tests.support.inventories import census_of
from tests.workloads.objects import (
    YUNIKORN,
    application,
    attributions,
    driver,
    executor,
    labelled,
    owner,
    placeholder,
    pod_workload,
    under_yunikorn,
)

APP_ID, QUEUE, USER_INFO = YUNIKORN + "app-id", YUNIKORN + "queue", YUNIKORN + "user.info"
KEYS = {
    "the new id label first": ({APP_ID: "a", "applicationId": "c"}, {APP_ID: "b"}, "queue_application", "a"),
    "then the id annotation": ({APP_ID: "", "applicationId": "c"}, {APP_ID: "b"}, "queue_application", "b"),
    "then the old id label": (
        {"applicationId": "c", "spark-app-selector": "d"},
        {},
        "queue_application",
        "c",
    ),
    "then Spark's id": ({"spark-app-selector": "d"}, {}, "queue_application", "d"),
    "else a generated id": ({}, {}, "queue_application", "yunikorn-default-autogen"),
    "a unique id takes the uid": ({APP_ID: "a-uniqueautogen"}, {}, "queue_application", "a-uid-default-p"),
    "the new queue label first": ({QUEUE: "a", "queue": "c"}, {QUEUE: "b"}, "queue", "a"),
    "then the queue annotation": ({"queue": "c"}, {QUEUE: "b"}, "queue", "b"),
    "then the old queue label": ({"queue": "c"}, {}, "queue", "c"),
    "no queue is guessed": ({}, {}, "queue", None),
    "the user from JSON": ({YUNIKORN + "username": "b"}, {USER_INFO: '{"user": "a"}'}, "queue_user", "a"),
    "then the old user label": ({YUNIKORN + "username": "b"}, {}, "queue_user", "b"),
    "bad JSON is nobody": ({YUNIKORN + "username": "b"}, {USER_INFO: "{"}, "queue_user", "nobody"),
    "an empty name is nobody": ({}, {USER_INFO: '{"user": ""}'}, "queue_user", "nobody"),
    "the new placeholder mark": ({}, {f"internal.{YUNIKORN}placeholder": "true"}, "placeholder", True),
    "the old placeholder annotation": ({}, {YUNIKORN + "placeholder": "True"}, "placeholder", True),
    "the old placeholder label": ({"placeholder": "1"}, {}, "placeholder", True),
    "a false mark": ({"placeholder": "false"}, {}, "placeholder", False),
    "a gang's member is no placeholder": ({}, {YUNIKORN + "task-group-name": "g"}, "placeholder", False),
}


@pytest.mark.parametrize(("labels", "annotations", "field", "value"), KEYS.values(), ids=KEYS)
def test_the_first_key_that_is_set_wins(labels, annotations, field, value):
    census = census_of([under_yunikorn(labelled("p", labels, annotations=annotations))])
    assert getattr(attributions(census)["p"], field) == value


def test_the_labels_mean_nothing_under_another_scheduler():
    attribution = attributions(census_of([labelled("p", {"queue": "emails", "placeholder": "true"})]))["p"]
    assert (attribution.queue, attribution.queue_application, attribution.placeholder) == (None, None, False)


def test_a_spark_pod_keeps_its_run_and_is_in_its_applications_queue():
    census = census_of([under_yunikorn(driver(labels={"queue": "root.a"})), under_yunikorn(executor(1))])
    assert {(attribution.run.run_id, attribution.queue) for attribution in attributions(census).values()} == {
        ("sub-etl-1", "root.a")
    }


def test_a_generated_id_ties_no_pods_together():
    pods = [labelled("a", {"queue": "root.a"}), labelled("b", {})]
    assert attributions(census_of(list(map(under_yunikorn, pods))))["b"].queue is None


@pytest.mark.parametrize("owners", [[], [owner("Pod", "train-0", controller=False)]])
def test_a_placeholder_belongs_to_the_workload_of_its_gang(owners):
    member = under_yunikorn(labelled("train-0", {APP_ID: "gang"}, owners=[owner("Job", "train")]))
    held = placeholder(1, "gang", owners=owners)
    assert pod_workload(census_of([member, held]), held["metadata"]["name"]) == ("Job", "train")


def test_placeholders_without_a_gang_are_one_workload():
    by_name = attributions(census_of([placeholder(1, "gang"), placeholder(2, "gang")]))
    assert {(attribution.workload.kind, attribution.workload.name) for attribution in by_name.values()} == {
        ("Placeholder", "gang")
    }


def waiting(build, *arguments, group="spark-executor", **fields):
    return under_yunikorn(
        build(*arguments, node=None, annotations={YUNIKORN + "task-group-name": group}, **fields)
    )


def gang(**fields):
    return [
        placeholder(0, group="spark-driver", **fields),
        *(placeholder(number, **fields) for number in range(3)),
    ]


# Every pod is one core, and the application is a driver with three executors.
# Each case has the cores that are held, pending and unlaunched.
GANGS = {
    "the whole gang waits": ([waiting(driver, group="spark-driver"), *gang(node=None)], (0, 4, 0)),
    "the driver waits for its placeholder's room": (
        [waiting(driver, group="spark-driver"), *gang()],
        (4, 0, 0),
    ),
    "executors wait for their placeholders' room": (
        [driver(), *gang()[1:], waiting(executor, 1), waiting(executor, 2)],
        (4, 0, 0),
    ),
    "a placeholder has room for one": (
        [driver(), placeholder(1), waiting(executor, 1), waiting(executor, 2)],
        (2, 1, 1),
    ),
    "a placeholder serves only its own task group": (
        [driver(), placeholder(1), waiting(executor, 1, group="gpu")],
        (2, 1, 1),
    ),
    "a placeholder serves only its own application": (
        [driver(), placeholder(1, "other"), waiting(executor, 1)],
        (2, 1, 2),
    ),
    "a finished placeholder has no room": (
        [driver(), placeholder(1, phase="Failed"), waiting(executor, 1)],
        (1, 1, 2),
    ),
    "a smaller placeholder has no room": (
        [driver(), placeholder(1), waiting(executor, 1, requests={"cpu": "2"})],
        (2, 2, 1),
    ),
}


@pytest.mark.parametrize("managers", [None, ("spark",)])
@pytest.mark.parametrize(("pods", "cores"), GANGS.values(), ids=GANGS)
def test_a_member_and_its_placeholder_are_committed_once(pods, cores, managers):
    options = CensusOptions(workloads=WorkloadOptions(managers=managers))
    (row,) = namespace_rows(census_of([application(), *pods], options=options))
    assert (row.size.cpu_request_cores, row.pending_cpu_cores, row.unlaunched_cpu_cores) == cores
    assert row.committed_cpu_cores == sum(cores)


def test_a_member_and_its_placeholder_count_once_outside_spark_too():
    member = waiting(labelled, "train-0", {APP_ID: "gang"}, group="workers")
    allocation = census_of([member, placeholder(1, "gang", group="workers")]).namespaces["default"]
    assert (allocation.held.cpu_request_millis, allocation.pending.cpu_request_millis) == (1000, 0)
