"""Which taxon pack is in use. The station, `doctor` and the dashboard all ask here."""

import functools
import hashlib
import threading
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edgepollen.config import load_settings
from edgepollen.storage.state import RECEIVED, TAUGHT, TaughtPack
from edgepollen.storage.store import Store

one_network = threading.Lock()  # a Pi has memory for one at work beside the station's


@dataclass(frozen=True)
class PackInUse:
    """Two that are equal give the same names, so a station loads again when it changes."""

    pack: str | None  # a file, or a shipped pack's name
    digest: str | None
    taught: bool = False  # in the dashboard
    displaced: bool = False  # the dashboard's pack has given way to a new one in the settings
    received_as: str | None = None  # its name, if it came from the hub or an upload

    def __str__(self) -> str:
        if not self.pack:
            return "no pack"
        name = self.received_as or Path(self.pack).name
        if self.taught:
            return f"{name}, taught in the dashboard"
        if self.displaced:
            return f"{name}, which has changed since the dashboard's pack was taught"
        return name


@functools.lru_cache(maxsize=4)
def _hashed(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(pack: str | None) -> str | None:
    """Changes with a file's content. A shipped pack goes by name: an upgrade is no change."""
    if not pack:
        return ""
    try:
        stat = Path(pack).stat()
        return _hashed(Path(pack), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except OSError:
        return pack if pack.isalpha() else None


def _grew_from(taught: TaughtPack, configured: str | None, digest: str | None) -> bool:
    if taught.base_digest is None or digest is None:  # only their names can be compared
        return Path(taught.base or "").name == Path(configured or "").name
    return taught.base_digest == digest


def base_pack(store: Store | None, configured: str | None) -> str | None:
    """A received pack while the configured one is that which it replaced; else that one."""
    received = store.state.get(RECEIVED) if store else None
    if store and received and digest_of(configured) in (received.configured_digest, None):
        return received.path(store.folder)
    return configured


def give_up_received(store: Store, failed: PackInUse) -> bool:
    """If a received pack cannot be loaded, go back to the one before. False for any other pack."""
    if not (failed.received_as and (received := store.state.get(RECEIVED))):
        return False
    with store.transaction():
        store.state.set(RECEIVED, received.earlier)
        store.state.set(TAUGHT, received.taught)
    return True


def pack_in_use(store: Store | None, configured: str | None) -> PackInUse:
    """The dashboard's pack while the configured one is that from which it grew; else that one."""
    taught = store.state.get(TAUGHT) if store else None
    configured = base_pack(store, configured)
    digest = digest_of(configured)
    if store and taught and _grew_from(taught, configured, digest):
        return PackInUse(str(store.folder / taught.file), taught.file, taught=True)
    received, name = store.state.get(RECEIVED) if store else None, None
    if store and received and configured == received.path(store.folder):
        name = received.name or "a received pack"
    return PackInUse(configured, digest, displaced=taught is not None, received_as=name)


def note_base_digest(store: Store, configured: str | None) -> None:
    """Database 1 knew a taught pack's base by name alone; from now on its content counts."""
    taught = store.state.get(TAUGHT)
    if taught and taught.base_digest is None and pack_in_use(store, configured).taught:
        store.state.set(TAUGHT, msgspec.structs.replace(taught, base_digest=digest_of(configured)))


def state_folder(station: Path) -> Path:
    """A station file's; or the folder itself."""
    return load_settings(station).station.state_dir if station.is_file() else station
