"""A network and a task small enough to train in a second."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
nn = torch.nn


class Tiny(nn.Module):
    """Two scales, so sizes must be even; it sees 5 pixels to each side at most."""

    def __init__(self, width=8):
        super().__init__()
        torch.manual_seed(0)
        self.fine = nn.Sequential(
            nn.Conv2d(2, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()
        )
        self.coarse = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(width, width, 3, padding=1))
        self.head = nn.Sequential(nn.Dropout(0.05), nn.Conv2d(width, 2, 1))

    def forward(self, image, gain):
        fine = self.fine(image * gain[:, :, None, None])
        both = self.head(fine + nn.functional.interpolate(self.coarse(fine), scale_factor=2.0))
        return {"mask": both[:, :1], "level": both[:, 1:]}

    def compute_losses(self, batch):
        answer = self(batch["image"], batch["gain"])
        return {
            "mask": nn.functional.binary_cross_entropy_with_logits(answer["mask"], batch["mask"]),
            "level": (answer["level"] - batch["image"][:, 1:]).square().mean(),
        }


def inputs(seed, batch=4, rows=12, columns=16):
    random = np.random.default_rng(seed)
    image = random.normal(size=(batch, 2, rows, columns))
    return {"image": image, "gain": random.uniform(0.9, 1.1, (batch, 2))}


def batch_at(step):
    batch = inputs(step)
    return {**batch, "mask": (batch["image"][:, :1] > 0).astype(np.float32)}
