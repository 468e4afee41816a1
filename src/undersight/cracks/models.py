"""Select and validate the models that the options call for."""

from typing import NamedTuple

from undersight.core.errors import InputError
from undersight.cracks.classifier import inference as classifier
from undersight.cracks.options import CrackOptions
from undersight.cracks.paper.edges import OPERATORS
from undersight.cracks.segmentation.network import (
    INPUT_VERSION,
    INPUT_VERSION_KEY,
    SHIPPED_MODEL,
    TASK,
)
from undersight.learn.inference import Model

METHODS = ("network", "paper")


class CrackModels(NamedTuple):
    """``segmenter`` is None for the method "paper"; a ``classifier`` decides the verdict."""

    segmenter: Model | None
    classifier: Model | None


def load_models(options: CrackOptions) -> CrackModels:
    """Load the models; raise InputError if ``method``, ``edges`` or ``model`` is invalid."""
    method, edges = options.method.lower(), options.edges
    if method not in METHODS:
        raise InputError(f"method: expected {' or '.join(METHODS)}, but got {options.method!r}")
    if edges is not None and method != "paper":
        raise InputError(f"edges: {edges!r} applies only to the method 'paper'")
    if edges is not None and edges.lower() not in OPERATORS:
        raise InputError(f"edges: expected one of {', '.join(OPERATORS)}, but got {edges!r}")
    custom = None if options.model is None else Model.load(options.model)
    if custom is None or custom.card.task == classifier.TASK:
        return CrackModels(None if method == "paper" else Model.load(SHIPPED_MODEL), custom)
    if custom.card.task != TASK or method == "paper":
        raise InputError(
            f"model: {options.model} is for {custom.card.task!r}, "
            "but expected one from `cracks train`"
        )
    version = custom.card.preprocessing.get(INPUT_VERSION_KEY)
    if version not in range(1, INPUT_VERSION + 1):
        raise InputError(
            f"model: {options.model} takes inputs of version {version}, but this release supports "
            f"up to version {INPUT_VERSION}; upgrade Undersight"
        )
    return CrackModels(custom, None)
