"""Detects Oddy coupons as rotated rectangles, on the first stages of a pretrained ResNet-18."""

from itertools import pairwise

from undersight.learn.extra import require_train_extra

with require_train_extra():
    import timm
    import torch
    from torch import nn
    from torch.nn import functional
    from torch.nn.utils import fuse_conv_bn_eval

BACKBONE = "resnet18.a1_in1k"


def _make_conv_block(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _ResidualStack(nn.Module):
    def __init__(self, width: int, *dilations: int) -> None:
        super().__init__()
        self.steps = nn.ModuleList(_make_conv_block(width, width, dilation=d) for d in dilations)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        for step in self.steps:
            features = features + step(features)
        return features


def _merge_batch_norms(block: nn.Module) -> None:
    """Fuse each batch norm into its convolution, which freezes the pretrained statistics."""
    children = list(block.named_children())
    for (name, child), (next_name, following) in pairwise(children):
        if isinstance(child, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            setattr(block, name, fuse_conv_bn_eval(child, following))
            setattr(block, next_name, nn.Identity())
    for child in block.children():
        _merge_batch_norms(child)


class CouponNet(nn.Module):
    """Maps uint8 RGB, with sides that are multiples of 32, to 13 channels per 4×4 cell.

    The channels: the logits of centreness, of any coupon, and of three metals; the offset (x, y)
    to the coupon's centre, in widths; ln(width / 24) and ln(length / 64); and the cosine and sine
    of twice and of four times its angle.
    """

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(seed)
        resnet = timm.create_model(BACKBONE, pretrained=True).eval()
        _merge_batch_norms(resnet)
        get_layer = resnet.get_submodule
        self.stem, self.fixed4, self.fixed8 = (
            get_layer("conv1"),
            get_layer("layer1"),
            get_layer("layer2.0"),
        )
        self.requires_grad_(False)  # the first stages keep their pretrained weights
        self.backbone = nn.ModuleList([get_layer("layer2.1"), get_layer("layer3.0")])
        fine, middle, coarse = 32, 64, 88
        self.side4, self.colour = _make_conv_block(64, fine, 1), _make_conv_block(3, fine, 1)
        self.side8, self.down8 = (
            _make_conv_block(128, middle, 1),
            _make_conv_block(fine, middle, stride=2),
        )
        self.side16 = _make_conv_block(256, coarse, 1)
        self.down16 = _make_conv_block(middle, coarse, stride=2)
        self.wide = nn.Sequential(
            _make_conv_block(coarse, coarse, stride=2), _ResidualStack(coarse, 1, 2, 1)
        )
        self.up16 = nn.Sequential(_ResidualStack(coarse, 1, 1), nn.Conv2d(coarse, middle, 1))
        self.up8 = _ResidualStack(middle, 1, 1)
        self.project4 = nn.Conv2d(middle, fine, 1)
        self.head = nn.Sequential(_make_conv_block(fine, fine), nn.Conv2d(fine, 13, 1))
        with torch.no_grad():
            self.head.get_parameter("1.weight").mul_(0.2)
            self.head.get_parameter("1.bias")[:2] = torch.tensor([-3.0, -1.5])

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        def upsample_features(features: torch.Tensor) -> torch.Tensor:
            return functional.interpolate(features, scale_factor=2)

        image = (photos.float() - 114) / 58
        stride4 = self.fixed4(functional.max_pool2d(self.stem(image), 3, 2, 1).relu_())
        stride8 = self.backbone[0](self.fixed8(stride4))
        fine = self.side4(stride4) + self.colour(functional.avg_pool2d(image, 4))
        middle = self.side8(stride8) + self.down8(fine)
        coarse = self.side16(self.backbone[1](stride8)) + self.down16(middle)
        middle = self.up8(
            middle + upsample_features(self.up16(coarse + upsample_features(self.wide(coarse))))
        )
        output: torch.Tensor = self.head(fine + upsample_features(self.project4(middle)))
        return output.float()

    def compute_losses(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Targets: centreness, mask, a weight that sums to 1 per coupon, metal, then the box."""
        output = self(batch["photos"]).permute(0, 2, 3, 1).flatten(0, 2)
        targets = batch["targets"].permute(0, 2, 3, 1).flatten(0, 2)
        middle, coupon, weight = targets[:, :3].unbind(1)
        cross_entropy = functional.binary_cross_entropy_with_logits
        # A small coupon has few cells, and gets the same total weight as a large one.
        emphasis = (1 + 60 * weight) * (output[:, 0].sigmoid() - middle).abs().add(0.02)
        indices = weight.nonzero()[:, 0]
        predicted, expected, weights = (
            output[indices],
            targets[indices],
            weight[indices] / weight.sum().clamp(min=1),
        )
        metal = functional.cross_entropy(
            predicted[:, 2:5], expected[:, 3].long(), reduction="none", label_smoothing=0.02
        )
        scales = output.new_tensor([1, 1, 2, 2, 0.5, 0.5, 0.4, 0.4])
        return {
            "middle": 25
            * (emphasis * cross_entropy(output[:, 0], middle, reduction="none")).mean(),
            "outline": 3 * cross_entropy(output[:, 1], coupon),
            "metal": 1.2 * (weights * metal).sum(),
            "box": 0.7
            * (weights[:, None] * scales * (predicted[:, 5:] - expected[:, 4:]).abs()).sum(),
        }
