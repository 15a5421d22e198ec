"""The `fit` command, which prints how many more of a manifest's pods fit, where, and what stops the next."""

import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Option

from report.cli.console import collect_one_cluster, exit_status, print_table
from report.cli.options import DUMP, FORMAT, with_settings
from report.cluster.dumps.files import STDIN
from report.errors import ConfigError
from report.formatting import escape_unprintable, number_text
from report.pipeline.manifests import LoadedManifest, load_manifests
from report.scheduling.state import SchedulerState
from report.settings import Settings
from report.tables.columns import build_table
from report.tables.fit import FitRow, fit_rows

_MAX_PLACEMENTS_SHOWN = 8
_POD_HELP = "A manifest, or - for standard input: a Pod, Deployment, Job or SparkApplication."


@with_settings(*DUMP, FORMAT)
def fit(settings: Settings, pod: Annotated[str, Option("--pod", metavar="FILE", help=_POD_HELP)]) -> int:
    """Print how many more of a pod fit, where, and what stops the next."""
    if pod == STDIN and STDIN in settings.from_file:
        raise ConfigError("--pod and --from-file cannot both read standard input. Give one of them a file.")
    workloads = load_manifests(pod)  # An invalid manifest should fail before the slow read of the cluster.
    state = SchedulerState(collect_one_cluster(settings))
    rows: list[FitRow] = []
    for workload in workloads:
        caveats = list(_caveats(state, workload, is_alone=len(workloads) == 1))
        rows += fit_rows(state, workload.kind, workload.manifest, notes=caveats)
    if settings.format == "table":
        sys.stdout.buffer.write(_format_rows(rows).encode())
        sys.stdout.buffer.flush()
    else:
        print_table(build_table(FitRow, rows), settings.format)
    return exit_status(complete=state.census.complete and not state.unread)


def _caveats(state: SchedulerState, workload: LoadedManifest, *, is_alone: bool) -> Iterator[str]:
    if not workload.has_namespace and state.quotas.keys() - {"default"}:
        yield "it names no namespace, so it is counted in default, without the quotas of any other"
    if not is_alone:
        yield "the other workloads in the file compete for the same room"


def _format_rows(rows: Sequence[FitRow]) -> str:
    """Return a paragraph for each row: a headline, and then the details that it has."""
    paragraphs = []
    for row in rows:
        lines = [_format_headline(row), *_format_details(row)]
        paragraphs.append("".join(f"{escape_unprintable(line)}\n" for line in lines))
    return "\n".join(paragraphs)


def _format_headline(row: FitRow) -> str:
    workload = f"{row.kind} {row.namespace}/{row.name}"
    spark_titles = {
        "application": f"{workload}, whole",
        "driver": "Its driver, alone",
        "executor": "Its executors, once it has started",
    }
    if row.kind == "SparkCluster":
        spark_titles |= {"driver": "Its master, alone", "executor": "Its workers, beside the master"}
    verb = "fits" if row.fits == 1 else "fit"
    count = "unknown how many fit" if row.fits is None else f"{row.fits:,} more {verb}"
    headline = f"{spark_titles.get(row.part, workload)}: {count}"
    verdict = {True: "enough", False: "not enough", None: "maybe enough"}[row.wanted_fit]
    return f"{headline} ({verdict} for the {row.wanted:,} wanted)" if row.wanted else headline


def _format_details(row: FitRow) -> list[str]:
    details = {
        "Each asks for": row.requests,
        "Nodes allow": number_text(row.fits_on_nodes) if row.fits_on_nodes != row.fits else None,
        "Quota allows": None if row.fits_in_quota is None else number_text(row.fits_in_quota),
        "Pods by pool": _shorten_placements(row.pools),
        "Pods by node": _shorten_placements(row.nodes),
        "Next stopped by": row.stopped_by,
        "Nodes rejected": row.reasons,
        "Scaling adds": _format_scaling(row),
        "Mind": row.caveats,
    }
    return [f"  {label:<17}{text}" for label, text in details.items() if text]


def _format_scaling(row: FitRow) -> str | None:
    if row.scaling is None or row.scaling_adds is None:
        return row.scaling
    return f"{f'at most {row.scaling_adds:,}' if row.scaling_adds else 'none'}: {row.scaling}"


def _shorten_placements(cell: str | None) -> str:
    """Return the first few `name=count` pairs of a cell, and say how many more there are."""
    placements = (cell or "").split()
    shown, hidden = " ".join(placements[:_MAX_PLACEMENTS_SHOWN]), placements[_MAX_PLACEMENTS_SHOWN:]
    return f"{shown} and {len(hidden):,} more" if hidden else shown
