"""RetinaNet (Lin et al. 2017), and EfficientDet (Tan et al. 2020), which changes its parts."""

from undersight.learn.detection.layout import NetworkLayout
from undersight.learn.detection.networks.anchor_head import AnchorHead
from undersight.learn.detection.recipes import Recipe
from undersight.learn.extra import require_train_extra
from undersight.learn.networks.backbones import Backbone
from undersight.learn.networks.boxes import decode_boxes, suppress_boxes
from undersight.learn.networks.pyramids import BidirectionalPyramid, FeaturePyramid

with require_train_extra():
    import torch
    from torch import nn

_D1_REPEATS = 4


class RetinaNet(nn.Module):
    """A pyramid and an anchor head. EfficientDet has a BiFPN and separable convolutions."""

    def __init__(
        self, backbone: Backbone, recipe: Recipe, layout: NetworkLayout, classes: int
    ) -> None:
        super().__init__()
        self.backbone, self.recipe = backbone, recipe
        self.pyramid = (
            BidirectionalPyramid(backbone.widths, layout.levels, recipe.width, _D1_REPEATS)
            if recipe.network == "efficientdet"
            else FeaturePyramid(backbone.widths, layout.levels, recipe.width)
        )
        self.head = AnchorHead(recipe, layout, classes, recipe.depth)

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs = self.head(self.pyramid(self.backbone(image)))
        boxes = decode_boxes(outputs.offsets[0], outputs.anchors)
        return suppress_boxes(
            boxes, outputs.logits[0].sigmoid(), self.recipe.overlap, self.recipe.voting
        )

    def compute_losses(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        outputs = self.head(self.pyramid(self.backbone(batch["images"])))
        class_loss, regression_loss = self.head.compute_losses(
            outputs, batch["boxes"], batch["classes"]
        )
        return {"class": class_loss, "box": regression_loss}
