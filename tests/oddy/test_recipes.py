"""Each recipe trains for two steps, and exports a model that the job can run."""

from functools import partial

import numpy as np
import pytest

from undersight.learn import Model
from undersight.oddy.demo import render_demo_photo
from undersight.oddy.detection.locator import SHIPPED_LOCATOR, locate_coupons
from undersight.oddy.rating import features
from undersight.oddy.recipe import locator
from undersight.oddy.recipe.describer import make_describer

timm = pytest.importorskip("timm")


@pytest.fixture(autouse=True)
def keep_opencv_threads(monkeypatch):
    monkeypatch.setattr("cv2.setNumThreads", lambda count: None)


def test_make_describer_exports_usable_model(tmp_path, monkeypatch):
    make_describer(tmp_path, tmp_path / "model.onnx", looks=1, steps=2)
    crop = render_demo_photo("PPP")[200:264, 200:232], np.ones((64, 32), bool), "Cu"
    shipped = features.extract_features(*crop)
    monkeypatch.setattr(features, "SHIPPED_DESCRIBER", tmp_path / "model.onnx")
    trained = features.extract_features(*crop)
    assert np.isfinite(trained).all()
    assert np.flatnonzero(trained != shipped).tolist() == [19, 20, 21, 22]


def test_make_locator_exports_usable_model(tmp_path, monkeypatch):
    create_model = partial(timm.create_model, pretrained=False)
    monkeypatch.setattr(timm, "create_model", lambda name, **_: create_model(name))
    monkeypatch.setattr(locator, "BATCH_SIZE", 1)
    boxes = tmp_path / "boxes.csv"
    boxes.write_text("filename,class,xmin,ymin,xmax,ymax\na,Cu-P,0,0,10,30\na,Pb-U,10,0,20,30\n")
    locator.make_locator(tmp_path, boxes, out=tmp_path / "model.onnx", looks=2, steps=2)
    model = Model.load(tmp_path / "model.onnx")
    assert model.card.task == Model.load(SHIPPED_LOCATOR).card.task
    assert model.card.metrics["validation_loss_simulated"] > 0
    channels = locate_coupons(render_demo_photo("PPP")[::16, ::16], model)[1].channels
    assert len(channels) == 13 and np.isfinite(channels).all()
