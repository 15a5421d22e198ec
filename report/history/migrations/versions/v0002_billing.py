"""The second format. It removes no table or column, so the views of format 0001 stay valid while it runs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_outcomes()
    _add_what_did_not_run()
    _add_price_keys()
    _add_node_class_keys()
    _add_cost_sources()
    _add_revisions()
    _postpone_default_retention()
    _add_watching()
    _add_evidence()
    _add_devices_and_volumes()
    _add_aws_billing()
    _add_workload_rules()
    _add_node_pools()
    _add_team_statements()


def _add_outcomes() -> None:
    op.add_column("census_pod_lifetimes", sa.Column("pending_seconds", sa.BigInteger))
    op.add_column("census_pod_lifetimes", sa.Column("end_reason", sa.Text))
    op.add_column("census_runs", sa.Column("cr_uid", sa.Text))
    op.add_column("census_runs", sa.Column("attempt", sa.Integer))
    op.add_column("census_runs", sa.Column("retried", sa.Boolean))
    op.add_column("census_runs", sa.Column("driver_unbound_seconds", sa.BigInteger))
    op.add_column("census_runs", sa.Column("executor_unbound_seconds", sa.BigInteger))
    op.add_column("census_days", sa.Column("restarts_counted", sa.Boolean))
    op.create_table(
        "census_daily_failures",
        sa.Column("day_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("owner_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("container", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, primary_key=True),
        sa.Column("restart_count", sa.BigInteger, nullable=False),
        sa.Column("oom_kill_count", sa.BigInteger, nullable=False),
        sa.Column("heap_exhaustion_count", sa.BigInteger, nullable=False),
        sa.Column("crash_loop_restart_count", sa.BigInteger, nullable=False),
        sa.Column("memory_limit_bytes", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "census_container_marks",
        sa.Column("cluster_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("uid", sa.Text, primary_key=True),
        sa.Column("container", sa.Text, primary_key=True),
        sa.Column("restart_count", sa.BigInteger, nullable=False),
        sa.Column("last_exit_at", sa.BigInteger, nullable=False),
        sa.Column("marked_at", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )


def _add_what_did_not_run() -> None:
    op.add_column("census_runs", sa.Column("pending_executors", sa.Text))
    op.add_column("census_clusters", sa.Column("absences", sa.JSON))


def _add_price_keys() -> None:
    """Widen the primary key of the prices. The table stays in place for the views that read it."""
    new_keys = ("pool", "zone", "os")
    key = ["cluster_id", "kind", "instance_type", "capacity_type", *new_keys, "starts_at"]
    if op.get_bind().dialect.name == "postgresql":
        for name in new_keys:
            op.add_column("census_prices", sa.Column(name, sa.Text, nullable=False, server_default=""))
            op.alter_column("census_prices", name, server_default=None)
        op.drop_constraint("census_prices_pkey", "census_prices")
        op.create_primary_key("census_prices_pkey", "census_prices", key)
        return
    # SQLite cannot change a key, and refuses to rename a table into the place of one that a view reads.
    rows = op.get_bind().execute(sa.text("SELECT * FROM census_prices")).mappings().all()
    op.drop_table("census_prices")
    prices = op.create_table(
        "census_prices",
        sa.Column("cluster_id", sa.Integer, autoincrement=False),
        *(sa.Column(name, sa.Text) for name in ("kind", "instance_type", "capacity_type", *new_keys)),
        sa.Column("starts_at", sa.BigInteger, autoincrement=False),
        sa.Column("ends_at", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("hourly", "core_hour", "gib_hour", "gpu_hour")),
        sa.PrimaryKeyConstraint(*key),
    )
    op.bulk_insert(prices, [{**row, **dict.fromkeys(new_keys, "")} for row in rows])


def _add_node_class_keys() -> None:
    """Move each stored node to a class with its zone, so that the next snapshot finds the node unchanged."""
    op.add_column("census_node_classes", sa.Column("zone", sa.Text))
    op.add_column("census_node_classes", sa.Column("os", sa.Text))
    op.add_column("census_node_classes", sa.Column("devices", sa.Double))
    for name in ("unsized_devices", "is_autopilot", "stands_for_pool"):
        op.add_column("census_node_classes", sa.Column(name, sa.Boolean))
    copied = (
        "cluster_id, is_virtual, pool, instance_type, capacity_type, "
        "cpu_allocatable_millis, memory_allocatable_bytes, gpu_allocatable"
    )
    copy_class = sa.text(
        f"INSERT INTO census_node_classes ({copied}, zone) "
        f"SELECT {copied}, :zone FROM census_node_classes WHERE id = :class_id RETURNING id"
    )
    move_nodes = sa.text("UPDATE census_nodes SET class_id = :id WHERE class_id = :class_id AND zone = :zone")
    zones = sa.text("SELECT DISTINCT class_id, zone FROM census_nodes WHERE zone IS NOT NULL ORDER BY 1, 2")
    connection = op.get_bind()
    for row in connection.execute(zones).mappings().all():
        connection.execute(move_nodes, {**row, "id": connection.scalar(copy_class, dict(row))})
    op.create_index("census_daily_usage_class", "census_daily_usage", ["day_id", "class_id"])


def _add_cost_sources() -> None:
    def create(name: str, keys: dict[str, type], *columns: sa.Column[Any], with_rowid: bool = False) -> None:
        key_columns: list[sa.Column[Any]] = [
            sa.Column(key, keys[key], primary_key=True, autoincrement=False) for key in keys
        ]
        op.create_table(name, *key_columns, *columns, sqlite_with_rowid=with_rowid)

    def amounts(*names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, sa.Double, nullable=False) for name in names]

    op.add_column("census_terms", sa.Column("idle_by_pool", sa.Boolean))
    create(
        "census_invoices",
        {"cluster_id": sa.Integer, "starts_at": sa.BigInteger},
        sa.Column("ends_at", sa.BigInteger, nullable=False),
        sa.Column("nodes", sa.Double),
        with_rowid=True,
    )
    create(
        "census_invoice_items",
        {"cluster_id": sa.Integer, "name": sa.Text, "team": sa.Text, "starts_at": sa.BigInteger},
        sa.Column("ends_at", sa.BigInteger, nullable=False),
        *amounts("amount"),
        with_rowid=True,
    )
    by_class: dict[str, type] = {"day_id": sa.BigInteger, "class_id": sa.BigInteger}
    create("census_list_prices", by_class, *amounts("hourly"))
    create("census_billed_nodes", by_class, *amounts("cost", "unbilled_seconds"))
    by_storage_class: dict[str, type] = {"day_id": sa.BigInteger, "storage_class": sa.Text}
    create("census_billed_volumes", by_storage_class, *amounts("cost", "unbilled_gib_seconds"))
    create("census_billed_items", {"day_id": sa.BigInteger, "name": sa.Text}, *amounts("cost"))


def _add_revisions() -> None:
    def required(column_type: Any, *names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, column_type, nullable=False) for name in names]

    def create(name: str, *columns: sa.Column[Any]) -> None:
        key = sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)
        cluster = sa.Column("cluster_id", sa.Integer, sa.ForeignKey("census_clusters.id"), nullable=False)
        op.create_table(name, key, cluster, *columns)

    op.add_column("census_publications", sa.Column("revision", sa.Integer))
    op.add_column("census_publications", sa.Column("checked_change_id", sa.BigInteger))
    op.create_table(
        "census_retention",
        sa.Column("cluster_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("setting", sa.Text, primary_key=True),
        sa.Column("days", sa.Integer),
        sqlite_with_rowid=False,
    )
    create(
        "census_changes",
        *required(sa.BigInteger, "changed_at", "starts_at", "ends_at"),
        *required(sa.Text, "reason"),
        *required(sa.Boolean, "revises"),
        *(sa.Column(name, sa.Text) for name in ("setting", "source")),
    )
    create(
        "census_setting_entries",
        *required(sa.Text, "setting", "subject", "field", "value"),
        *required(sa.BigInteger, "starts_at", "ends_at"),
        sa.Column("amount", sa.Double),
        *(sa.Column(name, sa.BigInteger) for name in ("added_by", "removed_by")),
    )


def _postpone_default_retention() -> None:
    """Format 0001 stored no retention, so that of its clusters is unknown. The first pruning replaces the 0."""
    op.add_column("census_clusters", sa.Column("default_retention_from", sa.BigInteger))
    op.execute("UPDATE census_clusters SET default_retention_from = 0")


def _add_watching() -> None:
    op.create_table(
        "census_watched",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("cluster_id", sa.Integer, sa.ForeignKey("census_clusters.id"), nullable=False),
        sa.Column("resource", sa.Text, nullable=False),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.BigInteger, nullable=False),
    )
    op.create_index("census_watched_end", "census_watched", ["cluster_id", "ended_at"])
    op.create_table(
        "census_change_batches",
        sa.Column("cluster", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )


def _add_evidence() -> None:
    def keys(*names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False) for name in names]

    for table in ("census_daily_measurements", "census_run_measurements"):
        op.add_column(table, sa.Column("executor_count", sa.BigInteger))
    op.create_table(
        "census_containers",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("cluster_id", sa.Integer, sa.ForeignKey("census_clusters.id"), nullable=False),
        sa.Column("owner_id", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("container", "role", "spec")),
    )
    op.create_index("census_containers_owner", "census_containers", ["cluster_id", "owner_id"])
    figures = (
        *("seen_at", "newest_pod_at", "pod_count", "fewest_pods", "autoscaling"),
        *("snapshot_count", "sample_count", "idle_count", "run_count"),
        *("cpu_p90_millis", "cpu_peak_millis", "memory_peak_mib"),
    )
    op.create_table(
        "census_daily_evidence",
        *keys("day_id", "container_id"),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in figures),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "census_cpu_histograms",
        *keys("day_id", "container_id"),
        sa.Column("counts", sa.LargeBinary, nullable=False),
        sa.Column("newest_run_at", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "census_placement_rules",
        *keys("cluster_id"),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("namespace", "kind", "name", "role")),
        sa.Column("rules", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )


def _add_devices_and_volumes() -> None:
    op.add_column("census_sizes", sa.Column("devices", sa.Double))
    op.add_column("census_node_classes", sa.Column("is_stopped", sa.Boolean))
    numbers = ("owner_id", "size_bytes", "started_at", "sure_from", "seen_at", "ended_at")
    op.create_table(
        "census_volume_lifetimes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("cluster_id", sa.Integer, sa.ForeignKey("census_clusters.id"), nullable=False),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("storage_class", sa.Text, nullable=False),
        sa.Column("handle", sa.Text),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("end_estimated", sa.Boolean, nullable=False),
    )
    op.create_index("census_volume_lifetimes_end", "census_volume_lifetimes", ["cluster_id", "ended_at"])
    op.create_index("census_volume_lifetimes_uid", "census_volume_lifetimes", ["uid"])
    op.create_table(
        "census_daily_volumes",
        sa.Column("day_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("owner_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("storage_class", sa.Text, primary_key=True),
        sa.Column("gib_seconds", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )


def _add_aws_billing() -> None:
    def keys(column_type: type, *names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, column_type, primary_key=True, autoincrement=False) for name in names]

    def columns(column_type: type, *names: str, nullable: bool = False) -> list[sa.Column[Any]]:
        return [sa.Column(name, column_type, nullable=nullable) for name in names]

    op.add_column("census_node_lifetimes", sa.Column("instance_id", sa.Text))
    for table in ("list_prices", "billed_nodes", "billed_volumes", "billed_items"):
        op.add_column(f"census_{table}", sa.Column("currency", sa.Text))
    op.create_table(
        "census_billed_days",
        *keys(sa.BigInteger, "day_id"),
        *columns(sa.Double, "unallocated"),
        *columns(sa.Text, "currency"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "census_unbilled_nodes",
        *keys(sa.BigInteger, "day_id"),
        *keys(sa.Text, "instance_id", "node"),
        *columns(sa.BigInteger, "seconds"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "census_daily_identities",
        *keys(sa.BigInteger, "day_id", "class_id"),
        *keys(sa.Text, "storage_class", "resource"),
        *columns(sa.Text, "name"),
        *columns(sa.BigInteger, "started_at", "ended_at"),
        *columns(sa.Double, "amount", "observed_seconds"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "census_price_quotes",
        *keys(sa.Boolean, "spot"),
        *keys(sa.Text, "region", "location", "instance_type", "os"),
        *columns(sa.BigInteger, "asked_at"),
        *columns(sa.BigInteger, "answered_at", nullable=True),
        *columns(sa.JSON, "prices"),
        *columns(sa.Text, "error", nullable=True),
    )
    op.create_table(
        "census_bill_deliveries",
        *keys(sa.Text, "name"),
        *columns(sa.Text, "version", "resources"),
        *columns(sa.BigInteger, "resources_from", "resources_until"),
        *columns(sa.LargeBinary, "progress", nullable=True),
        *columns(sa.Text, "error", nullable=True),
    )
    op.create_table(
        "census_bill_months",
        *keys(sa.BigInteger, "starts_at"),
        *columns(sa.BigInteger, "reach", "matched_until"),
        *columns(sa.Text, "currency"),
        *columns(sa.LargeBinary, "lines"),
    )


def _add_team_statements() -> None:
    op.create_table(
        "census_team_publications",
        sa.Column("folder", sa.Text, primary_key=True),
        sa.Column("final", sa.Boolean, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("checksum", sa.Text, nullable=False),
        sa.Column("teams", sa.JSON, nullable=False),
    )


def _add_workload_rules() -> None:
    op.add_column("census_owners", sa.Column("former_name", sa.Text))
    op.create_table(
        "census_override_matches",
        sa.Column("cluster_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("workload", sa.Text, primary_key=True),
        sa.Column("former_name", sa.Text, primary_key=True),
        sa.Column("starts_at", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("ends_at", sa.BigInteger, nullable=False),
        sa.Column("team", sa.Text, nullable=False),
    )
    op.create_table(
        "census_daily_new_workloads",
        sa.Column("day_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("workload_count", sa.BigInteger, nullable=False),
        sa.Column("snapshot_count", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )


def _add_node_pools() -> None:
    op.create_table(
        "census_daily_node_pools",
        sa.Column("day_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("node_pool", sa.Text, primary_key=True),
        sa.Column("resource", sa.Text, primary_key=True),
        sa.Column("hard", sa.BigInteger),
        sa.Column("peak", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
