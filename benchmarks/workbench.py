"""The workbench on a simulated recording of 1000×512×640: each route's time, and its memory.

The baseline for a frame is what a page made with matplotlib would do: imshow, then savefig.
"""

import io
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from matplotlib.figure import Figure

import undersight
from benchmarks.inspection import write_panels
from benchmarks.measure import measure_best_time, print_table
from tests.web.conftest import run_server

SHAPE = (1000, 512, 640)
RNG = np.random.default_rng(0)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        run_server(directory := Path(temporary_directory)) as api,
    ):
        paths, fps = write_panels(directory, SHAPE)
        paths["float32"].rename(directory / "panel.npy")
        recording = undersight.read(directory / "panel.npy", fps=fps)
        undersight.convert(recording, directory / "panel.h5")
        request_body = {"job": "defects", "options": {"fps": fps}}
        (server,) = psutil.Process().children()
        rows = []
        for name in ("panel.npy", "panel.h5"):
            started = time.perf_counter()
            result = api.compute_result(inputs=[name], **request_body)
            rows.append((f"{name}: the job", f"{1e3 * (time.perf_counter() - started):.0f}", ""))
            requests = build_requests(api, result)
            for title in ("open", "curve"):
                rows.append(measure_request(f"{name}: first {title}", requests[title], 1))
            rows += [
                measure_request(f"{name}: {title}", requests[title], 100)
                for title in ("frame", "curve")
            ]
            for copy in range(6):
                (directory / f"{copy}-{name}").hardlink_to(directory / name)
            job = api.post(
                "jobs", json=request_body | {"inputs": [f"{k}-{name}" for k in range(6)]}
            )
            api.wait_for_job(job.json()["id"], until=["running"])
            rows += [
                measure_request(f"{name}: {t}, during a job", requests[t], 100)
                for t in ("frame", "curve")
            ]
            assert api.delete(f"jobs/{job.json()['id']}").json()["state"] == "cancelled"
        time.sleep(3)
        rows += [
            measure_request(title, requests[title], 10)
            for title in requests
            if title not in ("frame", "curve")
        ]
        frame = np.asarray(recording.frames[500])
        rows.append(
            (
                "a frame by matplotlib",
                f"{1e3 * measure_best_time(lambda: render_with_matplotlib(frame)):.0f}",
                "",
            )
        )
        print_table(("Request", "Median, ms", "95th percentile, ms"), rows)
        print_table(
            ("Clients", "Requests per second", "Server's own memory, MB"),
            measure_concurrency(requests, server),
        )
        measure_upload(api, directory / "panel.npy")


def build_requests(api, result):
    def get_route(route, **query):
        return api.get(route, params={"result": result, **query}).raise_for_status()

    def add_finding():
        change = {"outline": [[1, 1], [9, 1], [9, 9]], "label": "added"}
        api.post("findings", params={"result": result}, json=change).raise_for_status()

    return {
        "open": lambda: get_route("result"),
        "frame": lambda: get_route("picture", kind="frame", index=RNG.integers(SHAPE[0])),
        "curve": lambda: get_route("curve", x=RNG.integers(SHAPE[2]), y=RNG.integers(SHAPE[1])),
        "map": lambda: get_route("picture", kind="map", index=1),
        "save a decision": add_finding,
        "recent results": lambda: get_route("results"),
        "list a directory": lambda: get_route("files"),
        "export findings": lambda: get_route("export", kind="findings"),
        "export report": lambda: get_route("export", kind="report"),
    }


def measure_request(title, request, count):
    times = [1e3 * measure_best_time(request, 1) for _ in range(count)]
    return (
        title,
        f"{np.median(times):.0f}",
        f"{np.percentile(times, 95):.0f}" if count >= 100 else "",
    )


def render_with_matplotlib(frame):
    figure = Figure()
    figure.subplots().imshow(frame, cmap="inferno")
    figure.savefig(io.BytesIO(), format="png")


def measure_concurrency(requests, server):
    def run_client(_):
        peak = 0
        for _ in range(50):
            requests["frame"](), requests["curve"]()
            memory = server.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        return peak

    for clients in (1, 10, 10):
        started = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            peak = max(pool.map(run_client, range(clients)))
        yield clients, f"{100 * clients / (time.perf_counter() - started):.0f}", f"{peak / 1e6:.0f}"


def measure_upload(api, path):
    def put_file():
        with path.open("rb") as file:
            chunks = iter(lambda: file.read(2**20), b"")
            api.put("uploads", params={"name": "a.npy"}, content=chunks).raise_for_status()

    stored = measure_best_time(put_file, 1)
    copying = measure_best_time(lambda: shutil.copyfile(path, path.with_name("copy")), 1)
    print(
        f"\nUpload of {path.stat().st_size / 1e9:.1f} GB: {stored:.1f} s; a copy: {copying:.1f} s"
    )


if __name__ == "__main__":
    main()
