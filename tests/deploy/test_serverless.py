"""What serverless.yml would make in an AWS account."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import handler
from report.cluster.auth.eks import RBAC_GROUP
from report.lambda_handler import METRICS_NAMESPACE, Event, parse_event
from tests.deploy.stack import ACCOUNT, Stack, package
from tests.support.builders import T0, stamp
from tests.support.mail import LEAD, SENDER
from tests.support.rbac import BINDING

SECRET = f"arn:aws:secretsmanager:us-east-1:{ACCOUNT}:secret"
KEY = f"arn:aws:kms:us-east-1:{ACCOUNT}:key/11111111-2222-3333-4444-555555555555"
BOUNDARY = f"arn:aws:iam::{ACCOUNT}:policy/boundary"
OPTIONS = {
    "eksCluster": "prod",
    "eksRegion": "eu-west-1",
    "eksRole": f"arn:aws:iam::{ACCOUNT}:role/reader",
    "mailFrom": SENDER,
    "mailTo": LEAD,
    "smtpPasswordSecret": f"{SECRET}:smtp-AbCdEf",
    "alarmEmail": LEAD,
    "databaseSecret": f"{SECRET}:database-AbCdEf",
    "subnets": "subnet-11111111,subnet-22222222",
    "securityGroups": "sg-11111111",
    "kmsKey": KEY,
    "permissionsBoundary": BOUNDARY,
    "reservedConcurrency": 2,
    "memory": 3008,
    "watch": "false",
    "logDays": 90,
    "architecture": "arm64",
}


@pytest.fixture
def usual(usual_template):
    return Stack(usual_template)


def rules_of(stack, function):
    rules = stack.of_type("Events::Rule")
    return [rule for rule in rules if rule["Targets"][0]["Arn"] == f"<{function}LambdaFunction.Arn>"]


def watch_events(stack):
    return [parse_event(json.loads(rule["Targets"][0]["Input"])) for rule in rules_of(stack, "Watch")]


def test_each_option_takes_effect_and_cfn_lint_accepts_every_variant(usual_template, tmp_path):
    everything = package(tmp_path / "everything", **OPTIONS)
    private = package(
        tmp_path / "private", kubeconfigSecret=f"{SECRET}:kubeconfig-AbCdEf", links="attachments"
    )
    cfn_lint = Path(sys.executable).with_name("cfn-lint")
    done = subprocess.run(
        [cfn_lint, usual_template, everything, private], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "")

    stack = Stack(everything)
    assert [role["PermissionsBoundary"] for role in stack.of_type("IAM::Role")] == [BOUNDARY] * 2
    assert KEY in str(stack.properties("Bucket")["BucketEncryption"])
    through_s3 = {"kms:ViaService": "s3.us-east-1.amazonaws.com"}
    assert stack.allows("Run", "kms:GenerateDataKey", KEY, through_s3)
    assert stack.allows("Link", "kms:Decrypt", KEY, through_s3)
    assert not stack.allows("Link", "kms:Decrypt", KEY)
    assert len(stack.properties("RunLambdaFunction")["VpcConfig"]["SubnetIds"]) == 2
    assert (
        stack.properties("WatchLambdaFunction")["VpcConfig"]
        == stack.properties("RunLambdaFunction")["VpcConfig"]
    )
    assert [rule["State"] for rule in rules_of(stack, "Watch")] == ["DISABLED"]
    assert stack.allows("Run", "ec2:CreateNetworkInterface", "*")
    assert not stack.allows("Link", "secretsmanager:GetSecretValue", OPTIONS["databaseSecret"])
    assert [group["RetentionInDays"] for group in stack.of_type("Logs::LogGroup")] == [90] * 3
    assert OPTIONS["eksRole"] in stack.outputs["AccessEntryCommand"]["Value"]

    stack = Stack(private)
    assert [function["Handler"] for function in stack.of_type("Lambda::Function")] == ["handler.handler"] * 2
    assert stack.of_type("Lambda::Url") == stack.of_type("SecretsManager::Secret") == []
    assert [each["Principal"] for each in stack.of_type("Lambda::Permission")] == ["events.amazonaws.com"] * 2


def test_each_handler_exists_and_nothing_is_reserved_unasked(usual):
    functions = usual.of_type("Lambda::Function")
    assert len(functions) == 3
    for function in functions:
        module, name = function["Handler"].split(".")
        assert (module, callable(getattr(handler, name)), function["Runtime"]) == (
            "handler",
            True,
            "python3.13",
        )
        assert function.keys().isdisjoint({"ReservedConcurrentExecutions", "VpcConfig"})


def test_one_schedule_keeps_the_events_time_and_agrees_with_the_interval(usual):
    [rule] = rules_of(usual, "Run")
    assert (rule["ScheduleExpression"], usual.environment("Run")["CENSUS_INTERVAL"]) == (
        "rate(5 minutes)",
        "5m",
    )
    assert [target.keys() for target in rule["Targets"]] == [{"Arn", "Id"}]
    assert usual.properties("RunLambdaFunction")["Timeout"] < 300


def test_the_watch_runs_every_minute_with_the_jobs_settings_and_cannot_delete_the_history(usual):
    [rule] = rules_of(usual, "Watch")
    assert (rule["ScheduleExpression"], rule["State"]) == ("rate(1 minute)", "ENABLED")
    assert watch_events(usual) == [Event(step="watch")]
    assert usual.environment("Watch") == usual.environment("Run")
    assert usual.properties("WatchLambdaFunction")["Timeout"] < 60
    assert usual.allows("Watch", "logs:PutLogEvents", "<WatchLogGroup.Arn>")
    assert not usual.allows("Watch", "s3:DeleteObject", "<Bucket.Arn>/history/census.db")


def test_the_bucket_is_private_outlives_the_stack_and_never_expires_the_database(usual):
    bucket = usual.resources["Bucket"]
    assert (bucket["DeletionPolicy"], bucket["UpdateReplacePolicy"]) == ("Retain", "Retain")
    assert list(bucket["Properties"]["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert "AES256" in str(bucket["Properties"]["BucketEncryption"])

    versions, reports = bucket["Properties"]["LifecycleConfiguration"]["Rules"]
    assert versions["NoncurrentVersionExpiration"] == {"NoncurrentDays": 1}
    assert versions.keys().isdisjoint({"Prefix", "ExpirationInDays", "ExpirationDate"})
    expiring, variables = f"s3://<Bucket>/{reports['Prefix']}", usual.environment("Run")
    assert f"{variables['CENSUS_OUTPUT']}/".startswith(expiring)
    assert not variables["CENSUS_DATABASE"].startswith(expiring)


def test_the_public_function_can_read_the_reports_and_nothing_else(usual):
    def may_read(key):
        return usual.allows("Link", "s3:GetObject", f"<Bucket.Arn>/{key}")

    assert may_read("reports/month/2026-03-01/index.html")
    assert may_read("reports/teams/ml/month/2026-03-01/index.html")
    assert not may_read(usual.environment("Run")["CENSUS_DATABASE"].removeprefix("s3://<Bucket>/"))
    assert may_read("reports/index.html")
    assert may_read("reports/latest/index.html")
    assert not may_read("reports/withdrawn/20260303T150000Z/day/2026-03-02/index.html")
    own = {action for action in usual.actions("Link") if not action.startswith("logs:")}
    assert own == {"s3:GetObject", "secretsmanager:GetSecretValue"}


def test_the_function_url_has_both_permissions_and_no_other_way_in(usual):
    public = {
        each["Action"]: each for each in usual.of_type("Lambda::Permission") if each["Principal"] == "*"
    }
    assert public.keys() == {"lambda:InvokeFunctionUrl", "lambda:InvokeFunction"}
    assert public["lambda:InvokeFunction"]["InvokedViaFunctionUrl"]
    assert {each["FunctionName"] for each in public.values()} == {"<LinkLambdaFunction>"}


def test_alarms_cover_failures_and_silence(usual):
    alarms = {(each["Namespace"], each["MetricName"]): each for each in usual.of_type("CloudWatch::Alarm")}
    assert alarms.keys() == {
        ("AWS/Lambda", "Errors"),
        *((METRICS_NAMESPACE, name) for name in ("Stored", "Partial", "MissingClusters")),
    }
    assert alarms[METRICS_NAMESPACE, "Stored"]["TreatMissingData"] == "breaching"
    assert all(each["AlarmActions"] == ["<AlarmTopic>"] for each in alarms.values())


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"links": "attachment"}, "one of function, base_url"),
        ({"subnets": "subnet-11111111"}, "and securityGroups"),
    ],
)
def test_params_that_could_never_work_are_refused(tmp_path, params, words):
    with pytest.raises(AssertionError, match=words):
        package(tmp_path, **params)


def test_the_access_entry_names_the_group_that_the_cluster_role_is_bound_to(usual):
    assert usual.outputs["AccessEntryCommand"]["Value"] == (
        "aws eks create-access-entry --region us-east-1 --cluster-name prod "
        f"--principal-arn <RunRole.Arn> --kubernetes-groups {RBAC_GROUP}"
    )
    assert [subject["name"] for subject in BINDING["subjects"]] == [RBAC_GROUP]


def test_a_fleet_gets_an_event_for_each_cluster_one_reporter_and_leave_to_reach_just_those(tmp_path):
    role, secret = OPTIONS["eksRole"], f"{SECRET}:lab-AbCdEf"
    clusters = [
        {"name": "here", "eks_cluster": "prod"},
        {"name": "abroad", "eks_cluster": "prod", "eks_region": "eu-west-1", "eks_role": role},
        {"name": "the lab", "kubeconfig_secret": secret},
    ]
    teams = {
        "ml": {"webhook_secret": "ml-slack"},
        "web": {"webhook_secret": f"{SECRET}:web-AbCdEf"},
        "qa": None,
    }
    options = {"perCluster": "true", "databaseSecret": OPTIONS["databaseSecret"]}
    stack = Stack(
        package(tmp_path, settings={"clusters": clusters, "teams": teams, "webhook_secret": "ops"}, **options)
    )

    targets = [target["InputTransformer"] for rule in rules_of(stack, "Run") for target in rule["Targets"]]
    assert all(target["InputPathsMap"] == {"time": "$.time"} for target in targets)
    events = (json.loads(target["InputTemplate"].replace("<time>", stamp(T0))) for target in targets)
    assert list(map(parse_event, events)) == [
        *(Event(step="snapshot", cluster=found["name"], slot=T0) for found in clusters),
        Event(step="report", slot=T0),
    ]
    assert watch_events(stack) == [Event(step="watch", cluster=found["name"]) for found in clusters]
    assert stack.allows("Run", "eks:DescribeCluster", f"arn:aws:eks:us-east-1:{ACCOUNT}:cluster/prod")
    assert not stack.allows("Run", "eks:DescribeCluster", f"arn:aws:eks:eu-west-1:{ACCOUNT}:cluster/prod")
    assert stack.allows("Run", "sts:AssumeRole", role)
    for name, is_allowed in {
        "lab": True,
        "ops": True,
        "ml-slack": True,
        "web": True,
        "ml-slack-other": False,
    }.items():
        assert stack.allows("Run", "secretsmanager:GetSecretValue", f"{SECRET}:{name}-AbCdEf") == is_allowed
