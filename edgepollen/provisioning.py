"""Take in the station file from the SD card's boot partition, and the secrets out of it.

That partition is FAT: every computer can edit it, and every user can read it.
"""

import contextlib
import hashlib
import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomlkit
from msgspec import Meta, Struct

from edgepollen.atomic import replacing
from edgepollen.config import Settings, read_section, read_toml, settings_from
from edgepollen.errors import SettingError

MOVED = "(moved into the Pi)"
STATE = Path("/var/lib/edgepollen")
_WITH_PASSWORD = ("wifi", "web", "mqtt")


class Wifi(Struct, frozen=True):
    """The [wifi] section, which only the card's file has."""

    name: Annotated[str, Meta(min_length=1, max_length=32, description="the network's name")]
    country: Annotated[str, Meta(pattern=r"^[A-Za-z]{2}\Z", description="two letters, such as DE")]
    password: (
        Annotated[
            str,
            Meta(
                pattern=r"^(.{8,63}|[0-9a-fA-F]{64})\Z",
                description="8 to 63 characters, or no such line if it is open",
            ),
        ]
        | None
    ) = None


def host_name(station: str) -> str:
    """The station's name as mDNS takes it."""
    plain = unicodedata.normalize("NFKD", station).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower())[:63].strip("-") or "edgepollen"


def _write(path: Path, content: bytes, mode: int) -> None:
    """Whole or not at all, and only if it differs: this runs at every boot."""
    if path.exists() and path.read_bytes() == content:
        return
    with replacing(path, "wb", mode) as file:
        file.write(content)
    os.sync()


def _blank_out(path: Path, content: bytes = b"") -> None:
    """Replace a file, and overwrite its old bytes, which FAT would leave in its free space."""
    with path.open("r+b") as old:
        if content:
            with replacing(path, "wb") as new:
                new.write(content)
        else:
            path.unlink()
        os.sync()
        old.write(bytes(os.fstat(old.fileno()).st_size))
        old.flush()
        os.fsync(old.fileno())


def _with_secrets(file: Path, store: Path) -> dict[str, Any]:
    """The file's tables. Its passwords go into the store, and those moved before come back."""
    tables = read_toml(file)
    kept = msgspec.json.decode(store.read_bytes()) if store.exists() else {}
    given = {
        name: tables[name]["password"]
        for name in _WITH_PASSWORD
        if isinstance(tables.get(name), dict) and isinstance(tables[name].get("password"), str)
    }
    if new := {name: word for name, word in given.items() if word not in ("", MOVED)}:
        _write(store, msgspec.json.encode(kept | new), 0o600)
        document: Any = tomlkit.parse(file.read_bytes().decode("utf-8-sig"))
        for name in new:
            document[name]["password"] = MOVED
        _blank_out(file, tomlkit.dumps(document).encode())
    for name in (name for name, word in given.items() if word == MOVED):
        if name not in kept:
            raise SettingError(f"{file}: {name}.password was moved into another Pi; type it again")
        tables[name]["password"] = kept[name]
    return tables


def _connection(wifi: Wifi) -> bytes:
    """NetworkManager's keyfile. The name as numbers and the key as hex need no escaping."""
    name = wifi.name.encode()
    text = "[connection]\nid=edgepollen\ntype=wifi\nautoconnect-retries=0\n"
    text += f"[wifi]\nssid={''.join(f'{byte};' for byte in name)}\n"
    if word := wifi.password:
        key = (
            word
            if len(word) == 64
            else hashlib.pbkdf2_hmac("sha1", word.encode(), name, 4096, 32).hex()
        )
        text += f"[wifi-security]\nkey-mgmt=wpa-psk\npsk={key}\n"
    return text.encode()


def _for_the_image(tables: dict[str, Any], boot: Path, root: Path) -> Settings:
    """With the dashboard on the network if it has a password, and the state off the partition."""
    if isinstance(web := tables.get("web"), dict) and "password" in web:
        tables["web"] = {"host": "0.0.0.0", "port": 80} | web
    settings = settings_from(tables, boot)
    station, mqtt, etc = settings.station, settings.mqtt, root / "etc/edgepollen"
    if not (state := station.state_dir).is_relative_to(STATE):
        if not state.is_relative_to(boot):
            raise SettingError(f"station.state_dir must lie in {STATE}; leave the line out")
        state = STATE
    if mqtt.key_file and mqtt.key_file.is_relative_to(boot):
        if mqtt.key_file.exists():
            _write(etc / "station.key", mqtt.key_file.read_bytes(), 0o640)
            _blank_out(mqtt.key_file)
        if not (etc / "station.key").exists():
            raise SettingError(f"mqtt.key_file: there is no {mqtt.key_file.name} on the card")
        mqtt = msgspec.structs.replace(mqtt, key_file=etc / "station.key")
    return msgspec.structs.replace(
        settings, station=msgspec.structs.replace(station, state_dir=state), mqtt=mqtt
    )


def _take_in(boot: Path, root: Path) -> Settings | None:
    etc = root / "etc"
    # Notepad adds .txt to a new file, and Windows hides that.
    files = [
        file for name in ("station.toml", "station.toml.txt") if (file := boot / name).exists()
    ]
    if len(files) > 1:
        raise SettingError("there are both station.toml and station.toml.txt; remove one")
    if not files:
        if (etc / "edgepollen/station.toml").exists():
            return None
        raise SettingError("there is no station.toml on the boot partition; put one there")
    tables = _with_secrets(files[0], etc / "edgepollen/secrets.json")
    try:
        if "wifi" in tables:  # first, so that a Pi with a wrong setting can still be reached
            wifi = read_section("wifi", Wifi, tables.pop("wifi"), boot)
            _write(
                etc / "NetworkManager/system-connections/edgepollen.nmconnection",
                _connection(wifi),
                0o600,
            )
            _write(etc / "edgepollen/country", wifi.country.upper().encode(), 0o644)
        settings = _for_the_image(tables, boot, root)
    except SettingError as error:
        raise SettingError(f"{files[0]}: {error}") from None
    whole = {
        name: {key: value for key, value in table.items() if value is not None}
        for name, table in msgspec.to_builtins(settings, enc_hook=str).items()
    }
    text = f"# Written at each boot from {files[0].name} on the boot partition. Edit that one.\n"
    _write(etc / "edgepollen/station.toml", (text + tomlkit.dumps(whole)).encode(), 0o640)
    name = host_name(settings.station.name)
    _write(etc / "hostname", f"{name}\n".encode(), 0o644)
    others = re.sub(r"(?m)^127\.0\.1\.1\b.*\n?", "", (etc / "hosts").read_text()).rstrip("\n")
    _write(etc / "hosts", f"{others}\n127.0.1.1\t{name}\n".encode(), 0o644)
    return settings


def take_in_card(root: Path = Path("/")) -> Settings | None:
    """None if there is no new file. After an error the last good settings stay."""
    boot = root.absolute() / "boot/firmware"
    note = boot / "station-error.txt"
    try:
        settings = _take_in(boot, root.absolute())
    except SettingError as error:
        message = str(error).removeprefix(f"{boot}/")
        with contextlib.suppress(OSError):
            note.write_text(
                f"{message}\nMend it, save, and start the Pi again.\n", "utf-8-sig", newline="\r\n"
            )
        raise
    note.unlink(missing_ok=True)
    return settings
