import cv2
import numpy as np
import pytest

from benchmarks import cracks_drawn as drawn
from undersight import cracks
from undersight.cracks.recipe.examples import ExampleGenerator
from undersight.cracks.recipe.fields import SIDE, draw_stroke
from undersight.cracks.recipe.masonry import draw_brickwork, find_joint_path
from undersight.cracks.recipe.real_cracks import CRACK, label_crack
from undersight.cracks.recipe.sources import DatasetDirectories, load_sources, read_polygon_photo
from undersight.cracks.recipe.training import train_model
from undersight.learn import Model
from undersight.metrics import pixel_scores


def draw_patch(seed):
    """Return a sound patch, the same patch with a crack from left to right, and its mask."""
    sound = drawn.draw_concrete(np.random.default_rng(seed), (227, 227))
    y, x = np.indices(sound.shape)
    mask = np.abs(y - 110 - 20 * np.sin(x / 25 + seed)) < 6
    return sound.astype(np.uint8), (sound * (1 - 0.7 * mask)).astype(np.uint8), mask


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    for seed in range(3):
        sound, cracked, mask = draw_patch(seed)
        images = {
            f"yolo/images/{seed}.jpg": cracked,
            f"patches/cracked/{seed}.jpg": cracked,
            f"patches/sound/{seed}.jpg": draw_patch(seed + 9)[0],
            f"textures/{seed}_diff_1k.jpg": sound,
            f"textures/{seed}_disp_1k.jpg": sound.T,
        }
        for name, image in images.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(root / name, image)
        contour = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0][
            0
        ]
        polygon = " ".join(map(str, (contour.ravel() + 0.5) / 227))
        (root / "yolo/labels").mkdir(exist_ok=True)
        (root / f"yolo/labels/{seed}.txt").write_text(f"0 {polygon}\n2 {polygon}\n")
    names = ("yolo", "yolo", "patches", "textures", "textures")
    return DatasetDirectories(*(root / name for name in names))


@pytest.mark.parametrize("width", [1, 2.5, 12])
def test_draw_stroke_covers_length_times_width(width):
    points = 40 + np.arange(151)[:, None] * np.array([0.8, 0.6])
    assert draw_stroke(points, width).sum() / 150 == pytest.approx(width, abs=0.2)


def test_label_crack_matches_drawn_mask():
    _, cracked, mask = draw_patch(0)
    assert pixel_scores(label_crack(cracked).labels == CRACK, mask).f > 0.95


def test_read_polygon_photo_matches_drawn_mask(directories):
    _, labels = read_polygon_photo(directories.walls / "images" / "0.jpg", 416)
    assert pixel_scores(labels, draw_patch(0)[2]).f > 0.93


def test_find_joint_path_follows_low_relief():
    y, x = np.indices((SIDE, SIDE))
    relief = np.where((y % 40 < 8) | ((x + y // 40 * 40) % 80 < 8), -2, 0.5).astype(np.float32)
    x, y = find_joint_path(np.random.default_rng(0), relief).clip(0, SIDE - 1).astype(int).T
    assert np.mean(relief[y, x] < 0) > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_draw_brickwork_returns_path_in_mortar(seed):
    brick, mortar = (np.broadcast_to(np.float32(rgb), (SIDE, SIDE, 3)) for rgb in np.eye(3)[:2])
    image, path, _ = draw_brickwork(np.random.default_rng(seed), brick, mortar)
    x, y = path[((path > 0) & (path < SIDE - 1)).all(axis=1)].round().astype(int).T
    assert np.mean(image[y, x, 1] > 0) > 0.8


def test_render_example_is_seeded_and_labels_dark_pixels(directories):
    generator = ExampleGenerator(load_sources(np.random.default_rng(0), directories))
    first, second = (
        np.stack([generator.render_example(np.random.default_rng(seed)) for seed in range(count)])
        for count in (30, 4)
    )
    np.testing.assert_array_equal(first[:4], second)
    brightness = first[..., 1] / first[..., 1].mean(axis=(1, 2), keepdims=True)
    assert brightness[first[..., 3] == CRACK].mean() < 0.75


def test_train_model_exports_network_that_find_accepts(directories, tmp_path):
    pytest.importorskip("timm")
    path = tmp_path / "model.onnx"
    options = {"steps": 2, "batch_size": 2, "crop_size": 64, "pretrained": False}
    train_model(tmp_path / "run", path, **vars(directories), **options)
    model = Model.load(path)
    assert model.card.training["steps"] == 2
    assert cracks.find(draw_patch(0)[1], model=path).settings["model_sha256"] == model.sha256
