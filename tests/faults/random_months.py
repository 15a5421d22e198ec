"""Two clusters with known pods, the things that happen to their jobs, and what must hold whatever happens.

Times are minutes after noon on 2 March.
"""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from operator import itemgetter
from pathlib import Path

import pytest

from tests.support.billing import machine, priced, team_pod
from tests.support.builders import minutes, namespace, stamp
from tests.support.command import csv_file, files_under, json_file, rows_of
from tests.support.fleets import query
from tests.support.history import DAY
from tests.support.hooks import before_sql
from tests.support.published import half_written, out_of_step
from tests.support.spark import application, driver

FINAL_FILES = ("chargeback.csv", "chargeback_detail.csv", "usage.csv", "workload_usage.csv", "spark_runs.csv")
TEAMS = ("data", "web", "=ml")


class Killed(BaseException):
    pass


@dataclass
class Pod:
    name: str
    team: str
    start: int
    end: int
    is_spark: bool

    def objects(self, now):
        """It stays listed for long enough that the next snapshot nearly always sees its end."""
        if not self.start <= now < self.end + 6 * DAY:
            return []
        end = self.end if self.end <= now else None
        if self.is_spark:
            # A failed run gets no estimated executors, so its driver is its only pod.
            resource = application(
                self.name, run=self.name, submitted=self.start, ended=end, state=end and "FAILED"
            )
            found = [driver(self.name, run=self.name, started=self.start, finished=end), resource]
        else:
            found = [
                team_pod(self.name, self.team, started=minutes(self.start), finished=end and minutes(end))
            ]
        found[0]["metadata"]["creationTimestamp"] = stamp(minutes(self.start))
        return found


