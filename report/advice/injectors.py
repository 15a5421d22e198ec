"""The webhooks that add a sidecar to pods. Such a sidecar is not in the pod template, and annotations size it."""

from collections.abc import Mapping
from typing import NamedTuple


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
}


def find_injector(container: str, annotations: Mapping[str, str]) -> str:
    """Return the name of the injector that added a container to a pod, or an empty string."""
    for name, injector in INJECTORS.items():
        if container == injector.container and injector.marker in annotations:
            return name
    return ""
