"""In random clusters, the teams' statements add up to the whole, and none has a word of another's."""

import html
import json
import re
import uuid
from urllib.parse import urlsplit

import hypothesis
import pytest
from hypothesis import strategies as st

import handler
from tests.support import spark
from tests.support.advice import deployment_pod, usage
from tests.support.billing import labelled, machine
from tests.support.builders import minutes, namespace, stamp
from tests.support.command import rows_of
from tests.support.mail import WEEK, attachments_of, configure, html_of, links_of, text_of
from tests.support.outcomes import crashing
from tests.support.published import published
from tests.support.statements import cents
from tests.support.teams import march, write_settings
from tests.support.volumes import claim, disk, mounts

pytestmark = pytest.mark.slow

# Everything of a team's has its word in its name, so a search for that word finds any leak.
WORDS = ("aardvark", "bluejay", "caribou")
SPELLINGS = ("{}", "{}/../X", "=<b>{}</b>", "Équipe {}")
MODES = ("function", "attachments", "base_url", "presigned")
SNAPSHOTS = (march(7), march(8), march(12), march(12, 1))
COSTS = ("direct_cost", "shared_cost", "idle_cost", "total_cost")
TABLES = ("chargeback.csv", "chargeback_detail.csv", "usage.csv", "workload_usage.csv", "spark_runs.csv")

worlds = st.fixed_dictionaries(
    {
        "spellings": st.permutations(SPELLINGS),
        "millicores": st.lists(st.integers(100, 3000), min_size=3, max_size=3),
        "joint_run": st.permutations(WORDS),
        "hourly": st.integers(1, 99_999).map(lambda price: price / 1000),
        "spread": st.lists(st.sampled_from(["shared", "idle"]), unique=True),
        "item": st.integers(-9999, 9999).filter(bool).map(lambda amount: amount / 100),
        "moved": st.permutations(WORDS),
    }
)


def objects_at(minute, world):
    """Each team has an oversized workload with a volume, one that crashes, and a pod that stays pending."""
    objects = [
        namespace("kube-system"),
        machine(cpu=32, gib=128),
        deployment_pod("dns", namespace="kube-system"),
    ]
    for word, millicores in zip(WORDS, world["millicores"], strict=True):
        app = deployment_pod(f"{word}-app", cpu=f"{millicores}m", team=word, spec=mounts(f"{word}-data"))
        restarts = 5 * SNAPSHOTS.index(minute)
        crasher = crashing(restarts, at=minute - 2, reason="OOMKilled", name=f"{word}-crasher")
        waiting = deployment_pod(f"{word}-waiting", cpu="99", team=word, node=None)
        moved = deployment_pod(f"{word}-app", namespace=f"{word}-space", team=word)
        objects += [app, usage(app, app=(1, 1)), claim(f"{word}-data"), disk(f"{word}-data")]
        objects += [labelled(crasher, word), waiting, moved]
    times = {"started": march(6), "finished": march(7, 5) if minute > march(7, 5) else None}
    ended = times["finished"]
    return [
        *objects,
        spark.application(submitted=march(6), ended=ended, state="FAILED" if ended else None, executors=1),
        labelled(spark.driver(**times), world["joint_run"][0]),
        labelled(spark.executor(1, **times), world["joint_run"][1]),
    ]


def words_in(content):
    text = content.decode() if isinstance(content, bytes) else content
    return {word for word in WORDS if word in html.unescape(text).lower()}


def opens(url):
    return handler.link({"rawPath": urlsplit(url).path}, None)["statusCode"] in (200, 302)


def settings_of(world, names, *, revised):
    """The revision has reasons that name two of the teams, and the overrides cause a warning that names all."""
    overrides = [{"namespace": f"{word}-typo", "team": name} for word, name in names.items()]
    settings = {
        "prices": [{"instance_type": "m5.xlarge", "hourly": world["hourly"]}],
        "storage_prices": {"gib_month": 0.08},
        "spread": world["spread"],
        "shared_namespaces": ["kube-system"],
        "team_aliases": [{"alias": word, "team": name} for word, name in names.items() if word != name],
        "team_overrides": overrides,
    }
    if revised:
        payer, other, _ = world["moved"]
        item = {"name": f"{payer} licence", "amount": world["item"], "team": names[payer]}
        settings["invoices"] = [{"month": "2026-03", "nodes": 1234.56, "items": [item]}]
        overrides.append({"namespace": f"{other}-new", "team": names[other]})
    return settings


