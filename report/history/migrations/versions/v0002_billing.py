"""The second format. It only adds tables and columns, so the views of format 0001 stay valid while it runs."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
