"""`edgepollen setup`."""

from pathlib import Path

import click

from edgepollen.provisioning import host_name, take_in_card
from edgepollen.terminal.options import FOLDER
from edgepollen.terminal.output import emit, json_option, say


@click.command()
@click.option("--root", type=FOLDER, default="/", show_default=True, help="Of the Pi's system.")
@json_option
def setup(root: Path, as_json: bool) -> None:
    """Take in station.toml from a Pi's boot partition. The image does this at each boot."""
    settings = take_in_card(root)
    host = settings and f"{host_name(settings.station.name)}.local"
    if as_json:
        emit({"host": host})
    else:
        say(f"This is {host}." if host else "There is no station.toml; the settings stay.")
