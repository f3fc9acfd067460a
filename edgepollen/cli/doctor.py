"""`edgepollen doctor`."""

import contextlib
import sys
from pathlib import Path

import click

from edgepollen.config import load_settings
from edgepollen.errors import InstrumentError
from edgepollen.instrument.parts import Instrument
from edgepollen.station.assembly import open_instrument
from edgepollen.station.checkup import Checkup
from edgepollen.terminal.options import FILE
from edgepollen.terminal.output import emit, json_option, say


@click.command()
@click.argument("station_file", metavar="[STATION.toml]", type=FILE, default="station.toml")
@json_option
def doctor(station_file: Path, as_json: bool) -> None:
    """Check each part of a station, and say how to mend it. Stop the station first."""
    settings, failed = load_settings(station_file), False
    with contextlib.ExitStack() as held:
        instrument: Instrument | InstrumentError | None = None
        try:
            if settings.camera.source != "replay":
                instrument = held.enter_context(open_instrument(settings))
        except InstrumentError as error:
            instrument = error
        for verdict in Checkup(settings, instrument).verdicts():
            failed |= verdict.ok is False
            emit(verdict) if as_json else say(f"{verdict.mark:5}{verdict.check:8}{verdict.detail}")
    sys.exit(int(failed))
