"""Whether a Spark driver and its initial executors fit together."""

import pytest

from report.scheduling.spark_fit import SparkShapes, fit_application
from tests.scheduling.objects import CLAIM, apart, build_shape, build_state, host, near, term, waiting
from tests.scheduling.random_clusters import HOST
from tests.support.builders import quota


def fit(objects, *, driver="1", executor="2", executors=2, spec=None, **fields):
    application = SparkShapes(
        driver=driver and build_shape(waiting(cpu=driver, labels={"app": "driver"})),
        executor=build_shape(waiting(cpu=executor, spec=spec)),
        initial_executors=executors,
    )
    return fit_application(build_state(objects, **fields), application)


# Each case has the nodes' cores, the application, its copies, and the executors that fit beside one driver.
RULES = {
    "each part fits alone but not together": ("4", {}, 0, 1),
    "an exact fit": ("5", {}, 1, 2),
    "the driver takes the remainder": ("45", {"executors": 4}, 1, 4),
    "several applications": ("555", {}, 3, 6),
    "drivers share what one executor would take": ("444", {}, 2, 5),
    "no driver fits": ("22", {"driver": "3"}, 0, 2),
    "client mode has no driver": ("44", {"driver": None}, 2, 4),
    "no initial executors": ("3", {"executors": 0}, 3, 1),
    "executors that avoid their driver": ("8", {"spec": apart(term(HOST, "driver"))}, 0, 0),
    "executors that follow their driver": ("35", {"spec": near(term(HOST, "driver"))}, 1, 2),
}


@pytest.mark.parametrize(("cores", "application", "copies", "executors"), RULES.values(), ids=RULES)
def test_an_application_fits_only_with_its_driver_and_all_initial_executors(
    cores, application, copies, executors
):
    result = fit([host(f"n{number}", cpu) for number, cpu in enumerate(cores)], **application)
    assert (result.application.copies, result.executor.copies) == (copies, executors)
    pods_in_each = application.get("executors", 2) + (result.driver is not None)
    assert sum(result.application.nodes.per_node.values()) == copies * pods_in_each


def test_the_explanation_says_how_many_executors_have_room():
    assert fit([host("a")]).application.stopped_by == (
        "there is room for 1 of its 2 executors, and then node a has 1 core free; each executor needs 2"
    )


def test_a_fit_that_depends_on_the_drivers_node_says_so():
    overall = fit([host("big", "4"), host("small", "1")]).application
    assert (overall.copies, overall.exact, overall.has_room_for(1)) == (1, False, None)
    assert "the scheduler may choose big, which leaves room for 1 executor" in overall.caveats[0]
    assert fit([host("big", "5"), host("small", "1")]).application.exact


@pytest.mark.parametrize(("hard", "copies", "executors"), [("4", 0, 1), ("5", 1, 2)])
def test_the_driver_and_its_executors_share_the_quota(hard, copies, executors):
    result = fit([host("a", "64"), quota("q", hard={"cpu": hard}, used={"cpu": "0"})])
    assert (result.application.copies, result.executor.copies) == (copies, executors)
    assert result.application.stopped_by.startswith("quota q")


def test_an_executors_volume_claim_makes_the_applications_count_unknown():
    overall = fit([host("a", "5")], spec=CLAIM).application
    assert (overall.copies, overall.checked_copies) == (None, 1)


def test_without_nodes_every_part_is_unknown():
    result = fit([], unread=["nodes"])
    assert (result.application.copies, result.driver.copies, result.executor.copies) == (None, None, None)


def test_an_executors_rule_that_needs_the_labels_of_its_drivers_namespace_is_unknown():
    result = fit(
        [host("a", "8")], spec=apart(term(HOST, "driver", namespaceSelector={"matchLabels": {"a": "b"}}))
    )
    assert (result.application.copies, result.driver.copies, result.executor.copies) == (None, 8, None)
    assert "labels of namespace default" in result.application.stopped_by


@pytest.mark.parametrize("driver", ["0", None])
def test_executors_that_stay_together_may_start_on_too_small_a_node(driver):
    executor = build_shape(waiting(cpu="2", labels={"app": "web"}, spec=near(term(HOST))))
    application = SparkShapes(
        driver=driver and build_shape(waiting(cpu=driver)), executor=executor, initial_executors=2
    )
    overall = fit_application(build_state([host("big"), host("small", "2")]), application).application
    assert (overall.copies, overall.has_room_for(1)) == (1, None)
