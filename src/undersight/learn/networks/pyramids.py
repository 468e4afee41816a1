"""Necks that mix a backbone's levels: FPN (Lin et al. 2017) and BiFPN (Tan et al. 2020)."""

from collections.abc import Sequence

from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch
    from torch import nn
    from torch.nn import functional
    from torchvision.ops import Conv2dNormActivation

_FINEST_LEVEL = 2  # of a backbone


def make_3x3_convolution(
    inputs: int, outputs: int, separable: bool, bias: bool = False
) -> nn.Sequential:
    """Return a 3×3 convolution, plain or depthwise separable."""
    if not separable:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias))
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False),
        nn.Conv2d(inputs, outputs, 1, bias=bias),
    )


def _build_laterals(widths: Sequence[int], first: int, width: int) -> nn.ModuleList:
    return nn.ModuleList(
        Conv2dNormActivation(input_width, width, 1, activation_layer=None)
        for input_width in widths[first - _FINEST_LEVEL :]
    )


def _apply_laterals(laterals: nn.ModuleList, features: list[torch.Tensor]) -> list[torch.Tensor]:
    return [lateral(x) for lateral, x in zip(laterals, features[-len(laterals) :], strict=True)]


def _downsample_map(features: torch.Tensor) -> torch.Tensor:
    return functional.max_pool2d(features, 3, 2, 1)


def _upsample_map(features: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, size=reference.shape[2:])


class FeaturePyramid(nn.Module):
    """One top-down pass. It returns a map of ``width`` channels for each of ``levels``."""

    def __init__(self, widths: Sequence[int], levels: range, width: int) -> None:
        super().__init__()
        self.laterals = _build_laterals(widths, levels[0], width)
        self.smooth = nn.ModuleList(Conv2dNormActivation(width, width) for _ in levels)

    def forward(self, features: list[torch.Tensor]) -> list[torch.Tensor]:
        merged = _apply_laterals(self.laterals, features)
        for level in reversed(range(len(merged) - 1)):
            merged[level] = merged[level] + _upsample_map(merged[level + 1], merged[level])
        maps: list[torch.Tensor] = []
        for level, smooth in enumerate(self.smooth):
            maps.append(smooth(merged[level] if level < len(merged) else _downsample_map(maps[-1])))
        return maps


class _WeightedFusion(nn.Module):
    """A mean of maps with learned weights, then a separable convolution."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(count))
        self.mix = nn.Sequential(
            nn.SiLU(), make_3x3_convolution(width, width, True), nn.BatchNorm2d(width)
        )

    def forward(self, *maps: torch.Tensor) -> torch.Tensor:
        weights = self.weights.relu()
        weights = (weights / (weights.sum() + 1e-4)).to(maps[0].dtype)
        total = weights[0] * maps[0]
        for index in range(1, len(maps)):
            total = total + weights[index] * maps[index]
        return self.mix(total)


class _BidirectionalLayer(nn.Module):
    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(_WeightedFusion(2, width) for _ in range(count - 1))
        self.up = nn.ModuleList(
            _WeightedFusion(3 if level < count - 1 else 2, width) for level in range(1, count)
        )

    def forward(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        maps = list(inputs)
        for level in reversed(range(len(maps) - 1)):
            maps[level] = self.down[level](maps[level], _upsample_map(maps[level + 1], maps[level]))
        for level, fuse in enumerate(self.up, 1):
            shortcut = [inputs[level]] if level < len(maps) - 1 else []
            maps[level] = fuse(maps[level], _downsample_map(maps[level - 1]), *shortcut)
        return maps


class BidirectionalPyramid(nn.Module):
    """``repeats`` passes down and up. It returns ``width`` channels for each of ``levels``."""

    def __init__(self, widths: Sequence[int], levels: range, width: int, repeats: int) -> None:
        super().__init__()
        self.laterals = _build_laterals(widths, levels[0], width)
        self.extra_level_count = len(levels) - len(self.laterals)
        self.passes = nn.Sequential(
            *(_BidirectionalLayer(len(levels), width) for _ in range(repeats))
        )

    def forward(self, features: list[torch.Tensor]) -> list[torch.Tensor]:
        maps = _apply_laterals(self.laterals, features)
        for _ in range(self.extra_level_count):
            maps.append(_downsample_map(maps[-1]))
        return self.passes(maps)
