"""The `recommend` command, which prints the requests to change and what that saves."""

import sys
from typing import Annotated, Literal

from typer import Option

from report.cli.console import print_table
from report.cli.options import ADVICE_AT, with_settings
from report.formatting import join_names
from report.logs import log
from report.settings import Settings
from report.tables.advice import Patch, PoolAdviceRow, RecommendationRow, rank_by_saving
from report.tables.columns import build_table

_HEADINGS = {
    "namespace": "NAMESPACE",
    "workload": "WORKLOAD",
    "role": "ROLE",
    "container": "CONTAINER",
    "cpu_request_cores": "CORES",
    "recommended_cpu_cores": "ADVISED",
    "memory_request_bytes": "MEMORY",
    "recommended_memory_bytes": "ADVISED",
    "worthwhile": "WORTHWHILE",
    "monthly_saving": "SAVES A MONTH",
    "reason": "WHY",
}
_POOL_HEADINGS = {
    "pool": "POOL",
    "idle_cost": "IDLE COST",
    "peak_node_count": "NODES",
    "needed_node_count": "NEEDED",
    "monthly_node_saving": "SAVES A MONTH",
    "needed_node_count_after_advice": "AFTER ADVICE",
    "monthly_node_saving_after_advice": "SAVES A MONTH",
    "reason": "WHY",
}
_POOL_INTRODUCTION = (
    "\nOnly nodes that go lower the bill. Their saving is the same money as above, so do not add it.\n"
    "The idle cost and the nodes at the peak are those of the last two weeks.\n"
)


@with_settings(ADVICE_AT)
def recommend(
    settings: Settings,
    team: Annotated[str | None, Option(metavar="NAME", help="Only this team's workloads.")] = None,
    namespace: Annotated[str | None, Option(metavar="NAME", help="Only this namespace's workloads.")] = None,
    output_format: Annotated[
        Literal["table", "csv", "json", "yaml"] | None,
        Option("--format", help="yaml prints patches. Default: table"),
    ] = None,
) -> int:
    """Print the requests and Spark sizes to change, from history, ranked by saving."""
    from report.pipeline.recommend import load_advice

    def is_wanted(item: RecommendationRow | Patch) -> bool:
        return team in (None, item.team) and namespace in (None, item.namespace)

    clusters = load_advice(settings)
    every_row = [row for advice in clusters for row in advice.recommendations]
    rows = rank_by_saving(filter(is_wanted, every_row))
    if not every_row:
        log.warning("No container has been measured lately. Advice needs whole snapshots with pod metrics.")
    elif not rows:
        teams, namespaces = {row.team for row in every_row}, {row.namespace for row in every_row}
        known = f"the teams {join_names(teams, 10)} and the namespaces {join_names(namespaces, 10)}"
        log.warning("No measured container matches. There are some for %s.", known)

    chosen = output_format or settings.format
    if chosen == "yaml":
        from report.render.patches import patches_text

        patches = [patch for advice in clusters for patch in advice.patches if is_wanted(patch)]
        sys.stdout.buffer.write(patches_text(patches).encode())
        sys.stdout.buffer.flush()
        return 0
    cluster_heading = {"cluster": "CLUSTER"} if len(clusters) > 1 else {}
    print_table(build_table(RecommendationRow, rows), chosen, cluster_heading | _HEADINGS)
    pools = [pool for advice in clusters for pool in advice.pools]
    currencies = {pool.currency for pool in pools if pool.currency}
    if chosen == "table" and currencies:
        print(f"\nMoney is in {join_names(currencies)}.", flush=True)
    if chosen == "table" and pools and team is None and namespace is None:
        print(_POOL_INTRODUCTION, flush=True)
        print_table(build_table(PoolAdviceRow, pools), chosen, cluster_heading | _POOL_HEADINGS)
    return 0
