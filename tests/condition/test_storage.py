import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from benchmarks.condition_devices import SyntheticDevice
from undersight import FormatError, InputError, condition, convert
from undersight.condition.storage import load_examples
from undersight.core.files.locking import lock_file

STORED = Path(__file__).parents[1] / "stored" / "condition.model"


def rewrite_archive(model, path, change):
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return path


def test_load_model_opens_format_1_sample(tmp_path):
    device = SyntheticDevice.from_seed(4, shape=(24, 32), load=0.02)
    assert condition.predict(device.simulate_recording("fault 0", 50), STORED).verdict == "fault 0"
    added = {"normal": device.simulate_recording("normal", 50)}
    assert condition.refit(STORED, added, tmp_path / "m").details["examples"] == 11


def test_load_model_rejects_newer_format(model, tmp_path):
    def set_newer_format(name, content):
        return json.dumps({"format": 3}) if name == "condition-model.json" else content

    with pytest.raises(FormatError, match="upgrade"):
        condition.load_model(rewrite_archive(model, tmp_path / "m", set_newer_format))


@pytest.mark.parametrize("array", [np.array([{}], object), np.zeros(3)])
def test_load_model_rejects_pickled_or_misshapen_arrays(model, tmp_path, array):
    np.save(buffer := io.BytesIO(), array)
    path = rewrite_archive(
        model, tmp_path / "m", lambda n, c: buffer.getvalue() if ".npy" in n else c
    )
    with pytest.raises(FormatError, match="damaged"):
        condition.load_model(path)


@pytest.mark.parametrize("length", [0, 100, 50_000])
def test_load_model_rejects_truncated_file(model, tmp_path, length):
    (tmp_path / "m").write_bytes(Path(model).read_bytes()[:length])
    with pytest.raises(FormatError, match="damaged"):
        condition.load_model(tmp_path / "m")


def test_load_examples_is_accurate_to_noise_level(model, dataset):
    recording = load_examples(Path(model))[0].source
    frames = recording.layers[0] + np.tensordot(recording.basis, recording.layers[1:], 1)
    assert np.std(frames - dataset["normal"][0].frames) < 0.055


def test_refit_adds_state_and_keeps_regions(named_model, device, dataset, tmp_path):
    path = shutil.copy(named_model, tmp_path / "m")
    assert condition.predict(device.simulate_recording("fault 3", 50), path).verdict == "unknown"
    new = {
        "fault 3": [device.simulate_recording("fault 3", k) for k in range(6)],
        "Normal": dataset["normal"][0],
    }
    result = condition.refit(path, new)
    assert result.details["examples"] == 32 + 6
    assert "already held these" in result.warnings[0]
    result = condition.predict(device.simulate_recording("fault 3", 50), path)
    assert (result.verdict, result.findings[0].label) == ("fault 3", "coil")


def test_refit_error_leaves_model_unchanged(model, device, tmp_path):
    path = shutil.copy(model, tmp_path / "m")
    with pytest.raises(InputError, match="new has 1"):
        condition.refit(path, {"new": device.simulate_recording("fault 3", 0)})
    with pytest.raises(InputError, match="another device"):
        condition.refit(
            path,
            {
                "normal": SyntheticDevice.from_seed(12, shape=(48, 64)).simulate_recording(
                    "normal", 0
                )
            },
        )
    assert path.read_bytes() == Path(model).read_bytes()


def list_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {prefix} | {path for item in value for path in list_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return {prefix}
    return {path for key in value for path in list_key_paths(value[key], f"{prefix}/{key}")}


def read_member(path, name):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(name))


def test_save_model_writes_format_1_keys(tmp_path):
    added = SyntheticDevice.from_seed(4, shape=(24, 32), load=0.02).simulate_recording("normal", 50)
    condition.refit(STORED, {"normal": added}, tmp_path / "m")
    assert read_member(tmp_path / "m", "condition-model.json")["format"] == 1
    for name in ("condition-model.json", "examples.json"):
        expected = list_key_paths(read_member(STORED, name))
        assert list_key_paths(read_member(tmp_path / "m", name)) == expected


def test_load_model_opens_format_2_sample(healthy_model):
    sample = STORED.with_name("condition-2.model")
    device = SyntheticDevice.from_seed(4, shape=(24, 32), load=0.02)
    recordings = [device.simulate_recording(state, 50) for state in ("normal", "fault 0")]
    assert [condition.predict(r, sample).verdict for r in recordings] == ["normal", "anomaly"]
    assert read_member(healthy_model, "condition-model.json")["format"] == 2


def test_concurrent_refit_commands_keep_both_additions(tmp_path):
    device = SyntheticDevice.from_seed(4, shape=(24, 32), load=0.02)
    path = Path(shutil.copy(STORED.with_name("condition-2.model"), tmp_path / "m"))
    count, processes = len(load_examples(path)), []
    with lock_file(path):  # released once both commands have loaded the same model and are waiting
        for number in (50, 51):
            convert(device.simulate_recording("normal", number), tmp_path / f"{number}.h5")
            arguments = f"condition refit {number}.h5 --state normal --model m --report r{number}"
            command = [sys.executable, "-m", "undersight", *arguments.split()]
            processes.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE))
        for process in processes:
            assert any(b"locked" in line for line in process.stdout)
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    assert len(load_examples(path)) == count + 2
