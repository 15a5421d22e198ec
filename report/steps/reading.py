"""Take a census of whatever the settings point at: a live cluster, or dumps."""

from collections.abc import Callable

from report.census import Census, kinds_to_read, take_census
from report.cluster.access import ClusterAccess
from report.cluster.reading import Inventory
from report.errors import ConfigError
from report.settings import Settings

Progress = Callable[[str, int], None]


def collect(settings: Settings, *, progress: Progress | None = None, deadline: float | None = None) -> Census:
    """`progress` gets a resource and its count so far. `deadline` is on the monotonic clock."""
    if settings.clusters is not None:
        settings, *others = settings.require_members()
        if others:
            raise ConfigError(
                "This reads one cluster, and `clusters` names several. Pick one with --cluster."
            )
    inventory = _read(settings, progress, deadline)
    return take_census(
        inventory, cluster=settings.cluster or inventory.default_name, options=settings.census_options
    )


def access_of(settings: Settings) -> ClusterAccess:
    return ClusterAccess(
        kubeconfig=settings.kubeconfig,
        kubeconfig_secret=settings.kubeconfig_secret,
        context=settings.context,
        eks_cluster=settings.eks_cluster,
        eks_region=settings.eks_region,
        eks_role=settings.eks_role,
    )


def _read(settings: Settings, progress: Progress | None, deadline: float | None) -> Inventory:
    kinds = kinds_to_read(settings.census_options)
    if settings.from_file:
        from report.cluster.dumps import read_dumps

        return read_dumps(settings.from_file, kinds, at=settings.at, complete=settings.complete)
    if settings.at:
        raise ConfigError(
            "--at dates a dump, and a live cluster is read now. Add --from-file or leave it out."
        )

    from report.cluster.live import list_cluster

    return list_cluster(
        access_of(settings).credentials(),
        kinds,
        timeout=settings.timeout.total_seconds(),
        deadline=deadline,
        progress=progress,
    )
