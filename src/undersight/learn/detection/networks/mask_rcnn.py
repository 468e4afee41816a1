"""Mask R-CNN (He et al. 2017) from torchvision's parts.

Each step gives the heads the same number of regions, since a CPU recompiles its convolutions
for every shape.
"""

from undersight.learn.detection.layout import NetworkLayout
from undersight.learn.detection.networks.anchor_head import (
    AnchorHead,
    AnchorOutputs,
    compute_box_loss,
)
from undersight.learn.detection.recipes import Recipe
from undersight.learn.extra import require_train_extra
from undersight.learn.networks.backbones import COARSEST_LEVEL, Backbone
from undersight.learn.networks.boxes import compute_ious, decode_boxes, suppress_boxes
from undersight.learn.networks.layers import make_convolution
from undersight.learn.networks.pyramids import FeaturePyramid

with require_train_extra():
    import torch
    from torch import nn
    from torch.nn import functional
    from torchvision.models.detection.faster_rcnn import TwoMLPHead
    from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
    from torchvision.ops import MultiScaleRoIAlign, nms, roi_align

_BOX_CELLS, _MASK_CELLS = 7, 14
_PROPOSAL_NMS_IOU, _MIN_POSITIVE_IOU = 0.7, 0.5
_MIN_SCORE = 0.05  # each detection costs a run of the mask head
_OFFSET_UNIT = 0.2
_MASKS_PER_REGION = 1 / 8
_FINE_WIDTH = 16
_MASK_GAIN = 4.0  # so that a short run already gives confident masks


class _PlainMaskPredictor(nn.Module):
    """From a region's features to its mask, as published."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = MaskRCNNPredictor(width, width, 1)
        nn.init.normal_(self.layers.get_parameter("mask_fcn_logits.weight"), std=0.01)

    def forward(self, features: torch.Tensor, *_: object) -> torch.Tensor:
        return self.layers(features)


class _GuidedMaskPredictor(nn.Module):
    """Also uses the region's pixels, which locate an edge better than maps at stride 4."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.narrow = make_convolution(width, _FINE_WIDTH, 1)
        self.edges = make_convolution(channels, _FINE_WIDTH)
        self.mix = nn.Sequential(
            make_convolution(2 * _FINE_WIDTH, _FINE_WIDTH), nn.Conv2d(_FINE_WIDTH, 1, 1)
        )

    def forward(
        self, features: torch.Tensor, images: torch.Tensor, regions: list[torch.Tensor]
    ) -> torch.Tensor:
        pixels = roi_align(images, regions, 2 * _MASK_CELLS, sampling_ratio=2, aligned=True)
        pixels = pixels - pixels.mean((2, 3), keepdim=True)
        pixels = pixels * (pixels.square().mean((2, 3), keepdim=True) + 0.01).rsqrt()
        coarse = functional.interpolate(self.narrow(features), scale_factor=2.0, mode="bilinear")
        return _MASK_GAIN * self.mix(torch.cat([coarse, self.edges(pixels)], 1))


