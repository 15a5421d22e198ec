"""`kube-census check` against the real parts, each broken in turn."""

from pathlib import Path

import psycopg
import pytest

import handler
from tests.servers.lambda_service import function_url
from tests.servers.processes import free_ports
from tests.servers.serving import serving
from tests.support.command import files_under
from tests.support.mail import CLUSTER, FINANCE, LEAD, SENDER, configure
from tests.support.rbac import ROLE

pytestmark = pytest.mark.slow

DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
NO_KEY = b"<Error><Code>NoSuchKey</Code></Error>"


def verdicts(command, part, *arguments):
    rows = command("check", "--format", "json", *arguments).json
    return [f"{row['status']}: {row['detail']}" for row in rows if row["part"] == part]


def verdict(command, part, *arguments):
    [only] = verdicts(command, part, *arguments)
    return only


def test_a_valid_setup_passes_and_nothing_is_created_or_mailed(command, apiserver, relay, monkeypatch):
    configure(monkeypatch, mail_from=SENDER, mail_to=LEAD, **relay.settings)
    result = command("check", "--kubeconfig", apiserver.service_account_kubeconfig(ROLE["rules"]))
    assert result.status == 0
    passed = {line.split()[1] for line in result.out.splitlines() if line.startswith("ok")}
    assert passed == {"cluster", "rbac", "database", "output", "mail"}
    assert "sparkapplications.sparkoperator.k8s.io is not installed" in result.out
    assert (list(Path().iterdir()), relay.messages) == ([], [])


def test_each_missing_verb_is_named(command, apiserver):
    apiserver.install_crd("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", ["v1beta2"])
    rules = [
        {"apiGroups": [""], "resources": ["pods", "namespaces", "resourcequotas"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "watch"]},
    ]
    lines = verdicts(command, "rbac", "--kubeconfig", apiserver.service_account_kubeconfig(rules))
    assert [line.split(" is missing")[0] for line in lines if line.startswith("failed")] == [
        "failed: The verb list on nodes",
        "failed: The verb list on sparkapplications.sparkoperator.k8s.io",
    ]


def test_one_failure_hides_no_other(command, control_plane):
    Path("file").write_text("neither a database nor a folder, but long enough to be read")
    kubeconfig = control_plane.write_kubeconfig({"token": "wrong"})
    result = command("check", "--kubeconfig", kubeconfig, "--database", "file", "--output", "file")
    assert result.status == 1
    failed = [line.split()[1] for line in result.out.splitlines() if line.startswith("failed")]
    assert failed == ["cluster", "database", "output"]
    assert "refuses the credentials" in result.out


def test_a_history_is_left_as_it_is_and_its_time_zone_is_compared(command):
    command.run_at(0, CLUSTER)
    before = files_under(".")
    assert "holds 1 cluster, and can be written" in verdict(command, "database")
    assert "cuts its days in UTC" in verdict(command, "database", "--time-zone", "Asia/Tokyo")
    assert files_under(".") == before


def test_a_postgresql_user_without_rights_is_told_which(command, postgres_url):
    user = f"reader_{postgres_url.rpartition('_')[2]}"
    as_reader = ("--database", postgres_url.replace("census@", f"{user}@"))
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {user} LOGIN")
        assert verdict(command, "database", "--database", postgres_url).startswith("ok: The next run starts")
        assert "Grant it CREATE" in verdict(command, "database", *as_reader)
        command.run_at(0, CLUSTER, "--database", postgres_url)
        admin.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user}")
        assert "permission denied for table" in verdict(command, "database", *as_reader)
    assert verdict(command, "database", "--database", postgres_url).startswith("ok")


def test_a_bucket_is_tried_without_starting_a_history(command, s3):
    arguments = ("--database", f"s3://{s3.bucket}/census.db", "--output", f"s3://{s3.bucket}/reports")
    assert [verdict(command, part, *arguments)[:2] for part in ("database", "output")] == ["ok", "ok"]
    keys = [item["Key"] for item in s3.client.list_objects_v2(Bucket=s3.bucket)["Contents"]]
    assert keys == ["census.db.check", "reports/check/probe.json"]
    assert "Create the bucket" in verdict(command, "output", "--output", "s3://no-such-bucket")


@pytest.mark.parametrize(
    ("missing", "part", "words"),
    [
        ((403, {}, DENIED), "output", "s3:ListBucket"),
        ((403, {}, DENIED), "database", "s3:ListBucket"),
        ((404, {}, NO_KEY), "database", "ignores conditional writes"),
    ],
)
def test_a_store_that_would_lose_history_is_detected(command, monkeypatch, missing, part, words):
    def answer(request, _body):
        return (200, {}, b"") if request.command == "PUT" or request.path.endswith("probe.json") else missing

    with serving(answer) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        line = verdict(
            command, part, "--database", "s3://census/census.db", "--output", "s3://census/reports"
        )
    assert line.startswith("failed")
    assert words in line


def test_a_refused_recipient_or_sender_is_named(command, relay, monkeypatch):
    configure(monkeypatch, mail_from=SENDER, mail_to=f"{LEAD},{FINANCE}", **relay.settings)
    relay.replies[FINANCE] = "550 No such user"
    assert verdict(command, "mail").startswith(f"failed: Mail to {FINANCE} (550 No such user) is refused")
    relay.replies[SENDER] = "553 Not yours"
    assert "refused the sender (553 Not yours). Check mail_from" in verdict(command, "mail")


def test_the_link_function_must_answer_and_share_the_secret(command, s3, aws, monkeypatch):
    configure(monkeypatch, output=f"s3://{s3.bucket}/reports", link_secret=aws.secret("links", "k" * 64))

    def with_its_own_secret(event):
        with monkeypatch.context() as its_own:
            configure(its_own, link_secret="links", output=f"s3://{s3.bucket}/reports")
            return handler.link(event, None)

    with function_url(with_its_own_secret) as url:
        configure(monkeypatch, link_url=url)
        with monkeypatch.context() as elsewhere:
            configure(elsewhere, output=f"s3://{s3.bucket}/elsewhere")
            assert "allow its role s3:GetObject" in verdict(command, "links")
        assert verdict(command, "links").startswith("ok")
        configure(monkeypatch, link_secret=aws.secret("other", "o" * 64))
        assert "It has another secret" in verdict(command, "links")
    with serving(lambda *_: (403, {}, b"Forbidden")) as url:
        configure(monkeypatch, link_url=url)
        assert "lambda:InvokeFunctionUrl and lambda:InvokeFunction" in verdict(command, "links")
    configure(monkeypatch, link_url=f"http://127.0.0.1:{free_ports(1)[0]}")
    assert verdict(command, "links").startswith("warning")
