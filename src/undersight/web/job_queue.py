"""A bounded queue of jobs. They run one at a time in a worker process.

That keeps the pages responsive, lets any job be cancelled, and protects the server if a job runs
out of memory.
"""

import json
import os
import secrets
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from undersight.web.errors import WebError
from undersight.web.job_request import JobRequest

MAX_WAITING_JOBS = 16
_MAX_FINISHED_JOBS = 100
_KILL_TIMEOUT_SECONDS = 2


class InputReport(BaseModel):
    """One input of a job: its result directory, or its error."""

    input: str
    result: str | None = None
    headline: str | None = None
    error: str | None = None


class QueuedJob(BaseModel):
    """A queued job. ``order`` is its request, and ``progress`` runs from 0 to 1."""

    id: str
    order: JobRequest
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    step: str = ""
    progress: float = 0.0
    done: list[InputReport] = []
    error: str | None = None


class JobQueue:
    """Runs the jobs of the served directory ``root``. All methods are thread-safe."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._jobs: dict[str, QueuedJob] = {}
        self._waiting: deque[QueuedJob] = deque()
        self._condition = threading.Condition()
        self._worker: subprocess.Popen[str] | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._process_queue, daemon=True)

    def start_worker(self) -> None:
        """Start processing the queue."""
        self._thread.start()

    def close(self) -> None:
        """Stop the worker, and wait for it."""
        with self._condition:
            self._is_closed = True
            self._stop_worker()
            self._condition.notify()
        self._thread.join()

    def list_jobs(self) -> list[QueuedJob]:
        """Return the jobs, newest first."""
        with self._condition:
            return list(reversed(self._jobs.values()))

    def get_job(self, job_id: str) -> QueuedJob:
        """Return one job. Raises 404 if it is unknown."""
        if not (job := self._jobs.get(job_id)):
            raise WebError(HTTPStatus.NOT_FOUND, "there is no such job")
        return job

    def submit_job(self, request: JobRequest) -> QueuedJob:
        """Queue ``request``. Raises 429 if the queue is full."""
        with self._condition:
            if len(self._waiting) >= MAX_WAITING_JOBS:
                message = f"{MAX_WAITING_JOBS} jobs are waiting already; try again when one is done"
                raise WebError(HTTPStatus.TOO_MANY_REQUESTS, message)
            finished_ids = [
                key for key, job in self._jobs.items() if job.state not in ("waiting", "running")
            ]
            for key in finished_ids[:-_MAX_FINISHED_JOBS]:
                del self._jobs[key]
            job = QueuedJob(id=secrets.token_hex(6), order=request)
            self._jobs[job.id] = job
            self._waiting.append(job)
            self._condition.notify()
            return job

    def cancel_job(self, job_id: str) -> QueuedJob:
        """Cancel a job. The results that it has finished are kept."""
        with self._condition:
            job = self.get_job(job_id)
            if job.state == "waiting":
                self._waiting.remove(job)
            elif job.state == "running":
                self._stop_worker()
            else:
                return job
            job.state = "cancelled"
            return job

    def _process_queue(self) -> None:
        while True:
            with self._condition:
                worker = self._worker = self._worker or (
                    None if self._is_closed else self._spawn_worker()
                )
                self._condition.wait_for(lambda: self._waiting or self._is_closed)
                if self._is_closed or worker is None:
                    break
                if worker.poll() is not None:
                    self._worker = None
                    continue
                job = self._waiting.popleft()
                job.state = "running"
            self._run_job(job, worker)
        if worker:
            _wait_for_exit(worker)

    def _run_job(self, job: QueuedJob, worker: subprocess.Popen[str]) -> None:
        assert worker.stdin and worker.stdout
        final_event = {
            "state": "failed",
            "error": "the job's process died; it may have run out of memory",
        }
        with suppress(OSError, ValueError):
            print(job.order.model_dump_json(), file=worker.stdin, flush=True)
            for event in map(json.loads, worker.stdout):
                if "state" in event:
                    final_event = event
                    break
                if "input" in event:
                    job.done.append(InputReport(**event))
                else:
                    job.step, job.progress = event["step"], event["progress"]
        with self._condition:
            if job.state == "running":
                job.state = "done" if final_event["state"] == "done" else "failed"
                job.error, job.progress = final_event["error"], 1.0
        if self._worker is not worker:
            _wait_for_exit(worker)

    def _spawn_worker(self) -> subprocess.Popen[str]:
        # With -P, a file in the served directory cannot shadow a module.
        command = [sys.executable, "-P", "-m", "undersight.web.worker"]
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        absolute = os.pathsep.join(str(Path(path).absolute()) for path in paths if path)
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self._root,
            env=os.environ | {"PYTHONPATH": absolute},
            encoding="utf-8",
        )

    def _stop_worker(self) -> None:
        """Closing its input tells the worker to clean up and exit."""
        if worker := self._worker:
            assert worker.stdin
            self._worker = None
            with suppress(OSError):
                worker.stdin.close()
            kill_timer = threading.Timer(_KILL_TIMEOUT_SECONDS, worker.kill)
            kill_timer.daemon = True
            kill_timer.start()


def _wait_for_exit(worker: subprocess.Popen[str]) -> None:
    assert worker.stdout
    worker.stdout.close()
    worker.wait()
