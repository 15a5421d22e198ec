"""The columns and kinds of table that the schema's modules share."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
)

from report.history.figures import ADDED_FIGURES, FIGURES

metadata = MetaData()

MIB = 2**20
VANISHED = "VANISHED"  # The state of a run that was gone before any snapshot saw it finish.

# These groups of columns are shared by several tables.
SIZE = (
    "cpu_request_millis",
    "cpu_limit_millis",
    "memory_request_bytes",
    "memory_limit_bytes",
    "ephemeral_request_bytes",
    "ephemeral_limit_bytes",
    "gpu_request",
)
SECONDS = tuple(figure.seconds for figure in FIGURES)
# What is charged for, in the units of SECONDS. It is NULL where it equals the request.
BILLED = ("cpu_billed", "memory_billed", "gpu_billed")
ROLLED_UP = (
    "pod_count",
    "cpu_request_millis",
    "memory_request_bytes",
    "gpu_request",
    "cpu_usage_millis",
    "memory_usage_mib",
)
# Efficiency is `compared` / `requested`. Both count only the pods that have metrics and a request.
SAMPLED_USAGE = (
    "cpu_usage_millis",
    "cpu_compared_millis",
    "cpu_requested_millis",
    "memory_usage_mib",
    "memory_compared_mib",
    "memory_requested_mib",
)
MEASURED = tuple(
    f"{name}_{figure}" for name in ("cpu", "memory") for figure in ("used", "compared", "requested", "peak")
)


def cluster_table(name: str, *items: Any) -> Table:
    """Define a table whose rows have an id and belong to one cluster, so that clusters share no locks."""
    key = Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    cluster = Column("cluster_id", Integer, ForeignKey("census_clusters.id"), nullable=False)
    return Table(name, metadata, key, cluster, *items)


def keyed_table(name: str, keys: tuple[str, ...], *columns: Column[Any]) -> Table:
    """Define a table whose primary key is made of integer columns."""
    key_columns = (Column(key, BigInteger, primary_key=True, autoincrement=False) for key in keys)
    return Table(name, metadata, *key_columns, *columns, sqlite_with_rowid=False)


def rule_table(name: str, subject: tuple[str, ...], *columns: Column[Any]) -> Table:
    """Define a table of dated rules. One subject's rules never overlap, and unused subject text is empty."""
    return Table(
        name,
        metadata,
        Column("cluster_id", Integer, primary_key=True, autoincrement=False),
        *(Column(key, Text, primary_key=True) for key in subject),
        Column("starts_at", BigInteger, primary_key=True, autoincrement=False),
        *required(BigInteger, "ends_at"),
        *columns,
    )


def required(column_type: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, column_type, nullable=False) for name in names]


def optional(column_type: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, column_type) for name in names]


def seconds_columns() -> list[Column[Any]]:
    """Define requests over time. They are integers in doubles: exact for any real cluster, and no sum overflows."""
    return [Column(figure.seconds, Double, nullable=figure in ADDED_FIGURES) for figure in FIGURES]


def lifetime_columns() -> list[Column[Any]]:
    return [
        *required(BigInteger, "started_at", "sure_from", "seen_at", "ended_at"),
        *required(Boolean, "end_estimated"),
    ]


def roll_up_columns() -> list[Column[Any]]:
    return [
        *required(Integer, "sample_count"),
        *optional(BigInteger, *(f"{name}_{figure}" for name in ROLLED_UP for figure in ("mean", "peak"))),
    ]
