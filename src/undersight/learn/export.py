"""Write a trained network as one self-contained ONNX file."""

import copy
import io
import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import InputError, UndersightError
from undersight.core.files.atomic import write_atomically
from undersight.learn.extra import require_train_extra
from undersight.learn.inference import Arrays, Model
from undersight.learn.model_card import ModelCard

with require_train_extra():
    import onnx
    import onnxscript  # noqa: F401  (torch's exporter would import it only after training)
    import torch

OPSET = 18
MIN_FLOAT16_ELEMENT_COUNT = 256  # smaller tensors (biases, scales, constants) stay float32


@dataclass(frozen=True)
class ExportTolerances:
    """Limits on the difference between the outputs of ONNX Runtime and torch.

    Attributes
    ----------
    float32_error, float16_error : maximum error, as a fraction of an output's largest magnitude.
    min_magnitude : lower bound of that magnitude, for outputs near zero.
    compared_detection_count : number of highest-scoring detections that are compared.
    min_matching_fraction : fraction of those that must match. Rounding can change which of two
        equal boxes survives non-maximum suppression.
    """

    float32_error: float = 1e-3
    float16_error: float = 2e-2
    min_magnitude: float = 1e-3
    compared_detection_count: int = 10
    min_matching_fraction: float = 0.5


TOLERANCES = ExportTolerances()


def export_network(
    network: torch.nn.Module,
    example_inputs: Arrays,
    output_names: Sequence[str],
    card: ModelCard,
    path: str | os.PathLike[str],
    *,
    float16_weights: bool = False,
) -> Model:
    """Write ``network`` and its model card to an ONNX file.

    Parameters
    ----------
    network : its ``forward`` returns a tensor, a tuple in the order of ``output_names``, or a dict
        with those keys.
    example_inputs : the arguments of ``forward`` by name, in order. The first axis of each (the
        batch) and the height and width of 4D inputs are dynamic in the file.
    output_names : the names of the outputs in the file.
    card : stored in the file's metadata.
    path : the model file.
    float16_weights : store the weights as float16, which halves the file. The graph casts them
        to float32, so inputs, outputs and arithmetic remain float32.

    Returns
    -------
    The model as loaded from the file.

    Raises
    ------
    UndersightError : ONNX Runtime's outputs differ from torch's on ``example_inputs`` or on an
        input of another size. Nothing is written.
    """
    metadata = card.to_metadata()
    wrapper = _TupleOutput(copy.deepcopy(network), output_names).cpu().eval()
    # The exporter makes an axis of length 1 static, so trace with the batch doubled.
    doubled_inputs = {
        name: np.concatenate([array, array]) for name, array in example_inputs.items()
    }
    dynamic_axes = [
        dict.fromkeys((0, 2, 3) if array.ndim == 4 else (0,), torch.export.Dim.DYNAMIC)
        for array in example_inputs.values()
    ]
    with _suppress_exporter_warnings():
        program = torch.onnx.export(
            wrapper,
            _convert_to_tensors(doubled_inputs),
            input_names=list(example_inputs),
            output_names=list(output_names),
            dynamic_shapes=(tuple(dynamic_axes),),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    if float16_weights:
        _convert_weights_to_float16(proto.graph)
    tolerance = TOLERANCES.float16_error if float16_weights else TOLERANCES.float32_error
    resized_inputs = {
        name: np.tile(array[:1], (1, 1, 2, 3)) if array.ndim == 4 else array[:1]
        for name, array in example_inputs.items()
    }
    with _write_model(proto, metadata, path) as model:
        for inputs in (example_inputs, resized_inputs):
            _check_outputs(model, wrapper, inputs, tolerance)
    return model


def export_detector(
    network: torch.nn.Module,
    images: Sequence[np.ndarray],
    card: ModelCard,
    path: str | os.PathLike[str],
) -> Model:
    """Write an object detector, which maps one image of any size to detections, to an ONNX file.

    The network is traced with TorchScript, which supports torchvision's operators and takes
    seconds where the exporter of `export_network` takes minutes.

    Parameters
    ----------
    network : its ``forward`` returns a dict of arrays with one row per detection, in descending
        order of "scores".
    images : example inputs, each (1, channels, rows, columns).
    card : stored in the file's metadata.
    path : the model file.

    Returns
    -------
    The model as loaded from the file.

    Raises
    ------
    UndersightError : the highest-scoring detections differ from torch's. Nothing is written.
    """
    metadata, first_image, buffer = card.to_metadata(), torch.from_numpy(images[0]), io.BytesIO()
    with torch.no_grad(), _suppress_exporter_warnings():
        output_names = list(network.cpu().eval()(first_image))
        wrapper = _TupleOutput(network, output_names).eval()
        dynamic_axes = {name: {0: "findings"} for name in output_names}
        torch.onnx.export(
            wrapper,
            (first_image,),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=output_names,
            dynamic_axes=dynamic_axes | {"image": {2: "rows", 3: "columns"}},
            opset_version=OPSET,
            dynamo=False,
        )
    padded_image = np.pad(images[0], [(0, 0), (0, 0), (0, 32), (0, 64)])
    with _write_model(onnx.load_from_string(buffer.getvalue()), metadata, path) as model:
        for group in (images, [padded_image]):
            fraction = np.mean([_compute_match_fraction(model, wrapper, image) for image in group])
            if fraction < TOLERANCES.min_matching_fraction:
                raise UndersightError(
                    f"the exported detector differs from torch's: {fraction:.0%} of the "
                    "highest-scoring detections match"
                )
    return model


def replace_card(path: Path, card: ModelCard) -> Model:
    """Replace the card of the model file at ``path``, and return the reloaded model."""
    with _write_model(onnx.load_from_string(path.read_bytes()), card.to_metadata(), path) as model:
        return model


@contextmanager
def _write_model(
    proto: onnx.ModelProto, metadata: dict[str, str], path: str | os.PathLike[str]
) -> Iterator[Model]:
    """Yield the model from a temporary file, which replaces ``path`` unless the block raises."""
    _strip_debug_metadata(proto)
    onnx.helper.set_model_props(proto, metadata)
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(proto.SerializeToString())
        yield Model.load(temporary_path)


def _convert_weights_to_float16(graph: onnx.GraphProto) -> None:
    """Replace each large float32 initializer by a float16 one and a Cast to float32."""
    for initializer in graph.initializer:
        weights = onnx.numpy_helper.to_array(initializer)
        if (
            weights.dtype != np.float32
            or weights.size < MIN_FLOAT16_ELEMENT_COUNT
            or np.abs(weights).max() > np.finfo(np.float16).max
        ):
            continue
        name, float16_name = initializer.name, f"{initializer.name}.float16"
        initializer.CopyFrom(onnx.numpy_helper.from_array(weights.astype(np.float16), float16_name))
        cast = onnx.helper.make_node("Cast", [float16_name], [name], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)


class _TupleOutput(torch.nn.Module):
    """Wraps a network so that it returns a tuple in the order of ``output_names``."""

    def __init__(self, network: torch.nn.Module, output_names: Sequence[str]) -> None:
        super().__init__()
        self.network, self.output_names = network, list(output_names)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.network(*inputs)
        if isinstance(outputs, Mapping):
            return tuple(outputs[name] for name in self.output_names)
        return (outputs,) if isinstance(outputs, torch.Tensor) else tuple(outputs)


def _convert_to_tensors(arrays: Arrays) -> tuple[torch.Tensor, ...]:
    tensors = (torch.tensor(np.ascontiguousarray(array)) for array in arrays.values())
    return tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in tensors)


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """Suppress the exporter's warnings; the comparison with torch validates the export."""
    logger = logging.getLogger("torch.onnx")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(previous_level)


