"""What a running station shares with its dashboard, through the state folder."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from edgepollen.errors import StorageError
from edgepollen.storage.database import Database


class FolderInUseError(StorageError):
    """A station is running on it."""


class Reference(msgspec.Struct, frozen=True):
    """A request for a reference sample, and how far the station has got with it."""

    taxon: str
    step: Literal["wait", "shake", "done"] = "wait"
    result: str = ""


class Taught(msgspec.Struct, frozen=True):
    """The dashboard's pack, and the one in the settings from which it grew."""

    file: str
    base: str | None


def pack_at_work(database: Database, configured: str | None) -> str | None:
    """The dashboard's pack, unless the settings have named another since it was taught."""
    taught: Taught | None = database.note("taught", Taught)
    same = taught and (taught.base and Path(taught.base).name) == (
        configured and Path(configured).name
    )
    return str(database.folder / taught.file) if taught and same else configured


@contextlib.contextmanager
def hold_folder(folder: Path) -> Iterator[None]:
    """Two stations on one folder would hand out the same sequence numbers."""
    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            fcntl.flock(
                held.enter_context((folder / "lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
        except BlockingIOError:
            raise FolderInUseError(f"{folder}: another station is running on this folder") from None
        except OSError as error:
            raise StorageError(f"{folder}: {error.strerror}") from None
        yield
