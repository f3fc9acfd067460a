"""Files come in pieces, so that the server never takes in much before the guard has seen it."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from flask import Blueprint, abort, current_app, request

_MOST_BYTES = 2_000_000_000
_RESERVE_BYTES = 100_000_000  # of the disk, which stay free for measuring
uploads = Blueprint("uploads", __name__)


class Upload(msgspec.Struct):
    """What a form says of the file that went ahead of it."""

    upload: str = ""
    name: Annotated[str, msgspec.Meta(max_length=255)] = ""


def _path(token: str) -> Path:
    if not re.fullmatch(r"[0-9]{1,40}", token):
        abort(400, "Choose a file first.")
    return Path(current_app.config["UPLOADS"], f"upload-{token}.part")


@uploads.post("/upload/<token>/<int:offset>")
def piece(token: str, offset: int) -> dict[str, str]:
    """A new upload takes the place of any that was left unfinished."""
    path, content = _path(token), request.get_data()
    if offset == 0:
        for unfinished in path.parent.glob("upload-*.part"):
            unfinished.unlink(missing_ok=True)
    elif not path.exists() or path.stat().st_size != offset:
        abort(409, "The upload was interrupted; try again.")
    if offset > _MOST_BYTES or shutil.disk_usage(path.parent).free < _RESERVE_BYTES:
        path.unlink(missing_ok=True)
        abort(413, "There is no room for this file.")
    with path.open("ab") as file:
        file.write(content)
    return {}


@contextlib.contextmanager
def uploaded(token: str) -> Iterator[Path]:
    """The file, which is deleted afterwards."""
    if not (path := _path(token)).exists():
        abort(400, "The upload was interrupted; try again.")
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