class MaskRCNN(nn.Module):
    """Proposals from anchors; then a class, a better box and a 28×28 mask for each."""

    def __init__(
        self, backbone: Backbone, recipe: Recipe, layout: NetworkLayout, classes: int
    ) -> None:
        super().__init__()
        self.backbone, self.recipe, width = backbone, recipe, recipe.width
        self.pyramid = FeaturePyramid(backbone.widths, layout.levels, width)
        self.proposer = AnchorHead(recipe, layout, classes=1, depth=1)
        self.level_names = [str(level) for level in layout.levels if level <= COARSEST_LEVEL]
        # With one sample per cell, regions are read from the next coarser map, to avoid aliasing.
        samples = recipe.region_samples
        self.box_align, self.mask_align = (
            MultiScaleRoIAlign(self.level_names, cells, samples, canonical_scale=scale)
            for cells, scale in ((_BOX_CELLS, 112 * samples), (_MASK_CELLS, 224))
        )
        self.box_head = TwoMLPHead(width * _BOX_CELLS**2, 4 * width)
        self.classify = nn.Linear(4 * width, 1 + classes)
        self.refine = nn.Linear(4 * width, 4)
        nn.init.zeros_(self.refine.weight)
        self.mask_layers = MaskRCNNHeads(width, [width] * recipe.depth, 1, nn.BatchNorm2d)
        fine = recipe.fine_masks
        self.mask_predictor = (
            _GuidedMaskPredictor(width, backbone.channels) if fine else _PlainMaskPredictor(width)
        )

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs, maps = self._propose_regions(image)
        sizes = [image.shape[2:]]
        proposals = decode_boxes(outputs.offsets[0], outputs.anchors)
        regions = suppress_boxes(proposals, outputs.logits[0].sigmoid(), _PROPOSAL_NMS_IOU)["boxes"]
        logits, offsets = self._classify_regions(self.box_align(maps, [regions], sizes))
        scores = logits.softmax(1)[:, 1:]
        boxes, recipe = decode_boxes(offsets, regions), self.recipe
        detections = suppress_boxes(boxes, scores, recipe.overlap, recipe.voting, _MIN_SCORE)
        return detections | {
            "masks": self._predict_masks(image, maps, [detections["boxes"]])[:, 0].sigmoid()
        }

    def compute_losses(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        boxes, classes = batch["boxes"], batch["classes"]
        outputs, maps = self._propose_regions(batch["images"])
        sizes = [batch["images"].shape[2:]] * len(boxes)
        objectness, proposal_box = self.proposer.compute_losses(
            outputs, boxes, classes.clamp(max=0)
        )
        with torch.no_grad():
            regions, ious, object_indices = self._sample_regions(outputs, boxes, classes)
        is_positive = ious >= _MIN_POSITIVE_IOU
        true_boxes = boxes.gather(1, object_indices[..., None].expand(-1, -1, 4))
        class_targets = (classes.gather(1, object_indices) + 1) * is_positive
        logits, offsets = self._classify_regions(self.box_align(maps, list(regions), sizes))
        box_loss = compute_box_loss(
            offsets[is_positive.flatten()],
            regions[is_positive],
            true_boxes[is_positive],
            self.recipe,
        )

        count = int(is_positive.numel() * _MASKS_PER_REGION)
        indices = (is_positive + torch.rand_like(ious)).flatten().topk(count)[1].sort()[0]
        selected = indices // is_positive.shape[1], indices % is_positive.shape[1]
        by_image = [regions[selected][selected[0] == image] for image in range(len(boxes))]
        mask_logits = self._predict_masks(batch["images"], maps, by_image)
        masks = _crop_masks(
            batch["masks"][selected[0], object_indices[selected]],
            true_boxes[selected],
            regions[selected],
        )
        mask_losses = _compute_mask_losses(mask_logits, masks, self.recipe.fine_masks)
        return {
            "proposal": objectness,
            "proposal_box": proposal_box,
            "class": functional.cross_entropy(
                logits, class_targets.flatten(), label_smoothing=0.01
            ),
            "box": box_loss / is_positive.sum().clamp(min=1),
            "mask": (mask_losses * is_positive[selected]).sum()
            / is_positive[selected].sum().clamp(min=1),
        }

    def _propose_regions(
        self, images: torch.Tensor
    ) -> tuple[AnchorOutputs, dict[str, torch.Tensor]]:
        maps = self.pyramid(self.backbone(images))
        contiguous_maps = [x.to(torch.float32, memory_format=torch.contiguous_format) for x in maps]
        return self.proposer(maps), dict(zip(self.level_names, contiguous_maps, strict=False))

    def _predict_masks(
        self, images: torch.Tensor, maps: dict[str, torch.Tensor], regions: list[torch.Tensor]
    ) -> torch.Tensor:
        crops = self.mask_align(maps, regions, [images.shape[2:]] * len(regions))
        if self.training:
            crops = crops.contiguous(memory_format=torch.channels_last)
        return self.mask_predictor(self.mask_layers(crops), images, regions).float()

    def _classify_regions(self, crops: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.box_head(crops)
        return self.classify(features).float(), _OFFSET_UNIT * self.refine(features).float()

    def _sample_regions(
        self, outputs: AnchorOutputs, boxes: torch.Tensor, classes: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Regions (batch, n, 4) to train on, with the IoU and index of their best object.

        Three quarters are the best proposals. The rest are jittered true boxes, so that the heads
        learn before the proposals are usable.
        """
        jittered_count = self.recipe.regions // 4
        count = self.recipe.regions - jittered_count
        scores, indices = outputs.logits[..., 0].topk(min(8 * count, len(outputs.anchors)))
        offsets = outputs.offsets.gather(1, indices[..., None].expand(-1, -1, 4))
        proposals = decode_boxes(offsets.clamp(min=-4), outputs.anchors[indices])
        regions = []
        for proposed, score, true_boxes, is_object in zip(
            proposals, scores, boxes, classes >= 0, strict=True
        ):
            kept = proposed[nms(proposed, score, _PROPOSAL_NMS_IOU)]
            kept = kept[torch.arange(count, device=kept.device) % len(kept)]
            sources = true_boxes[is_object] if is_object.any() else kept
            sources = sources[torch.randint(len(sources), (jittered_count,), device=kept.device)]
            regions.append(
                torch.cat([kept, decode_boxes(0.1 * torch.randn_like(sources), sources)])
            )
        stacked = torch.stack(regions).nan_to_num()
        ious, object_indices = compute_ious(stacked, boxes).max(2)
        return stacked, ious, object_indices


def _compute_mask_losses(logits: torch.Tensor, masks: torch.Tensor, dice: bool) -> torch.Tensor:
    """One loss per mask. Without Dice, a thin line of uncertain position stays below 0.5."""
    logits, masks = logits.flatten(1), masks.flatten(1)
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean(1)
    if not dice:
        return entropy
    probabilities = logits.sigmoid()
    return (
        entropy
        + 1
        - (2 * (probabilities * masks).sum(1) + 1) / ((probabilities + masks).sum(1) + 1)
    )


def _crop_masks(masks: torch.Tensor, boxes: torch.Tensor, regions: torch.Tensor) -> torch.Tensor:
    """Resample masks of 0 to 255 that span ``boxes`` to ``regions``: (n, 1, 28, 28)."""
    side = 2 * _MASK_CELLS
    steps = (torch.arange(side, device=masks.device)[:, None] + 0.5) / side
    points = regions[:, None, :2] + steps * (regions[:, None, 2:] - regions[:, None, :2])
    sizes = (boxes[:, None, 2:] - boxes[:, None, :2]).clamp(min=1e-3)
    x, y = (2 * (points - boxes[:, None, :2]) / sizes - 1).unbind(-1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), -1)
    return functional.grid_sample(masks[:, None].float() / 255, grid, align_corners=False)
