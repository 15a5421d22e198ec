"""Read a statement's lines, from a period's report and from SQL."""

from decimal import Decimal

MIDNIGHT = 12 * 60
FARGATE = {"core_hour": 4, "gib_hour": 2}
LINES = "SELECT team, SUM(direct_cost), SUM(shared_cost), SUM(idle_cost) FROM daily_chargeback GROUP BY team"


def lines(usage):
    """Return each team's direct, shared and idle cost, as the report rounds them."""
    return {row.team: (row.direct_cost, row.shared_cost, row.idle_cost) for row in usage.teams}


def exact_lines(history, digits=4):
    """Return the same from the view `daily_chargeback`, which does not round to cents."""
    return {
        team: tuple(None if cost is None else round(cost, digits) for cost in costs)
        for team, *costs in history.rows(LINES)
    }


def cents(amounts):
    """Add up the known amounts of money without floating-point error."""
    return sum(Decimal(str(amount)) for amount in amounts if amount is not None)
