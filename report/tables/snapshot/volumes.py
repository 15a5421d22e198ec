"""`volumes.csv`."""

from report.census import Census
from report.cluster.inventory import PODS
from report.tables.columns import Row
from report.workloads.volumes import ClaimedVolume


class VolumeRow(Row, frozen=True, kw_only=True):
    """A volume. If several workloads share it, the row names the first, and `workload_count` says how many."""

    cluster: str
    namespace: str
    claim: str
    volume: str
    storage_class: str | None
    size_bytes: int
    state: str | None  # `in_use`, `unused` or `released`. It is None if the list of pods may lack its users.
    team: str
    workload_kind: str
    workload: str
    workload_count: int
    age_seconds: int | None
    handle: str | None


def volume_rows(census: Census) -> list[VolumeRow]:
    """Build a row for each volume, in order of namespace and claim."""
    return [_volume_row(census, volume) for volume in census.volumes]


def _volume_row(census: Census, volume: ClaimedVolume) -> VolumeRow:
    owners = census.volume_owners(volume)
    workload, team, former_name = min(owners)
    is_known = volume.state != "unused" or census.inventory.is_whole(PODS)
    return VolumeRow(
        cluster=census.cluster,
        namespace=volume.namespace,
        claim=volume.claim,
        volume=volume.name,
        storage_class=volume.storage_class or None,
        size_bytes=volume.size_bytes,
        state=volume.state if is_known else None,
        team=census.teams.apply_rules(team, volume.namespace, workload.name, former_name),
        workload_kind=workload.kind,
        workload=workload.name,
        workload_count=len({workload for workload, *_ in owners}),
        age_seconds=census.age_seconds(volume.created_at),
        handle=volume.handle,
    )
