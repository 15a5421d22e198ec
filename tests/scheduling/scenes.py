"""Short ways to write a cluster and ask the filters about it."""

import msgspec

from report.scheduling.fit import fit_of
from report.scheduling.manifests import PodManifest
from report.scheduling.pending import diagnose
from report.scheduling.state import SchedulerState
from tests.scheduling.random_clusters import HOST, REQUIRED
from tests.support import builders
from tests.support.readings import census_of

GIB = 2**30
NO_SCHEDULE = {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
VIRTUAL = {"type": "virtual-kubelet"}


def host(name, cpu="4", memory="16Gi", pods="110", *, labels=None, **fields):
    allocatable = {"cpu": cpu, "memory": memory, "pods": pods}
    return builders.node(name, allocatable=allocatable, labels={HOST: name, **(labels or {})}, **fields)


def bound(name, node, cpu="1", memory="0", *, labels=None, metadata=None, **fields):
    metadata = {"labels": labels or {}, **(metadata or {})}
    return builders.pod(name, node=node, requests={"cpu": cpu, "memory": memory}, metadata=metadata, **fields)


def waiting(name="new", cpu="1", memory="0", **fields):
    return bound(name, None, cpu, memory, **fields)


def nominated(node, cpu="1", *, priority=10, spec=None, **fields):
    spec = {"priority": priority, **(spec or {})}
    return waiting("nominated", cpu, spec=spec, status={"nominatedNodeName": node}, **fields)


def term(key, app="web", **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(*keys, **fields):
    rules = [term(key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields for key in keys]
    return {"topologySpreadConstraints": rules}


def pinned(*names):
    terms = [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]} for name in names
    ]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def shape_of(pod):
    manifest = msgspec.convert(pod | {"metadata": pod["metadata"] | {"uid": ""}}, PodManifest)
    return manifest.shape(namespace=manifest.metadata.namespace, priorities={})


def snapshot_of(objects, **fields):
    return SchedulerState(census_of(objects, **fields))


def fit(pod, objects, **fields):
    return fit_of(snapshot_of(objects, **fields), shape_of(pod))


def diagnoses(objects, **fields):
    return {pod.name: found for pod, found in diagnose(snapshot_of(objects, **fields)).items()}
