"""Pretrained feature extractors by their timm names, from the model hub or a directory."""

import os
from pathlib import Path
from typing import Self

from undersight.core.errors import FormatError, InputError
from undersight.learn.extra import require_train_extra

with require_train_extra():
    import timm
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.torch import load_file
    from timm.models import adapt_input_conv
    from torch import nn

COARSEST_LEVEL = 5  # level n has a stride of 2**n pixels
_COCO_REPOSITORY, _COCO_PREFIX = "facebook/detr-resnet-50", "model.backbone.conv_encoder.model."
_FILE = "model.safetensors"
_ALTERNATIVES = (
    "Use --weights DIR with its model.safetensors, another --backbone such as resnet18 or "
    "resnet50, or --weights none for random weights"
)


class Backbone(nn.Module):
    """Feature maps at strides 4, 8, 16 and 32, with ``widths`` channels.

    ``weights`` is "imagenet", "coco" (ResNet-50 only), "none", or a safetensors file or its
    directory. ``frozen`` is what is not trained: the "stem" up to stride 4, the statistics of
    every "norm", or "nothing".
    """

    def __init__(self, name: str, weights: str, channels: int, frozen: str) -> None:
        super().__init__()
        if not timm.is_model(name):
            raise InputError(
                f"backbone: got {name!r}, but expected a timm name such as resnet18, resnet50 or "
                "mobilenetv3_large_100"
            )
        try:
            self.body = timm.create_model(name, features_only=True, in_chans=channels)
        except (RuntimeError, TypeError) as error:
            raise InputError(f"backbone: {name} has no feature maps ({error})") from None
        info = self.body.feature_info
        strides, widths = info.reduction(), info.channels()  # type: ignore[operator, union-attr]
        if strides[-4:] != [4, 8, 16, 32]:
            raise InputError(f"backbone: {name} has strides {strides}, but 4 to 32 are needed")
        self.widths: list[int] = widths[-4:]
        self.channels = channels
        self.frozen_norms: list[nn.Module] = []
        if weights != "none":
            self._load_weights(_resolve_weights_file(name, weights), name, channels)
            self._freeze_layers(frozen, channels)

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return self.body(images)[-4:]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self.frozen_norms:
            norm.eval()
        return self

    def _load_weights(self, path: Path, name: str, channels: int) -> None:
        try:
            tensors = load_file(path)
        except (SafetensorError, OSError):
            raise FormatError(
                path, "not a safetensors file; pickled weights (.pt, .pth, .bin) are never opened"
            ) from None
        # timm joins some names with an underscore when it keeps only the features.
        stored = {
            key.removeprefix(_COCO_PREFIX).replace(".", "_"): tensor
            for key, tensor in tensors.items()
        }
        state = self.body.state_dict()
        for key, current in state.items():
            if key.endswith("num_batches_tracked"):
                continue
            loaded = stored.get(key.replace(".", "_"))
            if loaded is not None and loaded.ndim == 4 and loaded.shape[1] == 3 != current.shape[1]:
                loaded = adapt_input_conv(channels, loaded)
            if loaded is None or loaded.shape != current.shape:
                raise InputError(f"weights: {path} does not fit {name}, which needs {key!r}")
            state[key] = loaded
        self.body.load_state_dict(state)

    def _freeze_layers(self, frozen: str, channels: int) -> None:
        if frozen == "stem":  # all that the finest map depends on, in any architecture
            self.eval()(torch.zeros(1, channels, 32, 32))[0].sum().backward()
            for weights in self.parameters():
                weights.requires_grad_(weights.grad is None)
                weights.grad = None
        self.frozen_norms = [
            module
            for module in self.modules()
            if isinstance(module, nn.BatchNorm2d)
            and (frozen == "norm" or not module.weight.requires_grad)
        ]


def _resolve_weights_file(name: str, weights: str) -> Path:
    if weights == "coco":
        if name.split(".")[0] != "resnet50":
            raise InputError(
                f"weights: coco is available for resnet50 only, but the backbone is {name}"
            )
        return _download_weights(_COCO_REPOSITORY, name)
    if weights == "imagenet":
        try:
            configuration = timm.get_pretrained_cfg(name)
        except RuntimeError:
            configuration = None
        if configuration is None or not configuration.hf_hub_id:
            raise InputError(f"weights: none are published for {name}. {_ALTERNATIVES}")
        return _download_weights(configuration.hf_hub_id, name)
    path = Path(weights).expanduser()
    path = path / _FILE if os.path.isdir(path) else path  # noqa: PTH112 (never raises)
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(
            f"weights: there is no file {path}; expected imagenet, coco, none, or a safetensors "
            "file or its directory"
        )
    return path


def _download_weights(repository: str, name: str) -> Path:
    try:
        return Path(hf_hub_download(repository, _FILE, local_files_only=True))
    except OSError:  # not yet in the cache
        pass
    try:
        return Path(hf_hub_download(repository, _FILE))
    except Exception as error:  # the hub's and its HTTP client's errors share no narrower base
        raise InputError(
            f"weights: {repository}, for {name}, cannot be downloaded from the model hub "
            f"({type(error).__name__}). {_ALTERNATIVES}"
        ) from None
