"""Every network trains, exports and runs; the default ones learn."""

import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import undersight
from benchmarks.blobs import make_blob_frame, write_blobs
from tests.learn.tiny import torch
from undersight import InputError
from undersight.cli import main
from undersight.io.labels import write_labels
from undersight.learn import export, trainer
from undersight.learn.detection.inference import Detector
from undersight.learn.detection.networks.detectors import make_inference_function
from undersight.learn.detection.recipes import NETWORKS, PRESETS
from undersight.learn.networks.backbones import Backbone
from undersight.metrics.detection import average_precision

SIZE = (64, 64)
TINY = {"backbone": "test_resnet", "weights": "none"}  # timm's, with 0.4 million weights


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("blobs")
    labels = write_blobs(directory, range(70), SIZE)
    for image in labels.images[50:]:
        image.split = "test"
    return labels


@pytest.fixture(scope="module")
def trained(blobs, tmp_path_factory):
    """The directory in which the command trained the default network for outlines."""
    directory = tmp_path_factory.mktemp("trained")
    write_labels(blobs, directory / "data set", "via")
    options = ["--backbone", "test_resnet", "--weights", "none", "--steps", "70", "--size", "64"]
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(directory / "data set"), "-o", str(directory / "blobs.model"), *options])
    return directory


def test_train_learns_outlines_and_reports_each_loss(trained):
    scores = undersight.evaluate(trained / "data set", trained / "blobs.model").details
    assert (scores["split"], scores["images"], scores["images_trained_on"]) == ("test", 20, 0)
    assert scores["pixel_f"] > 0.8 and scores["mask_map50"] > 0.8
    report = undersight.load(trained / "blobs.model-report")
    assert report.settings["network"] == "mask-rcnn"
    terms = {"proposal", "proposal_box", "class", "box", "mask"}
    assert {f"validation_{term}" for term in terms} < set(report.tables["Losses"][0])
    assert not (trained / "blobs.model-checkpoints").exists()
    assert str(trained).encode() not in (trained / "blobs.model").read_bytes()


def test_detector_finds_each_object_once_in_tiled_image(trained):
    frame, truth = make_blob_frame(1000, (192, 1408))
    detections = Detector.load(trained / "blobs.model").find(frame)
    assert average_precision([truth], [detections], ["blob"]).map50 > 0.7
    assert len(detections) < 1.2 * len(truth)


def test_inference_commands_run_without_torch(trained, tmp_path):
    frame, truth = make_blob_frame(1003, SIZE)
    cv2.imwrite(str(tmp_path / "new.png"), frame)
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from undersight.cli import main\n"
        f"model, data = {str(trained / 'blobs.model')!r}, {str(trained / 'data set')!r}\n"
        "for job, path in (('detect', 'new.png'), ('inspect', 'new.png'), ('evaluate', data)):\n"
        "    try: main([job, path, '--model', model, '-o', job])\n"
        "    except SystemExit as stop: assert not stop.code\n"
        "main(['train', data, '-o', 'other.model'])"
    )
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert process.returncode == 2 and b"pip install" in process.stderr
    for job in ("detect", "inspect"):
        findings = json.loads((tmp_path / job / "findings.json").read_bytes())["findings"]
        assert [item["label"] for item in findings] == ["blob"] * len(truth) != []
    assert (tmp_path / "evaluate" / "report.html").exists()


def test_inspect_adds_depth_to_custom_detections(trained):
    from undersight.simulate import Specimen, simulate

    plate = Specimen(
        layers=[{"material": "cfrp", "thickness": 3}],
        defects=[{"kind": "void", "depth": 1, "circle": (18, 14, 4)}],
        camera={"rows": 64, "columns": 64, "frames": 100, "noise": 0.1},
    )
    simulation = simulate(plate)
    options = {"model": trained / "blobs.model", "material": "cfrp"}
    result = undersight.inspect(simulation.recording, roi=(8, 4, 64, 60), **options)
    (finding,) = result.findings
    assert (finding.label, result.details["detector"]) == ("blob", "trained")
    assert result.labels[28, 36] == 1 and finding.depth_mm == pytest.approx(1, rel=0.3)
    assert not undersight.detect(
        simulation.recording, options["model"], roi=(0, 0, 20, 64)
    ).findings


