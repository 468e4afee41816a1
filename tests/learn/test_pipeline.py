import numpy as np
import pytest

from tests.learn.tiny import Tiny, batch_at, inputs, torch
from undersight import InputError
from undersight.learn import ModelCard
from undersight.learn.pipeline import train_and_export
from undersight.learn.schedule import Schedule


def run_pipeline(network, directory, input_names=("image", "gain"), **options):
    return train_and_export(
        network,
        batch_at,
        [batch_at(100)],
        Schedule(4, validate_every=2, seed=3),
        directory / "run",
        card=ModelCard("test", ["void"], training={"specimens": 7}),
        input_names=input_names,
        output_names=["mask", "level"],
        model_path=directory / "model.onnx",
        **options,
    )


def test_train_and_export_stores_trained_float16_weights_and_their_loss(tmp_path):
    network = Tiny(width=64)
    model = run_pipeline(network, tmp_path, float16_weights=True, loss_key="loss")

    batch = {name: torch.tensor(array).float() for name, array in batch_at(100).items()}
    expected_loss = sum(network.compute_losses(batch).values()).item()
    assert model.card.metrics == {"loss": pytest.approx(expected_loss, rel=0.02)}
    assert model.card.training == {"seed": 3, "specimens": 7}
    parameter_count = sum(weights.numel() for weights in network.parameters())
    assert (tmp_path / "model.onnx").stat().st_size < 2.2 * parameter_count
    mask = model.run(inputs(100))["mask"]
    assert mask.dtype == np.float32
    expected_mask = network(batch["image"], batch["gain"])["mask"].detach()
    np.testing.assert_allclose(mask, expected_mask, atol=3e-3)


def test_train_and_export_validates_input_names_before_training(tmp_path):
    with pytest.raises(InputError, match=r"input_names.*'photo'"):
        run_pipeline(Tiny(), tmp_path, input_names=["photo"])
    assert not list(tmp_path.iterdir())
