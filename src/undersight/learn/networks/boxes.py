"""Box operations for the detectors. Boxes are (..., 4): x0, y0, x1, y1 in pixels."""

import math

from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch
    from torchvision.ops import nms

PRIOR_LOGIT = -math.log(99)  # an initial score of 0.01 keeps the background loss small
MIN_SCORE = 0.01
MAX_DETECTIONS = 300  # in one image or tile
_MAX_CANDIDATES = 3000
_MIN_VOTING_IOU = 0.6
_MAX_LOG_SCALE = 4.0


def compute_ious(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Return the IoU (batch, n, m) of (batch, n, 4) with (batch or 1, m, 4)."""
    x0, y0, x1, y1 = first[:, :, None].unbind(-1)
    u0, v0, u1, v1 = second[:, None].unbind(-1)
    width = (torch.minimum(x1, u1) - torch.maximum(x0, u0)).clamp_(min=0)
    intersection = width * (torch.minimum(y1, v1) - torch.maximum(y0, v0)).clamp_(min=0)
    return intersection / ((x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0) - intersection + 1e-6)


def _to_centres_and_sizes(boxes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def encode_boxes(boxes: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
    """Encode each box as a shift, in anchor sizes, and a log scale relative to its anchor."""
    (centres, sizes), (anchor_centres, anchor_sizes) = (
        _to_centres_and_sizes(boxes),
        _to_centres_and_sizes(anchors),
    )
    return torch.cat([(centres - anchor_centres) / anchor_sizes, (sizes / anchor_sizes).log()], -1)


def decode_boxes(offsets: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
    """Invert `encode_boxes`."""
    anchor_centres, anchor_sizes = _to_centres_and_sizes(anchors)
    centres = anchor_centres + offsets[..., :2] * anchor_sizes
    half_sizes = anchor_sizes * offsets[..., 2:].clamp(max=_MAX_LOG_SCALE).exp() / 2
    return torch.cat([centres - half_sizes, centres + half_sizes], -1)


def compute_cell_centres(features: torch.Tensor, stride: int) -> torch.Tensor:
    """Return the (x, y) of each cell of a feature map, row by row, as (cells, 2)."""
    rows, columns = (torch.arange(length, device=features.device) for length in features.shape[2:])
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return (torch.stack([x, y], -1).reshape(-1, 2).float() + 0.5) * stride


def suppress_boxes(
    boxes: torch.Tensor,
    scores: torch.Tensor,
    nms_iou: float,
    voting: bool = False,
    min_score: float = MIN_SCORE,
) -> dict[str, torch.Tensor]:
    """Return the "boxes", "scores" and "classes" after non-maximum suppression, best first.

    ``boxes`` is (n, 4) and ``scores`` (n, classes). The best box is always kept, so that no
    later step gets an empty tensor. With ``voting``, each is averaged with the similar boxes
    (Gidaris and Komodakis 2015).
    """
    class_count, scores = scores.shape[1], scores.reshape(-1)
    indices = torch.nonzero(scores >= scores.max().clamp(max=min_score))[:, 0]
    indices = indices[scores[indices].sort(descending=True)[1][:_MAX_CANDIDATES]]
    rows = torch.div(indices, class_count, rounding_mode="floor")
    boxes, scores, classes = boxes[rows], scores[indices], indices - rows * class_count
    offset_boxes = boxes + classes[:, None].float() * (boxes.max() - boxes.min() + 1)
    kept = nms(offset_boxes, scores, nms_iou)[:MAX_DETECTIONS]
    kept_boxes = boxes[kept]
    if voting:
        is_similar = compute_ious(offset_boxes[kept][None], offset_boxes[None])[0] > _MIN_VOTING_IOU
        votes = is_similar.float() * (scores**4 + 1e-12)
        kept_boxes = votes / votes.sum(1, keepdim=True).clamp(min=1e-12) @ boxes
    return {"boxes": kept_boxes, "scores": scores[kept], "classes": classes[kept]}
