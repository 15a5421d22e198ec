"""The settings that say which cluster to read and how to reach it, or which clusters make up a fleet."""

from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from report.errors import ConfigError
from report.formatting import join_names
from report.settings.types import (
    AwsRegion,
    CommaSeparated,
    Duration,
    SettingsModel,
    Text,
    UtcTime,
    WholeNumber,
    matching,
)

MAX_CLUSTERS = 500


def _validate_cluster_name(name: str) -> str:
    if not name.isprintable() or not name.strip():
        raise ValueError("a cluster's name must be one line of visible text")
    return name


ClusterName = Annotated[Text, AfterValidator(_validate_cluster_name)]
EksName = Annotated[str, matching(r"[^\W_][\w-]{0,99}", example="prod: the name, not the ARN")]
RoleArn = Annotated[str, matching(r"arn:[\w-]+:iam::\d+:role/\S+", example="arn:aws:iam::ID:role/NAME")]


class _ClusterSource(SettingsModel):
    """Where a cluster is read from: a kubeconfig, EKS or a dump."""

    kubeconfig: Path | None = None
    kubeconfig_secret: Text | None = None
    context: Text | None = None
    eks_cluster: EksName | None = None
    eks_region: AwsRegion | None = None
    eks_role: RoleArn | None = None
    from_file: Annotated[tuple[Text, ...], CommaSeparated] = ()
    complete: bool = False

    @model_validator(mode="after")
    def _check_eks(self) -> Self:
        if (self.eks_region or self.eks_role) and not self.eks_cluster:
            raise ValueError("eks_region and eks_role need eks_cluster; set it, or leave them out")
        return self


class ClusterEntry(_ClusterSource):
    """One entry of `clusters`. Each field but `name` replaces the setting of that name for this cluster."""

    name: ClusterName
    price_file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str | int) and not isinstance(value, bool) else value

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        uses_kubeconfig = self.context or self.kubeconfig or self.kubeconfig_secret
        if sum(map(bool, (uses_kubeconfig, self.eks_cluster, self.from_file))) > 1:
            raise ValueError("give one of a kubeconfig's context, eks_cluster and from_file")
        if self.kubeconfig and self.kubeconfig_secret:
            raise ValueError("give kubeconfig or kubeconfig_secret, not both")
        if self.complete and not self.from_file:
            raise ValueError("complete vouches for a dump; add from_file or leave it out")
        if "-" in self.from_file:
            raise ValueError("standard input cannot be a cluster of a fleet; name a file")
        return self

    def as_settings(self) -> dict[str, object]:
        """Return the settings that this entry replaces. With no source, its name is also its context."""
        changes: dict[str, object] = {key: value for key, value in self if value and key != "name"}
        if self.kubeconfig or self.kubeconfig_secret or self.eks_cluster:
            changes = {"kubeconfig": None, "kubeconfig_secret": None} | changes
        elif not self.from_file:
            changes.setdefault("context", self.name)
        return changes | {"cluster": self.name}


class ClusterSettings(_ClusterSource):
    """What a run collects."""

    cluster: ClusterName | None = None
    timeout: Duration = timedelta(seconds=30)
    at: UtcTime | None = None
    metrics: bool = True
    # An empty list is still a fleet: one whose snapshots are all taken elsewhere.
    clusters: Annotated[tuple[ClusterEntry, ...] | None, CommaSeparated] = None
    clusters_at_once: Annotated[WholeNumber, Field(ge=1, le=64)] = 4

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.eks_cluster and self.kubeconfig_secret:
            raise ValueError("give eks_cluster or kubeconfig_secret, not both")
        return self

    @model_validator(mode="after")
    def _check_fleet(self) -> Self:
        entries = self.clusters or ()
        if len(entries) > MAX_CLUSTERS:
            raise ValueError(f"`clusters` has more than {MAX_CLUSTERS} entries; split the fleet")
        for name, count in Counter(entry.name for entry in entries).items():
            if count > 1:
                raise ValueError(f"`clusters` names {name} twice; remove one, or rename it")
        for setting in ("context", "eks_cluster", "from_file"):
            if entries and getattr(self, setting):
                raise ValueError(f"{setting} is for one cluster; with `clusters`, give it in an entry there")
        return self

    @property
    def fleet_clusters(self) -> list[Self]:
        """The settings of each cluster of the fleet, or only of the one that `cluster` names."""
        selected = [entry for entry in self.clusters or () if self.cluster in (None, entry.name)]
        return [self.for_cluster(entry) for entry in selected]

    def for_cluster(self, entry: ClusterEntry) -> Self:
        """Return the settings for reading one cluster of the fleet."""
        # `at` dates the dumps of a fleet. Live clusters are read now.
        at = self.at if entry.from_file else None
        return self.model_copy(update=entry.as_settings() | {"clusters": None, "at": at})

    def require_fleet_clusters(self) -> list[Self]:
        """Return `fleet_clusters`, and raise a ConfigError if there are none."""
        if clusters := self.fleet_clusters:
            return clusters
        names = join_names((entry.name for entry in self.clusters or ()), 10) or "none"
        wanted = repr(self.cluster) if self.cluster else "to read"
        raise ConfigError(f"The setting `clusters` has no cluster {wanted}. It names: {names}.")
