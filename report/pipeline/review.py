"""Look again at the final statements that a change in the history may concern.

A restated bill or a changed invoice revises them. Changed prices or team rules do not: they may be a trial or a
slip, so the job only says which statements now differ, and `render` revises them.
"""

from collections.abc import Sequence
from functools import partial

from report.accounting.periods import Period, as_datetime
from report.delivery.storage import Storage
from report.formatting import count_text, join_first, time_text
from report.history.changes import last_change_id
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.history.outbox import OutboxEntry, ReportVersion, Review, due_reviews, mark_published
from report.history.read.costs import PrunedError
from report.logs import log
from report.pipeline.failures import Failures, is_past
from report.pipeline.mail import claim_due
from report.pipeline.plan import MailOptions
from report.pipeline.publish import load_period_report
from report.pipeline.published import read_published
from report.pipeline.revisions import find_differences, publish_period

_MAX_NAMED = 60


class Reviewer:
    """Reviews one run's final statements, and remembers what came of it."""

    def __init__(self, history: Database, storage: Storage, mail: MailOptions | None) -> None:
        self._history, self._storage, self._mail = history, storage, mail
        self._differing: dict[Period, None] = {}
        self.pages: list[str] = []  # Those that were revised.
        self.claimed: set[OutboxEntry] = set()

    def review_due(self, *, deadline: float | None) -> None:
        """Review every statement that is due. Those that fail or miss the deadline stay due for the next run."""
        with self._history.read_transaction() as connection:
            reviews, change_id = due_reviews(connection), last_change_id(connection)
            history_id = read_metadata(connection).history_id
        if not reviews:
            return

        def review_all() -> None:
            with self._history.one_connection():
                # Revisions come first, since people are waiting for them.
                for review in sorted(reviews, key=lambda review: not review.revises):
                    if is_past(deadline):
                        log.warning("Time has run out. The next run goes on comparing the final statements.")
                        break
                    with failures.deferred():
                        version = ReportVersion(review.period, *self._review(review, history_id), change_id)
                        self._history.write_transaction(partial(mark_published, versions=[version]))
            self.claimed = self._history.write_transaction(partial(claim_due, options=self._mail))

        try:
            with Failures() as failures:
                self._history.batch(review_all)
        finally:
            _log_differing(list(self._differing))

    def _review(self, review: Review, history_id: str) -> tuple[bool, int]:
        """Return whether the published statement is final, and its revision."""
        period = review.period
        if not review.changes and review.revision is not None:
            return True, review.revision
        published = read_published(self._storage, period)
        if published is None or published.manifest.history_id != history_id:
            return True, 0  # It has expired from the output, and is not published again.
        manifest = published.manifest
        as_published = manifest.final, manifest.revision
        is_interrupted = manifest.kept_in is not None
        if not review.changes and not is_interrupted:
            return as_published
        try:
            report = load_period_report(self._history, period)
        except PrunedError:
            if review.revises:
                log.warning(
                    "The statement of %s cannot be revised, since its days are pruned.", period.folder
                )
            return as_published
        if review.revises or is_interrupted:
            publication = publish_period(self._storage, period, report, by_schedule=True)
            if publication.revision > manifest.revision:
                self.pages.append(publication.page)
            return publication.final, publication.revision
        if find_differences(published, report):
            self._differing[period] = None
        return as_published


def _log_differing(periods: Sequence[Period]) -> None:
    if not periods:
        return
    longest_first = sorted(
        periods, key=lambda period: (("month", "week", "day").index(period.kind), -period.end)
    )
    example = longest_first[0]
    log.warning(
        "The stored prices or team rules now give other figures than %s: %s. What is final stays as it was "
        "published. To revise one, render it, as in: kube-census render --period %s --at %s",
        count_text(len(periods), "final statement"),
        join_first([period.folder for period in longest_first], _MAX_NAMED),
        example.kind,
        time_text(as_datetime(example.end)),
        extra={"code": "statements_differ"},
    )
