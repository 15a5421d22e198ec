"""The settings for teams and prices."""

import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from report.accounting.periods import HOURS_PER_MONTH
from report.accounting.prices import Invoice, InvoiceItem, Price, PriceList, PricingConfig
from report.accounting.team_rules import IDLE, SHARED, RuleSubject, TeamRule, resolve_team_rules
from report.errors import ConfigError
from report.settings.money_and_dates import find_currencies, parse_day, parse_money, parse_month
from report.settings.price_file import (
    parse_capacity_type,
    parse_instance_type,
    parse_label_value,
    parse_os,
    price_key,
    read_price_file,
)
from report.settings.types import CommaSeparated, SettingsModel, Text, matching
from report.workloads.teams import MAX_TEAM_LENGTH, TEAM_LABELS

PRICE_SETTINGS = ("prices", "price_file", "rates", "fargate_rates", "fixed_costs", "storage_prices")
_MAX_ITEM_NAME_LENGTH = 200


def _parse_plain_number(value: object) -> float:
    text = str(value)
    has_letters = any(map(str.isalpha, text.replace("e", "")))  # An exponent is allowed.
    if has_letters or find_currencies(text):
        hint = "write it like 0.192, with the currency in `currency`"
        raise ValueError(f"{text!r} is not a plain number; {hint}")
    return parse_money(text, decimal_mark=None if "," in text else ".", currency=None)


def _parse_signed_number(value: object) -> float:
    """Parse an amount that a minus sign or, as in accounting, parentheses can make negative."""
    match = re.fullmatch(r"[-\u2212\u2013] ?(.+)|\((.+)\)", str(value).strip())
    return -_parse_plain_number(match[1] or match[2]) if match else _parse_plain_number(value)


def _parse_invoice_month(value: object) -> date:
    if isinstance(value, float):  # YAML reads both 2026.1 and 2026.10 as the same number.
        raise ValueError(f"{value} was read as a number; write the month like 2026-11")
    return parse_month(str(value))


def _validate_item_name(name: str) -> str:
    if not name.isprintable() or not 0 < len(name) <= _MAX_ITEM_NAME_LENGTH:
        raise ValueError(f"an item's name must be one line of up to {_MAX_ITEM_NAME_LENGTH} characters")
    return name


def _validate_team(name: str) -> str:
    if not name.isprintable() or not 0 < len(name) <= MAX_TEAM_LENGTH or name == IDLE:
        hint = f"use one line of up to {MAX_TEAM_LENGTH} characters, not {IDLE}"
        raise ValueError(f"{name!r} cannot be a team; {hint}")
    return name


def _validate_name_or_pattern(name: str) -> str:
    if not name or not name.isprintable():
        raise ValueError(f"{name!r} is not a name, or a pattern such as ml-*")
    return name


def _validate_namespace(name: str) -> str:
    if not name or not name.isprintable() or set(name) & set("*?"):
        raise ValueError(
            f"{name!r} is not the name of one namespace; only namespace_teams and team_overrides take patterns"
        )
    return name


def _parse_currency(code: str) -> str:
    if not (len(code) == 3 and code.isascii() and code.isalpha()):
        raise ValueError(f"{code!r} is not a currency's code; write it like USD or EUR")
    return code.upper()


def _validate_bill(location: str) -> str:
    if "://" in location and not re.match(r"s3://[A-Za-z0-9._-]+(/|$)", location):
        raise ValueError(
            "give AWS's bill as a file, a folder or s3://bucket/prefix; for another cloud, use `invoices`"
        )
    return location


PlainNumber = Annotated[float, BeforeValidator(_parse_plain_number)]
WrittenDay = Annotated[date, BeforeValidator(lambda value: parse_day(str(value)))]
TeamName = Annotated[str, AfterValidator(_validate_team)]
NamespaceName = Annotated[str, AfterValidator(_validate_namespace)]
NameOrPattern = Annotated[str, AfterValidator(_validate_name_or_pattern)]


class _BillingEntry(SettingsModel):
    model_config = ConfigDict(str_strip_whitespace=True)


class _DatedEntry(_BillingEntry):
    valid_from: WrittenDay | None = None


class _TeamRuleEntry(_DatedEntry):
    team: TeamName
    valid_until: WrittenDay | None = None

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.valid_from and self.valid_until and self.valid_until <= self.valid_from:
            raise ValueError("valid_until must be after valid_from; it is the first day that is left out")
        return self


class TeamAlias(_TeamRuleEntry):
    """Another name under which a team appears."""

    alias: TeamName

    @property
    def subject(self) -> RuleSubject:
        return RuleSubject(alias=self.alias)


