"""`edgepollen serve`."""

import contextlib
import signal
from pathlib import Path

import click

from edgepollen.config import WebSettings, load_settings
from edgepollen.mqtt.commands import HubKey
from edgepollen.storage.archive import Archive, is_database
from edgepollen.storage.network import Network
from edgepollen.storage.store import Store
from edgepollen.terminal.options import FILE
from edgepollen.terminal.output import emit, json_option
from edgepollen.web.server import Hub, serving


def _opened(source: str, key: Path | None) -> tuple[Path | Hub, WebSettings]:
    folder, web = Path(source), WebSettings()
    if is_database(source):
        with Archive(source) as archive:
            if not (archive.is_station and archive.path):
                Network(archive).settle()
                return Hub(source, HubKey.load(key) if key else None), web
            folder = archive.path.parent
    elif not folder.is_dir():
        settings = load_settings(folder)
        folder, web = settings.station.state_dir, settings.web
    Store(folder, create=False).close()
    return folder, web


@click.command()
@click.argument("source", metavar="[SOURCE]", default="station.toml")
@click.option(
    "--host",
    help=(
        "Any but loopback needs a password, from the station file or EDGEPOLLEN_WEB_PASSWORD. "
        " [default: 127.0.0.1]"
    ),
)
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 8080]")
@click.option("--key", type=FILE, help="The hub's key, with which its page sends commands.")
@json_option
def serve(source: str, host: str | None, port: int | None, key: Path | None, as_json: bool) -> None:
    """Serve a dashboard, or a network's hub.

    SOURCE is a station file, a state folder, a collector's --db, or a folder that `slide`, `honey`
    or `analyze --out` wrote.
    """
    served, web = _opened(source, key)
    with serving(
        served,
        WebSettings(True, host or web.host, web.port if port is None else port, web.password),
    ) as address:
        if as_json:
            emit({"url": address})
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()
