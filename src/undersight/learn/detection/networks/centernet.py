"""CenterNet (Zhou et al. 2019): objects as peaks of a heat map.

Boxes are learned from the whole of each peak, as in TTFNet (Liu et al. 2020), which needs far
fewer steps than learning them at the centre alone. Box voting then averages over the cells.
"""

from undersight.learn.detection.layout import NetworkLayout
from undersight.learn.detection.recipes import Recipe
from undersight.learn.extra import require_train_extra
from undersight.learn.networks.backbones import Backbone
from undersight.learn.networks.boxes import PRIOR_LOGIT, compute_cell_centres, suppress_boxes
from undersight.learn.networks.pyramids import FeaturePyramid

with require_train_extra():
    import torch
    from torch import nn
    from torch.nn import functional
    from torchvision.ops import Conv2dNormActivation, generalized_box_iou_loss

_PEAK_SIGMA = 0.15  # a peak's standard deviation, in box sizes
_MIN_PEAK_HEIGHT = 0.2  # of the cells that learn a box
_BOX_WEIGHT = 4.0


def _build_tower(recipe: Recipe, outputs: int, bias: float) -> nn.Module:
    predict = nn.Conv2d(recipe.width, outputs, 1)
    weights, biases = predict.parameters()
    nn.init.normal_(weights, std=0.01)
    nn.init.constant_(biases, bias)
    layers = (Conv2dNormActivation(recipe.width, recipe.width) for _ in range(recipe.depth))
    return nn.Sequential(*layers, predict)


class CenterNet(nn.Module):
    """One map at the finest of ``layout.levels``: a score per class, and a box per cell."""

    def __init__(
        self, backbone: Backbone, recipe: Recipe, layout: NetworkLayout, classes: int
    ) -> None:
        super().__init__()
        self.backbone, self.recipe, self.stride = backbone, recipe, 2 ** layout.levels[0]
        self.distance_unit = layout.object_size / 2
        self.pyramid = FeaturePyramid(backbone.widths, layout.levels[:1], recipe.width)
        self.heat = _build_tower(recipe, classes, PRIOR_LOGIT)
        self.sides = _build_tower(recipe, 4, 0.0)

    def _predict_maps(
        self, images: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Logits (batch, classes, rows, columns), boxes (batch, cells, 4) and centres."""
        features = self.pyramid(self.backbone(images))[0]
        centres = compute_cell_centres(features, self.stride)
        sides = self.sides(features).float().flatten(2).transpose(1, 2)
        sides = self.distance_unit * sides.clamp(max=5).exp()
        boxes = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], -1)
        return self.heat(features).float(), boxes, centres

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        logits, boxes, _ = self._predict_maps(image)
        heat = logits[0].flatten(1).transpose(0, 1).sigmoid()
        return suppress_boxes(boxes[0], heat, self.recipe.overlap, self.recipe.voting)

    def compute_losses(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        logits, boxes, centres = self._predict_maps(batch["images"])
        logits, true_boxes, classes = logits.flatten(2), batch["boxes"], batch["classes"]
        peaks = self._draw_peaks(true_boxes, centres) * (classes >= 0)[..., None]
        heat = torch.zeros_like(logits).scatter_reduce_(
            1, classes.clamp(min=0)[..., None].expand_as(peaks), peaks, "amax"
        )
        probabilities = logits.sigmoid()
        focal = torch.where(
            heat == 1,
            (1 - probabilities) ** 2 * functional.softplus(-logits),
            (1 - heat) ** 4 * probabilities**2 * functional.softplus(logits),
        )
        height, object_indices = peaks.max(1)
        image, cell = (height > _MIN_PEAK_HEIGHT).nonzero(as_tuple=True)
        objects = image, object_indices[image, cell]
        weights = height[image, cell] / peaks.sum(2)[objects]
        box_losses = generalized_box_iou_loss(boxes[image, cell], true_boxes[objects])
        count = (classes >= 0).sum().clamp(min=1)
        return {
            "heat": focal.sum() / count,
            "box": _BOX_WEIGHT * (weights * box_losses).sum() / count,
        }

    def _draw_peaks(self, boxes: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
        """A Gaussian (batch, objects, cells) for each box, which is 1 at its nearest cell."""
        box_centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        sigmas = (_PEAK_SIGMA * sizes).clamp(min=self.stride / 3)
        squares = ((centres - box_centres[:, :, None]) / sigmas[:, :, None]).square().sum(-1)
        return ((squares.amin(2, keepdim=True) - squares) / 2).clamp(min=-30).exp()
