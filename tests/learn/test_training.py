import csv
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from tests.learn.tiny import Tiny, batch_at, torch
from undersight import FormatError, InputError, UndersightError
from undersight.core import progress
from undersight.learn import trainer
from undersight.learn.optimiser import Optimiser
from undersight.learn.trainer import Schedule, train_network

VALIDATION = [batch_at(10_000), batch_at(10_001)]
MUON = Schedule(steps=1, weight_decay=0, muon=True)
SHORT = Schedule(steps=12, learning_rate=0.03, validate_every=4)


def has_same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_train_network_learns_logs_each_term_and_reports_progress(tmp_path):
    advances, network = [], Tiny()
    with progress.attach_listener(lambda description, total: nullcontext(advances.append)):
        history = train_network(
            network, batch_at, VALIDATION, replace(SHORT, steps=70, validate_every=30), tmp_path
        )
    assert [row["step"] for row in history] == [30, 60, 70]
    assert history[-1]["validation"] < 0.4  # guessing gives 1.69
    assert sum(advances) == trainer.PROGRESS_UNITS
    last = list(csv.DictReader((tmp_path / "losses.csv").read_text("utf-8").splitlines()))[-1]
    terms = float(last["validation_mask"]) + float(last["validation_level"])
    assert terms == pytest.approx(history[-1]["validation"], rel=1e-5)
    assert not network.training


def test_muon_moves_every_kernel_along_an_orthogonal_direction():
    layer = torch.nn.Conv2d(8, 16, 3).to(memory_format=torch.channels_last)
    before, optimiser = layer.weight.detach().clone(), Optimiser(layer, MUON)
    layer(
        torch.randn(4, 8, 9, 9, generator=torch.Generator().manual_seed(0))
    ).square().sum().backward()
    optimiser.update_weights(0.01)
    spectrum = torch.linalg.svdvals((layer.weight.detach() - before).flatten(1))
    assert 0 < spectrum.max() < 2 * spectrum.min()
    resumed = Optimiser(layer, MUON)
    resumed.load_state(optimiser.get_state())
    assert resumed.get_state()["Muon"]["state"][0]["momentum"].any()


def test_train_network_resumes_exactly(tmp_path):
    def get_batch_until_killed(step):
        if step == 7:
            raise KeyboardInterrupt
        return batch_at(step)

    whole, resumed, requested_steps = Tiny(), Tiny(), []
    expected = train_network(whole, batch_at, VALIDATION, SHORT, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train_network(Tiny(), get_batch_until_killed, VALIDATION, SHORT, tmp_path / "cut")
    history = train_network(
        resumed,
        lambda step: requested_steps.append(step) or batch_at(step),
        VALIDATION,
        SHORT,
        tmp_path / "cut",
    )
    assert requested_steps == [0, *range(4, 12)]
    assert [row["train"] for row in history] == [row["train"] for row in expected]
    assert has_same_weights(whole, resumed)
    repeated = Tiny()
    assert train_network(repeated, batch_at, VALIDATION, SHORT, tmp_path / "cut") == history
    assert has_same_weights(whole, repeated)


def test_train_network_keeps_best_weights(tmp_path):
    def get_mislabelled_batch(step):
        batch = batch_at(step)
        return batch if step < 20 else {**batch, "mask": 1 - batch["mask"]}

    network = Tiny()
    history = train_network(
        network,
        get_mislabelled_batch,
        VALIDATION[:1],
        replace(SHORT, steps=60, validate_every=20),
        tmp_path,
    )
    assert history[0]["validation"] < history[-1]["validation"] - 0.05
    batch = {name: torch.tensor(array).float() for name, array in VALIDATION[0].items()}
    loss = sum(network.compute_losses(batch).values()).item()
    assert loss == pytest.approx(history[0]["validation"], abs=0.02)


def test_train_network_stops_at_time_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=count(0, 3).__next__))
    history = train_network(
        Tiny(), batch_at, VALIDATION, replace(SHORT, steps=10**9, minutes=1), tmp_path
    )
    assert history[-1]["step"] == 20
    assert history[-1]["learning_rate"] < 0.03 * SHORT.learning_rate


def test_train_network_skips_one_nan_batch_and_rejects_nan_data(tmp_path):
    def get_nan_batch(step):
        return {**batch_at(step), "gain": np.full((4, 2), np.nan)}

    history = train_network(
        Tiny(),
        lambda step: (get_nan_batch if step == 5 else batch_at)(step),
        VALIDATION,
        SHORT,
        tmp_path / "one",
    )
    assert [row["skipped"] for row in history] == [0, 1, 0]
    with pytest.raises(UndersightError, match="not finite"):
        train_network(Tiny(), get_nan_batch, VALIDATION, SHORT, tmp_path / "all")


def test_train_network_rejects_directory_of_another_run(tmp_path):
    train_network(Tiny(), batch_at, VALIDATION, SHORT, tmp_path)
    checkpoint = tmp_path / "checkpoint.pt"
    saved = checkpoint.read_bytes()
    for cause, network, validation, schedule in [
        ("layers", Tiny(4), VALIDATION, SHORT),
        ("data", Tiny(), VALIDATION[:1], SHORT),
        ("settings", Tiny(), VALIDATION, replace(SHORT, seed=1)),
    ]:
        with pytest.raises(InputError, match=f"other {cause}"):
            train_network(network, batch_at, validation, schedule, tmp_path)
    assert checkpoint.read_bytes() == saved
    for damaged in (b"", b"some notes", saved[: len(saved) // 2]):
        checkpoint.write_bytes(damaged)
        with pytest.raises(FormatError, match="damaged"):
            train_network(Tiny(), batch_at, VALIDATION, SHORT, tmp_path)
    torch.save({"format": 2}, checkpoint)
    with pytest.raises(FormatError, match="newer"):
        train_network(Tiny(), batch_at, VALIDATION, SHORT, tmp_path)


@pytest.mark.parametrize(
    "invalid_values", [{"steps": 0}, {"minutes": -1}, {"learning_rate": np.nan}, {"seed": -1}]
)
def test_schedule_error_names_parameter(invalid_values):
    with pytest.raises(InputError, match=next(iter(invalid_values))):
        replace(SHORT, **invalid_values)


def test_trainer_import_without_torch_names_extra():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "import undersight.learn\n"
        "try: import undersight.learn.trainer\n"
        "except undersight.UndersightError as error: print(error)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b'pip install "undersight[train]"' in output
