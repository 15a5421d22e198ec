"""The history's tables. They are internal: users query the views, and a change here needs a migration.

Hours come from lifetimes, and are copied into the daily tables when a day is sealed. Samples serve only peaks
and charts. A new table that grows with time also needs a step in `retention`.

Keys and times (seconds since the epoch) are integers, and repeated text is stored once, which keeps a year of
history small. Only `cluster_id` is a foreign key, since any other would need an index on the largest tables
for pruning to stay fast. Stored names never change, so a few differ from the code's: the column `sure_from` is
`Lifetime.observed_from`, for example. `Cluster.mutable_from` is derived, and has no column.
"""

# Every table must be loaded for `metadata` to be complete, so all of them are imported from here.
# ruff: noqa: F403
from report.history.schema.billing_config import *
from report.history.schema.cloud_costs import *
from report.history.schema.columns import *
from report.history.schema.daily import *
from report.history.schema.dimensions import *
from report.history.schema.lifetimes import *
from report.history.schema.samples import *
from report.history.schema.state import *
