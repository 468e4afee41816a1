"""A real server on a loopback port, a client for its API, and a real Chromium."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

from tests.conftest import skip_outside_ci
from undersight import convert
from undersight.simulate import Specimen, simulate

PLATE = {
    "layers": [{"material": "cfrp", "thickness": 3}],
    "defects": [
        {"kind": "void", "depth": 1, "circle": [12, 12, 4]},
        {"kind": "void", "depth": 0.7, "circle": [34, 20, 4]},
    ],
    "camera": {"rows": 64, "columns": 96},
}


class ApiClient(httpx.Client):
    def run_job(self, **request_body):
        """Start a job and wait for its end."""
        response = self.post("jobs", json=request_body)
        assert response.status_code == 202, response.text
        return self.wait_for_job(response.json()["id"])

    def wait_for_job(self, job_id, until=("done", "failed", "cancelled")):
        deadline = time.monotonic() + 240
        while (job := self.get(f"jobs/{job_id}").json())["state"] not in until:
            assert time.monotonic() < deadline, job
            time.sleep(0.05)
        return job

    def compute_result(self, **request_body):
        job = self.run_job(**request_body)
        assert job["state"] == "done", job
        return job["done"][0]["result"]

    def get_view(self, result):
        return self.get("result", params={"result": result}).raise_for_status().json()

    def update_finding(self, result, key, **change):
        response = self.patch("findings", params={"result": result, "key": key}, json=change)
        assert response.status_code == 200, response.text
        return response.json()["view"]


@contextmanager
def run_server(directory, *options):
    command = [
        sys.executable,
        "-m",
        "undersight",
        "serve",
        directory,
        "--no-browser",
        "--port",
        "0",
    ]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with ApiClient(
                base_url=f"{address.split('?')[0]}api/", timeout=60, trust_env=False
            ) as api:
                api.address, api.directory = address, directory
                yield api
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def serve():
    return run_server


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """A plate with two voids."""
    path = tmp_path_factory.mktemp("recording") / "plate.h5"
    convert(simulate(Specimen.model_validate(PLATE)).recording, path)
    return path


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("served")) as client:
        yield client


@pytest.fixture
def plate(api, recording, request):
    """The name of this test's own copy of the recording, in the served directory."""
    return shutil.copy(recording, api.directory / f"{request.node.originalname[5:45]}.h5").name


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        except Error:
            skip_outside_ci("Chromium is missing: install it, or run `playwright install chromium`")
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser, api):
    """The start page. A script error, or a request to anywhere else, fails the test."""
    errors = []

    def check_request(request):
        if not request.url.removeprefix("blob:").startswith((api.address, "data:")):
            errors.append(request.url)

    context = browser.new_context(viewport={"width": 1360, "height": 900})
    context.set_default_timeout(120_000)
    page = context.new_page()
    page.on("pageerror", errors.append)
    page.on("request", check_request)
    page.goto(api.address)
    yield page
    context.close()
    assert not errors
