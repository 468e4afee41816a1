from pathlib import Path

import numpy as np
import pytest

from undersight import InputError, inspect
from undersight.defects.analysis import bin_recording
from undersight.defects.detectors.classes import CLASSES, MAX_RELATIVE_TIME
from undersight.defects.detectors.network import load_detector
from undersight.defects.preprocessing import features
from undersight.defects.preprocessing.network_input import build_network_input
from undersight.defects.preprocessing.slots import BIN_COUNT, SLOT_COUNT, assign_slots
from undersight.metrics import pixel_scores

CHECKPOINT = Path(__file__).parents[2] / "checkpoints" / "defect-detector.onnx"
torch = pytest.importorskip("torch")

from undersight.defects.recipe import acquisition, specimens, timing, training  # noqa: E402
from undersight.defects.recipe.batches import BatchSettings, DefectBatches  # noqa: E402
from undersight.learn.networks.defect_net import DefectNet  # noqa: E402
from undersight.learn.weights import load_exported_weights  # noqa: E402


def test_batches_follow_from_seed_and_step():
    first, second = (
        DefectBatches(BatchSettings(32, 4, 4, timing_count=20), 5, torch.device("cpu"))
        for _ in range(2)
    )
    batch = first.build_batch(0, 3)
    assert all(values.float().isfinite().all() for values in batch.values())
    assert all(map(torch.equal, batch.values(), second.build_batch(0, 3).values()))
    assert not torch.equal(batch["mixing"], first.build_batch(0, 4)["mixing"])


def test_specimen_wall_time_matches_series_solution():
    solved = specimens.generate_specimens(24, 16, torch.Generator().manual_seed(0))
    times, errors = specimens.RESPONSE_TIMES, []
    for response, log_times, classes in zip(
        solved.sound_response, solved.log_times, solved.sound_classes, strict=True
    ):
        wall_time = float(log_times[0].float().median().exp())
        if wall_time < 0.5 * MAX_RELATIVE_TIME and not classes.any():
            # The second derivative of ln T in ln t peaks at L²/(πa).
            curve = np.log(response.float().mean((1, 2)).numpy().clip(1e-6))
            second = np.gradient(np.gradient(curve, np.log(times)), np.log(times))
            errors.append(np.log(times[10 + second[10:].argmax()] * np.pi / wall_time))
    assert len(errors) >= 3 and np.median(np.abs(errors)) < 0.25


def test_superpose_steps_gives_half_space_pulse_response():
    times = np.linspace(0.02, 1, 20)
    weights = timing._superpose_steps(times, np.array([0, 0.3]), np.array([1.0, -1]))
    expected = 2 * (np.sqrt(times) - np.sqrt(np.maximum(times - 0.3, 0)))
    assert weights @ specimens.RESPONSE_TIMES**-0.5 == pytest.approx(expected, rel=0.01)


def test_assign_slots_measures_phase_against_mean():
    elapsed = np.arange(1.0, 201)
    level, pixel = (np.sqrt(elapsed) + np.cos(elapsed / 5 - lag) for lag in (0.7, 1.0))
    in_phase, quadrature = (
        assign_slots(elapsed, elapsed > 0, level, 10 * np.pi).weights[BIN_COUNT:] @ pixel
    )
    assert (in_phase, quadrature) == pytest.approx((np.cos(0.3), np.sin(0.3)), abs=1e-3)


def test_mark_boundaries_only_between_touching_defects():
    instances = torch.zeros(1, 12, 30, dtype=torch.long)
    instances[0, 2:10, 2:9], instances[0, 2:10, 9:16], instances[0, 2:10, 22:28] = 1, 2, 3
    assert np.flatnonzero(acquisition.mark_boundaries(instances)[0].any(0)).tolist() == [
        7,
        8,
        9,
        10,
    ]


def test_compute_features_is_equal_in_numpy_and_torch(flash, monkeypatch):
    binned = bin_recording(flash.recording)
    expected = build_network_input(binned)
    monkeypatch.setattr(
        "undersight.defects.preprocessing.network_input.compute_features",
        lambda slots: features.compute_features(features.SlotImages(*map(torch.as_tensor, slots))),
    )
    for name, values in build_network_input(binned).items():
        np.testing.assert_allclose(
            values, expected[name], rtol=0.01, atol=0.002 * abs(expected[name]).max()
        )


def test_compute_features_ignores_invalid_pixels(flash):
    binned = bin_recording(flash.recording)
    binned.is_valid[:, 60:] = False
    expected = build_network_input(binned)
    binned.images[:, :, 60:] = 1000
    for name, values in build_network_input(binned).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-4)


def test_load_exported_weights_reproduces_checkpoint(flash):
    network = DefectNet(SLOT_COUNT, features.CONTEXT_LENGTH, len(CLASSES))
    load_exported_weights(network, CHECKPOINT)
    inputs = build_network_input(bin_recording(flash.recording))
    with torch.no_grad():
        channels = network(*map(torch.as_tensor, inputs.values()))[0]
    np.testing.assert_allclose(channels, load_detector(CHECKPOINT).run_network(inputs), atol=0.01)
    with pytest.raises(InputError, match="not a model of this network"):
        load_exported_weights(torch.nn.Linear(2, 2), CHECKPOINT)


def test_train_detector_writes_model_that_inspect_runs(tmp_path, flash):
    path = tmp_path / "resumed.onnx"
    training.train_detector(
        tmp_path, path, CHECKPOINT, steps=1, learning_rate=1e-5, batch_size=1, size=32
    )
    result = inspect(flash.recording, model=path)
    assert result.settings["model_sha256"] != load_detector(CHECKPOINT).model.sha256
    assert pixel_scores(result.labels, inspect(flash.recording, model=CHECKPOINT).labels).f > 0.9
