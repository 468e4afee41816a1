import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.learn.tiny import Tiny, inputs, torch
from undersight import FormatError, InputError, UndersightError
from undersight.learn import Model, ModelCard
from undersight.learn.export import export_network, onnx

CARD = ModelCard("defects", ["void", "décollement"], {"times": [0.1, 1.0]}, {"f": 0.9})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.model"
    export_network(Tiny(), inputs(0, batch=1), ["level", "mask"], CARD, path)
    return path


@pytest.fixture(scope="module")
def model(path):
    return Model.load(path)


def test_export_network_writes_one_file_with_card_and_no_local_paths(path, model):
    assert list(path.parent.iterdir()) == [path]
    assert model.card == CARD
    assert model.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert b".py" not in path.read_bytes()


def test_model_matches_torch_at_another_size(model):
    batch = inputs(1, batch=3, rows=30, columns=22)
    expected = Tiny().eval()(*(torch.tensor(array).float() for array in batch.values()))
    outputs = model.run(batch)
    for name in ("mask", "level"):
        np.testing.assert_allclose(outputs[name], expected[name].detach(), atol=1e-5)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(20, 70), st.sampled_from([2, 4]))
def test_run_tiled_matches_single_run(model, rows, columns, tile, multiple):
    whole = inputs(2, batch=2, rows=rows, columns=columns)
    padding = [(0, 0), (0, 0), (0, -rows % multiple), (0, -columns % multiple)]
    expected = model.run({**whole, "image": np.pad(whole["image"], padding, mode="edge")})
    for name, output in model.run_tiled(whole, tile, 10, multiple).items():
        np.testing.assert_allclose(output, expected[name][..., :rows, :columns], atol=1e-5)


def test_run_tiled_respects_tile_size(model, monkeypatch):
    sides, run = [], Model.run
    monkeypatch.setattr(
        Model, "run", lambda self, feed: sides.extend(feed["image"].shape[2:]) or run(self, feed)
    )
    model.run_tiled(inputs(0, 1, 201, 333), tile=70, overlap=10, multiple=4)
    assert 50 < max(sides) <= 70


def test_model_names_invalid_inputs(model):
    with pytest.raises(InputError, match="gain"):
        model.run({"image": inputs(0)["image"]})
    with pytest.raises(InputError, match="cannot run"):
        model.run({**inputs(0), "image": np.zeros((4, 5, 8, 8))})
    with pytest.raises(InputError, match="overlap 16"):
        model.run_tiled(inputs(0), tile=16, overlap=16)


def test_model_load_rejects_invalid_files(path, tmp_path, capfd):
    bad, content = tmp_path / "bad.onnx", path.read_bytes()
    with pytest.raises(InputError, match="no file"):
        Model.load(bad)
    for damaged in (b"", b"a,b\n1,2\n", content[: len(content) // 2], content[:-1]):
        bad.write_bytes(damaged)
        with pytest.raises(FormatError, match="not a model file"):
            Model.load(bad)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({}, "no model card"),
        ({"undersight": "[1"}, "damaged"),
        ({"undersight": json.dumps({"format": 1, "task": 3})}, "task"),
        ({"undersight": json.dumps({"format": 2})}, "newer"),
    ],
)
def test_model_load_rejects_invalid_card(path, tmp_path, metadata, message):
    proto = onnx.load_from_string(path.read_bytes())
    onnx.helper.set_model_props(proto, metadata)
    onnx.save(proto, tmp_path / "other.onnx")
    with pytest.raises(FormatError, match=message):
        Model.load(tmp_path / "other.onnx")


def test_model_load_ignores_external_weights(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = onnx.load_from_string(path.read_bytes())
    onnx.save(proto, "split.onnx", save_as_external_data=True, location="weights.bin")
    assert (tmp_path / "weights.bin").stat().st_size
    with pytest.raises(FormatError):
        Model.load("split.onnx")


def test_export_network_keeps_old_file_on_failure(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    broken = torch.nn.Conv2d(2, 1, 1)
    torch.nn.init.constant_(broken.weight, np.nan)
    with pytest.raises(UndersightError, match="not finite"):
        export_network(broken, {"image": inputs(0)["image"]}, ["mask"], CARD, path)
    with pytest.raises(InputError, match="JSON"):
        export_network(Tiny(), inputs(0), ["mask"], ModelCard("x", [], metrics={"f": np.nan}), path)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]
