"""Notify a program or a function of each flagged result, once."""

import logging
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from undersight.core.errors import InputError, format_error
from undersight.core.outcome import Outcome

AlarmAction = str | os.PathLike[str] | Sequence[str] | Callable[[Path], object]

ALARM_TIMEOUT_SECONDS = 60

_log = logging.getLogger("undersight")


def is_alarm(outcome: Outcome) -> bool:
    """Whether the result is flagged, and no acceptance criteria accept it."""
    return outcome.disposition == "reject" or (
        outcome.status == "flagged" and outcome.disposition != "accept"
    )


class AlarmDispatcher:
    """Calls ``action`` on a background thread, so that a slow one does not delay results."""

    def __init__(self, action: AlarmAction) -> None:
        self._notify = action if callable(action) else partial(_run_program, _parse_command(action))
        self._executor = ThreadPoolExecutor(1, "undersight-alarm")

    def submit_alarm(self, result_directory: Path, marker: Path) -> None:
        """Queue a notification. The file ``marker`` records its success, and prevents a repeat."""
        self._executor.submit(self._send_alarm, result_directory.absolute(), marker)

    def close(self, *, cancel_pending: bool) -> None:
        """Wait for the running notification. Cancelled ones are sent after a restart."""
        self._executor.shutdown(cancel_futures=cancel_pending)

    def _send_alarm(self, result_directory: Path, marker: Path) -> None:
        try:
            if not marker.exists():
                self._notify(result_directory)
                marker.touch()
        except Exception as error:
            _log.warning(
                "the alarm for %s failed, and is retried at the next start: %s",
                result_directory,
                format_error(error) if isinstance(error, OSError) else error,
            )


def _parse_command(command: str | os.PathLike[str] | Sequence[str]) -> list[str]:
    if not isinstance(command, str | os.PathLike):
        arguments = [os.fspath(argument) for argument in command]
    elif shutil.which(text := os.fspath(command)):  # a program whose path may contain spaces
        arguments = [text]
    else:
        try:
            arguments = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
        except ValueError as error:
            raise InputError(f"on_alarm: cannot split {text!r} into arguments: {error}") from None
    program = shutil.which(os.path.expanduser(arguments[0])) if arguments else None  # noqa: PTH111
    if program is None:
        raise InputError(f"on_alarm: {command!r} does not start with an executable program")
    if os.name == "nt" and Path(program).suffix.lower() in (".bat", ".cmd"):
        raise InputError("on_alarm: Windows runs a batch file through a shell; give a program")
    return [program, *arguments[1:]]


def _run_program(arguments: list[str], result_directory: Path) -> None:
    subprocess.run(
        [*arguments, result_directory],
        stdin=subprocess.DEVNULL,
        timeout=ALARM_TIMEOUT_SECONDS,
        check=True,
    )
