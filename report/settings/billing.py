"""The settings for teams and prices."""

from collections.abc import Iterable
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from report.accounting.prices import Price, PriceList, PricingConfig
from report.accounting.team_rules import IDLE, SHARED, Subject, TeamRule, date_team_rules
from report.errors import ConfigError
from report.settings import price_file as spelling
from report.settings.price_file import capacity_type_or_any, instance_type_named, read_price_file
from report.settings.types import CommaSeparated, Text
from report.workloads.teams import MAX_TEAM_LENGTH, TEAM_LABELS


def _amount(value: object) -> float:
    text = str(value)
    if any(map(str.isalpha, text.replace("e", ""))) or spelling.currencies_in(text):
        raise ValueError(
            f"{text!r} is not a plain number; write it like 0.192, with the currency in `currency`"
        )
    return spelling.parse_money(text, mark=None if "," in text else ".", currency=None)


def _team(name: str) -> str:
    if not name.isprintable() or not 0 < len(name) <= MAX_TEAM_LENGTH or name == IDLE:
        raise ValueError(
            f"{name!r} cannot be a team; use one line of up to {MAX_TEAM_LENGTH} characters, not {IDLE}"
        )
    return name


def _exact(name: str, *, what: str) -> str:
    if not name or not name.isprintable() or set(name) & set("*?"):
        raise ValueError(f"{name!r} is not the name of one {what}; only namespace_teams takes patterns")
    return name


def _currency(code: str) -> str:
    if not (len(code) == 3 and code.isascii() and code.isalpha()):
        raise ValueError(f"{code!r} is not a currency's code; write it like USD or EUR")
    return code.upper()


Amount = Annotated[float, BeforeValidator(_amount)]
Day = Annotated[date, BeforeValidator(lambda value: spelling.parse_day(str(value)))]
Team = Annotated[str, AfterValidator(_team)]
Namespace = Annotated[str, AfterValidator(partial(_exact, what="namespace"))]
CapacityType = Annotated[str, AfterValidator(capacity_type_or_any)]


class _Entry(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, defer_build=True
    )


class _Dated(_Entry):
    valid_from: Day | None = None


class _TeamEntry(_Dated):
    team: Team
    valid_until: Day | None = None

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.valid_from and self.valid_until and self.valid_until <= self.valid_from:
            raise ValueError("valid_until must be after valid_from; it is the first day that is left out")
        return self


class Alias(_TeamEntry):
    alias: Team


class Override(_TeamEntry):
    namespace: Namespace
    workload: Annotated[str, AfterValidator(partial(_exact, what="workload"))] = ""


class NodePrice(_Dated):
    instance_type: Annotated[str, AfterValidator(instance_type_named)]
    capacity_type: CapacityType = ""
    hourly: Amount


class FargateRates(_Dated):
    core_hour: Amount
    gib_hour: Amount


class Rates(FargateRates):
    gpu_hour: Amount | None = None


class FixedCost(_Dated):
    hourly: Amount


class Weights(_Entry):
    """Of one core, GiB and GPU. The defaults are those of AWS's split cost allocation data."""

    cpu: Annotated[Amount, Field(gt=0)] = 0.9
    memory: Amount = 0.1
    gpu: Amount = 9


PRICE_SOURCES = ("prices", "price_file", "rates", "fargate_rates", "fixed_costs")


class BillingSettings(BaseModel):
    """None is not given, and leaves what the history has stored. An empty list is given."""

    model_config = ConfigDict(defer_build=True)  # It is only a base.

    team_labels: Annotated[tuple[str, ...], CommaSeparated] = TEAM_LABELS
    namespace_teams: dict[Text, Team] = {}
    team_aliases: tuple[Alias, ...] | None = None
    team_overrides: tuple[Override, ...] | None = None
    shared_namespaces: Annotated[tuple[Namespace, ...] | None, CommaSeparated] = None

    currency: Annotated[str, AfterValidator(_currency)] | None = None
    prices: tuple[NodePrice, ...] | None = None
    price_file: Path | None = None
    rates: tuple[Rates, ...] | None = None
    fargate_rates: tuple[FargateRates, ...] | None = None
    fixed_costs: tuple[FixedCost, ...] | None = None
    cost_weights: Weights = Weights()
    spread: Annotated[tuple[Literal["shared", "idle"], ...], CommaSeparated] = ()

    @field_validator("rates", "fargate_rates", "fixed_costs", mode="before")
    @classmethod
    def _one_needs_no_list(cls, value: object) -> object:
        return [value] if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _rules_agree(self) -> Self:
        rules = self.team_rules or []
        if twice := _repeated((*rule.subject, rule.valid_from) for rule in self._dated_team_rules):
            raise ValueError(f"{twice} has two aliases or overrides; remove one, or give it a valid_from")
        date_team_rules(rules, ZoneInfo("UTC"))
        if twice := _repeated(price[:4] for price in self._own_prices):
            raise ValueError(f"there are two prices for {twice}; remove one, or give it a valid_from")
        if (self._own_prices or self.price_file) and not self.currency:
            raise ValueError("prices need a `currency`, such as USD")
        if (self.spread or self.cost_weights != Weights()) and not self.gives_prices:
            raise ValueError("spread and cost_weights are stored with the prices; give those too")
        return self

    @property
    def team_rules(self) -> list[TeamRule] | None:
        if (self.team_aliases, self.team_overrides, self.shared_namespaces) == (None, None, None):
            return None
        shared = (TeamRule(Subject(namespace=name), SHARED) for name in self.shared_namespaces or ())
        return [*shared, *self._dated_team_rules]

    @property
    def gives_prices(self) -> bool:
        return any(getattr(self, source) is not None for source in PRICE_SOURCES)

    def price_list(self) -> PriceList | None:
        """Reads the price file. None if there is no price at all."""
        prices, currency, weights = self._own_prices, self.currency or "", self.cost_weights
        if self.price_file:
            prices += read_price_file(self.price_file, currency=currency)
            if twice := _repeated(price[:4] for price in prices):
                raise ConfigError(
                    f"Both `prices` and {self.price_file} have a price for {twice}. Remove one."
                )
        spread = ("shared" in self.spread, "idle" in self.spread)
        terms = PricingConfig(currency, weights.cpu, weights.memory, weights.gpu, *spread)
        return PriceList(terms, tuple(prices)) if prices else None

    @property
    def _dated_team_rules(self) -> list[TeamRule]:
        subjects: list[tuple[Subject, _TeamEntry]] = [
            *((Subject(alias=entry.alias), entry) for entry in self.team_aliases or ()),
            *((Subject("", entry.namespace, entry.workload), entry) for entry in self.team_overrides or ()),
        ]
        return [
            TeamRule(subject, entry.team, entry.valid_from, entry.valid_until) for subject, entry in subjects
        ]

    @property
    def _own_prices(self) -> list[Price]:
        return [
            *(Price("node", **dict(entry)) for entry in self.prices or ()),
            *(Price("rates", **dict(entry)) for entry in self.rates or ()),
            *(Price("fargate", **dict(entry)) for entry in self.fargate_rates or ()),
            *(Price("fixed", **dict(entry)) for entry in self.fixed_costs or ()),
        ]


def _repeated(keys: Iterable[tuple[object, ...]]) -> str | None:
    seen = set()
    for key in keys:
        if key in seen:
            return " ".join(str(part) for part in key if part)
        seen.add(key)
    return None
