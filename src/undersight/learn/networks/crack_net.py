"""A U-Net with a MobileNetV4 encoder, from an RGB image to its cracks."""

from typing import Self

from undersight.learn.extra import require_train_extra
from undersight.learn.networks.layers import make_convolution

with require_train_extra():
    import timm
    import torch
    from torch import nn
    from torch.nn import functional

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"

_HARD_NEGATIVE_COUNT = 96  # pixels per image


class _CrackResidualBlock(nn.Module):
    def __init__(self, channel_count: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = make_convolution(channel_count, channel_count, dilation=dilation)
        self.second = make_convolution(channel_count, channel_count)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.second(self.first(features))


class CrackNet(nn.Module):
    """Segments RGB values from 0 to 255, in images whose sides are multiples of 32.

    A small U-Net on the grey local contrast locates the cracks; a pretrained colour encoder adds
    context at each of its levels. The U-Net stops at a quarter of the resolution and predicts 4×4
    pixels at a time, which keeps the whole cost at about 10,000 multiplications per pixel.

    Parameters
    ----------
    seed : of the initial weights.
    pretrained : download the encoder's ImageNet weights.
    freeze_encoder : do not train the encoder, which suits a short run on a CPU.
    """

    def __init__(
        self, seed: int = 0, pretrained: bool = False, freeze_encoder: bool = False
    ) -> None:
        super().__init__()
        torch.manual_seed(seed)
        encoder = timm.create_model(BACKBONE, pretrained=pretrained, features_only=True)
        stem = nn.Sequential(*(encoder.get_submodule(name) for name in ("conv_stem", "bn1")))
        stages = [encoder.get_submodule(f"blocks.{index}") for index in range(4)]
        self.backbone = nn.ModuleList([nn.Sequential(stem, nn.ReLU(), stages[0]), *stages[1:]])
        self.backbone.requires_grad_(not freeze_encoder)
        self.freeze_encoder = freeze_encoder
        self.encode_4 = nn.Sequential(
            make_convolution(1, 16, 5, stride=2),
            make_convolution(16, 32, stride=2),
            _CrackResidualBlock(32),
        )
        self.encode_8 = nn.Sequential(make_convolution(32, 64, stride=2), _CrackResidualBlock(64))
        self.encode_16 = make_convolution(64, 80, stride=2)
        self.decode_16 = nn.Sequential(
            _CrackResidualBlock(80), _CrackResidualBlock(80, 2), nn.Conv2d(80, 64, 1)
        )
        self.decode_8 = nn.Sequential(make_convolution(64, 64), nn.Conv2d(64, 32, 1))
        self.decode_4 = make_convolution(32, 32)
        self.head = nn.Conv2d(32, 16, 1)
        self.context = nn.Sequential(make_convolution(128, 96, 1), _CrackResidualBlock(96))
        self.laterals = nn.ModuleList(
            _build_lateral(*counts) for counts in ((32, 32), (64, 64), (96, 80), (96, 80))
        )
        self.object_head = nn.Conv2d(96, 1, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -4.0)

    def train(self, mode: bool = True) -> Self:
        """Set the training mode; a frozen encoder keeps its batch statistics."""
        super().train(mode)
        self.backbone.train(mode and not self.freeze_encoder)
        return self

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the logits of crack and of object, per pixel."""
        logits, object_logits = self._compute_logits(images)
        return logits, functional.interpolate(object_logits, scale_factor=32)

    def _compute_logits(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # Log brightness minus its mean over 144 px does not depend on the exposure.
        logarithm = torch.log(images + 16)
        grey = logarithm.mean(1, keepdim=True)
        local_mean = functional.avg_pool2d(
            functional.avg_pool2d(grey, 16), 9, 1, 4, count_include_pad=False
        )
        local_mean = functional.interpolate(local_mean, scale_factor=16, mode="bilinear")
        features, pyramid = (logarithm - local_mean) * 3, []
        for stage in self.backbone:
            features = stage(features)
            pyramid.append(features)
        pyramid[3] = self.context(pyramid[3])
        extras = [lateral(level) for lateral, level in zip(self.laterals, pyramid, strict=True)]
        features_4 = self.encode_4((grey - local_mean) * 4)
        features_8 = self.encode_8(features_4) + extras[1]
        features_16 = self.encode_16(features_8) + extras[2] + _upsample_features(extras[3])
        features_8 = features_8 + _upsample_features(self.decode_16(features_16))
        features_4 = features_4 + extras[0] + _upsample_features(self.decode_8(features_8))
        logits = functional.pixel_shuffle(self.head(self.decode_4(features_4)), 4)
        return logits, self.object_head(pyramid[3])

    def compute_losses(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Compute the loss terms; ``labels`` has the bits 1 crack, 2 ignored, 4 object."""
        logits, object_logits = (output.float() for output in self._compute_logits(batch["images"]))
        crack, ignored, is_object = ((batch["labels"] & bit) > 0 for bit in (1, 2, 4))
        targets, weights = crack.float(), (crack | ~ignored).float()
        entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        # Dice is computed per image, so that a hairline counts as much as a wide crack.
        predictions = logits.sigmoid() * weights
        intersection, total = (
            (predictions * targets).sum((2, 3)),
            (predictions + targets).sum((2, 3)),
        )
        dice = 1 - (2 * intersection + 80) / (total + 80)
        # One false line decides the verdict, but barely changes a mean over all pixels.
        near_label = functional.max_pool2d((crack | ignored).float(), 12, 4, 4)
        near_label = functional.interpolate(near_label, scale_factor=4)
        hard_negatives = (entropy * (1 - near_label)).flatten(1).topk(_HARD_NEGATIVE_COUNT)
        object_targets = functional.avg_pool2d(is_object.float(), 32)
        return {
            "pixels": 6 * (entropy * weights).mean(),
            "dice": dice.mean(),
            "hard_negatives": 0.04 * hard_negatives.values.mean(),
            "objects": 0.3
            * functional.binary_cross_entropy_with_logits(object_logits, object_targets),
        }


def _build_lateral(input_count: int, output_count: int) -> nn.Module:
    """A projection that starts at zero, so that the encoder does not disturb initial weights."""
    projection = nn.Conv2d(input_count, output_count, 1, bias=False)
    nn.init.zeros_(projection.weight)
    return nn.Sequential(nn.BatchNorm2d(input_count), projection)


def _upsample_features(features: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, scale_factor=2)
