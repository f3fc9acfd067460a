"""`edgepollen-tools bench`."""

import importlib.util
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import click

from edgepollen.terminal.output import emit, json_option, say, table

from ..bench.growth import COMMANDS, Commands
from ..bench.inputs import Inputs
from ..bench.meter import Meter
from ..bench.network import hub_races
from ..bench.peers import Stacks
from ..bench.races import RACES, Races
from .report import DATA


@click.command()
@click.argument("names", type=click.Choice(["hub", *RACES, *COMMANDS]), nargs=-1)
@click.option("--data", type=DATA, default="../shared/data", show_default=True)
@click.option(
    "--baselines",
    type=DATA,
    default="../shared/baselines",
    show_default=True,
    help="The peers' int8 models.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the inputs.")
@click.option("--postgres", metavar="URL", help="For `hub`, which fills and drops a schema there.")
@click.option("--days", type=click.IntRange(20), default=365, show_default=True, help="Of `hub`.")
@json_option
def bench(
    names: tuple[str, ...],
    data: Path,
    baselines: Path,
    seed: int,
    postgres: str | None,
    days: int,
    as_json: bool,
) -> None:
    """CPU time on one thread and peak memory, beside the peers' in the same run."""
    import cv2
    from threadpoolctl import threadpool_limits

    os.environ["NUMBA_NUM_THREADS"] = "1"
    cv2.setNumThreads(1)
    names = tuple(dict.fromkeys(names)) or (*RACES, *COMMANDS)
    if "focus" in names and not importlib.util.find_spec("pyholoscope"):
        # It asks for the OpenCV with windows, which collides with ours, so no extra can name it.
        say(
            "For the focus race: pip install numba && pip install --no-deps pyholoscope", aside=True
        )
        names = tuple(name for name in names if name != "focus")
    if "collect" in names and not shutil.which("mosquitto"):
        say("For collect: apt install mosquitto", aside=True)
        names = tuple(name for name in names if name != "collect")
    if "hub" in names and not postgres:
        raise click.UsageError("`hub` needs --postgres postgresql://USER@HOST/NAME")
    with tempfile.TemporaryDirectory() as home, threadpool_limits(1):
        parts = Inputs(data, seed), Stacks(baselines), Meter(f"{home}/bytecode"), Path(home)
        races = (
            vars(race) | {"times_faster": round(race.peer_ms / race.ours_ms, 2)}
            for name in names
            if name not in COMMANDS
            for race in (
                hub_races(str(postgres), days, parts[2])
                if name == "hub"
                else getattr(Races(*parts), name)()
            )
        )
        growths = (vars(Commands(*parts).growth(name)) for name in names if name in COMMANDS)
        for rows in (races, growths):
            shown: list[dict[str, Any]] = []
            for row in rows:
                emit(row) if as_json else shown.append(row)
            if shown:
                table(
                    [key.replace("_", " ") for key in shown[0]], [[*row.values()] for row in shown]
                )
                say()
