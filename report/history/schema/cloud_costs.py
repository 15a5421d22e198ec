"""What the cloud's price list and bill say, and what that makes each day cost."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    LargeBinary,
    Table,
    Text,
)

from report.history.schema.columns import (
    keyed_table,
    metadata,
    optional,
    required,
)

# The cloud's list price for an hour of one node, as the mean over the time that the class's nodes ran that day.
list_prices = keyed_table(
    "census_list_prices", ("day_id", "class_id"), *required(Double, "hourly"), *optional(Text, "currency")
)
# What the cloud's bill charged each day. The unbilled seconds are those of the nodes or volumes that it lacks.
billed_nodes = keyed_table(
    "census_billed_nodes",
    ("day_id", "class_id"),
    *required(Double, "cost", "unbilled_seconds"),
    *optional(Text, "currency"),
)
billed_volumes = keyed_table(
    "census_billed_volumes",
    ("day_id",),
    Column("storage_class", Text, primary_key=True),
    *required(Double, "cost", "unbilled_gib_seconds"),
    *optional(Text, "currency"),
)
billed_items = keyed_table(
    "census_billed_items",
    ("day_id",),
    Column("name", Text, primary_key=True),
    *required(Double, "cost"),
    *optional(Text, "currency"),
)
# The days that the bill has reached, with what it charges for time in which the resources were not the cluster's.
billed_days = keyed_table(
    "census_billed_days", ("day_id",), *required(Double, "unallocated"), *required(Text, "currency")
)
# The nodes that the bill lacks on those days. A row without names stands for all nodes without an instance ID.
unbilled_nodes = keyed_table(
    "census_unbilled_nodes",
    ("day_id",),
    *(Column(key, Text, primary_key=True) for key in ("instance_id", "node")),
    *required(BigInteger, "seconds"),
)
# The instances and volumes of each sealed day that can still be restated. An instance's amount is in seconds, and
# it has no storage class. A volume's amount is in GiB-seconds, and its class_id is 0.
daily_identities = keyed_table(
    "census_daily_identities",
    ("day_id", "class_id"),
    *(Column(key, Text, primary_key=True) for key in ("storage_class", "resource")),
    *required(Text, "name"),
    *required(BigInteger, "started_at", "ended_at"),
    *required(Double, "amount", "observed_seconds"),
)
# These three hold what AWS has said, for all clusters. `Quote`, `DeliveryState` and `BilledMonth` explain them.
price_quotes = Table(
    "census_price_quotes",
    metadata,
    Column("spot", Boolean, primary_key=True),
    *(Column(key, Text, primary_key=True) for key in ("region", "location", "instance_type", "os")),
    *required(BigInteger, "asked_at"),
    *optional(BigInteger, "answered_at"),
    *required(JSON, "prices"),
    *optional(Text, "error"),
)
bill_deliveries = Table(
    "census_bill_deliveries",
    metadata,
    Column("name", Text, primary_key=True),
    *required(Text, "version", "resources"),
    *required(BigInteger, "resources_from", "resources_until"),
    *optional(LargeBinary, "progress"),
    *optional(Text, "error"),
)
bill_months = Table(
    "census_bill_months",
    metadata,
    Column("starts_at", BigInteger, primary_key=True, autoincrement=False),
    *required(BigInteger, "reach"),
    *required(BigInteger, "matched_until"),  # The days up to here were sealed when they were matched.
    *required(Text, "currency"),
    *required(LargeBinary, "lines"),
)
