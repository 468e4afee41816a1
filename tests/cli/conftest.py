from types import SimpleNamespace

import pytest

from undersight.cli import main

SPECIMEN = """
[[layers]]
material = "cfrp"
thickness = 3

[[defects]]
kind = "void"
depth = 1
circle = [16, 16, 5]

[camera]
rows = 64
columns = 64
"""


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, from an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run_command


@pytest.fixture(scope="session")
def plate(tmp_path_factory):
    """The recording that `simulate` writes of one void, 1 mm deep; mask.png lies beside it."""
    directory = tmp_path_factory.mktemp("plate")
    (directory / "plate.toml").write_text(SPECIMEN)
    with pytest.raises(SystemExit, match="0"):
        main(["simulate", str(directory / "plate.toml"), "-o", str(directory)])
    return directory / "recording.h5"
