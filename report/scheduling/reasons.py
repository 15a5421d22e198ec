"""The wording of results: kube-scheduler 1.34's reasons for rejecting a node, and amounts of resources."""

from report.accounting.size import Size
from report.formatting import bytes_text, count_text, number_text

NOT_PINNED = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
UNSCHEDULABLE = "node(s) were unschedulable"
NODE_NAME = "node(s) didn't match the requested node name"
TAINT = "node(s) had untolerated taint(s)"
NODE_AFFINITY = "node(s) didn't match Pod's node affinity/selector"
PORTS = "node(s) didn't have free ports for the requested pod ports"
SPREAD = "node(s) didn't match pod topology spread constraints"
SPREAD_LABEL = f"{SPREAD} (missing required label)"
POD_AFFINITY = "node(s) didn't match pod affinity rules"
POD_ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
EXISTING_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"


def insufficient(resource: str) -> str:
    """Return the scheduler's reason for a node that has too little of a resource."""
    return "Too many pods" if resource == "pods" else f"Insufficient {resource}"


def format_bare_amount(resource: str, amount: int) -> str:
    """Format an amount without the resource's name: `3.5`, `8 GiB`."""
    if resource == "cpu":
        return number_text(amount / 1000)
    return bytes_text(amount) if _is_bytes(resource) else f"{amount:,}"


def format_amount(resource: str, amount: int) -> str:
    """Format an amount with the resource's name: `3.5 cores`, `8 GiB of memory`, `2 nvidia.com/gpu`."""
    if resource == "pods":
        return count_text(amount, "pod slot")
    number = format_bare_amount(resource, amount)
    if resource == "cpu":
        return f"{number} {'core' if amount == 1000 else 'cores'}"
    return f"{number} of {resource}" if _is_bytes(resource) else f"{number} {resource}"


def format_requests(size: Size) -> str:
    """List what a pod requests: `0.5 cores, 1 GiB of memory`."""
    requests = size.requests.items()
    amounts = [format_amount(name, amount) for name, amount in requests if amount and name != "pods"]
    return ", ".join(amounts) or "nothing"


def _is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
