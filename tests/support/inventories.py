"""From plain dicts to what the pure packages take, with no file or server between."""

import json
from pathlib import Path

import msgspec

from report.census import CensusOptions, kinds_to_read, take_census
from report.cluster.inventory import Inventory, Listing
from tests.support.builders import T0

CASES = Path(__file__).parents[1] / "cases"


def case(name):
    return json.loads((CASES / name).read_text())


def inventory_of(objects, *, at=T0, whole=True, unread=(), **fields):
    """Every kind counts as read, except those whose plural is in `unread`."""
    listings = {
        kind: Listing(
            [
                msgspec.convert(item, kind.type)
                for item in objects
                if (item["apiVersion"].rpartition("/")[0], item["kind"]) == (kind.group, kind.name)
            ],
            whole=whole,
        )
        for kind in kinds_to_read(CensusOptions())
        if kind.plural not in unread
    }
    return Inventory(taken_at=at, listings=listings, **fields)


def census_of(objects, *, cluster="test", options=None, **fields):
    return take_census(inventory_of(objects, **fields), cluster=cluster, options=options or CensusOptions())
