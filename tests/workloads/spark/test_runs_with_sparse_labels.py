"""Pods and CRs that have only some of their usual labels. A pod that missed its run would count twice."""

import pytest

from tests.support.inventories import census_of
from tests.workloads.objects import OPERATOR, application, driver, executor, labelled, owner

NAME, SUBMISSION = {OPERATOR + "app-name": "etl"}, {OPERATOR + "submission-id": "sub-etl-1"}
SELECTOR, LAUNCHED = {"spark-app-selector": "spark-etl-1"}, {OPERATOR + "launched-by-spark-operator": "true"}
CR = {"owners": [owner("SparkApplication", "etl", api_version=OPERATOR + "v1beta2")]}
DRIVER = {"owners": [owner("Pod", "etl-driver")]}
NO_IDS = application(status={"submissionID": "", "sparkApplicationId": ""})

# Each case has the CR, then the labels and owners of the driver and of an executor.
SPARSE_LABELS = {
    "the name alone": (NO_IDS, NAME, {}, NAME, {}),
    "the same before any status": (application(state=None), NAME, {}, NAME, {}),
    "owners alone": (NO_IDS, {}, CR, {}, DRIVER),
    "the CR owns both": (NO_IDS, {}, CR, {}, CR),
    "Spark's labels and an owner": (NO_IDS, SELECTOR, CR, SELECTOR, {}),
    "the operator's label without a name": (NO_IDS, LAUNCHED, {}, LAUNCHED, {}),
    "the submission id alone": (application(), SUBMISSION, {}, SUBMISSION, {}),
    "an id on the executor only": (NO_IDS, NAME, {}, NAME | SELECTOR, {}),
    "a name on the executor only": (NO_IDS, SELECTOR, {}, NAME | SELECTOR, {}),
    "a different type of id on each": (NO_IDS, NAME | SUBMISSION, {}, NAME | SELECTOR, {}),
    "ids that only the CR ties together": (application(), SUBMISSION, {}, SELECTOR, {}),
    "a name and an id that only the CR ties together": (application(), NAME, {}, SELECTOR, {}),
    "a name and an owner": (NO_IDS, NAME, {}, NAME, DRIVER),
}


@pytest.mark.parametrize("missing", ["nothing", "roles", "uids"])
@pytest.mark.parametrize("labels", SPARSE_LABELS.values(), ids=SPARSE_LABELS)
def test_pods_and_cr_are_one_run(labels, missing):
    cr, driver_labels, driver_owners, executor_labels, executor_owners = labels
    roles = [{"spark-role": None if missing == "roles" else role} for role in ("driver", "executor")]
    metadata = {"uid": ""} if missing == "uids" else {}
    pods = [
        labelled("etl-driver", driver_labels | roles[0], metadata=metadata, **driver_owners),
        labelled("etl-exec-1", executor_labels | roles[1], metadata=metadata, **executor_owners),
    ]
    (entry,) = census_of([cr, *pods]).attribution.spark_entries
    assert (entry.pods.held_count, entry.pods.executors_running, entry.problems) == (2, 1, [])
    assert entry.unlaunched.cpu_request_millis == 2000


UNRELATED_PODS = {
    "another driver's executor": labelled(
        "etl-exec-9", NAME, owners=[owner("Pod", "etl-driver", uid="earlier")]
    ),
    "another application id": labelled("etl-exec-9", NAME | {"spark-app-selector": "spark-0"}),
    "a name that only sounds like Spark's": labelled("etl-exec-9", {}),
    "the pod of Apache's CR of that name": labelled(
        "etl-0-driver", {}, owners=[owner("SparkApplication", "etl", api_version="spark.apache.org/v1")]
    ),
}


@pytest.mark.parametrize("unrelated", UNRELATED_PODS.values(), ids=UNRELATED_PODS)
def test_an_unrelated_pod_does_not_count_as_launched(unrelated):
    attribution = census_of(
        [NO_IDS, driver(metadata={"creationTimestamp": "2026-03-02T11:00:00Z"}), unrelated]
    ).attribution
    (ours,) = (entry for entry in attribution.spark_entries if entry.has_cr)
    assert (ours.pods.held_count, ours.unlaunched.cpu_request_millis) == (1, 3000)


def test_two_applications_with_one_id_stay_two_runs():
    objects = []
    for name in "ab":
        objects += [application(name, status={"submissionID": "sub-etl-1"})]
        objects += [driver(name, labels=SUBMISSION), executor(1, name, labels=SUBMISSION)]
    entries = census_of(objects).attribution.spark_entries
    assert [(entry.run.key.run_id, entry.pods.held_count) for entry in entries] == [
        ("sub-etl-1", 2),
        ("sub-etl-1/b", 2),
    ]
