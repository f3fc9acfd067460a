"""The pictures of stored frames: one file a frame, with its preview and then its crops."""

import contextlib
import shutil
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgepollen.atomic import replacing
from edgepollen.errors import StorageError
from edgepollen.pictures.files import encoded
from edgepollen.pictures.pixels import reduced
from edgepollen.records import Grains, Picture, View, column

_PREVIEW_PX = 1024
_CROP_PX = 192
_RESERVE_BYTES = 100_000_000  # of the disk: pictures never take what measurements will need
_JPEG_END = b"\xff\xd9"


def small_jpeg(picture: Picture, longest_px: int = _CROP_PX) -> bytes:
    """Reduced if it is larger than that."""
    return encoded(reduced(picture, longest_px), ".jpg")


def with_jpeg_crops(grains: Grains, _view: View | None = None) -> Grains:
    """Crops take a tenth of the memory so, and let go of their frame."""
    crops = [] if grains.crops is None else [small_jpeg(crop) for crop in grains.crops]
    return replace(grains, crops=column(crops))


@dataclass(frozen=True)
class EncodedFrame:
    """A frame's grains and pictures, ready to be stored."""

    size: tuple[int, int]
    grains: Grains
    preview: bytes
    crops: list[bytes]

    @property
    def size_on_disk(self) -> int:
        """In bytes."""
        return len(self.preview) + sum(map(len, self.crops))

    @staticmethod
    def of(size: Sequence[int], overview: Picture, grains: Grains) -> "EncodedFrame":
        """`grains` have JPEG crops. Their boxes refer to `size`; `overview` may be smaller."""
        assert grains.crops is not None
        preview = small_jpeg(overview, _PREVIEW_PX)
        bare = replace(grains, crops=None)
        return EncodedFrame((size[0], size[1]), bare, preview, grains.crops.tolist())

    def without_pictures(self) -> "EncodedFrame":
        """The grains alone."""
        return replace(self, preview=b"", crops=[b""] * len(self.grains))


class PictureFiles:
    """The folder `pictures` beside a database."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "pictures"

    def write(self, frame: EncodedFrame) -> tuple[str, int]:
        """The new file's name and size; the size is 0 if it could not be written."""
        file = f"{uuid.uuid4().hex}.jpgs"
        if frame.size_on_disk:
            try:
                self._folder.mkdir(exist_ok=True)
                content = b"".join([frame.preview, *frame.crops])
                return file, (self._folder / file).write_bytes(content)
            except OSError:
                self.delete(file)
        return file, 0

    def copy_from(self, file: str, start: int) -> tuple[str, int] | None:
        """A new file, as old as this one, with its bytes from `start` on. None on a full disk."""
        old, new = self._folder / file, self._folder / f"{uuid.uuid4().hex}.jpgs"
        try:
            if rest := old.read_bytes()[start:]:
                with replacing(new, "wb") as copy:
                    copy.write(rest)
                shutil.copystat(old, new)
        except (OSError, StorageError):
            return None
        return new.name, len(rest)

    def read(self, file: str | None, start: int, length: int) -> bytes | None:
        """One JPEG, unless it is gone, or a power cut has torn it."""
        with contextlib.suppress(OSError), (self._folder / str(file)).open("rb") as pictures:
            pictures.seek(start)
            if (data := pictures.read(length)).endswith(_JPEG_END):
                return data
        return None

    def delete(self, file: str) -> None:
        """If it is there."""
        with contextlib.suppress(OSError):
            (self._folder / file).unlink()

    def keep_only(self, files: Collection[str]) -> None:
        """Delete all others."""
        for path in self._folder.glob("*.jpgs"):
            if path.name not in files:
                self.delete(path.name)

    def missing_reserve(self) -> int:
        """The bytes that must be freed on the disk; negative if there is room to spare."""
        return _RESERVE_BYTES - shutil.disk_usage(self._folder.parent).free

    def free_reserve(self) -> list[str]:
        """Delete the oldest files without the database, which a full disk cannot even open."""
        deleted = []
        if self.missing_reserve() > 0:
            for path in sorted(self._folder.glob("*.jpgs"), key=lambda p: p.stat().st_mtime_ns):
                if self.missing_reserve() <= 0:
                    break
                self.delete(path.name)
                deleted.append(path.name)
        return deleted
