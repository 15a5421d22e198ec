"""The rows of `kube-census fit`: one for each manifest, and one for each part of a Spark application."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from report.accounting.size import sum_counted_sizes
from report.cluster.objects import Toleration
from report.formatting import join_names
from report.scheduling.fit import Fit, fit_pod, inventory_caveats
from report.scheduling.manifests import SparkManifest, WorkloadManifest, read_spark_manifest
from report.scheduling.pod_shape import PodShape
from report.scheduling.quota import PodGroup
from report.scheduling.reasons import format_requests
from report.scheduling.scaling import fit_with_scaling
from report.scheduling.spark_fit import SparkShapes, build_declared_shape, fit_application
from report.scheduling.state import SchedulerState
from report.tables.columns import Row, SizeColumns, size_columns
from report.workloads.spark.declared import SparkDeclaration


class FitRow(Row, frozen=True, kw_only=True):
    cluster: str
    kind: str
    namespace: str
    name: str
    part: str  # This is `pod`, or else `application` followed by its `driver` and `executor`.
    fits: int | None  # This is None if something that we cannot check may change the answer.
    wanted: int
    wanted_fit: bool | None
    fits_on_nodes: int | None
    fits_in_quota: int | None  # This is None if no quota is known to limit it.
    exact: bool
    pools: str | None  # This and `nodes` say where the copies go, as space-separated `name=pods` pairs.
    nodes: str | None
    stopped_by: str
    reasons: str | None  # This is what the scheduler would say of the copy after `fits_on_nodes`.
    caveats: str | None
    requests: str
    size: SizeColumns
    # The most that NodePools could add. It is None without any, or without a limit.
    scaling_adds: int | None = None
    scaling: str | None = None  # This says which NodePools could add how many.


def fit_rows(
    state: SchedulerState, kind: str, manifest: WorkloadManifest | SparkManifest, *, notes: Sequence[str] = ()
) -> list[FitRow]:
    """Build a manifest's rows, the overall one first. An invalid Spark manifest raises ValueError."""
    namespace, notes = manifest.metadata.namespace, list(notes)

    def build_row(part: str, fit: Fit, pods: PodGroup, *, wanted: int) -> FitRow:
        size = sum_counted_sizes((shape.size, count) for shape, count in pods)
        pod_caveats = [caveat for shape, _ in pods for caveat in _admission_caveats(state, shape)]
        caveats = dict.fromkeys([*fit.caveats, *pod_caveats, *notes, *inventory_caveats(state)])
        per_pool: Counter[str] = Counter()
        for node, count in fit.nodes.per_node.items():
            per_pool[state.nodes.by_name[node].pool or "(none)"] += count
        reasons = sorted(f"{len(nodes)} {reason}" for reason, nodes in fit.nodes.next_rejected.items())
        scaling = fit_with_scaling(state, fit, pods)
        return FitRow(
            cluster=state.census.cluster,
            kind=kind,
            namespace=namespace,
            name=manifest.metadata.name or manifest.metadata.generate_name,
            part=part,
            fits=fit.copies,
            wanted=wanted,
            wanted_fit=fit.has_room_for(wanted),
            fits_on_nodes=fit.nodes.copies,
            fits_in_quota=fit.quota.copies,
            exact=fit.exact,
            pools=_format_counts(per_pool),
            nodes=_format_counts(fit.nodes.per_node),
            stopped_by=fit.stopped_by,
            reasons=", ".join(reasons) or None,
            caveats="; ".join(caveats) or None,
            requests=format_requests(size),
            size=size_columns(size),
            scaling_adds=scaling.copies,
            scaling=scaling.explanation,
        )

    if isinstance(manifest, WorkloadManifest):
        shape = manifest.shape(namespace=namespace, priorities=state.priorities)
        return [build_row("pod", fit_pod(state, shape), [(shape, 1)], wanted=manifest.wanted)]

    declared = read_spark_manifest(manifest)
    if declared.driver and not declared.executor and not declared.spec_error:  # Its driver does all the work.
        shape = build_declared_shape(state, declared.driver, namespace)
        return [build_row("application", fit_pod(state, shape), [(shape, 1)], wanted=1)]

    shapes = _build_spark_shapes(state, declared, namespace)
    fits, executors = fit_application(state, shapes), shapes.initial_executors
    if not executors and fits.executor.copies == 0:
        notes.append("it starts without executors, and would find no room for one")
    driver = [(shapes.driver, 1)] if shapes.driver else []
    rows = [build_row("application", fits.application, [*driver, (shapes.executor, executors)], wanted=1)]
    if fits.driver:
        rows.append(build_row("driver", fits.driver, driver, wanted=1))
    return [*rows, build_row("executor", fits.executor, [(shapes.executor, 1)], wanted=executors)]


def _build_spark_shapes(state: SchedulerState, declared: SparkDeclaration, namespace: str) -> SparkShapes:
    if declared.executor is None or declared.counts is None:
        raise ValueError(declared.spec_error)
    driver = build_declared_shape(state, declared.driver, namespace) if declared.driver else None
    return SparkShapes(
        driver=driver,
        executor=build_declared_shape(state, declared.executor, namespace),
        # An application that starts with no pod at all can do nothing until one executor fits.
        initial_executors=declared.counts.initial if driver else max(declared.counts.initial, 1),
    )


def _admission_caveats(state: SchedulerState, shape: PodShape) -> Iterator[str]:
    """Yield what may change the pod, or hold it back, before the filters see it."""
    spec, untolerated_nodes = shape.spec, state.nodes.untolerated_nodes
    if unset := [name for name in ("cpu", "memory") if name not in shape.needs]:
        yield f"it requests no {' or '.join(unset)}, and a LimitRange may give it a default"
    extended = (name for name in shape.needs if "/" in name)
    added = [Toleration(key=name, operator="Exists", effect="NoSchedule") for name in extended]
    if nodes := untolerated_nodes(spec.tolerations) - untolerated_nodes([*spec.tolerations, *added]):
        yield f"where the ExtendedResourceToleration plugin is on, it also tolerates {join_names(nodes)}"
    if spec.scheduling_gates:
        yield "it is not tried until its scheduling gates are removed"
    if spec.scheduler_name not in ("", "default-scheduler"):
        yield f"its scheduler, {spec.scheduler_name}, may have queues and rules of its own"


def _format_counts(counts: Mapping[str, int]) -> str | None:
    largest_first = sorted(counts, key=lambda name: (-counts[name], name))
    return " ".join(f"{name}={counts[name]}" for name in largest_first) or None
