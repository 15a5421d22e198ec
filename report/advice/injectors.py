"""The webhooks that add a sidecar to pods. Such a sidecar is not in the pod template, and annotations size it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from report.cluster.objects import Pod


class Injector(NamedTuple):
    """A webhook's sidecar. The other fields are annotations, of which `marker` shows that a pod was injected."""

    container: str
    marker: str
    cpu_request: str
    memory_request: str
    cpu_limit: str
    memory_limit: str


INJECTORS = {
    "istio": Injector(
        container="istio-proxy",
        marker="sidecar.istio.io/status",
        cpu_request="sidecar.istio.io/proxyCPU",
        memory_request="sidecar.istio.io/proxyMemory",
        cpu_limit="sidecar.istio.io/proxyCPULimit",
        memory_limit="sidecar.istio.io/proxyMemoryLimit",
    ),
    "linkerd": Injector(
        container="linkerd-proxy",
        marker="linkerd.io/proxy-version",
        cpu_request="config.linkerd.io/proxy-cpu-request",
        memory_request="config.linkerd.io/proxy-memory-request",
        cpu_limit="config.linkerd.io/proxy-cpu-limit",
        memory_limit="config.linkerd.io/proxy-memory-limit",
    ),
    "dapr": Injector(
        container="daprd",
        marker="dapr.io/enabled",
        cpu_request="dapr.io/sidecar-cpu-request",
        memory_request="dapr.io/sidecar-memory-request",
        cpu_limit="dapr.io/sidecar-cpu-limit",
        memory_limit="dapr.io/sidecar-memory-limit",
    ),
    "vault": Injector(
        container="vault-agent",
        marker="vault.hashicorp.com/agent-inject-status",
        cpu_request="vault.hashicorp.com/agent-requests-cpu",
        memory_request="vault.hashicorp.com/agent-requests-mem",
        cpu_limit="vault.hashicorp.com/agent-limits-cpu",
        memory_limit="vault.hashicorp.com/agent-limits-mem",
    ),
    "consul": Injector(
        container="consul-dataplane",
        marker="consul.hashicorp.com/connect-inject-status",
        cpu_request="consul.hashicorp.com/sidecar-proxy-cpu-request",
        memory_request="consul.hashicorp.com/sidecar-proxy-memory-request",
        cpu_limit="consul.hashicorp.com/sidecar-proxy-cpu-limit",
        memory_limit="consul.hashicorp.com/sidecar-proxy-memory-limit",
    ),
}
# The keys with these prefixes are about a sidecar that is known, or about a webhook that adds none.
_EXPLAINED_PREFIXES = (
    *(injector.marker.partition("/")[0] for injector in INJECTORS.values()),
    "instrumentation.opentelemetry.io",
)
_INJECTION_KEY = re.compile("inject|gke-gcsfuse/volumes", re.IGNORECASE)
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def find_injector(container: str, annotations: Mapping[str, str]) -> str:
    """Return the name of the injector that added a container to a pod, or an empty string."""
    for name, injector in INJECTORS.items():
        if container == injector.container and injector.marker in annotations:
            return name
    return ""


def may_be_injected(container: str, pod: Pod) -> bool:
    """Return whether an unknown webhook may have added a container. The API server would refuse to patch it.

    A pod does not say which of its containers are in its template. But nearly every such webhook has a label or
    an annotation with `inject` in its key, and then only the main container is sure to be.
    """
    annotations = pod.metadata.annotations
    main = annotations.get(_DEFAULT_CONTAINER) or next((first.name for first in pod.spec.containers), "")
    if container == main or find_injector(container, annotations):
        return False
    return any(
        _INJECTION_KEY.search(key)
        and not key.startswith(_EXPLAINED_PREFIXES)
        and value not in ("false", "disabled")
        for key, value in (pod.metadata.labels | annotations).items()
    )
