"""Guard the imports that only training needs: ``with require_train_extra(): import torch``."""

from functools import partial

from undersight.core.extras import MissingExtraError, require_extra

__all__ = ["MissingExtraError", "require_train_extra"]

require_train_extra = partial(require_extra, "train", "training")
