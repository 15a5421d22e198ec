import pytest

from report.census import CensusOptions
from report.tables.snapshot.namespaces import namespace_rows
from report.workloads.model import WorkloadOptions
from tests.support.readings import census_of
from tests.workloads.objects import (
    YUNIKORN,
    application,
    claims_of,
    driver,
    executor,
    labelled,
    owner,
    placeholder,
    under_yunikorn,
    workload_of,
)

APP_ID, QUEUE, USER_INFO = YUNIKORN + "app-id", YUNIKORN + "queue", YUNIKORN + "user.info"
RULES = {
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


@pytest.mark.parametrize(("labels", "annotations", "field", "value"), RULES.values(), ids=RULES)
def test_keys(labels, annotations, field, value):
    census = census_of([under_yunikorn(labelled("p", labels, annotations=annotations))])
    assert getattr(claims_of(census)["p"], field) == value


def test_the_labels_mean_nothing_under_another_scheduler():
    claim = claims_of(census_of([labelled("p", {"queue": "emails", "placeholder": "true"})]))["p"]
    assert (claim.queue, claim.queue_application, claim.placeholder) == (None, None, False)


def test_a_spark_pod_keeps_its_run_and_is_in_its_applications_queue():
    census = census_of([under_yunikorn(driver(labels={"queue": "root.a"})), under_yunikorn(executor(1))])
    assert {(claim.run.run_id, claim.queue) for claim in claims_of(census).values()} == {
        ("sub-etl-1", "root.a")
    }


def test_a_generated_id_ties_no_pods_together():
    pods = [labelled("a", {"queue": "root.a"}), labelled("b", {})]
    assert claims_of(census_of(list(map(under_yunikorn, pods))))["b"].queue is None


@pytest.mark.parametrize("owners", [[], [owner("Pod", "train-0", controller=False)]])
def test_a_placeholder_belongs_to_the_workload_of_its_gang(owners):
    member = under_yunikorn(labelled("train-0", {APP_ID: "gang"}, owners=[owner("Job", "train")]))
    held = placeholder(1, "gang", owners=owners)
    assert workload_of(census_of([member, held]), held["metadata"]["name"]) == ("Job", "train")


def test_placeholders_without_a_gang_are_one_workload():
    claims = claims_of(census_of([placeholder(1, "gang"), placeholder(2, "gang")]))
    assert {(claim.workload.kind, claim.workload.name) for claim in claims.values()} == {
        ("Placeholder", "gang")
    }


def waiting(make, *arguments, group="spark-executor", **fields):
    return under_yunikorn(
        make(*arguments, node=None, annotations={YUNIKORN + "task-group-name": group}, **fields)
    )


def gang(**fields):
    return [
        placeholder(0, group="spark-driver", **fields),
        *(placeholder(number, **fields) for number in range(3)),
    ]


# Every pod is one core, and the application is a driver with three executors. Held, pending and unlaunched:
GANGS = {
    "the whole gang waits": ([waiting(driver, group="spark-driver"), *gang(node=None)], (0, 4, 0)),
    "the driver waits for its placeholder's room": (
        [waiting(driver, group="spark-driver"), *gang()],
        (4, 0, 0),
    ),
    "so do executors": ([driver(), *gang()[1:], waiting(executor, 1), waiting(executor, 2)], (4, 0, 0)),
    "a placeholder has room for one": (
        [driver(), placeholder(1), waiting(executor, 1), waiting(executor, 2)],
        (2, 1, 1),
    ),
    "and only in its own group": ([driver(), placeholder(1), waiting(executor, 1, group="gpu")], (2, 1, 1)),
    "and application": ([driver(), placeholder(1, "other"), waiting(executor, 1)], (2, 1, 2)),
    "a finished one has none": ([driver(), placeholder(1, phase="Failed"), waiting(executor, 1)], (1, 1, 2)),
    "nor a smaller one": ([driver(), placeholder(1), waiting(executor, 1, requests={"cpu": "2"})], (2, 2, 1)),
}


@pytest.mark.parametrize("managers", [None, ("spark",)])
@pytest.mark.parametrize(("pods", "cores"), GANGS.values(), ids=GANGS)
def test_a_member_and_its_placeholder_are_committed_once(pods, cores, managers):
    options = CensusOptions(workloads=WorkloadOptions(managers=managers))
    (row,) = namespace_rows(census_of([application(), *pods], options=options))
    assert (row.size.cpu_request_cores, row.pending_cpu_cores, row.unlaunched_cpu_cores) == cores
    assert row.committed_cpu_cores == sum(cores)


def test_so_are_those_of_a_gang_that_is_not_sparks():
    member = waiting(labelled, "train-0", {APP_ID: "gang"}, group="workers")
    usage = census_of([member, placeholder(1, "gang", group="workers")]).namespaces["default"]
    assert (usage.held.cpu_request_millis, usage.pending.cpu_request_millis) == (1000, 0)
