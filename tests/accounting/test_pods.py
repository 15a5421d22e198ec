import msgspec
import pytest

from report.accounting.periods import as_seconds
from report.accounting.pods import binding_time, finish_time
from report.cluster.objects import Pod
from tests.support.builders import minutes, pod, stamp


def at(minute):
    return stamp(minutes(minute))


def ended(name, time):
    return {"name": name, "state": {"terminated": {"finishedAt": time}}}


def condition(kind, status, minute):
    return {"type": kind, "status": status, "lastTransitionTime": at(minute)}


def minute_by(rule, status):
    seconds = rule(msgspec.convert(pod("a", metadata={"creationTimestamp": at(0)}, status=status), Pod))
    return seconds and (seconds - as_seconds(minutes(0))) / 60


STARTS = {
    "the binding comes first": (
        {"conditions": [condition("PodScheduled", "True", 3)], "startTime": at(4)},
        3,
    ),
    "a failed attempt is no binding": (
        {"conditions": [condition("PodScheduled", "False", 1)], "startTime": at(4)},
        4,
    ),
    "a pod made on its node was bound when made": ({}, 0),
}
ENDS = {
    "the last container, sidecars too": (
        {"containerStatuses": [ended("a", at(5))], "initContainerStatuses": [ended("proxy", at(7))]},
        7,
    ),
    "an init container alone says nothing": (
        {"containerStatuses": [ended("a", None)], "initContainerStatuses": [ended("init", at(1))]},
        None,
    ),
    "the epoch is no time": ({"containerStatuses": [ended("a", "1970-01-01T00:00:00Z")]}, None),
    "an eviction shows in the conditions": (
        {"containerStatuses": [ended("a", None)], "conditions": [condition("DisruptionTarget", "True", 9)]},
        9,
    ),
    "a failed init container ends the pod": (
        {
            "containerStatuses": [{"name": "a", "state": {"waiting": {}}}],
            "initContainerStatuses": [{"name": "init", "state": {"terminated": {"finishedAt": at(30)}}}],
            "conditions": [condition("Ready", "False", 0)],
        },
        30,
    ),
}


@pytest.mark.parametrize(("status", "minute"), STARTS.values(), ids=STARTS)
def test_a_pod_starts_when_it_is_bound(status, minute):
    assert minute_by(binding_time, status) == minute


@pytest.mark.parametrize(("status", "minute"), ENDS.values(), ids=ENDS)
def test_a_pod_ends_with_its_last_container(status, minute):
    assert minute_by(finish_time, status) == minute
