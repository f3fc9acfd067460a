"""A station's identity, which tells twins, renames and new SD cards apart."""

import uuid
from pathlib import Path

from edgepollen.atomic import replacing

FILE_NAME = "identity"  # beside the database, so that it outlasts a damaged one


def set_station_id(folder: Path, identity: str) -> None:
    """For a state folder that takes over from another."""
    with replacing(folder / FILE_NAME) as file:
        file.write(identity)


def station_id(folder: Path) -> str | None:
    """Made on first use. None while the disk is too full for that."""
    try:
        return uuid.UUID((folder / FILE_NAME).read_text().strip()).hex
    except (OSError, ValueError):
        identity = uuid.uuid4().hex
    try:
        set_station_id(folder, identity)
    except OSError:
        return None
    return identity
