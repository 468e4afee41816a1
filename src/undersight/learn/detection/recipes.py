"""The networks by name, and published settings as presets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from undersight.core.errors import InputError


@dataclass(frozen=True)
class Augmentation:
    """The augmentation of training images. All fields but ``zoom`` are probabilities."""

    horizontal_flip: float = 0.5
    vertical_flip: float = 0.5
    zoom: float = 1.25  # the maximum factor of enlargement or reduction
    crop: float = 0.0  # of cropping up to half of each side and stretching the rest
    rotation: float = 0.25
    brightness: float = 0.7
    blur: float = 0.15
    isolation: float = 0.0  # of erasing the background, so that context cannot predict the class


@dataclass(frozen=True)
class Recipe:
    """A network and how it is trained. Change one with `dataclasses.replace`.

    Attributes
    ----------
    network, backbone, weights : a name in `NETWORKS`; a timm name; see `Backbone`.
    frozen : the part of a pretrained backbone that is not trained.
    width, depth : the channels of the neck and the heads, and the layers of a head.
    size : each image's longer side. None: from the data.
    detail : without ``size``, the square root of the pixel area that small objects should keep.
    ratios : the anchors' aspect ratios, at standard sizes, on square images of ``size``.
        None: anchors and crops from the data.
    focal_gamma : of the anchors' focal loss. None: class-balanced cross-entropy.
    smooth_l1 : use that box loss instead of generalised IoU.
    fine_masks : Mask R-CNN learns padded boxes, and its mask head also gets the image's pixels
        and a Dice loss.
    regions, region_samples : Mask R-CNN's training regions per image, and their sampling ratio.
    overlap : the IoU threshold of non-maximum suppression.
    voting : a box is the score-weighted mean of those that it suppresses.
    batch : images per step. None: from their size.
    epochs, steps : the length of the run, unless `train` gets ``minutes`` or ``steps``.
    schedule : fields of `Schedule`.
    """

    network: str
    backbone: str = "resnet18.tv_in1k"
    weights: str = "imagenet"
    frozen: Literal["stem", "norm", "nothing"] = "stem"
    width: int = 64
    depth: int = 2
    size: int | None = None
    detail: int = 0
    ratios: tuple[float, ...] | None = None
    focal_gamma: float | None = 2.0
    smooth_l1: bool = False
    fine_masks: bool = False
    regions: int = 32
    region_samples: int = 1
    overlap: float = 0.5
    voting: bool = True
    batch: int | None = None
    epochs: int | None = None
    steps: int | None = None
    augmentation: Augmentation = Augmentation()
    schedule: Mapping[str, Any] = field(
        default_factory=lambda: {"learning_rate": 3e-3, "muon": True, "backbone_rate": 0.12}
    )


NETWORKS = {
    "mask-rcnn": Recipe("mask-rcnn", depth=3, fine_masks=True),
    "centernet": Recipe("centernet"),
    "retinanet": Recipe("retinanet"),
    "efficientdet": Recipe("efficientdet", "mobilenetv3_large_100", width=88, depth=3),
}
DEFAULT_FOR_OUTLINES, DEFAULT_FOR_BOXES = "mask-rcnn", "centernet"

NO_AUGMENTATION = Augmentation(0, 0, zoom=1, rotation=0, brightness=0, blur=0)


def _make_oddy_recipe(
    steps: int, learning_rate: float, vertical_flip: float, overlap: float
) -> Recipe:
    """The EfficientDet-D1 of Long et al. (2022), as in their two configuration files."""
    return replace(
        NETWORKS["efficientdet"],
        backbone="efficientnet_b1",
        frozen="norm",
        size=640,
        ratios=(0.3, 0.7, 3.0),
        focal_gamma=1.5,
        voting=False,
        smooth_l1=True,
        overlap=overlap,
        batch=4,
        steps=steps,
        augmentation=replace(NO_AUGMENTATION, horizontal_flip=0.5, vertical_flip=vertical_flip),
        schedule={
            "learning_rate": learning_rate,
            "momentum": 0.9,
            "weight_decay": 4e-5,
            "warm_up": 2500 / steps,
            "final_rate": 0.0,
            "max_gradient": 10.0,
        },
    )


PRESETS = {
    # Garrido et al. (2021), section 4.1. Their library divides the decay by a tensor's size.
    "paper": Recipe(
        "mask-rcnn",
        "resnet101",
        frozen="norm",
        width=256,
        depth=4,
        size=1024,
        ratios=(0.5, 1.0, 2.0),
        focal_gamma=None,
        voting=False,
        smooth_l1=True,
        regions=200,
        region_samples=2,
        batch=2,
        epochs=100,
        augmentation=replace(NO_AUGMENTATION, horizontal_flip=0.63, vertical_flip=0.63, crop=0.9),
        schedule={
            "learning_rate": 1e-3,
            "momentum": 0.9,
            "weight_decay": 0.1,
            "decay_by_size": True,
            "warm_up": 0.0,
            "final_rate": 1.0,
            "max_gradient": 5.0,
        },
    ),
    "oddy-v1": _make_oddy_recipe(15_400, 0.0123, vertical_flip=0.0, overlap=0.5),
    "oddy-v2": _make_oddy_recipe(38_500, 0.02, vertical_flip=0.5, overlap=0.7),
}


def choose_recipe(
    network: str | None,
    preset: str | Recipe | None,
    backbone: str | None,
    weights: str | None,
    outlines: bool,
) -> Recipe:
    """Return the recipe for `train`'s options. ``outlines`` says whether the labels have any.

    Raises InputError for an unknown or inconsistent ``network`` or ``preset``.

    >>> choose_recipe(None, None, None, "coco", outlines=True).backbone
    'resnet50'
    """
    if network is not None and network not in NETWORKS:
        raise InputError(f"network: got {network!r}, but expected one of {', '.join(NETWORKS)}")
    if isinstance(preset, str) and preset not in PRESETS:
        raise InputError(f"preset: got {preset!r}, but expected one of {', '.join(PRESETS)}")
    recipe = PRESETS[preset] if isinstance(preset, str) else preset
    recipe = (
        recipe or NETWORKS[network or (DEFAULT_FOR_OUTLINES if outlines else DEFAULT_FOR_BOXES)]
    )
    if network not in (None, recipe.network):
        raise InputError(f"network: got {network}, but the preset is for {recipe.network}")
    backbone = backbone or ("resnet50" if weights == "coco" else recipe.backbone)
    recipe = replace(recipe, backbone=backbone, weights=weights or recipe.weights)
    if recipe.weights == "none":  # no pretrained weights to protect; Muon would be too slow
        schedule = {**recipe.schedule, "backbone_rate": 1.0}
        recipe = replace(recipe, schedule=schedule, frozen="nothing")
    return recipe
