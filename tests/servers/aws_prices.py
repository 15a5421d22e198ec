"""The Price List API and EC2's spot history, which moto lacks, held to botocore's models of both."""

import json
import re
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from urllib.parse import parse_qsl

import botocore.session
from botocore.validate import validate_parameters

from tests.servers.serving import serving
from tests.support.builders import stamp

_STATUS = {"ThrottlingException": 400, "RequestLimitExceeded": 503}
_USUAL = {
    "regionCode": "eu-west-1",
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
    "licenseModel": "No License required",
}


@cache
def _model(service, operation):
    return botocore.session.get_session().get_service_model(service).operation_model(operation)


class AwsPrices:
    """Each page has one entry. `errors` are the codes with which each service answers its next requests."""

    def __init__(self):
        self.products, self.spot_changes, self.requests = [], [], []
        self.errors = {"pricing": [], "ec2": []}

    def list(self, instance_type, hourly, **attributes):
        self.products.append((_USUAL | {"instanceType": instance_type} | attributes, hourly))

    def spot(self, instance_type, zone, since, hourly):
        self.spot_changes.append((since, instance_type, zone, hourly))

    def questions(self, service):
        """Return the region of each first page that was asked of a service."""
        return [
            region for name, region, given in self.requests if name == service and "NextToken" not in given
        ]

    def answer(self, request, body):
        region, service = re.search(
            r"/([\w-]+)/(\w+)/aws4_request", request.headers["Authorization"]
        ).groups()
        given = json.loads(body) if service == "pricing" else dict(parse_qsl(body.decode()))
        self.requests.append((service, region, given))
        if self.errors[service]:
            return self._fail(service, self.errors[service].pop(0))
        return (
            200,
            {},
            (self._products(given) if service == "pricing" else self._spot_history(given)).encode(),
        )

    def _fail(self, service, code):
        text = (
            f"<Response><Errors><Error><Code>{code}</Code><Message>No.</Message></Error></Errors></Response>"
        )
        if service == "pricing":
            assert code in (shape.name for shape in _model("pricing", "GetProducts").error_shapes)
            text = json.dumps({"__type": code, "Message": "No."})
        return _STATUS.get(code, 403), {}, text.encode()

    def _products(self, given):
        model = _model("pricing", "GetProducts")
        validate_parameters(given, model.input_shape)
        wanted = {(each["Field"], each["Value"]) for each in given["Filters"]}
        page, token = _page([each for each in self.products if wanted <= each[0].items()], given)
        reply = {"FormatVersion": "aws_v1", "PriceList": [json.dumps(_product(*each)) for each in page]}
        reply |= {"NextToken": token} if token else {}
        validate_parameters(reply, model.output_shape)
        return json.dumps(reply)

    def _spot_history(self, given):
        model = _model("ec2", given["Action"])
        start, end = (datetime.fromisoformat(given[name]) for name in ("StartTime", "EndTime"))
        types = {value for name, value in given.items() if name.startswith("InstanceType.")}
        changes = sorted(each for each in self.spot_changes if each[1] in types and each[0] <= end)
        last_before = {each[1:3]: each for each in changes if each[0] < start}
        page, token = _page(
            [*reversed([each for each in changes if each[0] >= start]), *last_before.values()], given
        )
        members = model.output_shape.members["SpotPriceHistory"].member
        items = "".join(
            _element(
                "item",
                _xml(members, InstanceType=kind, AvailabilityZone=zone, SpotPrice=price, Timestamp=stamp(at)),
            )
            for at, kind, zone, price in page
        )
        return _element("Response", _xml(model.output_shape, SpotPriceHistory=items, NextToken=token))


def _page(entries, given):
    index = int(given.get("NextToken", 0))
    return entries[index : index + 1], str(index + 1) if index + 1 < len(entries) else ""


def _product(attributes, hourly):
    dimension = {"unit": "Hrs", "beginRange": "0", "pricePerUnit": {"USD": f"{hourly:.10f}"}}
    reserved = {"unit": "Hrs", "pricePerUnit": {"USD": "0.0010000000"}}
    return {
        "product": {"attributes": attributes},
        "terms": {
            "OnDemand": {"SKU.A": {"priceDimensions": {"SKU.A.1": dimension}}},
            "Reserved": {"SKU.B": {"priceDimensions": {"SKU.B.1": reserved}}},
        },
    }


def _xml(shape, **values):
    return "".join(
        _element(shape.members[name].serialization["name"], value) for name, value in values.items()
    )


def _element(name, content):
    return f"<{name}>{content}</{name}>"


@contextmanager
def running_prices(monkeypatch):
    prices = AwsPrices()
    with serving(prices.answer) as url:
        for service in ("PRICING", "EC2"):
            monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", url)
        yield prices
