"""`edgepollen resend`."""

import sys
from pathlib import Path

import click

from edgepollen.config import load_settings
from edgepollen.errors import SettingError
from edgepollen.mqtt.publisher import Publisher
from edgepollen.storage.lock import FolderInUseError, hold_folder
from edgepollen.storage.store import Store
from edgepollen.terminal.options import FILE
from edgepollen.terminal.output import emit, json_option, say


@click.command()
@click.argument("station_file", metavar="STATION.toml", type=FILE)
@click.option(
    "--from",
    "first",
    type=click.IntRange(0, 2**53),
    default=1,
    help="The first sequence number.  [default: the oldest]",
)
@click.option(
    "--to",
    "last",
    type=click.IntRange(0, 2**53),
    default=2**53,
    help="The last.  [default: the newest]",
)
@json_option
def resend(station_file: Path, first: int, last: int, as_json: bool) -> None:
    """Send stored measurements again, to fill a subscriber's holes."""
    settings = load_settings(station_file)
    folder = settings.station.state_dir
    with Store(folder, create=False) as store:
        if not (queued := store.outbox.queue_again(first, last)):
            raise SettingError(f"{folder} has no measurement with such a sequence number")
        try:
            with hold_folder(folder), Publisher(settings, folder):
                running = False
        except FolderInUseError:
            running = True
        waiting = store.outbox.backlog()
    if as_json:
        emit({"queued": queued, "waiting": waiting})
    else:
        say(
            f"Queued {queued}; "
            + ("the running station sends them." if running else f"{waiting} still wait.")
        )
    sys.exit(int(bool(waiting) and not running))
