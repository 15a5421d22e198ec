"""Load the libraries of the later steps while the job waits for the API server.

They take a sixth of a run's CPU time. Nothing depends on this: what is not loaded here is when it is needed.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from report.cluster.inventory import NODES, PODS
from report.history.db import parse_location
from report.pipeline.collect import Progress
from report.settings import Settings
from report.workloads.spark.objects import APPLICATIONS


def with_preloading(settings: Settings, progress: Progress | None) -> Progress:
    """Progress is first told of a list when it has been asked for. Each long one has its share to load."""
    shares: dict[str, Callable[[], object]] = {
        NODES.resource: partial(import_module, "report.cluster.api.protobuf"),
        PODS.resource: partial(_load_database, settings),
        APPLICATIONS.resource: _load_steps,
    }

    def watch(resource: str, count: int) -> None:
        if progress:
            progress(resource, count)
        if load := shares.pop(resource, None):
            with suppress(Exception):  # The step that needs it meets the same fault, and tells of it.
                load()

    return watch


def _load_database(settings: Settings) -> None:
    import_module("report.history.db.database")
    is_sqlite = isinstance(parse_location(settings.database), Path | tuple)
    import_module("sqlalchemy.dialects.sqlite" if is_sqlite else "psycopg")


def _load_steps() -> None:
    import_module("report.pipeline.publish")  # It uses all the other steps.
    import_module("report.render.html").compile_latest_page()
