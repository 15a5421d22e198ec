"""`price_source: aws`, through the command, against a stand-in for AWS on loopback."""

import json
from pathlib import Path

import pytest

from report.accounting.list_prices import Quote, Subject, add_answer, is_due, mean_price, subject_of
from report.accounting.periods import DAY, HOUR
from report.aws_billing.prices import PriceClient
from report.errors import PriceError
from tests.servers.aws_prices import running_prices
from tests.servers.serving import serving
from tests.support.bills import ec2_node
from tests.support.builders import listing, minutes, namespace, stamp
from tests.support.command import json_file

LIST = Subject(False, "eu-west-1", "eu-west-1", "m5.xlarge", "linux")
SPOT = LIST._replace(spot=True)
CLUSTER = [
    namespace("kube-system"),
    ec2_node("steady"),
    ec2_node("spot-a", capacity="spot"),
    ec2_node("spot-b", capacity="spot", zone="eu-west-1b"),
]
COSTS = "SELECT capacity_type, cost_basis, SUM(cost) AS cost FROM daily_node_costs GROUP BY 1, 2"


@pytest.fixture
def aws_prices(monkeypatch):
    with running_prices(monkeypatch) as prices:
        prices.list("m5.xlarge", 0)
        prices.list("m5.xlarge", 0.2)
        prices.list("m5.xlarge", 0.9, preInstalledSw="SQL Std")
        prices.spot("m5.xlarge", "eu-west-1a", minutes(-9000), 0.5)
        prices.spot("m5.xlarge", "eu-west-1a", minutes(-60), 0.04)
        prices.spot("m5.xlarge", "eu-west-1a", minutes(30), 0.08)
        prices.spot("m5.xlarge", "eu-west-1b", minutes(-60), 0.1)
        yield prices


@pytest.fixture
def snapshot(command):
    def take(minute, *, step="snapshot", **settings):
        Path("census.yaml").write_text(json.dumps({"price_source": "aws", **settings}))
        Path("dump.json").write_text(json.dumps(listing(CLUSTER)))
        options = [
            "--config=census.yaml",
            "--from-file=dump.json",
            "--complete",
            f"--at={stamp(minutes(minute))}",
        ]
        result = command(step, *options)
        assert result.status == 0
        return [line["message"] for line in result.logs if line.get("code") == "prices_unavailable"]

    return take


def costs(command):
    rows = command("query", COSTS, "--format=json").json
    return {(row["capacity_type"], row["cost_basis"]): row["cost"] and round(row["cost"], 6) for row in rows}


def test_nodes_pay_the_list_price_or_their_zones_spot_price_at_each_time(
    command, snapshot, aws_prices, postgres_url, monkeypatch
):
    monkeypatch.setenv("CENSUS_DATABASE", postgres_url)
    assert snapshot(0) == snapshot(120) == []
    assert command("copy", "--to=copy.db").status == 0
    monkeypatch.setenv("CENSUS_DATABASE", "copy.db")
    assert snapshot(120) == []
    assert costs(command) == {
        (None, "list"): 0.4,
        ("spot", "list"): pytest.approx(0.5 * 0.04 + 1.5 * 0.08 + 2 * 0.1),
    }
    assert (aws_prices.questions("pricing"), aws_prices.questions("ec2")) == (
        ["eu-central-1"],
        ["eu-west-1"] * 2,
    )


@pytest.mark.slow
def test_a_failure_leaves_the_last_prices_and_a_warning_and_the_users_own_prices_win(
    command, snapshot, aws_prices
):
    settings = {
        "currency": "USD",
        "prices": [{"instance_type": "m5.xlarge", "capacity_type": "spot", "hourly": 1}],
    }
    snapshot(0, **settings)
    aws_prices.errors = {"pricing": ["AccessDeniedException"], "ec2": ["UnauthorizedOperation"]}
    warnings = snapshot(24 * 60, step="run", periods=[], **settings)
    assert ["Allow pricing:GetProducts." in text for text in warnings] == [True, False]
    assert "Allow ec2:DescribeSpotPriceHistory." in warnings[1]
    shown = json_file("reports/latest/report.json")["warnings"]
    assert [each["message"] for each in shown if each["code"] == "prices_unavailable"] == warnings
    assert costs(command) == {(None, "list"): 4.8, ("spot", "prices"): 48}


@pytest.mark.slow
def test_the_first_prices_leave_a_final_statement_as_it_is(snapshot, aws_prices):
    settings = {"interval": "24h", "periods": ["day"]}
    for day in (0, 1, 3):
        snapshot(day * 24 * 60, step="run", price_source=None, **settings)
    folder = min(Path("reports/day").iterdir())
    before = (folder / "node_usage.csv").read_text()
    snapshot(3 * 24 * 60 + 30, step="run", **settings)
    assert (",true" in before, (folder / "node_usage.csv").read_text()) == (True, before)


