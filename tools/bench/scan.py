"""A scan of 10 gigapixels in a small file, and two programs that look around in it."""

import itertools
from pathlib import Path

import imagecodecs
import tifffile

from edgepollen.records import Picture

SIDE_PX = 100_096
_TILE_PX = 256
_LEVELS = 8
_PLACES = f"""
import random, sys
random.seed(1)
steps = [2 ** random.randrange({_LEVELS}) for _ in range(100)]
places = [(*random.sample(range({SIDE_PX} - 256 * step), 2), step) for step in steps]
"""
BROWSE = f"""{_PLACES}
from edgepollen import Reader
scan = Reader(sys.argv[1])
scan.region(0, 0, scan.width, scan.height, 128)
for x, y, step in places:
    scan.region(x, y, 256 * step, 256 * step, step)
"""
PLAIN_BROWSE = f"""{_PLACES}
import numpy, openslide
scan = openslide.OpenSlide(sys.argv[1])
numpy.asarray(scan.read_region((0, 0), 7, scan.level_dimensions[7]))
for x, y, step in places:
    numpy.asarray(scan.read_region((x, y), step.bit_length() - 1, (256, 256)))
"""


def write_scan(path: Path, picture: Picture) -> None:
    """All tiles of a level point at one JPEG. A reader still looks each up and decodes it."""
    tile = imagecodecs.jpeg_encode(picture[:_TILE_PX, :_TILE_PX].copy())
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for level in range(_LEVELS):
            side = SIDE_PX >> level
            writer.write(
                itertools.chain([tile], [b""] * ((-(-side // _TILE_PX)) ** 2 - 1)),
                shape=(side, side, 3),
                dtype="uint8",
                tile=(_TILE_PX, _TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=min(level, 1),
                metadata=None,
            )
    with tifffile.TiffFile(path, mode="r+b") as file:
        for page in list(file.pages):
            for tag in (page.tags["TileOffsets"], page.tags["TileByteCounts"]):
                tag.overwrite([tag.value[0]] * tag.count)
