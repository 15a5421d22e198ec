"""Ask AWS for the on-demand and spot prices of instance types. Its answers are in US dollars, or in yuan in China."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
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
_THROTTLED = "A later run asks again."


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
            products = self._products(region, wanted | {"tenancy": tenancy})
            try:
                prices = {
                    price for product in products for price in _hourly_prices(product, subject.currency)
                }
            except ValueError:
                raise PriceError(
                    f"AWS's list price of {instance_type} cannot be read. Set it in `prices`."
                ) from None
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
            changes = list(pages.search("SpotPriceHistory[]"))
        prices = defaultdict(list)
        try:
            for row in filter(None, changes):
                change = row["AvailabilityZone"], as_seconds(row["Timestamp"]), float(row["SpotPrice"])
                prices[row["InstanceType"]].append(change)
        except (KeyError, ValueError):
            raise PriceError("AWS's spot prices cannot be read. A later run asks again.") from None
        return prices

    def _products(self, region: str, wanted: dict[str, str]) -> list[str]:
        if region.startswith("us-gov-"):
            raise PriceError("GovCloud has no Price List API. Set its on-demand prices in `prices`.")
        filters = [{"Type": "TERM_MATCH", "Field": name, "Value": value} for name, value in wanted.items()]
        endpoint_region = _PRICING_REGIONS.get(region.partition("-")[0], "us-east-1")
        with _errors("the list prices", "pricing:GetProducts"):
            pages = self._paginate(
                "pricing", endpoint_region, "get_products", ServiceCode="AmazonEC2", Filters=filters
            )
            return [product for page in pages for product in page.get("PriceList", ())]

    def _paginate(self, service: str, region: str, operation: str, **parameters: object) -> Any:
        return self._client(service, region).get_paginator(operation).paginate(**parameters)


def _hourly_prices(product: str, currency: str) -> list[float]:
    """Return the prices that are not zero. AWS lists zero for capacity that is paid for in another way."""
    terms = msgspec.json.decode(product, type=_Product).terms.on_demand.values()
    hourly = (part for term in terms for part in term.price_dimensions.values() if part.unit.startswith("H"))
    return [price for part in hourly if (price := float(part.price_per_unit.get(currency, 0))) > 0]


def _errors(subject: str, permission: str) -> AbstractContextManager[None]:
    hints = {
        "UnauthorizedOperation": f"Allow {permission}.",
        "ThrottlingException": _THROTTLED,
        "RequestLimitExceeded": _THROTTLED,
    }
    return aws_errors(PriceError, f"get {subject} from AWS", needs=permission, hints=hints)
