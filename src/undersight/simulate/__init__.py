"""Simulated recordings with ground truth, from 3D heat conduction in layered plates.

Names load on first use, so `undersight.simulate.solver` can be imported without pydantic.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
