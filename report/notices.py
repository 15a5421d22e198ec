"""What a report says besides its figures: notices about the data, and findings about the cluster."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Level = Literal["note", "warning", "missing"]
Severity = Literal["high", "medium", "low"]


class Notice(Struct, frozen=True):
    """A remark on the data. A `note` informs, a `warning` needs a look, and `missing` makes a snapshot partial.

    `code` is stable, for scripts. `message` gives the cause and what to do, and never holds a secret.
    """

    level: Level
    code: str
    message: str


class Finding(Struct, frozen=True):
    """Something in the cluster that is worth acting on. `code` is stable, for scripts."""

    code: str
    title: str
    evidence: str
    action: str
    severity: Severity = "medium"
    cluster: str | None = None
    as_of: datetime | None = None  # The time of its snapshot, or None if it is about a period.
