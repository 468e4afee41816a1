"""Initialise the U-Net from a model of input version 1, which has the same layers."""

from functools import partial
from pathlib import Path

from undersight.core.errors import InputError
from undersight.learn.extra import require_train_extra
from undersight.learn.networks.crack_net import CrackNet

with require_train_extra():
    import onnx
    import torch
    from torch import nn

_UNET_MODULES = ("encode_4", "encode_8", "encode_16", "decode_16", "decode_8", "decode_4", "head")


def load_grey_model(network: CrackNet, path: Path, images: torch.Tensor) -> None:
    """Copy the convolutions in the ONNX file at ``path`` into ``network``.

    The file's batch normalisation is folded into its biases. It is restored from the statistics
    of ``images`` in such a way that the network computes the same crack logits as the file.

    Raises
    ------
    InputError : the file's convolutions do not match the U-Net's.
    """
    graph = onnx.load_from_string(path.read_bytes()).graph
    tensors = {
        item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in graph.initializer
    }
    nodes = [node for node in graph.node if node.op_type == "Conv"]
    layers = [
        layer
        for name in _UNET_MODULES
        for layer in network.get_submodule(name).modules()
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)
    ]
    convolutions = [item for item in enumerate(layers) if isinstance(item[1], nn.Conv2d)]
    if len(nodes) != len(convolutions):
        raise InputError(f"{path}: expected {len(convolutions)} convolutions, but got {len(nodes)}")
    hooks = []
    with torch.no_grad():
        for node, (index, convolution) in zip(nodes, convolutions, strict=True):
            weight, bias = (tensors[name] for name in node.input[1:])
            convolution.weight.copy_(weight)
            if convolution.bias is not None:
                convolution.bias.copy_(bias)
            else:
                calibrate = partial(_calibrate_normalization, bias)
                hooks.append(layers[index + 1].register_forward_pre_hook(calibrate))
        network.eval()(images)
    for hook in hooks:
        hook.remove()


def _calibrate_normalization(
    bias: torch.Tensor, layer: nn.BatchNorm2d, inputs: tuple[torch.Tensor]
) -> None:
    mean, variance = inputs[0].mean((0, 2, 3)), inputs[0].var((0, 2, 3))
    layer.running_mean, layer.running_var = mean, variance
    layer.weight.copy_((variance + layer.eps).sqrt())
    layer.bias.copy_(mean + bias)
