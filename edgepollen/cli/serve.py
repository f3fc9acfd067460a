"""`edgepollen serve`."""

import contextlib
import os
import signal
from pathlib import Path

import click

from edgepollen.config import WebSettings, load_settings
from edgepollen.errors import SettingError
from edgepollen.storage.store import Store
from edgepollen.terminal.options import FILE
from edgepollen.terminal.output import emit, json_option
from edgepollen.web.server import serving


@click.command()
@click.argument("source", metavar="[SOURCE]", type=FILE, default="station.toml")
@click.option(
    "--host",
    help=(
        "Any but loopback needs a password, from the station file or EDGEPOLLEN_WEB_PASSWORD. "
        " [default: 127.0.0.1]"
    ),
)
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 8080]")
@json_option
def serve(source: Path, host: str | None, port: int | None, as_json: bool) -> None:
    """Serve the dashboard.

    SOURCE is a station file, a state folder, or a folder that `slide`, `honey` or `analyze --out`
    wrote.
    """
    folder, web = source, WebSettings()
    if not source.is_dir():
        settings = load_settings(source)
        folder, web = settings.station.state_dir, settings.web
    password = os.environ.get("EDGEPOLLEN_WEB_PASSWORD") or web.password
    if password and len(password) < 8:
        raise SettingError("EDGEPOLLEN_WEB_PASSWORD needs 8 characters or more")
    Store(folder, create=False).close()
    with serving(
        folder, WebSettings(True, host or web.host, web.port if port is None else port, password)
    ) as address:
        if as_json:
            emit({"url": address})
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()
