"""All that a run of one cluster writes before it publishes, in one transaction."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from report.census import Census
from report.history.clusters import Cluster
from report.history.database import Database
from report.history.mails import OutboxEntry
from report.history.publications import ReportVersion, mark_published
from report.history.retention import prune
from report.settings import Settings
from report.steps.mailing import claim_owed
from report.steps.storing import Stored, retention_of, store


def store_and_tidy(
    history: Database,
    census: Census,
    settings: Settings,
    *,
    slot: datetime | None,
    in_place: Sequence[ReportVersion],
) -> tuple[Stored, set[OutboxEntry]]:
    """With the snapshot, it notes the reports that are `in_place`, prunes, and claims the mails that it gives."""
    claimed: set[OutboxEntry] = set()

    def tidy(connection: Connection, cluster: Cluster) -> None:
        nonlocal claimed
        mark_published(connection, in_place)
        prune(connection, cluster, retention_of(settings))
        claimed = claim_owed(connection, settings)

    stored = store(history, census, settings, slot=slot, also=tidy)
    return stored, claimed if stored.is_new else set()  # A write that lost its race has claimed nothing.
