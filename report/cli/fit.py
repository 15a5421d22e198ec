"""`kube-census fit`: how many more of a manifest's pods fit, where, and what stops the next."""

import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
from typer import Option

from report.accounting.quantity import QuantityError
from report.cli.console import exit_status, look, print_table
from report.cli.options import DUMP, FORMAT, with_settings
from report.cluster.decoding import convert, text_at
from report.cluster.dumps.documents import DumpObject, read_objects
from report.cluster.dumps.files import SAVE_AGAIN, STDIN, find_files, open_dump
from report.errors import ConfigError, DumpError, first_line
from report.formatting import escape_unprintable, join_names, number_text
from report.scheduling.manifests import MANIFEST_TYPES, Manifest, SparkManifest, validate_pod_spec
from report.scheduling.state import SchedulerState
from report.settings import Settings
from report.tables.columns import build_table
from report.tables.fit import FitRow, fit_rows
from report.workloads.spark.declared import declare

MAX_MANIFESTS = 100
_PLACES_SHOWN = 8
_MEND = "Give a whole manifest, with its kind, and with any template already rendered"
_HELP = "A manifest, or - for standard input: a Pod, Deployment, Job or SparkApplication."


class _Written(NamedTuple):
    kind: str
    manifest: Manifest | SparkManifest
    names_namespace: bool


@with_settings(*DUMP, FORMAT)
def fit(settings: Settings, pod: Annotated[str, Option("--pod", metavar="FILE", help=_HELP)]) -> int:
    """Print how many more of a pod fit, where, and what stops the next."""
    if pod == STDIN and STDIN in settings.from_file:
        raise ConfigError("--pod and --from-file cannot both read standard input. Give one of them a file.")
    manifests = _read_manifests(pod)  # Before the long read.
    snapshot = SchedulerState(look(settings))
    rows = [
        row
        for found in manifests
        for row in fit_rows(
            snapshot, found.kind, found.manifest, notes=[*_notes(snapshot, found, alone=len(manifests) == 1)]
        )
    ]
    if settings.format == "table":
        sys.stdout.buffer.write(_in_words(rows).encode())
        sys.stdout.buffer.flush()
    else:
        print_table(build_table(FitRow, rows), settings.format)
    return exit_status(complete=snapshot.census.complete and not snapshot.unread)


def _notes(snapshot: SchedulerState, found: _Written, *, alone: bool) -> Iterator[str]:
    if not found.names_namespace and snapshot.quotas.keys() - {"default"}:
        yield "it names no namespace, so it is counted in default, without the quotas of any other"
    if not alone:
        yield "the other workloads in the file compete for the same room"


def _documents(path: str) -> Iterator[dict[str, Any]]:
    """A pod that was cut out of a template has no kind, but its containers give it away."""
    for file in find_files([path]):
        has_bare_pod = False
        try:
            with open_dump(file) as text:
                for entry in read_objects(text):
                    if isinstance(entry, DumpObject) and isinstance(entry.data, dict):
                        spec = entry.data.get("spec")
                        bare = not entry.kind and isinstance(spec, dict) and "containers" in spec
                        has_bare_pod |= bare
                        yield entry.data | {
                            "kind": "Pod" if bare else entry.kind,
                            "apiVersion": entry.api_version,
                        }
        except DumpError as error:
            if not (has_bare_pod and "has no Kubernetes objects" in str(error)):
                raise


def _read_manifests(path: str) -> list[_Written]:
    """Other kinds in the file, such as a Deployment's Service, are passed over."""
    manifests, others = [], set()
    try:
        for document in _documents(path):
            kind, version = document["kind"], document["apiVersion"]
            group, manifest_type = MANIFEST_TYPES.get(kind, ("", None))
            if manifest_type is None or (version and version.rpartition("/")[0] != group):
                others.add(f"{version} {kind}".strip() if kind else "an object without a kind")
                continue
            try:
                manifest = convert(document, manifest_type)
                fault = _fault_of(manifest)
            except (msgspec.ValidationError, QuantityError) as error:
                fault = first_line(error)
            if fault:
                named = f"{kind} {text_at(document, 'metadata', 'name')}".rstrip()
                raise ConfigError(f"{path}: {named} cannot run: {fault}. Correct the manifest.")
            manifests.append(_Written(kind, manifest, bool(text_at(document, "metadata", "namespace"))))
            if len(manifests) > MAX_MANIFESTS:
                raise ConfigError(
                    f"{path}: it has more than {MAX_MANIFESTS} workloads. Give a dump to --from-file."
                )
    except DumpError as error:
        raise ConfigError(f"--pod {error}".replace(SAVE_AGAIN, _MEND)) from None
    if not manifests:
        kinds = ", ".join(
            f"{kind} ({group})" if group else kind for kind, (group, _) in MANIFEST_TYPES.items()
        )
        raise ConfigError(
            f"{path}: it has nothing that makes pods, only {join_names(others)}. Give one of: {kinds}."
        )
    return manifests


def _fault_of(manifest: Manifest | SparkManifest) -> str | None:
    if isinstance(manifest, Manifest):
        if manifest.wanted < 0:
            return "it wants a negative number of pods"
        return next(validate_pod_spec(manifest.template.spec), None)
    declared = declare(manifest)
    pods = (pod for pod in (declared.driver, declared.executor) if pod)
    return (
        declared.refusal
        or declared.flaw
        or next((fault for pod in pods for fault in validate_pod_spec(pod.spec)), None)
    )


def _in_words(rows: Sequence[FitRow]) -> str:
    return "\n".join("".join(f"{escape_unprintable(line)}\n" for line in _lines(row)) for row in rows)


def _lines(row: FitRow) -> Iterator[str]:
    title = {
        "application": f"{row.kind} {row.namespace}/{row.name}, whole",
        "driver": "Its driver, alone",
        "executor": "Its executors, once it has started",
    }.get(row.part, f"{row.kind} {row.namespace}/{row.name}")
    count = (
        "unknown how many fit"
        if row.fits is None
        else f"{row.fits:,} more {'fits' if row.fits == 1 else 'fit'}"
    )
    enough = {True: "enough", False: "not enough", None: "maybe enough"}[row.wanted_fit]
    yield f"{title}: {count}" + (f" ({enough} for the {row.wanted:,} wanted)" if row.wanted else "")
    details = {
        "Each asks for": row.requests,
        "Nodes allow": number_text(row.fits_on_nodes) if row.fits_on_nodes != row.fits else None,
        "Quota allows": None if row.fits_in_quota is None else number_text(row.fits_in_quota),
        "Pods by pool": _shortened(row.pools),
        "Pods by node": _shortened(row.nodes),
        "Next stopped by": row.stopped_by,
        "Nodes rejected": row.reasons,
        "Mind": row.caveats,
    }
    yield from (f"  {label:<17}{text}" for label, text in details.items() if text)


def _shortened(pairs: str | None) -> str:
    places = (pairs or "").split()
    more = f" and {len(places) - _PLACES_SHOWN:,} more" if len(places) > _PLACES_SHOWN else ""
    return " ".join(places[:_PLACES_SHOWN]) + more
