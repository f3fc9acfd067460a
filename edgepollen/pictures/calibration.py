"""A file's own pixel size, and whether it can be true."""

import html
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from edgepollen.errors import PictureError

from .sources import PixelSize

FINEST_UM = 0.02  # ten pixels to the least that light resolves
COARSEST_UM = 5.0  # a birch grain is then four pixels wide
_MOST_STRETCH = 8
_PRINT_DPI = (72, 75, 96, 100, 120, 144, 150, 180, 200, 220, 240, 300, 350, 360, 400, 600, 1200)
_UM_IN = {
    "pm": 1e-6,
    "å": 1e-4,
    "nm": 1e-3,
    "nanometer": 1e-3,
    "um": 1.0,
    "micron": 1.0,
    "micrometer": 1.0,
    "mm": 1e3,
    "millimeter": 1e3,
    "cm": 1e4,
    "centimeter": 1e4,
    "dm": 1e5,
    "m": 1e6,
    "meter": 1e6,
    "in": 25400.0,
    "inch": 25400.0,
    "inche": 25400.0,  # as the plural is cut
}
_PER_CM = 3  # of TIFF's ResolutionUnit


def _um(length: object, unit: object) -> float:
    """0 where either says nothing."""
    name = re.sub(r"µ|μ|\\u00b5|\\u03bc", "u", html.unescape(str(unit)).strip().lower())
    try:
        number = float(str(length).replace(",", "."))
    except ValueError:
        return 0.0
    return number * _UM_IN.get(name.replace("metre", "meter").removesuffix("s"), 0)


def tiff_pixel_sizes(page: Any, first: Any, ome: Mapping[str, str]) -> list[PixelSize]:
    """From an image's `page`, the file's `first`, and the image's Pixels element of OME-XML."""
    x, y = (
        _um(ome.get(f"PhysicalSize{axis}"), ome.get(f"PhysicalSize{axis}Unit", "um"))
        for axis in "XY"
    )
    sizes = [(x or y, y or x)]
    manager = page.tags.valueof("MicroManagerMetadata")
    if isinstance(manager, dict):
        sizes.append((_um(manager.get("PixelSizeUm"), "um"),) * 2)
    if first.is_svs and (mpp := re.search(r"\|\s*MPP\s*=\s*([0-9.,]+)", first.description)):
        sizes.append((_um(mpp[1], "um"),) * 2)
    across, down = (
        length / pixels if pixels else 0
        for pixels, length in (page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
    )
    imagej = first.parent.imagej_metadata or {}
    unit = imagej.get("unit")
    # Alone, these tags are a print resolution, except in a scanner's tiles. Micro-Manager
    # counts them by the centimetre whatever unit it tells ImageJ.
    if page.tags.valueof("ResolutionUnit") == _PER_CM and (unit or page.is_tiled):
        size = across * 1e4, (down or across) * 1e4
        sizes += [size] if _possible(size) else []
    x = _um(across, unit)
    return [*sizes, (x, _um(down, imagej.get("yunit", unit)) or x)]


def _possible(size: PixelSize) -> bool:
    inside = all(FINEST_UM <= um <= COARSEST_UM for um in size)
    return inside and max(size) <= _MOST_STRETCH * min(size)


def _for_print(size: PixelSize) -> bool:
    return any(math.isclose(size[0] * dpi, 25400, rel_tol=0.02) for dpi in _PRINT_DPI)


def true_pixel_size(sizes: Sequence[PixelSize]) -> PixelSize | None:
    """The first that can be true. A print resolution is no scale; any other is refused."""
    stated = [size for size in sizes if size[0] and not _for_print(size)]
    size = next(filter(_possible, stated), None)
    if stated and not size:
        raise PictureError(
            f"the file says that a pixel is {stated[0][0]:g} by {stated[0][1]:g} µm, which cannot"
            " be true of a picture of pollen; give the scale with --um-per-px"
        )
    return size
