"""Short ways to write nodes, pods and their rules, and to run the filters on them."""

import msgspec

from report.scheduling.fit import fit_pod
from report.scheduling.manifests import PodManifest
from report.scheduling.pending import diagnose_pending_pods
from report.scheduling.state import SchedulerState
from tests.scheduling.random_clusters import HOST, REQUIRED
from tests.support import builders
from tests.support.inventories import census_of

GIB = 2**30
NO_SCHEDULE = {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
VIRTUAL = {"type": "virtual-kubelet"}


def host(name, cpu="4", memory="16Gi", pods="110", *, labels=None, **fields):
    """Build a node that has a hostname label."""
    allocatable = {"cpu": cpu, "memory": memory, "pods": pods}
    return builders.node(name, allocatable=allocatable, labels={HOST: name, **(labels or {})}, **fields)


def bound(name, node, cpu="1", memory="0", *, labels=None, metadata=None, **fields):
    """Build a pod that is bound to a node."""
    metadata = {"labels": labels or {}, **(metadata or {})}
    return builders.pod(name, node=node, requests={"cpu": cpu, "memory": memory}, metadata=metadata, **fields)


def waiting(name="new", cpu="1", memory="0", **fields):
    """Build a pending pod."""
    return bound(name, None, cpu, memory, **fields)


def nominated(node, cpu="1", *, priority=10, spec=None, **fields):
    spec = {"priority": priority, **(spec or {})}
    return waiting("nominated", cpu, spec=spec, status={"nominatedNodeName": node}, **fields)


def term(key, app="web", **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    """Build a pod spec with these affinity terms."""
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def apart(*terms):
    """Build a pod spec with these anti-affinity terms."""
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(*keys, **fields):
    rules = [term(key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields for key in keys]
    return {"topologySpreadConstraints": rules}


def pinned(*names):
    """Build a pod spec that names its nodes, as a DaemonSet's pod does."""
    terms = [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]} for name in names
    ]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def build_shape(pod):
    """Read a pod as `fit` reads a manifest, with the API server's defaults applied."""
    manifest = msgspec.convert(pod | {"metadata": pod["metadata"] | {"uid": ""}}, PodManifest)
    return manifest.shape(namespace=manifest.metadata.namespace, priorities={})


def build_state(objects, **fields):
    return SchedulerState(census_of(objects, **fields))


def fit(pod, objects, **fields):
    return fit_pod(build_state(objects, **fields), build_shape(pod))


def diagnoses(objects, **fields):
    return {
        pod.name: diagnosis
        for pod, diagnosis in diagnose_pending_pods(build_state(objects, **fields)).items()
    }
