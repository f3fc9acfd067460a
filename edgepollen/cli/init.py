"""`edgepollen init`."""

from pathlib import Path

import click

from edgepollen.config.template import write_station_file
from edgepollen.terminal.options import FILE, mode_option
from edgepollen.terminal.output import emit, json_option, say


@click.command()
@click.argument("station_file", metavar="[STATION.toml]", type=FILE, default="station.toml")
@click.option(
    "--name", default="roof-1", show_default=True, help="The station's name in MQTT topics."
)
@click.option(
    "--source",
    type=click.Choice(["picamera2", "simulated"]),
    default="picamera2",
    show_default=True,
)
@mode_option
@json_option
def init(station_file: Path, name: str, source: str, mode: str, as_json: bool) -> None:
    """Write a commented station file."""
    write_station_file(station_file, name, source, mode)
    if as_json:
        emit({"file": station_file})
    else:
        say(f"Wrote {station_file}. Edit it, then: edgepollen doctor {station_file}")
