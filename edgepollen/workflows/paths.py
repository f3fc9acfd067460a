"""Which files a command reads, and what its outputs are called."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from edgepollen.errors import SettingError
from edgepollen.pictures.files import find_pictures
from edgepollen.pictures.folders import WRITTEN
from edgepollen.pictures.sources import Address

_MOST_NAME_BYTES = 255 - max(map(len, WRITTEN))


def inputs(
    paths: Sequence[Path],
    out: Path | None,
    background: Path | None,
    *,
    stack: bool = False,
    planes: bool = False,
) -> list[Path]:
    """The pictures to work on. A folder's background, and what an earlier run wrote, are not.

    With `stack`, each folder is a focus stack. With `planes`, each page is a hologram.
    """
    if stack and planes:
        raise SettingError("--stack is for a lens; one hologram holds all depths")
    given, aside = set(paths), background and background.absolute()
    found = find_pictures(paths, out, stack=stack, planes=planes)
    return [
        path
        for path in found
        if path in given or not (path.name.endswith(WRITTEN) or path.absolute() == aside)
    ] or found


def _shortened(path: Path) -> Path:
    """With room for an output's suffix, and still unlike any other."""
    if len(name := os.fsencode(path.name)) <= _MOST_NAME_BYTES:
        return path
    tag = f"~{hashlib.sha256(name).hexdigest()[:8]}"
    return path.with_name(name[: _MOST_NAME_BYTES - len(tag)].decode(errors="ignore") + tag)


def output_names(files: Sequence[Path], out: Path) -> dict[Path, str]:
    """For each file, the start of its outputs' names: its own, below the same sub-folders."""
    whole = {}
    for file in files:
        address = Address.of(file)  # `.#2` gets its folder's name
        whole[file] = address._replace(file=Path(os.path.abspath(address.file))).path
    root = os.path.commonpath([path.parent for path in whole.values()])
    return {file: str(_shortened(out / path.relative_to(root))) for file, path in whole.items()}
