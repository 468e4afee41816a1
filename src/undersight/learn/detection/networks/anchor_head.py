"""Scores and boxes for a grid of anchors: the head of RetinaNet and EfficientDet, and an RPN."""

from dataclasses import dataclass

from undersight.learn.detection.layout import NetworkLayout
from undersight.learn.detection.recipes import Recipe
from undersight.learn.extra import require_train_extra
from undersight.learn.networks.boxes import (
    PRIOR_LOGIT,
    compute_cell_centres,
    compute_ious,
    decode_boxes,
    encode_boxes,
)
from undersight.learn.networks.pyramids import make_3x3_convolution

with require_train_extra():
    import torch
    from torch import nn
    from torch.nn import functional
    from torchvision.ops import generalized_box_iou_loss, sigmoid_focal_loss

_MIN_POSITIVE_IOU, _MAX_NEGATIVE_IOU = 0.5, 0.4  # anchors in between are ignored


@dataclass
class AnchorOutputs:
    """``logits`` (batch, anchors, classes) and ``offsets`` (batch, anchors, 4) for ``anchors``."""

    logits: torch.Tensor
    offsets: torch.Tensor
    anchors: torch.Tensor


class _Tower(nn.Module):
    """Convolutions that all levels share, each level with its own normalisation."""

    def __init__(self, recipe: Recipe, depth: int, levels: int, outputs: int, bias: float) -> None:
        super().__init__()
        width, separable = recipe.width, recipe.network == "efficientdet"
        shared = [make_3x3_convolution(width, width, separable) for _ in range(depth)]
        activation = nn.SiLU if separable else nn.ReLU
        predict = make_3x3_convolution(width, outputs, separable, bias=True)
        weights, biases = predict[-1].parameters()
        nn.init.normal_(weights, std=0.01)
        nn.init.constant_(biases, bias)
        self.levels = nn.ModuleList(
            nn.Sequential(
                *(nn.Sequential(layer, nn.BatchNorm2d(width), activation()) for layer in shared),
                predict,
            )
            for _ in range(levels)
        )

    def forward(self, maps: list[torch.Tensor], length: int) -> torch.Tensor:
        rows = [
            layers(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, length)
            for layers, x in zip(self.levels, maps, strict=True)
        ]
        return torch.cat(rows, 1).float()


class AnchorHead(nn.Module):
    """Two towers of ``depth`` layers over the maps of ``layout.levels``."""

    sizes: torch.Tensor

    def __init__(self, recipe: Recipe, layout: NetworkLayout, classes: int, depth: int) -> None:
        super().__init__()
        self.recipe, self.levels, self.classes = recipe, layout.levels, classes
        self.register_buffer("sizes", torch.tensor(layout.anchors))
        count, levels = len(layout.anchors), len(layout.levels)
        self.classify = _Tower(recipe, depth, levels, count * classes, PRIOR_LOGIT)
        self.locate = _Tower(recipe, depth, levels, count * 4, 0.0)

    def forward(self, maps: list[torch.Tensor]) -> AnchorOutputs:
        anchors = []
        for level, features in zip(self.levels, maps, strict=True):
            centres, half_sizes = (
                compute_cell_centres(features, 2**level)[:, None],
                self.sizes * 2**level / 2,
            )
            anchors.append(
                torch.cat([centres - half_sizes, centres + half_sizes], -1).reshape(-1, 4)
            )
        return AnchorOutputs(
            self.classify(maps, self.classes), self.locate(maps, 4), torch.cat(anchors)
        )

    def compute_losses(
        self, outputs: AnchorOutputs, boxes: torch.Tensor, classes: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the class and box losses for (batch, objects, ...) targets padded with -1."""
        object_indices, is_positive, is_assigned = _assign_anchors(outputs.anchors, boxes)
        image, anchor = is_positive.nonzero(as_tuple=True)
        objects = image, object_indices[image, anchor]
        targets = torch.zeros_like(outputs.logits)
        targets[image, anchor, classes[objects]] = 1
        count = max(len(image), 1)
        if self.recipe.focal_gamma is None:  # the expectation of balanced sampling
            terms = functional.binary_cross_entropy_with_logits(
                outputs.logits, targets, reduction="none"
            )
            class_loss = (
                terms[is_positive].sum() / count + terms[is_assigned & ~is_positive].mean()
            ) / 2
        else:
            terms = sigmoid_focal_loss(outputs.logits, targets, gamma=self.recipe.focal_gamma)
            class_loss = (terms * is_assigned[..., None]).sum() / count
        offsets, anchors = outputs.offsets[image, anchor], outputs.anchors[anchor]
        return class_loss, compute_box_loss(offsets, anchors, boxes[objects], self.recipe) / count


def compute_box_loss(
    offsets: torch.Tensor, anchors: torch.Tensor, boxes: torch.Tensor, recipe: Recipe
) -> torch.Tensor:
    """Return the summed loss of (n, 4) offsets that should map their anchors to ``boxes``."""
    if recipe.smooth_l1:
        return functional.smooth_l1_loss(
            offsets, encode_boxes(boxes, anchors), reduction="sum", beta=0.1
        )
    return generalized_box_iou_loss(decode_boxes(offsets, anchors), boxes, reduction="sum")


def _assign_anchors(anchors: torch.Tensor, boxes: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """For each (image, anchor): its best object, whether it is positive, and whether it is used.

    An object that no anchor fits well, such as a thin crack, gets the best-fitting ones.
    """
    rows = []
    for objects in boxes:  # one image at a time bounds the memory
        ious = compute_ious(objects[None], anchors[None])[0]
        min_ious = (0.9 * ious.amax(1, keepdim=True)).clamp(1e-3, _MIN_POSITIVE_IOU)
        relative_ious, object_indices = (ious / min_ious).max(0)
        rows.append(
            (
                object_indices,
                relative_ious >= 1,
                (relative_ious >= 1) | (relative_ious < _MAX_NEGATIVE_IOU / _MIN_POSITIVE_IOU),
            )
        )
    return tuple(torch.stack(part) for part in zip(*rows, strict=True))
