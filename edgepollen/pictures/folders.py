"""Which files of a folder are pictures, of what kind, and in what order."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any, Literal

from edgepollen.errors import PictureError

Kind = Literal["photo", "tiff", "heic", "scanner", "other"]

PHOTOS = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp"})
_TIFF = frozenset({".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs"})
_HEIC = frozenset({".heic", ".heif", ".hif"})
_SCANNER = frozenset({".ndpi", ".mrxs", ".scn", ".bif", ".svslide", ".dcm", ".czi"})
# Pictures and films that we cannot read. Several are TIFFs inside, with only a preview up front.
_OTHER = frozenset(
    """.gif .avif .jxl .jp2 .j2k .jpx .jxr .pgm .ppm .pbm .pnm .tga .psd .exr .fits .fit
    .dng .cr2 .cr3 .nef .arw .orf .raf .rw2 .pef .srw .raw
    .nd2 .lif .lof .zvi .oib .oif .oir .vsi .ims .ics .dv .isyntax .kfb .sdpc .vms .vmu .zarr
    .avi .mov .mp4 .mkv""".split()  # noqa: SIM905
)
_PICTURES = PHOTOS | _TIFF | _HEIC | _SCANNER | _OTHER
WRITTEN = (".marked.jpg", ".fused.png", ".amplitude.png", ".phase.png", ".grains.png")  # by us
_UNFINISHED = (".bak", ".tmp", ".part", ".crdownload", "~")  # copies, which would count twice
_STORED = ".jpgs"  # the previews and crops beside a database
_STARTS: dict[Kind, bytes] = {
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "photo": rb"\xff\xd8\xff|\x89PNG|BM.{4}\0{4}|RIFF.{4}WEBP",
    "heic": rb".{4}ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "other": rb"GIF8[79]a|.{4}ftypavi[fs]|.{4}jP  |.{4}JXL |8BPS",
}


def name_order(path: Path) -> list[Any]:
    """Sorts as people number files: frame2 before frame10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [[int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], parts]


def kind_of(path: Path) -> Kind | None:
    """By its first bytes where they tell, whatever its name. Raises if it is missing or empty."""
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise PictureError(f"{path}: {error.strerror}") from None
    if not start:
        raise PictureError(f"{path}: the file is empty")
    if suffix in _SCANNER:
        return "scanner"
    if suffix in _OTHER:
        return "other"
    return next((k for k, magic in _STARTS.items() if re.match(magic, start, re.DOTALL)), None)


def _is_picture(path: Path) -> bool:
    if path.name[0] == "." or path.name.lower().endswith((*_UNFINISHED, _STORED)):
        return False
    if path.suffix.lower() in _PICTURES:
        return True
    with contextlib.suppress(PictureError):
        return os.path.isfile(path) and kind_of(path) is not None
    return False


def picture_files(top: Path, skip: Path | None = None) -> list[Path]:
    """Below a folder, through links too. A folder that cannot be listed stands for its pictures."""
    found: list[Path] = []
    seen = {os.path.realpath(top), skip and os.path.realpath(skip)}

    def unlisted(error: OSError) -> None:
        if Path(error.filename) != top:
            found.append(Path(error.filename))

    for folder, folders, names in os.walk(top, onerror=unlisted, followlinks=True):
        found += filter(_is_picture, (Path(folder, name) for name in names))
        tiles = {name[:-5] for name in names if name.lower().endswith(".mrxs")}  # beside its slide
        for name in sorted(folders):
            real = os.path.realpath(below := Path(folder, name))
            if below.suffix == ".zarr":
                found.append(below)
            if name[0] == "." or name in tiles or real in seen or below.suffix == ".zarr":
                folders.remove(name)
            seen.add(real)
    return sorted(found, key=name_order)


def stacks_in(folder: Path) -> list[list[Path]]:
    """A folder's own pictures as one focus stack, or as several where names hold a z number."""
    try:
        files = sorted(filter(_is_picture, folder.iterdir()), key=name_order)
    except OSError as error:
        raise PictureError(f"{folder}: {error.strerror}") from None
    stacks: dict[str, list[Path]] = {}
    for file in (file for file in files if not file.name.endswith(WRITTEN)):
        field, numbered = re.subn(r"(?i)(?<![a-z])z[ _=]?[-+]?[0-9]+(\.[0-9]+)?", "", file.stem)
        stacks.setdefault(field if numbered else "", []).append(file)
    return list(stacks.values())
