import pytest

from tests.support.builders import minutes, stamp
from tests.support.inventories import census_of
from tests.workloads.objects import (
    application,
    driver,
    driver_with_ended_spark,
    executor,
    notice_codes,
    proxy,
    schedule,
)


def completed(ended):
    return application(state="COMPLETED", status={"terminationTime": stamp(minutes(ended))})


IDLE = application(instances=None, dynamicAllocation={"enabled": True})
PROBLEMS = {
    "a healthy run": ([application(), driver(), executor(1)], None),
    "a sidecar outlives Spark": (
        [completed(-9), driver_with_ended_spark(minutes(-9))],
        "finished_holds_pods",
    ),
    "executors outlive the driver": ([completed(-9), executor(1)], "finished_holds_pods"),
    "executors get a minute to stop": ([completed(-0.5), executor(1)], None),
    "executors get their grace period": (
        [completed(-9), executor(1, metadata={"deletionTimestamp": stamp(minutes(1))})],
        None,
    ),
    "a finished pod holds nothing": ([completed(-9), driver(finished=minutes(-9))], None),
    "no executor was made": ([application(), driver()], "driver_without_executors"),
    "all executors wait": ([IDLE, driver(), executor(1, node=None)], "driver_without_executors"),
    "a dynamic application may idle": ([IDLE, driver()], None),
    "executors run elsewhere": ([application(), driver(), proxy(executor(1))], None),
    "a young driver": ([application(), driver(status={"startTime": stamp(minutes(-1))})], None),
    "the CR is gone": ([driver(), executor(1)], "orphaned"),
    "a refused spec": ([application(state=None, driver={"memory": "1.5g"})], "refused_spec"),
    "a refused spec in a schedule": ([schedule(template={"driver": {"memory": "1.5g"}})], "refused_spec"),
    "a heap that stops the driver": ([application(state=None, driver={"memory": "2048"})], "fatal_setting"),
    "a schedule that never fires": ([schedule(cron="soon")], "invalid_schedule"),
}


@pytest.mark.parametrize(("objects", "code"), PROBLEMS.values(), ids=PROBLEMS)
def test_each_problem_raises_its_warning_and_leaves_the_snapshot_complete(objects, code):
    census = census_of(objects)
    assert notice_codes(census) == ([f"spark_{code}"] if code else [])
    assert census.complete


@pytest.mark.parametrize("listing", [{"whole": False}, {"unread": ("sparkapplications",)}])
def test_pods_are_not_orphaned_if_their_cr_may_exist_unlisted(listing):
    assert notice_codes(census_of([driver(), executor(1)], **listing)) == []


def test_many_applications_make_one_warning():
    objects = [application(f"etl-{number}", None, driver={"memory": "1.5g"}) for number in range(50)]
    (notice,) = census_of(objects).attribution.notices
    assert notice.level == "warning"
    assert (
        "50 Spark applications (default/etl-0, default/etl-1, default/etl-10 and 47 more)" in notice.message
    )
