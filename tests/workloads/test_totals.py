"""In random mixes of everything that the managers recognise, no pod is lost and none counts twice."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from report.tables.snapshot.admiralty import offloaded_rows
from report.tables.snapshot.namespaces import namespace_rows
from report.tables.snapshot.nodes import node_rows
from report.tables.snapshot.pods import pod_rows, queue_rows, workload_rows
from report.tables.snapshot.spark import spark_rows
from report.workloads.spark.states import KNOWN
from tests.support.builders import node
from tests.support.inventories import census_of
from tests.workloads import objects

pytestmark = pytest.mark.slow

NODES = [
    node("node-a"),
    node("fargate-1", labels={"eks.amazonaws.com/compute-type": "fargate"}),
    node("burst", labels={"type": "virtual-kubelet"}),
    objects.virtual_node("east"),
    objects.virtual_node("self"),
]
NAMESPACES = st.sampled_from(["a", "b"])
NAMES = st.sampled_from(["etl", "etl-k3j9x0aa", "sql"])
ROUTES = ("local", "yunikorn", "sent", "received", "self", "waiting")
NO_OPERATOR = {objects.OPERATOR + "app-name": None, objects.OPERATOR + "submission-id": None}
POD_BUILDERS = (
    lambda name, run, **fields: objects.driver(name, run=run, **fields),
    lambda name, run, **fields: objects.executor(1, name, run=run, **fields),
    lambda name, run, **fields: objects.executor(1, name, run=run, labels=NO_OPERATOR, **fields),
    lambda name, run, **fields: objects.executor(
        1, name, labels={objects.OPERATOR + "connect-name": name}, **fields
    ),
    lambda name, run, **fields: objects.placeholder(1, f"spark-{name}-{run}", **fields),
    lambda name, run, **fields: objects.labelled(
        name, {"queue": run}, owners=[objects.owner("Job", name)], **fields
    ),
    lambda name, run, **fields: objects.labelled(name, {}, **fields),
)
PODS = st.fixed_dictionaries(
    {
        "builder": st.sampled_from(POD_BUILDERS),
        "name": NAMES,
        "run": st.sampled_from("12"),
        "namespace": NAMESPACES,
        "node": st.sampled_from(["node-a", "fargate-1", "burst", "unlisted", None]),
        "finished": st.sampled_from([False, False, False, True]),
        "cores": st.integers(1, 64),
        "route": st.sampled_from(ROUTES),
    }
)
CRS = st.dictionaries(st.tuples(NAMESPACES, NAMES), st.tuples(st.sampled_from(KNOWN), st.sampled_from("12")))


def build_objects(number, plan):
    """Return the objects that stand for one pod, and where its cores count: held, pending or sent."""
    fields = {"namespace": plan["namespace"], "node": plan["node"], "requests": {"cpu": str(plan["cores"])}}
    source = plan["builder"](
        plan["name"], plan["run"], phase="Failed" if plan["finished"] else None, **fields
    )
    source["metadata"] |= {"name": f"{source['metadata']['name']}-{number}", "uid": f"uid-{number}"}
    here = {"held" if plan["node"] else "pending"}
    candidates = [objects.delegate(source, suffix, node=None) for suffix in "ab"]
    return {
        "local": ([source], set() if plan["finished"] else here),
        "yunikorn": ([objects.under_yunikorn(source)], set() if plan["finished"] else here),
        "sent": ([objects.proxy(source)], {"sent"}),
        "received": ([objects.delegate(source, node=plan["node"]), *candidates], here),
        "self": ([objects.proxy(source, "self"), objects.delegate(source)], {"held", "sent"}),
        "waiting": ([objects.proxy(source, None), *candidates], {"pending", "sent"}),
    }[plan["route"]]


def cores(rows):
    return sum(row.size.cpu_request_cores or 0 for row in rows)


@settings(max_examples=150, deadline=None)
@given(st.lists(PODS, max_size=15), CRS, st.integers())
def test_namespaces_workloads_and_nodes_add_up_to_the_same(plans, crs, seed):
    connect = objects.connect() | {"metadata": {"name": "sql", "namespace": "a"}}
    manifests, expected = [*NODES, objects.schedule(), connect], {}
    for (namespace, name), (state, run) in crs.items():
        manifests.append(objects.application(name, state, run=run, metadata={"namespace": namespace}))
    for number, plan in enumerate(plans):
        pod_objects, places = build_objects(number, plan)
        manifests += pod_objects
        expected |= {place: expected.get(place, 0) + plan["cores"] for place in places}
    census = census_of(manifests)
    namespaces, workloads, pods = namespace_rows(census), workload_rows(census), pod_rows(census)
    held = [row for row in pods if row.state == "held"]
    unlisted = [row for row in held if not row.node_listed]

    assert census.complete
    assert (
        cores(namespaces)
        == cores(workloads)
        == cores(node_rows(census)) + cores(unlisted)
        == expected.get("held", 0)
    )
    for rows in (namespaces, workloads):
        assert sum(row.pending_cpu_cores for row in rows) == expected.get("pending", 0)
    assert cores(offloaded_rows(census)) == expected.get("sent", 0)

    assert set(census.attribution.by_pod) == set(census.pods)
    assert sum(row.pod_count for row in workloads) == len(held)
    assert len({(row.namespace, row.workload_kind, row.workload) for row in workloads}) == len(workloads)
    assert cores(spark_rows(census)) == cores(row for row in held if row.role)
    assert sum(row.pod_count for row in queue_rows(census)) == sum(
        pod.state == "held" and pod.pod.spec.scheduler_name == "yunikorn" for pod in census.pods
    )
    keys = [run.key for run in census.attribution.runs]
    assert len(set(keys)) == len(keys)
    assert {attribution.run for attribution in census.attribution.by_pod.values()} <= {None, *keys}

    random.Random(seed).shuffle(manifests)
    shuffled = census_of(manifests)
    assert (workload_rows(shuffled), spark_rows(shuffled)) == (workloads, spark_rows(census))
