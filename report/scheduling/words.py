"""Amounts, sizes and places as the explanations name them."""

from report.accounting.nodes import NodeAllocation
from report.accounting.size import Size
from report.scheduling.shape import needs_of
from report.units import bytes_text, count_text, number_text


def number_of(resource: str, amount: int) -> str:
    """Without the resource's name: `3.5`, `8 GiB`."""
    if resource == "cpu":
        return number_text(amount / 1000)
    return bytes_text(amount) if _is_bytes(resource) else f"{amount:,}"


def amount_text(resource: str, amount: int) -> str:
    """`3.5 cores`, `8 GiB of memory`, `2 nvidia.com/gpu`."""
    if resource == "pods":
        return count_text(amount, "pod slot")
    if resource == "cpu":
        return f"{number_of(resource, amount)} {'core' if amount == 1000 else 'cores'}"
    return f"{number_of(resource, amount)} {'of ' if _is_bytes(resource) else ''}{resource}"


def requests_text(size: Size) -> str:
    asked = [
        amount_text(resource, amount) for resource, amount in needs_of(size).items() if resource != "pods"
    ]
    return ", ".join(asked) or "nothing"


def place_text(node: NodeAllocation) -> str:
    return f"pool {node.pool}" if node.pool else f"node {node.name}"


def _is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
