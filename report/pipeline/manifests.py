"""Load and validate the workload manifests for `kube-census fit`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from report.accounting.quantity import QuantityError
from report.cluster.decoding import convert, text_at
from report.cluster.dumps.documents import DumpObject, read_objects
from report.cluster.dumps.files import find_files, open_dump
from report.errors import ConfigError, DumpError, first_line
from report.formatting import join_names
from report.scheduling.manifests import (
    MANIFEST_TYPES,
    SparkManifest,
    WorkloadManifest,
    read_spark_manifest,
    validate_pod_spec,
)

MAX_MANIFESTS = 100
_HINT = "Give a whole manifest, with its kind, and with any template already rendered"


class LoadedManifest(NamedTuple):
    """A valid manifest of a workload. `has_namespace` is false if it relies on the default namespace."""

    kind: str
    manifest: WorkloadManifest | SparkManifest
    has_namespace: bool


def load_manifests(path: str) -> list[LoadedManifest]:
    """Return the workloads in a file, a folder or `-`, and skip other kinds such as a Deployment's Service."""
    manifests, other_kinds = [], set()
    for entry in _read_objects(path):
        types = MANIFEST_TYPES.get(entry.kind, {})
        group = entry.api_version.rpartition("/")[0] if entry.api_version else next(iter(types), "")
        if (manifest_type := types.get(group)) is None:
            full_kind = f"{entry.api_version} {entry.kind}".strip()
            other_kinds.add(full_kind if entry.kind else "an object without a kind")
            continue
        try:
            manifest = convert(entry.data | {"apiVersion": entry.api_version}, manifest_type)
            problem = _find_problem(manifest)
        except (msgspec.ValidationError, QuantityError) as error:
            problem = first_line(error)
        if problem:
            workload = f"{entry.kind} {text_at(entry.data, 'metadata', 'name')}".rstrip()
            raise ConfigError(f"{path}: {workload} cannot run: {problem}. Correct the manifest.")
        has_namespace = bool(text_at(entry.data, "metadata", "namespace"))
        manifests.append(LoadedManifest(entry.kind, manifest, has_namespace))
        if len(manifests) > MAX_MANIFESTS:
            hint = "Give a dump to --from-file."
            raise ConfigError(f"{path}: it has more than {MAX_MANIFESTS} workloads. {hint}")
    if not manifests:
        kinds = [
            f"{kind} ({' or '.join(groups)})" if any(groups) else kind
            for kind, groups in MANIFEST_TYPES.items()
        ]
        cause = f"it has nothing that makes pods, only {join_names(other_kinds)}"
        raise ConfigError(f"{path}: {cause}. Give one of: {', '.join(kinds)}.")
    return manifests


def _read_objects(path: str) -> Iterator[DumpObject]:
    try:
        for file in find_files([path]):
            with open_dump(file, default_hint=_HINT) as text:
                for entry in read_objects(text, infer_kind=_infer_kind):
                    if isinstance(entry, DumpObject) and isinstance(entry.data, dict):
                        yield entry
    except DumpError as error:
        raise ConfigError(f"--pod {error}") from None


def _infer_kind(data: Any) -> str:
    """Recognize a pod that was copied out of a template, and so has no kind, by its containers."""
    spec = data.get("spec") if isinstance(data, dict) else None
    return "Pod" if isinstance(spec, dict) and "containers" in spec else ""


def _find_problem(manifest: WorkloadManifest | SparkManifest) -> str | None:
    """Return the first reason why the workload cannot run, if there is one."""
    if isinstance(manifest, WorkloadManifest):
        if manifest.wanted < 0:
            return "it wants a negative number of pods"
        return next(validate_pod_spec(manifest.template.spec), None)
    declared = read_spark_manifest(manifest)
    pods = [pod for pod in (declared.driver, declared.executor) if pod]
    pod_problems = (problem for pod in pods for problem in validate_pod_spec(pod.spec))
    return declared.spec_error or declared.fatal_setting or next(pod_problems, None)
