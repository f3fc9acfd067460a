"""One station to a state folder."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from edgepollen.errors import StorageError


class FolderInUseError(StorageError):
    """A station is running on it."""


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
