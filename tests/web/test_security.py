"""Who is served, which paths can be reached, and the limits."""

import json
import shutil

import h5py
import pytest
from fastapi.testclient import TestClient

import undersight
from undersight.web.app import create_app
from undersight.web.job_queue import MAX_WAITING_JOBS


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "private.txt").write_text("private")
    return tmp_path / "served"


def create_client(directory, peer="127.0.0.1", **options):
    """No socket is opened, and no job runs."""
    app = create_app(directory, **options)
    return TestClient(app, base_url="http://127.0.0.1:8642", client=(peer, 5000))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:8642", "origin": "http://localhost:8642"}, 200),
        ({"host": "museum.example"}, 403),
        ({"host": "127.0.0.1.museum.example"}, 403),
        ({"origin": "http://museum.example"}, 403),
        ({"origin": "http://127.0.0.1:9000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_middleware_rejects_foreign_hosts_and_origins(directory, headers, status):
    assert create_client(directory).get("/api/about", headers=headers).status_code == status


def test_middleware_requires_token_from_remote_client(directory):
    assert create_client(directory, "192.0.2.7").get("/api/about").status_code == 403
    client = create_client(directory, "192.0.2.7", token="a-long-token")
    assert client.get("/api/about").status_code == 401
    assert client.get("/?token=another").status_code == 401
    assert client.get("/api/about", headers={"authorization": "Bearer a-long-token"}).is_success
    assert client.get("/?token=a-long-token").url.query == b""
    assert client.get("/api/about").is_success  # by the cookie


def test_allow_host_generates_token(directory, serve):
    with serve(directory, "--allow-host", "lab.example") as api:
        assert api.get("about").status_code == 401
        token = api.address.partition("?token=")[2]
        assert api.get("about", headers={"authorization": f"Bearer {token}"}).is_success


@pytest.mark.parametrize("path", ["..", "../private.txt", "a/../..", "..\\x", "C:x", "link", "/"])
def test_routes_reject_paths_outside_workspace(directory, path):
    (directory / "link").symlink_to(directory.parent)
    client = create_client(directory)
    responses = [
        client.get("/api/files", params={"path": path}),
        client.get("/api/result", params={"result": path}),
        client.get("/api/oddy/sheet", params={"result": path}),
        client.post("/api/jobs", json={"job": "defects", "inputs": [path]}),
        client.post("/api/jobs", json={"job": "oddy", "inputs": [""], "into": path}),
        client.post("/api/jobs", json={"job": "oddy", "demo": True, "options": {"library": path}}),
    ]
    assert [response.status_code for response in responses] == [403] * len(responses)
    assert client.get("/api/files").json()["entries"] == []


def test_job_rejects_frame_linked_outside(directory):
    (directory / "frames").mkdir()
    (directory / "frames" / "1.csv").symlink_to(directory.parent / "private.txt")
    request_body = {"job": "defects", "inputs": ["frames"]}
    assert create_client(directory).post("/api/jobs", json=request_body).status_code == 403


def test_result_cannot_expose_outside_files(directory, recording):
    result = undersight.inspect(recording)
    result.settings["inputs"] = [str(recording)]
    undersight.save(result, directory / "result")
    client, query = create_client(directory), {"result": "result"}
    assert client.get("/api/result", params=query).json()["frames"] == 0
    assert client.get("/api/picture", params=query | {"kind": "frame"}).status_code == 400
    assert client.get("/api/export", params=query | {"kind": "labels"}).status_code == 400
    record = json.loads((directory / "result" / "findings.json").read_text())
    shutil.copytree(directory / "result", directory / "other")
    record["files"] = ["../../private.txt"]
    (directory / "other" / "findings.json").write_text(json.dumps(record))
    response = client.get("/api/file", params={"result": "other", "name": "../../private.txt"})
    assert response.status_code == 400


def test_read_rejects_external_hdf5_data(directory):
    (directory.parent / "raw").write_bytes(bytes(4 * 16 * 16))
    with h5py.File(directory / "a.h5", "w") as file:
        outside = [(str(directory.parent / "raw"), 0, 1024)]
        file.create_dataset("frames", (4, 16, 16), "u1", external=outside)
    with pytest.raises(undersight.FormatError, match="other file"):
        undersight.read(directory / "a.h5").frames[0]


def test_upload_enforces_limit_and_cleans_up(directory):
    client = create_client(directory, max_upload_gb=1e-6)
    for content in (bytes(1001), iter([bytes(600), bytes(600)])):
        assert client.put("/api/uploads?name=a.npy", content=content).status_code == 413
    assert not any(path.is_file() for path in directory.rglob("*"))


def test_upload_never_overwrites(directory):
    client = create_client(directory)

    def put_file(content, **query):
        return client.put("/api/uploads", params={"name": "a.npy"} | query, content=content)

    paths = [put_file(content).json()["path"] for content in (b"one", b"two", b"one")]
    assert [(directory / path).read_bytes() for path in paths] == [b"one", b"two", b"one"]
    assert paths[0] == paths[2]
    assert [put_file(content, drop="d").status_code for content in (b"one", b"two")] == [201, 409]
    assert put_file(b"", name="../a.npy").status_code == 400


def test_queue_is_bounded_until_cancel(directory):
    client, request_body = create_client(directory), {"job": "defects", "demo": True}
    jobs = [client.post("/api/jobs", json=request_body) for _ in range(MAX_WAITING_JOBS + 1)]
    assert [job.status_code for job in jobs] == [202] * MAX_WAITING_JOBS + [429]
    assert client.delete(f"/api/jobs/{jobs[0].json()['id']}").json()["state"] == "cancelled"
    assert client.post("/api/jobs", json=request_body).status_code == 202
