"""Build a detector from its recipe, and run it on arrays."""

import numpy as np

from undersight.core.errors import InputError
from undersight.learn.detection.layout import NetworkLayout
from undersight.learn.detection.networks.centernet import CenterNet
from undersight.learn.detection.networks.mask_rcnn import MaskRCNN
from undersight.learn.detection.networks.retinanet import RetinaNet
from undersight.learn.detection.postprocessing import InferenceFunction
from undersight.learn.detection.recipes import Recipe
from undersight.learn.extra import require_train_extra
from undersight.learn.networks.backbones import Backbone

with require_train_extra():
    import torch

_BUILDERS = {
    "mask-rcnn": MaskRCNN,
    "centernet": CenterNet,
    "retinanet": RetinaNet,
    "efficientdet": RetinaNet,
}


def build_detector(
    recipe: Recipe, layout: NetworkLayout, channels: int, classes: int, seed: int
) -> torch.nn.Module:
    """Return the network with its backbone's weights. Raises InputError for an unknown one."""
    if recipe.network not in _BUILDERS:
        raise InputError(f"network: got {recipe.network!r}, not one of {', '.join(_BUILDERS)}")
    torch.manual_seed(seed)
    # A stem that was pretrained on photos must adapt to a stack of maps.
    frozen = "nothing" if channels > 3 and recipe.frozen == "stem" else recipe.frozen
    backbone = Backbone(recipe.backbone, recipe.weights, channels, frozen)
    return _BUILDERS[recipe.network](backbone, recipe, layout, classes)


def make_inference_function(network: torch.nn.Module) -> InferenceFunction:
    """Wrap the network as a function from one image to its detections, like its ONNX file."""

    def run_network(image: np.ndarray) -> dict[str, np.ndarray]:
        device = next(network.parameters()).device
        with torch.no_grad():
            outputs = network.eval()(torch.from_numpy(image).to(device))
        return {name: tensor.cpu().numpy() for name, tensor in outputs.items()}

    return run_network
