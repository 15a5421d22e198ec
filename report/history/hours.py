"""Where one cluster's figures for any stretch of time come from.

Sealed days that lie wholly inside come from their fixed figures, and the rest from lifetimes.
"""

from sqlalchemy import Connection, func, select

from report.accounting.periods import Period, as_datetime
from report.errors import HistoryError
from report.history.billed_sql import added_up, node_seconds, pod_seconds
from report.history.clusters import Cluster
from report.history.schema import days
from report.history.sql import Dialect
from report.history.worked_out import cached_daily_usage
from report.units import time_text


class PrunedError(HistoryError):
    """The figures that a period needs are past their retention."""


class PeriodSources:
    """`sources` and `runs` are queries for `cost_sql`. Their bounds are numbers of ours, and are written out."""

    def __init__(self, connection: Connection, cluster: Cluster, period: Period) -> None:
        sql = Dialect.of(connection)
        self.cluster = cluster
        sealed = select(func.min(days.c.starts_at), func.max(days.c.ends_at)).where(
            days.c.cluster_id == cluster.id,
            days.c.starts_at >= max(period.start, cluster.daily_kept_from),
            days.c.ends_at <= min(period.end, cluster.sealed_until),
        )
        sealed_start, sealed_end = (bound or period.end for bound in connection.execute(sealed).one())
        for since, until in ((period.start, sealed_start), (sealed_end, period.end)):
            if max(since, cluster.first_at) < until and since < cluster.lifetimes_kept_from:
                raise PrunedError(_past_retention(cluster))
        # No run is listed whose beginning may have been pruned.
        self.runs_from = cluster.lifetimes_kept_from if period.start < cluster.lifetimes_kept_from else 0

        self.days = f"""
            SELECT id, cluster_id, {sql.greatest("starts_at", f"{period.start:d}")} AS starts_at,
                {sql.least("ends_at", f"{period.end:d}")} AS ends_at, measured_count
            FROM census_days
            WHERE cluster_id = {cluster.id:d} AND starts_at < {period.end:d} AND ends_at > {period.start:d}"""
        is_sealed = f"census_days.starts_at >= {sealed_start:d} AND census_days.ends_at <= {sealed_end:d}"
        other_days = f"{self.days} AND NOT ({is_sealed})"

        def both(subject: str, from_lifetimes: str) -> str:
            ids = f"SELECT id FROM census_days WHERE cluster_id = {cluster.id:d} AND {is_sealed}"
            return f"SELECT * FROM census_daily_{subject} WHERE day_id IN ({ids}) UNION ALL {from_lifetimes}"

        if sql.is_sqlite:
            first, unsealed = {}, cached_daily_usage(connection, cluster, other_days)
        else:
            first = {"pod_seconds": pod_seconds(sql, other_days)}
            unsealed = {name: added_up("pod_seconds", by_run=name == "runs") for name in ("usage", "runs")}
        self.sources = {
            "days": self.days,
            **first,
            "held": both("usage", unsealed["usage"]),
            "machines": both("nodes", node_seconds(sql, other_days)),
        }
        self.runs = both("runs", unsealed["runs"])


def _past_retention(cluster: Cluster) -> str:
    lifetimes = time_text(as_datetime(cluster.lifetimes_kept_from))
    daily = f" from {time_text(as_datetime(cluster.daily_kept_from))} on" if cluster.daily_kept_from else ""
    return (
        f"Before {lifetimes}, the history of {cluster.name} is kept only as whole days{daily}. "
        "Start and end the range at midnight in the database's time zone, within what is kept."
    )
