"""Load an exported model's weights back into its network, to continue training."""

from pathlib import Path

from undersight.core.errors import InputError
from undersight.learn.extra import require_train_extra
from undersight.learn.inference import Model

with require_train_extra():
    import onnx
    import torch


def load_exported_weights(network: torch.nn.Module, path: Path) -> None:
    """Set the parameters of ``network`` from the model file that was exported from it.

    The exporter folds normalization layers into convolutions, so the network must have none.

    Raises
    ------
    InputError : if the file lacks one of the parameters, or holds it in another shape.
    """
    Model.load(path)  # raises a clear error for a missing or damaged file
    stored = {
        tensor.name.removeprefix("network.").removesuffix(".float16"): onnx.numpy_helper.to_array(
            tensor
        )
        for tensor in onnx.load(path, load_external_data=False).graph.initializer
    }
    for name, parameter in network.state_dict().items():
        if name not in stored or stored[name].shape != parameter.shape:
            raise InputError(
                f"{path} is not a model of this network: "
                f"it has no {name} of shape {tuple(parameter.shape)}"
            )
        parameter.copy_(torch.tensor(stored[name]))
