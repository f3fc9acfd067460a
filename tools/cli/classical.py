"""`edgepollen-tools classical`."""

from collections import Counter
from pathlib import Path

import click
import numpy as np

from edgepollen.errors import SettingError
from edgepollen.pictures.files import read_picture
from edgepollen.taxa.namer import PackNamer
from edgepollen.taxa.teaching import example_of, teach
from edgepollen.terminal.output import emit, json_option, table, with_progress
from edgepollen.vision.backbone import Backbone

from ..data.sets import labelled_crops


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.option(
    "--fold",
    "folds",
    type=click.IntRange(0),
    multiple=True,
    help=(
        "Test on this fold of folds.csv, and train on the rest.  [default: five-fold"
        " cross-validation]"
    ),
)
@json_option
def classical(folder: Path, folds: tuple[int, ...], as_json: bool) -> None:
    """Classical classifiers beside a taught pack, on crops in one sub-folder a class."""
    from sklearn.model_selection import StratifiedKFold

    from ..evaluate.classical import classical_answers
    from ..evaluate.descriptors import descriptors

    paths, names = zip(*labelled_crops(folder), strict=True)
    taxa, counts = np.array(names), Counter(names)
    if len(counts) < 2 or min(counts.values()) < 7:
        raise SettingError(f"{folder}: give two classes or more, with seven crops or more each")
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(taxa, taxa))
    if folds:
        tested = {path for path, _ in labelled_crops(folder, folds)}
        apart = np.array([path in tested for path in paths])
        splits = [(np.flatnonzero(~apart), np.flatnonzero(apart))]
    crops, backbone, right = [read_picture(path) for path in paths], Backbone(), Counter[str]()
    described = [descriptors(crop) for crop in with_progress(crops, len(crops))]
    for train, test in splits:
        pack, _ = teach([example_of(crops[i], names[i], "") for i in train], {}, backbone)
        ours = [name.best for name in PackNamer(pack, backbone).name_all([crops[i] for i in test])]
        for method, answers in (
            classical_answers(described, taxa, train, test) | {"edgepollen": ours}
        ).items():
            right[method] += int((answers == taxa[test]).sum())
    total = sum(len(test) for _, test in splits)
    rows = [
        {"method": method, "accuracy": round(count / total, 4), "crops": total}
        for method, count in right.items()
    ]
    if as_json:
        for row in rows:
            emit(row)
    else:
        table(list(rows[0]), [list(row.values()) for row in rows])
