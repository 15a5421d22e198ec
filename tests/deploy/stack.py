"""serverless.yml as osls packages it, and as CloudFormation and IAM would then read it."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests.servers.processes import program

ROOT = Path(__file__).parents[2]
ACCOUNT, REGION = "123456789012", "us-east-1"
_NO_VALUE = object()


def tool(path):
    found = ROOT / "build/tools" / path
    return found if found.exists() else pytest.skip(f"{found.name} is not installed: run `make deploy-tools`")


def package(folder, *, settings=None, **params):
    """Return the template's path. osls never looks inside the zip, so a small one stands in."""
    osls = tool("osls/node_modules/.bin/osls")
    (folder / "dist").mkdir(parents=True)
    shutil.copy(ROOT / "serverless.yml", folder)
    shutil.copytree(ROOT / "deploy", folder / "deploy")
    if settings:
        (folder / "deploy/lambda/census.yaml").write_text(json.dumps(settings))
    with zipfile.ZipFile(
        folder / f"dist/kube-census-{params.get('architecture', 'x86_64')}.zip", "w"
    ) as archive:
        archive.write(ROOT / "handler.py", "handler.py")
    options = [f"--param={name}={value}" for name, value in params.items()]
    command = [program("node"), osls, "package", "--package=out", *options]
    environment = os.environ | {"HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "out/cloudformation-template-update-stack.json"


class Stack:
    """`made` gives what a Ref or a GetAtt comes to, by `Name` or `Name.Attribute`. Others stay in brackets."""

    def __init__(self, template, made=None):
        self._template = json.loads(template.read_text())
        pseudo = {"AWS::AccountId": ACCOUNT, "AWS::Region": REGION, "AWS::Partition": "aws"}
        self._made = pseudo | {"AWS::NoValue": _NO_VALUE} | (made or {})
        self.resources, self.outputs = self._existing("Resources"), self._existing("Outputs")

    def of_type(self, name):
        return [
            found.get("Properties") for found in self.resources.values() if found["Type"] == f"AWS::{name}"
        ]

    def properties(self, name):
        return self.resources[name]["Properties"]

    def environment(self, function):
        return self.properties(f"{function}LambdaFunction")["Environment"]["Variables"]

    def statements(self, function):
        role = self.properties(self.properties(f"{function}LambdaFunction")["Role"].strip("<>").split(".")[0])
        assert "ManagedPolicyArns" not in role
        return [each for policy in role["Policies"] for each in policy["PolicyDocument"]["Statement"]]

    def actions(self, function):
        return {action for each in self.statements(function) for action in _listed(each["Action"])}

    def allows(self, function, action, resource, context=None):
        def matches(statement):
            assert statement["Effect"] == "Allow"
            wanted = [pair for test in statement.get("Condition", {}).values() for pair in test.items()]
            return (
                _like(action, statement["Action"])
                and _like(resource, statement["Resource"])
                and all(_like((context or {}).get(key, ""), patterns) for key, patterns in wanted)
            )

        return any(map(matches, self.statements(function)))

    def _existing(self, section):
        entries = self._template[section].items()
        return {
            name: self._resolve({key: value for key, value in entry.items() if key != "Condition"})
            for name, entry in entries
            if self._holds(entry.get("Condition"))
        }

    def _holds(self, condition):
        return condition is None or self._resolve(self._template["Conditions"][condition])

    def _value(self, name):
        if not name.startswith("AWS::"):
            target = self._template["Resources"][name.partition(".")[0]]
            assert self._holds(target.get("Condition")), f"{name} is used, but is not deployed"
        return self._made.get(name, f"<{name}>")

    def _resolve(self, node):
        match node:
            case list():
                return [value for value in map(self._resolve, node) if value is not _NO_VALUE]
            case {"Fn::If": [condition, yes, no]}:
                return self._resolve(yes if self._holds(condition) else no)
            case {"Condition": str(name)}:
                return self._holds(name)
            case {"Ref": name}:
                return self._value(name)
            case {"Fn::Sub": str(text)}:
                return self._resolve({"Fn::Sub": [text, {}]})
            case {"Fn::Sub": [text, own]}:
                own = self._resolve(own)
                return re.sub(r"\$\{(.*?)\}", lambda found: own.get(found[1]) or self._value(found[1]), text)
            case dict() if (name := next(iter(node), "")).startswith("Fn::"):
                return self._call(name, *self._resolve(node[name]))
            case dict():
                resolved = zip(node, map(self._resolve, node.values()), strict=True)
                return {key: value for key, value in resolved if value is not _NO_VALUE}
        return node

    def _call(self, name, *arguments):
        return {
            "Fn::Equals": lambda one, other: one == other,
            "Fn::Not": lambda one: not one,
            "Fn::And": lambda *parts: all(parts),
            "Fn::Split": lambda mark, text: text.split(mark),
            "Fn::Join": str.join,
            "Fn::GetAtt": lambda *parts: self._value(".".join(parts)),
        }[name](*arguments)


def _listed(value):
    return value if isinstance(value, list) else [value]


def _like(text, patterns):
    return any(fnmatchcase(text, pattern) for pattern in _listed(patterns))
