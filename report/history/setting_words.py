"""Name a stored value as the settings do, since finance reads these words in the reasons of a revision."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Table

from report.accounting.periods import HOURS_PER_MONTH
from report.accounting.team_rules import SHARED
from report.history import schema

NOT_SET = "not set"
_PRICE_SETTINGS = {"rates": "rates", "fargate": "fargate_rates", "fixed": "fixed_costs"}
_NODE_KEYS = ("pool", "capacity_type", "zone", "os")


def stored_text(value: object) -> str:
    """Return a value as `settings_history` has it."""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, int | float) else str(value)


def name_and_value(table: Table, row: Mapping[Any, Any], field: str) -> tuple[str, str]:
    """Return what one cell of a settings table is called, and what it says."""
    value = row[field]
    text = NOT_SET if value is None else stored_text(value)
    if table is schema.prices and row["kind"] == "storage":
        storage = f"the storage class {row['instance_type']}" if row["instance_type"] else "any storage class"
        return f"gib_month of {storage}", text if value is None else f"{value * HOURS_PER_MONTH:.10g}"
    if table is schema.prices:
        return _price_name(row, field), text
    if table is schema.team_rules:
        return f"the team of {_rule_subject(row)}", text
    if table is schema.invoices:
        return "the amount for nodes", text
    if table is schema.invoice_items:
        return f"the item {row['name']}" + ("" if row["team"] == SHARED else f" of {row['team']}"), text
    if table is schema.retention:
        return row["setting"], "forever" if value is None else text
    if field == "idle_by_pool":
        return "spread_idle_by", "pool" if value else "cluster"
    if field.startswith("spread_"):
        return f"the spread of {field.removeprefix('spread_')} cost", "on" if value else "off"
    return f"cost_weights.{field.removesuffix('_weight')}" if field.endswith("_weight") else field, text


def _price_name(row: Mapping[Any, Any], field: str) -> str:
    if row["kind"] in _PRICE_SETTINGS:
        return f"{_PRICE_SETTINGS[row['kind']]}.{field}"
    keys = " and ".join(f"{key} {row[key]}" for key in _NODE_KEYS if row[key])
    return f"the {field} price of {row['instance_type'] or 'nodes'}" + (keys and f" with {keys}")


def _rule_subject(row: Mapping[Any, Any]) -> str:
    if row["alias"]:
        return f"the alias {row['alias']}"
    if row["workload"]:
        return f"the workload {row['namespace']}/{row['workload']}"
    return f"the namespace {row['namespace']}"
