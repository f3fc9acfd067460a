"""`edgepollen-tools tune`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from edgepollen.errors import SettingError
from edgepollen.records import Mode
from edgepollen.terminal.options import FILE, FOLDER, mode_option
from edgepollen.terminal.output import emit, json_option, say, table
from edgepollen.vision.backbone import Backbone
from edgepollen.workflows.packs import state_folder

_CHECKPOINTS = Path(__file__).parents[2] / "checkpoints"  # of the clone that this runs from


def _print(trials: Sequence[Any], as_json: bool) -> None:
    if as_json:
        for trial in trials:
            emit(trial)
        return
    rows = [
        (t.network, name.replace("_", " "), t.grains, t.before[name], after, t.kept)
        for t in trials
        for name, after in t.after.items()
    ]
    table(
        ("network", "on held-out frames", "grains", "before", "after", "kept"), rows, floatfmt=".1%"
    )


@click.command()
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(True, path_type=Path)
)
@click.option("--out", metavar="PACK", type=FILE, required=True, help="The pack's file.")
@click.option("--replace", "overwrite", is_flag=True, help="Overwrite --out.")
@click.option("--steps", type=click.IntRange(2), help="[default: by the grains, 2,000 at most]")
@click.option(
    "--checkpoints", type=FOLDER, help="The networks in float.  [default: the clone's checkpoints/]"
)
@click.option("--backbone", type=FILE, help="The int8 file of those.  [default: the shipped one]")
@click.option("--work", type=FOLDER, default="runs", show_default=True, help="A run resumes here.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@mode_option
@json_option
def tune(
    sources: tuple[Path, ...],
    out: Path,
    overwrite: bool,
    steps: int | None,
    checkpoints: Path | None,
    backbone: Path | None,
    work: Path,
    seed: int,
    mode: Mode,
    as_json: bool,
) -> None:
    """Train the networks further on your corrected grains, and write a pack that carries them.

    SOURCE is a station, a sample's folder, or a folder with one sub-folder of crops a taxon.
    """
    from ..tune import tuning
    from ..tune.grains import read_corrected

    if out.exists() and not overwrite:
        raise SettingError(f"{out} exists; give another --out, or --replace")
    checkpoints = checkpoints or (_CHECKPOINTS if _CHECKPOINTS.is_dir() else Path("checkpoints"))
    if not checkpoints.is_dir():
        raise SettingError("give --checkpoints the folder checkpoints/ of edgepollen's repository")
    corrected = read_corrected([state_folder(source) for source in sources], mode)
    plain = Backbone(corrected.mode, backbone)
    try:
        trials = tuning.tune(corrected, out, checkpoints, work, steps=steps, seed=seed, plain=plain)
    except tuning.WorseError as error:
        _print(error.trials, as_json)
        raise
    _print(trials, as_json)
    if len(trials) == 1:
        say("The verifier stays: it needs some 50 stored grains marked not pollen.", aside=as_json)
    say(f"Wrote {out}", aside=as_json)
