"""Jobs that worker processes can import."""

import os
import time
from pathlib import Path

import numpy as np

import undersight


def run_logged_job(path, log, scale=1, pause=0.0, model=None):
    """Return a result that depends on the input's text. Each call creates a file in ``log``."""
    Path(log, f"{path.stem} {os.getpid()} {time.monotonic_ns()}").touch()
    if path.stem == "fatal":
        os._exit(9)
    time.sleep(pause)
    value = float(path.read_text()) * scale
    labels = np.zeros((4, 5), np.uint16)
    return undersight.Result(
        path.name,
        "cracked",
        labels,
        severity=value,
        details={"value": value},
        settings={"inputs": [path]},
    )


def list_started_inputs(log):
    return sorted(path.name.split()[0] for path in log.iterdir())


def write_inputs(directory, *names):
    directory.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        (directory / f"{name}.txt").write_text(str(number))
    return [directory / f"{name}.txt" for name in names]
