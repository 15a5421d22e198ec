"""An installed copy runs from another folder, with its own templates and migrations."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import csv_file
from tests.support.inventories import CASES

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SHIPPED = ("pyproject.toml", "README.md", "handler.py", "report", "templates", ".gitignore")


def call(*arguments, **options):
    process = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_job(tmp_path, source):
    project, target, elsewhere = (tmp_path / name for name in ("project", "site", "elsewhere"))
    project.mkdir()
    elsewhere.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, project / name)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        call(*pip, "wheel", *offline, "--wheel-dir", tmp_path, project)
        [package] = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "all"]):
            call(*git, *step)
        package = f"git+{project.as_uri()}"
    call(*pip, "install", *offline, "--no-compile", "--target", target, package)
    shutil.rmtree(project)

    options = {"cwd": elsewhere, "env": os.environ | {"PYTHONPATH": str(target)}}
    call(target / "bin" / "kube-census", "run", "--from-file", CASES / "pods.json", **options)
    origins = call(
        sys.executable, "-c", "import handler, report; print(handler.__file__, report.__file__)", **options
    )

    assert len(csv_file(elsewhere / "reports/latest/nodes.csv")) == 12
    assert origins.split() == [str(target / "handler.py"), str(target / "report/__init__.py")]
