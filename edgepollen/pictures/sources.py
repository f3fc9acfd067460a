"""What every kind of picture file has in common: its images, their addresses, and their errors."""

import abc
import contextlib
import importlib
import os
import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from numpy.typing import NDArray

from edgepollen.errors import PictureError

Box = tuple[int, int, int, int]  # x0, y0, x1, y1
Size = tuple[int, int]  # width, height
PixelSize = tuple[float, float]  # µm along x and along y

DAMAGED = "the picture is cut off or damaged"


class Address(NamedTuple):
    """`a.tif#2` is the second image of a file, `a.tif#2z3` its third plane. 0 is for unsaid."""

    file: Path
    image: int = 0
    plane: int = 0

    @staticmethod
    def of(path: Path) -> "Address":
        """A file that really has such a name is that file."""
        parts = re.fullmatch(r"(.*)#(?=.)([1-9][0-9]*)?(?:z([1-9][0-9]*))?", str(path), re.DOTALL)
        if not parts or os.path.lexists(path):
            return Address(path)
        return Address(Path(parts[1]), int(parts[2] or 0), int(parts[3] or 0))

    @property
    def path(self) -> Path:
        """As users see and type it."""
        part = f"{self.image or ''}{f'z{self.plane}' if self.plane else ''}"
        return Path(f"{self.file}#{part}") if part else self.file


class Source(abc.ABC):
    """One region at one time, as its file stores it."""

    levels: list[Size]  # of its pyramid, the full size first
    planes = 1
    orientation = 1  # as in EXIF
    tiled = True  # False where a part of a row costs as much as all of it
    key: Hashable = None  # the same in each file, where several files hold one image

    @abc.abstractmethod
    def read(self, level: int, plane: int, box: Box) -> NDArray[Any]:
        """Grey or RGB, with the file's own numbers. The box is in that level's pixels."""

    def pixel_sizes(self) -> list[PixelSize]:
        """What the file says of its scale, the most trusted first."""
        return []


@contextlib.contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Whatever is wrong with one picture, its size too, leaves as an error that names it."""
    try:
        yield
    except PictureError as error:
        raise error.of(path) from None
    except (MemoryError, cv2.error) as error:
        if not lacks_memory(error):
            raise
        raise PictureError(
            f"{path}: not enough memory for this picture; save it as a tiled TIFF, which is read"
            " part by part"
        ) from None


def lacks_memory(error: Exception) -> bool:
    """OpenCV has two ways of its own to say so."""
    said = str(error) if isinstance(error, cv2.error) else ""
    return isinstance(error, MemoryError) or "Insufficient memory" in said or "bad_alloc" in said


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Around a library's work on a file. Each parser and codec raises its own kinds of error."""
    try:
        yield
    except Exception as error:
        if isinstance(error, PictureError) or lacks_memory(error):
            raise
        raise PictureError(DAMAGED) from error


def extra(module: str, name: str, kind: str) -> Any:
    """The library that an extra of the package brings."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise PictureError(f"{kind} needs an extra: pip install 'edgepollen[{name}]'") from None
