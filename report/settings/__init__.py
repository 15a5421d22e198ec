"""Every setting. An option beats its `CENSUS_*` variable, which beats the config file."""

import re
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, field_validator, model_validator

from report.accounting.lifetimes import GAP_INTERVALS
from report.accounting.nodes import POOL_LABELS
from report.accounting.periods import PERIOD_KINDS, PeriodKind
from report.accounting.team_rules import date_team_rules
from report.census import CensusOptions
from report.errors import ConfigError
from report.formatting import join_names
from report.scheduling.pod_shape import NamedShape
from report.settings.billing import BillingSettings
from report.settings.clusters import MAX_CLUSTERS, ClusterEntry, ClusterName
from report.settings.mail import DeliverySettings
from report.settings.types import CommaSeparated, Days, Duration, Instant, Text, TimeZone
from report.workloads.attribution import MANAGER_NAMES
from report.workloads.model import WorkloadOptions
from report.workloads.teams import TeamOptions

Format = Literal["table", "csv", "json"]


class Settings(BillingSettings, DeliverySettings):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    # What to read.
    kubeconfig: Path | None = None
    context: Text | None = None
    cluster: ClusterName | None = None
    timeout: Duration = timedelta(seconds=30)
    from_file: Annotated[tuple[Text, ...], CommaSeparated] = ()
    at: Instant | None = None
    complete: bool = False
    metrics: bool = True
    # A fleet. An empty list is one whose snapshots are all taken elsewhere.
    clusters: Annotated[tuple[ClusterEntry, ...] | None, CommaSeparated] = None
    clusters_at_once: Annotated[int, Field(ge=1, le=64)] = 4

    # How to count.
    pool_labels: Annotated[tuple[str, ...], CommaSeparated] = POOL_LABELS
    managers: Annotated[tuple[str, ...], CommaSeparated] = MANAGER_NAMES
    spark_workload_labels: Annotated[tuple[str, ...], CommaSeparated] = tuple(
        "+".join(group) for group in WorkloadOptions.spark_workload_labels
    )
    spark_run_suffix: re.Pattern[str] | None = None

    # History.
    database: Text = Field(default="census.db", repr=False)
    interval: Duration = timedelta(minutes=5)
    time_zone: TimeZone | None = None
    keep_samples_days: Days = 7
    keep_hourly_days: Days = 65
    keep_lifetimes_days: Days = 45
    keep_daily_days: Days | None = None

    # Reports.
    output: Text = "reports"
    periods: Annotated[tuple[PeriodKind, ...], CommaSeparated] = PERIOD_KINDS
    shapes: dict[str, NamedShape] = Field(default_factory=dict)
    format: Format = "table"

    @field_validator("managers")
    @classmethod
    def _known_managers(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name not in MANAGER_NAMES]:
            raise ValueError(f"there is no manager {unknown[0]!r}; choose from {', '.join(MANAGER_NAMES)}")
        return names

    @model_validator(mode="after")
    def _complete_needs_a_dump(self) -> "Settings":
        if self.complete and not self.from_file:
            raise ValueError("--complete vouches for a dump; add --from-file or leave it out")
        return self

    @model_validator(mode="after")
    def _clusters_are_distinct(self) -> "Settings":
        members = self.clusters or ()
        if len(members) > MAX_CLUSTERS:
            raise ValueError(f"`clusters` has more than {MAX_CLUSTERS} entries; split the fleet")
        names = Counter(member.name for member in members)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"`clusters` names {twice[0]} twice; remove one, or rename it")
        sources = [name for name in ("context", "eks_cluster", "from_file") if getattr(self, name)]
        if members and sources:
            raise ValueError(f"{sources[0]} is for one cluster; with `clusters`, give it in an entry there")
        if any(member.price_file for member in members) and not self.currency:
            raise ValueError("prices need a `currency`, such as USD")
        return self

    @property
    def members(self) -> list["Settings"]:
        """The settings of each cluster of the fleet, or of the one that `cluster` picks."""
        picked = [member for member in self.clusters or () if self.cluster in (None, member.name)]
        return [self.for_member(member) for member in picked]

    def for_member(self, member: ClusterEntry) -> "Settings":
        return self.model_copy(update=member.as_settings() | {"clusters": None})

    def require_members(self) -> list["Settings"]:
        if members := self.members:
            return members
        names = join_names((member.name for member in self.clusters or ()), 10) or "none"
        wanted = f" {self.cluster!r}" if self.cluster else " to read"
        raise ConfigError(f"The setting `clusters` has no cluster{wanted}. It names: {names}.")

    @property
    def interval_seconds(self) -> int:
        return int(self.interval.total_seconds())

    @property
    def stale_after_seconds(self) -> int:
        """How long a cluster may be without a snapshot before it counts as silent."""
        return GAP_INTERVALS * self.interval_seconds

    @property
    def late_cluster_grace_seconds(self) -> int:
        """How long a period's report waits for a cluster whose snapshot is late."""
        return 0 if self.clusters is None else self.stale_after_seconds

    @property
    def query_timeout_seconds(self) -> float:
        """By default this is above the time for which a run waits for another's lock."""
        return 5 * self.timeout.total_seconds()

    @property
    def census_options(self) -> CensusOptions:
        workloads = WorkloadOptions(
            managers=self.managers,
            spark_workload_labels=tuple(tuple(group.split("+")) for group in self.spark_workload_labels),
            spark_run_suffix=self.spark_run_suffix.pattern if self.spark_run_suffix else None,
        )
        teams = TeamOptions(
            labels=self.team_labels,
            by_namespace=self.namespace_teams,
            corrections=date_team_rules(self.team_rules or (), ZoneInfo(self.time_zone or "UTC")),
        )
        return CensusOptions(
            pool_labels=self.pool_labels, workloads=workloads, teams=teams, metrics=self.metrics
        )
