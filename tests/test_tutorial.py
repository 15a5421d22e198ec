"""The commands of docs/tutorial.md print what the page shows."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.support.command import command

__all__ = ["command"]

DOCS = Path(__file__).parents[1] / "docs"
FOLDER_ON_PAGE = "/tmp/tutorial"


def test_each_command_prints_what_the_page_shows(command):
    page = (DOCS / "tutorial.md").read_text()
    shutil.copytree(DOCS / "examples", ".", dirs_exist_ok=True)
    command_count = 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "yaml":  # Each such block is added to the config file.
            with Path("census.yaml").open("a") as config:
                config.write(block)
        elif language == "console":
            for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                line, _, shown = example.partition("\n")
                assert run(command, line).replace(str(Path.cwd()), FOLDER_ON_PAGE) == shown, line
                command_count += 1
    assert command_count == page.count("\n$ ") > 0


def run(command, line):
    program, *arguments = shlex.split(line)
    if program != "kube-census":
        return subprocess.check_output([program, *arguments], text=True)
    result = command(*arguments)
    assert result.status == 0, result.logs
    return result.out
