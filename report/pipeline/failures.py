"""Let independent pieces of work go on after one of them has failed, and stop when time has run out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from report.errors import CensusError, DatabaseError
from report.logs import log


class Failures:
    """Collects the errors of the blocks under `deferred`. When its own block ends, it raises the first of them."""

    def __init__(self) -> None:
        self._errors: list[CensusError] = []

    def __enter__(self) -> "Failures":
        return self

    def __exit__(self, _type: object, raised: BaseException | None, _traceback: object) -> None:
        for error in self._errors if raised else self._errors[1:]:
            log.warning("%s", error)
        if self._errors and not raised:
            raise self._errors[0]

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Keep this block's error for later, unless the database failed, which would fail all the rest too."""
        try:
            yield
        except DatabaseError:
            raise
        except CensusError as error:
            if str(error) not in map(str, self._errors):
                self._errors.append(error.with_traceback(None))  # Its frames may hold a month's rows.


def is_past(deadline: float | None) -> bool:
    """Return whether a deadline, which is a `time.monotonic()`, has passed. None never does."""
    return deadline is not None and time.monotonic() > deadline
