"""Add a snapshot's samples to each container's daily evidence, and keep each workload's placement rules.

A day's percentile needs all its samples, so they are counted in a histogram while the day lasts. Only a few
numbers outlive it.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec import json, msgpack
from sqlalchemy import Connection, select

from report.accounting.periods import as_seconds
from report.accounting.real_usage import NANOS_PER_MILLI
from report.advice.evidence import WorkloadRole, cpu_bucket, cpu_percentile
from report.advice.placement import PlacementRules, summarize_placement
from report.advice.sampling import ContainerSamples, sample_containers
from report.census import Census
from report.formatting import shorten_key
from report.history import schema
from report.history.sql import batches, upsert
from report.history.write.dimensions import DimensionTables, Owner
from report.workloads.model import Workload

_CPU_PERCENTILE = 0.9
_IDLE_SHARE = 0.05  # A pod is idle below this share of its CPU request, or of one core if it requests less.
_MAX_AMOUNT = 2**62
_decode_histogram = msgpack.Decoder(dict[int, int]).decode


def store_evidence(connection: Connection, cluster_id: int, census: Census, day_id: int) -> None:
    """Add a whole snapshot to the day's evidence. One without metrics adds nothing."""
    if not census.real_usage.pods:
        return
    evidence, histograms = schema.daily_evidence, schema.cpu_histograms
    days = select(schema.days.c.id).filter_by(cluster_id=cluster_id).where(schema.days.c.id < day_id)
    yesterday = connection.scalar(days.order_by(schema.days.c.starts_at.desc()).limit(1)) or day_id
    # Yesterday's rows show which runs have been counted, so that a run across midnight counts once.
    connection.execute(
        histograms.delete().where(histograms.c.day_id.in_(days), histograms.c.day_id != yesterday)
    )

    dimensions, now = DimensionTables(connection, cluster_id), as_seconds(census.taken_at)
    for batch in batches(sample_containers(census)):
        owner_ids = dimensions.owner_ids(map(_owner, batch))
        containers = {index: _container_values(samples, owner_ids) for index, samples in enumerate(batch)}
        ids = dimensions.ids(schema.containers, containers)
        today = select(evidence).filter_by(day_id=day_id).where(evidence.c.container_id.in_(ids.values()))
        stored = {row["container_id"]: row for row in connection.execute(today).mappings()}
        counted = select(histograms).where(
            histograms.c.day_id.in_([yesterday, day_id]), histograms.c.container_id.in_(ids.values())
        )
        open_rows = {
            row.container_id: row for row in connection.execute(counted.order_by(histograms.c.day_id))
        }
        rows, histogram_rows = {}, {}
        for index, samples in enumerate(batch):
            key, earlier = {"day_id": day_id, "container_id": ids[index]}, open_rows.get(ids[index])
            histogram = Counter(
                _decode_histogram(earlier.counts) if earlier and earlier.day_id == day_id else ()
            )
            newest_run_at = earlier.newest_run_at if earlier else 0
            rows[ids[index]] = key | _add_samples(
                stored.get(ids[index], {}), histogram, samples, newest_run_at, now
            )
            histogram_rows[ids[index]] = key | {
                "counts": msgpack.encode(dict(histogram)),
                "newest_run_at": max([newest_run_at, *samples.run_starts]),
            }
        upsert(connection, evidence, list(rows.values()))
        upsert(connection, histograms, list(histogram_rows.values()))


def store_placement_rules(connection: Connection, cluster_id: int, census: Census) -> None:
    """Keep the latest rules of each workload that has any. Only changes are written."""
    table, free = schema.placement_rules, PlacementRules()
    query = select(*table.c[(*WorkloadRole._fields, "rules")]).filter_by(cluster_id=cluster_id)
    stored = {WorkloadRole(*key): text for *key, text in connection.execute(query)}
    rows = []
    for workload, rules in summarize_placement(census).items():
        if rules != free or workload in stored:
            text = json.encode(rules, order="deterministic").decode()
            if text != stored.get(workload):
                rows.append({"cluster_id": cluster_id, **workload._asdict(), "rules": text})
    upsert(connection, table, rows)


def _add_samples(
    stored: Mapping[Any, int],
    histogram: Counter[int],
    samples: ContainerSamples,
    newest_run_at: int,
    now: int,
) -> dict[str, int]:
    """Count the samples in the histogram, and return the day's figures with them."""
    millis = [round(usage.cpu_nanos / NANOS_PER_MILLI) for usage in samples.usages]
    mib = -(-max((usage.memory_bytes for usage in samples.usages), default=0) // schema.MIB)
    histogram.update(map(cpu_bucket, millis))
    idle_below = max(samples.spec.requests.cpu_millis, 1000) * _IDLE_SHARE
    cpu_peak = min(max([stored.get("cpu_peak_millis", 0), *millis]), _MAX_AMOUNT)
    added = {
        "snapshot_count": 1 if millis else 0,
        "sample_count": len(millis),
        "idle_count": sum(amount < idle_below for amount in millis),
        "run_count": sum(start > newest_run_at for start in samples.run_starts),
    }
    return {name: stored.get(name, 0) + count for name, count in added.items()} | {
        "seen_at": now,
        "newest_pod_at": samples.newest_pod_at,
        "pod_count": samples.pod_count,
        "fewest_pods": min(samples.pod_count, stored.get("fewest_pods", samples.pod_count)),
        "autoscaling": int(samples.autoscaling),
        "cpu_p90_millis": min(cpu_percentile(histogram, _CPU_PERCENTILE), cpu_peak),
        "cpu_peak_millis": cpu_peak,
        "memory_peak_mib": max(mib, stored.get("memory_peak_mib", 0)),
    }


def _owner(samples: ContainerSamples) -> Owner:
    workload = samples.workload
    return Owner(
        workload.namespace, Workload(workload.kind, workload.name), samples.team, samples.former_name
    )


def _container_values(samples: ContainerSamples, owner_ids: Mapping[Owner, int]) -> dict[str, Any]:
    return {
        "owner_id": owner_ids[_owner(samples)],
        "container": shorten_key(samples.container),
        "role": samples.workload.role,
        "spec": json.encode(samples.spec).decode(),
    }
