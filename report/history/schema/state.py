"""The clusters, how far their histories have got, and the outbox."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from report.history.schema.columns import (
    cluster_table,
    keyed_table,
    metadata,
    optional,
    required,
)

# Values that apply to the entire database, such as its time zone.
database_metadata = Table(
    "census_facts", metadata, Column("name", Text, primary_key=True), *required(Text, "value")
)
# Each cluster's identity, and how far its history has got. `Cluster` explains the columns.
clusters = Table(
    "census_clusters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("uid", Text, unique=True),
    *required(Boolean, "retired"),
    *required(BigInteger, "first_at", "last_at", "sealed_until", "rolled_until", "pruned_at"),
    *required(BigInteger, "lifetimes_kept_from", "daily_kept_from"),
    *optional(BigInteger, "last_slot", "first_whole_at", "last_whole_at", "nodes_whole_at"),
    *optional(JSON(none_as_null=True), "absences"),
    *optional(BigInteger, "default_retention_from"),
)
# When each snapshot was taken, and how much of the cluster it could read.
snapshots = cluster_table(
    "census_snapshots",
    *required(BigInteger, "taken_at"),
    *required(Boolean, "complete", "whole"),
    *optional(Integer, "node_count", "pod_count"),
    Index("census_snapshots_time", "cluster_id", "taken_at", unique=True),
)
# The ranges of time in which whole snapshots followed each other without a gap.
coverage = keyed_table("census_coverage", ("cluster_id", "started_at"), *required(BigInteger, "ended_at"))
# The ranges of time in which no change of a kind was missed.
watched = cluster_table(
    "census_watched",
    *required(Text, "resource"),
    *required(BigInteger, "started_at", "ended_at"),
    Index("census_watched_end", "cluster_id", "ended_at"),
)
# The change log, which the next snapshot empties. It can begin before its cluster has a row.
change_batches = Table(
    "census_change_batches",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    *required(LargeBinary, "payload"),
)
# Each cluster's latest snapshot report, in the format that `latest_cache` describes.
latest = Table(
    "census_latest",
    metadata,
    Column("cluster_id", Integer, primary_key=True, autoincrement=False),
    *required(LargeBinary, "payload"),
)
# The outbox: the period reports that were published, and the state of each recipient's email.
publications = Table(
    "census_publications",
    metadata,
    Column("folder", Text, primary_key=True),
    *required(Boolean, "final"),
    *optional(Integer, "revision"),  # It is NULL until the job has read the number from the output.
    *optional(BigInteger, "checked_change_id"),  # The last change that the statement was compared with.
)
# Which teams have their statement of a period, and from which version of its report.
team_publications = Table(
    "census_team_publications",
    metadata,
    Column("folder", Text, primary_key=True),
    *required(Boolean, "final", "complete"),  # It is complete if no team was left out.
    *required(Integer, "revision"),
    *required(Text, "checksum"),
    *required(JSON, "teams"),
)
emails = Table(
    "census_mails",
    metadata,
    *(Column(key, Text, primary_key=True) for key in ("folder", "list_name", "recipient")),
    *required(Text, "state"),  # It is an `outbox.EmailState`.
    *required(BigInteger, "changed_at"),
)
