"""Find and measure cracks in concrete. Names load on first use."""

from typing import TYPE_CHECKING

from undersight.core.lazy import lazy_names

if TYPE_CHECKING:
    from undersight.cracks.classifier.training import train
    from undersight.cracks.pipeline import find

__all__ = ["find", "train"]

__getattr__, __dir__ = lazy_names(__name__, {"find": "pipeline", "train": "classifier.training"})
