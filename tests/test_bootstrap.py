"""What bootstrap.py asks of pip and uv. `.ci/run` runs it for real."""

import subprocess
from pathlib import Path

import pytest

import bootstrap


@pytest.fixture
def calls(monkeypatch):
    made = []
    monkeypatch.setattr(bootstrap, "find_uv", lambda: "uv")
    monkeypatch.setattr(subprocess, "call", lambda command, **_: made.append(command) or 0)
    return made


def test_demo_task_installs_neither_torch_nor_tools(calls):
    assert bootstrap.main(["demo", "-o", "here"]) == 0
    sync, run = calls
    assert {"--frozen", "--no-dev"} <= set(sync)
    assert "train" not in sync
    assert run[1:] == ["-m", "undersight", "demo", "-o", "here"]
    assert Path(run[0]).is_relative_to(bootstrap.VENV)


def test_test_task_propagates_failure(calls, monkeypatch):
    monkeypatch.setattr(subprocess, "call", lambda command, **_: int("pytest" in command))
    assert bootstrap.main(["test"]) == 1


def test_unknown_task_installs_nothing(calls, capsys):
    assert bootstrap.main(["dmeo"]) == 2
    assert "bootstrap.py demo" in capsys.readouterr().out
    assert not calls
