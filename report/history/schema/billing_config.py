"""The stored settings: prices, team rules, invoices and retention, with their earlier versions."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    Text,
)

from report.history.schema.columns import (
    cluster_table,
    keyed_table,
    optional,
    required,
    rule_table,
)

# Team rules, prices, and the currency and weights come from the settings, and are applied on reading.
team_rules = rule_table("census_corrections", ("alias", "namespace", "workload"), *required(Text, "team"))
# The overrides that apply to a stored name through a pattern or a former name. They follow from `team_rules`.
override_matches = rule_table(
    "census_override_matches", ("namespace", "workload", "former_name"), *required(Text, "team")
)
prices = rule_table(
    "census_prices",
    ("kind", "instance_type", "capacity_type", "pool", "zone", "os"),
    *optional(Double, "hourly", "core_hour", "gib_hour", "gpu_hour"),
)
pricing_configs = keyed_table(
    "census_terms",
    ("cluster_id",),
    *required(Text, "currency", "checksum"),
    *required(Double, "cpu_weight", "memory_weight", "gpu_weight"),
    *required(Boolean, "spread_shared", "spread_idle"),
    *optional(Boolean, "idle_by_pool"),
)
# An invoice covers a month. `nodes` is what the cluster's nodes cost in it, if the invoice says so.
invoices = rule_table("census_invoices", (), *optional(Double, "nodes"))
invoice_items = rule_table("census_invoice_items", ("name", "team"), *required(Double, "amount"))
# The retention settings that were given. `days` is NULL for forever.
retention = keyed_table(
    "census_retention",
    ("cluster_id",),
    Column("setting", Text, primary_key=True),
    *optional(Integer, "days"),
)
# What may have changed the figures of sealed days. `changes.Change` explains the columns.
changes = cluster_table(
    "census_changes",
    *required(BigInteger, "changed_at", "starts_at", "ends_at"),
    *required(Text, "reason"),
    *required(Boolean, "revises"),
    *optional(Text, "setting", "source"),
)
# Every value that a stored setting has had, with the ids of the changes that added and removed it.
setting_entries = cluster_table(
    "census_setting_entries",
    *required(Text, "setting", "subject", "field", "value"),
    *required(BigInteger, "starts_at", "ends_at"),
    *optional(Double, "amount"),
    *optional(BigInteger, "added_by", "removed_by"),
)
# Each namespace's last known team, for snapshots that cannot read the namespace.
namespace_teams = keyed_table(
    "census_namespace_teams",
    ("cluster_id",),
    Column("namespace", Text, primary_key=True),
    *required(Text, "team"),
)
