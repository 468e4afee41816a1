"""Classify the state of equipment: fit a model to labelled recordings, then predict with it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