class TeamOverride(_TeamRuleEntry):
    """The team of namespaces or of workloads in them, whatever the labels say."""

    namespace: NameOrPattern
    workload: NameOrPattern = ""

    @property
    def subject(self) -> RuleSubject:
        return RuleSubject(namespace=self.namespace, workload=self.workload)


class NodePrice(_DatedEntry):
    """The price of an hour of the nodes that match all of its keys."""

    instance_type: Annotated[str, AfterValidator(parse_instance_type)] = ""
    capacity_type: Annotated[str, AfterValidator(parse_capacity_type)] = ""
    pool: Annotated[str, AfterValidator(parse_label_value)] = ""
    zone: Annotated[str, AfterValidator(parse_label_value)] = ""
    os: Annotated[str, AfterValidator(parse_os)] = ""
    hourly: PlainNumber
    gpu_hour: PlainNumber | None = None  # For each attached GPU, where `hourly` does not include them.

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if not self.instance_type and not self.pool:
            raise ValueError("a price needs an instance_type or a pool; for all nodes, use `rates`")
        return self


class FargateRates(_DatedEntry):
    core_hour: PlainNumber
    gib_hour: PlainNumber


class ResourceRates(FargateRates):
    """The prices of resources, for nodes whose instance type has no price."""

    gpu_hour: PlainNumber | None = None


class FixedCost(_DatedEntry):
    hourly: PlainNumber


class StoragePrice(_DatedEntry):
    """The price of a GiB of volumes for a month. Without a storage class, it holds for any."""

    storage_class: Annotated[str, matching(r"([a-z0-9][a-z0-9.-]{0,252})?", example="gp3")] = ""
    gib_month: PlainNumber

    @property
    def price(self) -> Price:
        gib_hour = self.gib_month / HOURS_PER_MONTH
        return Price("storage", self.storage_class, valid_from=self.valid_from, gib_hour=gib_hour)


class InvoiceItemEntry(_BillingEntry):
    name: Annotated[str, AfterValidator(_validate_item_name)]
    amount: Annotated[float, BeforeValidator(_parse_signed_number)]
    team: TeamName | None = None


class InvoiceEntry(_BillingEntry):
    """One month's invoice for one cluster."""

    month: Annotated[date, BeforeValidator(_parse_invoice_month)]
    cluster: Text | None = None
    nodes: PlainNumber | None = None
    items: tuple[InvoiceItemEntry, ...] = ()

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        if self.nodes is None and not self.items:
            raise ValueError("an invoice needs `nodes`, `items` or both")
        return self

    @property
    def invoice(self) -> Invoice:
        items = (InvoiceItem(item.name, item.team or SHARED, item.amount) for item in self.items)
        return Invoice(self.month, self.cluster, self.nodes, tuple(items))


class CostWeights(_BillingEntry):
    """The relative cost of a core, a GiB and a GPU."""

    cpu: Annotated[PlainNumber, Field(gt=0)] = PricingConfig().cpu_weight
    memory: PlainNumber = PricingConfig().memory_weight
    gpu: PlainNumber = PricingConfig().gpu_weight