# An example takes seconds, so `make test` has one and `make fuzz` fifty. The fixtures are reset inside it.
@hypothesis.settings(
    max_examples=hypothesis.settings.default.max_examples // 200,
    phases=["generate"],
    suppress_health_check=list(hypothesis.HealthCheck),
)
@hypothesis.given(world=worlds)
def test_the_statements_add_up_and_leak_nothing(command, relay, s3, aws, monkeypatch, world):
    # Hypothesis begins with the smallest values, which are no test.
    hypothesis.assume(world["hourly"] > 0.001)
    names = {word: spelling.format(word) for word, spelling in zip(WORDS, world["spellings"], strict=False)}
    unique = str(uuid.uuid4())
    output = f"s3://{s3.bucket}/{unique}"
    configure(monkeypatch, output=output, database=f"{unique}.db", link_secret=aws.secret(unique, "k" * 64))
    configure(monkeypatch, link_url="https://reports.example", mail_attach=True)
    relay.envelopes.clear()

    # Each link mode has its own recipients, who are sent the statement and the alert as soon as they are listed.
    steps = [*((minute, "function") for minute in SNAPSHOTS), *((SNAPSHOTS[-1], mode) for mode in MODES[1:])]
    for minute, mode in steps:
        teams = {
            name: {"to": f"{word}@{mode.replace('_', '-')}.example", "budget": 0.01}
            for word, name in names.items()
        }
        settings = settings_of(world, names, revised=minute == SNAPSHOTS[-1])
        write_settings(monkeypatch, relay, teams=teams, links=mode, **settings)
        assert command.run_at(minute, objects_at(minute, world)).status == 0
    for line in ("(shared)", "(idle)"):
        command("render", "--team", line, "--period", "week", "--at", stamp(minutes(march(9))))

    files = published(output, s3)
    folders = {
        json.loads(content)["team"]: name.removesuffix("/report.json")
        for name, content in files.items()
        if re.fullmatch(f"teams/[^/]+/{WEEK}/report.json", name)
    }
    whole = json.loads(files[f"{WEEK}/report.json"])
    for part in (whole["warnings"], whole["revisions"]):  # These could leak.
        assert words_in(json.dumps(part)) == set(WORDS)
    assert_adds_up(files, folders.values())
    for word, name in names.items():
        assert_folder_keeps_to_itself(word, folders[name], files)
        for mode in MODES:
            assert_emails_keep_to_themselves(word, folders[name], files, relay, mode)


def assert_adds_up(files, folders):
    whole = json.loads(files[f"{WEEK}/report.json"])
    parts = [json.loads(files[f"{folder}/report.json"]) for folder in folders]
    assert {part["revision"] for part in parts} == {whole["revision"]} == {1}
    for column in COSTS:
        assert cents(part["cost"][column] for part in parts) == cents([whole["cost"][column]])
    for table in TABLES:
        column = "total_cost" if table == "chargeback.csv" else "cost"
        totals = [
            cents(float(row[column] or 0) for row in rows_of(files[f"{folder}/{table}"].decode()))
            for folder in (WEEK, *folders)
        ]
        assert sum(totals[1:]) == totals[0] != 0
        if table.startswith("chargeback"):
            assert totals[1:] == [cents([part["cost"]["total_cost"]]) for part in parts]


def assert_folder_keeps_to_itself(word, folder, files):
    own = {name: content for name, content in files.items() if name.startswith(f"{folder}/")}
    assert {found for name, content in own.items() for found in words_in(name) | words_in(content)} == {word}
    summary = json.loads(own[f"{folder}/report.json"])
    assert {"oom_kills", "cpu_requests_above_usage"} <= {finding["code"] for finding in summary["findings"]}
    assert words_in(own[f"{folder}/recommendations.csv"]) == {word}
    for target in re.findall(r'href="([^"#]+)"', own[f"{folder}/index.html"].decode()):
        assert target == "data:," or f"{folder}/{target.removeprefix('./')}" in own


def assert_emails_keep_to_themselves(word, folder, files, relay, mode):
    pairs = zip(relay.recipients, relay.messages, strict=True)
    messages = [
        message for recipients, message in pairs if recipients == [f"{word}@{mode.replace('_', '-')}.example"]
    ]
    # The alert, the statement, and perhaps its revision.
    assert len(messages) == (3 if mode == "function" else 2)
    for message in messages:
        parts = (
            *map(str, message.values()),
            text_of(message),
            html_of(message),
            *attachments_of(message).values(),
        )
        assert set().union(*map(words_in, parts)) == {word}
    urls = list(links_of(messages[-1]).values())
    assert bool(urls) == (mode != "attachments")
    assert all(f"/{folder}/" in url for url in urls)
    if mode == "function":
        start = urls[0].partition("/teams/")[0]
        assert all(opens(f"{start}/{name}") == name.startswith(f"{folder}/") for name in files)
        assert not opens(f"{start}/{folder}/../../../../{WEEK}/index.html")