def _strip_debug_metadata(message: Any) -> None:
    """Recursively clear the protobuf fields that hold stack traces with local paths."""
    for descriptor, value in message.ListFields():
        if descriptor.name in ("metadata_props", "doc_string"):
            message.ClearField(descriptor.name)
        elif descriptor.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                _strip_debug_metadata(child)


def _check_outputs(model: Model, network: _TupleOutput, inputs: Arrays, tolerance: float) -> None:
    with torch.no_grad():
        tensors = network(*_convert_to_tensors(inputs))
    if len(tensors) != len(network.output_names):
        raise InputError(
            f"output_names: got {network.output_names}, "
            f"but the network returns {len(tensors)} outputs"
        )
    outputs = model.run(inputs)
    for name, tensor in zip(network.output_names, tensors, strict=True):
        actual, expected = outputs[name], tensor.numpy().astype(float)
        max_error = tolerance * np.abs(expected).max(initial=TOLERANCES.min_magnitude)
        if actual.shape != expected.shape or not np.all(np.abs(actual - expected) <= max_error):
            raise UndersightError(
                f"the exported output {name!r} differs from torch's by more than "
                f"{max_error:.3g}, or is not finite"
            )


def _compute_match_fraction(model: Model, network: _TupleOutput, image: np.ndarray) -> float:
    """The fraction of torch's top detections that the model returns too.

    Detections with tied scores are compared by score only, because their order is arbitrary.
    """
    with torch.no_grad():
        arrays = [tensor.numpy() for tensor in network(torch.from_numpy(image))]
    expected = dict(zip(network.output_names, arrays, strict=True))
    actual, scores = model.run({"image": image}), expected["scores"]

    def match_rows(name: str, row: int) -> np.ndarray:
        errors = np.abs(actual[name] - expected[name][row]).reshape(len(actual[name]), -1)
        magnitude = np.abs(expected[name][row]).max(initial=TOLERANCES.min_magnitude)
        return errors.max(axis=1) <= TOLERANCES.float32_error * magnitude

    matches = []
    for row, score in enumerate(scores[: TOLERANCES.compared_detection_count]):
        is_tied = np.isclose(scores, score, rtol=1e-5, atol=0).sum() > 1
        names = ["scores"] if is_tied else network.output_names
        matches.append(np.all([match_rows(name, row) for name in names], axis=0).any())
    return float(np.mean(matches))
