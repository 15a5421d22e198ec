"""Ask AWS for the on-demand and spot prices of instance types. Its answers are in US dollars, or in yuan in China."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import msgspec

from report.accounting.list_prices import Subject
from report.accounting.periods import as_datetime, as_seconds
from report.aws import aws_client, aws_errors
from report.errors import PriceError

# The Price List API is served from few regions. Each of them has the prices of all regions in its partition.
_PRICING_REGIONS = {"cn": "cn-northwest-1", "eu": "eu-central-1", "ap": "ap-south-1"}
_SPOT_PRODUCTS = {"linux": "Linux/UNIX", "windows": "Windows"}
_THROTTLED = ("ThrottlingException", "RequestLimitExceeded")
_ASKS_AGAIN = "A later run asks again."


class _Dimension(msgspec.Struct, rename="camel"):
    unit: str
    price_per_unit: dict[str, str]


class _Term(msgspec.Struct, rename="camel"):
    price_dimensions: dict[str, _Dimension]


class _Terms(msgspec.Struct, rename="pascal"):
    on_demand: dict[str, _Term] = {}


class _Product(msgspec.Struct):
    terms: _Terms = msgspec.field(default_factory=_Terms)


class PriceClient:
    """The Price List API and EC2. botocore retries a throttled call, and a failure raises a PriceError."""

    def __init__(self) -> None:
        self._client = cache(lambda service, region: aws_client(service, region=region))

    def on_demand(self, subject: Subject) -> float | None:
        """Return today's hourly price, or None if AWS lists none or several."""
        _, region, location, instance_type, os = subject
        wanted = {
            "regionCode": location,
            "instanceType": instance_type,
            "operatingSystem": os.capitalize(),
            "preInstalledSw": "NA",
            "capacitystatus": "Used",
            "marketoption": "OnDemand",
        }
        if os == "windows":  # This leaves out the lower price for bringing a licence of your own.
            wanted["licenseModel"] = "No License required"
        # Some bare-metal types are listed only as dedicated.
        for tenancy in ("Shared", "Dedicated") if ".metal" in instance_type else ("Shared",):
            with _errors("the list prices", "pricing:GetProducts"):
                products = self._products(region, wanted | {"tenancy": tenancy})
                prices = {
                    price for product in products for price in _hourly_prices(product, subject.currency)
                }
            if prices:
                return prices.pop() if len(prices) == 1 else None
        return None

    def spot(
        self, subjects: Sequence[Subject], since: int, until: int
    ) -> dict[str, list[tuple[str, int, float]]]:
        """Return the zone, time and price of each change, by instance type. The subjects differ only in that type.

        The answer begins with the last change before `since`.
        """
        _, region, _, _, os = subjects[0]
        product = _SPOT_PRODUCTS[os]
        with _errors("the spot prices", "ec2:DescribeSpotPriceHistory"):
            pages = self._paginate(
                "ec2",
                region,
                "describe_spot_price_history",
                InstanceTypes=[subject.instance_type for subject in subjects],
                ProductDescriptions=[product, f"{product} (Amazon VPC)"],
                StartTime=as_datetime(since),
                EndTime=as_datetime(until),
            )
            prices = defaultdict(list)
            for row in filter(None, pages.search("SpotPriceHistory[]")):
                change = row["AvailabilityZone"], as_seconds(row["Timestamp"]), _parse_price(row["SpotPrice"])
                prices[row["InstanceType"]].append(change)
        return prices

    def _products(self, region: str, wanted: dict[str, str]) -> list[str]:
        if region.startswith("us-gov-"):
            raise PriceError("GovCloud has no Price List API. Set its on-demand prices in `prices`.")
        filters = [{"Type": "TERM_MATCH", "Field": name, "Value": value} for name, value in wanted.items()]
        endpoint_region = _PRICING_REGIONS.get(region.partition("-")[0], "us-east-1")
        pages = self._paginate(
            "pricing", endpoint_region, "get_products", ServiceCode="AmazonEC2", Filters=filters
        )
        return [product for page in pages for product in page["PriceList"]]

    def _paginate(self, service: str, region: str, operation: str, **parameters: object) -> Any:
        return self._client(service, region).get_paginator(operation).paginate(**parameters)


def _hourly_prices(product: str, currency: str) -> list[float]:
    """Return the prices that are not zero. AWS lists zero for capacity that is paid for in another way."""
    terms = msgspec.json.decode(product, type=_Product).terms.on_demand.values()
    hourly = (part for term in terms for part in term.price_dimensions.values() if part.unit.startswith("H"))
    return [price for part in hourly if (price := _parse_price(part.price_per_unit.get(currency, "0"))) > 0]


def _parse_price(text: str) -> float:
    if not 0 <= (price := float(text)) < math.inf:
        raise ValueError(text)
    return price


@contextmanager
def _errors(subject: str, permission: str) -> Iterator[None]:
    from botocore.parsers import ResponseParserError  # botocore is slow to import, and most runs ask nothing.

    hints = {"UnauthorizedOperation": f"Allow {permission}.", **dict.fromkeys(_THROTTLED, _ASKS_AGAIN)}
    try:
        with aws_errors(PriceError, f"get {subject} from AWS", needs=permission, hints=hints):
            yield
    except (ResponseParserError, KeyError, ValueError):
        raise PriceError(f"AWS's answer with {subject} cannot be read. {_ASKS_AGAIN}") from None
