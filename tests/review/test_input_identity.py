"""Results and reviews identify their input by content, not by name."""

import hashlib
import json
import time
from pathlib import Path

import numpy as np
import pytest

import undersight
from tests.review.test_decisions import build_result, save_review
from undersight.review.decisions import FindingChange
from undersight.review.labels import load_result_labels

REJECT = FindingChange(status="rejected")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("monday").mkdir()


def write_recording(path, seed):
    np.save(path, np.random.default_rng(seed).random((3, 60, 80), np.float32))


def save_result(directory="monday/result", name="panel.npy"):
    result = build_result((5, 5), source=name)
    result.settings["inputs"] = [name]
    undersight.save(result, directory)
    return Path(directory)


def remove_fingerprint(directory):
    record = json.loads((directory / "findings.json").read_text())
    del record["input_fingerprint"]
    (directory / "findings.json").write_text(json.dumps(record))


def test_load_result_labels_ignores_other_recording_of_same_name():
    write_recording("panel.npy", 1)
    write_recording("monday/panel.npy", 2)
    directory = save_result()
    assert load_result_labels([directory]).images[0].path.samefile("panel.npy")
    Path("panel.npy").rename("renamed.npy")
    with pytest.raises(undersight.InputError, match="other content"):
        load_result_labels([directory])
    assert load_result_labels([directory], Path("renamed.npy")).images[0].path.name == "renamed.npy"


def test_load_result_labels_rejects_ambiguous_name_without_fingerprint():
    write_recording("panel.npy", 1)
    write_recording("monday/panel.npy", 2)
    remove_fingerprint(directory := save_result())
    with pytest.raises(undersight.InputError, match="more than once"):
        load_result_labels([directory])


@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_load_reviewed_keeps_review_when_input_is_overwritten(has_fingerprint):
    write_recording("panel.npy", 1)
    directory = save_result()
    if not has_fingerprint:
        remove_fingerprint(directory)
    save_review(undersight.load(directory), directory, REJECT)
    time.sleep(0.02)  # file timestamps are coarse
    write_recording("panel.npy", 2)
    assert undersight.load_reviewed(directory).findings == []


def test_load_reviewed_warns_about_review_of_other_recording_of_same_name():
    write_recording("panel.npy", 1)
    save_review(undersight.load(directory := save_result()), directory, REJECT)
    write_recording("panel.npy", 2)
    save_result()
    Path("panel.npy").unlink()
    reviewed = undersight.load_reviewed(directory)
    assert len(reviewed.findings) == 1
    assert "review.json was not applied" in reviewed.warnings[-1]


@pytest.mark.parametrize(("seed", "finding_count"), [(1, 0), (2, 1)])
def test_load_reviewed_compares_short_fingerprint_of_first_release(seed, finding_count):
    write_recording("panel.npy", 1)
    save_review(undersight.load(directory := save_result()), directory, REJECT)
    content, review = (
        Path("panel.npy").read_bytes(),
        json.loads((directory / "review.json").read_text()),
    )
    review["fingerprint"] = hashlib.sha256(content[len(content) // 2 :]).hexdigest()[:16]
    (directory / "review.json").write_text(json.dumps(review))
    write_recording("panel.npy", seed)
    assert len(undersight.load_reviewed(save_result()).findings) == finding_count