class BillingSettings(SettingsModel):
    """Teams and prices. An unset (None) list keeps what the history has stored, and an empty one clears it."""

    team_labels: Annotated[tuple[str, ...], CommaSeparated] = TEAM_LABELS
    namespace_teams: dict[Text, TeamName] = Field(default_factory=dict)
    team_aliases: tuple[TeamAlias, ...] | None = None
    team_overrides: tuple[TeamOverride, ...] | None = None
    shared_namespaces: Annotated[tuple[NamespaceName, ...] | None, CommaSeparated] = None

    currency: Annotated[str, AfterValidator(_parse_currency)] | None = None
    prices: tuple[NodePrice, ...] | None = None
    price_file: Path | None = None
    rates: tuple[ResourceRates, ...] | None = None
    fargate_rates: tuple[FargateRates, ...] | None = None
    fixed_costs: tuple[FixedCost, ...] | None = None
    storage_prices: tuple[StoragePrice, ...] | None = None
    price_source: Literal["aws"] | None = None
    bill: Annotated[Text, AfterValidator(_validate_bill)] | None = None
    invoices: tuple[InvoiceEntry, ...] | None = None
    cost_weights: CostWeights = CostWeights()
    spread: Annotated[tuple[Literal["shared", "idle"], ...], CommaSeparated] = ()
    spread_idle_by: Literal["cluster", "pool"] = "cluster"

    @field_validator("rates", "fargate_rates", "fixed_costs", "storage_prices", "invoices", mode="before")
    @classmethod
    def _accept_single_entry(cls, value: object) -> object:
        return [value] if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _check_billing(self) -> Self:
        if subject := _find_duplicate((*rule.subject, rule.valid_from) for rule in self._dated_team_rules):
            raise ValueError(f"{subject} has two aliases or overrides; remove one, or give it a valid_from")
        resolve_team_rules(self.team_rules or [], ZoneInfo("UTC"))  # This rejects a circle of aliases.
        if duplicate := _find_duplicate(map(price_key, self._inline_prices)):
            raise ValueError(f"there are two prices for {duplicate}; remove one, or give it a valid_from")
        if (self._inline_prices or self.price_file) and not self.currency:
            raise ValueError("prices need a `currency`, such as USD")
        if self.invoices and not (self.currency or self.price_source or self.bill):
            raise ValueError("invoices need a `currency`, such as USD")
        if month := _find_duplicate((f"{entry.month:%Y-%m}", entry.cluster) for entry in self.invoices or ()):
            raise ValueError(f"there are two invoices for {month}; add them up in one")
        has_split = self.spread or self.spread_idle_by == "pool" or self.cost_weights != CostWeights()
        if has_split and not (self.has_price_settings or self.has_other_cost_source):
            raise ValueError("spread and cost_weights are stored with the prices; give those too")
        return self

    @property
    def team_rules(self) -> list[TeamRule] | None:
        """The shared namespaces, aliases and overrides, or None if none of the three is set."""
        if (self.team_aliases, self.team_overrides, self.shared_namespaces) == (None, None, None):
            return None
        shared = (TeamRule(RuleSubject(namespace=name), SHARED) for name in self.shared_namespaces or ())
        return [*shared, *self._dated_team_rules]

    @property
    def has_price_settings(self) -> bool:
        """Whether any price setting is set, even to an empty list."""
        return any(getattr(self, setting) is not None for setting in PRICE_SETTINGS)

    @property
    def has_other_cost_source(self) -> bool:
        """Whether costs can come from something other than the user's own prices."""
        return bool(self.price_source or self.bill or self.invoices)

    @property
    def given_pricing(self) -> dict[str, Any]:
        """Those fields of a `PricingConfig` that the settings give."""
        given: dict[str, Any] = {"currency": self.currency} if self.currency else {}
        if "cost_weights" in self.model_fields_set:
            given |= {f"{resource}_weight": weight for resource, weight in self.cost_weights}
        if "spread" in self.model_fields_set:
            given |= {"spread_shared": "shared" in self.spread, "spread_idle": "idle" in self.spread}
        if "spread_idle_by" in self.model_fields_set:
            given["idle_by_pool"] = self.spread_idle_by == "pool"
        return given | {"spread_idle": True} if self.spread_idle_by == "pool" else given

    def load_price_list(self) -> PriceList | None:
        """Read the price file, and return its prices with those in the settings, or None if nothing has a cost."""
        prices, config = self._inline_prices, PricingConfig(**self.given_pricing)
        if self.price_file:
            prices += read_price_file(self.price_file, currency=config.currency)
            if duplicate := _find_duplicate(map(price_key, prices)):
                raise ConfigError(
                    f"Both `prices` and {self.price_file} have a price for {duplicate}. Remove one."
                )
        return PriceList(config, tuple(prices)) if prices or self.has_other_cost_source else None

    @property
    def _dated_team_rules(self) -> list[TeamRule]:
        entries: list[TeamAlias | TeamOverride] = [*(self.team_aliases or ()), *(self.team_overrides or ())]
        return [TeamRule(entry.subject, entry.team, entry.valid_from, entry.valid_until) for entry in entries]

    @property
    def _inline_prices(self) -> list[Price]:
        return [
            *(Price("node", **dict(entry)) for entry in self.prices or ()),
            *(Price("rates", **dict(entry)) for entry in self.rates or ()),
            *(Price("fargate", **dict(entry)) for entry in self.fargate_rates or ()),
            *(Price("fixed", **dict(entry)) for entry in self.fixed_costs or ()),
            *(entry.price for entry in self.storage_prices or ()),
        ]


def _find_duplicate(keys: Iterable[tuple[object, ...]]) -> str | None:
    """Return the first key that occurs twice, as text for a message."""
    seen = set()
    for key in keys:
        if key in seen:
            return " ".join(str(part) for part in key if part)
        seen.add(key)
    return None
