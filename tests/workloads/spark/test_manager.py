"""What the Spark manager reports as unlaunched."""

import pytest

from report.cluster.inventory import PODS, Unreadable
from report.workloads.spark.objects import APPLICATIONS
from tests.support.builders import T0, minutes, stamp
from tests.support.inventories import census_of
from tests.workloads.objects import (
    application,
    connect,
    driver,
    executor,
    placeholder,
    proxy,
    schedule,
    under_yunikorn,
)

DYNAMIC = {"enabled": True, "minExecutors": 2, "initialExecutors": 6, "maxExecutors": 50}
RETRY = {"type": "OnFailure", "onSubmissionFailureRetries": 2}
INVALID = {"instances": 1, "memory": "1.5g"}


def failed_submission(attempts):
    return application(
        state="SUBMISSION_FAILED", restartPolicy=RETRY, status={"submissionAttempts": attempts}
    )


# Every pod is one core, and an application is a driver with three executors.
MISSING_PODS = {
    "not yet submitted": ([application(state=None)], 4),
    "a pending driver is launched": ([application(state="SUBMITTED"), driver(node=None)], 3),
    "a pending executor is launched": ([application(), driver(), executor(1), executor(2, node=None)], 1),
    "a failed executor will be replaced": ([application(), driver(), executor(1, phase="Failed")], 3),
    "more executors than declared": ([application(instances=1), driver(), executor(1), executor(2)], 0),
    "a proxy is launched": ([application(), driver(), proxy(executor(1))], 2),
    "a placeholder stands for an executor": (
        [application(), driver(), placeholder(1), placeholder(2, node=None)],
        1,
    ),
    "the driver's placeholder stands for no executor": (
        [application(), driver(node=None), placeholder(1, group="spark-driver"), placeholder(2)],
        2,
    ),
    "one placeholder of a shared group is the driver's": (
        [
            application(),
            under_yunikorn(driver(node=None, annotations={"yunikorn.apache.org/task-group-name": "all"})),
            *(placeholder(number, group="all") for number in range(3)),
        ],
        1,
    ),
    "an earlier run's pods cover nothing": ([application(run="2"), driver(run="2"), executor(1)], 3),
    "a rerun declares all again": ([application(state="PENDING_RERUN"), executor(1)], 4),
    "dynamic before it runs": ([application(state="SUBMITTED", dynamicAllocation=DYNAMIC), driver()], 6),
    "dynamic once it runs": ([application(dynamicAllocation=DYNAMIC), driver(), executor(1)], 1),
    "client mode has no driver pod": ([application(mode="client")], 3),
    "a driver that has ended before the CR says so": ([application(), driver(finished=T0)], 0),
    "suspended by its spec": ([application(state=None, suspend=True)], 0),
    "being deleted": ([application(metadata={"deletionTimestamp": stamp(minutes(-1))})], 0),
    "a submission that will be retried": ([failed_submission(2)], 4),
    "a submission that will not be retried": ([failed_submission(3)], 0),
    "a schedule adds nothing beside its run": ([schedule(), application(), driver()], 3),
    "SparkConnect's two executors": ([connect()], 2),
    "a failed SparkConnect": ([connect(state="Failed")], 0),
    "a refused spec": ([application(executor=INVALID), driver()], None),
    "a refused spec that is over": ([application(state="FAILED", executor=INVALID)], 0),
    "a state that we do not know": ([application(state="HIBERNATING")], None),
    **{
        state: ([application(state=state)], 0)
        for state in (
            "SUCCEEDING",
            "FAILING",
            "COMPLETED",
            "FAILED",
            "INVALIDATING",
            "SUSPENDING",
            "SUSPENDED",
        )
    },
}


@pytest.mark.parametrize(("objects", "cores"), MISSING_PODS.values(), ids=MISSING_PODS)
def test_unlaunched_is_what_an_active_application_has_no_pod_for(objects, cores):
    attribution = census_of(objects).attribution
    size = attribution.unlaunched["default"]
    assert attribution.intent_known
    assert (size and size.cpu_request_millis / 1000) == cores


@pytest.mark.parametrize("unread", ["pods", "sparkapplications"])
def test_intent_is_unknown_if_pods_or_crs_are_unread(unread):
    assert not census_of([application(), driver()], unread=(unread,)).attribution.intent_known


@pytest.mark.parametrize("kind", [APPLICATIONS, PODS], ids=lambda kind: kind.name)
def test_an_unreadable_object_makes_only_its_namespace_unknown(kind):
    objects = [application(), application("other", metadata={"namespace": "other"})]
    unreadable = [Unreadable(kind=kind, name="bad", namespace="default", cause="junk")]
    unlaunched = census_of(objects, unreadable=unreadable).attribution.unlaunched
    assert (unlaunched["default"], unlaunched["other"].cpu_request_millis) == (None, 4000)


def test_the_version_label_of_the_pods_overrides_the_crs_version():
    cr = application(executor={"instances": 1, "memory": "2Gi"})
    census = census_of([cr, driver(labels={"spark-version": "4.3.0"})])
    assert census.attribution.unlaunched["default"].memory_request_bytes == 2432 * 2**20
