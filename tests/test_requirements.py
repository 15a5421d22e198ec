"""requirements.txt against pyproject.toml, by the installed packages' own metadata and with no network."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
HINT = "run `make requirements`, then `make dev`"


def pins():
    lines = (line.partition("#")[0].strip() for line in (ROOT / "requirements.txt").read_text().splitlines())
    return [Requirement(line) for line in lines if line]


def applies(requirement, extras=()):
    marker = requirement.marker
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))


def pinned_here():
    return {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins() if applies(pin)}


def needed_here():
    """What pyproject.toml asks for, and what those packages ask for in turn."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed, waiting = set(), list(filter(applies, map(Requirement, declared)))
    while waiting:
        if (requirement := waiting.pop()) not in needed:
            needed.add(requirement)
            own = map(Requirement, metadata.requires(requirement.name) or ())
            waiting += [each for each in own if applies(each, requirement.extras)]
    return needed


def test_every_line_is_one_exact_version_with_no_address():
    assert {(pin.url, *(each.operator for each in pin.specifier)) for pin in pins()} == {(None, "==")}


def test_exactly_the_needed_packages_are_pinned():
    assert set(pinned_here()) == {canonicalize_name(each.name) for each in needed_here()}, HINT


def test_each_pin_is_a_version_that_is_asked_for():
    pinned = pinned_here()
    unmet = [each for each in needed_here() if pinned[canonicalize_name(each.name)] not in each.specifier]
    assert unmet == [], HINT


def test_the_tests_run_on_the_pinned_versions():
    assert {name: metadata.version(name) for name in pinned_here()} == pinned_here(), "run `make dev`"
