import pytest

from tests.servers.chat import running_chat
from tests.support.command import command

__all__ = ["command"]


@pytest.fixture
def chat(monkeypatch):
    with running_chat() as server:
        monkeypatch.setenv("SLACK_URL", server.slack_url)
        monkeypatch.setenv("TEAMS_URL", server.teams_url)
        yield server
