"""The `Settings` model. `load.py` fills it from options, `CENSUS_*` variables and the config file."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from report.accounting.lifetimes import GAP_INTERVALS
from report.accounting.nodes import POOL_LABELS
from report.accounting.periods import PERIOD_KINDS, PeriodKind
from report.accounting.team_rules import resolve_team_rules
from report.census import CensusOptions
from report.scheduling.pod_shape import NamedShape
from report.settings.billing import BillingSettings
from report.settings.clusters import ClusterSettings
from report.settings.mail import MailSettings
from report.settings.retention import RetentionSettings
from report.settings.teams import TeamSettings
from report.settings.types import CommaSeparated, Duration, Text, TimeZoneName, matching
from report.workloads.attribution import MANAGER_NAMES
from report.workloads.model import WorkloadOptions
from report.workloads.teams import TeamOptions

OutputFormat = Literal["table", "csv", "json"]
LabelGroup = Annotated[str, matching(r"[\w./-]+(\+[\w./-]+)*", example="example.com/pipeline, or app+stage")]
LabelMatch = Annotated[str, matching(r"[\w./-]+(=[\w.-]*)?", example="example.com/spot, or pool=cheap")]


class Settings(ClusterSettings, BillingSettings, MailSettings, RetentionSettings, TeamSettings):
    """Every setting. Its fields are the keys of the config file."""

    # How pods and nodes are grouped.
    pool_labels: Annotated[tuple[str, ...], CommaSeparated] = POOL_LABELS
    spot_labels: Annotated[tuple[LabelMatch, ...], CommaSeparated] = ()
    managers: Annotated[tuple[str, ...], CommaSeparated] = MANAGER_NAMES
    workload_labels: Annotated[tuple[LabelGroup, ...], CommaSeparated] = ()
    spark_workload_labels: Annotated[tuple[str, ...], CommaSeparated] = tuple(
        "+".join(group) for group in WorkloadOptions.spark_workload_labels
    )
    spark_run_suffix: re.Pattern[str] | None = None

    # History.
    database: Text = Field(default="census.db", repr=False)
    interval: Duration = timedelta(minutes=5)
    time_zone: TimeZoneName | None = None

    # Reports.
    output: Text = "reports"
    periods: Annotated[tuple[PeriodKind, ...], CommaSeparated] = PERIOD_KINDS
    shapes: dict[str, NamedShape] = Field(default_factory=dict)
    format: OutputFormat = "table"

    @field_validator("managers")
    @classmethod
    def _check_managers(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name not in MANAGER_NAMES]:
            raise ValueError(f"there is no manager {unknown[0]!r}; choose from {', '.join(MANAGER_NAMES)}")
        return names

    @model_validator(mode="after")
    def _check_fleet_currency(self) -> Self:
        if any(entry.price_file for entry in self.clusters or ()) and not self.currency:
            raise ValueError("prices need a `currency`, such as USD")
        return self

    @model_validator(mode="after")
    def _check_fleet_invoices(self) -> Self:
        names = {entry.name for entry in self.clusters or ()}
        for invoice in self.invoices or ():
            if len(names) > 1 and invoice.cluster is None:
                month = f"{invoice.month:%Y-%m}"
                raise ValueError(f"the invoice of {month} would count for each cluster; give it a `cluster`")
        return self

    @model_validator(mode="after")
    def _check_team_sender(self) -> Self:
        if any(entry.to for entry in self.teams.values()) and not self.mail_from:
            raise ValueError("the teams' emails need a sender; set mail_from")
        return self

    @property
    def interval_seconds(self) -> int:
        return int(self.interval.total_seconds())

    @property
    def stale_after_seconds(self) -> int:
        """How long a cluster may go without a snapshot before it counts as stale."""
        return GAP_INTERVALS * self.interval_seconds

    @property
    def query_timeout_seconds(self) -> float:
        """How long a query may take. By default this is longer than a run waits for another's lock."""
        return 5 * self.timeout.total_seconds()

    @property
    def census_options(self) -> CensusOptions:
        """The settings that turn an inventory into a census."""
        workloads = WorkloadOptions(
            managers=self.managers,
            workload_labels=tuple(tuple(group.split("+")) for group in self.workload_labels),
            spark_workload_labels=tuple(tuple(group.split("+")) for group in self.spark_workload_labels),
            spark_run_suffix=self.spark_run_suffix.pattern if self.spark_run_suffix else None,
        )
        teams = TeamOptions(
            labels=self.team_labels,
            by_namespace=self.namespace_teams,
            rules=resolve_team_rules(self.team_rules or (), ZoneInfo(self.time_zone or "UTC")),
        )
        return CensusOptions(
            pool_labels=self.pool_labels,
            spot_labels=self.spot_labels,
            workloads=workloads,
            teams=teams,
            metrics=self.metrics,
        )
