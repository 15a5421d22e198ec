"""The answers of `kube-census fit`: a row for each manifest, and then for a Spark application's parts."""

from collections import Counter
from collections.abc import Sequence

from report.accounting.size import Size, total_of_counts
from report.cluster.objects import Toleration
from report.formatting import join_names
from report.scheduling.fit import Fit, blind_spots, fit_of
from report.scheduling.manifests import Manifest, SparkManifest
from report.scheduling.pod_shape import PodShape, requests_text
from report.scheduling.spark_fit import Application, application_fit, declared_shape
from report.scheduling.state import SchedulerState
from report.tables.columns import Row, SizeColumns, size_columns
from report.workloads.spark.declared import declare


class FitRow(Row, frozen=True, kw_only=True):
    cluster: str
    kind: str
    namespace: str
    name: str
    part: str  # `pod`; or `application`, followed by its `driver` and `executor`.
    fits: int | None  # None if something that we cannot check may change the answer.
    wanted: int
    wanted_fit: bool | None
    fits_on_nodes: int | None
    fits_in_quota: int | None  # None where no quota is known to limit it.
    exact: bool
    pools: str | None  # `name=pods` pairs, split by spaces: where `fits_on_nodes` copies go.
    nodes: str | None
    stopped_by: str
    reasons: str | None  # What the scheduler would say of the copy after `fits_on_nodes`.
    caveats: str | None
    requests: str
    size: SizeColumns


def fit_rows(
    snapshot: SchedulerState, kind: str, manifest: Manifest | SparkManifest, *, notes: Sequence[str] = ()
) -> list[FitRow]:
    """The overall answer comes first. A Spark manifest must be one that `declare` does not refuse."""
    namespace = manifest.metadata.namespace

    def row(part: str, fit: Fit, size: Size, *, wanted: int, shapes: Sequence[PodShape]) -> FitRow:
        caveats = [*fit.caveats, *(text for shape in shapes for text in _caveats_of(snapshot, shape)), *notes]
        pools: Counter[str] = Counter()
        for node, count in fit.nodes.per_node.items():
            pools[snapshot.nodes.usage[node].pool or "(none)"] += count
        reasons = sorted(f"{len(nodes)} {reason}" for reason, nodes in fit.nodes.next_rejected.items())
        return FitRow(
            cluster=snapshot.census.cluster,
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
            pools=_pairs(pools),
            nodes=_pairs(Counter(fit.nodes.per_node)),
            stopped_by=fit.stopped_by,
            reasons=", ".join(reasons) or None,
            caveats="; ".join(dict.fromkeys([*caveats, *blind_spots(snapshot)])) or None,
            requests=requests_text(size),
            size=size_columns(size),
        )

    if isinstance(manifest, Manifest):
        shape = manifest.shape(namespace=namespace, priorities=snapshot.priorities)
        return [row("pod", fit_of(snapshot, shape), shape.size, wanted=manifest.wanted, shapes=[shape])]

    application = _application(snapshot, manifest)
    found = application_fit(snapshot, application)
    if not application.executors and found.executor.copies == 0:
        notes = [*notes, "it starts without executors, and would find no room for one"]
    parts = [
        (part, fit, shape, count)
        for part, fit, shape, count in (
            ("driver", found.driver, application.driver, 1),
            ("executor", found.executor, application.executor, application.executors),
        )
        if fit and shape
    ]
    whole_size = total_of_counts((shape.size, count) for _, _, shape, count in parts)
    return [
        row("application", found.whole, whole_size, wanted=1, shapes=[shape for _, _, shape, _ in parts]),
        *(row(part, fit, shape.size, wanted=count, shapes=[shape]) for part, fit, shape, count in parts),
    ]


def _application(snapshot: SchedulerState, manifest: SparkManifest) -> Application:
    declared, namespace = declare(manifest), manifest.metadata.namespace
    if declared.executor is None or declared.counts is None:
        raise ValueError(declared.refusal)
    driver = declared_shape(snapshot, declared.driver, namespace=namespace) if declared.driver else None
    return Application(
        driver=driver,
        executor=declared_shape(snapshot, declared.executor, namespace=namespace),
        # One that starts with no pod at all can do nothing until an executor fits.
        executors=declared.counts.initial if driver else max(declared.counts.initial, 1),
    )


def _caveats_of(snapshot: SchedulerState, shape: PodShape) -> list[str]:
    spec, nodes = shape.spec, snapshot.nodes
    implied = [
        Toleration(key=name, operator="Exists", effect="NoSchedule") for name in shape.needs if "/" in name
    ]
    opened = nodes.repelling(spec.tolerations) - nodes.repelling([*spec.tolerations, *implied])
    unset = [name for name in ("cpu", "memory") if name not in shape.needs]
    found = (
        unset and f"it requests no {' or '.join(unset)}, and a LimitRange may give it a default",
        bool(opened)
        and f"where the ExtendedResourceToleration plugin is on, it also tolerates {join_names(opened)}",
        bool(spec.scheduling_gates) and "it is not tried until its scheduling gates are removed",
        spec.scheduler_name not in ("", "default-scheduler")
        and f"its scheduler, {spec.scheduler_name}, may have queues and rules of its own",
    )
    return [text for text in found if isinstance(text, str)]


def _pairs(counts: Counter[str]) -> str | None:
    """The most first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return " ".join(f"{name}={count}" for name, count in ranked) or None
