"""`edgepollen collect`."""

import hashlib
import os
import socket
import time
from pathlib import Path
from typing import Any

import click

from edgepollen.errors import SettingError
from edgepollen.mqtt import collector
from edgepollen.storage.archive import Archive
from edgepollen.terminal.options import FILE, POSITIVE, broker_from
from edgepollen.terminal.output import emit, json_option, say

_QUIET_S = 3.0  # after which a backlog is taken to be in, and what is missing is a hole
_HOLES_EVERY_S = 600.0


@click.command()
@click.option("--broker", metavar="HOST:PORT", default="localhost:1883", show_default=True)
@click.option(
    "--db",
    metavar="URL",
    default="collected.db",
    show_default=True,
    help="A file, sqlite:///FILE or postgresql://USER@HOST/NAME.",
)
@click.option("--group", help="Collectors of one group share the load.")
@click.option(
    "--name",
    help=(
        "Under which the broker keeps its session; each collector needs its own.  [default: from"
        " this computer and --db]"
    ),
)
@click.option(
    "--until-quiet",
    metavar="SECONDS",
    type=POSITIVE,
    help="End once nothing has come for this long.",
)
@click.option("--holes", is_flag=True, help="Only report the holes in the database.")
@click.option("--username", help="The password is read from EDGEPOLLEN_MQTT_PASSWORD.")
@click.option("--protocol", type=click.Choice(["5", "3.1.1"]), default="5", show_default=True)
@click.option("--tls", is_flag=True, help="Encrypt, and verify the broker.")
@click.option("--ca-file", type=FILE, help="The certificate of a private authority.")
@click.option("--cert-file", type=FILE, help="This collector's certificate.")
@click.option("--key-file", type=FILE, help="That certificate's key.")
@json_option
def collect(
    broker: str,
    db: str,
    group: str | None,
    name: str | None,
    until_quiet: float | None,
    holes: bool,
    as_json: bool,
    **mqtt: Any,
) -> None:
    """Store the measurements of any number of stations."""
    told: set[tuple[str, int, int]] = set()

    def tell_holes(archive: Archive) -> None:
        for station, first, last in (hole for hole in archive.holes() if hole not in told):
            told.add((station, first, last))
            if as_json:
                emit({"station": station, "missing": [first, last]})
            else:
                say(
                    f"{station} lacks {first} to {last}; on it, run: edgepollen resend STATION.toml"
                    f" --from {first} --to {last}"
                )

    if holes:
        with Archive(db) as archive:
            return tell_holes(archive)
    if group is not None and (not group or set(group) & set("/+#")):
        raise SettingError("--group goes into an MQTT topic: give a name without / + or #")
    settings = broker_from(broker, password=os.environ.get("EDGEPOLLEN_MQTT_PASSWORD"), **mqtt)
    place = db.rpartition("@")[2] if "://" in db else Path(db).absolute()
    name = (
        name
        or "collect-" + hashlib.sha256(f"{socket.gethostname()} {place}".encode()).hexdigest()[:12]
    )
    heard = checked = time.monotonic()
    fresh = 0
    for stored, archive in collector.collect(settings, db, name, group):
        now = time.monotonic()
        heard, fresh = now if stored else heard, fresh + stored
        leaving = until_quiet is not None and now - heard > until_quiet
        if fresh and (leaving or now - heard > _QUIET_S or now - checked > _HOLES_EVERY_S):
            emit({"received": fresh}) if as_json else say(f"received {fresh}")
            tell_holes(archive)
            fresh, checked = 0, now
        if leaving:
            break
    return None
