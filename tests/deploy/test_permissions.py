"""Both functions run with the stack's own variables, and each AWS call is held against the stack's own policy."""

import json
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import parseaddr
from pathlib import Path

import botocore
import pytest
import urllib3

import handler
from tests.deploy.stack import ACCOUNT, ROOT, Stack, package
from tests.servers.aws_prices import running_prices
from tests.servers.lambda_service import function_url
from tests.servers.minio import new_bucket
from tests.support.bills import MARCH, delivery, hourly
from tests.support.builders import stamp
from tests.support.mail import CLUSTER, LEAD, SENDER, configure, links_of
from tests.support.rbac import apply_shipped_role


def permissions_for(service, operation, region, given):
    """What IAM is asked. A call that is not known here fails the test."""
    match service, operation:
        case "s3", "GetObject" | "HeadObject" | "PutObject":
            actions = ["PutObject" if operation == "PutObject" else "GetObject"] + ["GetObject"] * (
                "IfMatch" in given
            )
            return [
                (f"s3:{action}", f"arn:aws:s3:::{given['Bucket']}/{given['Key']}", {}) for action in actions
            ]
        case "s3", "DeleteObject":
            return [("s3:DeleteObject", f"arn:aws:s3:::{given['Bucket']}/{given['Key']}", {})]
        case "s3", "ListObjectsV2":
            return [("s3:ListBucket", f"arn:aws:s3:::{given['Bucket']}", {"s3:prefix": given["Prefix"]})]
        case "pricing" | "ec2", "GetProducts" | "DescribeSpotPriceHistory":
            return [(f"{service}:{operation}", "*", {})]
        case "secretsmanager", "GetSecretValue":
            return [("secretsmanager:GetSecretValue", given["SecretId"], {})]
        case "eks", "DescribeCluster":
            return [("eks:DescribeCluster", f"arn:aws:eks:{region}:{ACCOUNT}:cluster/{given['name']}", {})]
        case "sts", "AssumeRole":
            return [("sts:AssumeRole", given["RoleArn"], {})]
        case "sts", "GetCallerIdentity":
            return []
        case "sesv2", "SendEmail":
            sender = parseaddr(given["FromEmailAddress"])[1]
            identity = f"arn:aws:ses:{region}:{ACCOUNT}:identity/{sender}"
            return [
                (f"ses:{action}", identity, {"ses:FromAddress": sender})
                for action in ("SendEmail", "SendRawEmail")
            ]
        case "sesv2", "GetAccount":
            return [("ses:GetAccount", "*", {})]
    pytest.fail(f"The code calls {service} {operation}, which this test and serverless.yml must learn of.")


class Account:
    def __init__(self, monkeypatch, s3):
        self._monkeypatch, self._function, self.stack, self.asked = monkeypatch, None, None, []
        self.made = {"Bucket": s3.bucket, "Bucket.Arn": f"arn:aws:s3:::{s3.bucket}"}

    def watch_session(self, session):
        def record(params, model, context, **_):
            is_assumed = session.get_credentials().token is not None  # Then another role's policy counts.
            if self._function and not is_assumed:
                call = (model.service_model.service_name, model.name, context.get("client_region"))
                self.asked += [(self._function, *needed) for needed in permissions_for(*call, params)]

        # botocore emits this for every call, and for every URL that is presigned.
        session.register("provide-client-params", record)

    @contextmanager
    def _as(self, function):
        outer, self._function = self._function, function
        with self._monkeypatch.context() as own:
            for name, value in self.stack.environment(function).items():
                own.setenv(name, value)
            own.setenv("AWS_LAMBDA_FUNCTION_NAME", function)
            yield
        self._function = outer

    def run(self, event):
        with self._as("Run"):
            return handler.handler(event, None)

    def link(self, event):
        with self._as("Link"):
            return handler.link(event, None)

    def do_everything(self, command):
        """A snapshot from last week first, so that an email is due."""
        with self._monkeypatch.context() as earlier:
            configure(earlier, from_file=command.dump(CLUSTER[1:]), complete=True, cluster="earlier")
            configure(earlier, at=stamp(datetime.now(UTC) - timedelta(days=7)))
            self.run({})
        checked = self.run({"step": "check"})
        assert checked["ok"], checked
        assert len(self.run({})["mailed"]) == 1
        assert not self.run({"step": "watch"})["partial"]
        assert self.run({"step": "mail", "to": LEAD}) == {"refused": []}

    def verify(self):
        assert [each for each in self.asked if not self.stack.allows(*each)] == []
        # Lambda itself writes the logs, and S3 looks at ListBucket only to choose between 404 and 403.
        implicit = {"logs:CreateLogStream", "logs:PutLogEvents", "s3:ListBucket"}
        for function in {each[0] for each in self.asked}:
            used = {each[1] for each in self.asked if each[0] == function}
            assert self.stack.actions(function) - implicit == used - implicit
        assert self.stack.allows("Run", "s3:ListBucket", self.made["Bucket.Arn"])


