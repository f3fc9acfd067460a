"""How well packs do that are taught from few examples, and on taxa that the backbone never saw."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgepollen.pictures.files import read_picture
from edgepollen.pictures.pixels import in_grey
from edgepollen.records import Picture
from edgepollen.simulation.grains import FORMS
from edgepollen.simulation.tape import TapeInView
from edgepollen.taxa.namer import PackNamer, load_namer
from edgepollen.taxa.teaching import example_of, teach
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.crops import cut, squared

from ..data.augmentation import in_dark_field
from ..data.sets import held_out_taxa, labelled_crops
from .naming import NamingScores, score_names

Crops = Sequence[tuple[Picture, str]]


def _read(folder: Path, folds: Sequence[int] = ()) -> list[tuple[Picture, str]]:
    return [(read_picture(path), taxon) for path, taxon in labelled_crops(folder, folds)]


def _drawn(each: int, rng: np.random.Generator, *, dark_field: bool) -> list[tuple[Picture, str]]:
    crops = []
    for taxon in ("alnus", "betula", "corylus") if dark_field else FORMS:
        for _ in range(each):
            tape = TapeInView((160, 160), 0.8 if dark_field else 0.5, rng)
            box = tape.add_grain(taxon, np.array([80, 80]))
            crop = cut(tape.picture(blur_um=0.5), box)
            crops.append((230 - crop[..., 1].clip(0, 230) if dark_field else crop, taxon))
    return crops


def _trial(backbone: Backbone, *rounds: tuple[Crops, Crops]) -> NamingScores:
    """Each round teaches a pack of the same taxa, and tests it."""
    names, truth = [], []
    for lessons, test in rounds:
        pack, _ = teach([example_of(crop, taxon, "") for crop, taxon in lessons], {}, backbone)
        names += PackNamer(pack, backbone).name_all([crop for crop, _ in test])
        truth += [taxon for _, taxon in test]
    return score_names(names, truth, [taxon.name for taxon in pack.taxa])


def _parted(crops: Crops, each: int, rng: np.random.Generator) -> tuple[Crops, Crops]:
    """So many of each taxon, picked at random, and the rest."""
    lessons: list[tuple[Picture, str]] = []
    rest, seen = lessons.copy(), Counter[str]()
    for crop, taxon in (crops[i] for i in rng.permutation(len(crops))):
        seen[taxon] += 1
        (lessons if seen[taxon] <= each else rest).append((crop, taxon))
    return lessons, rest


def teaching_trials(data: Path, folds: Sequence[int]) -> Iterator[tuple[str, NamingScores]]:
    """With the shipped backbone: each trial's name and scores."""
    backbone, rng = Backbone(), np.random.default_rng(folds)
    others = [fold for fold in range(1, 10) if fold not in folds]
    shared = ("arecaceae", "poaceae", "ligustrum")
    atlas = [pair for pair in _read(data / "atlas") if pair[1].lower() not in shared]
    taught = _read(data / "polen23e", others), _read(data / "polen23e", folds) + atlas
    yield "polen23e; strangers from atlas", _trial(backbone, taught)
    test, cerrado = _read(data / "pollen73s", folds) + atlas, load_namer("cerrado")
    names = cerrado.name_all([crop for crop, _ in test])
    scores = score_names(names, [taxon for _, taxon in test], [t.name for t in cerrado.taxa])
    yield "cerrado; strangers from atlas", scores
    for name in ("pollen13k", "nettles", "manuka"):
        yield name, _trial(backbone, (_read(data / name, others), _read(data / name, folds)))
    drawn = _drawn(5, rng, dark_field=False), _drawn(30, rng, dark_field=False)
    yield "7 drawn taxa, 5 examples each", _trial(backbone, drawn)
    drawn = _drawn(20, rng, dark_field=True), _drawn(50, rng, dark_field=True)
    yield "drawn alder, birch and hazel in dark field, 20 each", _trial(backbone, drawn)


def new_instrument_trials(
    data: Path, instruments: Sequence[str], backbone: Backbone
) -> Iterator[tuple[str, NamingScores]]:
    """With a backbone that saw nothing of them: taught on half the folds, tried on the rest."""
    rng = np.random.default_rng(0)
    for name in instruments:
        lessons, test = _read(data / name, range(0, 10, 2)), _read(data / name, range(1, 10, 2))
        for each in (5, 20):
            rounds = [(_parted(lessons, each, rng)[0], _parted(test, 60, rng)[0]) for _ in range(5)]
            yield f"{name}, {each} examples each", _trial(backbone, *rounds)


def new_taxa_trials(
    data: Path, folds: Sequence[int], backbone: Backbone
) -> Iterator[tuple[str, NamingScores]]:
    """With a backbone that was trained without `held_out_taxa`."""
    rng, held = np.random.default_rng(folds), held_out_taxa(data)
    new = [pair for pair in _read(data / "pollen73s") if pair[1] in held]
    yield "8 new taxa, 5 examples each", _trial(backbone, *(_parted(new, 5, rng) for _ in range(4)))
    dark = [(in_grey(in_dark_field(squared(crop, 72), rng)), taxon) for crop, taxon in new]
    yield (
        "the same in simulated dark field, 20 each",
        _trial(backbone, *(_parted(dark, 20, rng) for _ in range(4))),
    )
    lessons, test = (
        [pair for pair in _read(data / "pollen73s", some) if pair[1] not in held]
        for some in ([fold for fold in range(1, 10) if fold not in folds], folds)
    )
    yield "the other 57 taxa; the new ones as strangers", _trial(backbone, (lessons, test + new))
