"""edgepollen finds, names and counts pollen grains.

>>> import edgepollen
>>> grains = edgepollen.Analyzer(taxa="cerrado").analyze("frame.jpg", um_per_px=0.5)
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = [
    "Analyzer",
    "EdgepollenError",
    "Filter",
    "Grains",
    "HologramLens",
    "Name",
    "Optics",
    "Reader",
    "Shape",
    "find_pictures",
    "load_namer",
    "read_picture",
    "read_samples",
    "with_shapes",
]

if TYPE_CHECKING:
    from .errors import EdgepollenError
    from .optics.hologram import HologramLens
    from .optics.propagation import Optics
    from .pictures.files import find_pictures, read_picture, read_samples
    from .pictures.reader import Reader
    from .records import Filter, Grains
    from .taxa.namer import Name, load_namer
    from .vision.shape import Shape, with_shapes
    from .workflows.analyzer import Analyzer

_HOMES = (
    "errors",
    "records",
    "pictures.files",
    "optics.hologram",
    "vision.shape",
    "taxa.namer",
    "workflows.analyzer",
)


def __getattr__(name: str) -> Any:
    """Load on first use, so that a command starts with no more than it needs."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f".{home}", __name__), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
