"""The concrete paper's small CNN, and an RBF SVM on its features as part of the same network."""

from collections.abc import Mapping

import numpy as np

from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch
    from torch import nn

FILTERS = (32, 32, 64, 64)
FEATURES = 64
_GREY_LEVELS_PER_UNIT = 48


class CrackClassifier(nn.Module):
    """Blocks of 3×3 convolution, ReLU and 2×2 max pooling, then two fully connected layers.

    It takes RGB levels from 0 to 255, (batch, 3, rows, columns), of 16 pixels per side or more.
    """

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(seed)
        layers: list[nn.Module] = []
        for input_count, output_count in zip((3, *FILTERS), FILTERS, strict=False):
            convolution = nn.Conv2d(input_count, output_count, 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)
            # Pooling before the ReLU gives the same numbers for a quarter of its work.
            layers += [convolution, nn.MaxPool2d(2), nn.ReLU()]
        self.blocks = nn.Sequential(*layers)
        self.hidden = nn.Linear(FILTERS[-1], FEATURES)
        self.dropout = nn.Dropout(0.2)
        self.score = nn.Linear(FEATURES, 1)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The features (batch, FEATURES), and the logit of a crack (batch,)."""
        centred = (image - image.mean((2, 3), keepdim=True)) / _GREY_LEVELS_PER_UNIT
        features = self.hidden(self.blocks(centred).amax((2, 3))).relu()
        return features, self.score(self.dropout(features))[:, 0]

    def compute_losses(self, batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        logits = self(batch["image"].float())[1].float()
        return {"class": nn.functional.binary_cross_entropy_with_logits(logits, batch["cracked"])}

    def extract_features(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features of a batch, and each image's probability of a crack, as arrays."""
        with torch.no_grad():
            features, logits = self(torch.from_numpy(images).float())
        return features.numpy(), logits.sigmoid().numpy()


class CrackSvm(nn.Module):
    """The CNN with an SVM behind it. ``svm`` has the fields of ``cracks.classifier.svm.RbfSvm``."""

    def __init__(self, cnn: CrackClassifier, svm: Mapping[str, np.ndarray | float]) -> None:
        super().__init__()
        self.cnn = cnn
        for name, values in svm.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        """The probability of a crack by the CNN's own last layer, and by the SVM."""
        features, logits = self.cnn(image)
        svm = self.get_buffer
        differences = (features / svm("scale"))[:, None] - svm("vectors")
        kernel = torch.exp(-svm("gamma") * differences.square().sum(2))
        margin = (kernel * svm("weights")).sum(1) + svm("bias")
        return {"cnn": logits.sigmoid(), "svm": (svm("slope") * margin).sigmoid()}
