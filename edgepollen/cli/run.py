"""`edgepollen run`."""

import contextlib
from pathlib import Path

import click

from edgepollen.config import load_settings
from edgepollen.instrument.board import return_freed_memory
from edgepollen.records import Measurement
from edgepollen.station.assembly import open_instrument
from edgepollen.station.station import Station
from edgepollen.terminal.options import FILE
from edgepollen.terminal.output import Failures, emit, json_option, measurement_line, say


@click.command()
@click.argument("station_file", metavar="STATION.toml", type=FILE)
@click.option("--cycles", type=click.IntRange(1), help="End after this many.")
@json_option
def run(station_file: Path, cycles: int | None, as_json: bool) -> None:
    """Run a station."""
    settings, failures = load_settings(station_file), Failures(as_json)
    return_freed_memory()

    def show(measurement: Measurement) -> None:
        emit(measurement) if as_json else say(measurement_line(measurement))

    if settings.camera.source == "replay":
        with Station(settings) as station:
            for event in station.replay(cycles):
                show(event) if isinstance(event, Measurement) else failures.report(*event)
        return failures.exit()
    with (
        open_instrument(settings) as instrument,
        Station(settings) as station,
        contextlib.ExitStack() as extras,
    ):
        if settings.web.enabled and not settings.power.halt:
            from edgepollen.web.server import serving

            extras.enter_context(serving(settings.station.state_dir, settings.web, optional=True))
        for measurement in station.run(instrument, cycles):
            show(measurement)
    if station.halt_s is not None:
        instrument.board.halt(station.halt_s)
    return None
