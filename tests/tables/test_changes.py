import pytest

from report.accounting.statement import Account
from report.tables.period import Hours
from report.tables.period.changes import explain_changes
from report.tables.period.cost_allocation import ClusterUsage, DirectCost, HourlyRates
from tests.support.pages import priced_week

MONEY = 10**8  # In microcents.
COMPARABLE = priced_week({"shop": 5}).cost


def usage(cores=0, core_price=1, gib=0, gib_price=0.1):
    cpu, memory = round(cores * core_price * MONEY), round(gib * gib_price * MONEY)
    direct = DirectCost(Hours(cores, gib), cpu + memory, True, "prices", cpu, memory)
    return ClusterUsage(
        **{name: {} for name in ("runs", "teams", "nodes", "volumes", "items", "unpriced", "doubtful_types")},
        cluster="test",
        pricing=None,
        accounts={Account("shop", "default", "Deployment", "web"): direct} if cores else {},
        fargate=0,
        no_node_rates=HourlyRates(None, None, None),
        node_hours_by_weight=0,
    )


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (usage(10), usage(15), (5, 5, 0)),
        (usage(10), usage(10, 1.2), (2, 0, 2)),
        (usage(10), usage(20, 0.6), (2, 10, -8)),
        (usage(10, gib=100), usage(11, gib=300), (21, 21, 0)),
        (usage(), usage(10), (10, 10, 0)),
        (usage(10), usage(), (-10, -10, 0)),
    ],
    ids=["more hours", "dearer", "both", "another shape is no change of price", "new", "gone"],
)
def test_a_change_is_split_into_hours_and_price(before, now, expected):
    [row] = explain_changes([now], {"test": before}, COMPARABLE, 1).workloads
    assert (row.cost, row.from_hours, row.from_price) == expected
