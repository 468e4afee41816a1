"""Jobs, images, curves, reviews and exports through the JSON API of a real server."""

import io
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

import undersight

SQUARE = [[70, 5], [90, 5], [90, 15], [70, 15]]


def test_job_matches_python_function(api, plate):
    result = api.compute_result(job="defects", inputs=[plate], options={"material": "cfrp"})
    stored = undersight.load(api.directory / result)
    direct = undersight.inspect(api.directory / plate, material="cfrp")
    assert len(direct.findings) == 2
    np.testing.assert_array_equal(stored.labels, direct.labels)
    assert [f.depth_mm for f in stored.findings] == pytest.approx(
        [f.depth_mm for f in direct.findings], rel=1e-4
    )
    assert result in [entry["result"] for entry in api.get("results").json()]


def test_frames_and_curves_match_recording(api, plate):
    query = {"result": api.compute_result(job="defects", inputs=[plate])}
    frames = np.asarray(undersight.read(api.directory / plate).frames[:])
    curve = api.get("curve", params=query | {"x": 24, "y": 25}).json()
    np.testing.assert_allclose(curve["values"], frames[:, 25, 24], atol=1e-3)
    assert max(np.subtract(curve["values"], curve["sound"])) > 0.1  # the void stays warm
    image = api.get("picture", params=query | {"kind": "frame", "index": 20})
    grey = np.asarray(Image.open(io.BytesIO(image.content)).convert("L"))
    assert np.corrcoef(grey.ravel(), frames[20].ravel())[0, 1] > 0.97
    assert api.get("curve", params=query | {"x": 96, "y": 0}).status_code == 400
    assert api.get("picture", params=query | {"kind": "map", "index": 99}).status_code == 400


def test_job_continues_after_bad_input(api, plate):
    (api.directory / "broken.npy").write_text("no array")
    job = api.run_job(job="defects", inputs=["broken.npy", plate])
    errors = {entry["input"]: entry["error"] for entry in job["done"]}
    assert job["state"] == "done"
    assert errors[plate] is None
    assert "broken.npy" in errors["broken.npy"]


def test_cancel_job_lets_next_job_run(api, plate):
    names = [
        shutil.copy(api.directory / plate, api.directory / f"copy{k}.h5").name for k in range(60)
    ]
    started = api.post("jobs", json={"job": "defects", "inputs": names}).json()
    api.wait_for_job(started["id"], until=["running"])
    api.delete(f"jobs/{started['id']}")
    assert api.compute_result(job="defects", inputs=[plate])
    job = api.wait_for_job(started["id"])
    assert job["state"] == "cancelled"
    assert len(job["done"]) < len(names)


def test_review_survives_rerun_and_restart(api, plate, serve):
    result = api.compute_result(job="defects", inputs=[plate])
    first, second = (finding["key"] for finding in api.get_view(result)["findings"])
    api.update_finding(result, first, status="rejected", note="glue")
    api.update_finding(result, second, status="accepted")
    api.post("findings", params={"result": result}, json={"outline": SQUARE, "label": "crack"})
    assert api.compute_result(job="defects", inputs=[plate], options={"material": "cfrp"}) == result
    with serve(api.directory) as restarted:
        findings = restarted.get_view(result)["findings"]
    assert [(entry["remark"], entry["note"]) for entry in findings] == [
        ("rejected", "glue"),
        ("accepted", ""),
        ("added", ""),
    ]
    assert "Depth (mm)" in dict(findings[1]["facts"])


def test_exports_follow_review(api, plate, tmp_path):
    result = api.compute_result(job="defects", inputs=[plate])
    for finding in api.get_view(result)["findings"]:
        view = api.update_finding(result, finding["key"], status="rejected")
    assert view["verdict"] == "none found"
    change = {"outline": SQUARE, "label": "=1+1", "note": "<b>loose</b>"}
    api.post("findings", params={"result": result}, json=change)

    def get_export(kind):
        return api.get("export", params={"result": result, "kind": kind}).raise_for_status()

    assert "&lt;b&gt;loose" in get_export("report").text
    assert ",'=1+1," in get_export("findings").text
    zipfile.ZipFile(io.BytesIO(get_export("labels").content)).extractall(tmp_path)
    (labelled,) = undersight.read_labels(tmp_path).images
    assert [(shape.label, tuple(shape.box)) for shape in labelled.shapes] == [
        ("=1+1", (70, 5, 90, 15))
    ]
