"""`watch` on 1,000 small recordings, some written slowly and some corrupt, with two kills.

The job is `enhance --method moments`, so that the watcher's own cost is visible. The latency is
from closing a file to the completion of its result; the job's own time is included.
"""

import io
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import print_table

FILE_COUNT, KILL_INDICES = 1000, (333, 666)
SLOW_INTERVAL, CORRUPT_INTERVAL = 100, 50
WRITE_INTERVAL_SECONDS, WRITER_PAUSE_SECONDS = 0.15, 1.0
RECOVERY_FILE_COUNT = 40  # the files after a start, which wait for the imports
COMMAND = "-m undersight watch in --job enhance -o out --method moments"


def start_watcher(directory):
    with (directory / "log").open("a") as log:
        command = [sys.executable, *shlex.split(COMMAND)]
        return psutil.Popen(command, cwd=directory, stdout=log, stderr=subprocess.STDOUT)


def write_input(path, index):
    buffer = io.BytesIO()
    np.save(buffer, np.random.default_rng(index).random((12, 16, 20), np.float32))
    content = b"corrupt" if index % CORRUPT_INTERVAL == 1 else buffer.getvalue()
    with path.open("wb") as file:
        if index % SLOW_INTERVAL == 2:
            file.write(content[: len(content) // 2])
            file.flush()
            time.sleep(WRITER_PAUSE_SECONDS)
        file.write(content[file.tell() :])
    return time.time()


def record_completions(directory, completion_times):
    """Add the modification time of each result. One that is computed twice gets two."""
    for path in directory.glob("out/*/findings.json"):
        completion_times.setdefault(int(path.parent.name), set()).add(path.stat().st_mtime)


def main():
    with tempfile.TemporaryDirectory() as name:
        (directory := Path(name)).joinpath("in").mkdir()
        close_times, completion_times, memory = {}, {}, {}
        process = start_watcher(directory)
        try:
            for index in range(FILE_COUNT):
                close_times[index] = write_input(directory / "in" / f"{index}.npy", index)
                time.sleep(WRITE_INTERVAL_SECONDS)
                if index + 1 in (100, *KILL_INDICES, 800, FILE_COUNT):
                    memory[index + 1] = process.memory_info().rss / 1e6
                if index in KILL_INDICES:
                    process.kill()
                    process.wait()
                    record_completions(directory, completion_times)
                    process = start_watcher(directory)
            summary, deadline = directory / "out" / "summary.csv", time.monotonic() + 300
            while not summary.exists() or len(summary.read_bytes().splitlines()) <= FILE_COUNT:
                assert time.monotonic() < deadline, "inputs are missing from the summary"
                time.sleep(1)
        finally:
            process.terminate()
            process.wait()
        record_completions(directory, completion_times)
        lines = (directory / "log").read_text().splitlines()
    errors = Counter(line.split(":")[1] for line in lines if line.startswith("Error"))
    latencies = [
        max(times) - close_times[index]
        for index, times in completion_times.items()
        if not any(-5 <= index - start < RECOVERY_FILE_COUNT for start in (0, *KILL_INDICES))
    ]
    repeat_count = sum(len(times) - 1 for times in completion_times.values())
    percentiles = np.percentile(latencies, (50, 95, 100))
    print_table(
        ("Quantity", "Value"),
        [
            ("Results; failed inputs", f"{len(completion_times)}; {len(errors)}"),
            ("Inputs finished twice", repeat_count + errors.total() - len(errors)),
            (
                "Latency, s: median, 95th percentile, maximum",
                ", ".join(f"{t:.2f}" for t in percentiles),
            ),
            ("Memory, MB, by file count", ", ".join(f"{n}: {mb:.0f}" for n, mb in memory.items())),
        ],
    )


if __name__ == "__main__":
    main()
