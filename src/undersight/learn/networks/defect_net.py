"""A U-Net from a recording's time slots to classes and the depth of the first interface."""

from itertools import pairwise

from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch
    from torch import Tensor, nn
    from torch.nn import functional

_WIDTHS = (48, 48, 96, 128, 128)
_STEM_WIDTH, _HEAD_WIDTH, _CONTEXT_WIDTH = 64, 24, 192
_SLOPE = 0.1
_MAX_FEATURE = 500.0  # a degenerate recording, with no noise or no rise, gives unbounded ones


def _activate(features: Tensor) -> Tensor:
    return functional.leaky_relu(features, _SLOPE)


def _compress_values(values: Tensor) -> Tensor:
    """Return sign(x) log(1 + |x|). ONNX Runtime's own Sign is several times slower."""
    return (values.abs() + 1).clamp(max=_MAX_FEATURE).log() * (values * 1e4).clamp(-1, 1)


def _make_convolution(
    input_width: int, width: int, kernel_size: int = 3, stride: int = 1, gain: float = 1.0
) -> nn.Conv2d:
    layer = nn.Conv2d(input_width, width, kernel_size, stride, kernel_size // 2)
    nn.init.normal_(layer.weight, std=gain * (input_width * kernel_size**2) ** -0.5)
    return layer


class _Modulation(nn.Module):
    """A gain and an offset per channel, computed from the context."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.offset = nn.Linear(_CONTEXT_WIDTH, width), nn.Linear(_CONTEXT_WIDTH, width)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        gain = 2 * self.gain(context).sigmoid()
        return torch.addcmul(self.offset(context)[..., None, None], features, gain[..., None, None])


class _ResidualBlock(nn.Module):
    """Two convolutions around a shortcut, modulated by the context."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _make_convolution(width, width, gain=1.2)
        self.second = _make_convolution(width, width, gain=0.3)
        self.modulation = _Modulation(width)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        return features + self.second(_activate(self.modulation(self.first(features), context)))


class DefectNet(nn.Module):
    """The detector of hidden defects. Image sides are multiples of 16.

    It takes what ``defects.preprocessing.features`` computes, and gives the channels that
    ``defects.detectors.classes`` names. It has no normalization layers, so its ONNX file holds the
    very parameters from which training resumes.
    """

    def __init__(
        self, slot_count: int, context_length: int, class_count: int, seed: int = 0
    ) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.slot_count, self.class_count = slot_count, class_count
        self.context = nn.Sequential(
            nn.Linear(context_length, 256),
            nn.SiLU(),
            nn.Linear(256, 256),
            nn.SiLU(),
            nn.Linear(256, _CONTEXT_WIDTH),
        )
        self.stem = _make_convolution(6 * slot_count + 4, _STEM_WIDTH, 1)
        self.stem_modulation = _Modulation(_STEM_WIDTH)
        self.pixel = _make_convolution(_STEM_WIDTH, _WIDTHS[0], 1, gain=1.4)
        steps = list(pairwise(_WIDTHS))
        self.down = nn.ModuleList(_make_convolution(a, b, stride=2, gain=1.3) for a, b in steps)
        self.encode = nn.ModuleList(_ResidualBlock(width) for width in _WIDTHS[1:])
        self.bottleneck = _ResidualBlock(_WIDTHS[-1])
        self.up = nn.ModuleList(_make_convolution(b, a, 1, gain=0.7) for a, b in steps[:0:-1])
        self.decode = nn.ModuleList(_ResidualBlock(width) for width, _ in steps[:0:-1])
        self.expand = _make_convolution(_WIDTHS[1], 4 * _HEAD_WIDTH, 1, gain=0.7)
        self.detail = _make_convolution(_WIDTHS[0], _HEAD_WIDTH, 1, gain=0.7)
        self.refine = _make_convolution(_HEAD_WIDTH, _HEAD_WIDTH)
        self.head = _make_convolution(_HEAD_WIDTH, class_count + 1, 1, gain=0.1)
        self.depth = _make_convolution(_WIDTHS[1], 48, 1)
        self.depth_head = _make_convolution(48, 3, 1, gain=0.1)

    def mix_sources(self, images: Tensor, mixing: Tensor) -> Tensor:
        """Return the per-pixel features, compressed logarithmically."""
        count = self.slot_count
        with torch.autocast(images.device.type, enabled=False):
            linear, relative, rise, gain, extras, valid = (
                (rows @ images.flatten(2)).unflatten(2, images.shape[2:])
                for rows in mixing.split([4 * count, count, count, 1, 2, 1], 1)
            )
        gain = gain.clamp(min=0.1)
        curves = rise * (4 / (rise.abs().mean(1, keepdim=True) + 0.05))
        groups = (linear, relative / gain, curves, 8 * gain.log() * valid, extras)
        return torch.cat([*map(_compress_values, groups), valid], 1)

    def forward(self, images: Tensor, mixing: Tensor, context: Tensor) -> Tensor:
        features = self.mix_sources(images, mixing).contiguous(memory_format=torch.channels_last)
        context = self.context(context)
        features = _activate(self.stem_modulation(self.stem(features), context))
        features = full_resolution = _activate(self.pixel(features))
        skips = []
        for down, encode in zip(self.down, self.encode, strict=True):
            features = encode(_activate(down(features)), context)
            skips.append(features)
        features = self.bottleneck(skips.pop(), context)
        for up, decode in zip(self.up, self.decode, strict=True):
            enlarged = functional.interpolate(up(features), scale_factor=2).to(features.dtype)
            features = decode(skips.pop() + enlarged, context)
        fine = functional.pixel_shuffle(self.expand(features), 2) + self.detail(full_resolution)
        logits = self.head(_activate(self.refine(_activate(fine))))
        depth = _activate(self.depth(features))
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 is too coarse for depth
            depth = functional.interpolate(self.depth_head(depth.float()), scale_factor=2)
        return torch.cat([logits.float(), depth], 1)

    def compute_losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the loss terms. Classes 1 and 2 are the defects."""
        output = self(batch["images"], batch["mixing"], batch["context"])
        log_probabilities = output[:, : self.class_count].log_softmax(1)
        boundary, transmission, log_time, log_scale = output[:, self.class_count :].unbind(1)
        classes, weight = batch["classes"], batch["class_weight"]
        is_defect = ((classes == 1) | (classes == 2)).float()
        others = torch.cat([log_probabilities[:, :1], log_probabilities[:, 3:]], 1)
        defect_logit = log_probabilities[:, 1:3].logsumexp(1) - others.logsumexp(1)
        cross_entropy = functional.binary_cross_entropy_with_logits
        # Depth is learned where a defect is detected; elsewhere it would be the prior alone.
        depth_weight = batch["depth_weight"] * (1 - 0.9 * is_defect * (-defect_logit).sigmoid())
        log_scale = log_scale.clamp(-3.8, 2)
        laplace = (log_time - batch["log_time"]).abs() * (-log_scale).exp() + log_scale
        class_loss = functional.nll_loss(log_probabilities, classes, reduction="none")
        return {
            "classes": (class_loss * weight).mean(),
            "defect": 8 * cross_entropy(defect_logit, is_defect, weight),
            "boundary": 2 * cross_entropy(boundary, batch["is_boundary"], weight * is_defect),
            "transmission": 0.1 * cross_entropy(transmission, batch["is_transmission"], weight),
            "depth": 0.6 * (laplace * depth_weight.detach()).mean(),
        }
