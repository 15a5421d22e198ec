"""Load the libraries of the later steps while the job waits for the API server.

They take a fifth of a run's CPU time. Nothing depends on this: what is not loaded here is when it is needed.
"""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from report.cluster.reading import PODS
from report.history.location import parse_location
from report.settings import Settings
from report.steps.reading import Progress


def with_preloading(settings: Settings, progress: Progress | None) -> Progress:
    """It loads when it is first told of pods: the rest of that long list is fetched meanwhile."""
    is_due = True

    def watch(resource: str, count: int) -> None:
        nonlocal is_due
        if progress:
            progress(resource, count)
        if is_due and resource == PODS.resource:
            is_due = False
            _load(settings)

    return watch


def _load(settings: Settings) -> None:
    with suppress(Exception):  # The step that needs it meets the same fault, and tells of it.
        import_module("report.steps.tidying")  # It uses all the other steps.
        location = parse_location(settings.database)
        if isinstance(location, Path):
            import_module("sqlalchemy.dialects.sqlite")
            import_module("sqlite3")
        elif not isinstance(location, tuple):
            import_module("sqlalchemy.dialects.postgresql")
            import_module("psycopg")
        import_module("report.render.html").compile_latest_page()
