"""Find hidden damage in thermal recordings, with no labels and no tuning.

The public names are listed in ``__init__.pyi``. Each is imported on first use.
"""

import lazy_loader

from undersight.core.version import VERSION as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["__version__"]
