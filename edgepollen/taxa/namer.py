"""Give grains their names, with a taxon pack or with a user's own converted classifier."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from edgepollen.errors import ModelError
from edgepollen.pictures.pixels import in_colour, resized
from edgepollen.records import UNKNOWN, Floats, Mode, Picture, Taxon
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.network import Network, shipped
from edgepollen.vision.vectors import softmax

from .pack import MOST_VIEWS, Pack, load_pack

_VIEW_SPREAD = 0.05  # of a grain's similarity from one look to another
_CHUNK = 256
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Name:
    """`taxon` is `best`, or `unknown` for a grain that fits no taxon."""

    taxon: str
    best: str
    confidence: float  # the chance that `best` is right, if the grain is of one of the taxa


class Namer(Protocol):
    """What `load_namer` gives."""

    id: str
    taxa: tuple[Taxon, ...]
    network: Network

    def name_all(
        self,
        crops: Sequence[Picture],
        diameter_um: Floats | None = None,
        log_prior: Floats | None = None,
    ) -> list[Name]:
        """One name for each crop of one grain. `log_prior` is added to each taxon's log odds."""


class PackNamer:
    """Glances at each grain, and looks closely at a doubtful one, from up to three more sides."""

    def __init__(self, pack: Pack, backbone: Backbone) -> None:
        self.id, self.taxa, self._head, self._backbone = pack.id, pack.taxa, pack.head, backbone
        self.network = backbone.network

    def _doubtful(self, similarity: Floats, size_fit: Floats) -> Floats:
        """Another look shifts a similarity a little, so it is worth having only near a boundary."""
        head = self._head
        top = np.sort(np.c_[similarity + size_fit / head.logit_scale, np.full(len(similarity), -9)])
        above = similarity.max(1) - head.offsets[similarity.argmax(1)] - head.min_similarity
        close = (top[:, -1] - top[:, -2] < 2 * _VIEW_SPREAD) & (above > -4 * _VIEW_SPREAD)
        return close | (np.abs(above) < _VIEW_SPREAD / 2)

    def similarity(self, crops: Sequence[Picture], size_fit: Floats) -> Floats:
        """n × taxa: the mean over the looks that each grain got."""
        similarity, rows = (
            self._head.similarity(self._backbone.embed_crops(crops, 0)),
            np.arange(len(crops)),
        )
        for number in range(1, MOST_VIEWS):
            if not len(rows := rows[self._doubtful(similarity[rows], size_fit[rows])]):
                break
            seen = self._head.similarity(
                self._backbone.embed_crops([crops[i] for i in rows.tolist()], number)
            )
            similarity[rows] += (seen - similarity[rows]) / (number + 1)
        return similarity

    def name_all(
        self,
        crops: Sequence[Picture],
        diameter_um: Floats | None = None,
        log_prior: Floats | None = None,
    ) -> list[Name]:
        size_fit, names = self._head.size_fit(diameter_um, len(crops)), []
        for part in (np.s_[i : i + _CHUNK] for i in range(0, len(crops), _CHUNK)):
            verdicts = self._head.verdicts(
                self.similarity(crops[part], size_fit[part]), size_fit[part], log_prior
            )
            for best, confidence, known in zip(*verdicts, strict=True):
                names.append(
                    Name(
                        self.taxa[best].name if known else UNKNOWN,
                        self.taxa[best].name,
                        float(confidence),
                    )
                )
        return names


class ClassifierNamer:
    """A network with its own classes. A grain is unknown when no class gets half of the chance."""

    def __init__(self, network: Network) -> None:
        self.id, self.taxa, self.network = (
            network.id,
            tuple(map(Taxon, network.about.names)),
            network,
        )

    def name_all(
        self,
        crops: Sequence[Picture],
        diameter_um: Floats | None = None,
        log_prior: Floats | None = None,
    ) -> list[Name]:
        names, side = [], self.network.side
        for crop in crops:
            logits = self.network.real(0, self.network(in_colour(resized(crop, side, side)))[0])
            chances = softmax(logits if log_prior is None else logits + log_prior)
            best, confidence = self.taxa[chances.argmax()].name, float(chances.max())
            names.append(Name(best if confidence >= 0.5 else UNKNOWN, best, confidence))
        return names


def pack_path(pack: Path | str) -> Path:
    """A file, or the shipped pack of that name."""
    path = Path(pack)
    if not path.is_file() and str(pack).isalpha() and shipped(f"{pack}.pack").exists():
        return shipped(f"{pack}.pack")
    if not path.exists():
        raise ModelError(f"{pack}: there is no such taxon pack; give a file, or cerrado")
    return path


def is_classifier(path: Path) -> bool:
    """A TFLite file, and so no pack."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"
    return False


def load_namer(pack: Path | str, mode: Mode | None = None) -> Namer:
    """With `mode`, a pack of the other mode is refused. One of another backbone is refitted."""
    path = pack_path(pack)
    loaded = Network(path, "classifier") if is_classifier(path) else load_pack(path)
    own = loaded.about.mode if isinstance(loaded, Network) else loaded.mode
    if mode and own != mode:
        raise ModelError(
            f"{pack}: taught in {own} mode, so it cannot name grains in {mode} mode; teach one in"
            " that mode"
        )
    if isinstance(loaded, Network):
        return ClassifierNamer(loaded)
    backbone = Backbone(own)
    if loaded.backbone != backbone.id:
        from .teaching import teach

        if not (examples := load_pack(path, examples=True).examples):
            raise ModelError(
                f"{pack}: made for another backbone, and it has no examples to be fitted again from"
            )
        log.info(
            "%s: fitting it to this release's backbone; `edgepollen teach --extend` saves that",
            pack,
        )
        loaded = teach(examples, {taxon.name: taxon for taxon in loaded.taxa}, backbone)[0]
    if len(loaded.head.centre) != len(backbone.origin):
        raise ModelError(f"{pack}: the pack is damaged")
    return PackNamer(loaded, backbone)