@pytest.fixture
def account(command, monkeypatch, s3, aws, apiserver):
    shutil.copy(ROOT / "deploy/lambda/census.yaml", ".")
    configure(monkeypatch, periods="week")
    apply_shipped_role(apiserver)
    account = Account(monkeypatch, s3)
    botocore.register_initializer(account.watch_session)
    with running_prices(monkeypatch):
        yield account
    botocore.unregister_initializer(account.watch_session)


def test_eks_ses_and_signed_links(account, usual_template, command, aws, apiserver):
    aws.verify_sender(SENDER)
    with aws.eks_cluster("prod", apiserver), function_url(account.link) as url:
        made = {"LinkSecret": aws.secret("links", "k" * 64), "LinkUrl.FunctionUrl": f"{url}/"}
        account.stack = Stack(usual_template, account.made | made)
        account.do_everything(command)
        links = links_of(aws.sent()[-1][1])
        assert {urllib3.request("GET", link).status for link in links.values()} == {200}
    assert {each[0] for each in account.asked} == {"Run", "Link"}
    account.verify()


def test_an_assumed_role_postgresql_and_smtp(
    account, command, aws, apiserver, relay, postgres_url, monkeypatch
):
    params = {
        "eksCluster": "prod",
        "eksRegion": "eu-west-1",
        "eksRole": f"arn:aws:iam::{ACCOUNT}:role/reader",
        "databaseSecret": aws.secret("database", postgres_url),
        "smtpPasswordSecret": aws.secret("smtp", relay.password),
    }
    template = package(Path("service").absolute(), **params, mailFrom=SENDER, mailTo=LEAD, links="presigned")
    configure(monkeypatch, **relay.settings | {"smtp_password": None})
    account.stack = Stack(template, account.made)
    with aws.eks_cluster("prod", apiserver, region="eu-west-1"):
        account.do_everything(command)
    account.verify()


def test_a_kubeconfig_in_a_secret_a_bill_and_no_mail(account, aws, apiserver, s3, tmp_path):
    billing = new_bucket(s3.endpoint)
    for key, content in delivery("cur2", hourly("i-a", MARCH, 2, 1)).items():
        billing.client.put_object(Bucket=billing.bucket, Key=key, Body=content)
    settings = {"bill": f"s3://{billing.bucket}/exports/bill/"}
    Path("census.yaml").write_text(json.dumps(settings))
    secret = aws.secret("kubeconfig", apiserver.kubectl("config", "view", "--flatten", "--minify"))
    template = package(tmp_path / "service", settings=settings, kubeconfigSecret=secret, links="attachments")
    account.stack = Stack(template, account.made)
    assert account.run({})["stored"]
    assert account.run({"step": "check"})["ok"]
    assert not account.stack.allows("Run", "s3:GetObject", f"arn:aws:s3:::{billing.bucket}/exports/other")
    account.verify()
