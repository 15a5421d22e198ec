"""The change log's rules, and the command's own errors."""

import pytest

from report.cluster.changes import Change, Cursor
from report.cluster.inventory import PODS
from report.cluster.objects import Metadata, Pod
from report.history.change_log import ChangeLog, Head, KnownLogName, open_batch_store


@pytest.fixture
def store(database_url):
    with open_batch_store(database_url) as opened:
        yield opened


def append(log, head, name):
    item = Pod(metadata=Metadata(name=name, labels={"app": "web"}))
    change = Change(resource="pods", type="DELETED", version="1", item=item, earliest=0, latest=1)
    return log.append(head, {"pods": Cursor(name, 0, 1)}, [change])


def unfolded(log):
    return [change.item.metadata.name for batch in log.read_unfolded([PODS]) for change in batch.changes]


def test_only_one_call_continues_from_a_cursor_however_late_the_other_is(store):
    log = ChangeLog(store, "prod")
    start = log.head()
    assert (append(log, start, "winner"), append(log, start, "loser")) == (True, False)
    assert (unfolded(log), unfolded(ChangeLog(store, "other"))) == (["winner"], [])

    log.discard(through=log.head().number)
    append(log, start, "straggler")

    assert (unfolded(log), log.head().cursors["pods"].version) == ([], "winner")


def test_a_known_log_name_is_replaced_and_holds_for_one_name_and_address(store):
    for uid in ("old", "rebuilt"):
        KnownLogName(store, "prod", "https://a").write(uid)

    others = [("prod", "https://a"), ("prod", "https://b"), ("test", "https://a")]
    assert [KnownLogName(store, *each).read() for each in others] == ["rebuilt", "", ""]


def test_pods_share_their_equal_parts_as_soon_as_they_are_read(store):
    log = ChangeLog(store, "prod")
    for name in ("first", "second"):
        append(log, log.head(), name)

    first, second = (batch.changes[0].item.metadata for batch in log.read_unfolded([PODS]))

    assert first.labels is second.labels


def test_a_damaged_batch_costs_its_own_changes_and_the_cursor(store):
    log = ChangeLog(store, "prod")
    append(log, log.head(), "before")
    store.create("prod", log.head().number + 1, b"damaged")
    assert log.head().cursors == {}

    append(log, log.head(), "after")

    assert unfolded(log) == ["before", "after"]


def test_a_log_that_no_snapshot_empties_loses_its_oldest_batches(store):
    log = ChangeLog(store, "prod", max_kept=2)
    for number in range(995, 1000):
        append(log, Head(number), str(number))

    assert unfolded(log) == ["997", "998", "999"]


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        (["--for", "soon"], {}, "--for: 'soon' is not a duration"),
        ([], {"CENSUS_FROM_FILE": "dump.json"}, "no live cluster to watch"),
    ],
)
def test_a_watch_that_cannot_work_is_refused(command, monkeypatch, arguments, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    result = command("watch", *arguments)

    assert result.status == 2
    assert words in result.error