def test_dollars_are_never_taken_for_another_currency(command, snapshot, aws_prices):
    snapshot(0)
    [warning] = snapshot(60, currency="EUR", fixed_costs={"hourly": 1})
    assert "AWS's prices are in USD but costs are in EUR" in warning
    assert set(costs(command).values()) == {None}


@pytest.mark.slow
def test_a_throttled_page_is_asked_for_again(aws_prices):
    aws_prices.errors = {"pricing": ["ThrottlingException"], "ec2": ["RequestLimitExceeded"]}
    start = int(minutes(0).timestamp())
    assert PriceClient().on_demand(LIST) == 0.2
    assert len(PriceClient().spot([SPOT], start, start + HOUR)["m5.xlarge"]) == 3
    assert len(aws_prices.requests) == (1 + 2) + (1 + 3)


def test_an_answer_that_is_not_from_aws_is_a_price_error(monkeypatch):
    with serving(lambda *_: (200, {}, b"Please sign in")) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        for ask in (lambda client: client.on_demand(LIST), lambda client: client.spot([SPOT], 0, HOUR)):
            with pytest.raises(PriceError, match="cannot be read"):
                ask(PriceClient())


def test_windows_and_bare_metal_have_their_own_prices_and_an_unlisted_type_has_none(aws_prices):
    aws_prices.list("m5.xlarge", 0.4, operatingSystem="Windows")
    aws_prices.list("m5.xlarge", 0.2, operatingSystem="Windows", licenseModel="Bring your own license")
    aws_prices.list("m5.metal", 5, tenancy="Dedicated")
    changes = [{"os": "windows"}, {"instance_type": "m5.metal"}, {"instance_type": "m99.large"}]
    client = PriceClient()
    assert [client.on_demand(LIST._replace(**each)) for each in changes] == [0.4, 5, None]


def test_check_tries_both_services(command, aws_prices, monkeypatch):
    monkeypatch.setenv("CENSUS_PRICE_SOURCE", "aws")
    monkeypatch.setenv("CENSUS_FROM_FILE", command.dump(CLUSTER))
    aws_prices.errors["ec2"] = ["UnauthorizedOperation"]
    listed, spot = (row for row in command("check", "--format=json").json if row["part"] == "prices")
    assert (listed["status"], spot["status"]) == ("ok", "failed")
    assert "Allow ec2:DescribeSpotPriceHistory" in spot["detail"]


@pytest.mark.parametrize(
    ("zone", "instance_type", "location"),
    [
        ("us-east-1a", "m7i-flex.large", "us-east-1"),
        ("us-west-2-lax-1a", "m5.large", "us-west-2-lax-1"),
        ("us-central1-a", "n2-standard-4", None),
        ("westeurope-1", "Standard_D4s_v5", None),
        (None, "m5.large", None),
    ],
)
def test_only_nodes_with_the_labels_of_ec2_are_asked_about(zone, instance_type, location):
    assert getattr(subject_of(zone, instance_type, None, None), "location", None) == location


@pytest.mark.parametrize(
    ("subject", "quote", "later", "last_used", "due"),
    [
        (LIST, Quote(0, 0), DAY - 1, DAY - 1, False),
        (LIST, Quote(0, 0), DAY, DAY, True),
        (SPOT, Quote(0, 0), HOUR - 1, HOUR - 1, False),
        (SPOT, Quote(0, 0), HOUR, 60, True),
        (SPOT, Quote(0, 0), DAY, 0, False),
        (SPOT, Quote(HOUR, 0, error="No."), HOUR + 60, HOUR + 60, False),
        (LIST, Quote(0, error="No."), DAY - 1, 60, False),
        (LIST, Quote(0, error="No."), DAY, 0, True),
        (SPOT, Quote(0, error="No."), 60, 60, False),
        (LIST, Quote(DAY, DAY), 60, 60, True),
    ],
)
def test_a_list_price_is_asked_for_daily_and_spot_hourly_while_it_is_needed(
    subject, quote, later, last_used, due
):
    assert is_due(subject, quote, last_used=last_used, now=later) is due


def test_a_new_list_price_holds_from_when_it_was_read_and_the_first_holds_before_that():
    quote = None
    for day, price in ((1, 2.0), (2, 2.0), (3, 4.0)):
        quote = add_answer(quote, [("", day * DAY, price)], now=day * DAY)
    assert quote.series("eu-west-1a") == [(DAY, 2), (3 * DAY, 4)]
    assert mean_price(quote.series("eu-west-1a"), [(0, 4 * DAY)]) == 2.5
