"""`offloaded.csv`: what Admiralty has sent to other clusters, or is about to. None of it is usage here."""

from collections import defaultdict

from report.accounting.size import total
from report.census import Census
from report.tables.columns import Row, SizeColumns, size_columns


class OffloadedRow(Row, frozen=True, kw_only=True):
    cluster: str
    target: str | None  # None while no target has been chosen.
    namespace: str
    state: str  # `scheduled` or `waiting`.
    pod_count: int
    size: SizeColumns


def offloaded_rows(census: Census) -> list[OffloadedRow]:
    sizes = defaultdict(list)
    for pod in census.pods:
        if pod.state == "proxy" and (offload := census.attribution.by_pod[pod].offload):
            sizes[offload.target or "", pod.namespace].append(offload.size)
    return [
        OffloadedRow(
            cluster=census.cluster,
            target=target or None,
            namespace=namespace,
            state="scheduled" if target else "waiting",
            pod_count=len(sent),
            size=size_columns(total(sent)),
        )
        for (target, namespace), sent in sorted(sizes.items())
    ]
