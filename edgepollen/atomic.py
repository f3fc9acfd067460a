"""Writing whole or not at all: what is there stays until its successor is complete."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal

_MOST_NAME_BYTES = 240  # of 255, which leaves room for the dot and the suffix


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A hidden place for a file or a new folder, which moves to `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name = os.fsencode(path.name)[:_MOST_NAME_BYTES].decode(errors="ignore")
    part = path.with_name(f".{name}.part")
    _remove(part)
    try:
        yield part
        part.replace(path)
    finally:
        _remove(part)


@contextlib.contextmanager
def replacing(
    path: Path, mode: Literal["w", "wb"] = "w", permissions: int | None = None
) -> Iterator[IO[Any]]:
    """An open file that takes the place of `path` once it is on the disk. Text is UTF-8.

    `permissions` are set before anything is written, so that a secret is never readable.
    """
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "replace", "newline": ""}
    with staged(path) as part:
        if permissions is not None:
            part.touch(permissions)
            part.chmod(permissions)  # whatever the umask
        with part.open(mode, **(text if mode == "w" else {})) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
