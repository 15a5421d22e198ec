"""Admiralty: what proxies sent where, and each sent pod as one pod however many copies stand for it.

The size of the pod that an Admiralty proxy stands for, from the YAML copy in its annotation.

The copy holds environment values, so no part of it may reach a message.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from report.accounting.nodes import NodeAllocation
from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size
from report.cluster.inventory import Kind
from report.cluster.objects import PodSpec
from report.formatting import count_text, join_names
from report.notices import Notice
from report.workloads.delegates import PREFIX, is_delegate, origin_ids
from report.workloads.model import Attribution, ManagerInput, Offload, PodAttribution, replace_cached

NAME = "admiralty"
KINDS: tuple[Kind[Any], ...] = ()

SOURCE_MANIFEST = PREFIX + "sourcepod-manifest"


def examine(scene: ManagerInput) -> Attribution:
    targets = {node.name: _target(node) for node in scene.nodes if node.virtual == "admiralty"}
    claims = dict(_delegate_claims(scene))
    unsized = []
    for pod in scene.pods:
        if pod.state != "proxy":
            continue
        size = source_size(pod.pod.metadata.annotations.get(SOURCE_MANIFEST, ""))
        if size is None:
            unsized.append(f"{pod.namespace}/{pod.name}")
        offload = Offload(targets.get(pod.node, pod.node) or None, size or pod.size)
        claims[pod] = replace_cached(claims.get(pod, scene.by_pod[pod]), offload=offload)
    return Attribution(by_pod=claims, notices=[_unsized_notice(unsized)] if unsized else [])


def _target(node: NodeAllocation) -> str:
    labels = node.node.metadata.labels
    return labels.get(PREFIX + "cluster-target-name") or labels.get(PREFIX + "target-name") or node.name


def _delegate_claims(scene: ManagerInput) -> Iterator[tuple[SizedPod, PodAttribution]]:
    origins = origin_ids([pod for pod in scene.pods if is_proxy(pod.pod) or is_delegate(pod.pod)])
    proxies = {(pod.namespace, origin): pod for pod, origin in origins.items() if is_proxy(pod.pod)}
    families = defaultdict(list)
    for pod, origin_id in origins.items():
        if is_delegate(pod.pod):
            families[pod.namespace, origin_id].append(pod)
    for origin, family in families.items():
        proxy = proxies.get(origin)  # Listed where a cluster targets itself.
        demand = _the_demand(family, proxy)
        for pod in family:
            workload = scene.by_pod[proxy or pod].workload
            is_demand = pod.state != "pending" or pod is demand
            yield pod, replace_cached(scene.by_pod[pod], workload=workload, is_demand=is_demand)


def _the_demand(family: Sequence[SizedPod], proxy: SizedPod | None) -> SizedPod | None:
    """Of the candidates for one pod, only one will run; none, once the pod has its place elsewhere."""
    if any(pod.node for pod in family) or (proxy and proxy.pod.status.phase not in ("", "Pending")):
        return None
    return next((pod for pod in family if pod.state == "pending"), None)


def _unsized_notice(names: Sequence[str]) -> Notice:
    return Notice(
        "warning",
        "proxy_manifest_unreadable",
        f"The annotation {SOURCE_MANIFEST} is missing or unreadable on "
        f"{count_text(len(names), 'Admiralty proxy pod')} ({join_names(names)}). The proxy's own requests "
        "stand in for it, which is right unless a webhook has changed them.",
    )


# libyaml's composer recurses without a limit, and each level of nesting on one line takes one of these.
_OPENERS = ("[", "{", "- ", "? ")
MAX_OPENERS = 5000
MAX_VALUES = 5000  # Aliases can make a short text stand for millions.

_AMOUNTS: dict[str, Any] = {"requests": {"*": {}}, "limits": {"*": {}}}
_CONTAINER = {"restartPolicy": {}, "resources": _AMOUNTS}
_WANTED = {
    "spec": {
        "containers": _CONTAINER,
        "initContainers": _CONTAINER,
        "resources": _AMOUNTS,
        "overhead": {"*": {}},
    }
}


class _Manifest(msgspec.Struct):
    spec: PodSpec


def source_size(manifest: str) -> Size | None:
    """None if the text is no pod. Picking the few values needed is far faster than loading all."""
    import yaml

    if sum(map(manifest.count, _OPENERS)) - manifest.count("{}") > MAX_OPENERS:
        return None
    budget = MAX_VALUES

    def pick(node: yaml.Node | None, wanted: dict[str, Any]) -> Any:
        nonlocal budget
        if (budget := budget - 1) < 0:
            raise ValueError("too many values")
        if isinstance(node, yaml.SequenceNode):
            return [pick(item, wanted) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {
                key.value: pick(value, wanted.get(key.value, {}))
                for key, value in node.value
                if isinstance(key.value, str)
                and (key.value in wanted or "*" in wanted)
                and value.value not in ("", "null", "~")
            }
        return node and node.value

    try:
        tree = yaml.compose(manifest, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        spec = msgspec.convert(pick(tree, _WANTED), _Manifest).spec
        return pod_size(spec) if spec.containers else None
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError):
        return None
