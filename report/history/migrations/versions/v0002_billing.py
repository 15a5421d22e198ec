"""The second format. It only adds tables and columns, so the views of format 0001 stay valid while it runs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_outcomes()
    _add_what_did_not_run()


def _add_outcomes() -> None:
    op.add_column("census_pod_lifetimes", sa.Column("pending_seconds", sa.BigInteger))
    op.add_column("census_pod_lifetimes", sa.Column("end_reason", sa.Text))
    op.add_column("census_runs", sa.Column("cr_uid", sa.Text))
    op.add_column("census_runs", sa.Column("attempt", sa.Integer))
    op.add_column("census_runs", sa.Column("retried", sa.Boolean))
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
