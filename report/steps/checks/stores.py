"""Can the history and the reports be read and written? No history is started, and no report touched."""

import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import URL

from report.delivery.storage import Folder, open_storage
from report.errors import CensusError, DeliveryError, HistoryError
from report.history.location import parse_location
from report.history.probing import probe_history, probe_s3_writes
from report.settings import Settings
from report.steps.checks.outcome import Check
from report.steps.requirements import require_lasting_database, require_lasting_output


def check_database(settings: Settings) -> Iterator[Check]:
    require_lasting_database(settings)
    location = parse_location(settings.database)
    if isinstance(location, Path):
        _try_folder(location.parent, HistoryError, "--database")
    detail = probe_history(location, time_zone=settings.time_zone)
    if not isinstance(location, Path | URL):
        probe_s3_writes(*location)
    yield Check("database", "ok", detail)


def check_output(settings: Settings) -> Iterator[Check]:
    require_lasting_output(settings)
    storage = open_storage(settings.output)
    if isinstance(storage, Folder):
        _try_folder(storage.root, DeliveryError, "--output")
    else:
        storage.publish("check", [("probe.json", b"{}\n")])
        storage.read("check/probe.json")
        storage.read(f"check/{secrets.token_hex(8)}")  # Without s3:ListBucket, a missing file is an error.
    yield Check("output", "ok", f"{storage.address('')} can be read and written.")


def _try_folder(folder: Path, error_type: type[CensusError], option: str) -> None:
    try:
        folder = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise error_type(
            f"Cannot write in {folder}: {error.strerror}. Mend that or change {option}."
        ) from None
