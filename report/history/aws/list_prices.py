"""Keep AWS's list and spot prices, and turn them into one price for each day and node class."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, exists, select, text

from report.accounting.list_prices import Quote, Subject, mean_price, subject_of
from report.history.aws.daily_rows import DailyUpdate
from report.history.clusters import Cluster
from report.history.schema import days, list_prices, node_classes, price_quotes
from report.history.sql import upsert

_SPANS = """
SELECT node.class_id, span.counted_from, span.counted_until
FROM census_node_spans AS span JOIN census_nodes AS node ON node.id = span.node_id
WHERE span.cluster_id = :cluster_id AND span.ended_at >= :since
"""
_RANGES = f"SELECT class_id, MIN(counted_from), MAX(counted_until) FROM ({_SPANS}) AS span GROUP BY class_id"


class ClassInUse(NamedTuple):
    """A class of EC2 nodes, the price that it needs, and the first and last time of its nodes that are still kept."""

    id: int
    subject: Subject
    zone: str
    first: int
    last: int


def read_quotes(connection: Connection) -> dict[Subject, Quote]:
    """Return what AWS last said about each subject. All clusters of a history share this."""
    query = select(*price_quotes.c[Subject._fields], *price_quotes.c[Quote._fields])
    width = len(Subject._fields)
    return {Subject(*row[:width]): Quote(*row[width:]) for row in connection.execute(query)}


def store_quotes(connection: Connection, quotes: Mapping[Subject, Quote]) -> None:
    upsert(
        connection, price_quotes, [subject._asdict() | quote._asdict() for subject, quote in quotes.items()]
    )


def read_classes_in_use(connection: Connection, cluster: Cluster) -> list[ClassInUse]:
    """Return the classes whose labels are those of an EC2 instance."""
    real = select(node_classes).where(node_classes.c.cluster_id == cluster.id, ~node_classes.c.is_virtual)
    classes = {row.id: row for row in connection.execute(real)}
    ranges = connection.execute(
        text(_RANGES), {"cluster_id": cluster.id, "since": cluster.lifetimes_kept_from}
    )
    return [
        ClassInUse(key, subject, row.zone, *times)
        for key, *times in ranges
        if (row := classes.get(key))
        and (subject := subject_of(row.zone, row.instance_type, row.capacity_type, row.os))
    ]


def price_days(
    connection: Connection, cluster: Cluster, classes: Sequence[ClassInUse], *, since: int
) -> DailyUpdate:
    """Price the days that end after `since`, are not sealed or have no prices yet, by the stored quotes."""
    kept = (days.c.cluster_id == cluster.id) & (days.c.starts_at >= cluster.lifetimes_kept_from)
    is_priced = exists().where(list_prices.c.day_id == days.c.id)
    due = connection.execute(
        select(days).where(kept, (days.c.ends_at > since) | ~days.c.sealed | ~is_priced)
    ).all()
    return DailyUpdate(
        connection, due, {list_prices: _mean_prices(connection, cluster, classes, due) if due else ()}
    )


def _mean_prices(
    connection: Connection, cluster: Cluster, classes: Sequence[ClassInUse], due: Sequence[Row[Any]]
) -> Iterator[tuple[int, int, float, str]]:
    quotes, spans = read_quotes(connection), defaultdict(list)
    parameters = {"cluster_id": cluster.id, "since": min(day.starts_at for day in due)}
    for class_id, start, end in connection.execute(text(_SPANS), parameters):
        spans[class_id].append((start, end))
    for class_id, subject, zone, _, _ in classes:
        if not ((quote := quotes.get(subject)) and (series := quote.series(zone))):
            continue
        # Later spot prices are not known. Leaving that time out also keeps the mean from changing in every run.
        known_until = quote.answered_at if subject.spot else None
        for day in due:
            until = min(day.ends_at, known_until or day.ends_at)
            within = [
                (max(start, day.starts_at), max(start, day.starts_at, min(end, until)))
                for start, end in spans[class_id]
                if start < day.ends_at and max(start, end) >= day.starts_at
            ]
            if within:
                yield day.id, class_id, mean_price(series, within), subject.currency
