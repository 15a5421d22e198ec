"""Invented custom kinds, for tests of listing a cluster and reading dumps."""

from datetime import datetime

from msgspec import field

from report.cluster.inventory import Kind
from report.cluster.objects import ApiObject, ApiStruct


class WidgetSpec(ApiStruct):
    size: int = 0
    share: float = 0
    due: datetime | None = None
    note: str = ""


class Widget(ApiObject):
    spec: WidgetSpec = field(default_factory=WidgetSpec)


WIDGETS = Kind(name="Widget", plural="widgets", type=Widget, group="toys.example", versions=("v1", "v1beta1"))
GADGETS = Kind(name="Gadget", plural="gadgets", type=Widget, group="toys.example")


def widget(name, *, api_version="toys.example/v1", **spec):
    return {"apiVersion": api_version, "kind": "Widget", "metadata": {"name": name}, "spec": spec}


def names(inventory, kind):
    return [item.metadata.name for item in inventory.items(kind)]
