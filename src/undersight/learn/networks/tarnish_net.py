"""Estimates the severity of an Oddy coupon's corrosion, independently of its shading."""

from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch
    from torch import nn
    from torch.nn import functional


class TarnishNet(nn.Module):
    """Maps uint8 RGB patches and one-hot metals to four coefficients each.

    The severity is the first plus the others times the colour difference from clean metal. The
    output can therefore be stored before the clean colour is known.
    """

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(seed)
        layers: list[nn.Module] = []
        for inputs, outputs, stride in ((6, 24, 2), (24, 32, 1), (32, 48, 2), (48, 64, 2)):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.texture = nn.Sequential(*layers)
        self.head = nn.Sequential(
            nn.Linear(2 * 64 + 3, 96), nn.SiLU(), nn.Linear(96, 64), nn.SiLU(), nn.Linear(64, 4)
        )

    def forward(self, patches: torch.Tensor, metals: torch.Tensor) -> torch.Tensor:
        red, green, blue = torch.log(patches.float() + 12).unbind(1)
        colour = torch.stack([green - 4.8, 3 * (red - green), 3 * (blue - green)], dim=1)
        variation = 4 * (colour - colour.mean((2, 3), keepdim=True))
        stacked = torch.cat([colour, variation], dim=1).contiguous(
            memory_format=torch.channels_last
        )
        texture = self.texture(stacked)
        pooled = [texture.mean((2, 3)), 0.3 * texture.amax((2, 3)), metals]
        output: torch.Tensor = self.head(torch.cat(pooled, dim=1))
        return output.float()

    def compute_losses(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        output = self(batch["patches"], batch["metals"])
        severity = output[:, 0] + (output[:, 1:] * batch["shifts"]).sum(1)
        return {"severity": 10 * functional.smooth_l1_loss(severity, batch["severities"], beta=0.2)}
