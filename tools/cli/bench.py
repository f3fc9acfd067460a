"""`edgepollen-tools bench`."""

import importlib.util
import os
from pathlib import Path

import click

from edgepollen.cli.output import emit, json_option, say, table

_RACES = ("optical", "hologram", "focus", "teaching", "pages")
_FOLDER = click.Path(path_type=Path, exists=True, file_okay=False)


@click.command()
@click.argument("races", type=click.Choice(_RACES), nargs=-1)
@click.option("--data", type=_FOLDER, default="../shared/data", show_default=True)
@click.option(
    "--baselines",
    type=_FOLDER,
    default="../shared/baselines",
    show_default=True,
    help="The peers' int8 models.",
)
@json_option
def bench(races: tuple[str, ...], data: Path, baselines: Path, as_json: bool) -> None:
    """CPU time on one thread, beside the peers' in the same run."""
    os.environ |= dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
    )
    import cv2

    from ..bench.races import Races

    cv2.setNumThreads(1)
    runner, rows = Races(data, baselines), []
    races = races or _RACES
    if "focus" in races and not importlib.util.find_spec("pyholoscope"):
        # It asks for the OpenCV with windows, which collides with ours, so no extra can name it.
        say(
            "For the focus race: pip install numba && pip install --no-deps pyholoscope", aside=True
        )
        races = tuple(name for name in races if name != "focus")
    for race in (race for name in races for race in getattr(runner, name)()):
        rows.append(vars(race) | {"times_faster": round(race.peer_ms / race.ours_ms, 2)})
        if as_json:
            emit(rows[-1])
    if rows and not as_json:
        table([key.replace("_", " ") for key in rows[0]], [list(row.values()) for row in rows])
