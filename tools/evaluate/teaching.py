"""How well packs do that are taught from few examples, and on taxa that the backbone never saw."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgepollen.optics.pictures import read_picture
from edgepollen.records import Picture
from edgepollen.simulation.grains import FORMS
from edgepollen.simulation.tape import TapeInView
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.crops import cut
from edgepollen.vision.namer import PackNamer, load_namer
from edgepollen.vision.teaching import example_of, teach

from ..data.sets import labelled_crops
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


def teaching_trials(data: Path, folds: Sequence[int]) -> Iterator[tuple[str, NamingScores]]:
    """Each trial's name and scores."""
    backbone, rng = Backbone(), np.random.default_rng(folds)

    def trial(lessons: Crops, test: Crops) -> NamingScores:
        pack, _ = teach([example_of(crop, taxon, "") for crop, taxon in lessons], {}, backbone)
        names = PackNamer(pack, backbone).name_all([crop for crop, _ in test])
        return score_names(names, [taxon for _, taxon in test], [taxon.name for taxon in pack.taxa])

    others = [fold for fold in range(1, 10) if fold not in folds]
    atlas = [
        (crop, taxon)
        for crop, taxon in _read(data / "atlas")
        if taxon.lower() not in ("arecaceae", "poaceae", "ligustrum")
    ]
    yield (
        "polen23e; strangers from atlas",
        trial(_read(data / "polen23e", others), _read(data / "polen23e", folds) + atlas),
    )
    test, cerrado = _read(data / "pollen73s", folds), load_namer("cerrado")
    names = cerrado.name_all([crop for crop, _ in test + atlas])
    yield (
        "cerrado; strangers from atlas",
        score_names(names, [t for _, t in test + atlas], [t.name for t in cerrado.taxa]),
    )
    lessons, seen = [], Counter[str]()
    for crop, taxon in _read(data / "pollen73s", others):
        seen[taxon] += 1
        lessons += [(crop, taxon)] * (seen[taxon] <= 5 and list(seen).index(taxon) % 8 == 1)
    yield (
        "8 taxa that the backbone saw, 5 examples each; the other 57 as strangers",
        trial(lessons, test),
    )
    yield (
        "7 drawn taxa, 5 examples each",
        trial(_drawn(5, rng, dark_field=False), _drawn(30, rng, dark_field=False)),
    )
    yield (
        "drawn alder, birch and hazel in dark field, 20 each",
        trial(_drawn(20, rng, dark_field=True), _drawn(50, rng, dark_field=True)),
    )
