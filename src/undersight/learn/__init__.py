"""Neural networks: the training loop, the model file, and inference without torch.

``trainer``, ``export`` and ``pipeline`` need the extra ``train``, so import them explicitly.
"""

from undersight.learn.inference import Model
from undersight.learn.model_card import ModelCard

__all__ = ["Model", "ModelCard"]
