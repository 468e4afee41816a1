import inspect
import os
import signal
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import undersight
from tests.report.samples import contents
from undersight.cli.commands import enhance
from undersight.transforms.methods import METHODS
from undersight.transforms.scaled_matrix import Scaling

COMMANDS = {
    "info": [],
    "convert": ["out.npy"],
    "inspect": ["-o", "out"],
    "enhance": ["-o", "out"],
    "simulate": ["-o", "out"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "foreign"])
def test_command_reports_bad_file_once(cli, plate, command, damage):
    data = {"empty": b"", "cut": plate.read_bytes()[:3000], "foreign": b"%PDF-1.7\n\xe2\xe3\0"}
    if damage in data:
        Path("bad.h5").write_bytes(data[damage])
    before = contents(Path())
    run = cli(command, "bad.h5", *COMMANDS[command])
    assert (run.code, run.out) == (2, "")
    assert run.err.startswith("Error: ")
    assert "bad.h5" in run.err
    assert contents(Path()) == before


@pytest.mark.parametrize(
    ("command", "option", "value"),
    [
        ("inspect", "roi", "1,2,3"),
        ("inspect", "roi", "0,0,999,999"),
        ("inspect", "fps", "0"),
        ("inspect", "fps", "fast"),
        ("inspect", "diffusivity", "nan"),
        ("inspect", "material", "cheese"),
        ("inspect", "model", "missing.onnx"),
        ("enhance", "method", "magic"),
        ("enhance", "scaling", "magic"),
        ("enhance", "components", "0"),
    ],
)
def test_command_names_bad_option(cli, plate, command, option, value):
    run = cli(command, plate, "-o", "out", f"--{option}", value)
    assert run.code == 2
    assert option in run.err
    assert not Path("out").exists()


def test_print_line_escapes_control_characters(cli):
    assert "a\\x1b[2J.seq" in cli("info", "a\x1b[2J.seq").err


def test_full_disk_keeps_earlier_result(cli, plate, monkeypatch):
    def raise_disk_full(result, path):
        raise OSError(28, "No space left on device", "report.html")

    cli("enhance", plate, "-o", "out")
    before = contents(Path())
    monkeypatch.setattr("undersight.report.write_report", raise_disk_full)
    run = cli("enhance", plate, "-o", "out", "--method", "ppt")
    assert (run.code, run.err) == (2, "Error: report.html: No space left on device\n")
    assert contents(Path()) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_save_keeps_earlier_result(cli, plate, monkeypatch, request, stop):
    # A shell's background job starts with Ctrl-C ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    cli("enhance", plate, "-o", "out")
    before = contents(Path())
    monkeypatch.setattr("undersight.report.write_report", lambda *_: signal.raise_signal(stop))
    run = cli("enhance", plate, "-o", "out", "--method", "ppt")
    assert (run.code, run.err) == (130, "Stopped. Nothing was left half-written.\n")
    assert contents(Path()) == before


@pytest.mark.parametrize("arguments", [["--help"], ["enhance", "--help"], ["--version"]])
def test_help_imports_no_heavy_module(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "undersight", *arguments]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "undersight" in run.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "rich.console", "jinja2", "h5py", "cv2"}


def test_print_line_tolerates_ascii_encoding(plate):
    command = [sys.executable, "-m", "undersight", "info", plate]
    run = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (run.returncode, run.stderr) == (0, b"")
    assert rb"\xb0C" in run.stdout


@pytest.mark.parametrize("command", ["inspect", "enhance", "convert"])
def test_library_keywords_are_documented_options(cli, command):
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
    help_text = cli(command, "--help").out
    for function in (getattr(undersight, command), undersight.read):
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                option = f"--{name.replace('_', '-')}"
                assert option in help_text
                assert option in manual


def test_help_lists_all_methods_and_scalings():
    assert enhance.METHOD_NAMES.split(", ") == list(METHODS)
    assert enhance.SCALING_NAMES.split(", ") == list(typing.get_args(Scaling))
