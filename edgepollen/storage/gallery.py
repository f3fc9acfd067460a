"""Frames and their grains. The pictures lie in one file a frame, within a quota."""

import contextlib
import shutil
import sqlite3
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgepollen.pictures.files import encoded
from edgepollen.pictures.pixels import reduced
from edgepollen.records import Grains, Picture, View, column

from .database import Database

_PREVIEW_PX, _CROP_PX = 1024, 192
_RESERVE_BYTES = 100_000_000  # of the disk: pictures never take what measurements will need


def small_jpeg(picture: Picture, longest_px: int = _CROP_PX) -> bytes:
    """Reduced if it is larger than that."""
    return encoded(reduced(picture, longest_px), ".jpg")


def with_jpeg_crops(grains: Grains, _view: View | None = None) -> Grains:
    """Crops take a tenth of the memory so, and let go of their frame."""
    return replace(
        grains, crops=column([] if grains.crops is None else [small_jpeg(c) for c in grains.crops])
    )


@dataclass(frozen=True)
class Plate:
    """A frame's grains and pictures, encoded and ready to be stored."""

    size: tuple[int, int]
    grains: Grains
    preview: bytes
    crops: list[bytes]

    @property
    def size_on_disk(self) -> int:
        """In bytes."""
        return len(self.preview) + sum(map(len, self.crops))

    @staticmethod
    def of(size: Sequence[int], overview: Picture, grains: Grains) -> "Plate":
        """`grains` have JPEG crops. Their boxes refer to `size`; `overview` may be smaller."""
        assert grains.crops is not None
        return Plate(
            (size[0], size[1]), grains, small_jpeg(overview, _PREVIEW_PX), grains.crops.tolist()
        )


class Gallery:
    """Reads and writes them."""

    def __init__(self, database: Database) -> None:
        self.database, self._folder = database, database.folder / "pictures"

    def add(
        self,
        plate: Plate,
        name: str = "",
        *,
        measurement: str | None = None,
        fingerprint: str | None = None,
        result: str | None = None,
        with_pictures: bool = True,
    ) -> int:
        """Returns the frame's number. If its pictures cannot be written, it is stored without."""
        file, kept, grains = f"{uuid.uuid4().hex}.jpgs", 0, plate.grains
        if with_pictures:
            try:
                self._folder.mkdir(exist_ok=True)
                kept = (self._folder / file).write_bytes(b"".join([plate.preview, *plate.crops]))
            except OSError:
                self._unlink(file)
        lengths = [len(crop) for crop in plate.crops]
        starts = np.cumsum([len(plate.preview), *lengths])[:-1].tolist()
        absent = [None] * len(grains)
        columns = [
            absent if c is None else c.tolist()
            for c in (grains.scores, grains.taxa, grains.confidence, grains.diameter_um)
        ]
        rejected = [""] * len(grains) if grains.rejected is None else grains.rejected.tolist()
        with self.database.transaction():
            frame: int = self.database.value(
                "INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING frame",
                *(
                    name,
                    measurement,
                    fingerprint,
                    result,
                    *plate.size,
                    file,
                    len(plate.preview),
                    kept,
                ),
            )
            self.database.many(
                f"INSERT INTO grains VALUES (NULL, {frame}, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL,"
                " NULL)",
                zip(*grains.boxes.T.tolist(), *columns, rejected, starts, lengths, strict=True),
            )
        return frame

    def _unlink(self, file: str) -> None:
        with contextlib.suppress(OSError):
            (self._folder / file).unlink()

    def forget(self, frame: int) -> None:
        """Drop a frame that has been analysed again. Its named grains stay, as examples."""
        with self.database.transaction():
            self.database.rows("DELETE FROM grains WHERE frame = ? AND label IS NULL", frame)
            self._unlink(
                self.database.value("DELETE FROM frames WHERE frame = ? RETURNING file", frame)
            )

    def make_room(self, quota_bytes: float) -> bool:
        """Delete the oldest pictures, down to quota and reserve. True if there is room then."""
        kept = self.database.value("SELECT total(kept_bytes) FROM frames WHERE kept_bytes > 0")
        excess = max(
            kept - quota_bytes, _RESERVE_BYTES - shutil.disk_usage(self.database.folder).free
        )
        if excess > 0:
            gone = []
            for frame, file, size in self.database.rows(
                "SELECT frame, file, kept_bytes FROM frames WHERE kept_bytes > 0 ORDER BY frame"
            ):
                if excess <= 0:
                    break
                self._unlink(file)  # before any write, for which a full disk has no room
                gone.append((frame,))
                excess -= size
            if gone:
                with self.database.transaction():
                    self.database.many("UPDATE frames SET kept_bytes = 0 WHERE frame = ?", gone)
        return quota_bytes > 0 and excess <= 0

    def _part(self, file: str | None, start: int, length: int) -> bytes | None:
        with contextlib.suppress(OSError), (self._folder / str(file)).open("rb") as pictures:
            pictures.seek(start)
            if (data := pictures.read(length)).endswith(
                b"\xff\xd9"
            ):  # a power cut may have torn it
                return data
        return None

    def preview(self, frame: int) -> bytes | None:
        """The frame as a JPEG, unless the quota has taken it."""
        rows = self.database.rows(
            "SELECT file, 0, preview_bytes FROM frames WHERE frame = ?", frame
        )
        return self._part(*rows[0]) if rows else None

    def grains(self, clause: str, *values: object) -> list[sqlite3.Row]:
        """Grains with the columns of their frames; `clause` is SQL from WHERE on."""
        columns = "grains.*, file, measurement, name, kept_bytes"
        return self.database.rows(
            f"SELECT {columns} FROM grains LEFT JOIN frames USING (frame) {clause}", *values
        )

    def crop(self, grain: sqlite3.Row) -> bytes | None:
        """A grain as a JPEG. A grain that someone has named keeps its picture for good."""
        crop: bytes | None = grain["crop"] or self._part(
            grain["file"], grain["at"], grain["length"]
        )
        return crop
