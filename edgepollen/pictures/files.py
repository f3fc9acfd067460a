"""Picture files, as they really come."""

import importlib
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from edgepollen.errors import PictureError, StorageError
from edgepollen.records import Picture

from .pixels import MOST_PIXELS, as_bytes, opaque, upright

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def name_order(path: Path) -> list[Any]:
    """Sorts as people number files: frame2 before frame10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [[int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], parts]


def find_pictures(paths: Iterable[Path], skip: Path | None = None) -> list[Path]:
    """The files as given, and the pictures below the folders, each once.

    Hidden files and folders, `._*` among them, are passed over, and so is the folder `skip`.
    """
    found: dict[str, Path] = {}
    for path in paths:
        below = []
        for folder, folders, names in os.walk(path):
            folders[:] = [
                name
                for name in folders
                if name[0] != "." and not (skip and Path(folder, name).resolve() == skip.resolve())
            ]
            below += [Path(folder, name) for name in names if name[0] != "."]
        pictures = [file for file in below if file.suffix.lower() in SUFFIXES]
        for file in sorted(pictures, key=name_order) or [path]:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def is_tiff(path: Path) -> bool:
    """By its first bytes, whatever its name. Raises if the file is missing or empty."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except IsADirectoryError:
        raise PictureError(f"{path}: no pictures in this folder") from None
    except OSError as error:
        raise PictureError(f"{path}: {error.strerror}") from None
    if not magic:
        raise PictureError(f"{path}: the file is empty")
    return magic in _TIFF_MAGIC


def _header(file: IO[bytes], *kinds: str) -> ImageFile.ImageFile:
    """Like `Image.open`, less its size guard: that is the caller's, and our limits are our own."""
    start = file.read(16)
    file.seek(0)
    for kind in kinds:
        importlib.import_module(f"PIL.{kind}ImagePlugin")
        opener, accepts = Image.OPEN[kind.upper()]
        if accepts and accepts(start):
            return opener(file, "")
    raise UnidentifiedImageError


def read_samples(path: Path) -> NDArray[Any]:
    """The picture as shown, grey or RGB, with the numbers that the file holds (8 or 16 bits)."""
    if is_tiff(path):
        from .tiff import Tiff  # its codecs take long to load

        with Tiff(path) as tiff:
            return tiff.samples()
    try:
        with path.open("rb") as file:
            header = _header(file, "Jpeg", "Png", "Bmp", "WebP")
            if header.width * header.height > MOST_PIXELS:
                raise PictureError(
                    f"{path}: {header.width}×{header.height} pixels is over the limit of "
                    f"{MOST_PIXELS // 10**6} megapixels; save it as a tiled TIFF"
                )
            exif = Image.Exif()
            exif.load(header.info.get("exif", b""))
            file.seek(-2, os.SEEK_END)
            if header.format in ("JPEG", "MPO") and file.read() != b"\xff\xd9":
                header.load()  # OpenCV would take half a JPEG in silence
            # By its number: OpenCV cannot open a name that is not UTF-8.
            os.lseek(file.fileno(), 0, os.SEEK_SET)
            # With a destination named, even None, it decodes straight into the array that it gives.
            samples = cv2.imread(f"/dev/fd/{file.fileno()}", None, cv2.IMREAD_UNCHANGED)
    except UnidentifiedImageError:
        raise PictureError(f"{path}: not a JPEG, PNG, BMP, WebP or TIFF picture") from None
    except (OSError, SyntaxError, ValueError, cv2.error):
        samples = None
    if samples is None:
        raise PictureError(f"{path}: the picture is cut off or damaged")
    if samples.ndim == 3:
        swap = cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
        for band in np.array_split(samples, len(samples) // 64 + 1):  # with no second whole copy
            cv2.cvtColor(band, swap, band)
    return upright(opaque(samples), exif.get(ExifTags.Base.Orientation, 1))


def read_picture(path: Path | str) -> Picture:
    """The picture as shown: 8 bits, grey or RGB."""
    return as_bytes(read_samples(Path(path)))


def encoded(picture: NDArray[Any], suffix: str) -> bytes:
    """A grey or RGB picture as the bytes of a file of that kind."""
    ordered = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, ordered)[1].tobytes()


def decoded(data: bytes, most_px: int = 4096) -> Picture:
    """The reverse of `encoded`, for pictures that we stored ourselves."""
    with _header(io.BytesIO(data), "Jpeg", "Png") as image:
        if max(image.size) > most_px:
            raise ValueError("a grain's picture is too large")
        return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def write_picture(path: Path, picture: NDArray[Any]) -> None:
    """Save in the format that the name asks for."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(picture, path.suffix))
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}") from None
