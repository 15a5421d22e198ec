"""Admiralty: what proxies sent where, and each sent pod as one pod however many copies stand for it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod, is_proxy
from report.cluster.reading import Kind
from report.notices import Notice
from report.units import count_text, join_names
from report.workloads.delegates import PREFIX, is_delegate, origin_ids
from report.workloads.manager import ManagerInput, replace_cached
from report.workloads.model import Attribution, Offload, PodAttribution
from report.workloads.source_manifest import source_size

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
