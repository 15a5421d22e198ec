"""`teams.csv`: what each team holds now."""

from collections import defaultdict

from report.accounting.size import total
from report.census import Census
from report.tables.columns import Row, SizeColumns, cores, size_columns
from report.tables.measured import usage_cells


class TeamRow(Row, frozen=True, kw_only=True):
    cluster: str
    team: str
    namespace_count: int
    pod_count: int
    size: SizeColumns
    pending_pod_count: int
    pending_cpu_cores: float | None
    pending_memory_bytes: int
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None


def team_rows(census: Census) -> list[TeamRow]:
    members = defaultdict(list)
    for pod in census.pods:
        if pod.state == "held" or (pod.state == "pending" and census.attribution.by_pod[pod].is_demand):
            members[census.team_of(pod)].append(pod)

    rows = []
    for team, pods in sorted(members.items()):
        held = [pod for pod in pods if pod.state == "held"]
        wanted = total(pod.size for pod in pods if pod.state == "pending")
        rows.append(
            TeamRow(
                cluster=census.cluster,
                team=team,
                namespace_count=len({pod.namespace for pod in pods}),
                pod_count=len(held),
                size=size_columns(total(pod.size for pod in held)),
                pending_pod_count=len(pods) - len(held),
                pending_cpu_cores=cores(wanted.cpu_request_millis),
                pending_memory_bytes=wanted.memory_request_bytes,
                **usage_cells(census.real_usage.of(held)),
            )
        )
    return rows