@pytest.mark.parametrize("name", ["mask-rcnn", "centernet", "retinanet", "paper", "oddy-v1"])
def test_train_reduces_loss_and_exports_every_network(name, blobs, tmp_path, monkeypatch):
    """The last is EfficientDet."""
    export_detector, captured = export.export_detector, {}

    def capture_export(network, images, *rest):
        captured.update(network=network, image=images[0])
        return export_detector(network, images, *rest)

    monkeypatch.setattr(export, "export_detector", capture_export)
    recipe = replace((NETWORKS | PRESETS)[name], width=16, regions=16, batch=4)
    subset = replace(blobs, images=blobs.images[:16])
    # The presets' warm-up and rates suit thousands of steps. Their optimiser and losses stay.
    if name in PRESETS:
        recipe = replace(recipe, schedule={**recipe.schedule, "warm_up": 0, "learning_rate": 0.01})
    result = undersight.train(subset, tmp_path / "m", preset=recipe, size=64, steps=12, **TINY)
    first, *_, last = result.tables["Losses"]
    assert last["step"] == 12 and not any(row["skipped"] for row in result.tables["Losses"])
    assert last["train"] < 0.98 * first["train"]
    assert last["validation"] != first["validation"]
    expected = make_inference_function(captured["network"])(captured["image"])
    actual = Detector.load(tmp_path / "m").model.run({"image": captured["image"]})
    assert actual.keys() == expected.keys()
    np.testing.assert_allclose(actual["scores"][0], expected["scores"][0], rtol=1e-3)
    assert np.abs(actual["boxes"] - expected["boxes"][0]).max(axis=1).min() < 0.01


def test_train_resumes_from_checkpoint(blobs, tmp_path, monkeypatch):
    learn, steps = trainer.TrainingStepper.train_step, []

    def interrupt_once(*arguments):
        steps.append(None)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(trainer.TrainingStepper, "train_step", interrupt_once)
    options = {"network": "centernet", "size": 64, "steps": 12, **TINY}
    subset = replace(blobs, images=blobs.images[:16])
    with pytest.raises(KeyboardInterrupt):
        undersight.train(subset, tmp_path / "m", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["m-checkpoints"]
    undersight.train(subset, tmp_path / "m", **options)
    assert len(steps) == 8 + 6
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_backbone_loads_local_weights_and_never_falls_back_to_random(tmp_path, monkeypatch):
    import timm
    from safetensors.torch import save_file

    from undersight.learn.networks import backbones

    state = timm.create_model("test_resnet").state_dict()
    save_file(state, tmp_path / "model.safetensors")
    body = Backbone("test_resnet", str(tmp_path), 1, "stem").body
    first = state["conv1.0.weight"].sum(1, keepdim=True)
    assert torch.allclose(body.get_parameter("conv1.0.weight"), first)
    learning = {name.split(".")[0] for name, x in body.named_parameters() if x.requires_grad}
    assert learning == {"layer2", "layer3", "layer4"}

    def raise_offline_error(*arguments, **options):
        raise OSError

    monkeypatch.setattr(backbones, "hf_hub_download", raise_offline_error)
    torch.save(state, tmp_path / "pickled.pt")
    for name, weights, message in [
        ("resnet18", "imagenet", "--weights DIR.*--backbone.*--weights none"),
        ("resnet18", "coco", "resnet50 only"),
        ("resnet18", str(tmp_path), "does not fit"),
        ("resnet18", str(tmp_path / "pickled.pt"), "never opened"),
        ("resnet18", "imagenett", "no file"),
        ("resnet19", "none", "timm name"),
    ]:
        with pytest.raises(undersight.UndersightError, match=message):
            Backbone(name, weights, 3, "stem")


@pytest.mark.parametrize(
    "options",
    [
        {"network": "yolo"},
        {"preset": "best"},
        {"network": "centernet", "preset": "paper"},
        {"input": "pct"},
        {"input": "maps"},
        {"size": 8},
        {"minutes": 0},
        {"seed": -1},
    ],
)
def test_train_names_invalid_option(options, blobs, tmp_path):
    with pytest.raises(InputError, match=next(iter(options))):
        undersight.train(blobs, tmp_path / "m", **options)
    assert not any(tmp_path.iterdir())


def test_train_does_not_overwrite_other_file(blobs):
    with pytest.raises(InputError, match="another kind of file"):
        undersight.train(blobs, blobs.images[0].path)
