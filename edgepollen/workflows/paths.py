"""Which files a command reads, and what its outputs are called."""

import os
from collections.abc import Sequence
from pathlib import Path

from edgepollen.pictures.files import find_pictures

WRITTEN = (".marked.jpg", ".fused.png", ".amplitude.png", ".phase.png", ".grains.png")


def inputs(
    paths: Sequence[Path],
    out: Path | None,
    background: Path | None,
    *,
    stack: bool = False,
    planes: bool = False,
) -> list[Path]:
    """The pictures to work on. A folder's background, and what an earlier run wrote, are not.

    `stack` and `planes` are those of `find_pictures`.
    """
    given, aside = set(paths), background and background.absolute()
    found = find_pictures(paths, out, stack=stack, planes=planes)
    return [
        p for p in found if p in given or not (p.name.endswith(WRITTEN) or p.absolute() == aside)
    ] or found


def output_names(files: Sequence[Path], out: Path) -> dict[Path, str]:
    """For each file, the start of its outputs' names: its own, below the same sub-folders."""
    root = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])
    return {file: str(out / os.path.relpath(os.path.abspath(file), root)) for file in files}
