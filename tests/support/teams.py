"""A cluster in which a core with 4 GiB costs 1.00 an hour, and the settings for its teams."""

import json
from pathlib import Path

from tests.support.billing import machine, priced, team_pod
from tests.support.builders import minutes, namespace
from tests.support.mail import DAY_MINUTES, SENDER

ML, WEB = "ml@example.com", "web@example.com"


def march(day, hour=0):
    """Return the time in minutes, as `Command.run_at` takes it."""
    return (day - 2) * DAY_MINUTES + (hour - 12) * 60


FIRST_OF_MARCH = march(1)


def held(name, team, cores=1, *, since=FIRST_OF_MARCH, **fields):
    return team_pod(name, team, cpu=cores, gib=4 * cores, started=minutes(since), **fields)


def cluster(*pods):
    return [namespace("kube-system"), machine(cpu=8, gib=32), *pods]


def write_settings(monkeypatch, relay=None, **settings):
    mail = {"mail_from": SENDER, **relay.settings} if relay else {}
    values = priced(8, cluster="prod", interval="240h", periods=["week"]) | mail | settings
    Path("census.yaml").write_text(json.dumps(values, default=str, ensure_ascii=False))
    monkeypatch.setenv("CENSUS_CONFIG", str(Path("census.yaml").absolute()))


def subjects_to(relay, address):
    pairs = zip(relay.recipients, relay.messages, strict=True)
    return [message["Subject"].strip() for recipients, message in pairs if address in recipients]
