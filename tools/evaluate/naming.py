"""Score a pack or a classifier on labelled crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, f1_score

from edgepollen.counting.honey import wilson_interval
from edgepollen.records import UNKNOWN
from edgepollen.taxa.namer import Name


@dataclass(frozen=True)
class NamingScores:
    """Of the crops whose taxon the pack has, but for the last two."""

    crops: int
    accuracy: float | None  # of `best`
    accuracy_ci95: tuple[float, float] | None
    named_rightly: float | None  # of `taxon`, where `unknown` is wrong
    mean_confidence: float | None
    f1: dict[str, float]
    strangers: int
    strangers_refused: float | None


def score_names(names: Sequence[Name], truth: Sequence[str], taxa: Sequence[str]) -> NamingScores:
    """`taxa` are those that the pack has."""
    known = [(name, true) for name, true in zip(names, truth, strict=True) if true in taxa]
    refused = [
        name.taxon == UNKNOWN for name, true in zip(names, truth, strict=True) if true not in taxa
    ]

    def mean(values: Sequence[float]) -> float | None:
        return round(sum(values) / len(values), 4) if values else None

    present, right = (
        sorted({true for _, true in known}),
        [name.best == true for name, true in known],
    )
    f1 = (
        f1_score([t for _, t in known], [n.best for n, _ in known], labels=present, average=None)
        if known
        else []
    )
    return NamingScores(
        len(known),
        mean(right),
        wilson_interval(sum(right), len(right)) if known else None,
        mean([name.taxon == true for name, true in known]),
        mean([name.confidence for name, _ in known]),
        {taxon: round(float(score), 3) for taxon, score in zip(present, f1, strict=True)},
        len(refused),
        mean(refused),
    )


def draw_confusion(names: Sequence[Name], truth: Sequence[str], path: Path) -> None:
    """Rows are true taxa; columns are the names given."""
    given = [name.taxon for name in names]
    labels = [*sorted({*truth, *given} - {UNKNOWN}), UNKNOWN]
    counts = confusion_matrix(truth, given, labels=labels)[:-1]
    side = 3 + len(labels) * 0.17
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(counts / counts.sum(1, keepdims=True).clip(1), cmap="Blues", vmax=1.6)
    for row, place in zip(*counts.nonzero(), strict=True):
        axes.text(place, row, str(counts[row, place]), ha="center", va="center", size=6)
    axes.set_xticks(range(len(labels)), labels, rotation=90, size=7, parse_math=False)
    axes.set_yticks(range(len(labels) - 1), labels[:-1], size=7, parse_math=False)
    axes.set(xlabel="named", ylabel="true")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
