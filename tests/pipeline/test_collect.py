"""Collecting a fleet from a real API server."""

import threading
import time
import weakref

from report.errors import ClusterError
from report.pipeline.collect import start_collection
from report.pipeline.plan import build_plan
from report.settings.load import load_settings
from tests.servers.faulty_proxy import faulty_proxy, silent


def fleet(kubeconfig, names, *, at_once, progress=None, deadline=None):
    entries = [{"name": name, "kubeconfig": kubeconfig} for name in names]
    plan = build_plan(
        load_settings({"clusters": entries, "clusters_at_once": at_once, "timeout": "1h"}), "run"
    )
    return start_collection(plan.sources, plan.fleet, progress=progress, deadline=deadline)


def test_clusters_are_collected_together_and_only_so_many_are_in_memory(apiserver):
    together, started, handled, counts = threading.Barrier(2, timeout=60), set(), [], []

    def meet(resource, _count):
        if (name := resource.split()[-1]) not in started:
            started.add(name)
            counts.append(len(started) - sum(census() is None for census in handled))
            together.wait()

    collection = fleet(apiserver.kubeconfig, "abcdef", at_once=2, progress=meet)
    collection.for_each(lambda _source, census: handled.append(weakref.ref(census)))
    assert (len(handled), max(counts)) == (6, 2)


def test_a_stale_cluster_gets_only_part_of_the_time(apiserver):
    ended = []
    with faulty_proxy(apiserver) as proxy:
        proxy.inject("/", silent)
        collection = fleet(proxy.kubeconfig, ["stale", "usual"], at_once=2, deadline=time.monotonic() + 4)
        collection.for_each(lambda source, error: ended.append((source.name, type(error))), stale={"stale"})
    # The usual one starts first, so with equal time it would also give up first.
    assert ended == [("stale", ClusterError), ("usual", ClusterError)]


def test_an_unexpected_error_is_named_by_its_type_alone(apiserver):
    def fail(*_):
        raise KeyError("a secret")

    errors = []
    fleet(apiserver.kubeconfig, "a", at_once=1, progress=fail).for_each(
        lambda _, error: errors.append(str(error))
    )
    assert ["unexpected KeyError" in error and "a secret" not in error for error in errors] == [True]
