"""The Admiralty manager, which records where proxies sent their pods and counts each such pod once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from report.accounting.nodes import NodeAllocation
from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size
from report.cluster.objects import PodSpec
from report.formatting import count_text, join_names
from report.notices import Notice
from report.workloads.delegates import ADMIRALTY_PREFIX, is_delegate, origin_ids
from report.workloads.model import Attribution, Manager, ManagerInput, Offload, PodAttribution, replace_cached

# A YAML copy of the original pod. It holds environment values, so no part of it may reach a message.
_MANIFEST_ANNOTATION = ADMIRALTY_PREFIX + "sourcepod-manifest"
_TARGET_LABELS = (ADMIRALTY_PREFIX + "cluster-target-name", ADMIRALTY_PREFIX + "target-name")

# libyaml's composer recurses without a limit, and each level of nesting on one line needs one of these.
_NESTING_TOKENS = ("[", "{", "- ", "? ")
MAX_NESTING_TOKENS = 5000
MAX_VALUES = 5000  # Aliases can make a short text expand to millions of values.

# The fields of a manifest that decide its size. "*" matches any key.
_RESOURCES: dict[str, Any] = {"requests": {"*": {}}, "limits": {"*": {}}}
_CONTAINER = {"restartPolicy": {}, "resources": _RESOURCES}
_SPEC = {
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "resources": _RESOURCES,
    "overhead": {"*": {}},
}


class _SourceManifest(msgspec.Struct):
    spec: PodSpec


def attribute(inputs: ManagerInput) -> Attribution:
    """Give each proxy its target and its original size, and each delegate its proxy's workload."""
    targets = {node.name: _target_name(node) for node in inputs.nodes if node.virtual == "admiralty"}
    by_pod = dict(_attribute_delegates(inputs))
    unsized = []
    for pod in inputs.pods:
        if pod.state != "proxy":
            continue
        size = _manifest_size(pod.pod.metadata.annotations.get(_MANIFEST_ANNOTATION, ""))
        if size is None:
            unsized.append(f"{pod.namespace}/{pod.name}")
        offload = Offload(targets.get(pod.node, pod.node) or None, size or pod.size)
        by_pod[pod] = replace_cached(by_pod.get(pod, inputs.by_pod[pod]), offload=offload)
    return Attribution(by_pod=by_pod, notices=[_unsized_notice(unsized)] if unsized else [])


ADMIRALTY = Manager(name="admiralty", attribute=attribute, kinds=(), declares_intent=False)


def _target_name(node: NodeAllocation) -> str:
    return next(filter(None, map(node.node.metadata.labels.get, _TARGET_LABELS)), node.name)


def _attribute_delegates(inputs: ManagerInput) -> Iterator[tuple[SizedPod, PodAttribution]]:
    origins = origin_ids([pod for pod in inputs.pods if is_proxy(pod.pod) or is_delegate(pod.pod)])
    proxies = {(pod.namespace, origin): pod for pod, origin in origins.items() if is_proxy(pod.pod)}
    delegates_by_origin = defaultdict(list)
    for pod, origin in origins.items():
        if is_delegate(pod.pod):
            delegates_by_origin[pod.namespace, origin].append(pod)
    for key, delegates in delegates_by_origin.items():
        proxy = proxies.get(key)  # The proxy is listed only if the cluster targets itself.
        counted = _counted_candidate(delegates, proxy)
        for pod in delegates:
            named = inputs.by_pod[proxy or pod]
            is_demand = pod.state != "pending" or pod is counted
            yield (
                pod,
                replace_cached(
                    inputs.by_pod[pod], workload=named.workload, former=named.former, is_demand=is_demand
                ),
            )


def _counted_candidate(delegates: Sequence[SizedPod], proxy: SizedPod | None) -> SizedPod | None:
    """Pick the one candidate that counts as pending demand. None does once the pod has been placed."""
    if any(pod.node for pod in delegates) or (proxy and proxy.pod.status.phase not in ("", "Pending")):
        return None
    return next((pod for pod in delegates if pod.state == "pending"), None)


def _manifest_size(manifest: str) -> Size | None:
    """Return the size of the pod in a YAML manifest, or None if the text is not a valid pod."""
    import yaml  # It is slow to import, and most clusters have no proxies.

    if sum(map(manifest.count, _NESTING_TOKENS)) - manifest.count("{}") > MAX_NESTING_TOKENS:
        return None
    value_count = 0

    def extract(node: yaml.Node | None, fields: dict[str, Any]) -> Any:
        """Convert only the given fields, which is far faster than loading the document."""
        nonlocal value_count
        value_count += 1
        if value_count > MAX_VALUES:
            raise ValueError("too many values")
        if isinstance(node, yaml.SequenceNode):
            return [extract(item, fields) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {
                key.value: extract(value, fields.get(key.value, {}))
                for key, value in node.value
                if isinstance(key.value, str)
                and (key.value in fields or "*" in fields)
                and value.value not in ("", "null", "~")
            }
        return node and node.value

    try:
        tree = yaml.compose(manifest, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        spec = msgspec.convert(extract(tree, {"spec": _SPEC}), _SourceManifest).spec
        return pod_size(spec) if spec.containers else None
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError):
        return None


def _unsized_notice(names: Sequence[str]) -> Notice:
    message = (
        f"The annotation {_MANIFEST_ANNOTATION} is missing or unreadable on "
        f"{count_text(len(names), 'Admiralty proxy pod')} ({join_names(names)}). The proxy's own requests "
        "are used instead, which is correct unless a webhook has changed them."
    )
    return Notice("warning", "proxy_manifest_unreadable", message)