class Months:
    """Each event is a method. `play` follows it with an ordinary run and every check."""

    EVENTS = (
        "outage",
        "hide_a_kind",
        "far_future",
        "late_snapshot",
        "jump_and_rewind",
        "change_settings",
        "forget_the_config",
        "add_recipient",
        "render",
        "dry_run",
        "retire",
        "shorten_retention",
        "kill_run",
        "kill_render",
        "block_a_folder",
    )

    def __init__(self, command, relay, dice):
        self.command, self.relay, self.dice = command, relay, dice
        self.kills, self.emails_read, self.revision_count, self.diary = 0, 0, 0, []
        self.settings = priced(1, interval="24h", periods=["week", "month"], mail_periods=["week", "month"])
        self.settings["mail_to"] = ["first@example.com"]
        self.pods = {name: list(self._draw_pods(name)) for name in ("east", "west")}
        self.running = ["east", "west"]
        self.finals = {}  # The revision and the files of each final statement, by folder.
        self.withdrawn = set()  # The folders of the final statements that a rewind took back.
        self.mailed = {}  # The newest revision that each recipient was sent of each period.
        self.seen_ending = set()  # The pods whose end an ordinary run has listed.
        for day in (20, 24, 30):  # After these, there are final statements to spoil.
            self.now = day * DAY
            self.ordinary_run()
        self.check_final_statements()

    def draw_events(self, steps):
        """Every event comes once before any comes again."""
        rounds = (self.dice.sample(self.EVENTS, len(self.EVENTS)) for _ in range(0, steps, len(self.EVENTS)))
        return [event for events in rounds for event in events][:steps]

    def play(self, event):
        self.now += self.dice.randint(60, 3 * DAY)
        self.diary.append(f"{stamp(minutes(self.now))} {event}")
        getattr(self, event)()
        assert half_written(self.files()) == []
        self.check_final_statements()
        self.now += self.dice.randint(5, DAY)
        self.ordinary_run()
        assert out_of_step(self.files()) == []
        self.check_final_statements()
        self.check_files_against_sql()
        self.check_pod_hours()
        self.check_emails()

    # What can happen.

    def outage(self):
        self.now += self.dice.randint(4 * DAY, 12 * DAY)

    def hide_a_kind(self):
        kind = self.dice.choice(["Node", "Pod", "SparkApplication"])
        for _ in range(self.dice.randint(1, 3)):
            assert self.run("east", without=kind).status in (0, 3)
            self.now += 2 * DAY

    def far_future(self):
        at = datetime.now(UTC) + timedelta(days=self.dice.choice([1, 300]))
        assert self.run(self.any_cluster(), at=at).status in (1, 2)

    def late_snapshot(self):
        assert self.run("east", at=minutes(self.now - 30 * DAY)).status == 0

    def jump_and_rewind(self):
        """A wrong date that is still in the past cannot be refused, but it can be taken back."""
        name = self.any_cluster()
        assert self.run(name, at=minutes(self.now + self.dice.randint(3, 12) * DAY)).status == 0
        self.check_final_statements()
        assert self.call("rewind", "--cluster", name, "--to", stamp(minutes(self.now)), "--yes").status == 0
        self.withdrawn |= {folder for folder in self.finals if not folder.exists()}
        self.finals = {folder: final for folder, final in self.finals.items() if folder.exists()}
        self.read_emails()
        self.mailed = {key: revision for key, revision in self.mailed.items() if key[0].exists()}

    def change_settings(self):
        self.settings |= self.other_settings()

    def forget_the_config(self):
        assert self.run("east", settings={"interval": "24h", "periods": ["week", "month"]}).status == 0

    def add_recipient(self):
        self.settings["mail_to"].append(f"reader-{len(self.diary)}@example.com")

    def render(self, *options):
        """One of the last reports is rendered with other prices and teams. Most of them are final."""
        periods = sorted((manifest["period"] for _, manifest in self.manifests()), key=itemgetter("end"))
        kind, at = itemgetter("kind", "end")(self.dice.choice(periods[-4:]))
        only = self.dice.choice([(), ("--cluster", "east")])
        settings = self.settings | self.other_settings()
        result = self.call("render", "--period", kind, "--at", at, *only, *options, settings=settings)
        assert result.status == 0 or re.search("kept only as daily totals|different prices", result.error)

    def dry_run(self):
        before = self.files(), query(self.command, "SELECT * FROM settings_history")
        self.render("--dry-run")
        assert (self.files(), query(self.command, "SELECT * FROM settings_history")) == before

    def retire(self):
        """The cluster west is retired, or it comes back."""
        if "west" in self.running:
            assert self.call("retire", "--cluster", "west").status == 0
        self.running = ["east"] if "west" in self.running else ["east", "west"]

    def shorten_retention(self):
        for name in self.dice.sample(["samples", "hourly", "lifetimes", "lifetimes", "daily"], 3):
            self.settings[f"keep_{name}_days"] = self.dice.choice([1, 3, 10, 30])

    def kill_run(self):
        self.kill(lambda: self.run(self.any_cluster()), after=self.dice.randint(1, 350))

    def kill_render(self):
        self.kill(self.render, after=self.dice.randint(1, 120))

    def block_a_folder(self):
        """The week that is under way ends while a file is in the way of its folder."""
        monday = minutes(self.now) - timedelta(days=minutes(self.now).weekday())
        blocked = Path("reports/week", str(monday.date()))
        if not blocked.exists():
            blocked.parent.mkdir(exist_ok=True)
            blocked.write_text("in the way")
            self.now += 7 * DAY
            assert str(blocked) in self.run("east").error
            blocked.unlink()

    # What must hold.

    def check_final_statements(self):
        """No final figure changes without a revision, which keeps the earlier files and every run."""
        for folder, manifest in self.manifests():
            if manifest.get("kept_in") or not (manifest["final"] or folder in self.finals):
                continue
            files = {name: (folder / name).read_bytes() for name in FINAL_FILES}
            revision, earlier = self.finals.get(folder, (manifest["revision"], files))
            if manifest["revision"] > revision:
                self.revision_count += 1
                entry = manifest["revisions"][revision]
                assert all((entry["reasons"], entry["changes"]))
                assert f"Revision {manifest['revision']}" in (folder / "index.html").read_text()
                assert earlier.items() <= files_under(folder / entry["replaced"]).items()
                if not any("rewound" in reason for reason in entry["reasons"]):
                    assert _run_ids(files) >= _run_ids(earlier), folder
            else:
                assert (manifest["revision"], files) == (revision, earlier), folder
            self.finals.pop(folder, None)
            if manifest["final"]:
                self.finals[folder] = manifest["revision"], files

    def check_files_against_sql(self):
        """A final statement has the hours of the views, and their cost unless the settings have changed since."""
        days = query(
            self.command, "SELECT cluster, day, team, cpu_core_hours, total_cost FROM daily_chargeback"
        )
        [(newest, kept_from)] = query(
            self.command,
            "SELECT (SELECT MAX(id) FROM census_changes), MAX(daily_kept_from) AS kept FROM census_clusters",
        )
        for folder, manifest in self.manifests():
            lines, items = csv_file(folder / "chargeback.csv"), csv_file(folder / "chargeback_detail.csv")
            assert _sums(lines, "total_cost") == pytest.approx(_sums(items, "cost"), abs=1e-6), folder
            start, end = manifest["period"]["start"], manifest["period"]["end"]
            if not manifest["final"] or datetime.fromisoformat(start).timestamp() < kept_from:
                continue
            clusters = {row["cluster"] for row in manifest["coverage"]["clusters"]}
            in_sql = [
                {"cluster": cluster, "team": team, "cpu_core_hours": hours, "total_cost": cost}
                for cluster, day, team, hours, cost in days
                if start[:10] <= day < end[:10] and cluster in clusters
            ]
            hours = [sum(_sums(rows, "cpu_core_hours").values()) for rows in (lines, in_sql)]
            assert hours[0] == pytest.approx(hours[1]), folder
            if manifest["change_id"] == newest:
                in_file, in_views = _sums(lines, "total_cost"), _sums(in_sql, "total_cost")
                assert all(abs(in_file[key] - in_views[key]) < 0.03 for key in {*in_file, *in_views}), folder

    def check_pod_hours(self):
        """No pod has more hours than it existed. Each has one core, and is its own workload."""
        sql = "SELECT workload, SUM(cpu_core_hours) FROM daily_usage GROUP BY workload"
        pods = {pod.name: pod for pods in self.pods.values() for pod in pods}
        for name, hours in query(self.command, sql):
            pod = pods[name]
            # If no snapshot lists its end, that is estimated, within the three intervals that make a gap.
            slack = 0 if pod.name in self.seen_ending else 1.5 * DAY
            assert hours * 60 <= min(pod.end + slack, self.now) - pod.start + 1e-6, pod

    def check_emails(self):
        """Whoever was mailed a statement has been told of its newest revision."""
        self.read_emails()
        reissued = [(folder, told) for (folder, _), told in self.mailed.items() if folder in self.withdrawn]
        if any(json_file(folder / "report.json")["revision"] > told for folder, told in reissued):
            self.now += 5  # A revision that came with a due report is mailed by the next run.
            self.ordinary_run()
            self.read_emails()
        for (folder, recipient), revision in self.mailed.items():
            assert revision == json_file(folder / "report.json")["revision"], (folder, recipient)

    def read_emails(self):
        for message, recipients in list(zip(self.relay.messages, self.relay.recipients, strict=True))[
            self.emails_read :
        ]:
            self.emails_read += 1
            kind, day, revision = re.search(
                r"the (\w+) \w+ ([\d-]+)(?:, revision (\d+))?", message["Subject"]
            ).groups()
            self.mailed |= {
                (Path("reports", kind, day), recipient): int(revision or 0) for recipient in recipients
            }

    # How the jobs are run.

    def ordinary_run(self):
        for name in self.running:
            result = self.run(name)
            assert result.status == 0, result.logs
            self.seen_ending |= {
                pod.name for pod in self.pods[name] if pod.end <= self.now and pod.objects(self.now)
            }

    def run(self, name, *, at=None, without=None, settings=None):
        objects = [
            namespace("kube-system", uid=name),
            machine(cpu=16, gib=64, metadata={"uid": f"node-{name}"}),
        ]
        objects += [found for pod in self.pods[name] for found in pod.objects(self.now)]
        dump = self.command.dump(found for found in objects if found["kind"] != without)
        source = ("--from-file", dump, "--cluster", name, *([] if without == "Pod" else ["--complete"]))
        return self.call("run", *source, "--at", stamp(at or minutes(self.now)), settings=settings)

    def call(self, *arguments, settings=None):
        Path("census.yaml").write_text(json.dumps(settings or self.settings))
        self.diary.append(f"    {' '.join(arguments)}")
        return self.command(*arguments, "--config", "census.yaml")

    def kill(self, action, *, after):
        """Stop the action at one of its SQL statements, if it has that many."""
        statements = count(1)

        def die(*_):
            if next(statements) >= after:
                raise Killed

        with suppress(Killed), before_sql("", die):
            action()
        self.command("--version")  # This drops what the killed command had printed.
        self.kills += 1

    def any_cluster(self):
        return self.dice.choice(self.running)

    def other_settings(self):
        day = str(minutes(self.now - self.dice.randint(0, 30) * DAY).date())
        override = {"namespace": "spark", "team": self.dice.choice(TEAMS), "valid_from": day}
        return priced(
            round(self.dice.uniform(0.5, 3), 3),
            spread=self.dice.choice([[], ["idle"]]),
            team_overrides=self.dice.choice([[], [override]]),
        )

    def manifests(self):
        paths = sorted(
            [*Path("reports").glob("week/*/report.json"), *Path("reports").glob("month/*/report.json")]
        )
        return [(path.parent, json_file(path)) for path in paths]

    def files(self):
        files = files_under("reports")
        return {name: files[name] for name in files if name.startswith(("latest/", "week/", "month/"))}

    def _draw_pods(self, cluster):
        for day in range(20, 280, 2):
            start = day * DAY + self.dice.randrange(DAY)
            length = self.dice.choice([1, 90, DAY, 5 * DAY])
            name = f"{cluster}-{''.join(self.dice.choices('aeiou', k=12))}"
            yield Pod(name, self.dice.choice(TEAMS), start, start + length, self.dice.random() < 0.5)


def _run_ids(files):
    return {(row["cluster"], row["run_id"]) for row in rows_of(files["spark_runs.csv"].decode())}


def _sums(rows, column):
    sums = Counter()
    for row in rows:
        sums[row["cluster"], row["team"].lstrip("'")] += float(row[column] or 0)
    return Counter({key: total for key, total in sums.items() if total})
