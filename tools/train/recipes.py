"""From shared data to each shipped file: train, quantize, describe."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import torch

from edgepollen.optics.hologram import HologramLens
from edgepollen.optics.propagation import Optics
from edgepollen.pictures.files import read_picture
from edgepollen.pictures.pixels import in_grey
from edgepollen.records import Mode, Picture, Taxon
from edgepollen.simulation.tape import TapeInView
from edgepollen.taxa.head import calibrated, fit_head
from edgepollen.taxa.namer import PackNamer
from edgepollen.taxa.pack import Pack, save_pack
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.crops import cut
from edgepollen.vision.detector import Detector
from edgepollen.vision.network import Description, Network

from ..convert.checkpoints import read_checkpoint, yolo_of
from ..convert.conversion import Conversion, convert_backbone, convert_classifier, convert_detector
from ..data.augmentation import relit
from ..data.composites import optical_scene, training_stock
from ..data.cutouts import cut_out, regrounded
from ..data.sets import TRAINING_FOLDS, TUNING_FOLDS, Frame, labelled_crops
from . import holograms, verifier
from .backbone import GLANCE_PX, Embedding
from .distributed import on_rank_zero

# Chosen on the tuning frames, and on simulated tapes of the tuning grains.
DETECTORS = {
    "optical": Description(
        1,
        "detector",
        "optical",
        ("pollen",),
        um_per_px=1.0,
        min_score=0.5,
        uncut_boxes=True,
    ),
    "hologram": Description(
        1,
        "detector",
        "hologram",
        ("pollen",),
        um_per_px=holograms.UM_PER_PX,
        min_score=0.5,
        uncut_boxes=True,
    ),
}
_SPELLING = {
    "acrocomia_aculeta": "Acrocomia aculeata",
    "genipa_auniricana": "Genipa americana",
    "mimosa_ditans": "Mimosa distans",
    "myracroduon_urundeuva": "Myracrodruon urundeuva",
    "poaceae_sp": "Poaceae",
    "tabebuia_chysotricha": "Tabebuia chrysotricha",
    "tabebuia_rosealba": "Tabebuia roseoalba",
}
_GRASSES = ("poaceae_sp", "zea_mays")
_WIND_POLLINATED_TREES = ("cecropia_pachystachya", "trema_micrantha")


def _drawn_grains(mode: Mode) -> Picture:
    """For the self-test; drawn, so that no public picture lies in a shipped file."""
    optics = Optics(450, holograms.UM_PER_PX) if mode == "hologram" else None
    tape = TapeInView((96, 96), 1.25 if optics else 1.0, np.random.default_rng(0), optics, z_mm=0.3)
    tape.add_grain("poaceae", np.array([48, 48]))
    return (
        HologramLens(optics, z_mm=0.3).focused(tape.picture()).picture if optics else tape.picture()
    )


def ship_detector(mode: Mode, checkpoint: Path, data: Path, out: Path, seed: int) -> Conversion:
    """Calibrated on fresh scenes of the kind that it was trained on."""
    if mode == "hologram":
        frames = holograms.training_tapes(data, 40, seed + 1)
    else:
        stock, rng = training_stock(data, seed), np.random.default_rng(seed + 1)
        scenes = [optical_scene(stock, 320, rng) for _ in range(160)]
        frames = [
            Frame(np.ascontiguousarray(p), b.astype(np.float32), np.zeros(len(b)))
            for p, b in scenes
        ]
    yolo, verifier_file = yolo_of(read_checkpoint(checkpoint)), f"verifier-{mode}.tflite"
    return convert_detector(yolo, frames, DETECTORS[mode], out, _drawn_grains(mode), verifier_file)


def make_verifier(
    mode: Mode, data: Path, work: Path, out: Path, steps: int, seed: int
) -> Conversion:
    """Trained on the proposals of the detector that lies beside `out`."""
    network = Network(out.with_name(f"detector-{mode}.tflite"), "detector")
    network.about = msgspec.structs.replace(network.about, verifier="")
    if mode == "hologram":
        tapes = holograms.training_tapes(data, max(steps // 5, 2), seed + 2)
        examples = verifier.cases(
            ((tape.picture, tape.boxes, 1.0) for tape in tapes), Detector(network)
        )
    else:
        scenes = verifier.optical_scenes(
            training_stock(data, seed), steps * 9 // 5, np.random.default_rng(seed + 2)
        )
        examples = verifier.cases(scenes, Detector(network))
    vary = holograms.varied if mode == "hologram" else relit
    trained = verifier.train_verifier(examples, vary, steps=steps, seed=seed, work=work)
    return on_rank_zero(
        convert_classifier,
        trained,
        examples,
        Description(1, "classifier", mode, verifier.CLASSES),
        verifier.SIDE,
        out,
    )


def ship_backbone(mode: Mode, checkpoint: Path, data: Path, out: Path, seed: int) -> Conversion:
    """Calibrated on training crops, a third of them in grey."""
    embedding = Embedding.of(torch.load(checkpoint))
    if mode == "hologram":
        tapes = holograms.training_tapes(data, 30, seed + 1)
        crops = [cut(frame.picture, box) for frame in tapes for box in frame.boxes]
    else:
        crops = [
            read_picture(path) for path, _ in labelled_crops(data / "pollen73s", TRAINING_FOLDS)
        ]
        crops = [crop if i % 3 else in_grey(crop) for i, crop in enumerate(crops)]
    about = Description(1, "backbone", mode, glance_px=GLANCE_PX if mode == "optical" else 0)
    return convert_backbone(embedding, crops, about, embedding.side, out)


def _taxon(name: str) -> Taxon:
    display = (
        _SPELLING.get(name, name.replace("_sp", "_sp.") if name.endswith("_sp") else name)
        .replace("_", " ")
        .capitalize()
    )
    if name in _GRASSES + _WIND_POLLINATED_TREES:
        return Taxon(name, display, "grass" if name in _GRASSES else "tree", nectar=False)
    return Taxon(name, display)


def ship_cerrado(data: Path, backbone: Backbone, out: Path) -> None:
    """Fitted in colour, in grey and on other grounds; calibrated on a fold that no network saw.

    It keeps no examples, since the pictures are not ours to pass on.
    """
    training, tuning = (
        labelled_crops(data / "pollen73s", folds) for folds in (TRAINING_FOLDS, TUNING_FOLDS)
    )
    names, taxa = np.unique([taxon for _, taxon in training + tuning], return_inverse=True)
    crops = [read_picture(path) for path, _ in training + tuning]
    rng, sprites = np.random.default_rng(0), [cut_out(crop, 160) for crop in crops]
    moved = [regrounded(s, rng) if s else crop for s, crop in zip(sprites, crops, strict=True)]
    grey = [in_grey(crop) for crop in crops]
    looks = [(crops, 0), (crops, 1), (crops, 2), (grey, 0), (grey, 3), (moved, 0), (moved, 4)]
    embeddings = np.stack([backbone.embed_crops(*look) for look in looks], 1)

    def pack_of(count: int) -> Pack:
        rows = embeddings[:count].reshape(-1, embeddings.shape[2])
        head = fit_head(
            rows,
            taxa[:count].repeat(embeddings.shape[1]),
            np.full(len(rows), np.nan),
            len(names),
            backbone.origin,
        )
        return Pack("optical", backbone.id, tuple(map(_taxon, names.tolist())), head)

    unseen, no_sizes = crops[len(training) :], np.zeros((len(tuning), len(names)), np.float32)
    similarity = PackNamer(pack_of(len(training)), backbone).similarity(unseen, no_sizes)
    pack = pack_of(len(crops))
    save_pack(
        replace(pack, head=calibrated(pack.head, similarity, no_sizes, taxa[len(training) :])), out
    )
